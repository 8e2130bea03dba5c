"""The options by which a user promises that a program makes no unusual calls."""

import argparse

from sweeper.libraries.assumptions import ASSUMPTIONS, COMMUTATIVE, UNIFORM_TYPES


def add_assumptions(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what you promise of the program (default: nothing)")
    operations = group.add_mutually_exclusive_group()
    operations.add_argument(f"--{COMMUTATIVE}", action="store_true", help=ASSUMPTIONS[COMMUTATIVE])
    operations.add_argument("--non-commutative", action="store_true", help="it may not; overrides a file's promise")
    group.add_argument(f"--{UNIFORM_TYPES}", action="store_true", help=ASSUMPTIONS[UNIFORM_TYPES])


def assumptions(arguments: argparse.Namespace, stated: frozenset[str] = frozenset()) -> frozenset[str]:
    """Those that were typed, and those that a file has `stated`."""
    typed = {name for name in ASSUMPTIONS if getattr(arguments, name.replace("-", "_"))}
    return (stated | typed) - ({COMMUTATIVE} if arguments.non_commutative else set())
