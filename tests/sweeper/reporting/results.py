"""Results to show: a real one with awkward names, and made-up ones whose every time is known."""

import json
from pathlib import Path

import numpy as np
import xarray as xr

import sweeper
from simcore.status import Method, Status
from sweeper.experiment.files import CONF
from sweeper.results.reader import Result

# Each would run, or turn into markup or a formula, if it were not kept as text.
PLATFORM = "=1+1 <img src=x onerror=alert(1)> $\\q$ {{7*7}}"
TABLE = "<b>t<i>'&amp;$\\q$%{x}"
WORKLOAD = "@</script><!--<a href='x'>$\\q$"
NAME = '<h1>it\'s & "ours"'


def sweep_awkward(folder):
    """Two platforms, two libraries, a swept table, two roots, two ranks per node and a workload."""
    (folder / f"{PLATFORM}.yaml").write_text("defaults: [torus]\n")
    steps = ("init", "allreduce 100000 0 0", "finalize")
    (folder / "app.txt").write_text("".join(f"{rank} {step}\n" for rank in range(6) for step in steps))
    table = {"table": str(CONF / "table" / "classic-alltoall.yaml"), "name": TABLE}
    libraries = ["openmpi.default", "openmpi.ring", "openmpi.recursive_doubling", "openmpi.binomial"]
    libraries += ["openmpi.scatter_allgather", "openmpi.pairwise", "mpich.default", "mpich.binomial", "mpich.brucks"]
    experiment = {
        "name": NAME,
        "platforms": ["fat-tree", f"./{PLATFORM}.yaml"],
        "collectives": ["allreduce", "alltoall", "barrier", "bcast"],
        "algorithms": [*libraries, table],
        "nodes": [4, 6],
        "ranks_per_node": [1, 2],
        "sizes": [8, "4KiB", "1MiB"],
        "root": [0, 3],
        "workloads": [{"trace": "./app.txt", "name": WORKLOAD, "selectors": ["openmpi.default", "openmpi.ring"]}],
        "accuracy": "exact",
        "cluster": "serial",
    }
    (folder / "experiment.yaml").write_text(json.dumps(experiment))
    sweeper.run(folder / "experiment.yaml", out=folder / "result", cache=folder / "cache.sqlite")
    return folder / "result"


def made_up(seconds, nodes=(4,), sizes=(8,), collective="allreduce", platforms=("p",)):
    """A group from the times of each label, [nodes, size]. A Status stands for a cell without a time."""
    shape = (len(seconds), len(nodes), len(sizes))
    given = np.array([np.broadcast_to(np.array(times, dtype=object), shape[1:]) for times in seconds.values()])
    missing = np.vectorize(lambda value: isinstance(value, Status))(given)
    status = np.where(missing, given, Status.DONE).astype(np.int8)
    dims = ("algorithm", "nodes", "size")
    variables = {
        "time": (dims, np.where(missing, np.nan, given).astype(float)),
        "status": (dims, status),
        "method": (dims, np.where(missing, Method.NONE, Method.EVENTS).astype(np.int8)),
        "reason": (dims, (status == Status.FAILED).astype(np.int32), {"texts": json.dumps(["", "=<b>it broke"])}),
    }
    coords = {"algorithm": list(seconds), "nodes": list(nodes), "size": list(sizes)}
    group = xr.Dataset(variables, coords, {"collective": collective})
    return group.expand_dims(platform=list(platforms), ranks_per_node=[1])


def result_of(real, *groups):
    """The made-up groups, under a real result's provenance."""
    children = {group.attrs["collective"]: group for group in groups}
    return Result(
        Path("made-up/timings.nc"), xr.DataTree.from_dict({"/": xr.Dataset(attrs=real.tree.attrs), **children})
    )
