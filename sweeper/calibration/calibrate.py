"""Fitting a platform to measurements, and checking the fit on measurements that were held out."""

import logging
import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from simcore.errors import InputError
from simcore.network import Platform, with_settings
from simcore.units import format_bandwidth, format_time
from sweeper.calibration import pingpong
from sweeper.calibration.curve import Curve
from sweeper.calibration.findings import Calibration, Comparison
from sweeper.calibration.fit import Fit, fit
from sweeper.calibration.model import Model
from sweeper.calibration.simulation import Cells, affordable
from sweeper.calibration.tangents import Tangents
from sweeper.experiment.platforms import resolve_platform
from sweeper.inputs.fit_record import LARGE_BUFFER, FitRecord
from sweeper.inputs.measurements.records import Measured, Measurements, Sample, disagreement, merged
from sweeper.inputs.wording import count
from sweeper.selection.vendor import measured_only, unsimulated_defaults

log = logging.getLogger(__name__)

_SWITCH_NODES = 1 << 18  # More than any machine has.
_BETWEEN, _WITHIN = "ping-pong between nodes", "ping-pong within a node"
_HOLD_OUT_EVERY = 4
_LATENCIES_IN_LARGE = 8  # A large buffer is on the wire for this many.
_WARNING_FACTOR, _REFUSAL_FACTOR = 1.3, 1.5  # the median factor between a predicted and a measured time
# In seconds and bytes per second. No network comes near these limits, so times beyond them are in another unit.
_LATENCIES, _BANDWIDTHS = (1e-9, 0.1), (1e5, 1e14)
_LEAST_NETWORK_LATENCY = 0.4e-6  # The fastest networks take about twice as long.


