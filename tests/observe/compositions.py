"""Observes the compositions of MPICH's ch4 device, on emulated nodes.

`python -m tests.observe.compositions` records them anew, from Debian's build and those that .ci/mpi installs.
"""

import random
import tempfile

from simcore.algorithms.mpich.release_gather import CELL_BYTES, SMALL_BYTES
from simcore.algorithms.registry import ROOTED, algorithms
from tests.observe import behaviour, records
from tests.observe.cases import LAYOUTS, Case
from tests.observe.libraries import MPICH, MPICH5
from tests.sweeper.verification.releases import FOLDER

COMPOSED = [found for found in algorithms() if found.name.startswith("mpich.ch4")]
BOUNDS = {"allreduce": [9], "bcast": [12288, 2**19], "reduce": [2049], "scan": []}
"""The sizes from which MPICH chooses otherwise."""


class Device:
    """Leaves the device's collectives on, in their steady state from the first call."""

    added = ("MPIR_CVAR_POSIX_NUM_COLLS_THRESHOLD=0",)

    def launcher(self, ranks, shared):
        env, *words = map(str, super().launcher(ranks, shared))
        return [env, *self.added, *(word for word in words if not word.endswith(("COLLECTIVES=none", "NOLOCAL=1")))]

    def settings(self, case):
        number = {"mpich.ch4_alpha": 1, "mpich.ch4_beta": 2}.get(case.algorithm)
        return {f"MPIR_CVAR_{case.collective.upper()}_COMPOSITION": (number, 0)} if number else {}


class UcxAlone(Device, MPICH):
    """Debian's 4.0.2 has no shared-memory steps. It shows all that a rank does, but cannot force a composition."""

    release = None
    difference = staticmethod(behaviour.difference)

    def cases(self, seed):
        plain = (found for found in COMPOSED if found.name == "mpich.ch4")
        return [case._replace(parameters={"shared_memory": 0}) for case in _on_nodes(plain, seed)]


class BetweenNodes(Device, MPICH5):
    """In a build with shared memory, UCX sees only what goes between nodes."""

    release = "mpich-5.0"

    def cases(self, seed):
        return _on_nodes(COMPOSED, seed)

    @staticmethod
    def difference(case, observed):
        real, ours = (_between_nodes(case, lines) for lines in (observed, behaviour.simulated(case.plan()[0])))
        return None if real == ours else ("messages", f"the library sends {real}, and the catalogue {ours}")


class WithinANode(BetweenNodes):
    """A user's operation shows what each rank reduces in shared memory, and so the tree."""

    added = (*Device.added, "OBSERVE_OPERATION=1")
    parameters = None

    def cases(self, seed):
        rng = random.Random(seed)
        return [
            Case(name, "mpich.ch4", ranks, size, 1, root, self.parameters, nodes="0" * ranks)
            for ranks in (rng.randint(6, 11),)
            for name, root in (("allreduce", 0), ("reduce", 0), ("reduce", rng.randrange(1, ranks)))
            for size in (1, SMALL_BYTES, SMALL_BYTES + 1, rng.randint(1, 9) * CELL_BYTES)
        ]

    def observe(self, cases):
        return super().observe([case._replace(nodes=None) for case in cases])

    @staticmethod
    def difference(case, observed):
        return behaviour.difference(case, observed, ["reduced"])


class WithinANodeBefore43(WithinANode):
    release, parameters = "mpich-4.2.3", {"large_radix": 4}


VIEWS = {"ch4-ucx": UcxAlone, "ch4-between": BetweenNodes, "ch4-within": WithinANode, "ch4-4.2": WithinANodeBefore43}


def observed(name, folder, seed):
    """The release, and pairs of a case and what its ranks did."""
    view = VIEWS[name]
    library = view(folder, view.release and FOLDER / view.release)
    cases = library.cases(seed)
    return library.version, list(zip(cases, library.observe(cases), strict=True))


def _on_nodes(composed, seed):
    cases = []
    for found in composed:
        rng = random.Random(f"{seed} {found.collective} {found.name}")
        for nodes in LAYOUTS:
            sizes = [0]
            if found.collective != "barrier":
                sizes += [rng.randint(1, 8), rng.randint(9, 2048), rng.randint(2049, 99999)]
                sizes += [bound - below for bound in BOUNDS[found.collective] for below in (0, 1)]
            for size in sizes:
                root = rng.randrange(len(nodes)) if found.collective in ROOTED else 0
                cases.append(Case(found.collective, found.name, len(nodes), size, 1, root, nodes=nodes))
    return cases


def _between_nodes(case, lines):
    """Each rank's messages to other nodes, as `peer:bytes`."""
    sends = ([word[1:] for word in line.split() if word[0] in "sSiI"] for line in lines)
    return [
        [sent for sent in words if case.nodes[int(sent.partition(":")[0])] != node]
        for node, words in zip(case.nodes, sends, strict=True)
    ]


if __name__ == "__main__":
    for name in VIEWS:
        with tempfile.TemporaryDirectory() as folder:
            release, pairs = observed(name, folder, seed=0)
        for collective in {case.collective for case, _ in pairs}:
            records.save(name, release, collective, [pair for pair in pairs if pair[0].collective == collective])
