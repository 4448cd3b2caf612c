"""IRLS for a model with a factor of many levels, each step absorbing the factor anew.

A step costs what one without the factor does (Stammann 2018, "Fast and feasible estimation of
generalized linear models with high-dimensional k-way fixed effects").
"""

from typing import NamedTuple

import numpy as np

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.likelihood import Likelihood
from leanfit.core.moments import triangular
from leanfit.core.tolerances import CONVERGED, DEPENDENT, LEAST_CURVATURE
from leanfit.fitting.fit import Fit
from leanfit.fitting.newton import LONG_STEP, Newton, least_deviance, near_responses
from leanfit.fitting.separation import NEGLIGIBLE, separated_rows
from leanfit.fitting.within import Information, Within

# An effect that stands for infinity.
_FAR = 40.0


def fit_within(
    family: Likelihood, within: Within, columns: Ints, mean: float, tolerance: float
) -> Fit | None:
    """None if it does not converge. The columns must be independent."""
    # A level whose responses all lie at one end of their range is separated whatever the slopes.
    ends, rows = np.zeros(within.level_count), within.block
    for end, sign in zip(family.bounds, (-1, 1), strict=True):
        ends[within.totals(1.0 * (rows.y != end)) == 0] = sign
    ends[0] *= within.intercept
    rest = within.take(np.flatnonzero(ends[within.codes] == 0)) if ends.any() else within
    irls = _WithinIrls(family, rest, tolerance)
    irls.start(start_within(family, rest, mean))
    if (step := irls.converge()) is None:
        return None
    position, deviance = irls.position + step, irls.sums.deviance
    promised = float(irls.sums.score @ step)
    position[np.flatnonzero(ends)] = _FAR * ends[ends != 0]
    eta, y = rest.predictor(position), rest.block.y
    remains = ~separated_rows(family, y, family.unit_deviance(y, eta))
    coef, intercept = within.model(position)
    if not ends.any() and remains.all():
        return Fit(columns, coef, intercept, deviance - promised)
    separated = tuple(columns[_undetermined(rest.take(np.flatnonzero(remains)))].tolist())
    limit = least_deviance(deviance, promised, not remains.all()) if remains.any() else 0.0
    return Fit(columns, coef, intercept, limit, separated, bool(separated))


def start_within(family: Likelihood, within: Within, mean: float) -> Floats:
    """Regress shrunken responses on the columns, which is a sound start with any offset."""
    weights, weighted = near_responses(family, mean, within.block)
    return Information(within, weights).solve(within.products(weighted))


class _Sums(NamedTuple):
    deviance: float
    score: Floats
    weights: Floats


class _WithinIrls(Newton[_Sums]):
    def __init__(self, family: Likelihood, within: Within, tolerance: float) -> None:
        self.family, self.within = family, within
        self.tolerance = tolerance if family.exact_curvature else tolerance * CONVERGED**0.5

    def sums_at(self, position: Floats) -> _Sums:
        y, weights = self.within.block.y, self.within.block.weights_or_ones
        eta = self.within.predictor(position)
        score, curvature = self.family.derivatives(y, eta)
        return _Sums(
            float(weights @ self.family.unit_deviance(y, eta)),
            self.within.products(weights * score),
            weights * np.maximum(curvature, LEAST_CURVATURE),
        )

    def _step(self) -> Floats:
        return Information(self.within, self.sums.weights).solve(self.sums.score, LONG_STEP)

    def _longest(self, step: Floats) -> float:
        return np.inf  # each level's own move is limited


def _undetermined(within: Within) -> Bools:
    """For each of the model's columns, whether these rows leave its coefficient free."""
    x, ones = within.block.x, np.ones(len(within.block))
    norms = np.linalg.norm(x, axis=0)
    means, centred = within.centred(x / np.where(norms > 0, norms, 1.0), ones)
    _, values, vectors = np.linalg.svd(triangular(centred))
    free = vectors[np.count_nonzero(values > DEPENDENT) :].T
    empty = within.totals(ones) == 0
    moves = np.linalg.norm((means[1:] - means[0]) @ free, axis=1) * np.sqrt(len(ones))
    levels = empty[1:] | (empty[0] and within.intercept) | (moves > NEGLIGIBLE)
    return np.insert(np.linalg.norm(free, axis=1) > NEGLIGIBLE, within.dummies.start, levels)
