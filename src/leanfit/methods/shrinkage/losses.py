"""The loss, deviance / 2n, in the solver's coordinates: the intercept, then the scaled columns.

Without an intercept the first coordinate stays, as a column of zeros. For least squares the null
model's intercept is taken out of the response beforehand.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from leanfit.core.arrays import Floats, Ints
from leanfit.core.block import Block
from leanfit.core.interruptible import interruptible
from leanfit.core.lazy import lazy
from leanfit.core.likelihood import Likelihood
from leanfit.core.problem import Problem
from leanfit.core.runtime import THREAD_WORTHY, map_threads, slices
from leanfit.core.tolerances import LEAST_CURVATURE, LOSS_ROUNDING
from leanfit.fitting.scaling import Scaling
from leanfit.fitting.variances import CACHED_CELLS

# With more cells, a pass for each lambda would wait for memory.
WALKED_CELLS = 1 << 20


class Values(NamedTuple):
    """The loss at several sets of coefficients, one to a row."""

    gradient: Floats
    loss: Floats
    pearson: Floats
    curvature: Floats


class Loss(ABC):
    family: Likelihood
    n: int
    dear_passes = False
    # Whether `predictor_corrector` serves it.
    is_walked = False
    # Of a gradient, as a share of the largest that it could be.
    rounding = LOSS_ROUNDING
    # The leading coordinates, which are intercepts.
    intercepts = 1

    @abstractmethod
    def values(self, coef: Floats, whole: bool = True) -> Values:
        """Unless `whole`, the loss and Pearson's statistic may be left out."""

    @abstractmethod
    def hessian(self, coef: Floats, columns: Ints) -> Floats:
        """On these coordinates: the intercept and whole groups. It may be shared."""

    def has_many_groups(self, coef: Floats) -> bool:
        """Whether steps that need no Hessian are the cheaper near here. They need `on`."""
        return False

    def on(self, columns: Ints, is_rough: bool) -> "Loss":
        """The loss over the intercepts and these whole groups alone. It may be rough, if asked."""
        raise NotImplementedError

    def admitted(self, coef: Floats, fallback: Floats) -> Floats:
        """These rows of coefficients, with `fallback` for any at which the loss is undefined."""
        return coef

    def is_too_wide(self, width: int, grouped: bool = False) -> bool:
        """Whether solving with a Hessian this wide costs more than sweeps over the columns."""
        return False


class GramLoss(Loss):
    """Least squares from the Gram matrix alone."""

    def __init__(self, problem: Problem, scaling: Scaling) -> None:
        self.family, self.n = problem.family, problem.n
        gram, weight = problem.gram, problem.rows.moments.weight
        self.matrix = np.empty_like(gram)
        self.matrix[0], self.matrix[:, 0], self.matrix[0, 0] = 0, 0, problem.intercept
        scaling.scaled_gram(gram[:-1, :-1], out=self.matrix[1:, 1:])
        self.matrix[1:] /= weight
        self.linear = np.append(0.0, scaling.scaled(gram[-1, :-1]) / weight)
        self.total = gram[-1, -1] / weight

    def values(self, coef: Floats, whole: bool = True) -> Values:
        gradient = self.linear - thin_product(coef, self.matrix)
        squares = np.maximum(self.total - np.vecdot(coef, self.linear + gradient), 0)
        return Values(gradient, squares / 2, squares, np.ones(len(coef)))

    def hessian(self, coef: Floats, columns: Ints) -> Floats:
        whole = len(columns) == len(self.matrix)
        return self.matrix if whole else self.matrix[columns].take(columns, axis=1)


