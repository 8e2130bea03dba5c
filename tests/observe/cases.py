"""The calls on which an algorithm is observed."""

import random
from bisect import bisect_left
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from simcore.algorithms.registry import ROOTED, WEIGHTED, find
from simcore.cases import plan
from simcore.errors import NotApplicable

RANKS = (2, 3, 4, 5, 6, 7, 8, 12, 15, 16)
DECISION_RANKS = (2, 3, 4, 7, 8, 15, 16)
MANY_RANKS = (31, 32, 64)
"""Only for the libraries' decisions, and too slow to launch in every test run."""

# Each rank's node: one node, blocks, cyclic, uneven, mixed up. MPICH can emulate these on one host.
LAYOUTS = ("000", "0000", "0011", "010101", "00011", "00112233", "0120120", "000011112222", "01102223", "0123012")
# For han: two to nine nodes, in blocks, cyclic, mixed up and unequal.
HAN_LAYOUTS = ("0011", "010101", "001122", "00011", "01102332", "0123401234", "01122334")
HAN_LAYOUTS += ("000111222333", "012012012012", "00112233445566", "012345012345", "000000001111111122222222")
HAN_LAYOUTS += ("0123456701234567", "001122334455667788", "0001112220123", "0102130321")
HAN_SEGMENT = 65536
PARAMETERS = {"segment": (4, 20, 100, 1024, 8192), "fanout": (0, 1, 2, 3, 5), "radix": (2, 3, 5), "requests": (1, 2, 3)}
PARAMETERS |= {"synchronous_from": (0, 3, 7)}
MOST_SEGMENTS = 40
MOST_BYTES = 2**26
"""Of all ranks' buffers together."""


class Case(NamedTuple):
    collective: str
    algorithm: str
    ranks: int
    size: int
    element_bytes: int = 8
    root: int = 0
    parameters: dict | None = None
    weights: list | None = None
    nodes: str | None = None  # a digit per rank; by default each rank has its own

    @property
    def in_place(self):
        return self.algorithm.endswith("sendrecv_replace")

    def plan(self):
        hosts = np.array([*map(int, self.nodes)]) if self.nodes else np.arange(self.ranks)
        algorithm = find(self.collective, self.algorithm)
        return plan(algorithm, self.parameters or {}, hosts, self.size, self.root, self.element_bytes, self.weights)

    def arguments(self):
        """For `simcore.messages`."""
        named = self._asdict()
        nodes, parameters = named.pop("nodes"), named.pop("parameters")
        return named | {"hosts": nodes and list(nodes)} | (parameters or {})

    def __str__(self):
        return " ".join([*self[:2], *(f"{k}={v}" for k, v in [*self._asdict().items()][2:] if v or k == "size")])


def cases_of(algorithm, seed=0, many_ranks=False, sparse=False):
    """The same cases for the same seed. `sparse` leaves out most sizes that are far from a change of choice."""
    rng = random.Random(f"{seed} {algorithm.collective} {algorithm.name}")
    if algorithm.name.startswith("openmpi.han"):
        return [case for nodes in HAN_LAYOUTS for case in _on_nodes(algorithm, nodes, rng)]
    decides = algorithm.name.endswith(".default")
    cases = [case for ranks in RANKS for case in _varied(algorithm, ranks, rng)]
    if algorithm.name in ("mpich.smp", "mpich.default"):
        for nodes in LAYOUTS:
            cases += [case._replace(nodes=nodes) for case in _varied(algorithm, len(nodes), rng)[1:]]
    if decides:
        shapes = [(ranks, None) for ranks in DECISION_RANKS + MANY_RANKS * many_ranks]
        if algorithm.family == "mpich":
            shapes += [(12, "000011112222"), (4, "0000")]
        for ranks, nodes in shapes:
            cases += _ladder(Case(algorithm.collective, algorithm.name, ranks, 0, 1, nodes=nodes), sparse)
    if algorithm.name == "mpich.noncommutative":
        # MPICH aborts where this one does not apply.
        cases = [case for case in cases if _choice(case, case.size)]
    return list({str(case): case for case in cases}.values())


