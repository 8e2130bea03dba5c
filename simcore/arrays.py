"""Array types and the few segment operations that NumPy lacks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Array = NDArray[Any]
Hashes = NDArray[np.uint64]


def ranges(first: Ints, lengths: Ints) -> Ints:
    """Concatenates `arange(first[k], first[k] + lengths[k])` over k."""
    return ranges_before(first + lengths, lengths)


def ranges_before(end: Ints, lengths: Ints) -> Ints:
    """Concatenates `arange(end[k] - lengths[k], end[k])` over k."""
    offsets: Ints = (end - np.add.accumulate(lengths)).repeat(lengths)
    offsets += np.arange(offsets.size)
    return offsets


def joined(parts: Sequence[Array], offsets: Ints | None = None) -> Array:
    """Concatenates `parts[k] + offsets[k]` over k."""
    whole = np.concatenate(parts)
    if offsets is not None:
        end = 0
        for part, offset in zip(parts, offsets.tolist(), strict=True):
            whole[end : (end := end + part.size)] += offset
    return whole


def stored(values: Array) -> Array:
    """The entries that an array holds. A matrix whose rows slide along one vector holds only that, and stays small."""
    slides = values.ndim == 2 and values.strides[0] == values.strides[1] and values.size
    return np.concatenate([values[0], values[1:, -1]]) if slides else values


def mapped(function: Callable[[Array], Array], values: Array) -> Array:
    """Applies an entry-by-entry function to what is `stored`."""
    result = function(stored(values))
    return result if result.ndim == values.ndim else sliding_window_view(result, values.shape[1])


def row_sums(matrix: Array) -> Floats:
    if (entries := stored(matrix)).ndim == 2:
        sums: Floats = matrix.sum(axis=1, dtype=float)
        return sums
    sums = np.append(0, entries).cumsum(dtype=float)
    return sums[matrix.shape[1] :] - sums[: len(matrix)]


def lower_at(least: Floats, index: Ints, values: Floats) -> None:
    """`np.minimum.at`, which is slow where most values go to one place."""
    if least.size > 1:
        np.minimum.at(least, index, values)
    elif values.size:
        least[0] = min(least[0], values.min())


def run_starts(values: Array) -> Bools:
    """Marks the first element of each run of equal values."""
    starts = np.ones(values.size, bool)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def run_positions(values: Array) -> Ints:
    """Gives each element its position within its run of equal values."""
    index = np.arange(values.size)
    positions: Ints = index - np.maximum.accumulate(index * run_starts(values))
    return positions


def run_sums(values: Floats, positions: Ints) -> Floats:
    """Running sums that restart wherever `positions` is 0.

    One global cumsum would be quicker, but its rounding would make a run's sums depend on the runs before it.
    """
    sums = values.copy()
    reach, longest = 1, positions.max(initial=0)
    while reach <= longest:
        sums[reach:] += sums[:-reach] * (positions[reach:] >= reach)
        reach *= 2
    return sums


def stable_order(keys: Ints) -> Ints:
    """A stable argsort of non-negative keys."""
    # Short keys get a radix sort. Long ones get a merge sort, which gains from the long runs that ours have.
    return (keys.astype(np.uint16) if keys.max(initial=0) < 2**16 else keys).argsort(kind="stable")


def distinct(keys: Ints) -> tuple[Ints, Ints]:
    """The sorted distinct values of non-negative keys, and each key's index among them."""
    order = stable_order(keys)
    ordered = keys[order]
    starts = run_starts(ordered)
    index = np.empty(keys.size, np.int64)
    index[order] = starts.cumsum() - 1
    return ordered[starts], index


def mix(values: Array) -> Hashes:
    """Scrambles 64-bit values (SplitMix64's finaliser), so that sums of them identify multisets."""
    x = values.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    x ^= x >> np.uint64(30)
    x *= np.uint64(0xBF58476D1CE4E5B9)
    x ^= x >> np.uint64(27)
    x *= np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return x
