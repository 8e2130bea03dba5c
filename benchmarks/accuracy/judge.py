"""Calibrating as a user does, and judging the platform's times on measurements that the fit never saw."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy.data import CALL, CELL, COLUMNS, SERIES
from simcore import simulate
from simcore.arrays import Bools, Floats
from simcore.cases import run_cases
from simcore.network import Platform
from simcore.prepared import prepare, rank_times
from sweeper import calibrate
from sweeper.calibration.simulation import case_of
from sweeper.inputs.fit_record import FitRecord
from sweeper.inputs.measurements.records import Measured
from sweeper.reporting.fit import FittedPlatform

SHARE = 0.3


@contextmanager
def as_files(*sources: Path | pd.DataFrame) -> Iterator[list[Path]]:
    """Tables are saved as CSV."""
    with tempfile.TemporaryDirectory() as folder:
        files = [source if isinstance(source, Path) else Path(folder, f"{at}.csv") for at, source in enumerate(sources)]
        for source, file in zip(sources, files, strict=True):
            if isinstance(source, pd.DataFrame):
                (source.dropna(subset="algorithm")[COLUMNS] if "algorithm" in source else source).to_csv(
                    file, index=False
                )
        yield files


def calibrated(*sources: Path | pd.DataFrame) -> FittedPlatform:
    """A poor fit is judged like any other."""
    with as_files(*sources) as files:
        return calibrate(files, force=True)


def seen(groups: pd.Series, seed: int) -> Bools:
    """Marks the rows of a seeded 30 % of the groups."""
    distinct = np.unique(groups)
    return np.isin(groups, np.random.default_rng(seed).permutation(distinct)[: round(SHARE * distinct.size)])


def seen_calls(rows: pd.DataFrame, seed: int) -> Bools:
    """All algorithms of a call fall on one side."""
    return seen(rows.groupby(CELL).ngroup(), seed)


def predict(platform: Platform, rows: pd.DataFrame) -> pd.Series:
    """For each row that has an algorithm, the time that a sweep gives it, or the simulated mean over its ranks."""
    predicted = pd.Series(np.nan, rows.index)
    for (*series, element_bytes, over_ranks), group in rows.groupby([*SERIES, "element_bytes", "over_ranks"]):
        collective, label, nodes, ranks_per_node = series
        cell = Measured(collective, label, int(nodes), int(ranks_per_node), 0, 1, int(element_bytes))
        case = replace(case_of(cell, platform), sizes=group["size"].tolist())
        if over_ranks == "mean":
            lanes = [(prepared, platform.protocol) for prepared in prepare(case) if prepared]
            predicted[group.index] = [ends.mean() for ends in rank_times(lanes)]
        else:
            predicted[group.index] = [outcome.seconds for outcome in run_cases([case], "fast")[0]]
    return predicted


def nearest_times(measured: pd.DataFrame, rows: pd.DataFrame) -> pd.Series:
    """The baseline: the algorithm's times on its nearest measured layout, on a logarithmic line between its sizes."""
    predicted, known = pd.Series(np.nan, rows.index), dict(list(measured.groupby(["collective", "algorithm"])))
    for (collective, label, *layout), group in rows.groupby(SERIES):
        if (same := known.get((collective, label))) is not None:
            apart = np.abs(np.log(same[["nodes", "ranks_per_node"]] / layout)).sum(axis=1)
            times = np.log(same[apart == apart.min()].groupby("size").seconds.median())
            predicted[group.index] = np.exp(np.interp(np.log1p(group["size"]), np.log1p(times.index), times))
    return predicted


def one_way(platform: Platform, sizes: Sequence[int]) -> Floats:
    """The time of one blocking send between two nodes."""
    return simulate(platform, "bcast", "simgrid.binomial_tree", platform.hosts[:2], sizes, element_bytes=1)


def others(rows: pd.DataFrame, seen: Bools, fitted: FittedPlatform) -> pd.DataFrame:
    """The rows that were not `seen`, with the `predicted` time, its `stated` error, and the `nearest` measured time."""
    rest, record = rows[~seen], FitRecord.parse(fitted.settings["fit"])
    stated = [record.doubt(*call).error for call in rest[CALL].itertuples(index=False)]
    return rest.assign(predicted=predict(fitted.platform, rest), stated=stated, nearest=nearest_times(rows[seen], rest))


def errors(rows: pd.DataFrame, column: str = "predicted") -> pd.Series:
    return (rows[column] / rows.seconds - 1).abs()


def noise(seconds: pd.Series) -> float:
    """The median error of predicting each time from its ten neighbours."""
    neighbours = pd.concat([seconds.shift(step) for step in range(-5, 6) if step], axis=1).median(axis=1)
    return float((neighbours / seconds - 1).abs().median())


def geometric_mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values).mean()))
