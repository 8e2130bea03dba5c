"""The commands that prepare and run a sweep."""

import os
import re
import shlex
import time
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import sweeper
from simcore.errors import InputError
from sweeper.cli.options import Main, Parser, add_cache, add_trust, keywords
from sweeper.cli.terminal import show
from sweeper.inputs.wording import count, memory
from sweeper.reporting.text.layout import columns

if TYPE_CHECKING:
    from sweeper.results.sweep import Sweep

_OVERRIDE = re.compile(r"[+~]*[\w.@/-]+=|~[\w.@]+$|~hydra/")


def init(parser: Parser) -> Main:
    """Write a commented experiment, or platform, to start from.

    example:
      collsweep init
      collsweep init ours.yaml --platform dragonfly
    """
    add = parser.add_argument
    add("file", nargs="?", type=Path, metavar="FILE", help="(default: experiment.yaml, or platform.yaml)")
    add("--platform", metavar="PRESET", help="describe a cluster, starting from this preset")
    add("--force", action="store_true", help="replace FILE if it exists")
    return _init


def _init(arguments: Namespace) -> None:
    path = sweeper.init(**keywords(arguments))
    following = shlex.join(["collsweep", "platform" if arguments.platform else "run", str(path)])
    print(f"Wrote {path}. Edit it, then:\n  {following}")


def run(parser: Parser) -> Main:
    """Run a sweep and print its selection table.

    With no FILE, runs the packaged experiment. Cells that the cache holds are not
    simulated again, so the same command also resumes or widens a sweep.

    example:
      collsweep run
      collsweep run experiment.yaml nodes=[16,64] sizes=1KiB..1MiB
      collsweep run experiment.yaml cluster=slurm cluster.queue=short --dry-run
      collsweep run --config-name study --multirun accuracy=fast,exact
    """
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
    return _run


def _run(arguments: Namespace) -> int:
    start = time.monotonic()
    config: str | Path | None
    config, overrides = _file_and_overrides(arguments.words)
    if arguments.config_name or arguments.config_path:
        if config:
            raise InputError(f"{config} and --config-name or --config-path both name the experiment; keep one")
        config = sweeper.find_config(arguments.config_name, arguments.config_path, arguments.config_dir)
    options = {"trust_code": arguments.trust_code, "config_dir": arguments.config_dir}
    if arguments.cfg:
        print(
            sweeper.config_yaml(config, overrides, resolve=arguments.resolve, package=arguments.package, **options),
            end="",
        )
        return 0
    if arguments.resolve or arguments.package:
        raise InputError("--resolve and --package change what --cfg shows; add --cfg job")
    sweeps, failed = sweeper.plan_sweeps(config, overrides, arguments.out, multirun=arguments.multirun, **options), 0
    for number, sweep in enumerate(sweeps, 1):
        if len(sweeps) > 1:
            show(f"Job {number} of {len(sweeps)}: {sweep.folder}")
        failed += _sweep(sweep, arguments, start)
        start = time.monotonic()
    return 1 if failed else 0


def _sweep(sweep: "Sweep", arguments: Namespace, start: float) -> int:
    """Returns how many cells failed."""
    # These take most of a second to import, which --help and a mistake need not wait for.
    from sweeper.cli.progress import progress
    from sweeper.reporting.text.sweep import describe, overview, summarize

    if arguments.dry_run:
        show(describe(sweep, arguments.cache, arguments.force))
        return 0
    try:
        with progress() as watch:
            sweep.run(arguments.cache, force=arguments.force, watch=watch)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("finished cells are kept, and the same command resumes") from None
    seconds = time.monotonic() - start
    show(overview(sweep, arguments.cache) + "\n")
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


def list_(parser: Parser) -> Main:
    """List the algorithms, with their parameters and restrictions.

    With no FILTER, also lists the packaged platforms, experiments and clusters.

    example:
      collsweep list
      collsweep list allreduce 'openmpi.*'
      collsweep list ring
    """
    parser.add_argument("filters", nargs="*", metavar="FILTER", help="a collective, a family, a name or a pattern")
    return lambda arguments: print(sweeper.list_algorithms(*arguments.filters))


def platform(parser: Parser) -> Main:
    """Describe a platform, or show the route between two of its hosts.

    example:
      collsweep platform fat-tree
      collsweep platform ours.xml --route n0 n100
    """
    parser.add_argument("spec", metavar="SPEC", help="a preset's name, or a platform's YAML or SimGrid XML file")
    parser.add_argument("--route", nargs=2, metavar=("FROM", "TO"), help="list the links from one host to another")
    return lambda arguments: print(sweeper.describe_platform(**keywords(arguments)))


def cache(parser: Parser) -> Main:
    """Show the cache's size, and remove its stale entries.

    An entry is stale if another version of the core simulated it, so that this
    version never uses it. Every entry is also checked for damage.

    example:
      collsweep cache
      collsweep cache --cache /scratch/cache.sqlite --remove-stale
    """
    add_cache(parser)
    parser.add_argument("--remove-stale", action="store_true", help="remove them, and shrink the file")
    return _cache


def _cache(arguments: Namespace) -> None:
    if not arguments.cache.exists():
        print(f"There is no cache at {arguments.cache}; `collsweep run` makes one.")
        return
    usage = sweeper.check_cache(arguments.cache, remove_stale=arguments.remove_stale)
    if arguments.remove_stale:
        print(f"Removed {count(usage.removed_cells, 'stale cell')}, freeing {memory(usage.freed_bytes)}.")
    facts = [
        ("file", arguments.cache),
        ("size", memory(usage.nbytes)),
        ("core", usage.core),
        ("cells", f"{usage.cells:,}"),
        ("stale cells", f"{usage.stale_cells:,} (--remove-stale removes them)" if usage.stale_cells else "0"),
    ]
    print(columns(facts))
