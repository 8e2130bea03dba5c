"""What a calibration found, in sentences for the terminal and the platform file."""

from collections.abc import Iterator

import numpy as np

from simcore.arrays import Floats
from simcore.units import format_bandwidth, format_size, format_time
from sweeper.calibration.calibrate import Calibration, Comparison
from sweeper.inputs.wording import count

# What every platform needs, by the runs that show it.
_NEEDS = {
    "ping-pong between two nodes, from 1 B to some MiB": ("latency", "bandwidth", "eager_threshold"),
    "ping-pong within a node": ("intra_node_latency", "intra_node_bandwidth"),
    "linear gathers and scatters of small blocks": ("send_overhead", "recv_overhead"),
    "large reductions and alltoalls": ("reduce_per_byte", "copy_per_byte"),
    "large collectives on full nodes, with ping-pong within one": ("memory_bandwidth",),
    "a large alltoall across several switches": ("taper",),
}


def findings(calibration: Calibration) -> Iterator[str]:
    for comparison in calibration.comparisons:
        yield f"{comparison.title.capitalize()}: {_shape(comparison)} {_errors(comparison)}"


def doubts(calibration: Calibration) -> Iterator[str]:
    """The keys that the data leaves open, each with the runs that would settle it."""
    platform = calibration.platform
    lacks = {"taper": "taper" not in platform.settings, "memory_bandwidth": platform.xml is not None}
    for runs, keys in _NEEDS.items():
        if still_open := [key for key in keys if key not in calibration.fitted and not lacks.get(key)]:
            yield f"{', '.join(still_open)} (measure {runs})"


def _shape(comparison: Comparison) -> str:
    if not (curve := comparison.curve):
        return f"{count(comparison.measured.size, 'cell')}."
    switches = ", ".join(map(format_size, curve.switches))
    return (
        f"latency {format_time(curve.latency)}, bandwidth {format_bandwidth(curve.bandwidth)}, "
        f"{f'protocol switches at {switches}' if switches else 'no protocol switch'}."
    )


def _errors(comparison: Comparison) -> str:
    fitted, unseen = f"{_percent(comparison.errors, 50)} on all as fitted", comparison.held_out_errors
    if not unseen.size:
        return f"Median error {fitted}; too few for a held-out error."
    held_out = count(unseen.size, f"held-out {'size' if comparison.curve else 'cell'}")
    return f"Median error {_percent(unseen, 50)} on {held_out} (9 in 10 within {_percent(unseen, 90)}), {fitted}."


def _percent(errors: Floats, percentile: int) -> str:
    return f"{np.percentile(errors, percentile):.1%}"
