"""One collective's rules as a branch of MPICH's tree."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from simcore.errors import InputError
from simcore.labels import Label
from sweeper.libraries.assumptions import Version
from sweeper.libraries.blocks import READABLE_RANGES, Block, blocks, count_ranges, spans_between
from sweeper.libraries.mpich import algorithms
from sweeper.libraries.mpich.algorithms import FLAT_COMPOSITIONS, SIZE_KEYS, Guard, Tree
from sweeper.libraries.table import Span, Table

LARGEST = 2**31 - 1
BOUND = re.compile(r"(\w+)(<=?)(\d+)")


def shaped(table: Table, collective: str) -> list[Block]:
    return blocks(table, collective, SIZE_KEYS.get(collective) == "total_msg_size")


class Branch:
    """MPICH never goes back up a tree, so wherever no rule applies, what the call can reach of `default` follows.

    The `device`'s branch asks the same questions as the generic one, so a call meets its rule in both or in neither.
    """

    def __init__(self, collective: str, default: Tree, version: Version, device: bool = False) -> None:
        self._collective, self._default, self._version, self._device = collective, default, version, device
        self._size_key = SIZE_KEYS.get(collective)
        bounds = filter(None, map(BOUND.fullmatch, dict.fromkeys(_keys(default))))
        self._bounds = [
            (bound[0], bound[1] == "comm_size", int(bound[3]) - (bound[2] == "<"))
            for bound in bounds
            if bound[1] in ("comm_size", self._size_key) and int(bound[3]) <= LARGEST
        ]
        self._leaf = cache(self._new_leaf)

    def of(self, table: Table) -> Tree:
        if table.shared_nodes_only:
            # Each range of a rule repeats the default, so that is cut down first.
            parents = _reachable(self._default, {algorithms.PARENT.keys[0]: True})
            ruled = Branch(self._collective, parents, self._version, self._device)._ruled(table)
            return _guarded(ruled, self._default, algorithms.PARENT, {})
        return self._unless_inner(self._ruled(table)) if self._collective in FLAT_COMPOSITIONS else self._ruled(table)

    def _ruled(self, table: Table) -> Tree:
        found = shaped(table, self._collective)
        if len(bands := self._bands(table, found)) == 1:
            return self._by_ranks(found, Span())
        return self._unless_in_place(self._by_size([(sizes, self._by_ranks(part, sizes)) for sizes, part in bands]))

    def _unless_inner(self, tree: Tree) -> Tree:
        """Keeps rules off the communicators of a node's ranks and of the leaders, which carry a composition's steps.

        5.0 counts those as flat, but does not know their nodes, so they meet no bound on the ranks per node.
        """
        inner = _reachable(self._default, {"comm_hierarchy=parent": False})
        flat = {"comm_avg_ppn<=1": tree, "comm_size=any": inner}
        return {"comm_hierarchy=parent": tree, "comm_hierarchy=flat": flat, "comm_hierarchy=any": inner}

    def _bands(self, table: Table, found: list[Block]) -> list[tuple[Span, list[Block]]]:
        """Ranges of sizes, each with its blocks. Many rules that overlap are cut into far fewer pieces that way."""
        whole = [(Span(), found)]
        # A total size is the block times a rank count, which must be known first.
        if count_ranges(found) <= READABLE_RANGES or self._size_key != "avg_msg_size":
            return whole
        edges = sorted({step.size for block in found for step in block.steps if step.size <= LARGEST})
        bands = []
        for sizes in spans_between(edges[:: math.isqrt(len(edges))]):
            clipped = (
                rule._replace(sizes=_within(rule.sizes, sizes))
                for rule in table.rules[self._collective]
                if rule.sizes.first <= sizes.last and sizes.first <= rule.sizes.last
            )
            bands.append((sizes, blocks(replace(table, rules={self._collective: tuple(clipped)}), self._collective)))
        return bands if sum(count_ranges(part) for _, part in bands) < count_ranges(found) else whole

    def _by_ranks(self, found: Sequence[Block], band: Span) -> Tree:
        branch: Tree = {}
        for block in found:
            if len(block.steps) > 1 and not self._size_key:
                raise InputError(f"in MPICH, rules for {self._collective} cannot depend on the size; drop those bounds")
            steps = [(sizes, label) for sizes, label in block.ranges() if sizes.last >= band.first]
            steps = [(_within(sizes, band), label) for sizes, label in steps if sizes.first <= band.last]
            leaves = [(sizes, self._leaf(label, self._verdicts(block.ranks, sizes))) for sizes, label in steps]
            chain = self._by_size(leaves)
            if band == Span() and any(label.stem != "default" for _, label in steps):
                chain = self._unless_in_place(chain)
            if block.ranks.last >= LARGEST:
                return branch | {"comm_size=any": chain}
            branch[f"comm_size<={block.ranks.last}"] = chain
        return branch

    def _by_size(self, parts: Sequence[tuple[Span, Tree]]) -> Tree:
        """The parts cover all sizes that get here."""
        if len(parts) == 1:
            return parts[0][1]
        chain, key = {}, self._size_key
        for at, (sizes, tree) in enumerate(parts, 1):
            # Bounds are kept in 32 bits, and a larger one never matches.
            if sizes.first <= LARGEST:
                chain[f"{key}=any" if at == len(parts) else f"{key}<={min(sizes.last, LARGEST)}"] = tree
        chain.setdefault(f"{key}=any", self._default)
        return chain

    def _unless_in_place(self, tree: Tree) -> Tree:
        """This comes before the size, which a call in place need not give."""
        in_place = self._collective.startswith("alltoall")
        return _guarded(tree, self._default, algorithms.NOT_IN_PLACE, {}) if in_place else tree

    def _verdicts(self, ranks: Span, sizes: Span) -> tuple[tuple[str, bool], ...]:
        """The default's bounds that all of these calls meet, or none of them."""
        spans = ((key, ranks if on_ranks else sizes, most) for key, on_ranks, most in self._bounds)
        return tuple((key, span.last <= most) for key, span, most in spans if not span.first <= most < span.last)

    def _new_leaf(self, label: Label, verdicts: tuple[tuple[str, bool], ...]) -> Tree:
        collective, label, known = self._collective, algorithms.renamed(label, self._version), dict(verdicts)
        if (leaf := algorithms.leaf_of(collective, label)) is None or (leaf.node_aware and not self._device):
            return _reachable(self._default, known)
        if self._device and not leaf.node_aware:
            label = Label(f"mpich.ch4_{FLAT_COMPOSITIONS[collective]}")
        tree: Tree = {algorithms.leaf_key(collective, label.stem): {} if self._device else self._settings(label)}
        for guard in reversed(leaf.guards):
            tree = _guarded(tree, self._default, guard, known)
        return tree

    def _settings(self, label: Label) -> Tree:
        values = algorithms.leaf_values(self._collective, label)
        if self._version < (4, 3) and "tree_type" in values:
            values["tree_type"] = str(algorithms.TREE_TYPES.index(values["tree_type"]))
        return {f"{key}={value}": {} for key, value in values.items()}


