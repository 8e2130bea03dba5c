"""Selectors by name."""

from simcore.algorithms.call import Named, Selector
from simcore.algorithms.registry import COLLECTIVES, FAMILIES, algorithms, lookup
from simcore.errors import InputError, suggestion
from simcore.labels import Label


def named_selector(label: str) -> Selector:
    """A library's default, such as `openmpi.default`, or one algorithm for the collectives that have it."""
    name, parameters = Label(label).parts()
    found = [algorithm for collective in COLLECTIVES if (algorithm := lookup(collective, name))]
    if not found:
        names = sorted({algorithm.name for algorithm in algorithms()})
        meant = f"{name}.default" if name.lower() in FAMILIES else name
        fix = suggestion(meant, names, "name a default or an algorithm, such as openmpi.default")
        raise InputError(f"unknown selector {name!r:.80}; {fix}")
    for parameter, value in parameters.items():
        taker = next((algorithm for algorithm in found if parameter in algorithm.parameters), found[0])
        taker.check_parameters({parameter: value})
    return Named(name, parameters)
