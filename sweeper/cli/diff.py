"""Show where times and winners changed between two results.

Cells are matched by their coordinates. If each result has one platform, those
two are compared, whatever their names.
"""

import argparse
from pathlib import Path

from sweeper.cli.options import add_comparison

EXAMPLE = """
collsweep diff outputs/before outputs/after
collsweep diff outputs/exact outputs/fast --tolerance 5% --format json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", type=Path, metavar="A", help="a result folder, or its timings.nc")
    parser.add_argument("after", type=Path, metavar="B", help="another")
    add_comparison(parser)
    parser.add_argument("--format", type=str.lower, choices=("text", "json"), default="text", help="json lists all")


def main(arguments: argparse.Namespace) -> int:
    from sweeper.reporting.text.changes import causes_text, changes_json, changes_text
    from sweeper.results import open_result
    from sweeper.results.changes import causes, tree_changes

    before, after = (open_result(path).tree for path in (arguments.before, arguments.after))
    groups = tree_changes(before, after, arguments.tolerance)
    if arguments.format == "json":
        print(changes_json(causes(before.attrs, after.attrs), groups), end="")
        return 0
    sides = str(arguments.before), str(arguments.after)
    print(causes_text("How they were made", causes(before.attrs, after.attrs)), end="")
    print(*(changes_text(name, changes, arguments.limit, sides) for name, changes in groups.items()), sep="\n", end="")
    if not any(changes.compared for changes in groups.values()):
        print("\nThe results have no cell in common.")
    elif not any(len(changes.cells) or len(changes.winners) for changes in groups.values()):
        print("\nNo time and no winner changed.")
    return 0
