"""Run a sweep and print its selection table.

With no FILE, runs the packaged experiment. Cells that the cache holds are not
simulated again, so the same command also resumes or widens a sweep.
"""

import argparse
import os
import re
import time
from pathlib import Path
from typing import TYPE_CHECKING

from simcore.errors import InputError
from sweeper.cli.options import add_cache, add_trust

if TYPE_CHECKING:
    pass

EXAMPLE = """
collsweep run
collsweep run experiment.yaml nodes=[16,64] sizes=1KiB..1MiB
collsweep run experiment.yaml cluster=slurm cluster.queue=short --dry-run
"""
_OVERRIDE = re.compile(r"[+~]*[\w.@]+=|~\w+$")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FILE] [key=value ...] [options]"
    parser.add_argument("words", nargs="*", metavar="FILE, key=value", help="the experiment, and overrides of its keys")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the result folder (default: outputs/<name>)")
    add_cache(parser)
    parser.add_argument("--dry-run", action="store_true", help="show the config and the work to do, and stop")
    parser.add_argument("--force", action="store_true", help="replace another experiment's result in DIR")
    add_trust(parser)


def main(arguments: argparse.Namespace) -> int:
    from sweeper.api.run import plan_sweep

    start = time.monotonic()
    words = _rejoined(arguments.words)
    files = [at for at, word in enumerate(words) if os.path.isfile(word) or not _OVERRIDE.match(word)]  # noqa: PTH113
    if others := [words[at] for at in files[1:] if os.path.isfile(words[at])]:  # noqa: PTH113
        raise InputError(
            f"{words[files[0]]} and {others[0]} are both files; name one experiment, and key=value for more"
        )
    sweep = plan_sweep(words.pop(files[0]) if files else None, words, arguments.out, arguments.trust_code)
    if arguments.dry_run:
        from sweeper.reporting.text.sweep import describe

        describe(sweep, arguments.cache, arguments.force)
        return 0

    from sweeper.cli.progress import progress

    try:
        with progress() as watch:
            sweep.run(arguments.cache, force=arguments.force, watch=watch)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("finished cells are kept, and the same command resumes") from None
    seconds = time.monotonic() - start
    from sweeper.cli.overview import print_overview
    from sweeper.reporting.text.sweep import summarize

    print_overview(sweep.folder, arguments.cache)
    return 1 if summarize(sweep, seconds) else 0


def _rejoined(words: list[str]) -> list[str]:
    """The shell splits nodes=[4, 8] at its space."""
    whole: list[str] = []
    for word in words:
        if whole and _OVERRIDE.match(whole[-1]) and whole[-1].endswith(","):
            whole[-1] += word
        else:
            whole.append(word)
    return whole
