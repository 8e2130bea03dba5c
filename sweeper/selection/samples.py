"""The calls at which the audit tries a rule: bands of rank counts, the layouts that have them, and sizes."""

import math
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from simcore.algorithms.registry import ROOTED
from sweeper.execution.series import Series
from sweeper.experiment.algorithms.candidate import Candidate
from sweeper.libraries.blocks import spans_between
from sweeper.libraries.checks import WHOLE_BUFFER
from sweeper.libraries.dispatch import AlgorithmCall
from sweeper.libraries.table import ENDLESS, Rule, Span, Table
from sweeper.selection.curves import Curves

LARGEST_BUFFER = 1 << 30
_LAST_DECISION = 4 << 20  # Above this size, and above the swept ones, little changes from one size to the next.
# A band is tried on about this many ranks in all, within these numbers of layouts for each kind of job.
_RANKS_TRIED, _FEWEST_LAYOUTS, _MOST_LAYOUTS = 1 << 13, 6, 12


class Layout(NamedTuple):
    """A communicator: so many ranks on each of so many nodes, in a job like those of `curves`."""

    curves: Curves
    nodes: int
    ranks_per_node: int
    other_root: bool = False  # Whether the root is in the middle, and not the first rank of its node.

    @property
    def ranks(self) -> int:
        return self.curves.ranks if self.was_swept else self.nodes * self.ranks_per_node

    @property
    def is_job(self) -> bool:
        return self.ranks_per_node == self.curves.ranks_per_node and not self.other_root

    @property
    def was_swept(self) -> bool:
        return self[1:3] == (self.curves.nodes, self.curves.ranks_per_node)

    def call(self, collective: str, label: str, size: int) -> AlgorithmCall:
        element_bytes = min(self.curves.element_bytes, size) or self.curves.element_bytes
        return AlgorithmCall(collective, label, self.ranks, size, self.ranks_per_node, element_bytes)

    def series(self, collective: str, algorithm: Candidate, element_bytes: int) -> Series:
        """Always in fast mode, which alone can afford the largest sizes."""
        swept = self.curves.request(self.curves.labels[0], ())[0]
        return swept._replace(
            collective=collective,
            algorithm=algorithm,
            nodes=self.nodes,
            ranks_per_node=self.ranks_per_node,
            element_bytes=element_bytes,
            root=min(self.ranks // 2 | 1 if self.other_root else swept.root, self.ranks - 1),
            imbalance=swept.imbalance if collective == swept.collective else 1,
            accuracy="fast",
            empty_slots=self.nodes * self.ranks_per_node - self.ranks,
        )


def bands(swept: Sequence[int], step: int) -> Iterator[Span]:
    """Each swept rank count, and the multiples of `step` between them. Libraries decide anew at each power of two."""
    alone = {*swept, *(1 << power for power in range(swept[0].bit_length(), swept[-1].bit_length()))}
    for first, last in spans_between(sorted({*alone, *(ranks + 1 for ranks in alone if ranks < swept[-1])}), swept[-1]):
        if (first := -(-first // step) * step) <= (last := last // step * step):
            yield Span(first, last)


def kinds_of_job(curves: Sequence[Curves]) -> list[list[Curves]]:
    """The curves that differ only in their nodes, with the fewest nodes first."""
    kinds: dict[object, list[Curves]] = {}
    for curve in sorted(curves, key=lambda curve: curve.ranks):
        kinds.setdefault((curve.ranks_per_node, frozenset(curve.place.items())), []).append(curve)
    return list(kinds.values())


def layouts(band: Span, kind: Sequence[Curves], table: Table) -> tuple[list[Layout], bool]:
    """Communicators of these jobs that have the band's rank counts, the likeliest to lose first; and if that is all."""
    like = next((curve for curve in reversed(kind) if curve.ranks <= band.first), kind[0])
    full, most_nodes = like.ranks_per_node, kind[-1].nodes
    by_share: list[list[Layout]] = []
    for per_node in range(full, 1 if table.shared_nodes_only else 0, -1):
        stride = table.multiple_of // math.gcd(table.multiple_of, per_node)
        least = -(-band.first // (per_node * stride)) * stride
        if counts := range(least, min(band.last // per_node, most_nodes) + 1, stride):
            by_share.append([Layout(like, nodes, per_node) for nodes in _telling_first(counts)])
    if not by_share:
        return [], True
    # Whole jobs, then the thinnest communicators, which are the least like them, and then the rest in turn.
    widest, *thinner = by_share
    thinner = [thinner[at] for at in _telling_first(range(len(thinner) - 1, -1, -1))]
    parts = [share[turn] for turn in range(_MOST_LAYOUTS) for share in thinner if turn < len(share)]
    turns = (some[turn] for turn in range(_MOST_LAYOUTS) for some in (widest, parts) if turn < len(some))
    most = min(max(_RANKS_TRIED // band.last, _FEWEST_LAYOUTS), _MOST_LAYOUTS)
    rooted = [widest[0]._replace(other_root=True)] if like.collective in ROOTED else []
    return [*list(turns)[:most], *rooted], sum(map(len, by_share)) <= most


def own_layouts(curves: Curves, table: Table) -> list[Layout]:
    """The communicator of the curves, unless the table's rules cannot reach it."""
    if table.shared_nodes_only and curves.ranks_per_node == 1:
        return []
    roots = (False, True) if curves.collective in ROOTED else (False,)
    return [Layout(curves, curves.nodes, curves.ranks_per_node, other_root) for other_root in roots]


def _telling_first(counts: range) -> list[int]:
    """The ends, then powers of two and their neighbours, then odd and even counts in a fixed random order."""
    special = [count for count in counts if any((count + shift).bit_count() == 1 for shift in (-1, 0, 1))]
    shuffled = random.Random(0).sample(counts, len(counts))
    odd = [count for count in shuffled if count % 2][:1]
    return list(dict.fromkeys([*counts[:1], *counts[-1:], *odd, *special, *shuffled]))


def sizes(band: Span, swept: Sequence[Curves], rules: Sequence[Rule]) -> tuple[list[int], list[int]]:
    """The main ones, of which each of a library's decisions has one, and all. They are whole elements, but for two."""
    curves = swept[0]
    if curves.collective == "barrier":
        return [0], [0]
    unit = min(curve.table_size(1) for curve in swept)
    anchors = {curve.table_size(size) for curve in swept for size in curve.sizes}
    largest = top(curves.collective, band.last)
    last = max(*anchors, min(_LAST_DECISION, largest))
    powers = [1 << power for power in range(max(last, largest).bit_length())]
    edges = {*anchors, *(edge for rule in rules for edge in (rule.sizes.first, rule.sizes.last + 1) if edge < ENDLESS)}
    edges |= {power for power in powers if power <= last}
    switches = {switch for curve in swept for switch in _switches(curve)}
    # A ring's messages are the buffer over the ranks, and a gather's the block times the ranks.
    edges |= {switch * band.first if curves.collective in WHOLE_BUFFER else switch // band.first for switch in switches}
    found = {size for edge in edges for size in (edge - unit, edge)}
    found |= {switch + shift for switch in switches for shift in (-unit, unit)}
    found |= {3 * power for power in powers}
    found = {-(-size // unit) * unit for size in found if 0 < size <= last}
    beyond = [power for power in powers if last < power <= largest]
    below = [size for size in (1, 4) if size < unit]
    main = {*below, *anchors, *found.intersection(powers), *beyond[:1], *beyond[-1:]}
    return sorted(main), sorted({*main, *found, *beyond[::-2]})


def top(collective: str, ranks: int) -> int:
    """The largest size that a rule reaches unless it was swept."""
    return 1 << (LARGEST_BUFFER // (1 if collective in WHOLE_BUFFER else ranks)).bit_length() - 1


def _switches(curves: Curves) -> set[int]:
    """The message sizes at which the platform's protocol changes."""
    protocol = curves.request(curves.labels[0], ())[0].platform.load().protocol
    factors = (*protocol.latency_factor.rows, *protocol.bandwidth_factor.rows)
    thresholds = protocol.eager_threshold, protocol.detached_threshold, protocol.intra_node_eager_threshold
    return {int(size) for size in (*thresholds, *dict(factors)) if size}
