"""What a calibration found: the fitted settings, their error, and what the measurements leave open."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simcore.arrays import Floats
from simcore.network import Platform, Protocol
from simcore.units import format_bandwidth, format_size, format_time
from sweeper.calibration.curve import Curve
from sweeper.inputs.measurements.records import Measured
from sweeper.inputs.wording import count

# The keys that every platform needs, under the benchmarks that determine them.
_NEEDED = {
    "ping-pong between two nodes, from 1 B to some MiB": ("latency", "bandwidth", "eager_threshold"),
    "ping-pong within a node": ("intra_node_latency", "intra_node_bandwidth"),
    "linear gathers and scatters of small blocks": ("send_overhead", "recv_overhead"),
    "large reductions and alltoalls": ("reduce_per_byte", "copy_per_byte"),
    "large collectives on full nodes, with ping-pong within one": ("memory_bandwidth",),
    "a large alltoall across several switches": ("taper",),
}


class Comparison(NamedTuple):
    """The measured and the fitted times of one kind of benchmark."""

    title: str
    sizes: Floats
    measured: Floats
    fitted: Floats
    held_out: Floats  # What a first fit predicted for the measurements that it had not seen. NaN for the others.
    curve: Curve | None = None  # of ping-pong
    rows: Sequence[Measured] = ()  # of collectives

    @property
    def errors(self) -> Floats:
        return np.abs(self.fitted / self.measured - 1)

    @property
    def held_out_errors(self) -> Floats:
        return np.abs(self.held_out / self.measured - 1)[~np.isnan(self.held_out)]

    @property
    def finding(self) -> str:
        subject = count(self.measured.size, "cell")
        if curve := self.curve:
            switches = ", ".join(map(format_size, curve.switches))
            subject = f"latency {format_time(curve.latency)}, bandwidth {format_bandwidth(curve.bandwidth)}, "
            subject += f"protocol switches at {switches}" if switches else "no protocol switch"
        fitted = f"{np.median(self.errors):.1%} on all as fitted"
        error = f"{fitted}; too few for a held-out error"
        if self.held_out_errors.size:
            median, high = np.percentile(self.held_out_errors, [50, 90])
            held_out = count(self.held_out_errors.size, "held-out size" if curve else "held-out cell")
            error = f"{median:.1%} on {held_out} (9 in 10 within {high:.1%}), {fitted}"
        return f"{self.title.capitalize()}: {subject}. Median error {error}."


class Calibration(NamedTuple):
    platform: Platform  # Its links are fitted, but its protocol is still the base's.
    protocol: Protocol
    fitted: frozenset[str]  # The keys that the measurements determine.
    kept: frozenset[str]  # The keys that keep the base's value, because the protocol's factors hold their fit.
    comparisons: list[Comparison]

    @property
    def doubts(self) -> list[str]:
        """The keys that the measurements leave open, with the benchmarks that would determine them."""
        absent = {"taper": "taper" not in self.platform.settings, "memory_bandwidth": self.platform.xml is not None}
        doubts = []
        for benchmarks, keys in _NEEDED.items():
            if assumed := [key for key in keys if key not in self.fitted and not absent.get(key)]:
                doubts.append(f"{', '.join(assumed)} (measure {benchmarks})")
        return doubts
