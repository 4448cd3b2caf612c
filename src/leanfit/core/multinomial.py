"""Unordered classes, each with its own linear predictor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special
from scipy.linalg import helmert

from leanfit.core.arrays import Floats
from leanfit.core.block import Block
from leanfit.core.classes import ClassLikelihood
from leanfit.core.joint import Sample, Scores

# Small arrays are stacked up to this size, which saves calls.
_CACHED_CELLS = 1 << 15


class Multinomial(ClassLikelihood):
    name = "multinomial"
    title = "multinomial logistic regression"

    @property
    def predictors(self) -> int:
        return len(self.classes) - 1

    def parameter_names(self, columns: Sequence[str], intercept: bool) -> list[str]:
        names = ["Intercept", *columns]
        return [f"{name} ({label})" for name in names for label in self.classes[1:]]

    def parameters(self, intercept: Any, coef: Floats) -> Floats:
        """Against the first class."""
        stacked = np.vstack([intercept, coef])
        return (stacked[:, 1:] - stacked[:, :1]).ravel()

    def sample(self, block: Block, symmetric: bool = False) -> Sample:
        count = len(self.classes)
        return _Softmax(
            block, self.totals(block), helmert(count) if symmetric else np.eye(count)[1:]
        )

    def mean(self, eta: Floats) -> Floats:
        return special.softmax(eta, axis=-1)

    def misclassified(self, y: Floats, eta: Floats) -> Floats:
        return 1.0 * (eta.argmax(axis=-1) != y)

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        # Sums over a short axis are far quicker when it is not the last.
        by_class = np.ascontiguousarray(np.moveaxis(eta, -1, 0))
        top = by_class.max(axis=0)
        return 2 * (np.log(np.exp(by_class - top).sum(axis=0)) + top - self._own(eta, y))


class _Softmax(Sample):
    """Each predictor adds a row of `contrasts` to the classes' log-probabilities."""

    def __init__(self, block: Block, totals: Floats, contrasts: Floats) -> None:
        super().__init__(block, np.arange(len(block)))
        self.contrasts, self.predictors = contrasts, len(contrasts)
        self.y = block.y.astype(np.int64)
        self.observed = contrasts[:, self.y] * self.weights
        self.root_weights, self.pairs = np.sqrt(self.weights), np.triu_indices(len(totals), 1)
        apart = contrasts.T[self.pairs[0]] - contrasts.T[self.pairs[1]]
        self.pair_squares = (apart[:, :, None] * apart[:, None]).reshape(len(apart), -1)
        differences = contrasts[:, 1:] - contrasts[:, :1]
        self.null_intercepts = np.linalg.solve(differences.T, np.log(totals[1:] / totals[0]))

    def scores(self, intercepts: Floats, eta: Floats, whole: bool = True) -> Scores:
        logits = self._logits(intercepts, eta)
        own = logits[:, self.y, self.order] if whole else None
        totals = np.exp(logits, out=logits).sum(axis=1)
        deviance = 2 * (np.log(totals) - own) @ self.weights if whole else np.full(len(eta), np.inf)
        rows = self.contrasts @ logits
        rows *= (-self.weights / totals)[:, None]
        rows += self.observed
        return Scores(deviance, rows.sum(axis=2), rows)

    def hessian(self, intercepts: Floats, eta: Floats, z: Floats) -> Floats:
        """A sum over pairs of classes, in which nothing cancels when a class is nearly certain."""
        roots, m = np.sqrt(self._chances(intercepts, eta) * self.root_weights), self.predictors
        width, (first, second) = len(z) + 1, self.pairs
        at_once = min(1 + _CACHED_CELLS // (width * z.shape[1]), len(first))
        room, grams = np.empty((at_once, width, z.shape[1])), np.empty((len(first), width, width))
        for pair in range(0, len(first), at_once):
            some, scaled = slice(pair, pair + at_once), room[: len(first) - pair]
            np.multiply(roots[first[some]], roots[second[some]], scaled[:, 0])
            np.multiply(z, scaled[:, :1], scaled[:, 1:])
            np.matmul(scaled, scaled.mT, grams[some])
        hessian = grams.reshape(len(first), -1).T @ self.pair_squares
        return hessian.reshape(width, width, m, m).transpose(0, 2, 1, 3).reshape(width * m, -1)

    def reach(self, intercepts: Floats, eta: Floats, moves: Floats, shifts: Floats) -> Floats:
        """A chance falls by the share by which its class moves less than the row's mean class."""
        chances, reaches = self._chances(intercepts, eta), np.empty(len(moves))
        at_once = 1 + _CACHED_CELLS // chances.size
        for first in range(0, len(moves), at_once):
            some = slice(first, first + at_once)
            logits = self.contrasts.T @ (shifts[some] + moves[some, :, None])
            falls = np.einsum("ki,dki->di", chances, logits) - logits.min(axis=1)
            reaches[some] = falls.max(axis=1)
        return reaches

    def bend(self, z: Floats, position: Floats, directions: Floats) -> Floats:
        """From the third cumulants of each row's classes."""
        chances, squares = (
            self._chances(*(part[0] for part in self.predict(z, position[None]))),
            0.0,
        )
        for some in self._few_at_a_time(directions):
            logits = self.contrasts.T @ (self.shifts(z, some) + some[:, : self.predictors, None])
            logits -= np.einsum("ki,dki->di", chances, logits)[:, None]
            squares += np.einsum("dki,dki->ki", logits, logits)
        centred = (chances * squares).sum(axis=0) - squares
        return (_with_ones(z) @ (self.contrasts @ (chances * centred) * self.weights).T).ravel()

    def score_residuals(self, intercepts: Floats, eta: Floats, z: Floats) -> Floats:
        rows = self.scores(intercepts[None], eta[None]).rows
        return (_with_ones(z)[:, None] * rows).reshape(-1, z.shape[1])

    def as_model(self, intercepts: Floats, slopes: Floats) -> tuple[Any, Floats]:
        return intercepts @ self.contrasts, slopes @ self.contrasts

    def as_position(self, intercept: Any, coef: Floats) -> tuple[Floats, Floats]:
        return self.contrasts @ intercept, coef @ self.contrasts.T

    def _chances(self, intercepts: Floats, eta: Floats) -> Floats:
        chances = np.exp(self._logits(intercepts, eta))
        chances /= chances.sum(axis=0)
        return chances

    def _logits(self, intercepts: Floats, eta: Floats) -> Floats:
        """By class and row, against each row's highest."""
        logits = self.contrasts.T @ (eta + intercepts[..., None])
        logits -= logits.max(axis=-2, keepdims=True)
        return logits


def _with_ones(z: Floats) -> Floats:
    return np.vstack([np.ones(z.shape[1]), z])
