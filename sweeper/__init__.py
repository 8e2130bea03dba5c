"""Sweeps of the simulator: `run` takes an experiment and returns its timings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sweeper.api.run import run
    from sweeper.experiment.platforms import resolve_platform
    from sweeper.reporting.plots import plot

__all__ = ["plot", "resolve_platform", "run"]
_HOMES = {
    "plot": "sweeper.reporting.plots",
    "resolve_platform": "sweeper.experiment.platforms",
    "run": "sweeper.api.run",
}


def __getattr__(name: str) -> Any:
    # Workers and `collsweep --help` import this package too, and need none of these.
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
