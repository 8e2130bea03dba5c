"""A robust piecewise-linear fit of ping-pong times that finds its own breakpoints.

Errors are relative. Dynamic programming gives the best segments for given weights, at a price per segment; points
that lie far from the result then lose weight, and the search is repeated. Noise only ever adds time, so where a size
has many samples, its fastest ones help to place the breakpoints. So does the time in MPI_Send, which the network's
noise hardly touches. The lines themselves follow the medians.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter
from scipy.optimize import least_squares

from simcore.arrays import Bools, Floats
from simcore.units import format_size, format_time
from sweeper.calibration.curve import Curve, Segment
from sweeper.inputs.measurements.records import Sample

_LEAST_SIZES, _SMALL, _LARGE = 5, 1 << 12, 1 << 15
_SEGMENT_SIZES, _MANY_SIZES = 2, 50
_MAX_POINTS = 600  # The search is quadratic, so more sizes are pooled.
_LEAST_NOISE = 0.015  # Without it, a benchmark's smooth averages would get a segment for every slight bend.
_ITERATIONS = 3
_QUANTILES = (0, 0.1, 0.5)
_CLOSE = 0.05  # Points much further from a line than this hardly move it.
_AS_GOOD = 2.0  # Breakpoints whose costs differ by less than this cannot be told apart.
_EAGER_LIMITS = (1 << 10, 1 << 18)
_BLOCKING = 1.5  # A send that takes this many times longer than that of the size before has begun to block.
_WILD_JUMP, _OUTLIER = 5.0, 2.0
_FASTER = 1.25  # A rate this far above that of the largest messages is more than noise.
_STEADY = 1.15  # Times per byte within this factor count as the same rate.


class Timings(NamedTuple):
    sizes: Floats  # ascending
    quantiles: Floats  # A row for each; the last is the median.
    sends: Floats  # The median time in MPI_Send, as one row or none.

    @property
    def seconds(self) -> Floats:
        return np.asarray(self.quantiles[-1])

    def take(self, kept: Bools) -> "Timings":
        return Timings(self.sizes[kept], self.quantiles[:, kept], self.sends[:, kept])

    def is_complete(self) -> bool:
        """Whether the sizes reach from where latency is most of the time to where bandwidth is."""
        sizes, seconds = self.sizes, self.seconds
        if sizes.size < _LEAST_SIZES or sizes[0] > _SMALL or sizes[-1] < _LARGE:
            return False
        first, last = np.median(seconds[:3]), min(seconds[-1], seconds[-2] * sizes[-1] / sizes[-2])
        return bool(last > 3 * first and sizes[0] / sizes[-1] * last < first / 2)


def summarise(samples: Sequence[Sample]) -> Timings:
    if not samples:
        return Timings(np.zeros(0), np.zeros((1, 0)), np.zeros((0, 0)))
    table = np.array(sorted(samples), float)
    distinct, starts = np.unique(table[:, 0], return_index=True)
    parts = np.split(table, starts[:: -(-distinct.size // _MAX_POINTS)][1:])
    levels = _QUANTILES if len(table) >= 5 * distinct.size else _QUANTILES[-1:]
    sizes, _, sends = np.array([np.median(part, axis=0) for part in parts]).T
    quantiles = np.array([np.quantile(part[:, 1], levels) for part in parts]).T
    return Timings(sizes, quantiles, sends[None] if sends.all() else np.zeros((0, sizes.size)))


def fit_curve(timings: Timings, stream: float | None = None, within_node: bool = False) -> Curve:
    """`stream` is the wire's bandwidth, if a stream of messages has shown it."""
    sizes, levels = timings.sizes, np.concatenate([timings.sends, timings.quantiles])
    noise = np.array([_noise(sizes, seconds) for seconds in levels])
    fitted = median_filter(levels, (1, 3 if sizes.size < _MANY_SIZES else 7), mode="nearest")
    for _ in range(_ITERATIONS):
        weights = 1 / (noise**2 + (np.log(levels / fitted) / 2) ** 2)
        costs = np.sum([_costs(sizes, *level) for level in zip(levels, weights, strict=True)], axis=0)
        # Schwarz's criterion: a segment has a breakpoint, and a line for each level.
        firsts = _switches(sizes, costs, price=(1 + 2 * len(levels)) * np.log(sizes.size))
        spans = [slice(*ends) for ends in pairwise([*sizes.searchsorted(firsts), None])]
        for seconds, row in zip(levels, fitted, strict=True):
            for span in spans:
                latency, slope, _ = _line(sizes[span], seconds[span], 0.0)
                row[span] = latency + slope * sizes[span]
    # The last slope gives a bandwidth only if the transfer is a good part of the largest message's time.
    slope_counts = slope * sizes[-1] > 0.25 * fitted[-1, -1]
    rates = sizes / fitted[-1]
    sustained = max(stream or 0, float(rates[-1]), 1 / slope if slope_counts else 0)
    bandwidth, bursts = max(sustained, float(rates.max())), False
    # Within a node, messages that fit a cache really are faster. On a network, only a burst beats the sustained rate.
    if not within_node:
        after_burst = _rate_after_burst(sizes, timings.seconds)
        sustained = max(stream or 0, after_burst) if after_burst else sustained
        if rates.max() > _FASTER * sustained:
            bandwidth, bursts = sustained, bool(stream or after_burst)
    lines = [_plausible_line(sizes[span], levels[-1, span], bandwidth) for span in spans]
    segments = tuple(Segment(first, a, b) for first, (a, b, _) in zip(firsts, lines, strict=True))
    if bursts:
        segments = _without_burst(segments, bandwidth)
    if not timings.sends.size:
        return Curve(segments, bandwidth, _latency_step(segments))
    eager = _blocking_send(firsts[1:], sizes, fitted[0]) or _latency_step(segments)
    return Curve(segments, bandwidth, eager, float(fitted[0, 0]))


