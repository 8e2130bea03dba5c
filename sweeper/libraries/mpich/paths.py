"""Follows a call through a tree of MPICH's."""

from collections.abc import Iterator
from typing import NamedTuple

from sweeper.libraries.mpich.algorithms import Tree
from sweeper.libraries.mpich.tree import BOUND, INTRA, LARGEST, movable


class Facts(NamedTuple):
    """A call on an intra-communicator, with one-byte elements."""

    collective: str
    ranks: int
    size: int
    nodes: int | None = None  # The ranks are dealt to this many; by default each has its own.
    in_place: bool = False
    commutative: bool = True
    built_in: bool = True  # If it is also commutative.
    equal_blocks: bool = True

    def meet(self, key: str) -> bool:
        ranks, total = self.ranks, self.size * self.ranks
        count = total if self.collective in ("allgatherv", "reduce_scatter") else self.size
        numbers = {"comm_size": ranks, "avg_msg_size": self.size, "total_msg_size": total, "count": count}
        numbers["comm_avg_ppn"] = -(-ranks // (self.nodes or ranks))
        if (bound := BOUND.fullmatch(key)) and bound[1] in numbers:
            return int(bound[3]) <= LARGEST and numbers[bound[1]] < int(bound[3]) + (bound[2] == "<=")
        flags = {
            "is_commutative": self.commutative,
            "is_op_built_in": self.commutative and self.built_in,
            "is_block_regular": self.equal_blocks,
            "is_sendbuf_inplace": self.in_place,
            "is_multi_threaded": False,
            "is_node_consecutive": self.nodes == 1,
        }
        true = {f"{name}={'yes' if value else 'no'}" for name, value in flags.items()}
        true |= {INTRA, "any", f"comm_hierarchy={'parent' if self.nodes else 'flat'}"}
        true |= {"comm_size=pow2"} if ranks.bit_count() == 1 else set()
        true |= {"count<pow2"} if count < 1 << ranks.bit_length() - 1 else set()
        return key in true or key.endswith("=any")


def branch_of(tree: Tree, collective: str) -> Tree:
    """In the form that the other functions take."""
    return movable(tree[f"collective={collective}"])


def follow(branch: Tree, facts: Facts) -> tuple[str, ...]:
    """The leaf's key and then its settings; nothing if the call falls off the tree."""
    while key := next((key for key in branch if key.startswith("algorithm=") or facts.meet(key)), None):
        if key.startswith("algorithm="):
            return key, *branch[key]
        branch = branch[key]
    return ()


def bounds(branch: Tree, name: str) -> Iterator[int]:
    """The least value that fails each of the branch's bounds on `name`."""
    for key, inner in branch.items():
        if (bound := BOUND.fullmatch(key)) and bound[1] == name:
            yield int(bound[3]) + (bound[2] == "<=")
        yield from bounds(inner, name)


def as_if(branch: Tree, ranks: int) -> Tree:
    """The branch that any communicator takes as one of `ranks` takes this one, as far as bounds decide."""
    decided: Tree = {}
    for key, inner in branch.items():
        if not ((bound := BOUND.fullmatch(key)) and bound[1] == "comm_size"):
            decided[key] = as_if(inner, ranks)
        elif ranks <= int(bound[3]):
            return decided | {"comm_size=any": as_if(inner, ranks)}
    return decided
