"""From measurements to a fitted platform, with its error on those that the fit had not seen."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from simcore.arrays import Bools, Floats
from simcore.errors import InputError
from simcore.network import Platform, Protocol, with_settings
from simcore.units import format_bandwidth, format_time
from sweeper.calibration import pingpong
from sweeper.calibration.curve import Curve
from sweeper.calibration.fit import Fit, fit
from sweeper.calibration.model import Model
from sweeper.calibration.simulation import Cells, affordable
from sweeper.experiment.platforms import read_platform
from sweeper.inputs.measurements.records import Measured, Measurements, Sample, disagreement, merged
from sweeper.inputs.wording import count

log = logging.getLogger(__name__)

SWITCH_NODES = 1 << 18  # More than any machine has.
BETWEEN, WITHIN, COLLECTIVES = "ping-pong between nodes", "ping-pong within a node", "collectives"
_HELD_OUT = 4  # One in so many.
_POOR, _USELESS = 0.3, 2.0  # a median error, and a median factor between fit and measurement
# Wide of any network, in seconds and bytes per second. Beyond them, the times are in another unit.
_LATENCIES, _BANDWIDTHS = (1e-9, 0.1), (1e5, 1e14)
_LEAST_NETWORK_LATENCY = 0.4e-6  # The fastest networks take about twice as long.


@dataclass(frozen=True, eq=False)
class Comparison:
    """One kind of measurement beside the fit. `unseen` is what an earlier fit predicted for those `held_out`."""

    title: str
    sizes: Floats
    measured: Floats
    fitted: Floats
    held_out: Bools
    unseen: Floats
    curve: Curve | None = None  # of ping-pong
    rows: Sequence[Measured] = ()  # of collectives

    @property
    def errors(self) -> Floats:
        return np.abs(self.fitted / self.measured - 1)

    @property
    def held_out_errors(self) -> Floats:
        return np.abs(self.unseen / self.measured[self.held_out] - 1)


@dataclass(frozen=True, eq=False)
class Calibration:
    platform: Platform  # Its links are fitted, but its protocol is still the base's.
    protocol: Protocol
    fitted: frozenset[str]  # The keys that the data determines.
    comparisons: list[Comparison]
    kept: frozenset[str]  # The keys of a base's links, whose fit is in their factors.


def calibrate(found: Measurements, base: Platform | None = None, seed: int = 0) -> Calibration:
    """Without a `base`, the machine is taken as one switch. Data that cannot be of one machine is an error."""
    _check_one_machine(found)
    rows, comparisons, curves = merged(found.collectives), [], []
    gap, bandwidth = _stream(found.streamed)
    for title, samples, nodes in ((BETWEEN, found.between_nodes, 2), (WITHIN, found.within_node, 1)):
        timings = pingpong.summarise(samples)
        if timings.is_complete():
            comparisons.append(_fit_pingpong(title, timings, bandwidth if nodes == 2 else None))
            curves.append(comparisons[-1].curve)
        else:
            if samples:
                log.warning(
                    "Warning: %s does not reach from where latency is most of the time to where bandwidth is, so "
                    "it has no curve of its own. Each size is fitted as a collective of one message.",
                    title,
                )
            cell = ("bcast", "openmpi.basic_linear", nodes, 2 // nodes)
            points = zip(timings.sizes, timings.seconds, strict=True)
            rows += [Measured(*cell, max(int(size), 1), time, 1) for size, time in points]
            curves.append(None)
    _check_units(curves)
    platform = _starting_platform(base, rows)
    prepared = affordable(rows, platform, seed)
    if not (prepared or comparisons or bandwidth):
        raise InputError("no measurement is left to fit; `collsweep calibrate --plan` prints runs that give some")
    crosses, shares = any(row.nodes > 1 for row in prepared), any(row.ranks_per_node > 1 for row in prepared)
    gap = gap or (curves[0].send_overhead if curves[0] else None)
    model = Model(platform, curves[0], curves[1], gap, bandwidth, crosses, shares)
    result = Fit(model.start(), frozenset())
    if prepared:
        log.info("Fitting %s through the simulator.", count(len(prepared), "cell"))
        result, comparison = _fit_collectives(Cells(model, prepared))
        comparisons.append(comparison)
    fitted = _fitted_keys(model, result)
    _check_units(model.curves(result.values))
    _check_errors(comparisons)
    model = model.with_natural_links(result.values, network=base is None)
    links = model.links(result.values) | ({} if base else {"nodes": max(SWITCH_NODES, len(platform.hosts))})
    kept = frozenset(("latency", "bandwidth") if base else ())
    return Calibration(with_settings(model.base, links), model.protocol(result.values), fitted, comparisons, kept)


def _check_one_machine(found: Measurements) -> None:
    for title, samples in ((BETWEEN, found.between_nodes), (WITHIN, found.within_node), ("a stream", found.streamed)):
        if example := disagreement(samples):
            raise InputError(
                f"the runs of {title} are not of one path: {example}. Give the runs of one network as FILE, and those "
                "of one pair of cores with --within-node"
            )
    if found.between_nodes:
        small = min(sample.size for sample in found.between_nodes)
        seconds = float(np.median([sample.seconds for sample in found.between_nodes if sample.size == small]))
        if _LATENCIES[0] < seconds < _LEAST_NETWORK_LATENCY:
            raise InputError(
                f"{BETWEEN} takes {format_time(seconds)}, less than any network does, so its two ranks shared a "
                "node. Give its file with --within-node"
            )
    # A forced algorithm names only a schedule, but a default says which library ran.
    labels = {row.algorithm for row in found.collectives}
    for library, other in (("openmpi", "mpich"), ("mpich", "openmpi")):
        if f"{library}.default" in labels and (foreign := [label for label in labels if label.startswith(f"{other}.")]):
            raise InputError(
                f"the measurements have {library}.default and {min(foreign)}, but a fit is of one library; "
                "fit each by itself, or correct the label with --algorithm"
            )


def _starting_platform(base: Platform | None, rows: Sequence[Measured]) -> Platform:
    nodes = max([2, *(row.nodes for row in rows)])
    if base is None:
        switch = read_platform("crossbar").load()
        cores = max([int(switch.cores[0]), *(row.ranks_per_node for row in rows)])
        return with_settings(switch, {"nodes": nodes, "cores": cores})
    if nodes > len(base.hosts):
        raise InputError(f"the measurements need {nodes:,} nodes, but {base.name} has {len(base.hosts):,}; enlarge it")
    # Latencies are fitted as factors, which need something to multiply.
    for key, peer in (("latency", 1), ("intra_node_latency", 0)):
        if not base.route(base.hosts[0], base.hosts[peer]).latency:
            with suppress(InputError):  # A SimGrid file may have no such link; the errors then show it.
                base = with_settings(base, {key: "100ns"})
    return base


def _stream(samples: Sequence[Sample]) -> tuple[float | None, float | None]:
    """The time between small messages, and the rate of large ones, where the sizes reach that far."""
    sizes, (*_, seconds), _ = pingpong.summarise(samples)
    small, rates = seconds[sizes <= 64], (sizes / seconds)[sizes >= 1 << 16]
    return float(np.median(small)) if small.size else None, float(rates.max()) if rates.size else None


def _fit_pingpong(title: str, timings: pingpong.Timings, stream: float | None) -> Comparison:
    sizes, seconds = timings.sizes, timings.seconds
    held_out = np.arange(sizes.size) % _HELD_OUT == _HELD_OUT // 2
    held_out[-1] = False
    unseen = pingpong.fit_curve(timings.take(~held_out), stream, title == WITHIN)(sizes[held_out])
    curve = pingpong.fit_curve(timings, stream, title == WITHIN)
    for complaint in pingpong.complaints(sizes, seconds, curve):
        log.warning("Warning: in %s, %s.", title, complaint)
    return Comparison(title, sizes, seconds, curve(sizes), held_out, unseen, curve)


def _fit_collectives(cells: Cells) -> tuple[Fit, Comparison]:
    """All algorithms of a contest are held out together: a table has to choose where none was measured."""
    contests = {contest: at for at, contest in enumerate(dict.fromkeys(row.contest for row in cells.rows))}
    held_out = np.array([contests[row.contest] % _HELD_OUT == _HELD_OUT - 1 for row in cells.rows])
    every = np.arange(held_out.size)
    result = fit(cells, every[~held_out])
    (unseen,) = cells.times([(result.values, every[held_out])])
    if unseen.size:
        result = fit(cells, every, result.values)
    (fitted,) = cells.times([(result.values, every)])
    sizes = np.array([row.size for row in cells.rows], float)
    return result, Comparison(COLLECTIVES, sizes, cells.seconds, fitted, held_out, unseen, rows=cells.rows)


def _fitted_keys(model: Model, result: Fit) -> frozenset[str]:
    keys = {model.parameters[name].setting if name in model.parameters else name for name in result.determined}
    for prefix, curve in (("", model.between), ("intra_node_", model.within)):
        if curve:
            keys |= {prefix + key for key in ("latency", "bandwidth", "latency_factor", "latency_per_byte")}
    if (curve := model.between or model.within) and curve.eager_threshold:
        keys.add("eager_threshold")
    keys |= {key for key, known in (("bandwidth", model.bandwidth), ("send_overhead", model.gap)) if known}
    implied = {"bandwidth": "bandwidth_factor", "intra_node_bandwidth": "intra_node_bandwidth_factor"}
    return frozenset(keys | {implied[key] for key in keys if key in implied})


def _check_errors(comparisons: Sequence[Comparison]) -> None:
    advice = "Check the units, the layouts and the algorithms' names, and that all runs are from one quiet machine"
    for comparison in comparisons:
        factor = np.exp(np.median(np.abs(np.log(comparison.fitted / comparison.measured))))
        if comparison.rows and factor > _USELESS:
            raise InputError(
                f"the model cannot fit the {comparison.title}: half of them are off by a factor of {factor:.1f} or "
                f"more. {advice}"
            )
        error = max(np.median(errors) for errors in (comparison.errors, comparison.held_out_errors) if errors.size)
        if error > _POOR:
            log.warning(
                "Warning: the model cannot fit the %s: the median error is %.0f %%. %s.",
                comparison.title,
                100 * error,
                advice,
            )


def _check_units(curves: Sequence[Curve | None]) -> None:
    for curve in filter(None, curves):
        if not (_LATENCIES[0] < curve.latency < _LATENCIES[1] and _BANDWIDTHS[0] < curve.bandwidth < _BANDWIDTHS[1]):
            raise InputError(
                f"no cluster has a latency of {format_time(curve.latency)} with a bandwidth of "
                f"{format_bandwidth(curve.bandwidth)}. Check the units: a column of microseconds must be named "
                "`microseconds`, and sizes are in bytes"
            )
