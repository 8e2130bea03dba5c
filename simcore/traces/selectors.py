"""Selectors by name."""

import difflib

from simcore.algorithms.call import Named, Selector
from simcore.algorithms.registry import COLLECTIVES, algorithms, lookup
from simcore.errors import InputError
from simcore.labels import Label


def named_selector(label: str) -> Selector:
    """A library's default, such as `openmpi.default`, or one algorithm for the collectives that have it."""
    name, parameters = Label(label).parts()
    found = [algorithm for collective in COLLECTIVES if (algorithm := lookup(collective, name))]
    if not found:
        names = sorted({algorithm.name for algorithm in algorithms()})
        close = difflib.get_close_matches(name if "." in name else f"{name}.default", names, 2, 0.8)
        close = close or [known for known in names if known.endswith(f".{name}")]
        hint = f"did you mean {' or '.join(close)}?" if close else "name a default or an algorithm: openmpi.default"
        raise InputError(f"the selector {name!r:.80} is unknown; {hint}")
    for parameter, value in parameters.items():
        taker = next((algorithm for algorithm in found if parameter in algorithm.parameters), found[0])
        taker.check_parameters({parameter: value})
    return Named(name, parameters)
