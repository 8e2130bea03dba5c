"""What the protocol makes each operation cost. Every function works entry by entry, on arrays that broadcast.

`within` marks the messages whose two ranks share a host.
"""

from typing import NamedTuple

import numpy as np

from simcore.arrays import Array, Bools, Floats, Ints
from simcore.network import Protocol
from simcore.network.protocol import FactorTable, OverheadTable
from simcore.schedule import Kind

ENVELOPE_BYTES = 16


class Modes(NamedTuple):
    eager: Bools  # The message starts without its receive.
    detached: Bools  # The send ends when posted, and both ranks pay their overheads for copying the message.
    returns: Bools  # The send ends when posted, because it is detached or the kernel takes its data.


def send_modes(protocol: Protocol, kind: Array | Kind, nbytes: Floats, within: Bools) -> Modes:
    standard = kind <= Kind.ISEND
    eager = standard & _below(protocol, protocol.eager_threshold, nbytes, within)
    returns = detached = standard & _below(protocol, protocol.detached_threshold, nbytes, within)
    if protocol.socket_buffer:
        returns = detached | standard & ~within & ~eager & (nbytes <= protocol.socket_buffer)
    return Modes(eager, detached, returns)


def _below(protocol: Protocol, threshold: int, nbytes: Floats, within: Bools) -> Bools:
    if protocol.intra_node_eager_threshold is None or not within.any():
        return nbytes < threshold
    return nbytes < np.where(within, protocol.intra_node_eager_threshold, threshold)


def transfer(protocol: Protocol, nbytes: Floats, route_latency: Floats, within: Bools) -> tuple[Floats, Floats]:
    """The seconds that a message waits before it flows, and the bytes that then flow."""
    wire = nbytes + ENVELOPE_BYTES
    latency = route_latency * _by_locality(protocol.latency_factor, protocol.intra_node_latency_factor, wire, within)
    if protocol.latency_per_byte or protocol.intra_node_latency_per_byte:
        per_byte = _by_locality(protocol.latency_per_byte, protocol.intra_node_latency_per_byte, wire, within)
        latency = latency + nbytes * per_byte
    moved = wire / _by_locality(protocol.bandwidth_factor, protocol.intra_node_bandwidth_factor, wire, within)
    return latency, moved + protocol.card_bytes * ~within if protocol.card_bytes else moved


def _by_locality(between: FactorTable, inside: FactorTable | None, nbytes: Floats, within: Bools) -> Floats:
    if inside is None or not within.any():
        return between(nbytes)
    return np.where(within, inside(nbytes), between(nbytes))


def exchange_delay(protocol: Protocol, nbytes: Floats, within: Bools, exchanges: Array) -> Floats:
    """The further latency of messages whose senders receive meanwhile.

    `exchanges` is 1 if the sender receives from any rank, 2 if from the message's own receiver, 3 if it does not
    reduce that either, and else 0. In the last case the answer to one handshake queues behind the other message's
    data, so the two take turns. In the others the handshakes may cross, and the data too.
    """
    factors = np.array([0, protocol.duplex_factor, protocol.reducing_exchange_factor, 1])
    delay: Floats = protocol.exchange_per_byte(nbytes) * nbytes * ~within * factors[exchanges]
    return delay


def queueing_delay(modes: Modes, on_wire: Floats, step: Ints) -> Floats:
    """How long sends that are eager but not detached wait for those before them in their `step`, which is sorted."""
    queued = modes.eager & ~modes.detached & (on_wire > 0)
    before = np.cumsum(on_wire * queued) - on_wire * queued
    delay: Floats = (before - before[step.searchsorted(step)]) * queued
    return delay


def arrival_overhead(protocol: Protocol, nbytes: Floats, detached: Bools, within: Bools) -> Floats:
    """The seconds that a wait spends on a message that has arrived."""
    return _overhead(protocol, protocol.recv_overhead, nbytes, within) * detached


def _overhead(protocol: Protocol, table: OverheadTable, nbytes: Floats, within: Bools) -> Floats:
    if not table:
        return np.zeros(nbytes.shape)
    if (factor := protocol.intra_node_overhead_factor) and within.any():
        return table(nbytes) * np.where(within, factor(np.maximum(nbytes, 1)), 1)
    return table(nbytes)


def durations(protocol: Protocol, kind: Array | Kind, amounts: Floats, within: Bools) -> Floats:
    """The seconds that posting a request, or a piece of local work, takes from its rank."""
    seconds: Floats = amounts * (kind == Kind.SLEEP)
    for work, per_byte in _local_work(protocol):
        if per_byte and np.any(rows := kind == work):
            seconds[rows] = per_byte(amounts[rows]) * amounts[rows]
    if protocol.send_overhead:
        pays = (kind == Kind.SEND) & _below(protocol, protocol.detached_threshold, amounts, within)
        pays |= kind == Kind.SSEND
        seconds = seconds + _overhead(protocol, protocol.send_overhead, amounts, within) * pays
    if protocol.isend_overhead:
        pays = (kind == Kind.ISEND) | (kind == Kind.ISSEND)
        seconds = seconds + _overhead(protocol, protocol.isend_overhead, amounts, within) * pays
    return seconds


def charges_local_work(protocol: Protocol) -> bool:
    """Whether the graph needs reductions, copies and page faults: they have a cost, or decide that of a swap."""
    return bool(protocol.exchange_per_byte) or any(per_byte for _, per_byte in _local_work(protocol))


def _local_work(protocol: Protocol) -> list[tuple[Kind, FactorTable]]:
    return [
        (Kind.REDUCE, protocol.reduce_per_byte),
        (Kind.COPY, protocol.copy_per_byte),
        (Kind.ALLOCATE, protocol.page_fault_per_byte),
    ]
