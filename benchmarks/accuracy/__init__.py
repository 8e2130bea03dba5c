"""How well a calibrated platform predicts real machines. docs/accuracy.md reports the figures."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmarks.accuracy.output import Setup
from benchmarks.accuracy.studies import STUDIES

_MEASURED = Path(__file__).resolve().parents[3] / "shared/public/measured"


def main(argv: Sequence[str] = ()) -> None:
    """Prints the tables in Markdown."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=STUDIES, default=list(STUDIES), help="the studies to run")
    parser.add_argument("--seeds", type=int, default=5, help="splits of each data set (default: %(default)s)")
    parser.add_argument("--data", type=Path, default=_MEASURED, help="the folder of published measurements")
    parser.add_argument("--plots", type=Path, metavar="DIR", help="write the plots there, such as docs/images")
    arguments = parser.parse_args(argv)
    if not arguments.data.is_dir():
        parser.error(f"{arguments.data} is no folder; give the measurements with --data")
    if arguments.seeds < 1:
        parser.error("--seeds must be at least 1")
    setup = Setup(arguments.data, range(arguments.seeds), arguments.plots)
    for name in arguments.only:
        print(f"## {name}\n", flush=True)
        STUDIES[name](setup)
