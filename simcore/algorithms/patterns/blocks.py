"""Ways of cutting a buffer into a block for each rank, or into the segments of a pipeline."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simcore.schedule import Lookup, Value


class Blocks(Lookup):
    """The bytes in each block of a buffer. Indices may be expressions of a loop's iteration."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def total(self) -> int:
        return int(self.values.sum())

    def span(self, first: Value, length: Value) -> Value:
        """The bytes in `length` blocks from block `first` on, wrapping round after the last."""
        if self.uniform:
            return length * self[0]
        first = first % len(self)
        return self._sums[first + length] - self._sums[first]

    @cached_property
    def _sums(self) -> Lookup:
        return Lookup(np.concatenate([[0], self.values, self.values]).cumsum())


@dataclass(frozen=True)
class Segments:
    """`count` segments of `each` bytes, of which the last (or the first) lacks `short` bytes."""

    count: int
    each: int
    short: int = 0
    short_first: bool = False

    def __getitem__(self, index: Value) -> Value:
        if not self.short:
            return self.each
        return np.where(index == (0 if self.short_first else self.count - 1), self.each - self.short, self.each)


def equal(nbytes: int, parts: int) -> Blocks:
    return Blocks(np.broadcast_to(nbytes, parts))


def balanced(count: int, parts: int, element_bytes: int) -> Blocks:
    """Blocks that differ by at most one element, the larger ones first."""
    return Blocks((count // parts + (np.arange(parts) < count % parts)) * element_bytes)


def rest_in_last(count: int, parts: int, element_bytes: int) -> Blocks:
    """Blocks rounded down, with all that remains in the last."""
    counts = np.full(parts, count // parts)
    counts[-1] += count % parts
    return Blocks(counts * element_bytes)


def rounded_up(count: int, parts: int, element_bytes: int) -> Blocks:
    """Blocks rounded up, so that the last ones are short or empty."""
    each = -(-count // parts)
    return Blocks(np.clip(count - each * np.arange(parts), 0, each) * element_bytes)


def bisected(count: int, parts: int, element_bytes: int) -> Blocks:
    """A power of two of blocks, cut by halving again and again. An odd element goes to the upper half."""
    if count % parts == 0:
        return equal(count // parts * element_bytes, parts)
    counts = np.array([count])
    while counts.size < parts:
        counts = np.column_stack([counts // 2, counts - counts // 2]).ravel()
    return Blocks(counts * element_bytes)


def whole(nbytes: int) -> Segments:
    return Segments(1, nbytes)


def cut(nbytes: int, each: int, *, short_first: bool = False) -> Segments:
    """Segments of at most `each` bytes; 0 leaves the buffer whole."""
    if not 0 < each < nbytes:
        return whole(nbytes)
    return Segments(-(-nbytes // each), each, -nbytes % each, short_first)


def nearest_elements(nbytes: int, element_bytes: int, segment: int) -> Segments:
    """Open MPI's segments: `segment` rounds to whole elements, halves down. Less than an element means no segments."""
    elements = (segment + (element_bytes - 1) // 2) // element_bytes
    return cut(nbytes, elements * element_bytes if segment >= element_bytes else 0)
