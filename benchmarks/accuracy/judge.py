"""Calibrating as a user does, and judging the platform on measurements that the fit never saw."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy.data import CELL, COLUMNS
from simcore import simulate
from simcore.arrays import Bools, Floats
from simcore.network import Platform
from sweeper import calibrate

SHARE = 0.3


def calibrated(*sources: Path | pd.DataFrame) -> Platform:
    """The platform that is fitted to these files, and to tables saved as CSV."""
    with tempfile.TemporaryDirectory() as folder:
        files = [source if isinstance(source, Path) else Path(folder, f"{at}.csv") for at, source in enumerate(sources)]
        for source, file in zip(sources, files, strict=True):
            if isinstance(source, pd.DataFrame):
                source.to_csv(file, index=False)
        return calibrate(files).platform


def seen(groups: pd.Series, seed: int) -> Bools:
    """Marks the rows of a seeded 30 % of the groups."""
    distinct = np.unique(groups)
    return np.isin(groups, np.random.default_rng(seed).permutation(distinct)[: round(SHARE * distinct.size)])


def predict(platform: Platform, rows: pd.DataFrame) -> pd.Series:
    """The time that a sweep gives each row that has an algorithm."""
    predicted = pd.Series(np.nan, rows.index)
    calls = rows.groupby(["collective", "algorithm", "nodes", "ranks_per_node", "element_bytes"])
    for (collective, label, nodes, ranks_per_node, element_bytes), group in calls:
        hosts = np.repeat(platform.hosts[:nodes], ranks_per_node).tolist()
        options = {"element_bytes": int(element_bytes), "accuracy": "fast"}
        predicted[group.index] = simulate(platform, collective, label, hosts, group["size"].tolist(), **options)
    return predicted


def one_way(platform: Platform, sizes: Sequence[int]) -> Floats:
    """The time of one blocking send between two nodes."""
    return simulate(platform, "bcast", "simgrid.binomial_tree", platform.hosts[:2], sizes, element_bytes=1)


def held_out(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The rows outside a seeded share of the cells. All algorithms of a cell fall on one side."""
    return others(rows, seen(rows.groupby(CELL).ngroup(), seed)).assign(seed=seed)


def others(rows: pd.DataFrame, fitted: Bools) -> pd.DataFrame:
    """The rows that are not `fitted`, with the time `predicted` from those that are."""
    platform = calibrated(rows[fitted].dropna(subset="algorithm")[COLUMNS])
    return rows[~fitted].assign(predicted=lambda rest: predict(platform, rest))


def slowdowns(rows: pd.DataFrame) -> pd.DataFrame:
    """For each cell with the default and two others, our pick's and the default's time over the best measured."""
    cells = []
    for (seed, *cell), candidates in rows.groupby(["seed", *CELL]):
        default = candidates.algorithm.str.endswith(".default", na=False)
        if default.any() and len(candidates) >= 3:
            # Where the default runs the same schedule as a forced algorithm, the forced one's measurement counts.
            pick = candidates.loc[(candidates.predicted * (1 + 1e-6 * default)).idxmin()]
            best = candidates.seconds.min()
            cells.append((seed, *cell, pick.seconds / best, candidates.seconds[default].iloc[0] / best))
    return pd.DataFrame(cells, columns=["seed", *CELL, "pick", "default"])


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


def errors(rows: pd.DataFrame) -> pd.Series:
    return (rows.predicted / rows.seconds - 1).abs()


def noise(seconds: pd.Series) -> float:
    """The median error of predicting each time from its ten neighbours."""
    neighbours = pd.concat([seconds.shift(step) for step in range(-5, 6) if step], axis=1).median(axis=1)
    return float((neighbours / seconds - 1).abs().median())


def geometric_mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values).mean()))
