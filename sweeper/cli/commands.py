"""Parses a command line, and runs its command."""

import argparse
import inspect
import os
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version

from simcore.errors import InputError
from sweeper.cli import results, sweeps, tuning, workloads
from sweeper.cli.options import Command
from sweeper.cli.terminal import notes_shown
from sweeper.inputs.errors import SweepError, encodable_names
from sweeper.inputs.wording import as_options

_IN_ORDER = (
    *(sweeps.init, sweeps.run, tuning.select, tuning.verify, workloads.profile, results.compare, results.report),
    *(results.plot, results.export, results.explain, tuning.calibrate, sweeps.list_, results.reproduce, results.diff),
    *(sweeps.cache, sweeps.platform, workloads.replay),
)
COMMANDS = {command.main.__name__.rstrip("_"): command for command in _IN_ORDER}
BAD_INPUT = 2


def dispatch(words: Sequence[str]) -> int:
    parser, commands = parsers()
    if not words or words[0] not in commands:
        parser.parse_args(words)
        parser.print_help()
        return BAD_INPUT
    arguments = parse(commands[words[0]], COMMANDS[words[0]], words[1:])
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


def parse(parser: argparse.ArgumentParser, command: Command, words: Sequence[str]) -> argparse.Namespace:
    """Options and overrides come in any order, but not within another program's command line."""
    return (parser.parse_args if command.runs_another else parser.parse_intermixed_args)(words)


def parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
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
