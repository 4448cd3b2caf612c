"""Ordered classes, which share one linear predictor."""

from collections.abc import Sequence
from copy import copy
from itertools import pairwise
from typing import Any

import numpy as np

from leanfit.core.arrays import Floats
from leanfit.core.block import Block
from leanfit.core.classes import ClassLikelihood
from leanfit.core.joint import Sample, Scores
from leanfit.core.links import LARGEST_EXPONENT
from leanfit.core.tolerances import TINY


class Ordinal(ClassLikelihood):
    """Proportional odds (McCullagh 1980).

    `eta` is the log odds of lying above each threshold, so the intercepts are minus the thresholds.
    """

    name = "ordinal"
    title = "ordinal logistic regression"

    def parameter_names(self, columns: Sequence[str], intercept: bool) -> list[str]:
        return [*map("{}|{}".format, self.classes, self.classes[1:]), *columns]

    def parameters(self, intercept: Any, coef: Floats) -> Floats:
        return np.append(-intercept, coef)

    def sample(self, block: Block, symmetric: bool = False) -> Sample:
        return _CumulativeLogit(block, self.totals(block))

    def mean(self, eta: Floats) -> Floats:
        return self._chance(*self._bounds(eta))

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        return -2 * np.log(self._chance(*(self._own(each, y) for each in self._bounds(eta))) + TINY)

    @staticmethod
    def _bounds(eta: Floats) -> tuple[Floats, Floats]:
        """For each class, the log odds of reaching it and of passing it."""
        end = np.full((*eta.shape[:-1], 1), np.inf)
        padded = np.concatenate([end, eta, -end], axis=-1)
        return padded[..., :-1], padded[..., 1:]

    def _chance(self, reaching: Floats, passing: Floats) -> Floats:
        """A difference of two probabilities, as a product that does not cancel."""
        inverse = self.link.inverse
        return inverse(reaching) * inverse(-passing) * -np.expm1(passing - reaching)


class _CumulativeLogit(Sample):
    """Rows are in order of class. Each has two logistic terms, for falling short of its class and
    for passing it, and the term -log(1 - exp(-gap)) in the gap between its thresholds."""

    def __init__(self, block: Block, totals: Floats) -> None:
        super().__init__(block, np.argsort(block.y, kind="stable"))
        self.counts, self.inner_totals = np.bincount(block.y.astype(np.int64)), totals[1:-1]
        self.firsts = np.cumsum(self.counts) - self.counts
        self.runs = [slice(a, a + c) for a, c in zip(self.firsts, self.counts, strict=True)]
        # Each row takes the intercepts to the gap between two thresholds.
        self.gaps = -np.diff(np.eye(len(totals) - 1), axis=0)
        self.null_intercepts = np.log(np.cumsum(totals[:0:-1])[::-1] / np.cumsum(totals[:-1]))

    def for_firth(self) -> Sample:
        """The observed information has a pole where two thresholds meet, which would draw those
        of a rare class together. One more row's term in each gap cancels it."""
        guarded = copy(self)
        guarded.inner_totals = self.inner_totals + 1
        return guarded

    def admits(self, intercepts: Floats) -> Any:
        return (_gaps(intercepts) > 0).all(axis=-1)

    def scores(self, intercepts: Floats, eta: Floats, whole: bool = True) -> Scores:
        (short, past), pressure = self._odds(intercepts, eta[:, 0]), self._pressure(intercepts)
        deviance = np.full(len(eta), np.inf)
        if whole:
            deviance = np.log1p(short + past + short * past) @ self.weights
            deviance = 2 * (deviance + np.log1p(pressure) @ self.inner_totals)
        short *= self.weights / (1 + short)
        past *= self.weights / (1 + past)
        own = self._by_class(short)[:, 1:] - self._by_class(past)[:, :-1]
        own += pressure * self.inner_totals @ self.gaps
        return Scores(deviance, own, (short - past)[:, None])

    def hessian(self, intercepts: Floats, eta: Floats, z: Floats) -> Floats:
        short, past = (self.weights * o / (1 + o) / (1 + o) for o in self._odds(intercepts, eta[0]))
        pressure, r = self._pressure(intercepts), len(intercepts)
        hessian, gaps = np.empty((r + len(z),) * 2), self.gaps
        hessian[:r, :r] = gaps.T * (pressure * (1 + pressure) * self.inner_totals) @ gaps
        own = self._by_class(short)[1:] + self._by_class(past)[:-1]
        for k, (below, above) in enumerate(pairwise(self.runs)):
            hessian[k, k] += own[k]
            hessian[k, r:] = hessian[r:, k] = z[:, below] @ past[below] + z[:, above] @ short[above]
        scaled = z * np.sqrt(short + past)
        hessian[r:, r:] = scaled @ scaled.T
        return hessian

    def reach(self, intercepts: Floats, eta: Floats, moves: Floats, shifts: Floats) -> Floats:
        highest, lowest = shifts.max(axis=(1, 2)), shifts.min(axis=(1, 2))
        logistic = np.maximum(highest + moves.max(axis=1), -lowest - moves.min(axis=1))
        # The conjugate of a gap's term bends twice as fast as that of a logistic one.
        gaps = 2 * (1 + self._pressure(intercepts)) * np.abs(_gaps(moves))
        return np.maximum(logistic, gaps.max(axis=1, initial=0))

    def score_residuals(self, intercepts: Floats, eta: Floats, z: Floats) -> Floats:
        short, past = (odds / (1 + odds) for odds in self._odds(intercepts, eta[0]))
        pressure = np.pad(self._pressure(intercepts), 1).repeat(self.counts)
        own = np.eye(len(self.counts)).repeat(self.counts, axis=1)
        thresholds = own[1:] * (short + pressure) - own[:-1] * (past + pressure)
        return np.vstack([thresholds, z * (short - past)]) * self.weights

    def _odds(self, intercepts: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """Of falling short of each row's class, and of passing it."""
        by_class = np.full((2, *intercepts.shape[:-1], len(self.counts)), -np.inf)
        by_class[0, ..., 1:], by_class[1, ..., :-1] = -intercepts, intercepts
        odds = by_class.repeat(self.counts, axis=-1)
        odds[0] -= eta
        odds[1] += eta
        # Under separation both parts are huge, so only their sum may be capped.
        np.exp(np.minimum(odds, LARGEST_EXPONENT, out=odds), out=odds)
        return odds[0], odds[1]

    def _pressure(self, intercepts: Floats) -> Floats:
        """How hard a row of each inner class pushes its thresholds apart."""
        gaps = _gaps(intercepts)
        return 1 / np.expm1(np.where(gaps > 0, np.minimum(gaps, LARGEST_EXPONENT), np.nan))

    def _by_class(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.firsts, axis=-1)


def _gaps(intercepts: Floats) -> Floats:
    return intercepts[..., :-1] - intercepts[..., 1:]
