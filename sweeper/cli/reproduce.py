"""Simulate a result again from its file alone, and report any difference.

Neither the cache nor the files that the experiment named are read. A result
that holds users' algorithms needs --trust-code, because they are Python.
The exit status is 1 if any cell differs.
"""

import argparse
from pathlib import Path

from sweeper.cli.options import add_comparison, add_trust, whole
from sweeper.inputs.wording import count
from sweeper.reporting.text.layout import wrapped

EXAMPLE = """
collsweep reproduce outputs/default --sample 200
collsweep reproduce timings.nc cluster=slurm --out outputs/again
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR [cluster=NAME ...] [options]"
    add = parser.add_argument
    add("source", type=Path, metavar="DIR", help="a result folder, or its timings.nc")
    add("overrides", nargs="*", metavar="cluster=NAME", help="where to run, as for `run` (default: local)")
    add("--sample", type=whole(1), metavar="N", help="only this many cells, drawn at random")
    add("--seed", type=whole(0), default=0, metavar="N", help="of that draw (default: %(default)s)")
    add("--out", type=Path, metavar="DIR", help="keep the new result in this folder")
    add_comparison(parser)
    add_trust(parser)


def main(arguments: argparse.Namespace) -> int:
    from simcore.errors import InputError
    from sweeper.cli.progress import progress
    from sweeper.experiment.compose import compose_cluster
    from sweeper.experiment.received import TIMINGS
    from sweeper.reporting.text.changes import causes_text, changes_text
    from sweeper.results import open_result
    from sweeper.results.changes import causes, tree_changes
    from sweeper.results.reproduction import rerun, sampled

    cluster = compose_cluster(arguments.overrides)
    result = open_result(arguments.source, arguments.trust_code)
    if arguments.out and (arguments.out / TIMINGS).exists():
        raise InputError(f"{arguments.out} already holds a result; choose another folder with --out")
    stored = sampled(result, arguments.sample, arguments.seed)
    with progress() as watch:
        again = rerun(result, stored, cluster, watch, arguments.out)
    groups = tree_changes(stored, again, arguments.tolerance)
    print(causes_text("Changed since the result was made", causes(stored.attrs, again.attrs)), end="")
    for name, changes in groups.items():
        if len(changes.cells):
            print(changes_text(name, changes, arguments.limit))
    differing = sum(len(changes.cells) for changes in groups.values())
    lost = sum(changes.only_before for changes in groups.values())
    cells = lost + sum(changes.compared for changes in groups.values())
    if not cells:
        raise InputError(f"{result.path} has no finished cell to reproduce; run its sweep first")
    if not differing and not lost:
        print(f"Reproduced: {count(cells, 'cell')} simulated again, and no difference.")
        return 0
    unknown = f", and {lost:,} failed or no longer exist" if lost else ""
    print(wrapped(f"Not reproduced: {differing:,} of {count(cells, 'cell')} differ{unknown}."))
    return 1
