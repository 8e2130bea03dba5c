"""List the algorithms, with their parameters and restrictions.

With no FILTER, also lists the packaged platforms, experiments and clusters.
"""

import argparse
import itertools
from fnmatch import fnmatchcase

from sweeper.reporting.text.layout import heading, wrapped

EXAMPLE = """
collsweep list
collsweep list allreduce 'openmpi.*'
collsweep list ring
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("filters", nargs="*", metavar="FILTER", help="a collective, a family, a name or a pattern")


def main(arguments: argparse.Namespace) -> int:
    from simcore.algorithms import registry
    from simcore.errors import InputError, unknown
    from sweeper.experiment.files import group_options

    everything = registry.algorithms()
    words = [word.lower() for word in arguments.filters]
    collectives = [word for word in words if word in registry.COLLECTIVES]
    patterns = [word for word in words if word not in collectives]
    for pattern in patterns:
        if not any(_matches(algorithm.name, pattern) for algorithm in everything):
            if "." in pattern:
                raise unknown("algorithm", pattern, sorted({algorithm.name for algorithm in everything}))
            raise unknown("collective or family", pattern, (*registry.COLLECTIVES, *registry.FAMILIES))
    found = [
        algorithm
        for algorithm in everything
        if algorithm.collective in (collectives or registry.COLLECTIVES)
        and any(_matches(algorithm.name, pattern) for pattern in patterns or ["*"])
    ]
    if not found:
        raise InputError(f"no algorithm matches all of {' '.join(arguments.filters)}; leave one filter out")
    for collective, algorithms in itertools.groupby(found, lambda algorithm: algorithm.collective):
        print(heading(collective))
        for algorithm in algorithms:
            parameters = ",".join(f"{name}={default}" for name, default in algorithm.parameters.items())
            print(f"  {algorithm.name}" + (f"({parameters})" if parameters else ""))
            if text := f"{algorithm.summary} {f'Needs {algorithm.restriction}.' * bool(algorithm.restriction)}".strip():
                print(wrapped(text, indent="      "))
        print()
    for group in () if arguments.filters else ("platform", "experiment", "cluster"):
        print(wrapped(f"{group}s: {', '.join(group_options(group))}", hanging="  "))
    return 0


def _matches(name: str, pattern: str) -> bool:
    """By the whole name, its family or its part within the family."""
    return any(fnmatchcase(part, pattern) for part in (name.lower(), *name.lower().split(".")))
