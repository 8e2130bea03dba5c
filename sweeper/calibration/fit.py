"""Fitting a model's values to collective times, through the simulator.

A time is piecewise linear in the values: linear as long as the same chain of messages is the longest. So each
iteration takes the cells' tangents, and lets SciPy solve the robust problem on that linear model. The settings with
which times jump are searched among a few candidates.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from simcore.arrays import Bools, Floats, Ints
from sweeper.calibration.expectations import Choice
from sweeper.calibration.model import Model, Values
from sweeper.calibration.tangents import STEP, Tangents

_ITERATIONS, _WIDE_ITERATIONS = 9, 4  # After the wide ones, a search tries only the neighbours of a choice.
_NOISE = (0.01, 0.2)  # Limits of the estimated relative noise.
# The loss is a square within this share of the noise, and then a line. One that gave up on outliers altogether would
# let a fit explain the easy half of the cells and drop the rest.
_SOFTNESS = 0.35
_DECISIVE = 2.0  # How far the loss, twice a log-likelihood, must fall for a choice to leave its expected option.
_SETTLED = 0.01
_FOLDS = 4
_NEGLIGIBLE = 0.003  # A cost that adds less than this share to every cell is dropped.

_Solution = tuple[float, dict[str, float]]  # a loss and its values


class Fit(NamedTuple):
    values: Values
    determined: frozenset[str]  # The names of the values that the cells pin down.
    held_out: Floats  # Each cell's time under values that were fitted without its call; NaN if there are too few.


class _Priors:
    """Pulls each value weakly towards what is expected of it, on a scale that is logarithmic but reaches 0."""

    def __init__(self, model: Model) -> None:
        self.names = list(model.parameters)
        parameters = list(model.parameters.values())
        self._typical = np.array([parameter.typical for parameter in parameters])
        self._unit = np.array([self.names.index(parameter.unit) if parameter.unit else -1 for parameter in parameters])
        self._centre = np.arcsinh([0.0 if parameter.optional else 3.0 for parameter in parameters])
        self._spread = np.array([parameter.spread for parameter in parameters])
        self._firm = np.array([parameter.firm for parameter in parameters])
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
        share = x / self.scales(x)
        return np.asarray(
            np.where(self._firm, share - (self._centre > 0), np.arcsinh(3 * share) - self._centre) / self._spread
        )

    def slopes(self, x: Floats) -> Floats:
        """How fast each residual grows with its own value."""
        return np.asarray(1 / np.where(self._firm, self.scales(x), np.hypot(x, self.scales(x) / 3)) / self._spread)


class _Point:
    """The cells under one set of values, and their linear model around it."""

    def __init__(self, tangents: Tangents, indices: Ints, priors: _Priors, values: Values, times: Floats) -> None:
        self.tangents, self.indices, self.priors, self.values = tangents, indices, priors, values
        self.model, self.measured = tangents.cells.model, tangents.cells.seconds[indices]
        self.x = priors.vector(values)
        self.scale = np.maximum(self.x, priors.scales(self.x))
        self._steps = dict(zip(priors.names, (STEP * self.scale).tolist(), strict=True))
        self.times = times
        # A few cells can be matched exactly however noisy they are, so their count limits the estimate.
        noise = max(1.48 * np.median(np.abs(np.log(self.times / self.measured))), 1 / indices.size)
        self.noise = float(np.clip(noise, *_NOISE))
        self._slopes = tangents.slopes(values, indices, times, self._steps)
        self._gradient = tangents.gradient(values, indices, self._steps)

    @property
    def jacobian(self) -> Floats:
        jacobian: Floats = np.einsum("ic,icp->ip", self._slopes, self._gradient)
        jacobian[:, self.priors.names.index("call_overhead")] = 1
        return jacobian

    def with_options(self, name: str, options: Sequence[float]) -> "list[_Point]":
        """This point under other values of a searched setting."""
        trials, slows = [{**self.values, name: option} for option in options], self.model.choices[name].slows
        estimates = self.tangents.estimates(trials, self.indices, self._slopes, slows, self.noise)
        points = [copy(self) for _ in options]
        for point, values, (times, slopes) in zip(points, trials, estimates, strict=True):
            point.values, point.times, point._slopes = values, times, slopes
            if not slows:
                point._gradient = self.tangents.gradient(values, self.indices, self._steps)
        return points

    def is_like(self, other: "_Point") -> bool:
        return np.allclose(self.times, other.times, rtol=1e-6, atol=0)

    def loss(self, values: Values, times: Floats) -> float:
        return float(np.sum(self._residuals(self.priors.vector(values), times) ** 2))

    def solve(self, seen: Bools | None = None) -> _Solution:
        """The least loss and its values, if the cells change as the Jacobian says. Only those `seen` count."""
        jacobian = self.jacobian

        def residuals(y: Floats) -> Floats:
            x = y * self.scale
            times = np.maximum(self.times + jacobian @ (x - self.x), 1e-3 * self.times)
            return self._residuals(x, times if seen is None else np.where(seen, times, self.measured))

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
        robust = np.sign(errors) * np.sqrt(2 * (np.hypot(_SOFTNESS, errors) - _SOFTNESS))
        return np.concatenate([robust, self.priors.residuals(x)])


def fit(tangents: Tangents, calls: Ints) -> Fit:
    """Fits all cells. `calls` numbers the call of each, in an order of which any beginning is a fair sample."""
    model, every = tangents.cells.model, np.arange(calls.size)
    point, decided = _descend(tangents, every[: tangents.cells.searched], model.start(), model.choices)
    if calls.size > tangents.cells.searched:
        point, _ = _descend(tangents, every, point.values, {})
    held_out = np.full(calls.size, np.nan)
    for fold in range(_FOLDS if calls.max() + 1 >= _FOLDS else 0):
        unseen = calls % _FOLDS == fold
        held_out[unseen] = tangents.times(point.solve(~unseen)[1], every[unseen])
    return Fit(_rounded_off(point), frozenset({*point.determined(), *decided}), held_out)


def _descend(
    tangents: Tangents, indices: Ints, values: Values, choices: Mapping[str, Choice]
) -> tuple[_Point, set[str]]:
    """The best point for the cells at `indices`, and those of the `choices` that they narrow down."""
    priors, decided, wide = _Priors(tangents.cells.model), set[str](), bool(choices)
    point = _Point(tangents, indices, priors, values, tangents.times(values, indices))
    for iteration in range(_ITERATIONS):
        # The first iteration searches no choice, which would only make up for a poor first guess.
        _, (_, target), narrowed = _search(point, choices if iteration else {}, wide)
        decided = narrowed if wide else decided
        values, times = _advance(point, target)
        kept_choices = all(values[name] == point.values[name] for name in choices) and (iteration or not choices)
        settled = kept_choices and point.loss(values, times) > (1 - _SETTLED) * point.loss(point.values, point.times)
        point = _Point(tangents, indices, priors, values, times)
        if settled and not wide:
            break
        wide = wide and not settled and iteration + 1 < _WIDE_ITERATIONS
    return point, decided


def _search(point: _Point, choices: Mapping[str, Choice], wide: bool) -> tuple[_Point, _Solution, set[str]]:
    """The point with the best of each choice, its solution, and the choices that the cells narrow down."""
    solution, decided = point.solve(), set()
    for name, choice in choices.items():
        options = np.array(_candidates(choice, point.values[name], wide))
        points = [point, *point.with_options(name, options[1:].tolist())]
        solutions = [solution, *(solution if other.is_like(point) else other.solve() for other in points[1:])]
        if wide and choice.opens and options.size > 1 and options[0] == choice.expected == choice.options[0]:
            opened = {other: choices[other] for other in choice.opens}
            points[1], solutions[1], _ = _search(points[1], opened, wide)
        losses = np.array([loss for loss, _ in solutions])
        plausible = options[losses < losses.min() + _DECISIVE]
        if plausible.max() <= 4 * plausible.min():
            decided.add(name)
        losses[options == choice.expected] -= _DECISIVE * choice.caution
        # Among options that no cell tells apart, a wide search takes the middle one, and a narrow one stays put.
        (ties,) = np.nonzero(losses < losses.min() + _DECISIVE / 20)
        best = ties[options[ties].argsort()[ties.size // 2]] if wide else ties[0]
        point = points[best]
        solution = solutions[best][0], solutions[best][1] | {name: point.values[name]}
    return point, solution, decided


def _candidates(choice: Choice, present: float, wide: bool) -> list[float]:
    at = int(np.searchsorted(choice.options, present))
    near = choice.options[max(at - (choice.stride + 1) // 2, 0) : at + (choice.stride + 1) // 2 + 1]
    return list(dict.fromkeys([present, choice.expected, *(choice.options[:: choice.stride] if wide else near)]))


def _advance(point: _Point, target: Values) -> tuple[dict[str, float], Floats]:
    """The longest of three steps towards `target` that lowers the loss, or else no step."""
    for share in (1, 0.5, 0.2):
        moved = {name: point.values[name] + share * (target[name] - point.values[name]) for name in point.priors.names}
        values = {**target, **moved}
        times = point.tangents.times(values, point.indices, point.noise / 2)
        if point.loss(values, times) < point.loss(point.values, point.times):
            return values, times
    return dict(point.values), point.times


def _rounded_off(point: _Point) -> dict[str, float]:
    """The solver never quite reaches 0, or the value of the tier below. This goes there where no cell would notice."""
    x, result, parameters = point.x, dict(point.values), point.model.parameters
    effects = (np.abs(point.jacobian) / point.times[:, None]).max(axis=0)
    for (name, parameter), effect, scale in zip(parameters.items(), effects, point.priors.scales(x), strict=True):
        value, is_tier = result[name], parameter.unit and parameters[parameter.unit].setting == parameter.setting
        if is_tier and effect * abs(value - result[parameter.unit]) < _NEGLIGIBLE:
            result[name] = result[parameter.unit]
        elif effect * value < _NEGLIGIBLE and not parameter.positive and (parameter.optional or value < scale / 20):
            result[name] = 0.0
    return result