def fit_platform(measurements: Measurements, base: Platform | None = None, force: bool = False) -> Calibration:
    """Without a `base`, the machine is taken as one switch.

    Data that cannot be of one machine is an error. So is a fit that is too poor to tune from, but for `force`.
    """
    _check_one_machine(measurements)
    rows, comparisons = merged(measurements.collectives), []
    gap, bandwidth = _stream(measurements.streamed)
    curves: dict[str, Curve | None] = {}
    for title, samples, nodes in ((_BETWEEN, measurements.between_nodes, 2), (_WITHIN, measurements.within_node, 1)):
        timings = pingpong.summarise(samples)
        if timings.is_complete():
            comparisons.append(_fit_pingpong(title, timings, bandwidth if nodes == 2 else None))
            curves[title] = comparisons[-1].curve
        elif samples:
            log.warning(
                "Warning: %s does not reach from where latency is most of the time to where bandwidth is, so "
                "it has no curve of its own. Each size is fitted as a collective of one message.",
                title,
            )
            cell = ("bcast", "openmpi.basic_linear", nodes, 2 // nodes)
            points = zip(timings.sizes, timings.seconds, strict=True)
            rows += [Measured(*cell, max(int(size), 1), time, 1) for size, time in points]
    between, within = curves.get(_BETWEEN), curves.get(_WITHIN)
    _check_units([between, within])
    platform = _starting_platform(base, rows)
    unsimulated = unsimulated_defaults(rows, {})
    apart = measured_only(rows, unsimulated)
    prepared = affordable([row for row in rows if row not in apart], platform, 0)
    if not (prepared or comparisons or bandwidth):
        raise InputError("no measurement is left to fit; measure ping-pong, or a collective on several ranks")
    layouts = frozenset((row.nodes, row.ranks_per_node) for row in prepared)
    gap = gap or (between.send_overhead if between else None)
    largest = max((row.size for row in prepared), default=np.inf)
    model = Model(platform, between, within, gap, bandwidth, layouts, largest)
    result = Fit(model.start(), frozenset(), np.zeros(0))
    if prepared:
        log.info("Fitting %s through the simulator.", count(len(prepared), "cell"))
        result, comparison = _fit_collectives(Cells(model, prepared))
        if found := unsimulated_defaults(rows, dict(zip(prepared, comparison.fitted, strict=True))) - unsimulated:
            unsimulated |= found
            apart = measured_only(rows, found)
            prepared = {row: cell for row, cell in prepared.items() if row not in apart}
            result, comparison = _fit_collectives(Cells(model, prepared))
        comparisons.append(comparison)
    fitted = _fitted_keys(model, result)
    _check_units(model.curves(result.values))
    _check_errors(comparisons, force)
    model = model.with_fitted_links(result.values, keep_network=base is not None)
    links = model.link_keys(result.values) | ({} if base else {"nodes": max(_SWITCH_NODES, len(platform.hosts))})
    kept = frozenset(("latency", "bandwidth") if base else ())
    large = _large_buffer(model.curves(result.values))
    record = FitRecord.of(list(prepared), result.held_out.tolist(), large, unsimulated)
    return Calibration(
        with_settings(model.base, links), model.protocol(result.values), fitted, kept, comparisons, record
    )


def _large_buffer(curves: Sequence[Curve | None]) -> int:
    """From this size on, most of a call's time is in its bytes."""
    curve = next(filter(None, curves), None)
    return (
        1 << round(math.log2(max(_LATENCIES_IN_LARGE * curve.latency * curve.bandwidth, 1))) if curve else LARGE_BUFFER
    )


def _check_one_machine(measurements: Measurements) -> None:
    between = measurements.between_nodes
    series = {_BETWEEN: between, _WITHIN: measurements.within_node, "a stream": measurements.streamed}
    for title, samples in series.items():
        if example := disagreement(samples):
            raise InputError(
                f"the runs of {title} are not of one path: {example}. Give the runs of one network only, and those "
                "of one pair of cores with `within_node=`"
            )
    if between:
        smallest = min(sample.size for sample in between)
        seconds = float(np.median([sample.seconds for sample in between if sample.size == smallest]))
        if _LATENCIES[0] < seconds < _LEAST_NETWORK_LATENCY:
            raise InputError(
                f"{_BETWEEN} takes {format_time(seconds)}, less than any network does, so its two ranks shared a "
                "node. Give its file with `within_node=`"
            )


def _starting_platform(base: Platform | None, rows: Sequence[Measured]) -> Platform:
    nodes = max([2, *(row.nodes for row in rows)])
    if base is None:
        switch = resolve_platform("crossbar")
        fullest = max((row.ranks_per_node for row in rows), default=1)
        return with_settings(switch, {"nodes": nodes} | ({"cores": fullest} if fullest > 1 else {}))
    if nodes > len(base.hosts):
        raise InputError(f"the measurements need {nodes:,} nodes, but {base.name} has {len(base.hosts):,}; enlarge it")
    # A latency is fitted as a factor on that of the links, which must therefore not be 0.
    for key, peer in (("latency", 1), ("intra_node_latency", 0)):
        if not base.route(base.hosts[0], base.hosts[peer]).latency:
            with suppress(InputError):  # A SimGrid file may have no such link; the fit's errors then show it.
                base = with_settings(base, {key: "100ns"})
    return base


def _stream(samples: Sequence[Sample]) -> tuple[float | None, float | None]:
    """The time between small messages and the rate of large ones. Each is None without such sizes."""
    timings = pingpong.summarise(samples)
    small, rates = timings.seconds[timings.sizes <= 64], (timings.sizes / timings.seconds)[timings.sizes >= 1 << 16]
    return float(np.median(small)) if small.size else None, float(rates.max()) if rates.size else None


def _fit_pingpong(title: str, timings: pingpong.Timings, stream: float | None) -> Comparison:
    sizes, seconds = timings.sizes, timings.seconds
    seen = np.arange(sizes.size) % _HOLD_OUT_EVERY != _HOLD_OUT_EVERY // 2
    seen[-1] = True
    first, curve = (pingpong.fit_curve(part, stream, title == _WITHIN) for part in (timings.take(seen), timings))
    for anomaly in pingpong.anomalies(sizes, seconds, curve):
        log.warning("Warning: in %s, %s.", title, anomaly)
    return Comparison(title, sizes, seconds, curve(sizes), np.where(seen, np.nan, first(sizes)), curve)


def _fit_collectives(cells: Cells) -> tuple[Fit, Comparison]:
    """All algorithms of one call are held out together, because a table must choose where none was measured."""
    calls = {call: at for at, call in enumerate(dict.fromkeys(row.call for row in cells.rows))}
    tangents = Tangents(cells)
    result = fit(tangents, np.array([calls[row.call] for row in cells.rows]))
    fitted = tangents.times(result.values, np.arange(len(cells.rows)))
    sizes = np.array([row.size for row in cells.rows], float)
    return result, Comparison("collectives", sizes, cells.seconds, fitted, result.held_out, rows=cells.rows)


def _fitted_keys(model: Model, result: Fit) -> frozenset[str]:
    keys = {model.parameters[name].setting if name in model.parameters else name for name in result.determined}
    for prefix, curve in (("", model.between), ("intra_node_", model.within)):
        if curve:
            keys |= {prefix + key for key in ("latency", "bandwidth", "latency_factor", "latency_per_byte")}
    if (curve := model.between or model.within) and curve.eager_threshold:
        keys.add("eager_threshold")
    keys |= {key for key, known in (("bandwidth", model.bandwidth), ("send_overhead", model.gap)) if known}
    return frozenset(keys | {f"{key}_factor" for key in keys & {"bandwidth", "intra_node_bandwidth"}})


def _check_errors(comparisons: Sequence[Comparison], force: bool) -> None:
    """A ping-pong is held out in a few sizes, which a switch of protocol can spoil, so its whole fit is judged."""
    advice = "Check the units, the layouts and the algorithms' names, and that all runs are from one quiet machine"
    for comparison in comparisons:
        held_out = comparison.rows and comparison.held_out_errors.size
        predicted = comparison.held_out if held_out else comparison.fitted
        factor = np.exp(np.nanmedian(np.abs(np.log(predicted / comparison.measured))))
        failure = f"the model cannot fit the {comparison.title}: half of the times are off by a factor of {factor:.2f}"
        if factor > _REFUSAL_FACTOR and not force:
            raise InputError(f"{failure}, which is too poor to tune from. {advice}. `force=True` keeps the fit")
        if factor > _WARNING_FACTOR:
            log.warning("Warning: %s. %s.", failure, advice)


def _check_units(curves: Sequence[Curve | None]) -> None:
    for curve in filter(None, curves):
        if not (_LATENCIES[0] < curve.latency < _LATENCIES[1] and _BANDWIDTHS[0] < curve.bandwidth < _BANDWIDTHS[1]):
            raise InputError(
                f"no cluster has a latency of {format_time(curve.latency)} with a bandwidth of "
                f"{format_bandwidth(curve.bandwidth)}. Check the units: a column of microseconds must be named "
                "`microseconds`, and sizes are in bytes"
            )
