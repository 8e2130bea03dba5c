"""What `collsweep run` prints of its result."""

import logging
import shlex
from functools import partial
from pathlib import Path

from sweeper.execution.timing import time_cells
from sweeper.reporting.text.layout import paragraphs
from sweeper.reporting.text.replays import workloads_text
from sweeper.reporting.text.tables import scored, selections_text
from sweeper.results.reader import open_result
from sweeper.selection.curves import curves_of
from sweeper.selection.local_work import local_work_notes
from sweeper.selection.tables import places, selections

log = logging.getLogger(__name__)

_MOST_PLACES = 32  # A grid of settings can have thousands, each with its own table.
_MOST_LINES = 300


def overview(folder: Path, cache: Path) -> str:
    """The tables or, if those would fill many screens, a line for each. Then the workloads."""
    result, timer, parts = open_result(folder), partial(time_cells, cache=cache), []
    if result.collectives:
        curves = curves_of(result)
        if len(swept := places(curves)) > _MOST_PLACES:
            curves = swept[0][1]
            log.info("Showing the first of %s platforms and settings; `collsweep select` shows all.", f"{len(swept):,}")
        tables = selections(curves, timer=timer)
        if (text := selections_text(tables)).count("\n") > _MOST_LINES:
            command = f"For the rules, run `collsweep select {shlex.quote(str(folder))}`."
            text = paragraphs([*map(scored, tables), command]) + "\n"
        parts.append(text)
        for note in local_work_notes(result, timer):
            log.warning("%s", note)
    if result.workloads is not None:
        parts.append(workloads_text(result.workloads))
    return "\n".join(parts)
