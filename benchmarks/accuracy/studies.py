"""One study for each data set. Each prints its tables."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.accuracy import data, judge, plots
from benchmarks.accuracy.judge import errors, geometric_mean
from simcore import load_platform
from simcore.network import Platform
from simcore.prepared import prepare, rank_times
from simcore.units import format_size
from sweeper.calibration.simulation import case_of
from sweeper.inputs.measurements.records import Measured

_SCORES = ("Calls", "Our pick", "Default", "Worst pick", "Worst default", "Median error", "9 in 10 within")


class Setup(NamedTuple):
    data: Path
    seeds: range
    plots: Path | None


def picks(name: str, load: Callable[[Path], pd.DataFrame], setup: Setup) -> None:
    measured = load(setup.data)
    rows = pd.concat([judge.held_out(measured, seed) for seed in setup.seeds], ignore_index=True)
    cells = judge.slowdowns(rows)
    for key in ("seed", "collective"):
        lines = [[value, *_scores(part)] for value, part in rows.groupby(key)]
        _table([key.capitalize(), *_SCORES], [*lines, ["all", *_scores(rows)]])
    gains, losses = (cells.default > 1.1 * cells.pick).mean(), (cells.pick > 1.1 * cells.default).mean()
    print(f"Against the default, our pick gains over 10 % in {gains:.1%} of the calls and loses it in {losses:.1%}.")
    print(f"The best fixed algorithm in hindsight: {judge.best_fixed(measured):.2f}x\n")
    if setup.plots:
        plots.picks(rows.dropna(subset="predicted"), cells, setup.plots / f"accuracy-{name}.png")


def larger_jobs(setup: Setup) -> None:
    """The fit sees only a machine's small jobs, of one rank per node, as a sweep covers more than was measured."""
    lines = []
    for machine, load, most in (("marenostrum", data.marenostrum, 32), ("lumi", data.lumi, 16)):
        rows = load(setup.data)
        judged = judge.others(rows, (rows.nodes * rows.ranks_per_node <= most).to_numpy()).assign(seed=0)
        layouts = judged.groupby(["nodes", "ranks_per_node"])
        lines += [[machine, f"{most} at most", *layout, *_scores(part)] for layout, part in layouts]
    _table(["Machine", "Nodes fitted", "Nodes", "Ranks per node", *_SCORES], lines)


def _scores(rows: pd.DataFrame) -> list[object]:
    cells, error = judge.slowdowns(rows), errors(rows)
    slowdowns = (f"{summary(cells[who]):.2f}x" for summary in (geometric_mean, max) for who in ("pick", "default"))
    return [len(cells), *slowdowns, f"{error.median():.1%}", f"{error.quantile(0.9):.0%}"]


def link_rate(setup: Setup) -> None:
    """Nothing is fitted. The measured time is the root's, so that is the one simulated."""
    rows = data.cloudlab(setup.data, "d710-1gbe.csv")
    cells = [Measured(*row) for row in rows[data.COLUMNS].astype(object).to_numpy()]
    platforms = {
        "1 Gb/s": _switch(1e9, turns=True),
        "940 Mb/s": _switch(940e6, turns=True),
        "940 Mb/s, no exchange cost": _switch(940e6, turns=False),
    }
    for title, platform in platforms.items():
        lanes = [(lane, platform.protocol) for cell in cells for lane in prepare(case_of(cell, platform)) if lane]
        rows[title] = [times[0] for times in rank_times(lanes, "exact")] / rows.seconds - 1
    _table(
        ["Collective", "Algorithm", "Measured", *platforms],
        (
            [cell.collective, cell.algorithm, f"{cell.seconds:.1f} s", *(f"{error:+.1%}" for error in shares)]
            for cell, shares in zip(cells, rows[list(platforms)].to_numpy(), strict=True)
        ),
    )


