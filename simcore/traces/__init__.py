"""SimGrid's time-independent traces: read, compiled to a schedule and replayed."""

from simcore.traces.files import TraceFile, read_files
from simcore.traces.replays import Replay, ReplayCase, estimate_replays, named_selector, place_ranks, run_replays
from simcore.traces.trace import Trace, parse_trace, read_trace

__all__ = [
    "Replay",
    "ReplayCase",
    "Trace",
    "TraceFile",
    "estimate_replays",
    "named_selector",
    "parse_trace",
    "place_ranks",
    "read_files",
    "read_trace",
    "run_replays",
]
