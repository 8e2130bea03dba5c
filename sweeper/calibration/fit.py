"""Fitting a model's values to collective times, through the simulator.

A time is piecewise linear in the values: linear as long as the same chain of messages is the longest. So each
iteration takes a finite-difference Jacobian from one batch of simulations, and lets SciPy solve the robust problem on
that linear model. The settings with which times jump are searched among a few candidates.
"""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from simcore.arrays import Bools, Floats, Ints
from sweeper.calibration.model import Choice, Model, Values
from sweeper.calibration.simulation import Cells

_ITERATIONS, _WIDE_ITERATIONS = 7, 3  # After the wide ones, a search tries only the neighbours of a choice.
_STEP = 0.15
_NOISE = (0.01, 0.2)  # Limits of the estimated relative noise. Errors well beyond the noise count as outliers.
_DECISIVE = 2.0  # How far the loss, twice a log-likelihood, must fall for a choice to leave its expected option.
_SETTLED = 0.01
_NEGLIGIBLE = 0.003  # A cost that adds less than this share to every cell is dropped.


class Fit(NamedTuple):
    values: Values
    determined: frozenset[str]  # The names of the values that the cells pin down.


class _Priors:
    """Pulls each value weakly towards what is expected of it, on a scale that is logarithmic but reaches 0."""

    def __init__(self, model: Model) -> None:
        self.names = list(model.parameters)
        parameters = list(model.parameters.values())
        self._typical = np.array([parameter.typical for parameter in parameters])
        self._unit = np.array([self.names.index(parameter.unit) if parameter.unit else -1 for parameter in parameters])
        self._centre = np.arcsinh([0.0 if parameter.optional else 3.0 for parameter in parameters])
        self._spread = np.array([parameter.spread for parameter in parameters])
        self.floor = np.where([parameter.positive for parameter in parameters], 1e-3 * self._typical, 0.0)
        # A parameter needs a scale even while the one that is its unit is 0.
        self._least = np.zeros(len(parameters))
        for at, unit in enumerate(self._unit):
            self._least[at] = self._typical[at] * (0.03 if unit < 0 else self._least[unit])

    def vector(self, values: Values) -> Floats:
        return np.array([values[name] for name in self.names])

    def scales(self, x: Floats) -> Floats:
        return np.asarray(np.maximum(self._typical * np.where(self._unit < 0, 1, x[self._unit]), self._least))

    def residuals(self, x: Floats) -> Floats:
        return np.asarray((np.arcsinh(3 * x / self.scales(x)) - self._centre) / self._spread)

    def slopes(self, x: Floats) -> Floats:
        """How fast each residual grows with its own value."""
        return np.asarray(1 / np.hypot(x, self.scales(x) / 3) / self._spread)


class _Point:
    """The cells under one set of values, and their linear model around it."""

    def __init__(self, cells: Cells, indices: Ints, priors: _Priors, values: Values, times: Floats) -> None:
        self.cells, self.indices, self.priors, self.values, self.times = cells, indices, priors, values, times
        self.x, self.measured = priors.vector(values), cells.seconds[indices]
        self.scale = np.maximum(self.x, priors.scales(self.x))
        # A few cells can be matched exactly however noisy they are, so their count limits the estimate.
        noise = max(1.48 * np.median(np.abs(np.log(times / self.measured))), 1 / times.size)
        self.noise = float(np.clip(noise, *_NOISE))
        self.jacobian = np.zeros((times.size, self.x.size))

    def with_options(self, name: str, options: Sequence[float]) -> "list[_Point]":
        """This point under other values of a searched setting. Only what these change is simulated again."""
        rows = self.cells.depends(name)[self.indices]
        trials = [{**self.values, name: option} for option in options]
        points = [copy(self) for _ in options]
        simulated = self.cells.times([(values, self.indices[rows]) for values in trials])
        for point, values, times in zip(points, trials, simulated, strict=True):
            point.values, point.times, point.jacobian = values, self.times.copy(), self.jacobian.copy()
            point.times[rows] = times
        affected = np.isin(self.priors.names, self.cells.model.choices[name].affects)
        _differentiate([(point, np.outer(~np.isclose(point.times, self.times, 1e-6, 0), affected)) for point in points])
        return points

    def loss(self, values: Values, times: Floats) -> float:
        return float(np.sum(self._residuals(self.priors.vector(values), times) ** 2))

    def solve(self) -> tuple[float, dict[str, float]]:
        """The least loss and its values, if the cells change as the Jacobian says."""

        def residuals(y: Floats) -> Floats:
            x = y * self.scale
            return self._residuals(x, np.maximum(self.times + self.jacobian @ (x - self.x), 1e-3 * self.times))

        bounds = self.priors.floor / self.scale, np.inf
        best = least_squares(residuals, self.x / self.scale + 1e-3, bounds=bounds, ftol=1e-4, max_nfev=60)
        solved = dict(zip(self.priors.names, (best.x * self.scale).tolist(), strict=True))
        return 2 * float(best.cost), {**self.values, **solved}

    def determined(self) -> list[str]:
        """The values that the cells pin down clearly better than their priors did."""
        errors = np.log(self.times / self.measured) / self.noise
        weights = 1 / (self.times * self.noise * np.sqrt(1 + errors**2 / 4))
        sensitivity = self.jacobian * weights[:, None] / self.priors.slopes(self.x)
        left = np.diag(np.linalg.inv(sensitivity.T @ sensitivity + np.eye(self.x.size)))
        return [name for name, variance in zip(self.priors.names, left, strict=True) if variance < 0.5]

    def _residuals(self, x: Floats, times: Floats) -> Floats:
        """Their squares add up to a soft L1 loss on the cells, and a plain one on the priors."""
        errors = np.log(times / self.measured) / self.noise
        robust = np.sign(errors) * np.sqrt(2 * (np.sqrt(1 + errors**2) - 1))
        return np.concatenate([robust, self.priors.residuals(x)])


