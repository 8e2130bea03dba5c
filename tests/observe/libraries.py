"""Builds observe.c against an installed library, and runs cases through it."""

import re
import subprocess
from functools import cached_property
from itertools import groupby, product
from pathlib import Path

import numpy as np
import pytest

from simcore.algorithms.registry import COLLECTIVES, algorithms, find
from sweeper.libraries.launching import Nodes
from sweeper.verification.nodes import faked
from tests.observe.behaviour import ASPECTS, read_ranks
from tests.sweeper.verification import releases

SOURCES = Path(__file__).parent
TIME_LIMIT = 900
NODES, NODE_RANKS = 4, 4
"""The nodes that MPICH emulates for the cases that place several ranks on one."""


class Library:
    family = ""
    programs = ()
    aspects = ASPECTS
    seats = tuple(product(range(NODE_RANKS), range(NODES)))  # Of each world rank: its place on its node, and that node.

    def __init__(self, folder, prefix=None):
        self.prefix = prefix and Path(prefix).resolve()
        self.folder = Path(folder, self.family)
        self.folder.mkdir(exist_ok=True)
        self.program = self.folder / "observe"
        self.run([*self.compiler(), "-O1", "-s", "-o", self.program])
        title, *variables = self.run(self.launcher(1, False)).splitlines()
        self.version = re.search(r"\d[\d.]+", title)[0]
        self.variables = {name: rest for name, *rest in (line.split("\t") for line in variables)}

    @cached_property
    def algorithms(self):
        """For each (collective, name in the catalogue), the value that forces it. The library itself lists them."""
        forced = {(c, name): value for c in COLLECTIVES for name, value in self.values(c).items()}
        return forced | {(c, f"{self.family}.default"): 0 for c in COLLECTIVES}

    def catalogued(self, collective=None):
        return [found for found in algorithms(collective) if (found.collective, found.name) in self.algorithms]

    def observe(self, cases):
        """What the ranks did in each case. There is one launch for each rank count."""
        launches, seen = [self.launch_of(case) for case in cases], {}
        for (ranks, shared), indices in groupby(
            sorted(range(len(cases)), key=launches.__getitem__), launches.__getitem__
        ):
            indices = list(indices)
            seen.update(zip(indices, self.launch(ranks, shared, [cases[i] for i in indices]), strict=True))
        return [seen[index] for index in range(len(cases))]

    def launch_of(self, case):
        return (NODES * NODE_RANKS, True) if case.nodes else (case.ranks, False)

    def launch(self, ranks, shared, cases, options=()):
        script, out = self.folder / "script", self.folder / "out"
        script.write_text("\n".join(self.script(cases)))
        files = [out.with_suffix(f".{rank}") for rank in range(ranks)]
        for file in files:
            file.write_text("")
        try:
            self.run([*self.launcher(ranks, shared, *options), script, out])
        except RuntimeError as error:
            finished = min(file.read_text().count("\n") for file in files)
            raise RuntimeError(f"{error}\nThe first unfinished case is: {[*cases, None][finished]}") from None
        lines = zip(*(file.read_text().splitlines() for file in files), strict=True)
        return [read_ranks(self.members(case), line) for case, line in zip(cases, lines, strict=True)]

    def script(self, cases):
        for (settings, members), group in groupby(cases, lambda case: (self.settings(case), self.members(case))):
            yield from (f"set {name} {value}" for name, (value, _) in settings.items())
            # Open MPI reads its variables when it makes a communicator.
            yield " ".join(map(str, ["comm", len(members), *members]))
            for case in group:
                count = case.size // case.element_bytes
                counts = [] if case.weights is None else np.ravel(case.weights) * count
                numbers = [count, case.element_bytes, case.root, int(case.in_place), len(counts), *counts]
                yield " ".join(map(str, ["call", case.collective, *numbers]))
            yield from (f"set {name} {default}" for name, (_, default) in settings.items())

    def members(self, case):
        """The world rank of each rank."""
        if not case.nodes:
            return list(range(case.ranks))
        return [self.seats.index((case.nodes[:rank].count(node), int(node))) for rank, node in enumerate(case.nodes)]

    def linked_to_prefix(self):
        include, lib = self.prefix / "include", self.prefix / "lib"
        sources = SOURCES / "observe.c", SOURCES / f"{self.family}.c"
        return ["cc", "-rdynamic", *sources, f"-I{include}", f"-L{lib}", f"-Wl,-rpath,{lib}", "-lmpi"]

    def run(self, command):
        command = ["timeout", str(TIME_LIMIT), *map(str, command)]
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, cwd=self.folder)
        if done.returncode:
            raise RuntimeError(f"{' '.join(command)} ended with status {done.returncode}:\n{done.stderr[:2000]}")
        return done.stdout


