"""The flow-level engine, and its only entry. `graph` builds dependency graphs, and `solver` times them
by events. `rounds` times large schedules without either.

Sweeps use a `Timer`, fits a `Compiler` and a `Batch`, traces `run_programs`, and explanations `record`.
"""

from simcore.engine.batch import Batch
from simcore.engine.bounds import schedule_bounds
from simcore.engine.costs import ENVELOPE_BYTES
from simcore.engine.effort import Effort, effort_for
from simcore.engine.graph.compiler import Compiled, Compiler, Options
from simcore.engine.prices import Cost, Prices, tally
from simcore.engine.programs import ProgramLane, Traits, Window, run_program, run_programs
from simcore.engine.reach import Reach
from simcore.engine.recording import Spans, Timeline, Transfers, compile_in_full, record
from simcore.engine.timed import Timed
from simcore.engine.timing import Timer

__all__ = [
    "ENVELOPE_BYTES",
    "Batch",
    "Compiled",
    "Compiler",
    "Cost",
    "Effort",
    "Options",
    "Prices",
    "ProgramLane",
    "Reach",
    "Spans",
    "Timed",
    "Timeline",
    "Timer",
    "Traits",
    "Transfers",
    "Window",
    "compile_in_full",
    "effort_for",
    "record",
    "run_program",
    "run_programs",
    "schedule_bounds",
    "tally",
]