def _rate_after_burst(sizes: Floats, seconds: Floats) -> float | None:
    """The rate of a shaped link: its first bytes pass on an allowance, and all further ones at one steady rate."""
    peak = (sizes / seconds).argmax()
    (larger,) = np.nonzero(sizes >= 2 * sizes[peak])
    if larger.size < 3:
        return None
    first, last = larger[0], larger[1:][-3:]
    slopes = (seconds[last] - seconds[first]) / (sizes[last] - sizes[first])
    # A slower protocol for large messages would begin with a step in the time.
    step = (seconds[first] - seconds[peak]) / (sizes[first] - sizes[peak])
    per_byte = float(np.median(slopes))
    steady = max(slopes.max(), step) <= _STEADY * slopes.min()
    return 1 / per_byte if steady and per_byte > _FASTER * seconds[peak] / sizes[peak] else None


def _without_burst(segments: Sequence[Segment], bandwidth: float) -> tuple[Segment, ...]:
    """A collective soon uses up a link's allowance, so its small messages get no more than the sustained rate."""
    latency = segments[0].latency
    capped: list[Segment] = []
    for first, fixed, slope in reversed(segments):
        # A flat line's latency holds the wire's time too, so none gets more than that of larger messages.
        fixed = min(fixed, capped[0].latency) if capped and slope < 1 / bandwidth else fixed
        capped.insert(0, Segment(first, max(fixed, latency), max(slope, 1 / bandwidth)))
    return (capped[0], *(new for old, new in pairwise(capped) if not np.allclose(new[1:], old[1:], _CLOSE, 0)))


def _blocking_send(switches: Sequence[int], sizes: Floats, sends: Floats) -> int | None:
    """The switch from which a send waits for its receiver, and so takes far longer."""
    per_byte = sends / np.maximum(sizes, 1)
    rises = [
        (min(sends[at] / sends[at - 1], per_byte[at] / per_byte[at - 1]), size)
        for at, size in zip(sizes.searchsorted(switches), switches, strict=True)
    ]
    return _steepest(rises, _BLOCKING)


def _latency_step(segments: Sequence[Segment]) -> int | None:
    """The switch at which the latency rises most: the handshake of a rendezvous begins there."""
    rises = [(new.latency - old.latency, new.first) for old, new in pairwise(segments)]
    return _steepest(rises, segments[0].latency / 4)


def _steepest(rises: Sequence[tuple[float, int]], least: float) -> int | None:
    low, high = _EAGER_LIMITS
    rise, size = max(((rise, size) for rise, size in rises if low <= size <= high), default=(0.0, 0))
    return size if rise > least else None


def anomalies(sizes: Floats, seconds: Floats, curve: Curve) -> Iterator[str]:
    """Describes the jumps and outliers that no protocol explains."""
    errors = np.abs(np.log(seconds / curve(sizes)))
    off, worst = errors > np.log(_OUTLIER), errors.argmax()
    kept_sizes, kept = np.maximum(sizes[~off], 1), seconds[~off]
    jumps = kept[1:] / kept[:-1]
    wild = (jumps > _WILD_JUMP * kept_sizes[1:] / kept_sizes[:-1]) | (jumps < 1 / _WILD_JUMP)
    for at in np.flatnonzero(wild)[:3]:
        yield (
            f"the time jumps from {format_time(kept[at])} to {format_time(kept[at + 1])} at "
            f"{format_size(int(kept_sizes[at + 1]))}, too far for a protocol switch; check the run and the network"
        )
    if off.mean() > 0.02:
        yield (
            f"the fit leaves out {off.sum()} of {off.size} sizes as outliers: {format_size(int(sizes[worst]))} takes "
            f"{format_time(seconds[worst])} where its neighbours suggest {format_time(curve(sizes)[worst])}"
        )


