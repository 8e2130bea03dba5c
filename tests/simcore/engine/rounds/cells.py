"""Large cells on the presets."""

from functools import cache
from pathlib import Path

import numpy as np
import yaml

from simcore import load_platform
from simcore.algorithms.registry import resolve
from simcore.cases import Case, run_cases


@cache
def preset(name):
    return load_platform(yaml.safe_load((Path(__file__).parents[4] / "conf" / "platform" / f"{name}.yaml").read_text()))


def case(collective, algorithm, sizes, nodes=8, ranks_per_node=16, platform="dragonfly", **more):
    found, parameters = resolve(collective, algorithm, {})
    hosts = np.arange(nodes).repeat(ranks_per_node)
    return Case(preset(platform), found, hosts, sizes, parameters=parameters, **more)


def cells(*arguments, accuracy="fast", check=False, **options):
    return run_cases([case(*arguments, **options)], accuracy, check)[0]


def imbalance(collective, ranks):
    cycle = 1 + np.arange(2 * ranks - 1) % 4
    if collective == "alltoallv":
        return np.lib.stride_tricks.sliding_window_view(cycle, ranks)
    return cycle[:ranks] if collective.endswith("v") else None
