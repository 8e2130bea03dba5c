"""What every study is given, and how it prints."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple


class Setup(NamedTuple):
    data: Path
    seeds: range
    plots: Path | None


def print_table(header: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    for line in (header, ["---"] * len(header), *lines):
        print(f"| {' | '.join(map(str, line))} |")
    print(flush=True)