@dataclass(frozen=True, eq=False)
class ColumnLoss(Loss):
    """Some scaled columns held in memory, one to a row of `z`, which is dense or CSR."""

    family: Likelihood
    n: int
    z: Any
    response: Block  # its weights sum to 1

    @property
    def is_walked(self) -> bool:  # type: ignore[override]
        is_dense = not sparse.issparse(self.z)
        return is_dense and not self.family.quadratic and self.z.size <= WALKED_CELLS

    def values(self, coef: Floats, whole: bool = True) -> Values:
        count = 1
        if sparse.issparse(self.z):
            count = 2 if self.z.nnz * len(coef) > THREAD_WORTHY / 10 else 1
        elif whole and self.is_walked:  # a whole path at once would not stay in the cache
            count = min(len(coef) * self.z.shape[1] // CACHED_CELLS, len(coef) // 4)
        if count <= 1:
            return self._values(coef, whole)
        parts = map_threads(lambda run: self._values(coef[run], whole), slices(len(coef), count))
        return Values(*map(np.concatenate, zip(*parts, strict=True)))

    def _values(self, coef: Floats, whole: bool) -> Values:
        score, *sums = scores_at(self.family, self.response, self._eta(coef), whole)
        return Values(np.ascontiguousarray(score @ self.z.T), *sums)

    def scores(self, coef: Floats) -> Floats:
        """Weighted, so that their product with a scaled column is that column's gradient."""
        score = self.family.derivatives(self.response.y, self._eta(coef)).score
        return score * self.response.weights_or_ones

    def is_too_wide(self, width: int, grouped: bool = False) -> bool:
        if sparse.issparse(self.z):
            return width > np.clip(np.sqrt(self.z.nnz), 400, 3000)
        # Groups bend the objective, so that every step needs a new factor.
        return width > (max(400, self.n) if grouped else max(2000, 3 * self.n))

    def row_weights(self, coef: Floats) -> Floats:
        """The Hessian is `z @ diag(row_weights) @ z.T`."""
        if self.family.quadratic:
            return self.response.weights_or_ones
        return row_weights_at(self.family, self.response, self._eta(coef))

    def hessian(self, coef: Floats, columns: Ints) -> Floats:
        if self.family.quadratic and len(columns) == self.z.shape[0]:
            return self._gram
        return self._products(columns, self.row_weights(coef))

    @lazy
    def _gram(self) -> Floats:
        return self._products(np.arange(self.z.shape[0]), self.response.weights_or_ones)

    def _products(self, columns: Ints, weights: Floats) -> Floats:
        z, roots = self.z[columns], np.sqrt(weights)
        if sparse.issparse(z):
            z.data *= roots[z.indices]
            return interruptible(z.nnz * len(columns), z.dot, z.T).toarray(order="C")
        # Dependent columns are known by their pivots, which need double precision.
        z = z.astype(float, copy=False)
        z *= roots
        return interruptible(z.size * len(z), np.matmul, z, z.T)

    def _eta(self, coef: Floats) -> Floats:
        eta = np.ascontiguousarray(coef @ self.z)
        if self.response.offset is not None:
            eta += self.response.offset
        return eta


def columns_of(problem: Problem, scaling: Scaling, block: Block) -> ColumnLoss:
    """The loss on a scaled copy of a dense block."""
    z = np.empty((problem.p + 1, len(block)))
    z[0] = problem.intercept
    scaling.scaled(np.subtract(block.x, scaling.mean, out=z[1:].T), z[1:].T)
    shares = block.weights_or_ones / problem.weight
    return ColumnLoss(problem.family, problem.n, z, Block(z[:0].T, block.y, shares, block.offset))


def thin_product(coef: Floats, matrix: Floats) -> Floats:
    """`coef @ matrix`, with less work where few coefficients are in use."""
    if len(matrix) > 100 and 3 * len(used := np.flatnonzero(coef.any(axis=0))) < len(matrix):
        return coef[:, used] @ matrix[used]
    return coef @ matrix


def scores_at(family: Likelihood, block: Block, eta: Floats, whole: bool) -> tuple[Floats, ...]:
    """For each row of `eta`: the weighted scores, and the other `Values`."""
    weights, (score, curvature) = block.weights_or_ones, family.derivatives(block.y, eta)
    loss = pearson = np.full(len(eta), np.inf)
    if whole:
        loss = family.unit_deviance(block.y, eta) @ weights / 2
    # Only under the canonical link does Pearson's statistic bound the loss's part of the gap.
    if whole and family.canonical:
        pearson = (score**2 / (curvature + LEAST_CURVATURE)) @ weights
    if block.weights is not None:
        score *= weights
    return score, loss, pearson, curvature @ weights + LEAST_CURVATURE * weights.sum()


def row_weights_at(family: Likelihood, block: Block, eta: Floats) -> Floats:
    return block.weights_or_ones * (family.derivatives(block.y, eta).curvature + LEAST_CURVATURE)
