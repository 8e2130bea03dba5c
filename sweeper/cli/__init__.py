"""The `collsweep` command."""

import argparse
import atexit
import codecs
import gc
import inspect
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version

from simcore.errors import InputError
from sweeper.cli import results, sweeps, tuning
from sweeper.cli.terminal import notes_shown
from sweeper.execution.interrupts import ending_as_ctrl_c
from sweeper.inputs.errors import SweepError, encodable_names
from sweeper.inputs.wording import as_options

_IN_ORDER = (
    *(sweeps.init, sweeps.run, tuning.select, tuning.verify, results.report, results.plot, results.export),
    *(results.explain, tuning.calibrate, sweeps.list_, results.reproduce, results.diff, sweeps.cache),
    *(sweeps.platform, tuning.replay),
)
COMMANDS = {command.main.__name__.rstrip("_"): command for command in _IN_ORDER}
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
    parser, commands = _parsers()
    if not words or words[0] not in commands:
        parser.parse_args(words)
        parser.print_help()
        return BAD_INPUT
    arguments = commands[words[0]].parse_intermixed_args(words[1:])  # Options and overrides come in any order.
    try:
        with notes_shown(), encodable_names():
            status = COMMANDS[words[0]].main(**vars(arguments)) or 0
        sys.stdout.flush()
    except (InputError, SweepError) as error:
        print(f"collsweep: error: {as_options(str(error))}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
        return 128 + signal.SIGPIPE
    return status


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser(
        prog="collsweep",
        description="Find the fastest MPI collective algorithms for a cluster without using it.",
        epilog="example:\n  collsweep run name=mine platforms=dragonfly nodes=16..64\n  collsweep run --help",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"collsweep {version('collsweep')}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    commands = {}
    for name, command in COMMANDS.items():
        description, _, example = str(inspect.getdoc(command.main)).partition("\n\nexample:")
        commands[name] = subparsers.add_parser(
            name,
            help=description.partition("\n")[0],
            description=description,
            epilog=f"example:{example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
            usage=command.usage,
            argument_default=argparse.SUPPRESS,  # So the API's defaults apply.
        )
        for add_to in command.options:
            add_to(commands[name])
    return parser, commands
