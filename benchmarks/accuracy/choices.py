"""Making a table as a user does, in one round or in two, and judging its choices by the measured times."""

import tempfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import sweeper
from benchmarks.accuracy import judge
from benchmarks.accuracy.data import CALL, CELL
from simcore.arrays import Bools
from simcore.labels import Label
from sweeper.calibration.second_round import calls_of
from sweeper.reporting.selection_table import SelectionTable

FIRST_ROUND = 2 / 3  # of the calls that are measured in all
_AXES = {"algorithms": "algorithm", "sizes": "size", "element_bytes": "element_bytes"}

Chooser = Callable[[str, int, int, int], str | None]
"""From a collective, nodes, ranks per node and a size to an algorithm. None is the default."""


def swept(rows: pd.DataFrame, settings: Mapping[str, Any]) -> xr.DataTree:
    """Each measured job, with the algorithms and the sizes that were measured on it."""
    grids = [
        {"collectives": collective, "nodes": int(nodes), "ranks_per_node": int(ranks_per_node)}
        | {key: job[column].dropna().unique().tolist() for key, column in _AXES.items()}
        for (collective, nodes, ranks_per_node), job in rows.groupby(CALL[:3])
    ]
    with tempfile.TemporaryDirectory() as folder:
        config = {"name": "accuracy", "platforms": [settings], "grids": grids, "cluster": "serial"}
        return sweeper.run(config, out=folder, cache=None)


def selected(tree: xr.DataTree, version: str | None, measured: pd.DataFrame | None = None) -> SelectionTable:
    """For a library's release with both promises, which the benchmarks keep. Without one, any rule is allowed.

    No audit is needed to judge the swept calls.
    """
    with judge.as_files(*([] if measured is None else [measured])) as files:
        safe: dict[str, Any] = {"library_version": version, "commutative": True, "uniform_types": True}
        return sweeper.select(tree, measured=files, audit=False, cache=None, **safe if version else {"library": "any"})


def by_table(table: SelectionTable) -> Chooser:
    tables = {
        curve.ranks_per_node: selection.table
        for selection in table.selections
        for grid in selection.grids.values()
        for curve in grid.curves
    }
    return lambda collective, nodes, per_node, size: tables[per_node].label(collective, nodes * per_node, size)


def by_nearest(measured: pd.DataFrame) -> Chooser:
    """The baseline: the winner of the nearest measured call of the collective, on logarithmic axes."""
    named = measured.dropna(subset="algorithm")
    winners = named.loc[named.groupby(CELL).seconds.idxmin()]

    def choose(collective: str, *call: int) -> str | None:
        same = winners[winners.collective == collective]
        apart = np.abs(np.log1p(same[CALL[1:]]) - np.log1p(call)).sum(axis=1)
        return same.algorithm[apart.idxmin()] if len(same) else None

    return choose


def slowdowns(rows: pd.DataFrame, choosers: Mapping[str, Chooser]) -> pd.DataFrame:
    """For each call with the default and two others, each choice's and the default's time over the best measured.

    A choice that was not measured there cannot be judged, and counts as the default.
    """
    calls = []
    for (run, *call), candidates in rows.groupby(CELL):
        times = candidates.set_index("algorithm").seconds / candidates.seconds.min()
        default = next((times[label] for label in times.index.dropna() if Label(label).is_default), None)
        if default and len(times) >= 3:
            chosen = (choose(call[0], *map(int, call[1:])) for choose in choosers.values())
            calls.append((run, *call, default, *(times.get(label or "", default) for label in chosen)))
    return pd.DataFrame(calls, columns=[*CELL, "default", *choosers])


def first_round(rows: pd.DataFrame, seed: int) -> Bools:
    """Of each collective and layout the largest size, and then a seeded sample of the others."""
    calls = rows[CALL].drop_duplicates().sample(frac=1, random_state=seed)
    smaller = calls["size"] < calls.groupby(CALL[:3])["size"].transform("max")
    chosen = calls.iloc[smaller.to_numpy().argsort(kind="stable")[: round(FIRST_ROUND * judge.SHARE * len(calls))]]
    return _among(rows, set(chosen.itertuples(index=False, name=None)))


def second_round(rows: pd.DataFrame, first: Bools, table: SelectionTable) -> Bools:
    """The first round's calls, and those that `calibrate --plan` would run next, up to the share of all."""
    taken = dict.fromkeys(rows[first][CALL].itertuples(index=False, name=None))
    taken |= dict.fromkeys(call[:4] for call in calls_of(table.selections))
    return _among(rows, set(list(taken)[: round(judge.SHARE * len(rows[CALL].drop_duplicates()))]))


def _among(rows: pd.DataFrame, calls: set[tuple[Any, ...]]) -> Bools:
    return np.asarray(pd.MultiIndex.from_frame(rows[CALL]).isin(calls))


def best_fixed(rows: pd.DataFrame) -> float:
    """The slowdown of one algorithm per collective, chosen with hindsight. The default stands in for a missing one."""
    times = rows.fillna({"algorithm": "other"}).pivot_table("seconds", CELL, "algorithm")
    default = next(name for name in times if name.endswith(".default"))
    times = times[times[default].notna() & (times.count(axis=1) >= 3)]
    total = 0.0
    for _, logs in np.log(times.div(times.min(axis=1), axis=0)).groupby("collective"):
        total += min(
            logs[name].fillna(logs[default]).sum()
            for name in logs
            if name != default and logs[name].count() >= len(logs) / 2
        )
    return float(np.exp(total / len(times)))