def _within(span: Span, limits: Span) -> Span:
    return Span(max(span.first, limits.first), min(span.last, limits.last))


def _keys(tree: Tree) -> Iterator[str]:
    for key, inner in tree.items():
        yield key
        yield from _keys(inner)


def _guarded(tree: Tree, default: Tree, guard: Guard, known: Mapping[str, bool]) -> Tree:
    failed = {key: at != guard.holds for at, key in enumerate(guard.keys)}
    otherwise = _reachable(default, {**known, **failed})
    return {key: otherwise if fails else tree for key, fails in failed.items()}


def _reachable(tree: Tree, known: Mapping[str, bool]) -> Tree:
    """The tree without the questions whose answers are `known`."""
    kept: Tree = {}
    for key, inner in tree.items():
        if key.startswith(algorithms.LEAF_KEYS):
            return tree
        holds = key.endswith("=any") or known.get(key)
        if holds and not kept:
            return _reachable(inner, known)
        if holds and (bound := BOUND.fullmatch(key)):
            return kept | {f"{bound[1]}=any": _reachable(inner, known)}
        # Any other chain keeps its end, as MPICH refuses one that a call might fall off.
        if holds or key not in known or (kept and not BOUND.fullmatch(key)):
            kept[key] = _reachable(inner, known)
    return kept or tree
