"""What a plain `mpirun` runs, which every gain is over."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from simcore.labels import Label
from simcore.status import Status
from sweeper.execution.timing import candidate
from sweeper.experiment.algorithms.candidate import Candidate, table_candidate
from sweeper.libraries.dispatch import AlgorithmCall, is_node_aware, may_nest, taker
from sweeper.libraries.table import Rule, Span, Table
from sweeper.selection.curves import Curves, Timer, fill
from sweeper.selection.vendor import MeasuredDefault

_TIMED = (Status.DONE, Status.MEASURED, Status.UNSURE)


def run_alone(call: AlgorithmCall, plain: Table) -> Candidate:
    """What runs under a table whose only rule names the call's label. `plain` is a release's table without rules."""
    label = taker(call, plain)
    flat = not is_node_aware(call.collective, label)
    if plain.plain and flat and call.ranks_per_node > 1 and may_nest(call.collective, label):
        # The collectives that it calls are node-aware too.
        return table_candidate(replace(plain, rules={call.collective: (Rule(label, Span(call.ranks, call.ranks)),)}))
    return candidate(call.collective, label)


def against(curves: Sequence[Curves], plain: Table, timer: Timer) -> list[Curves]:
    """The curves with the plain run's times in the place of the flat default's. Those that they lack are simulated."""
    found = [_replaced(curve, plain) if plain.default in curve.labels else curve for curve in curves]
    missing = []
    for flat, curve in zip(curves, found, strict=True):
        if curve is not flat and curve.series and not curve.measured_default:
            row = curve.labels.index(plain.default)
            lacking = np.isin(curve.status[row], (Status.EXCLUDED, Status.PRUNED)) & np.isin(flat.status[row], _TIMED)
            missing.append((curve, row, lacking))
    fill(missing, timer)
    return found


def _replaced(curves: Curves, plain: Table) -> Curves:
    if curves.measured_default:
        return _measured(curves, plain.default, curves.measured_default)
    if not plain.plain:
        return curves
    default, run = plain.default, run_alone(curves.call(plain.default, 0), plain)
    if run.label == default or not (run.label in curves.labels or curves.series):
        return curves
    row, seconds, status = curves.labels.index(default), curves.seconds.copy(), curves.status.copy()
    unsure = {cell: time for cell, time in curves.unsure.items() if cell[0] != default}
    seconds[row], status[row] = np.inf, Status.EXCLUDED
    if run.label in curves.labels:
        swept = curves.labels.index(Label(run.label))
        # A trace's curves have no time where the algorithm hands a call to the flat default.
        source = np.where(np.isinf(seconds[swept]) & (status[swept] == Status.DONE), row, swept)
        columns = np.arange(len(source))
        seconds[row], status[row] = curves.seconds[source, columns], curves.status[source, columns]
        unsure |= {(default, size): time for (label, size), time in curves.unsure.items() if label == run.label}
    corrections = dict(curves.corrections)
    if run.label in corrections:
        corrections[default] = corrections[Label(run.label)]
    return replace(
        curves, seconds=seconds, status=status, unsure=unsure, corrections=corrections, stand_ins={default: run}
    )


def _measured(curves: Curves, default: Label, measured: MeasuredDefault) -> Curves:
    row, seconds, status = curves.labels.index(default), curves.seconds.copy(), curves.status.copy()
    calls = [(curves.nodes, curves.ranks_per_node, size) for size in curves.sizes]
    seconds[row] = [measured.seconds(*call) for call in calls]
    status[row] = [Status.MEASURED if measured.was_measured(*call) else Status.DONE for call in calls]
    unsure = {cell: time for cell, time in curves.unsure.items() if cell[0] != default}
    return replace(curves, seconds=seconds, status=status, unsure=unsure)