class OpenMPI(Library):
    family = "openmpi"
    programs = ("mpicc.openmpi", "mpirun.openmpi")
    # A parameter's variable, and the value that it goes back to.
    PARAMETERS = {  # noqa: RUF012
        "segment": ("segmentsize", 0),
        "fanout": ("chain_fanout", 4),
        "radix": ("knomial_radix", 4),
        "requests": ("max_requests", 0),
    }

    def compiler(self):
        return ["mpicc.openmpi", "-rdynamic", SOURCES / "observe.c", SOURCES / "openmpi.c", "-lopen-pal"]

    def launcher(self, ranks, shared, *options):
        settings = {"btl": "self,vader", "pml": "ob1", "oob_tcp_if_include": "lo", "mpi_yield_when_idle": 1}
        settings |= {"coll_tuned_use_dynamic_rules": 1, "coll": "^han,hcoll,ucc,adapt,sm", **dict(options)}
        # Containers often forbid one process to read another's memory, and launches must not share a session folder.
        settings |= {"btl_vader_single_copy_mechanism": "none", "orte_tmpdir_base": self.folder}
        flags = [word for setting in settings.items() for word in ("--mca", *setting)]
        start = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
        return [*start, *flags, "-np", ranks, self.program]

    def values(self, collective):
        items = [item.split("=") for item in self.variables.get(f"coll_tuned_{collective}_algorithm", [])[1:]]
        renamed = {"default": "gatherv_bcast"}
        return {f"openmpi.{renamed.get(name, name).replace('-', '_')}": int(value) for value, name in items}

    def settings(self, case):
        if not (value := self.algorithms[case.collective, case.algorithm]):
            return {}
        variable = f"coll_tuned_{case.collective}_algorithm"
        settings = {variable: (value, 0)}
        for name, given in (case.parameters or {}).items():
            suffix, default = self.PARAMETERS[name]
            settings[f"{variable}_{suffix}"] = given, default
        return settings


class MPICH(Library):
    family = "mpich"
    programs = ("mpicc.mpich", "mpiexec.mpich")

    def compiler(self):
        # The shared library hides the functions to be wrapped.
        compiler, *flags = self.run(["mpicc.mpich", "-show"]).replace("-lmpich", "").split()
        wrapped = re.findall(r"^(?:WRAP\([^,]+, |COMPLETES\()(\w+)", (SOURCES / "mpich.c").read_text(), re.M)
        flags += ["-DSTATIC", *(f"-Wl,--wrap={name}" for name in wrapped)]
        libraries = ["-l:libmpich.a", "-lucp", "-lucs", "-lhwloc", "-lm"]
        return [compiler, SOURCES / "observe.c", SOURCES / "mpich.c", *flags, *libraries]

    def launcher(self, ranks, shared):
        nodes = f"MPIR_CVAR_NUM_CLIQUES={NODES}" if shared else "MPIR_CVAR_NOLOCAL=1"
        variables = [nodes, "MPIR_CVAR_CH4_NETMOD=ucx", "UCX_TLS=self,sysv,posix", "MPIR_CVAR_DEVICE_COLLECTIVES=none"]
        mpiexec = self.prefix / "bin/mpiexec" if self.prefix else "mpiexec.mpich"
        return ["env", *variables, mpiexec, "-iface", "lo", "-hosts", "127.0.0.1", "-n", ranks, self.program]

    def values(self, collective):
        # The description lists the values in order, as "name - text" with nothing between one text and the next name.
        (description,) = self.variables[self.variable(collective)]
        known = [found.name for found in algorithms(collective) if found.family == "mpich"]
        values = {}
        for value, text in enumerate(re.split(r"\s+- ", description)[:-1]):
            if not text.endswith(("auto", "nb")):
                names = [name for name in known if text.endswith(name.removeprefix("mpich."))]
                values[max(names, key=len, default=f"mpich: ...{text}")] = value
        return values

    def settings(self, case):
        settings = {self.variable(case.collective): (self.algorithms[case.collective, case.algorithm], 0)}
        for name, given in (case.parameters or {}).items():
            default = find(case.collective, case.algorithm).parameters[name]
            never = name == "synchronous_from" and not given
            settings[f"MPIR_CVAR_{_mpich_variable(case, name)}"] = -1 if never else given, default
        return settings

    def variable(self, collective):
        return f"MPIR_CVAR_{collective.upper()}_INTRA_ALGORITHM"


