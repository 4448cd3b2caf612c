"""The loss by passes over dense rows, for tall and streamed data."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.core.block import Block
from leanfit.core.likelihood import Likelihood
from leanfit.core.problem import Problem
from leanfit.core.rows import COPIED_CELLS
from leanfit.core.runtime import FIXED_TASKS, checkpoint, map_threads, slices
from leanfit.fitting.scaling import Scaling
from leanfit.methods.shrinkage.losses import Loss, Values, row_weights_at, scores_at

# A mean this many deviations from 0 is subtracted before products, not after.
_FAR = 1e3
_LEAST_PIECE_ROWS = 1024


class RowLoss(Loss):
    """Dense rows in any family, by passes that copy only a piece of them at a time."""

    def __init__(self, problem: Problem, scaling: Scaling) -> None:
        self.family, self.n, self.weight = problem.family, problem.n, problem.weight
        self.rows, self.scaling, self.unit = problem.rows, scaling, float(problem.intercept)
        self.dear_passes = not problem.rows.in_memory
        deviations = np.sqrt(np.maximum(problem.gram.diagonal()[:-1], 0) / self.weight)
        far = (np.abs(scaling.mean) > _FAR * deviations) & (deviations > 0)
        self.origin = scaling.mean * far

    def values(self, coef: Floats, whole: bool = True) -> Values:
        raw, shift = self.scaling.unscaled(coef[:, 1:]), self.scaling.mean - self.origin
        intercept = coef[:, 0] - raw @ shift
        total = self._sum(partial(_gradient_sums, self.family, self.origin, raw, intercept, whole))
        gradient = np.empty_like(coef)
        gradient[:, 0] = self.unit * total[:, 0]
        gradient[:, 1:] = self.scaling.scaled(total[:, 4:] - total[:, :1] * shift)
        return Values(gradient, *total[:, 1:4].T.copy())

    def hessian(self, coef: Floats, columns: Ints) -> Floats:
        own = columns[1:] - 1
        scaling = self.scaling.on(own)
        raw = scaling.unscaled(coef[columns[1:]])
        total = self._sum(partial(_hessian_sums, self.family, own, scaling.mean, raw, coef[0]))
        total[1:, 1:] = scaling.scaled_gram(total[1:, 1:])
        total[0, 1:] = total[1:, 0] = self.unit * scaling.scaled(total[0, 1:])
        total[0, 0] *= self.unit
        return total

    def _sum(self, function: Callable[[Block], Floats]) -> Floats:
        """One pass. Rows in memory are cut here, which spares a fold its copy."""
        by_pieces = partial(_sum_of_pieces, function)
        if self.dear_passes:
            return total_of(self.rows.map(by_pieces)) / self.weight
        block = self.rows.masked
        parts = map(block.take, slices(len(block), min(FIXED_TASKS, block.x.size // COPIED_CELLS)))
        return total_of(map_threads(by_pieces, parts)) / self.weight


def total_of(parts: Iterable[Floats]) -> Floats:
    total: Any = 0.0
    for part in parts:
        checkpoint()
        total += part
    return total


def piece_cuts(count: int, width: int) -> list[slice]:
    """Runs of rows that are small enough to copy, and long enough for a product."""
    return slices(count, count // max(COPIED_CELLS // max(width, 32), _LEAST_PIECE_ROWS))


def _sum_of_pieces(function: Callable[[Block], Floats], block: Block) -> Floats:
    return total_of(function(block.take(cut)) for cut in piece_cuts(*block.x.shape))


def _gradient_sums(
    family: Likelihood, origin: Floats, coef: Floats, intercept: Floats, whole: bool, block: Block
) -> Floats:
    """For each model: the sum of the scores, the other sums of `scores_at`, the gradients."""
    x = block.x - origin if origin.any() else block.x
    eta = coef @ x.T
    eta += intercept[:, None]
    if block.offset is not None:
        eta += block.offset
    score, *sums = scores_at(family, block, eta, whole)
    return np.column_stack([score.sum(axis=1), *sums, score @ x])


def _hessian_sums(
    family: Likelihood, columns: Ints, mean: Floats, coef: Floats, intercept: float, block: Block
) -> Floats:
    x = (block.x if len(columns) == block.x.shape[1] else block.x[:, columns]) - mean
    eta = x @ coef + (intercept if block.offset is None else intercept + block.offset)
    roots = np.sqrt(row_weights_at(family, block, eta))
    x *= roots[:, None]
    sums = np.empty((len(columns) + 1, len(columns) + 1))
    sums[0, 0], sums[1:, 1:] = roots @ roots, x.T @ x
    sums[0, 1:] = sums[1:, 0] = roots @ x
    return sums
