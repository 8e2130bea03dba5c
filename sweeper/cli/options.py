"""Declaring a command, and the options that several share. An option has the name of the API's keyword."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from sweeper.inputs import values
from sweeper.inputs.files import DEFAULT_CACHE
from sweeper.libraries.assumptions import ASSUMPTIONS, COMMUTATIVE, UNIFORM_TYPES
from sweeper.libraries.registry import ANY, LIBRARIES

Option = Callable[[argparse._ActionsContainer], object]  # Adds itself to a parser, or to a group of its options.


class Command(NamedTuple):
    usage: str | None
    options: tuple[Option, ...]
    main: Callable[..., int | None]  # Gets the options that were given, and returns the exit status, or None for 0.

    @property
    def runs_another(self) -> bool:
        """Whether its last words are a command line, whose options are not ours."""
        return "-- COMMAND" in (self.usage or "")


def command(usage: str | None, *options: Option) -> Callable[[Callable[..., int | None]], Command]:
    """The function's docstring is the command's help."""
    return partial(Command, usage and f"%(prog)s {usage}", options)


def option(names: str, metavar: str | tuple[str, ...] | None, help: str, **settings: Any) -> Option:
    return lambda parser: parser.add_argument(*names.split(), metavar=metavar, help=help, **settings)


def flag(names: str, help: str, action: str = "store_true", **settings: Any) -> Option:
    return lambda parser: parser.add_argument(*names.split(), action=action, help=help, **settings)


def choice(name: str, *choices: str) -> Option:
    return option(name, None, f"(default: {choices[0]})", choices=choices, default=choices[0], type=str.lower)


def group(title: str | None, *options: Option) -> Option:
    """Without a title, the options exclude each other."""

    def add(parser: argparse._ActionsContainer) -> object:
        members = parser.add_argument_group(title) if title else parser.add_mutually_exclusive_group()
        return [add_to(members) for add_to in options]

    return add


repeated = partial(option, action="append")

RESULT = option("source", "DIR", "a result folder, or its timings.nc")
CACHE = option("--cache", "FILE", "the cache of cells (default: %(default)s)", default=DEFAULT_CACHE, type=values.path)
TRUST_CODE = flag("--trust-code", "let the code that a result holds run as you")
LIBRARY = option("--library", "NAME", f"only for {', '.join(LIBRARIES)}, or {ANY}")
MAX_REGRET = option("--max-regret", "PERCENT", "the slowdown that a rule may have (default: 3%%)")
MIN_GAIN = option("--min-gain", "PERCENT", "what a rule must gain over a plain run (default: 10%%, or the fit's error)")
NO_AUDIT = flag("--no-audit", "do not simulate the unswept calls that rules reach", "store_false", dest="audit")
LIBRARY_VERSION = option("--library-version", "X.Y", "for just this release (default: Open MPI 4.1 and 5.0)")
ACCURACY = choice("--accuracy", "exact", "fast")
TOLERANCE = option("--tolerance", "SHARE", "of a time, such as 1%% (default: 1e-9)")
LIMIT = option("--limit", "N", "lines of each list (default: 10)")
PLACE = (
    repeated("--platform", "NAME", "only for this platform"),
    repeated("--ranks-per-node", "N", "only for this many ranks per node"),
    repeated("--where", "KEY=VALUE", "only for this value of another swept setting"),
)
_NOT_COMMUTATIVE = flag("--non-commutative", "it may not; overrides a file's promise", "store_false", dest=COMMUTATIVE)
ALL_RANKS = flag("--all-ranks", "a recorded trace makes every collective on all its ranks")
PROMISES = group(
    "what you promise of the program (default: nothing)",
    group(None, flag(f"--{COMMUTATIVE}", ASSUMPTIONS[COMMUTATIVE]), _NOT_COMMUTATIVE),
    flag(f"--{UNIFORM_TYPES}", ASSUMPTIONS[UNIFORM_TYPES]),
)