def _noise(sizes: Floats, seconds: Floats) -> Floats:
    """The relative noise around each size. A step between sizes that are far apart is trend, and does not count."""
    steps = np.abs(np.diff(np.log(seconds)))
    if sizes.size < _MANY_SIZES:
        steps[:] = np.percentile(steps, 20)
    else:
        steps[sizes[1:] >= 1.2 * sizes[:-1]] = 0
    local = median_filter(np.append(steps, steps[-1]), max(sizes.size // 8, 1), mode="reflect")
    return np.asarray(np.maximum(1.5 * local, _LEAST_NOISE))  # Real noise has heavy tails, which a median step hides.


def _switches(sizes: Floats, costs: Floats, price: float) -> list[int]:
    """The size at which each segment starts: the roundest of those that suit the data about as well."""
    points = sizes.size
    start, last = np.indices(costs.shape)
    costs = np.where(last - start + 1 < max(_SEGMENT_SIZES, points // 60), np.inf, costs)
    # The last line is extrapolated, so it needs a wide base.
    costs[1:, -1][(sizes[1:] > sizes[-1] / 3) | (np.arange(1, points) > points - 3)] = np.inf
    best, previous = np.zeros(points + 1), np.zeros(points + 1, int)
    for end in range(1, points + 1):
        totals = best[:end] + costs[:end, end - 1] + price
        previous[end], best[end] = totals.argmin(), totals.min()
    firsts, end, cut = [], points, previous[points]
    while cut:
        before = previous[cut]
        moved = costs[before, :-1] + costs[1:, end - 1]  # with the cut after each point
        (good,) = np.nonzero(moved <= moved[cut - 1] + (_AS_GOOD if points >= _MANY_SIZES else 0))
        firsts.append(max((_roundest(sizes[at], sizes[at + 1]) for at in good), key=lambda size: (size & -size) / size))
        end, cut = int(sizes.searchsorted(firsts[-1])), before
    return [0, *firsts[::-1]]


def _costs(sizes: Floats, seconds: Floats, weights: Floats) -> Floats:
    """`[i, j]`: the weighted squared error on points i to j of the best line with no negative coefficient."""
    u, v = 1 / seconds, sizes / seconds  # A perfect line has latency u + slope v = 1.
    w, wu, wv, uu, uv, vv = (
        np.triu(np.tile(weights * term, (sizes.size, 1))).cumsum(axis=1) for term in (1, u, v, u * u, u * v, v * v)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        determinant = uu * vv - uv**2
        latency, slope = (wu * vv - wv * uv) / determinant, (wv * uu - wu * uv) / determinant
        free = (latency >= 0) & (slope >= 0) & (determinant > 1e-12 * uu * vv)
        explained = np.where(free, latency * wu + slope * wv, np.fmax(wu**2 / uu, wv**2 / vv))
    return np.asarray(np.nan_to_num(w - explained))


def _line(sizes: Floats, seconds: Floats, least_slope: float) -> tuple[float, float, float]:
    """The latency and slope that are close to the most points, and their mean relative error."""
    scale = np.array([seconds.min(), np.median(seconds / np.maximum(sizes, 1))])
    terms = np.stack([1 / seconds, sizes / seconds], axis=1) * scale
    least = np.array([1e-3, least_slope / scale[1]])
    x = least + 0.5
    # The second loss has local minima, so the first finds its start.
    for loss, width in (("soft_l1", _LEAST_NOISE), ("cauchy", _CLOSE)):
        x = least_squares(lambda x: terms @ x - 1, x, lambda _: terms, (least, np.inf), loss=loss, f_scale=width).x
    latency, slope = x * scale
    return float(latency), float(slope), float(np.abs(terms @ x - 1).mean())


def _plausible_line(sizes: Floats, seconds: Floats, bandwidth: float) -> tuple[float, float, float]:
    """A short segment's slope is mostly noise, so it is faster than the wire only where that clearly fits better."""
    lines = [_line(sizes, seconds, 1 / (speed * bandwidth)) for speed in (1, 2, 16)]
    return next(line for line in lines if line[2] <= lines[-1][2] + 0.005)


def _roundest(below: float, first: float) -> int:
    """The size in (below, first] with the most factors of two, which is where libraries put their limits."""
    low, high = int(below), max(int(first), int(below) + 1)
    shift = (low ^ high).bit_length() - 1
    return high >> shift << shift
