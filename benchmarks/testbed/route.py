"""The tutorial's steps on a testbed, and then timed launches with and without the files."""

import os
import random
import re
import shlex
import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks.process import COLLSWEEP, ROOT
from benchmarks.testbed.cases import (
    COLLECTIVES,
    MEGABITS,
    PLAIN,
    PROMISED,
    PROMISES,
    RELEASES,
    Call,
    Case,
    Findings,
    Times,
)
from benchmarks.testbed.verdict import slower
from simcore.labels import Label
from sweeper import open_result
from sweeper.calibration.plan import can_force
from sweeper.inputs.measurements.files import read_measured
from sweeper.libraries.dispatch import is_node_aware
from sweeper.libraries.registry import LIBRARIES
from sweeper.results.slices import valid_seconds

_HERE = Path(__file__).parent
_CLUSTER = _HERE / "cluster.py"
_REPEATS = "-x 0 -i 15 -t 0.6"  # Short calls are the noisy ones, so they get more iterations.
_RESULT = "outputs/experiment"
_UNSEEN = 2  # algorithms of each collective
_LAUNCHES = 3
# Of two equal things, three launches of one are all slower by chance once in 20 times, but eight once in 12,870.
_MOST_LAUNCHES = 8
TIMING = threading.Semaphore(2)  # Three jobs of 16 ranks fill two cores, and short calls then wait for those.
_TIMEOUT = 1200  # seconds, for any one command
# Linux may share the cores among sessions before it looks at `nice`, and launchers start sessions of their own.
_HASTEN = "[ ! -e /proc/self/autogroup ] || echo -15 > /proc/self/autogroup"


