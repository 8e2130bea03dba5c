"""A flow-level simulator of MPI collectives, in NumPy alone."""

from simcore.algorithms.call import nested
from simcore.api import explain, messages, simulate
from simcore.errors import InputError, NotApplicable
from simcore.network import load_platform
from simcore.schedule import Lookup
from simcore.traces.replays import replay

__all__ = [
    "InputError",
    "Lookup",
    "NotApplicable",
    "explain",
    "load_platform",
    "messages",
    "nested",
    "replay",
    "simulate",
]
