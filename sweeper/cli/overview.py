"""What `run` prints of its result."""

from functools import partial
from pathlib import Path

from sweeper.cli.terminal import note

_PLACES_SHOWN = 32  # A grid of settings can have thousands, each with its own table.


def print_overview(folder: Path, cache: Path) -> None:
    from sweeper.execution.timing import time_cells
    from sweeper.reporting.text.replays import workloads_text
    from sweeper.reporting.text.tables import overview_text
    from sweeper.results import open_result
    from sweeper.results.local_work import local_work_notes
    from sweeper.selection.curves import curves_of
    from sweeper.selection.places import places, selections

    result = open_result(folder)
    if result.collectives:
        curves = curves_of(result)
        swept = places(curves)
        many = len(swept) > _PLACES_SHOWN
        tables = selections(swept[0][1] if many else curves, retimer=partial(time_cells, cache=cache))
        print(overview_text(tables, folder), end="", flush=True)
        if many:
            note(
                f"That is for the first of {len(swept):,} platforms and settings; `collsweep select` shows the others."
            )
        for text in local_work_notes(result):
            note(text)
    if result.workloads is not None:
        print("\n" * bool(result.collectives) + workloads_text(result.workloads), end="")