class OpenMPI5(OpenMPI):
    """Installed under a prefix. 4.1's mpirun starts it, because its own refuses to keep to loopback."""

    def compiler(self):
        return [*self.linked_to_prefix(), "-lopen-pal"]


class Han(OpenMPI5):
    """Open MPI 5.0 from the folder that .ci/mpi fills, on faked nodes."""

    def __init__(self, folder, prefix=None):
        super().__init__(folder, releases.FOLDER / "openmpi-5.0")

    @cached_property
    def algorithms(self):
        return {(found.collective, found.name): 0 for found in algorithms() if found.name.startswith("openmpi.han")}

    def launch_of(self, case):
        return case.algorithm, True

    def launch(self, name, shared, cases):
        """Each call follows a small one, in which han makes its communicators."""
        seats = {(case.nodes[:rank].count(node), int(node)) for case in cases for rank, node in enumerate(case.nodes)}
        self.seats = sorted(seats, key=lambda seat: seat[::-1])
        # In a build for CUDA, that component wraps reduce, and han then looks at unequal nodes anew in every call.
        options = {"coll": "^cuda"}
        if name == "openmpi.han_simple":
            options |= {f"coll_han_use_{case.collective}_algorithm": "simple" for case in cases}
        calls = [call for case in cases for call in (case._replace(size=8), case)]
        seen = super().launch(len(seats), shared, calls, options.items())
        return [[*map(_without_own_wait, ranks)] for ranks in seen[1::2]]

    def launcher(self, ranks, shared, *options):
        if not shared:
            return super().launcher(ranks, shared)
        (scratch := self.folder / "bin").mkdir(exist_ok=True)
        with pytest.MonkeyPatch.context() as patch:
            found = releases.installation(releases.load("openmpi-5.0", patch, scratch))
            launch = faked(found, Nodes(tuple(np.bincount([node for _, node in self.seats]).tolist())), self.folder)
        flags = [word for setting in options for word in ("--mca", *setting)]
        return ["env", *map("=".join, launch.variables.items()), found.launcher, *launch.options, *flags, self.program]


class MPICH5(MPICH):
    """Installed under a prefix, as a shared library."""

    aspects = ("messages", "posts")
    # It no longer lists the values of its variables. These are the algorithms that 4.0 lacks.
    VALUES = {  # noqa: RUF012
        "allgather": {"k_brucks": 2, "recexch_doubling": 6, "recexch_halving": 7},
        "allreduce": {"recursive_multiplying": 4, "tree": 6, "recexch": 7, "ring": 8, "k_reduce_scatter_allgather": 9},
        "alltoall": {"k_brucks": 2},
        "barrier": {"k_dissemination": 3, "recexch": 4},
        "bcast": {"pipelined_tree": 6, "tree": 7},
    }

    @cached_property
    def algorithms(self):
        return {(c, f"mpich.{name}"): value for c, values in self.VALUES.items() for name, value in values.items()}

    def compiler(self):
        return [*self.linked_to_prefix(), "-Wl,--no-as-needed", "-lucp"]


INSTALLED = {"openmpi": OpenMPI, "mpich": MPICH}
LIBRARIES = INSTALLED | {"openmpi5": OpenMPI5, "han": Han, "mpich5": MPICH5}


def _without_own_wait(line):
    """han's allgather and scatter end by waiting for a request of their own, which is complete by then."""
    if sum(map(int, re.findall(r"w(\d+)", line))) <= len(re.findall(r"\b[rsSiI]", line)):
        return line
    return re.sub(r"w(\d+)(?= \+)", lambda waits: f"w{int(waits[1]) - 1}", line)


def _mpich_variable(case, parameter):
    if parameter == "requests":
        return "ALLTOALL_THROTTLE"
    if parameter == "synchronous_from":
        return "GATHERV_INTER_SSEND_MIN_PROCS"
    stems = {"brucks": "BRUCKS", "dissemination": "DISSEM", "multiplying": "RECURSIVE_MULTIPLYING", "tree": "TREE"}
    stem = stems.get(re.split(r"[._]", case.algorithm)[-1], "RECEXCH")
    segment = "TREE_PIPELINE_CHUNK_SIZE" if stem == "TREE" else "PIPELINE_MSG_SIZE"
    return f"{case.collective.upper()}_{segment if parameter == 'segment' else f'{stem}_KVAL'}"
