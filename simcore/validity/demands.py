"""What each collective demands of any algorithm: whose data must reach whom, and how many bytes it must handle.

The bounds hold for any data and any operation, so nothing can be compressed, and a reduction has no inverse.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from simcore.algorithms.call import Call
from simcore.arrays import Array, Bools, Floats, Ints, row_sums

Flows = Callable[[Ints, Ints], Bools]
"""Whether the data of a source rank must reach a destination. The two broadcast."""


class Traffic(NamedTuple):
    """The fewest bytes that must cross the borders of some parts, such as ranks or nodes."""

    sends: Array  # by part
    receives: Array
    total: float = 0.0  # what all parts send, where that is more than the sum


def least_traffic(call: Call, part: Ints) -> Traffic:
    """`part` gives each rank's part, numbered from 0 without gaps."""
    parts, collective = int(part.max()) + 1, _plain(call)
    if parts == 1 or collective == "barrier":
        return Traffic(np.zeros(parts), np.zeros(parts))
    if collective == "alltoall":
        return _between_all(call, part)
    blocks = _blocks(call, part.size)
    whole, held = np.full(parts, float(call.nbytes)), np.bincount(part, blocks)
    others, root = blocks.sum() - held, np.arange(parts) == part[call.root]
    match collective:
        case "bcast":
            return Traffic(whole * root, whole * ~root)
        case "reduce":
            return Traffic(whole * ~root, whole * root)
        case "allreduce":
            # No part knows an element's result before all others have sent it once, and then they all still lack it.
            return Traffic(whole, whole, 2.0 * (parts - 1) * call.nbytes)
        case "gather":
            return Traffic(held * ~root, others * root)
        case "scatter":
            return Traffic(others * root, held * ~root)
        case "allgather":
            return Traffic(held, others)
        case "reduce_scatter":
            return Traffic(others, held)
    # In a scan, only a part that is one run of ranks at an end has nobody above it, or nobody below.
    sends, receives = whole.copy(), whole.copy()
    for nbytes, order in ((receives, part), (sends, part[::-1])):
        if (order[: np.count_nonzero(order == order[0])] == order[0]).all():
            nbytes[order[0]] = 0
    return Traffic(sends, receives)


def least_reduced(call: Call, ranks: int) -> float:
    """The fewest bytes that all ranks together must reduce: k operands take k - 1 reductions."""
    match _plain(call):
        case "reduce" | "allreduce" | "scan":
            return float((ranks - 1) * call.nbytes)
        case "exscan":
            return float(max(ranks - 2, 0) * call.nbytes)
        case "reduce_scatter":
            return (ranks - 1) * float(_blocks(call, ranks).sum())
    return 0.0


def needed_flows(call: Call, ranks: int) -> Flows:
    collective = _plain(call)
    if collective == "alltoall" and call.weights is not None:
        matrix = call.weighted_counts()
        return lambda src, dst: matrix[src, dst] > 0
    root, everyone, has_data = np.arange(ranks) == call.root, np.ones(ranks, bool), _blocks(call, ranks) > 0
    if collective in ("scan", "exscan"):
        return lambda src, dst: (src < dst) & has_data[src]
    sources, destinations = {
        "barrier": (everyone, everyone),
        "bcast": (root, has_data),
        "scatter": (root, has_data),
        "reduce": (has_data, root),
        "gather": (has_data, root),
        "reduce_scatter": (everyone, has_data),
    }.get(collective, (has_data, everyone))
    return lambda src, dst: sources[src] & destinations[dst]


def _plain(call: Call) -> str:
    return call.collective.removesuffix("v").removesuffix("_block")


def _blocks(call: Call, ranks: int) -> Floats:
    counts = np.full(ranks, call.count) if call.weights is None else call.weighted_counts()
    return np.asarray(counts * float(call.element_bytes), float)


def _between_all(call: Call, part: Ints) -> Traffic:
    if call.weights is None:
        members = np.bincount(part)
        crossing = members * (part.size - members) * float(call.nbytes)
        return Traffic(crossing, crossing)
    matrix = call.weighted_counts()
    own: Array | int = matrix.diagonal()
    if part.max() + 1 < part.size:
        matrix, own = matrix * (part[:, None] != part), 0
    sends, receives = (np.bincount(part, row_sums(rows) - own) * call.element_bytes for rows in (matrix, matrix.T))
    return Traffic(sends, receives)
