"""A small experiment, and ways to run it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import yaml

import sweeper
from sweeper.experiment.compose import compose_config
from sweeper.experiment.experiment import parse_experiment
from sweeper.results.reader import reason_texts

COLLSWEEP = [sys.executable, "-m", "sweeper.cli"]
SMALL = {
    "name": "small",
    "platforms": ["fat-tree"],
    "collectives": ["allreduce"],
    "algorithms": ["simgrid.lr", "simgrid.rdb"],
    "nodes": [4, 6],
    "sizes": [8, "64KiB"],
    "cluster": "serial",
}


def write_experiment(path="experiment.yaml", **keys):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(SMALL | keys, sort_keys=False))
    return path


def sweep(*overrides, **keys):
    """Runs SMALL with these keys changed, into the working folder."""
    return sweeper.run(SMALL | keys, overrides, force=True)


def experiment(source=SMALL, *overrides):
    return parse_experiment(compose_config(source, overrides))


def collsweep(*words, **options):
    return subprocess.run([*COLLSWEEP, *map(str, words)], capture_output=True, text=True, timeout=120, **options)


def counts(tree):
    return tree.attrs["cells_simulated"], tree.attrs["cells_reused"]


def reasons(group):
    return {reason_texts(group)[number] for number in np.unique(group["reason"])} - {""}


def only_reason(group):
    (reason,) = reasons(group)
    return reason


def assert_same_cells(first, second):
    assert list(first.children) == list(second.children)
    for name in first.children:
        assert first[name].to_dataset().identical(second[name].to_dataset())
