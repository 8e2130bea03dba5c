"""The arguments of public functions, as programs, notebooks and the command line give them."""

import inspect
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeVar

from simcore.errors import InputError
from sweeper.inputs import values
from sweeper.inputs.errors import encodable_names

P = ParamSpec("P")
R = TypeVar("R")

File = str | Path
FromZero = Annotated[int, "0 or more"]
Name = Annotated[str | Path, "a name, or a file"]
PlatformSpec = str | Path | Mapping[str, Any]
Where = Mapping[str, Any] | Iterable[str]


def listed(value: Any) -> Sequence[Any]:
    """Unlike in a config, a comma is part of the value."""
    return list(value) if isinstance(value, list | tuple | Iterator) else [value]


def shell_words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(f"{str(error).lower()}; write it as for a shell") from None


def _texts(value: Any) -> list[str]:
    return list(map(values.text, listed(value)))


def _name(value: Any) -> str:
    if not isinstance(value, str | Path):
        raise InputError(f"a {type(value).__name__} is no name and no file; if it is a table, export it first")
    return str(value)


def _client(value: Any) -> Any:
    if not hasattr(value, "scheduler_info"):
        raise InputError(f"a {type(value).__name__} is no Dask client; give `distributed.Client(...)`")
    return value


_PARSERS: dict[Any, Callable[[Any], Any]] = {
    bool: values.flag,
    int: values.whole,
    str: values.text,
    File: values.path,
    FromZero: partial(values.whole, least=0),
    Name: _name,
    Where: lambda where: where if isinstance(where, Mapping) else _texts(where),
    Sequence[str]: _texts,
}
_OPTIONAL = {kind | None: parse for kind, parse in _PARSERS.items()} | {"DaskClient | None": _client}


def public(function: Callable[P, R]) -> Callable[P, R]:
    """Parses each argument by its annotation, so that the function gets "8" as 8, and a `File` as a full Path."""
    signature = inspect.signature(function)

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        call = signature.bind(*args, **kwargs)
        for name, given in call.arguments.items():
            kind, value = signature.parameters[name].annotation, _plain(given)
            parse = _PARSERS.get(kind) or (value is not None and _OPTIONAL.get(kind))
            call.arguments[name] = values.keyword(name, value, parse) if parse else value
        with encodable_names():
            return function(*call.args, **call.kwargs)

    return checked


def _plain(value: Any) -> Any:
    """The values of NumPy, pandas and xarray as Python's, and any other collection as a list."""
    if getattr(value, "ndim", None) in (0, 1):
        return value.__array__().tolist()
    return list(value) if isinstance(value, Set | ValuesView | range) else value
