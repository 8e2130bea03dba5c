"""Array expressions of a loop's iteration, kept unevaluated so that a loop stays a loop."""

from collections.abc import Callable, Hashable
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from simcore.arrays import Array, stored

Value: TypeAlias = Any
"""One number for all ranks, an array with an entry per rank, or a `Lazy` expression of those."""


class Lazy(NDArrayOperatorsMixin):
    """The result of NumPy operators, ufuncs, `np.where` or `np.clip` applied to a loop's iteration."""

    __slots__ = ("arguments", "function", "key")

    def __init__(self, function: Callable[..., Any] | None, *arguments: Value) -> None:
        self.function = function
        self.arguments = arguments
        self.key: Hashable = None  # its `identity`, once known

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Value, **options: Any) -> Any:
        # `out` comes from `i += 1`, which must make a new expression as it does for numbers.
        if method != "__call__" or any(not isinstance(out, Lazy) for out in options.get("out", ())):
            return NotImplemented
        if ufunc is np.divmod:
            return Lazy(np.floor_divide, *inputs), Lazy(np.remainder, *inputs)
        return Lazy(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return Lazy(function, *arguments) if function in (np.where, np.clip) and not options else NotImplemented

    def __bool__(self) -> NoReturn:
        raise TypeError("a loop's iteration stands for all iterations at once: use where= or np.where, not `if`")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a loop's iteration cannot index a plain array: use Lookup(array)[index]")


ITERATION = Lazy(None)


class Lookup:
    """An array that the `i` of a `comm.loop` can index.

    Args:
        values: The entries. An index out of range gives the nearest one.

    Example:
        >>> def two_segments(comm, call):
        ...     for i in comm.loop(2):
        ...         comm.recv(comm.rank - 1)
        ...         comm.send(comm.rank + 1, simcore.Lookup([8, call.nbytes - 8])[i])
    """

    def __init__(self, values: ArrayLike) -> None:
        self.values: Array = np.asarray(values)
        # Equal entries yield a plain number, which costs nothing to expand or fold.
        self.uniform = bool(self.values.size and (stored(self.values) == self.values.flat[0]).all())

    def __getitem__(self, index: Value) -> Value:
        if self.uniform or not self.values.size:
            return self.values.flat[0] if self.uniform else 0
        indices = index if isinstance(index, tuple) else (index,)
        return Lazy(self, *indices) if any(isinstance(i, Lazy) for i in indices) else self(*indices)

    def __call__(self, *indices: Value) -> Value:
        if len(indices) == 1:
            return self.values.take(indices[0], mode="clip")
        return self.values[tuple(np.clip(at, 0, n - 1) for at, n in zip(indices, self.values.shape, strict=True))]


def evaluate(value: Value, iterations: Value, ranks: Value, known: dict[int, Value] | None = None) -> Value:
    """The value at the given iterations and ranks, which broadcast against each other.

    `known` keeps the parts of expressions, for further calls with the same iterations and ranks.
    """
    if isinstance(value, Lazy):
        if value.function is None:
            return iterations
        if known is None:
            return value.function(*[evaluate(argument, iterations, ranks) for argument in value.arguments])
        if id(value) not in known:
            known[id(value)] = value.function(*[evaluate(part, iterations, ranks, known) for part in value.arguments])
        return known[id(value)]
    return value[ranks] if isinstance(value, np.ndarray) and value.ndim else value


def varies_by_rank(value: Value) -> bool:
    if isinstance(value, Lazy):
        return any(map(varies_by_rank, value.arguments))
    return isinstance(value, np.ndarray) and value.ndim > 0


def is_constant(value: Value) -> bool:
    return not isinstance(value, Lazy) and not varies_by_rank(value)


def support(mask: Value) -> Value:
    """The ranks for which a mask may be true in some iteration, found without evaluating the loop."""
    if not isinstance(mask, Lazy):
        return mask
    if mask.function in (np.bitwise_and, np.logical_and):
        return np.logical_and(*map(support, mask.arguments))
    return True


def identity(value: Value) -> Hashable:
    """A key that is equal for values built the same way."""
    if isinstance(value, Lazy):
        if value.key is None:
            function = identity(value.function.values) if isinstance(value.function, Lookup) else value.function
            value.key = function, *map(identity, value.arguments)
        return value.key
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype.char, hash(stored(value).tobytes())
    key: Hashable = value.item() if isinstance(value, np.generic) else value
    return key
