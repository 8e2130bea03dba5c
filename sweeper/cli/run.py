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
    from sweeper.results.sweep import Sweep

EXAMPLE = """
collsweep run
collsweep run experiment.yaml nodes=[16,64] sizes=1KiB..1MiB
collsweep run experiment.yaml cluster=slurm cluster.queue=short --dry-run
collsweep run --config-name study --multirun accuracy=fast,exact
"""
_OVERRIDE = re.compile(r"[+~]*[\w.@/-]+=|~[\w.@]+$|~hydra/")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FILE] [key=value ...] [options]"
    parser.add_argument("words", nargs="*", metavar="FILE, key=value", help="the experiment, and overrides of its keys")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the result folder (default: outputs/<name>)")
    add_cache(parser)
    parser.add_argument("--dry-run", action="store_true", help="show the config and the work to do, and stop")
    parser.add_argument("--force", action="store_true", help="replace another experiment's result in DIR")
    add_trust(parser)
    hydra = parser.add_argument_group("as in Hydra")
    mode = hydra.add_mutually_exclusive_group()
    mode.add_argument("-m", "--multirun", action="store_true", help="run a job for each value of what is no axis")
    mode.add_argument("-c", "--cfg", choices=["job"], help="show the composed config, and stop")
    hydra.add_argument("--resolve", action="store_true", help="with --cfg, replace each ${...} with its value")
    hydra.add_argument("-p", "--package", metavar="KEY", help="with --cfg, show only this key")
    hydra.add_argument("-cn", "--config-name", metavar="NAME", help="the experiment's name, in place of FILE")
    hydra.add_argument("-cp", "--config-path", metavar="DIR", help="the folder that holds it")
    hydra.add_argument("-cd", "--config-dir", metavar="DIR", help="a further folder of experiments and config groups")


def main(arguments: argparse.Namespace) -> int:
    from sweeper.api.run import config_yaml, find_config, plan_sweeps

    start = time.monotonic()
    file, overrides = _file_and_overrides(arguments.words)
    config: str | Path | None = file
    if arguments.config_name or arguments.config_path:
        if file:
            raise InputError(f"{file} and --config-name or --config-path both name the experiment; keep one")
        config = find_config(arguments.config_name, arguments.config_path, arguments.config_dir)
    options = {"trust_code": arguments.trust_code, "config_dir": arguments.config_dir}
    if arguments.cfg:
        print(config_yaml(config, overrides, resolve=arguments.resolve, package=arguments.package, **options), end="")
        return 0
    if arguments.resolve or arguments.package:
        raise InputError("--resolve and --package change what --cfg shows; add --cfg job")
    sweeps = plan_sweeps(config, overrides, arguments.out, multirun=arguments.multirun, **options)
    failed = 0
    for number, sweep in enumerate(sweeps):
        if len(sweeps) > 1:
            print(f"Job {number + 1} of {len(sweeps)}: {sweep.folder}", flush=True)
        failed += _run(sweep, arguments, start)
        start = time.monotonic()
    return 1 if failed else 0


def _run(sweep: "Sweep", arguments: argparse.Namespace, start: float) -> int:
    """Returns how many cells failed."""
    from sweeper.cli.progress import progress
    from sweeper.reporting.text.sweep import describe, summarize

    if arguments.dry_run:
        describe(sweep, arguments.cache, arguments.force)
        return 0
    try:
        with progress() as watch:
            sweep.run(arguments.cache, force=arguments.force, watch=watch)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("finished cells are kept, and the same command resumes") from None
    seconds = time.monotonic() - start
    from sweeper.cli.overview import print_overview

    print_overview(sweep.folder, arguments.cache)
    return summarize(sweep, seconds)


def _file_and_overrides(typed: list[str]) -> tuple[str | None, list[str]]:
    words = _rejoined(typed)
    files = [at for at, word in enumerate(words) if os.path.isfile(word) or not _OVERRIDE.match(word)]  # noqa: PTH113
    if others := [words[at] for at in files[1:] if os.path.isfile(words[at])]:  # noqa: PTH113
        raise InputError(
            f"{words[files[0]]} and {others[0]} are both files; name one experiment, and key=value for more"
        )
    return words.pop(files[0]) if files else None, words


def _rejoined(words: list[str]) -> list[str]:
    """The shell splits nodes=[4, 8] at its space."""
    whole: list[str] = []
    for word in words:
        if whole and _OVERRIDE.match(whole[-1]) and whole[-1].endswith(","):
            whole[-1] += word
        else:
            whole.append(word)
    return whole