class Testbed:
    """A cluster of its own and a folder, in which `app` is the timed program."""

    def __init__(self, case: Case, parent: Path) -> None:
        self.case, self.folder = case, (folder := parent / "-".join(case))
        folder.mkdir(parents=True)
        hosts = str(folder / "hosts")
        self._environment = os.environ | {
            "TESTBED": f"collsweep{os.getpid()}{folder.name}",
            "PATH": os.pathsep.join([str(folder), str(case.prefix / "bin"), os.environ["PATH"]]),
            "PYTHONPATH": str(ROOT),
            "OMPI_CC": "gcc",
            "MPICH_CC": "gcc",
            "PRTE_MCA_prte_default_hostfile": hosts,
            "HYDRA_HOST_FILE": hosts,
        }

    def run(self, *command: object) -> str:
        """Its output, which also goes to a log."""
        words = list(map(str, command))
        options = {"cwd": self.folder, "env": self._environment, "stdin": subprocess.DEVNULL, "timeout": _TIMEOUT}
        ran = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
        with (self.folder / "log.txt").open("a") as log:
            log.write(f"$ {shlex.join(words)}\n{ran.stdout}\n")
        if ran.returncode:
            raise RuntimeError(f"{shlex.join(words)} failed:\n{ran.stdout[-2000:]}")
        return ran.stdout

    def job(self, line: str) -> str:
        """Runs a shell line on the first node. Its ranks get the cores before any simulation does."""
        return self.run("setsid", "--wait", "nice", "-n", -15, _CLUSTER, "run", "sh", "-c", f"{_HASTEN}; {line}")

    @contextmanager
    def up(self) -> Iterator[None]:
        """As in a batch job, the launchers know the nodes."""
        layout, slots = self.case.layout, ":" if self.case.library == "mpich" else " slots="
        hosts = (f"n{node}{slots}{layout.ranks_per_node}\n" for node in range(layout.nodes))
        (self.folder / "hosts").write_text("".join(hosts))
        leaves = ["--per-leaf", layout.nodes // layout.leaves] if layout.leaves > 1 else []
        self.run(_CLUSTER, "up", "--nodes", layout.nodes, "--rate", f"{MEGABITS}mbit", *leaves)
        try:
            yield
        finally:
            self.down()

    def down(self) -> None:
        """Also ends its jobs. It does nothing to a testbed that is down."""
        self.run(_CLUSTER, "down")


def measure(testbed: Testbed) -> Findings:
    build(testbed)
    with testbed.up():
        _first_round(testbed)
        errors = _errors(testbed)
        _second_round(testbed)
        times = _compare(testbed, {PLAIN: testbed.case.plain_line} | _tune(testbed))
    print(f"Timed {' on '.join(testbed.case)}.", file=sys.stderr)
    return Findings(times, errors)


def build(testbed: Testbed) -> None:
    """Builds `app`, which also stands in for each of OSU's programs."""
    names = ("latency", "bw", "barrier", "reduce_scatter", *COLLECTIVES)
    build_program(testbed, "bench", {f"osu_{name}": f"{name} -s 2 -m 8:4194304" for name in names} | {"app": ""})


def build_program(testbed: Testbed, program: str, scripts: Mapping[str, str]) -> None:
    """With scripts that run it with these options."""
    sleeps = [_HERE / "idle.c", "-rdynamic"] if testbed.case.library == "mpich" else []
    found = f"-Wl,-rpath,{testbed.case.prefix / 'lib'}"
    testbed.run("mpicc", "-O2", _HERE / f"{program}.c", *sleeps, found, "-o", program)
    for name, options in scripts.items():
        script = testbed.folder / name
        script.write_text(f'#!/bin/sh\n{_HASTEN}\nexec ./{program} {options} "$@"\n')
        script.chmod(0o755)


def _first_round(testbed: Testbed) -> None:
    measure_network(testbed)
    testbed.run(*COLLSWEEP, "init", "experiment.yaml")
    _fit_and_sweep(testbed)


def measure_network(testbed: Testbed) -> None:
    library, layout = testbed.case.library, testbed.case.layout
    per_leaf = layout.nodes // layout.leaves
    (testbed.folder / "ours.yaml").write_text(
        f"defaults: [ethernet]\nnodes: {layout.nodes}\nnodes_per_switch: {per_leaf}\ntaper: {per_leaf}\n"
        f"cores: {layout.ranks_per_node}\nbandwidth: {MEGABITS}Mbps\n"
    )
    jobs = ["--nodes", layout.nodes, "--ranks-per-node", layout.ranks_per_node]
    testbed.run(*COLLSWEEP, "calibrate", "--plan", "--library", library, *jobs, "--minutes", 4, "--out", "plan.sh")
    testbed.job("sh plan.sh > measured.txt")


def fit(testbed: Testbed) -> None:
    testbed.run(*COLLSWEEP, "calibrate", "measured.txt", "--platform", "ours.yaml", "--out", "fitted.yaml")


def _second_round(testbed: Testbed) -> None:
    plan = "calibrate", "--plan", _RESULT, *_for_table(testbed), *PROMISES[PROMISED]
    testbed.run(*COLLSWEEP, *plan, "--minutes", 1, "--out", "second.sh")
    testbed.job("sh second.sh >> measured.txt")
    _fit_and_sweep(testbed)


def _fit_and_sweep(testbed: Testbed) -> None:
    library, layout = testbed.case.library, testbed.case.layout
    keys = {
        "platforms": "fitted.yaml",
        "collectives": f"[{','.join(COLLECTIVES)}]",
        "algorithms": f"[{library}.*]",
        "nodes": layout.nodes,
        "ranks_per_node": layout.ranks_per_node,
        "placement": layout.placement,
        "cluster": "serial",
    }
    fit(testbed)
    testbed.run(*COLLSWEEP, "run", "experiment.yaml", "--force", *(f"{key}={value}" for key, value in keys.items()))


def _for_table(testbed: Testbed) -> list[str]:
    """MPICH's release is that of the installed library."""
    library = testbed.case.library
    release = ["--library-version", RELEASES[library].partition("-")[2]] if library == "openmpi" else []
    return ["--measured", "measured.txt", *release]


def _errors(testbed: Testbed) -> list[float]:
    """The sweep's times against launches of a seeded few algorithms that the fit has not seen on this layout."""
    case, library, errors = testbed.case, LIBRARIES[testbed.case.library], []
    layout, tree = (case.layout.nodes, case.layout.ranks_per_node), open_result(testbed.folder / _RESULT)
    seen = {
        (row.collective, row.algorithm)
        for row in read_measured(testbed.folder / "measured.txt")
        if row.call[1:3] == layout
    }
    for collective in COLLECTIVES:
        calls = [call for call in case.layout.calls if call[0] == collective]
        predicted = valid_seconds(tree[collective].to_dataset()).sel(size=[size for _, size in calls]).squeeze()
        labels = map(Label, predicted.dropna("algorithm")["algorithm"].to_numpy().tolist())
        flat = (label for label in labels if not label.is_default and not is_node_aware(collective, label))
        unseen = [label for label in flat if (collective, label) not in seen and can_force(library, collective, label)]
        for label in random.Random(0).sample(unseen, min(len(unseen), _UNSEEN)):
            line = case.plain_line.replace("./app", f"{shlex.join(library.forcing(collective, label))} ./app")
            with TIMING:
                timed = dict(_launch(testbed, line, calls))
            errors += [abs(predicted.sel(algorithm=label, size=call[1]).item() / timed[call] - 1) for call in calls]
    return errors


def _tune(testbed: Testbed) -> dict[str, str]:
    """The launch line that `select` prints for each variant."""
    select = [*COLLSWEEP, "select", _RESULT, "--format", testbed.case.library, *_for_table(testbed)]
    return {name: launch_line(testbed.run(*select, *flags, "--out", name)) for name, flags in PROMISES.items()}


def launch_line(output: str) -> str:
    (line,) = (line for line in re.sub(r"\\\n\s*", "", output).splitlines() if line.endswith(" ./app"))
    return line.strip()


def _compare(testbed: Testbed, lines: Mapping[str, str]) -> Times:
    """The variants take turns. A call that seems slower is launched again, until that is no chance."""
    calls = testbed.case.layout.calls
    times: Times = {call: {variant: [] for variant in lines} for call in calls}
    for launches in range(1, _MOST_LAUNCHES + 1):
        with TIMING:
            for variant, line in lines.items():
                for call, seconds in _launch(testbed, line, calls):
                    times[call][variant].append(seconds)
        if launches >= _LAUNCHES:
            calls = [call for call in calls if any(call in slower(times, variant) for variant in PROMISES)]
    return times


def _launch(testbed: Testbed, line: str, calls: Sequence[Call]) -> Iterator[tuple[Call, float]]:
    """The slowest rank's time in each call. Collectives with the same range of sizes share a job."""
    sizes, jobs = defaultdict(list), defaultdict(list)
    for collective, size in calls:
        sizes[collective].append(size)
    for collective, own in sizes.items():
        jobs[f"{min(own)}:{max(own)}"].append(collective)
    for span, collectives in jobs.items():
        _, *tables = testbed.job(f"{line} {','.join(collectives)} -m {span} {_REPEATS}").split("# OSU MPI")
        for collective, table in zip(collectives, tables, strict=True):
            rows = {int(size): float(most) for size, most in re.findall(r"^(\d+) +\S+ +\S+ +(\S+) +\d+$", table, re.M)}
            yield from (((collective, size), rows[size] / 1e6) for size in sizes[collective])
