"""What MPI adds to the wires: size-dependent factors, eager sends and the time that ranks spend on messages."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from simcore.arrays import Floats


@dataclass(frozen=True)
class FactorTable:
    """Rows of (threshold, factor), ascending. A size takes the last row strictly below it, else `default`."""

    rows: tuple[tuple[float, float], ...] = ()
    default: float = 1.0

    @cached_property
    def _columns(self) -> Floats:
        return np.array([(-np.inf, self.default), *self.rows], dtype=np.float64).T.copy()

    def __call__(self, nbytes: ArrayLike) -> Floats:
        thresholds, factors = self._columns
        result: Floats = factors[thresholds[1:].searchsorted(nbytes)]
        return result

    def __bool__(self) -> bool:
        return bool(self.default) or any(factor for _, factor in self.rows)


@dataclass(frozen=True)
class OverheadTable:
    """Rows of (threshold, seconds, seconds per byte), ascending.

    A size takes the last row strictly below it, else the first row.
    """

    rows: tuple[tuple[float, float, float], ...] = ()

    @cached_property
    def _columns(self) -> Floats:
        return np.array(self.rows or [(0, 0, 0)], dtype=np.float64).T.copy()

    def __call__(self, nbytes: ArrayLike) -> Floats:
        thresholds, fixed, per_byte = self._columns
        row = thresholds[1:].searchsorted(nbytes)
        result: Floats = fixed[row] + per_byte[row] * np.asarray(nbytes)
        return result

    def __bool__(self) -> bool:
        return any(fixed or per_byte for _, fixed, per_byte in self.rows)


# SimGrid's fit to TCP over Ethernet.
_TCP_SIZES = (0, 257, 732, 1426, 3484, 5776, 9376, 15424, 65472)
_TCP_LATENCY = (2.01467, 1.95341, 1.9503, 1.61075, 1.88101, 2.18796, 2.59299, 3.48845, 11.6436)
_TCP_BANDWIDTH = (0.812084, 0.338112, 0.341987, 0.608902, 0.77493, 1.08739, 0.58729, 0.697866, 0.940694)
TCP_LATENCY_FACTOR = FactorTable(tuple(zip(_TCP_SIZES, _TCP_LATENCY, strict=True)))
TCP_BANDWIDTH_FACTOR = FactorTable(tuple(zip(_TCP_SIZES, _TCP_BANDWIDTH, strict=True)))
NO_OVERHEAD = OverheadTable()
FREE = FactorTable(default=0.0)


@dataclass(frozen=True)
class Protocol:
    """The settings of the timing model, in bytes and seconds. The defaults are SimGrid's."""

    latency_factor: FactorTable = TCP_LATENCY_FACTOR
    bandwidth_factor: FactorTable = TCP_BANDWIDTH_FACTOR
    send_overhead: OverheadTable = NO_OVERHEAD
    isend_overhead: OverheadTable = NO_OVERHEAD
    recv_overhead: OverheadTable = NO_OVERHEAD
    eager_threshold: int = 0  # A smaller message leaves before its receive is posted.
    detached_threshold: int = 65536  # A smaller send completes when posted.
    cross_traffic: float = 0.05  # The load that a flow puts on the route back.
    weight_s: float = 8775.0
    tcp_gamma: float = 4194304.0  # The TCP window; 0 sets no cap.
    simulate_computation: bool = True
    # SimGrid has none of the rest. Each table gives seconds per byte, by the size of the message or the buffer.
    reduce_per_byte: FactorTable = FREE
    copy_per_byte: FactorTable = FREE
    page_fault_per_byte: FactorTable = FREE  # The first touch of scratch memory that is new from the kernel.
    latency_per_byte: FactorTable = FREE  # Delays a message without loading a link.
    exchange_per_byte: FactorTable = FREE  # The same, where two ranks on two hosts swap messages, and reduce neither.
    reducing_exchange_factor: float = 0.0  # On `exchange_per_byte`, for a swap whose messages are reduced.
    duplex_factor: float = 0.0  # The same, for a message whose sender receives from a third rank meanwhile.
    socket_buffer: int = 0  # A send between hosts that needs a handshake, and is no larger, returns when posted.
    card_bytes: float = 0.0  # What a card could send in the time that it spends on each message. From `message_rate`.
    call_overhead: float = 0.0  # Added once to a collective's time.
    # For messages within a host. None leaves them the setting of those between hosts.
    intra_node_eager_threshold: int | None = None  # Stands for both thresholds.
    intra_node_latency_factor: FactorTable | None = None
    intra_node_bandwidth_factor: FactorTable | None = None
    intra_node_latency_per_byte: FactorTable = FREE
    intra_node_overhead_factor: FactorTable | None = None  # Scales the three overheads.
