"""Times each command and the main API calls on a small and a large generated input. Prints a Markdown table.

    python -m benchmarks.commands [--sizes small large]

A command is timed as a whole process, start-up included, and a call in this one. All times are CPU seconds on one core.
`verify` needs Open MPI's mpicc, and the export for MPICH its mpichversion; without them their rows are empty.
"""

import argparse
import json
import logging
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import simcore
import sweeper
from benchmarks.process import COLLSWEEP, run
from benchmarks.traces import write_trace
from simcore.network import with_settings


class Size(NamedTuple):
    sweep: dict[str, Any]
    planned: tuple[int, int]  # the nodes, and the ranks on each, of a sweep that is only planned
    job: tuple[int, int]  # the same of one call
    measured: Sequence[tuple[int, int]]  # the layouts of a calibration, with 100 cells each
    rules: int
    trace: tuple[int, int]  # lines and ranks
    hosts: int  # of a platform


SIZES = {
    "small": Size(
        sweep={"platforms": ["fat-tree"], "collectives": ["allreduce"], "nodes": [4, 8]},
        planned=(8, 1),
        job=(8, 1),
        measured=[(6, 1)],
        rules=5,
        trace=(1_000, 9),
        hosts=16,
    ),
    "large": Size(
        sweep={
            "platforms": ["fat-tree", "torus"],
            "collectives": ["allgather", "allreduce", "bcast", "reduce"],
            "nodes": [2, 3, 4, 6, 8],
            "ranks_per_node": [1, 2],
            "settings": {"latency": ["500ns", "2us"]},
        },
        planned=(1024, 64),
        job=(64, 16),
        measured=[(10, 1), (40, 1), (3, 12), (5, 8)],
        rules=500,
        trace=(200_000, 100),
        hosts=262_144,
    ),
}
_MEASURED = {
    "allgather": ["bruck", "ring"],
    "allreduce": ["rabenseifner", "recursive_doubling", "ring"],
    "alltoall": ["pairwise"],
    "bcast": ["binomial", "scatter_allgather"],
    "reduce": ["binomial"],
    "scatter": ["binomial"],
}
_RULED = {
    "openmpi": ["recursive_doubling", "basic_linear"],
    "mpich": ["recursive_doubling", "reduce_scatter_allgather"],
}


class Step(NamedTuple):
    """A command line or a call. Later steps read what earlier ones wrote."""

    name: str
    input: str
    action: str | Callable[[], object]
    needs: str | None = None  # a program


def write_measurements(path: Path, layouts: Sequence[tuple[int, int]]) -> int:
    """Times on a fat tree that differs from the preset, with 5 % of noise. Returns their number."""
    changes = {"taper": 3, "protocol.eager_threshold": "8KiB", "protocol.send_overhead": "400ns"}
    machine, rng = with_settings(sweeper.resolve_platform("fat-tree"), changes), np.random.default_rng(0)
    sizes, lines = [8 << 2 * power for power in range(10)], []
    runs = [(collective, f"openmpi.{name}") for collective, names in _MEASURED.items() for name in names]
    for (nodes, ranks_per_node), (collective, label) in product(layouts, runs):
        hosts = np.repeat(machine.hosts[:nodes], ranks_per_node).tolist()
        times = simcore.simulate(machine, collective, label, hosts, sizes, accuracy="fast")
        noisy = zip(sizes, times * rng.lognormal(0, 0.05, times.size), strict=True)
        lines += [f"{collective},{label},{nodes},{ranks_per_node},{size},{seconds}\n" for size, seconds in noisy]
    path.write_text("".join(["collective,algorithm,nodes,ranks_per_node,size,seconds\n", *lines]))
    return len(lines)


def write_table(path: Path, library: str, count: int) -> None:
    """Each rule starts at more ranks than the one before and ends at a larger size, so each cuts all later ones."""
    names = _RULED[library]
    rules = [{"min_ranks": 2 + at, "max_size": 1000 * (at + 1), "algorithm": names[at % 2]} for at in range(count)]
    path.write_text(json.dumps({"library": library, "collectives": {"allreduce": rules}}))


