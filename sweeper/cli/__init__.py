"""The `collsweep` command.

A command is a module of this package that is listed in COMMANDS. Its docstring is its help, and it has `EXAMPLE`,
`add_arguments(parser)` and `main(arguments) -> exit status`. It imports what it needs inside `main`, so that help
and mistakes are answered at once.
"""

import argparse
import atexit
import codecs
import gc
import importlib
import io
import logging
import os
import signal
import sys
import textwrap
from collections.abc import Sequence
from importlib.metadata import version

from sweeper.execution.interrupts import ending_as_ctrl_c
from sweeper.inputs.wording import as_options

COMMANDS = (
    "init",
    "run",
    "select",
    "verify",
    "report",
    "plot",
    "export",
    "explain",
    "calibrate",
    "list",
    "reproduce",
    "diff",
    "cache",
    "platform",
    "replay",
)

BAD_INPUT = 2


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _allow_any_name()
    atexit.register(gc.freeze)  # Python would spend a third of a second collecting the libraries' objects.
    try:
        with ending_as_ctrl_c():
            return _dispatch(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt as interrupt:
        print("collsweep: interrupted", *interrupt.args, sep="; ", file=sys.stderr)
        return 128 + signal.SIGINT


def _allow_any_name() -> None:
    """Under an ASCII locale Python can open no accented file, and only a new start changes that."""
    if codecs.lookup(sys.getfilesystemencoding()).name == "ascii" and not sys.flags.utf8_mode:
        os.environ["PYTHONUTF8"] = "1"  # For workers.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _dispatch(words: Sequence[str]) -> int:
    asked = words[0] if words and words[0] in COMMANDS else None
    parser, commands = _parsers([asked] if asked else COMMANDS)
    if asked is None:
        parser.parse_args(words)
        parser.print_help()
        return BAD_INPUT
    # Options and key=value overrides can come in any order.
    return _reported(commands[asked].parse_intermixed_args(words[1:]))


def _parsers(names: Sequence[str]) -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser(
        prog="collsweep",
        description="Find the fastest MPI collective algorithms for a cluster without using it.",
        epilog="example:\n  collsweep run name=mine platforms=dragonfly nodes=16..64\n  collsweep run --help",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"collsweep {version('collsweep')}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    commands = {}
    for name in names:
        module = importlib.import_module(f"{__name__}.{name}")
        commands[name] = subparsers.add_parser(
            name,
            help=str(module.__doc__).partition("\n")[0],
            description=module.__doc__,
            epilog="example:\n" + textwrap.indent(module.EXAMPLE.strip("\n"), "  "),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        commands[name].set_defaults(main=module.main)
        module.add_arguments(commands[name])
    return parser, commands


def _reported(arguments: argparse.Namespace) -> int:
    """Runs the command, with its log as notes and its errors as one line."""
    from simcore.errors import InputError
    from sweeper.cli.terminal import notes_shown
    from sweeper.inputs.errors import SweepError, encodable_names

    try:
        with notes_shown(logging.getLogger("sweeper"), logging.getLogger("simcore")), encodable_names():
            status = int(arguments.main(arguments))
        sys.stdout.flush()
    except (InputError, SweepError) as error:
        print(f"collsweep: error: {as_options(str(error))}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
        return 128 + signal.SIGPIPE
    return status
