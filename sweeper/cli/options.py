"""Options that several commands share. An option has the name of the API's keyword."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sweeper.inputs.files import DEFAULT_CACHE
from sweeper.libraries.assumptions import ASSUMPTIONS, COMMUTATIVE, UNIFORM_TYPES

Parser = argparse.ArgumentParser
Options = argparse._ActionsContainer  # A parser, or a group of its options.
Main = Callable[[argparse.Namespace], int | None]


def keywords(arguments: argparse.Namespace, *others: str) -> dict[str, Any]:
    """The options that were given, but for those `others` that the command itself uses."""
    return {
        name: value for name, value in vars(arguments).items() if value is not None and name not in ("main", *others)
    }


def add_cache(parser: Options) -> None:
    parser.add_argument(
        "--cache", type=Path, default=DEFAULT_CACHE, metavar="FILE", help="the cache of cells (default: %(default)s)"
    )


def add_trust(parser: Options) -> None:
    parser.add_argument("--trust-code", action="store_true", help="let the code that a result holds run as you")


def add_comparison(parser: Options) -> None:
    parser.add_argument("--tolerance", metavar="SHARE", help="of a time, such as 1%% (default: 1e-9)")
    parser.add_argument("--limit", metavar="N", help="lines of each list (default: 10)")


def add_place(parser: Options) -> None:
    add = parser.add_argument
    add("--platform", action="append", metavar="NAME", help="only for this platform")
    add("--ranks-per-node", action="append", metavar="N", help="only for this many ranks per node")
    add("--where", action="append", metavar="KEY=VALUE", help="only for this value of another swept setting")


def add_assumptions(parser: Options) -> None:
    group = parser.add_argument_group("what you promise of the program (default: nothing)")
    add = group.add_mutually_exclusive_group().add_argument
    add(f"--{COMMUTATIVE}", action="store_const", const=True, help=ASSUMPTIONS[COMMUTATIVE])
    add(
        "--non-commutative",
        dest=COMMUTATIVE,
        action="store_const",
        const=False,
        help="it may not; overrides a file's promise",
    )
    group.add_argument(f"--{UNIFORM_TYPES}", action="store_true", help=ASSUMPTIONS[UNIFORM_TYPES])
