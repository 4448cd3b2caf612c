"""Newton's steps on a joint likelihood, and the bounds that each of them gives.

The bounds are those of kernels/duality.py, with one reach for all of the deviance's terms. Take the
step d to the quadratic forecast's minimum within some model. If its reach u is at most 1, that
model's deviance is at least the forecast less `inflation(u) d'Hd`.
"""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from leanfit.core.arrays import Floats, Ints
from leanfit.core.joint import Sample
from leanfit.core.lazy import lazy
from leanfit.core.runtime import checkpoint
from leanfit.core.tolerances import CONVERGED, DEVIANCE_ERROR, TINY
from leanfit.fitting.fit import Fit
from leanfit.fitting.kernels import duality
from leanfit.fitting.newton import LONG_STEP, Newton, least_deviance

# A Hessian is unsound if a parameter has under this share of its curvature to itself.
_WEAK = 1e-7
# On an exponential tail, steps keep a reach of about 1 while their promise vanishes.
_DIVERGING = 0.1


class Expansion:
    """The deviance at a position, to second order. It is NaN where there is no model."""

    def __init__(self, sample: Sample, z: Floats, position: Floats) -> None:
        checkpoint()
        self.sample, self.z, self.position = sample, z, position
        intercepts, eta = sample.predict(z, position[None])
        scores = sample.scores(intercepts, eta)
        self.intercepts, self.eta = intercepts[0], eta[0]
        self.deviance, self.score = float(scores.deviance[0]), sample.gradients(z, scores)[0]

    @lazy
    def hessian(self) -> Floats:
        return self.sample.hessian(self.intercepts, self.eta, self.z)

    @lazy
    def root(self) -> Floats | None:
        """A lower triangle, of which `root.T @ root` is the inverse information."""
        if not len(self.position):
            return np.empty((0, 0))
        factor, failed = lapack.dpotrf(self.hessian, lower=1)
        return None if failed or np.isnan(factor).any() else lapack.dtrtri(factor, lower=1)[0]

    @lazy
    def _solution(self) -> tuple[Floats, bool]:
        return _solved(self.hessian, self.score, self.sample.weights.sum())

    @property
    def step(self) -> Floats:
        return self._solution[0]

    @property
    def sound(self) -> bool:
        return self._solution[1]

    @lazy
    def reach(self) -> float:
        return float(self.reaches(self.step[None], self.z)[0])

    def reaches(self, moves: Floats, z: Floats) -> Floats:
        """Of moves of the position, which may take in further columns."""
        own, shifts = moves[:, : len(self.intercepts)], self.sample.shifts(z, moves)
        return self.sample.reach(self.intercepts, self.eta, own, shifts)

    def converged(self, tolerance: float, cutoff: float = np.inf) -> "Expansion":
        """Step on until no more than `tolerance` is promised, or the bound passes `cutoff`."""
        newton = _JointNewton(self, tolerance, cutoff)
        newton.converge()
        return newton.sums

    @lazy
    def decrement(self) -> float:
        """What the step promises to take off the deviance."""
        return float(self.score @ self.step)

    @lazy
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


class _JointNewton(Newton[Expansion]):
    def __init__(self, start: Expansion, tolerance: float, cutoff: float) -> None:
        self.position, self.sums = start.position, start
        self.tolerance, self.cutoff = tolerance, cutoff

    def sums_at(self, position: Floats) -> Expansion:
        return Expansion(self.sums.sample, self.sums.z, position)

    def _step(self) -> Floats:
        return self.sums.step

    def _longest(self, step: Floats) -> float:
        # The columns have a mean square of 1.
        return float((LONG_STEP + np.linalg.norm(self.position)) / np.linalg.norm(step))

    def _is_needless(self) -> bool:
        point = self.sums
        return point.deviance - point.decrement > self.cutoff and point.lower > self.cutoff


def inflation(reach: Any) -> Any:
    return np.where(reach <= 1, duality.inflation.function(reach) + duality.FORECAST_ERROR, np.inf)


def tolerance_of(sample: Sample) -> float:
    return CONVERGED * max(sample.weights.min(), 1e-8 * sample.weights.mean())


def null_position(sample: Sample, width: int) -> Floats:
    return np.concatenate([sample.null_intercepts, np.zeros(width * sample.predictors)])


def fit_at(point: Expansion, columns: Ints, center: Floats, scale: Floats) -> Fit:
    """The converged fit, given that z is `(x - center) @ scale`. A vector stands for a diagonal."""
    sample, tolerance = point.sample, tolerance_of(point.sample)
    if not point.diverges:
        intercept, coef = model_at(sample, point.position + point.step, center, scale)
        return Fit(columns, coef, intercept, max(point.deviance - point.decrement, 0.0))
    intercept, coef = model_at(sample, point.position, center, scale)
    limit = least_deviance(point.deviance, min(point.decrement, tolerance), True)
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