def sweep_steps(size: Size) -> Iterator[Step]:
    nodes, ranks_per_node = size.planned
    planned = f"platforms=big.yaml nodes={nodes} ranks_per_node={ranks_per_node} cluster=serial"
    Path("big.yaml").write_text(json.dumps({"defaults": ["fat-tree"], "nodes": nodes, "cores": ranks_per_node}))
    yield Step("run --dry-run", f"{nodes:,} x {ranks_per_node} ranks", f"run {planned} --dry-run")

    experiment = size.sweep | {"algorithms": ["openmpi.*"], "sizes": "8..4MiB", "cluster": "serial"}
    Path("sweep.yaml").write_text(json.dumps(experiment))
    yield Step("run", "the cells below", "run sweep.yaml --out result")
    tree = sweeper.open_result("result")
    cells = f"{sum(group['time'].size for group in tree.children.values()):,} cells"
    yield Step("run, from the cache", cells, "run sweep.yaml --out again")
    one = "--platform fat-tree --ranks-per-node 1" + (" --where latency=2us" if "settings" in experiment else "")
    # The export's step audits one table. The others have a table for each of many places.
    for name, line in {
        "select --no-audit": "select result --no-audit",
        "select --robust --no-audit": "select result --robust --no-audit",
        "select --refine --format openmpi": f"select result {one} --refine --format openmpi --out rules.txt",
        "report --no-audit": "report result --no-audit",
        "plot": f"plot result {one}",
        "export": "export result --out timings.csv",
        "diff": "diff result again",
        "reproduce --sample 100": "reproduce result cluster=serial --sample 100",
        "calibrate --plan": "calibrate --plan result",
        "cache": "cache",
    }.items():
        yield Step(name, cells, line)
    yield Step("verify --ranks 4", "the rules selected above", "verify rules.txt --ranks 4", "mpicc")
    yield Step("sweeper.open_result", cells, lambda: sweeper.open_result("result"))
    yield Step("sweeper.select", cells, lambda: sweeper.select(tree, audit=False))
    yield Step("sweeper.export", cells, lambda: sweeper.export(tree))


def table_steps(size: Size) -> Iterator[Step]:
    rules, rng = f"{size.rules} overlapping rules", random.Random(0)
    for library in _RULED:
        write_table(Path(f"{library}.json"), library, size.rules)
    for format, needs in {"openmpi": None, "openmpi-json": None, "mpich": "mpichversion"}.items():
        line = f"select {format.partition('-')[0]}.json --format {format} --out {format}.out"
        yield Step(f"select FILE --format {format}", rules, line, needs)
    table, calls = sweeper.select("openmpi.json"), [(rng.randrange(2, 600), rng.randrange(10**6)) for _ in range(1000)]
    yield Step("1,000 x table.lookup", rules, lambda: [table.lookup("allreduce", ranks=n, size=s) for n, s in calls])


def model_steps(size: Size) -> Iterator[Step]:
    yield Step("init", "", "init new.yaml")
    yield Step("list", "", "list")
    keys = {"defaults": ["dragonfly"], "nodes": size.hosts}
    Path("hosts.yaml").write_text(json.dumps(keys))
    yield Step("platform", f"{size.hosts:,} nodes", "platform hosts.yaml")
    cells = write_measurements(Path("measured.csv"), size.measured)
    yield Step("calibrate", f"{cells} cells", "calibrate measured.csv --platform fat-tree --out fitted.yaml")

    (nodes, ranks_per_node), platform = size.job, sweeper.resolve_platform("fat-tree")
    job, hosts = f"{nodes} x {ranks_per_node} ranks", np.repeat(platform.hosts[:nodes], ranks_per_node).tolist()
    call = "allreduce", "openmpi.rabenseifner"
    yield Step(
        "explain", job, f"explain {' '.join(call)} --nodes {nodes} --ranks-per-node {ranks_per_node} --size 1MiB"
    )
    yield Step("simcore.explain", job, lambda: simcore.explain(platform, *call, hosts, 2**20))
    sizes = [8 << power for power in range(20)]
    yield Step("simcore.simulate, 20 sizes", job, lambda: simcore.simulate(platform, *call, hosts, sizes))
    yield Step("simcore.messages", job, lambda: simcore.messages(*call, len(hosts), 2**20))

    lines, ranks = size.trace
    index, trace = write_trace(Path("trace").absolute(), lines, ranks), f"{lines:,} lines, {ranks} ranks"
    for options in ("", " --accuracy fast", " --tune openmpi --all-ranks"):
        yield Step(f"replay{options}", trace, f"replay {index} --platform fat-tree --ranks-per-node 4{options}")


def cells_of(step: Step) -> list[str]:
    """Runs the step, and gives its input and its time."""
    if step.needs and not shutil.which(step.needs):
        return [f"no {step.needs}", "-"]
    if isinstance(step.action, str):
        return [step.input, f"{run(*COLLSWEEP, *step.action.split(), folder=Path.cwd()).seconds:.1f} s"]
    start = time.process_time()
    step.action()
    return [step.input, f"{time.process_time() - start:.2f} s"]


def main(argv: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    names = parser.parse_args(argv).sizes
    logging.disable(logging.WARNING)
    rows: dict[str, list[str]] = {}
    for name in names:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            for steps in (sweep_steps, table_steps, model_steps):
                for step in steps(SIZES[name]):
                    rows.setdefault(step.name, []).extend(cells_of(step))
    print("| Command or call |", *(f"{name.capitalize()} input | CPU time |" for name in names))
    print("|---|" + "---|--:|" * len(names))
    for name, cells in rows.items():
        print(f"| `{name}` |", " | ".join(cells), "|")


if __name__ == "__main__":
    main(sys.argv[1:])
