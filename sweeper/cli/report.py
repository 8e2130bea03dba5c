"""Write a result's report, one HTML file that works offline.

It shows the predicted gain over the library's default and the commands that
apply it; then, for each collective, where each algorithm wins and by how much.
"""

import argparse
from functools import partial
from pathlib import Path

from sweeper.cli.assumptions import add_assumptions, assumptions
from sweeper.cli.options import add_cache

EXAMPLE = """
collsweep report outputs/default
collsweep report outputs/default --max-regret 10% --out ours.html
collsweep report outputs/default --library openmpi --library-version 5.0
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR [--out FILE] [options]"
    add = parser.add_argument
    add("source", type=Path, metavar="DIR", help="a result folder")
    add("--out", type=Path, metavar="FILE", help="write to this file (default: DIR/report.html)")
    add("--library", type=str.lower, metavar="NAME", help="only for openmpi, mpich, simgrid, or any")
    add_cache(parser)
    add = parser.add_argument_group("how the rules are derived, as for `collsweep select`").add_argument
    add("--max-regret", default="3%", metavar="PERCENT", help="the slowdown that a rule may have (default: 3%%)")
    add("--library-version", metavar="X.Y", help="use only its algorithms (default: Open MPI 4.1)")
    add_assumptions(parser)


def main(arguments: argparse.Namespace) -> int:
    from sweeper.execution.timing import time_cells
    from sweeper.inputs.files import write_output
    from sweeper.libraries.policy import ANY, Policy, parse_regret, parse_version
    from sweeper.reporting.page import report_html
    from sweeper.reporting.panels import libraries_among
    from sweeper.results import open_result
    from sweeper.results.reader import result_files

    regret, version = parse_regret(arguments.max_regret), arguments.library_version
    result = open_result(arguments.source)
    libraries = libraries_among(result.collectives.values(), arguments.library)
    if version is not None:
        version = parse_version(version, libraries[0] if len(libraries) == 1 else ANY)
    policy = Policy(regret, version).assuming(assumptions(arguments))
    out = arguments.out or result.folder / "report.html"
    html = report_html(result, policy, partial(time_cells, cache=arguments.cache), arguments.library)
    write_output(out, html, [*result_files(result.path), arguments.cache])
    print(out)
    return 0