def _differentiate(wanted: Sequence[tuple[_Point, Bools]]) -> None:
    """Finds the marked entries of each point's Jacobian, in one batch of simulations."""
    columns = [(point, at, rows) for point, needed in wanted for at, rows in enumerate(needed.T) if rows.any()]
    requests = [
        ({**point.values, point.priors.names[at]: point.x[at] + _STEP * point.scale[at]}, point.indices[rows])
        for point, at, rows in columns
    ]
    for (point, at, rows), times in zip(columns, wanted[0][0].cells.times(requests) if columns else [], strict=True):
        change = times - point.times[rows]
        point.jacobian[rows, at] = np.where(np.abs(change) > 1e-9 * times, change, 0) / (_STEP * point.scale[at])


def fit(cells: Cells, indices: Ints, start: Values | None = None) -> Fit:
    """Fits the cells at `indices`. From a `start` that is fitted to most of them, it takes fewer iterations."""
    model = cells.model
    priors, values = _Priors(model), dict(start or model.start())
    (times,) = cells.times([(values, indices)])
    needed = np.ones((indices.size, len(priors.names)), bool)
    decided: set[str] = set()
    coarse, wide = any(choice.stride > 1 for choice in model.choices.values()), True
    for iteration in range(_WIDE_ITERATIONS - 1 if start else 0, _ITERATIONS):
        point = _Point(cells, indices, priors, values, times)
        _differentiate([(point, needed)])
        # The first iteration searches no choice, which would only make up for a poor first guess.
        if iteration:
            target, narrowed = _search(point, wide)
            decided = narrowed if wide else decided
        else:
            target = point.solve()[1]
        values, times = _advance(point, target)
        kept_choices = iteration and all(values[name] == point.values[name] for name in model.choices)
        needed = point.jacobian != 0 if kept_choices else np.ones_like(needed)
        settled = kept_choices and point.loss(values, times) > (1 - _SETTLED) * point.loss(point.values, point.times)
        if settled and not (wide and coarse):
            break
        wide = wide and not settled and iteration + 1 < _WIDE_ITERATIONS
    return Fit(_rounded_off(point, values), frozenset({*point.determined(), *decided}))


def _search(point: _Point, wide: bool) -> tuple[dict[str, float], set[str]]:
    """The best values with the best of each choice, and the choices that the cells narrow down."""
    solution, decided = point.solve(), set()
    for name, choice in point.cells.model.choices.items():
        options = np.array(_candidates(choice, point.values[name], wide))
        points = [point, *point.with_options(name, options[1:].tolist())]
        solutions = [solution, *(other.solve() for other in points[1:])]
        losses = np.array([loss for loss, _ in solutions])
        plausible = options[losses < losses.min() + _DECISIVE]
        if plausible.max() <= 4 * plausible.min():
            decided.add(name)
        losses[options == choice.expected] -= _DECISIVE
        # Among options that no cell tells apart, a wide search takes the middle one, and a narrow one stays put.
        (ties,) = np.nonzero(losses < losses.min() + _DECISIVE / 20)
        best = ties[options[ties].argsort()[ties.size // 2]] if wide else ties[0]
        point, solution = points[best], solutions[best]
    return solution[1], decided


def _candidates(choice: Choice, present: float, wide: bool) -> list[float]:
    at = int(np.searchsorted(choice.options, present))
    near = choice.options[max(at - (choice.stride + 1) // 2, 0) : at + (choice.stride + 1) // 2 + 1]
    return list(dict.fromkeys([present, choice.expected, *(choice.options[:: choice.stride] if wide else near)]))


def _advance(point: _Point, target: Values) -> tuple[dict[str, float], Floats]:
    """The longest of three steps towards `target` that lowers the simulated loss, or else no step."""
    for share in (1, 0.5, 0.2):
        moved = {name: point.values[name] + share * (target[name] - point.values[name]) for name in point.priors.names}
        values = {**target, **moved}
        (times,) = point.cells.times([(values, point.indices)])
        if point.loss(values, times) < point.loss(point.values, point.times):
            return values, times
    return dict(point.values), point.times


def _rounded_off(point: _Point, values: Values) -> dict[str, float]:
    """The solver never quite reaches 0, or the value of the tier below. This goes there where no cell would notice."""
    x, result, parameters = point.priors.vector(values), dict(values), point.cells.model.parameters
    effects = (np.abs(point.jacobian) / point.times[:, None]).max(axis=0)
    for (name, parameter), effect, scale in zip(parameters.items(), effects, point.priors.scales(x), strict=True):
        value, is_tier = result[name], parameter.unit and parameters[parameter.unit].setting == parameter.setting
        if is_tier and effect * abs(value - result[parameter.unit]) < _NEGLIGIBLE:
            result[name] = result[parameter.unit]
        elif effect * value < _NEGLIGIBLE and not parameter.positive and (parameter.optional or value < scale / 20):
            result[name] = 0.0
    return result
