"""Newton's method on a joint likelihood, and the bounds that each of its steps gives.

The bounds are those of kernels/duality.py, with one reach for all of the deviance's terms. Take the
step d to the quadratic forecast's minimum within some model. If its reach u is at most 1, that
model's deviance is at least the forecast less `inflation(u) d'Hd`.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from leanfit.core.arrays import Floats, Ints
from leanfit.core.joint import Sample
from leanfit.core.runtime import checkpoint
from leanfit.core.tolerances import CONVERGED, DEVIANCE_ERROR, TINY
from leanfit.fitting.fit import Fit

_MOST_STEPS, _MOST_HALVINGS = 200, 40
# No step shifts a row by more than this beyond the present range of the linear predictor.
_LONG_STEP = 4.0
# A Hessian is unsound if a parameter has under this share of its curvature to itself.
_WEAK = 1e-7
# On an exponential tail, steps keep a reach of about 1 while their promise vanishes.
_DIVERGING = 0.1
_FORECAST_ERROR = 1e-5


class Expansion(NamedTuple):
    """The deviance at a position, to second order."""

    position: Floats
    intercepts: Floats
    eta: Floats
    deviance: float
    score: Floats
    hessian: Floats
    step: Floats
    reach: float  # of the step
    sound: bool

    @property
    def decrement(self) -> float:
        """What the step promises to take off the deviance."""
        return float(self.score @ self.step)

    @property
    def lower(self) -> float:
        """No position has a lower deviance."""
        if not self.sound or self.reach > 1:
            return 0.0
        slack = self.decrement * (1 + float(inflation(self.reach)))
        return self.deviance * (1 - DEVIANCE_ERROR) - slack

    @property
    def diverges(self) -> bool:
        """Only once the steps have ended."""
        return not self.reach < _DIVERGING


def inflation(reach: Any) -> Any:
    series = reach * (1 / 3 + reach * (1 / 6 + reach / 2)) + _FORECAST_ERROR
    return np.where(reach <= 1, series, np.inf)


def tolerance_of(sample: Sample) -> float:
    return CONVERGED * max(sample.weights.min(), 1e-8 * sample.weights.mean())


def null_position(sample: Sample, width: int) -> Floats:
    return np.append(sample.null_intercepts, np.zeros(width * sample.predictors))


def expanded(sample: Sample, z: Floats, position: Floats, highest: float) -> Expansion | None:
    """None if the deviance there is above `highest`, or undefined."""
    checkpoint()
    intercepts, eta = sample.predict(z, position[None])
    scores = sample.scores(intercepts, eta)
    if not scores.deviance[0] <= highest:
        return None
    score, hessian = sample.gradients(z, scores)[0], sample.hessian(intercepts[0], eta[0], z)
    step, sound = _solved(hessian, score, sample.weights.sum())
    moves = step[None, : intercepts.shape[1]]
    reach = float(sample.reach(intercepts[0], eta[0], moves, sample.shifts(z, step[None]))[0])
    deviance = float(scores.deviance[0])
    return Expansion(position, intercepts[0], eta[0], deviance, score, hessian, step, reach, sound)


def converged(
    sample: Sample, z: Floats, point: Expansion, tolerance: float, cutoff: float = np.inf
) -> Expansion:
    """Step on until no more than `tolerance` is promised, or the bound passes `cutoff`."""
    for _ in range(_MOST_STEPS):
        if point.decrement <= tolerance or point.lower > cutoff:
            break
        step = point.step
        if point.reach > _LONG_STEP:
            step = step * min(1, (_LONG_STEP + np.ptp(point.eta)) / point.reach)
        highest = point.deviance + 1e-13 * abs(point.deviance)
        for halvings in range(_MOST_HALVINGS):
            if moved := expanded(sample, z, point.position + step / 2**halvings, highest):
                break
        if not moved or (halvings and moved.deviance >= point.deviance):
            break
        point = moved
    return point


def fit_at(sample: Sample, point: Expansion, columns: Ints, center: Floats, scale: Floats) -> Fit:
    """The converged fit, given that z is `(x - center) @ scale`. A vector stands for a diagonal."""
    tolerance = tolerance_of(sample)
    if not point.diverges:
        intercept, coef = model_at(sample, point.position + point.step, center, scale)
        return Fit(columns, coef, intercept, max(point.deviance - point.decrement, 0.0))
    intercept, coef = model_at(sample, point.position, center, scale)
    # On an exponential tail, a step promises half of what is left.
    limit = point.deviance - 2 * min(point.decrement, tolerance)
    moves = model_at(sample, point.step, center, scale)[1].reshape(len(columns), -1)
    spreads = 1 / scale if scale.ndim == 1 else np.linalg.norm(np.linalg.pinv(scale), axis=0)
    moved = np.abs(moves).max(axis=1) * spreads
    separated = tuple(columns[moved > 1e-3 * moved.max()].tolist())
    return Fit(columns, coef, intercept, limit if limit > 1e3 * tolerance else 0.0, separated, True)


def model_at(sample: Sample, position: Floats, center: Floats, scale: Floats) -> tuple[Any, Floats]:
    """The intercept and the coefficients, in the data's own units."""
    first = len(sample.null_intercepts)
    slopes = position[first:].reshape(-1, sample.predictors)
    slopes = scale[:, None] * slopes if scale.ndim == 1 else scale @ slopes
    intercept, coef = sample.as_model(position[:first], slopes)
    return intercept - center @ coef, coef


def _solved(hessian: Floats, score: Floats, weight: float) -> tuple[Floats, bool]:
    """Newton's step, and whether the Hessian is sound. If it is not, the step is damped."""
    if not len(score):
        return score, True
    factor, step, failed = lapack.dposv(hessian, score)
    least = np.maximum(_WEAK * hessian.diagonal(), _WEAK**2 * 1e3 * weight)
    if not failed and (factor.diagonal() ** 2 > least).all():
        return step, True
    values, vectors = np.linalg.eigh(hessian)
    return vectors @ (score @ vectors / np.maximum(values, 1e-15 * weight + TINY)), False