def _switch(bits_per_second: float, turns: bool) -> Platform:
    """An exchange whose messages take `turns` lasts one transfer longer. At 1 GiB the latency does not matter."""
    links = {"topology": "crossbar", "nodes": 8, "bandwidth": bits_per_second / 8, "latency": "25us"}
    return load_platform(links | {"protocol": {"exchange_per_byte": 8 / bits_per_second if turns else 0}})


def pingpong(setup: Setup) -> None:
    """The time of a size is the median of its samples."""
    lines, curves = [], {}
    for machine in ("taurus", "stampede"):
        samples = data.pingpong(setup.data, machine)
        one_way = pd.DataFrame({"size": samples["size"], "seconds": (samples.send_us + samples.recv_us) / 2e6})
        medians = one_way.groupby("size").seconds.median()
        found = []
        for seed in setup.seeds:
            fitted = judge.seen(samples["size"], seed)
            rest = medians.drop(samples["size"][fitted].unique())
            found.append((judge.one_way(judge.calibrated(samples[fitted]), rest.index.tolist()) / rest - 1).abs())
        whole, error = judge.calibrated(samples), pd.concat(found).median()
        switches, plain = _switches(whole), _switches(judge.calibrated(one_way))
        by_seed = ", ".join(f"{shares.median():.1%}" for shares in found)
        threshold = format_size(whole.protocol.eager_threshold)
        lines.append(
            [
                machine,
                f"{error:.1%}",
                by_seed,
                f"{judge.noise(medians):.1%}",
                threshold,
                *(", ".join(map(format_size, sizes)) for sizes in (switches, plain)),
            ]
        )
        curves[machine] = medians, judge.one_way(whole, medians.index.tolist()), switches
    header = ["Median error", "By seed", "Noise", "Eager threshold", "Switches", "From one-way times alone"]
    _table(["Machine", *header], lines)
    if setup.plots:
        plots.pingpong(curves, setup.plots / "accuracy-pingpong.png")


def _switches(platform: Platform) -> list[int]:
    return [int(size) for size, _ in platform.protocol.latency_factor.rows if size]


def stackhpc(setup: Setup) -> None:
    """Each step adds one thing that ping-pong cannot know, to show how much of the error it explains."""
    found = []
    for network in sorted(path for path in (setup.data / "stackhpc-defaults").iterdir() if path.is_dir()):
        rows, latency = data.stackhpc(network).assign(network=network.name), network / "osu_latency.txt"
        bare, allgather = judge.calibrated(latency), rows.collective == "allgather"
        steps = {
            "ping-pong only": (bare, rows.assign(algorithm="openmpi.default")),
            "and that release's algorithms": (bare, rows),
            "and allgather in the fit": (judge.calibrated(latency, rows[allgather][data.COLUMNS]), rows[~allgather]),
        }
        found += [
            part.assign(step=step, predicted=judge.predict(platform, part)) for step, (platform, part) in steps.items()
        ]
    rows = pd.concat(found, ignore_index=True)
    rows["error"], rows["ratio"] = errors(rows), rows.predicted / rows.seconds
    for key in ("network", "collective"):
        medians = rows.pivot_table("error", key, "step", "median", margins=True, margins_name="all")[list(steps)]
        _table([key.capitalize(), *steps], ([name, *map(_percent, row)] for name, row in medians.iterrows()))
    if setup.plots:
        plots.ratios(rows, setup.plots / "accuracy-stackhpc.png")


def _percent(share: float) -> str:
    return "fitted" if np.isnan(share) else f"{share:.0%}"


def _table(header: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    for line in (header, ["---"] * len(header), *lines):
        print(f"| {' | '.join(map(str, line))} |")
    print(flush=True)


STUDIES: dict[str, Callable[[Setup], None]] = {
    "marenostrum": partial(picks, "marenostrum", data.marenostrum),
    "lumi": partial(picks, "lumi", data.lumi),
    "cloudlab-10gbe": partial(picks, "cloudlab-10gbe", partial(data.cloudlab, name="c220g5-10gbe.csv")),
    "larger-jobs": larger_jobs,
    "cloudlab-1gbe": link_rate,
    "pingpong": pingpong,
    "stackhpc": stackhpc,
}
