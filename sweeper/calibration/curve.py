"""A message's one-way time by its size, and the protocol tables that make the simulator give that time."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from simcore.arrays import Floats
from simcore.engine import ENVELOPE_BYTES
from simcore.network.protocol import FactorTable, OverheadTable

_MOST_OVERHEAD = 0.9  # The largest share of a ping-pong's latency that the overheads may take.


class Wire(NamedTuple):
    """The latency and bandwidth of a route, before the protocol's factors."""

    latency: float
    bandwidth: float


class Overheads(NamedTuple):
    send: float
    recv: float
    per_byte: float = 0.0  # of an eager message, at each end


class Segment(NamedTuple):
    first: int  # the smallest size that it covers
    latency: float
    per_byte: float

    def overhead_share(self, overheads: Overheads) -> float:
        """How much of the overheads fits into the segment's latency."""
        return min(1.0, _MOST_OVERHEAD * self.latency / max(overheads.send + overheads.recv, 1e-30))


@dataclass(frozen=True)
class Curve:
    """Straight lines between the sizes at which the library switches protocol."""

    segments: tuple[Segment, ...]
    bandwidth: float  # of the wire. Any further time per byte is spent in copies and queues, and loads no link.
    eager_threshold: int | None = None
    send_overhead: float | None = None  # of a small message

    @property
    def switches(self) -> list[int]:
        return [segment.first for segment in self.segments[1:]]

    @property
    def latency(self) -> float:
        return self.segments[0].latency

    def __call__(self, sizes: ArrayLike) -> Floats:
        first, latency, per_byte = np.array(self.segments).T
        row = first[1:].searchsorted(sizes, "right")
        return np.asarray(latency[row] + per_byte[row] * sizes)

    def overhead_shares(self, overheads: Overheads, eager: int) -> list[tuple[int, float]]:
        """For each segment of eager messages, the size above which it starts and its share of the overheads."""
        segments = (segment for segment in self.segments if segment.first < eager)
        return [(max(segment.first - 1, 0), segment.overhead_share(overheads)) for segment in segments]

    def overhead_tables(self, overheads: Overheads, eager: int) -> dict[str, OverheadTable]:
        tables = {}
        for key, seconds in (("send_overhead", overheads.send), ("recv_overhead", overheads.recv)):
            shares = self.overhead_shares(overheads, eager)
            rows = [(size, seconds * share, overheads.per_byte) for size, share in shares]
            rows.append((eager - 1, rows[-1][1], 0.0))
            tables[key] = OverheadTable(tuple(next(same) for _, same in groupby(rows, lambda row: row[1:])))
        return tables | {"isend_overhead": tables["send_overhead"]}

    def transfer_tables(
        self, wire: Wire, overheads: Overheads, eager: int, on_card: float = 0.0, *, within: bool = False
    ) -> dict[str, Any]:
        """The tables for what is left of the curve once an eager message's overheads, and the card, are paid.

        `within` a node, all time per byte is spent in copies, which keep the ranks' ports busy.
        """
        latency, bandwidth, per_byte = [], [], []
        for first in sorted({0, eager, *self.switches}):
            segment = next(segment for segment in reversed(self.segments) if segment.first <= first)
            paid, slope = on_card, segment.per_byte
            if first < eager:
                paid += (overheads.send + overheads.recv) * segment.overhead_share(overheads)
                slope -= 2 * overheads.per_byte
            on_wire = 1 / self.bandwidth if slope <= 0 else slope if within else min(slope, 1 / self.bandwidth)
            # The engine adds the envelope to every message, but a measured latency includes it already.
            waits = max(segment.latency - paid - ENVELOPE_BYTES * on_wire, 1e-3 * segment.latency)
            # Thresholds count the envelope too. For large ones that hardly matters, and they stay round numbers.
            threshold = first + ENVELOPE_BYTES - 1 if 0 < first < 256 else first
            latency.append((threshold, waits / wire.latency if wire.latency else 1.0))
            bandwidth.append((threshold, 1 / (on_wire * wire.bandwidth)))
            per_byte.append((threshold, slope - on_wire if slope > 1.001 * on_wire else 0.0))
        tables = {"latency_factor": latency, "bandwidth_factor": bandwidth, "latency_per_byte": per_byte}
        return {("intra_node_" if within else "") + key: by_size(rows) for key, rows in tables.items()}


def by_size(rows: Iterable[tuple[int, float]]) -> FactorTable:
    """A table of the rows that change the value. The first is for size 0."""
    changes = [next(same) for _, same in groupby(rows, lambda row: f"{row[1]:.6g}")]
    return FactorTable(tuple(changes[1:]), changes[0][1])
