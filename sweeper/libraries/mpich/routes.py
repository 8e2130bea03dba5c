"""Follows a call through MPICH's trees, as MPICH does."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from simcore.labels import Label
from sweeper.libraries import checks
from sweeper.libraries.checks import Call, Job, Spread
from sweeper.libraries.mpich.algorithms import LEAF_KEYS, Tree
from sweeper.libraries.mpich.branch import BOUND, LARGEST
from sweeper.libraries.mpich.tree import INTRA

Leaf = tuple[str, ...]  # Its key, and then its settings.


class Communicator(NamedTuple):
    nodes: int
    hierarchy: str  # "parent" if its ranks share nodes, and else "flat".
    consecutive: bool


@lru_cache(maxsize=1024)
def communicator(job: Job, ranks: int, spread: Spread) -> Communicator:
    if ranks > job.ranks:
        return Communicator(-(-ranks // job.nodes.counts[0]), "parent" if job.shares_nodes else "flat", True)
    nodes = len(job.counts(ranks, spread))
    shared = nodes < ranks
    return Communicator(nodes, "parent" if shared else "flat", shared and (nodes == 1 or not job.nodes.cyclic))


def _meets(key: str, call: Call, comm: Communicator) -> bool:
    ranks, total = call.ranks, call.size * call.ranks
    count = total if call.collective in ("allgatherv", "reduce_scatter") else call.size
    numbers = {"comm_size": ranks, "avg_msg_size": call.size, "total_msg_size": total, "count": count}
    numbers["comm_avg_ppn"] = -(-ranks // comm.nodes)
    if (bound := BOUND.fullmatch(key)) and bound[1] in numbers:
        return int(bound[3]) <= LARGEST and numbers[bound[1]] < int(bound[3]) + (bound[2] == "<=")
    flags = {
        "is_commutative": call.commutative,
        "is_op_built_in": call.commutative and call.datatype in ("bytes", "pairs", "floats"),
        "is_block_regular": not call.uneven,
        "is_sendbuf_inplace": call.in_place,
        "is_multi_threaded": False,
        "is_node_consecutive": comm.consecutive,
    }
    true = {f"{name}={'yes' if value else 'no'}" for name, value in flags.items()}
    true |= {INTRA, "any", f"comm_hierarchy={comm.hierarchy}"}
    true |= {"comm_size=node_comm_size"} if comm.nodes == 1 else set()
    true |= {"comm_size=pow2"} if ranks.bit_count() == 1 else set()
    true |= {"count<pow2"} if count < 1 << ranks.bit_length() - 1 else set()
    return key in true or key.endswith("=any")


def follow(branch: Tree, call: Call, comm: Communicator) -> Leaf:
    """The leaf that the call reaches in a `movable` branch. It is empty if the call falls off the tree."""
    while key := next((key for key in branch if key.startswith(LEAF_KEYS) or _meets(key, call, comm)), None):
        if key.startswith(LEAF_KEYS):
            return key, *branch[key]
        branch = branch[key]
    return ()


def bounds(branch: Tree, name: str) -> Iterator[int]:
    """The least value that fails each of the branch's bounds on `name`."""
    for key, inner in branch.items():
        if (bound := BOUND.fullmatch(key)) and bound[1] == name:
            yield int(bound[3]) + (bound[2] == "<=")
        yield from bounds(inner, name)


def _decided(branch: Tree, counts: Sequence[int]) -> list[Tree]:
    """For each of the ascending rank counts, the branch with its bounds on the rank count decided."""
    decided: list[Tree] = [{} for _ in counts]
    start = 0
    for key, inner in branch.items():
        bound = BOUND.fullmatch(key)
        on_ranks = bound is not None and bound[1] == "comm_size"
        stop = max(bisect_right(counts, int(bound[3])), start) if bound and on_ranks else len(counts)
        if start < stop:
            for tree, part in zip(decided[start:stop], _decided(inner, counts[start:stop]), strict=True):
                tree["comm_size=any" if on_ranks else key] = part
        start = stop if on_ranks else start
    return decided


class Route(NamedTuple):
    """The device's composition, and the generic tree's algorithm if that composition is the flat one."""

    composition: Leaf
    algorithm: Leaf

    @property
    def stem(self) -> str:
        leaf = self.algorithm or self.composition or ("nothing",)
        return re.sub(r"\w+=MPI(R|DI)_\w+?_(intra|allcomm)_", "", leaf[0]).replace("composition_", "ch4_")

    @property
    def label(self) -> Label:
        """With the parameters that a flaw can depend on."""
        radix = re.search(r" k=(\d{1,9})\b", " ".join(self.algorithm))
        return Label.of(f"mpich.{self.stem}", {"radix": int(radix[1])} if radix else {})

    def described(self) -> str:
        return f"mpich.{self.stem}" + (f"({','.join(self.algorithm[1:])})" if self.algorithm[1:] else "")


class Branches(NamedTuple):
    """One collective's branches in the files and in the library's built-in trees. A device may have no tree."""

    collective: str
    job: Job
    flat: Leaf  # The composition that hands the whole call to the generic tree.
    generic: Tree
    device: Tree
    base_generic: Tree
    base_device: Tree

    @property
    def trees(self) -> tuple[Tree, ...]:
        return self.generic, self.device, self.base_generic, self.base_device

    def as_if(self, counts: Sequence[int]) -> list["Branches"]:
        """The branches as communicators of each of the ascending rank counts see them."""
        decided = zip(*(_decided(tree, counts) for tree in self.trees), strict=True)
        return [Branches(self.collective, self.job, self.flat, *trees) for trees in decided]

    def plain(self, call: Call) -> Route:
        comm = communicator(self.job, call.ranks, call.spread)
        composition = follow(self.base_device, call, comm)
        return Route(composition, follow(self.base_generic, call, comm) if composition == self.flat else ())

    def pick(self, call: Call) -> Route | None:
        """A rule in the generic tree counts even where the device's keeps the call from it, as that is a fault."""
        comm = communicator(self.job, call.ranks, call.spread)
        composition, algorithm = follow(self.device, call, comm), follow(self.generic, call, comm)
        flat = composition == self.flat or algorithm != follow(self.base_generic, call, comm)
        route = Route(self.flat, algorithm) if flat else Route(composition, ())
        return None if route == self.plain(call) else route

    def thresholds(self, ranks: int) -> set[int]:
        trees = self.as_if([ranks])[0].trees
        sizes = {size for tree in trees for name in ("avg_msg_size", "count") for size in bounds(tree, name)}
        totals = {-(-size // ranks) for tree in trees for size in bounds(tree, "total_msg_size")}
        return {*sizes, *totals, 1 << ranks.bit_length() - 1}

    def calls(self, counts: Sequence[int]) -> list[Call]:
        return checks.around_thresholds(self.collective, counts, self.thresholds, self.pick)

    def kinds(self, least: int) -> dict[int, "Branches"]:
        """Of the rank counts from `least` that have rules, the first with each choice of leaves, and its branches."""
        starts = {least, *(ranks for tree in self.trees for ranks in bounds(tree, "comm_size") if ranks > least)}
        counts = sorted({count for start in starts for count in (start, start + 1, 1 << start.bit_length())})
        first: dict[tuple[bool, str], tuple[int, Branches]] = {}
        for ranks, branches in zip(counts, self.as_if(counts), strict=True):
            leaves = re.sub(r"_size<=?\d+", "", json.dumps(branches.trees))
            first.setdefault((ranks.bit_count() == 1, leaves), (ranks, branches))
        return {ranks: branches for ranks, branches in first.values() if branches.calls([ranks])}
