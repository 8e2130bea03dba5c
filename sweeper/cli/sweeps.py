"""The commands that prepare and run a sweep."""

import os
import re
import shlex
import time
from pathlib import Path
from typing import Any

import sweeper
from simcore.errors import InputError
from sweeper.cli import options as shared
from sweeper.cli.options import command, flag, group, option
from sweeper.cli.terminal import show
from sweeper.inputs.wording import count, memory
from sweeper.reporting.text.layout import columns

_OVERRIDE = re.compile(r"[+~]*[\w.@/-]+=|~[\w.@]+$|~hydra/")


@command(
    None,
    option("file", "FILE", "(default: experiment.yaml, or platform.yaml)", nargs="?"),
    option("--platform", "PRESET", "describe a cluster, starting from this preset"),
    flag("--force", "replace FILE if it exists"),
)
def init(**given: Any) -> None:
    """Write a commented experiment, or platform, to start from.

    example:
      collsweep init
      collsweep init ours.yaml --platform dragonfly
    """
    path = sweeper.init(**given)
    following = shlex.join(["collsweep", "platform" if given.get("platform") else "run", str(path)])
    print(f"Wrote {path}. Edit it, then:\n  {following}")


@command(
    "[FILE] [key=value ...] [options]",
    option("words", "FILE, key=value", "the experiment, and overrides of its keys", nargs="*", default=[]),
    option("--out", "DIR", "the result folder (default: outputs/<name>)"),
    shared.CACHE,
    flag("--dry-run", "show the config and the work to do, and stop"),
    flag("--force", "replace another experiment's result in DIR"),
    shared.TRUST_CODE,
    group(
        "as in Hydra",
        group(
            None,
            flag("-m --multirun", "run a job for each value of what is no axis"),
            option("-c --cfg", None, "show the composed config, and stop", choices=["job"]),
        ),
        flag("--resolve", "with --cfg, replace each ${...} with its value"),
        option("-p --package", "KEY", "with --cfg, show only this key"),
        option("-cn --config-name", "NAME", "the experiment's name, in place of FILE"),
        option("-cp --config-path", "DIR", "the folder that holds it"),
        option("-cd --config-dir", "DIR", "a further folder of experiments and config groups"),
    ),
)
def run(words: list[str], cache: Path, dry_run: bool = False, force: bool = False, **given: Any) -> int:
    """Run a sweep and print its selection table.

    With no FILE, runs the packaged experiment. Cells that the cache holds are not
    simulated again, so the same command also resumes or widens a sweep.

    example:
      collsweep run
      collsweep run experiment.yaml nodes=[16,64] sizes=1KiB..1MiB
      collsweep run experiment.yaml cluster=slurm cluster.queue=short --dry-run
      collsweep run --config-name study --multirun accuracy=fast,exact
    """
    start, failed = time.monotonic(), 0
    config, overrides = _file_and_overrides(words)
    if any(named := [given.pop(name, None) for name in ("config_name", "config_path")]):
        if config:
            raise InputError(f"{config} and --config-name or --config-path both name the experiment; keep one")
        config = sweeper.find_config(named[0], named[1], given.get("config_dir"))
    if given.pop("cfg", None):
        given.pop("out", None)
        print(sweeper.config_yaml(config, overrides, **given), end="")
        return 0
    if given.keys() & {"resolve", "package"}:
        raise InputError("--resolve and --package change what --cfg shows; add --cfg job")
    sweeps = sweeper.plan_sweeps(config, overrides, **given)
    # These take most of a second to import, which --help and a mistake need not wait for.
    from sweeper.cli.progress import progress
    from sweeper.reporting.text.sweep import dry_run_text, overview, summarize

    for number, sweep in enumerate(sweeps, 1):
        if len(sweeps) > 1:
            show(f"Job {number} of {len(sweeps)}: {sweep.folder}")
        if dry_run:
            show(dry_run_text(sweep, cache, force))
            continue
        try:
            with progress() as watch:
                sweep.run(cache, force=force, watch=watch)
        except KeyboardInterrupt:
            raise KeyboardInterrupt("finished cells are kept, and the same command resumes") from None
        seconds = time.monotonic() - start
        show(overview(sweep, cache) + "\n")
        failed += summarize(sweep, seconds)
        start = time.monotonic()
    return 1 if failed else 0


def _file_and_overrides(typed: list[str]) -> tuple[str | Path | None, list[str]]:
    words: list[str] = []
    for word in typed:
        if words and _OVERRIDE.match(words[-1]) and words[-1].endswith(","):  # The shell splits nodes=[4, 8].
            words[-1] += word
        else:
            words.append(word)
    files = [at for at, word in enumerate(words) if os.path.isfile(word) or not _OVERRIDE.match(word)]  # noqa: PTH113
    if others := [words[at] for at in files[1:] if os.path.isfile(words[at])]:  # noqa: PTH113
        raise InputError(
            f"{words[files[0]]} and {others[0]} are both files; name one experiment, and key=value for more"
        )
    return words.pop(files[0]) if files else None, words


@command(None, option("filters", "FILTER", "a collective, a family, a name or a pattern", nargs="*", default=[]))
def list_(filters: list[str]) -> None:
    """List the algorithms, with their parameters and restrictions.

    With no FILTER, also lists the packaged platforms, experiments and clusters.

    example:
      collsweep list
      collsweep list allreduce 'openmpi.*'
      collsweep list ring
    """
    print(sweeper.list_algorithms(*filters))


@command(
    None,
    option("spec", "SPEC", "a preset's name, or a platform's YAML or SimGrid XML file"),
    option("--route", ("FROM", "TO"), "list the links from one host to another", nargs=2),
)
def platform(**given: Any) -> None:
    """Describe a platform, or show the route between two of its hosts.

    example:
      collsweep platform fat-tree
      collsweep platform ours.yaml --route cn01 cn20
      collsweep platform ours.xml --route n0 n100
    """
    print(sweeper.describe_platform(**given))


@command(None, shared.CACHE, flag("--remove-stale", "remove them, and shrink the file"))
def cache(cache: Path, remove_stale: bool = False) -> None:
    """Show the cache's size, and remove its stale entries.

    An entry is stale if another version of the core simulated it, so that this
    version never uses it. Every entry is also checked for damage.

    example:
      collsweep cache
      collsweep cache --cache /scratch/cache.sqlite --remove-stale
    """
    if not cache.exists():
        print(f"There is no cache at {cache}; `collsweep run` makes one.")
        return
    usage = sweeper.check_cache(cache, remove_stale=remove_stale)
    if remove_stale:
        print(f"Removed {count(usage.removed_cells, 'stale cell')}, freeing {memory(usage.freed_bytes)}.")
    stale = f"{usage.stale_cells:,} (--remove-stale removes them)" if usage.stale_cells else "0"
    facts = {"file": cache, "size": memory(usage.nbytes), "core": usage.core, "cells": f"{usage.cells:,}"}
    print(columns([*facts.items(), ("stale cells", stale)]))
