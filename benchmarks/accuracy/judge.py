"""Calibrating as a user does, and judging the platform on measurements that the command never saw."""

import contextlib
import io
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy.data import CELL, COLUMNS
from simcore import simulate
from simcore.arrays import Bools, Floats
from simcore.cases import run_cases
from simcore.network import Platform
from sweeper import cli
from sweeper.calibration.simulation import case_of
from sweeper.experiment.platforms import resolve_platform
from sweeper.inputs.measurements.records import Measured

SHARE = 0.3


def calibrated(*sources: Path | pd.DataFrame) -> Platform:
    """The platform that `collsweep calibrate` writes for these files, and for tables saved as CSV."""
    with tempfile.TemporaryDirectory() as name, contextlib.redirect_stdout(said := io.StringIO()):
        folder, files = Path(name), []
        for at, source in enumerate(sources):
            files.append(source if isinstance(source, Path) else folder / f"{at}.csv")
            if isinstance(source, pd.DataFrame):
                source.to_csv(files[-1], index=False)
        with contextlib.redirect_stderr(said):
            if cli.main(["calibrate", *map(str, files), "--out", str(folder / "fitted.yaml")]):
                raise RuntimeError(said.getvalue())
        return resolve_platform(folder / "fitted.yaml")


def seen(groups: pd.Series, seed: int) -> Bools:
    """Marks the rows of a seeded 30 % of the groups."""
    distinct = np.unique(groups)
    return np.isin(groups, np.random.default_rng(seed).permutation(distinct)[: round(SHARE * distinct.size)])


def predict(platform: Platform, rows: pd.DataFrame) -> pd.Series:
    """The time that a sweep gives each row that has an algorithm."""
    groups = [group for _, group in rows.groupby([name for name in COLUMNS if name not in ("size", "seconds")])]
    cases = [
        replace(case_of(Measured(*group[COLUMNS].astype(object).iloc[0]), platform), sizes=group["size"].tolist())
        for group in groups
    ]
    seconds = [outcome.seconds for outcomes in run_cases(cases, "fast") for outcome in outcomes]
    return pd.Series(seconds, np.concatenate([group.index for group in groups])).reindex(rows.index)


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
    for (seed, *cell), rivals in rows.groupby(["seed", *CELL]):
        default = rivals.algorithm.str.endswith(".default", na=False)
        if default.any() and len(rivals) >= 3:
            # Where the default runs the same schedule as a forced algorithm, the forced one's measurement counts.
            pick = rivals.loc[(rivals.predicted * (1 + 1e-6 * default)).idxmin()]
            best = rivals.seconds.min()
            cells.append((seed, *cell, pick.seconds / best, rivals.seconds[default].iloc[0] / best))
    return pd.DataFrame(cells, columns=["seed", *CELL, "pick", "default"])


def best_fixed(rows: pd.DataFrame) -> float:
    """The slowdown of one algorithm per collective, chosen with hindsight. The default stands in for a missing one."""
    times = rows.fillna({"algorithm": "other"}).pivot_table("seconds", CELL, "algorithm")
    default = next(name for name in times if name.endswith(".default"))
    times = times[times[default].notna() & (times.count(axis=1) >= 3)]
    total = 0.0
    for _, own in np.log(times.div(times.min(axis=1), axis=0)).groupby("collective"):
        total += min(
            own[name].fillna(own[default]).sum()
            for name in own
            if name != default and own[name].count() >= len(own) / 2
        )
    return float(np.exp(total / len(times)))


def errors(rows: pd.DataFrame) -> pd.Series:
    return (rows.predicted / rows.seconds - 1).abs()


def scatter(seconds: pd.Series) -> float:
    """The median error of taking each time from its ten neighbours, which is the noise that a fit has to face."""
    neighbours = pd.concat([seconds.shift(step) for step in range(-5, 6) if step], axis=1).median(axis=1)
    return float((neighbours / seconds - 1).abs().median())


def geometric_mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values).mean()))
