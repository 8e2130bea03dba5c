"""Tidy frames of timings, and any frame as CSV."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from simcore.status import Status
from sweeper.execution.group import WORKLOADS
from sweeper.experiment.axes import FIXED
from sweeper.results.reader import reason_texts
from sweeper.results.slices import valid_seconds

_VALUES = ("seconds", "status", "reason")


def timings_frame(groups: Mapping[str, xr.Dataset]) -> pd.DataFrame:
    """A row for each cell but the excluded. A coordinate that means nothing to a collective is missing in its rows."""
    frame = pd.concat([_frame(name, group) for name, group in groups.items()], ignore_index=True)
    first = [name for name in ("collective", *FIXED) if name in frame]
    return frame[[*first, *(name for name in frame if name not in (*first, *_VALUES)), *_VALUES]]


def _frame(name: str, group: xr.Dataset) -> pd.DataFrame:
    frame = group.drop_vars("time").assign(seconds=valid_seconds(group)).to_dataframe().reset_index()
    frame = frame[frame["status"] != Status.EXCLUDED]
    frame = frame.assign(
        status=np.array([status.text for status in Status])[frame["status"]],
        reason=np.array(reason_texts(group), dtype=object)[frame["reason"]],
        **({} if name == WORKLOADS else {"collective": name}),
    )
    # So whole numbers stay whole beside another collective's gaps.
    return frame.astype(dict.fromkeys(frame.select_dtypes("integer"), "Int64"))


def csv_text(frame: pd.DataFrame) -> str:
    texts = {name: frame[name].map(_inert) for name in frame.select_dtypes(exclude="number")}
    return str(frame.assign(**texts).to_csv(index=False, lineterminator="\n"))


def _inert(value: Any) -> Any:
    """A spreadsheet would run a name that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