def _varied(algorithm, ranks, rng):
    """Fewer elements than ranks, then counts that do not divide evenly, then every parameter changed."""
    plain = Case(algorithm.collective, algorithm.name, ranks, 0)
    if algorithm.collective == "barrier":
        return [plain, plain._replace(parameters=_parameters(algorithm, 0, rng))]
    counts = [rng.randrange(1, ranks), rng.randrange(ranks, 20 * ranks), rng.randrange(1000, 12000)]
    counts += [0] if ranks in ((2,) if algorithm.needs else (3, 4)) else []
    counts += [rng.randrange(2, 40 * ranks) for _ in algorithm.parameters]
    cases = []
    for count in counts:
        element = rng.choice((1, 4, 8, 8))
        case = plain._replace(size=count * element, element_bytes=element)
        if cases and algorithm.collective in ROOTED:
            case = case._replace(root=rng.randrange(ranks))
        if len(cases) > 1:
            case = case._replace(parameters=_parameters(algorithm, case.size, rng))
        if cases and algorithm.collective in WEIGHTED | {"reduce_scatter"} and rng.random() < 0.7:
            case = case._replace(weights=_weights(case, rng))
        cases.append(case)
    return cases


def _on_nodes(algorithm, nodes, rng):
    """Fewer elements than nodes, and less than a segment. For a pipeline, also whole ones and some with a rest."""
    plain = Case(algorithm.collective, algorithm.name, len(nodes), 0, nodes=nodes)
    if algorithm.collective == "barrier":
        return [plain]
    sizes = [0, 8, 8 * rng.randrange(2, 9), 8 * rng.randrange(9, 500), 8 * rng.randrange(500, 8192)]
    if algorithm.collective in ("allreduce", "bcast", "reduce"):
        sizes += [HAN_SEGMENT - 8, HAN_SEGMENT, HAN_SEGMENT + 8, HAN_SEGMENT * rng.randint(2, 6)]
        sizes += [HAN_SEGMENT * rng.randint(*counts) + 8 * rng.randrange(8192) for counts in ((1, 3), (4, 9))]
    roots = range(len(nodes) if algorithm.collective in ROOTED else 1)
    return [plain._replace(size=size, element_bytes=rng.choice((1, 4, 8, 8)), root=rng.choice(roots)) for size in sizes]


def _parameters(algorithm, size, rng):
    choices = PARAMETERS | {"segment": [bytes_ for bytes_ in PARAMETERS["segment"] if size <= MOST_SEGMENTS * bytes_]}
    return {name: rng.choice(choices[name]) for name in algorithm.parameters} or None


def _weights(case, rng):
    shape = (case.ranks, case.ranks) if case.collective == "alltoallv" else (case.ranks,)
    weights = np.reshape(rng.choices(range(4), k=np.prod(shape)), shape)
    # A call without data returns before any restriction is looked at.
    weights.flat[0] += not weights.any()
    # In place, what a rank sends to a peer is replaced by as much from it.
    return (np.maximum(weights, weights.T) if case.in_place else weights).tolist()


def _ladder(case, sparse):
    """Doubling sizes, and both sides of every size at which the catalogue changes its choice."""
    if case.collective == "barrier":
        return [case]
    whole = case.collective in ("allreduce", "bcast", "reduce", "scan", "exscan")
    blocks = case.ranks * (1 if whole or case.collective in ROOTED else case.ranks)
    ladder = [2**power for power in range(22) if 2**power * blocks <= MOST_BYTES]
    choice = cache(partial(_choice, case))
    sizes = set(ladder[case.ranks % 3 :: 7] if sparse else ladder)
    for low, high in pairwise(ladder):
        if (below := choice(low)) != choice(high):
            change = bisect_left(range(high), True, low, key=lambda size: choice(size) != below)
            sizes |= {change - 1, change}
    return [case._replace(size=size) for size in sorted(sizes)]


def _choice(case, size):
    try:
        return [entered.algorithm for entered in case._replace(size=size).plan()[1].trail]
    except NotApplicable:
        return []
