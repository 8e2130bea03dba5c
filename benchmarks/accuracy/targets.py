"""The table of targets, each beside what the nearest measured cell would give, and the figures behind it."""

import logging
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import pandas as pd

from benchmarks.accuracy import choices, plots
from benchmarks.accuracy.data import FULL_NODES
from benchmarks.accuracy.judge import errors, geometric_mean
from benchmarks.accuracy.machines import MACHINES, Trial, trial
from benchmarks.accuracy.output import Setup, print_table

_JUDGED = {"marenostrum": 1.03, "lumi": 1.04}  # with the target of two rounds
_ONE_ROUND, _LOSING, _LOSS = 1.05, 0.03, 1.1
_ERROR, _SHARED_ERROR = 0.1, 0.2


def targets(setup: Setup) -> None:
    with ProcessPoolExecutor(initializer=logging.disable, initargs=[logging.WARNING]) as pool:
        pending = {name: pool.map(partial(trial, setup.data, name), setup.seeds) for name in MACHINES}
        found = {name: Trial(*map(pd.concat, zip(*seeds, strict=True))) for name, seeds in pending.items()}
    print_table(["Measure", "Target", "collsweep", "", "Nearest measured cell"], _headline(found))
    header = ["Machine", "Measured", "Default", "Table", "Platform alone", "File", "Nearest cell", "Table, by seed"]
    print_table(header, _choices(found))
    print_table(["Machine", "Cells", "Median error", "9 in 10 within", "Nearest cell", "Stated", "Met"], _times(found))
    for name in _JUDGED:
        print_table(
            [MACHINES[name].title, "Table", "File", "Default", "Worst", "Median error"], _by_collective(found[name])
        )
        if setup.plots:
            plots.picks(
                found[name].times.dropna(subset="predicted"),
                found[name].one_round,
                setup.plots / f"accuracy-{name}.png",
            )
    for name in (name for name, machine in MACHINES.items() if machine.version):
        fixed = choices.best_fixed(MACHINES[name].load(setup.data))
        print(f"{MACHINES[name].title}: one algorithm for each collective, chosen with hindsight, takes {fixed:.2f}x.")
    print()


def _headline(found: Mapping[str, Trial]) -> Iterator[list[str]]:
    def line(measure: str, target: float, ours: float, nearest: float, form: str) -> list[str]:
        shown = [f"{value:.3f}x" if form == "x" else f"{100 * value:.1f} %" for value in (ours, nearest)]
        aim = f"{target}x" if form == "x" else f"{100 * target:.0f} %"
        return [measure, aim, shown[0], "met" if ours <= target else "missed", shown[1]]

    for name, two_rounds in _JUDGED.items():
        title, (_, one, two) = MACHINES[name].title, found[name]
        yield line(f"{title}, 30 % measured: choices on the other calls", _ONE_ROUND, *_means(one), "x")
        yield line(
            f"{title}: those over 10 % slower than the default",
            _LOSING,
            *(_losing(one, who) for who in ("table", "nearest")),
            "%",
        )
        yield line(f"{title}, 30 % measured in two rounds: choices on all calls", two_rounds, *_means(two), "x")
    both = pd.concat([found[name].times for name in _JUDGED])
    parts = {MACHINES[name].title: (_ERROR, found[name].times) for name in _JUDGED}
    parts["their cells with several ranks a node"] = _SHARED_ERROR, both[both.ranks_per_node > 1]
    parts["the full-node data"] = _SHARED_ERROR, pd.concat([found[name].times for name in FULL_NODES])
    for title, (target, rows) in parts.items():
        yield line(f"Median time error: {title}", target, errors(rows).median(), errors(rows, "nearest").median(), "%")


def _means(calls: pd.DataFrame) -> tuple[float, float]:
    return geometric_mean(calls.table), geometric_mean(calls.nearest)


def _losing(calls: pd.DataFrame, who: str) -> float:
    return float((calls[who] > _LOSS * calls.default).mean())


def _choices(found: Mapping[str, Trial]) -> Iterator[list[str]]:
    for name, machine in MACHINES.items():
        for rounds, calls in (
            zip(("at random", "in two rounds"), found[name][1:], strict=True) if machine.version else ()
        ):
            scores = (
                f"{geometric_mean(calls[who]):.3f}x, {100 * _losing(calls, who):.1f} %" if who in calls else ""
                for who in ("table", "platform alone", "file", "nearest")
            )
            seeds = calls.groupby("seed").table.agg(geometric_mean)
            yield [
                machine.title,
                rounds,
                f"{geometric_mean(calls.default):.2f}x",
                *scores,
                f"{seeds.min():.2f}x to {seeds.max():.2f}x",
            ]


def _times(found: Mapping[str, Trial]) -> Iterator[list[object]]:
    """The doubt that the platform stated for a cell is a mean on a logarithmic scale, and so is what it met."""
    for name, (rows, *_) in found.items():
        error, timed = errors(rows), rows.dropna(subset="predicted")
        ratio = timed.predicted / timed.seconds
        met = geometric_mean(ratio.where(ratio > 1, 1 / ratio)) - 1
        shares = error.quantile(0.9), errors(rows, "nearest").median(), geometric_mean(1 + timed.stated) - 1, met
        yield [
            MACHINES[name].title,
            len(timed),
            f"{100 * error.median():.1f} %",
            *(f"{100 * share:.0f} %" for share in shares),
        ]


def _by_collective(of: Trial) -> Iterator[list[str]]:
    error = errors(of.times).groupby(of.times.collective.to_numpy()).median()
    for name, calls in of.one_round.groupby("collective"):
        means = (f"{geometric_mean(calls[who]):.2f}x" for who in ("table", "file", "default"))
        yield [name, *means, f"{calls.table.max():.2f}x", f"{100 * error[name]:.0f} %"]
