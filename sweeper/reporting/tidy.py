"""Timings as tidy CSV: a line for each cell, and a column for each coordinate."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from simcore.status import Status
from sweeper.execution.group import WORKLOADS
from sweeper.experiment.axes import FIXED
from sweeper.reporting.panels import valid_seconds
from sweeper.results import reason_texts
from sweeper.selection.records import inert

_VALUES = ("seconds", "status", "reason")


def timings_csv(groups: Mapping[str, xr.Dataset]) -> str:
    """Without the excluded cells. A coordinate that means nothing to a collective is empty in its lines."""
    frame = pd.concat([_frame(name, group) for name, group in groups.items()])
    first = [name for name in ("collective", *FIXED) if name in frame]
    further = [name for name in frame if name not in (*first, *_VALUES)]
    return str(frame[[*first, *further, *_VALUES]].to_csv(index=False, lineterminator="\n"))


def _frame(name: str, group: xr.Dataset) -> pd.DataFrame:
    frame = group.drop_vars("time").assign(seconds=valid_seconds(group)).to_dataframe().reset_index()
    frame = frame[frame["status"] != Status.EXCLUDED]
    frame = frame.assign(
        status=np.array([status.text for status in Status])[frame["status"]],
        reason=np.array(reason_texts(group), dtype=object)[frame["reason"]],
        **({} if name == WORKLOADS else {"collective": name}),
    )
    # As objects, whole numbers stay whole beside another collective's gaps.
    return frame.astype(object).apply(lambda column: pd.Series([*map(inert, column)], dtype=object))
