"""Sites from made-up tables, and jobs under their launchers."""

import os
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sweeper.libraries.registry import LIBRARIES
from sweeper.reporting.site.contents import LAUNCHER, site_of
from sweeper.reporting.site.folder import write_folder
from sweeper.reporting.site.layouts import layouts_of
from tests.needs import DATA
from tests.sweeper.libraries.helpers import rule, table
from tests.sweeper.verification.releases import installation

# Each mapping has a rule for one of the two calls of site-job.c.
SIZES = {"block": 128 << 10, "cyclic": 256 << 10}


def layout_table(library, placement, **made_for):
    size = SIZES.get(placement, 8)
    rules = [rule("recursive_doubling", min_ranks=4, max_ranks=6, min_size=size, max_size=size)]
    made_for = {"nodes": [2, 3], "ranks_per_node": 2, "placement": placement} | made_for
    return replace(table(library, allreduce=rules), made_for=made_for, shared_nodes_only=library == "mpich")


def install(library, folder="a site's files; & [more]", version=None):
    """For 2 or 3 nodes of 2 ranks, in either mapping. It is written elsewhere, and moved. Returns the launcher."""
    known = LIBRARIES[library]
    layouts = layouts_of([layout_table(library, placement) for placement in SIZES], [])
    write_folder(Path("export"), site_of(layouts, known, known.target(library, version, None)).texts)
    return Path("export").rename(folder).absolute() / LAUNCHER


def build_job(library, name="app"):
    installation(library).build([DATA / "site-job.c"], Path(name))


def run(*words, variables=(), **options):
    environment = os.environ | dict(variables)
    return subprocess.run([*map(str, words)], env=environment, capture_output=True, text=True, timeout=120, **options)


class Job(NamedTuple):
    doubled: set[str]  # The mappings whose call ran recursive doubling, in which each of 4 ranks combines twice.
    layouts: set[str]  # Those whose files the settings name.
    settings: set[str]


def job_of(finished, ranks):
    """What site-job.c printed. All ranks must have the same settings."""
    assert finished.returncode == 0, finished.stdout + finished.stderr
    lines = [line.split("\t")[1:] for line in finished.stdout.splitlines() if line.startswith("rank ")]
    assert len(lines) == ranks
    [settings] = {frozenset(line[2:]) for line in lines}
    doubled = {mapping for at, mapping in enumerate(SIZES) if all(line[at] == "2" for line in lines)}
    return Job(doubled, {Path(setting).parent.name for setting in settings if "/layouts/" in setting}, set(settings))
