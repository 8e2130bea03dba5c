"""The studies beside the targets. Each prints its tables."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks.accuracy import choices, data, judge, plots
from benchmarks.accuracy.judge import errors, geometric_mean
from benchmarks.accuracy.machines import MACHINES
from benchmarks.accuracy.output import Setup, print_table
from benchmarks.accuracy.targets import targets
from simcore import load_platform
from simcore.network import Platform
from simcore.prepared import prepare, rank_times
from simcore.units import format_size
from sweeper.calibration.simulation import case_of
from sweeper.inputs.measurements.records import Measured

_HEADER_BYTES = 16


def larger_jobs(setup: Setup) -> None:
    """The fit sees only a machine's small jobs, of one rank per node, as a sweep covers more than was measured."""
    lines = []
    for name, most in (("marenostrum", 32), ("lumi", 16)):
        rows = MACHINES[name].load(setup.data)
        fitted = judge.calibrated(rows[small := (rows.nodes * rows.ranks_per_node <= most).to_numpy()])
        table = choices.by_table(choices.selected(choices.swept(rows, fitted.settings), None))
        for layout, part in judge.others(rows, small, fitted).groupby(["nodes", "ranks_per_node"]):
            calls = choices.slowdowns(part, {"table": table})
            scores = (
                f"{score:.2f}x" for score in (*map(geometric_mean, (calls.table, calls.default)), calls.table.max())
            )
            shares = (f"{100 * share:.0f} %" for share in (errors(part).median(), part.stated.median()))
            lines.append([MACHINES[name].title, "{:,} x {}".format(*layout), len(calls), *scores, *shares])
    print_table(["Machine", "Layout", "Calls", "Table", "Default", "Worst", "Median error", "Stated"], lines)


def link_rate(setup: Setup) -> None:
    """Nothing is fitted. The measured time is the root's, so that is the one simulated."""
    rows = data.cloudlab(setup.data, "d710-1gbe.csv")
    cells = [Measured(*row) for row in rows[data.COLUMNS[:-1]].astype(object).to_numpy()]
    platforms = {
        "1 Gb/s": _switch(1e9, turns=True),
        "940 Mb/s": _switch(940e6, turns=True),
        "940 Mb/s, no exchange cost": _switch(940e6, turns=False),
    }
    for title, platform in platforms.items():
        lanes = [(lane, platform.protocol) for cell in cells for lane in prepare(case_of(cell, platform)) if lane]
        rows[title] = [times[0] for times in rank_times(lanes, "exact")] / rows.seconds - 1
    print_table(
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
            found.append(
                (judge.one_way(judge.calibrated(samples[fitted]).platform, rest.index.tolist()) / rest - 1).abs()
            )
        whole, error = judge.calibrated(samples).platform, pd.concat(found).median()
        switches, plain = _switches(whole), _switches(judge.calibrated(one_way).platform)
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
    print_table(["Machine", *header], lines)
    if setup.plots:
        plots.pingpong(curves, setup.plots / "accuracy-pingpong.png")


def _switches(platform: Platform) -> list[int]:
    """The table also has a row where sends stop being detached, which only makes up for their overheads."""
    protocol = platform.protocol
    other = protocol.detached_threshold if protocol.detached_threshold < protocol.eager_threshold else 0
    return [int(size) for size, _ in protocol.latency_factor.rows if size and not 0 <= size - other <= _HEADER_BYTES]


def stackhpc(setup: Setup) -> None:
    """Each step adds one thing that ping-pong cannot know, to show how much of the error it explains."""
    found = []
    for network in sorted(path for path in (setup.data / "stackhpc-defaults").iterdir() if path.is_dir()):
        rows, latency = data.stackhpc(network).assign(network=network.name), network / "osu_latency.txt"
        bare, allgather = judge.calibrated(latency), rows.collective == "allgather"
        steps = {
            "ping-pong only": (bare, rows.assign(algorithm="openmpi.default")),
            "and that release's algorithms": (bare, rows),
            "and allgather in the fit": (judge.calibrated(latency, rows[allgather]), rows[~allgather]),
        }
        found += [
            part.assign(step=step, predicted=judge.predict(fitted.platform, part))
            for step, (fitted, part) in steps.items()
        ]
    rows = pd.concat(found, ignore_index=True)
    rows["error"], rows["ratio"] = errors(rows), rows.predicted / rows.seconds
    for key in ("network", "collective"):
        medians = rows.pivot_table("error", key, "step", "median", margins=True, margins_name="all")[list(steps)]
        print_table([key.capitalize(), *steps], ([name, *map(_percent, row)] for name, row in medians.iterrows()))
    if setup.plots:
        plots.ratios(rows, setup.plots / "accuracy-stackhpc.png")


def _percent(share: float) -> str:
    return "fitted" if np.isnan(share) else f"{share:.0%}"


STUDIES: dict[str, Callable[[Setup], None]] = {
    "targets": targets,
    "larger-jobs": larger_jobs,
    "cloudlab-1gbe": link_rate,
    "pingpong": pingpong,
    "stackhpc": stackhpc,
}
