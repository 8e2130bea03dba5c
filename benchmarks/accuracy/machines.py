"""One seed's trial on one machine's measurements."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import xarray as xr

from benchmarks.accuracy import choices, data, judge


class Machine(NamedTuple):
    title: str
    load: Callable[[Path], pd.DataFrame]
    version: str | None = None  # of its library, if there are algorithms to choose among


MACHINES = {
    "marenostrum": Machine("MareNostrum 5", data.marenostrum, "4.1"),
    "lumi": Machine("LUMI", data.lumi, "4.0"),
    "cloudlab": Machine("CloudLab", partial(data.cloudlab, name="c220g5-10gbe.csv"), "5.0"),
    **{name: Machine(name, partial(data.full_nodes, name=name)) for name in data.FULL_NODES},
}


class Trial(NamedTuple):
    times: pd.DataFrame  # of the cells that the fit has not seen
    one_round: pd.DataFrame  # the slowdowns on those calls
    two_rounds: pd.DataFrame  # the slowdowns on all calls


def trial(folder: Path, name: str, seed: int) -> Trial:
    _, load, version = MACHINES[name]
    rows = load(folder)
    fitted = judge.calibrated(rows[seen := judge.seen_calls(rows, seed)])
    times = judge.others(rows, seen, fitted).assign(seed=seed)
    if not version:
        return Trial(times, pd.DataFrame(), pd.DataFrame())
    tree = choices.swept(rows, fitted.settings)
    alone = {"platform alone": choices.by_table(choices.selected(tree, None))}
    one_round = choices.slowdowns(rows[~seen], _choosers(tree, version, rows[seen]) | alone)
    first = rows[begun := choices.first_round(rows, seed)]
    table = choices.selected(choices.swept(rows, judge.calibrated(first).settings), None, first)
    measured = rows[choices.second_round(rows, begun, table)]
    tree = choices.swept(rows, judge.calibrated(measured).settings)
    two_rounds = choices.slowdowns(rows, _choosers(tree, version, measured))
    return Trial(times, one_round.assign(seed=seed), two_rounds.assign(seed=seed))


def _choosers(tree: xr.DataTree, version: str, measured: pd.DataFrame) -> dict[str, choices.Chooser]:
    return {
        "table": choices.by_table(choices.selected(tree, None, measured)),
        "file": choices.by_table(choices.selected(tree, version, measured)),
        "nearest": choices.by_nearest(measured),
    }
