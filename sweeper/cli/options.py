"""Options that several commands share."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path

from sweeper.inputs.files import DEFAULT_CACHE


def add_cache(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cache", type=Path, default=DEFAULT_CACHE, metavar="FILE", help="the cache of cells (default: %(default)s)"
    )


def add_trust(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--trust-code", action="store_true", help="let the code that a result holds run as you")


def add_comparison(parser: argparse.ArgumentParser) -> None:
    # The default leaves room for the rounding of another processor or NumPy.
    parser.add_argument(
        "--tolerance", type=_share, default=1e-9, metavar="SHARE", help="of a time, such as 1%% (default: %(default)s)"
    )
    parser.add_argument("--limit", type=whole(0), default=10, metavar="N", help="lines of each list (default: 10)")


def whole(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"\d{1,18}", text) or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")
        return int(text)

    return parse


def _share(text: str) -> float:
    match = re.fullmatch(r"((?:\d+\.?\d*|\.\d+)(?:e-?\d{1,2})?)\s*(%?)", text.strip().lower())
    if not match or (not match[2] and float(match[1]) >= 1):
        raise argparse.ArgumentTypeError(f"{text!r} is no share of a time; write it like 1% or 0.01")
    return float(match[1]) / (100 if match[2] else 1)
