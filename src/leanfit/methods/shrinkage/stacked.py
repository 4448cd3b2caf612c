"""Newton's steps for several lambdas in one stack of small linear systems, with no kernel.

This is the primal-dual active-set method (Hintermüller, Ito and Kunisch 2002): a proximal step
guesses the active groups and their directions, and the KKT equations are linearised there. It needs
a close start, so the active-set method takes over where the guesses do not settle.
"""

import numpy as np
from scipy.linalg import lapack

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.lazy import lazy
from leanfit.core.tolerances import LOSS_ROUNDING, TINY
from leanfit.methods.shrinkage.kernels.penalty import Points
from leanfit.methods.shrinkage.objective import BARRED, by_column, group_norms
from leanfit.methods.shrinkage.quadratic import QuadraticModel

# With more columns, factoring afresh for each lambda costs too much.
_WIDEST = 72
_MOST_GUESSES = 8
# Each column must have this share of its curvature to itself.
_INDEPENDENT = 1e-6
# A guess stands if the next turns no group by an angle with a smaller cosine.
_ALIGNED = 0.99


class StackedModel(QuadraticModel):
    """For points that each have their own gradient, and all the same curvature."""

    def minima(self, points: Points, rounding: float = LOSS_ROUNDING) -> Floats:
        if not self._is_suited:
            return super().minima(points, rounding)
        coef, rows = points.coef[:, self.columns], np.arange(len(points.coef))
        gradient, result = points.gradient[:, self.columns], np.zeros_like(points.coef)
        linear, lambdas = gradient + coef @ self.hessian, points.lambdas[:, None]
        l1, l2 = (lambdas * each[self._owner] for each in (self.penalty.l1, self.penalty.l2))
        active, direction, bend = self._guess(coef, gradient, l1)
        for _ in range(_MOST_GUESSES):
            coef = self._solved(active, direction, bend, linear - l1 * direction, l2)
            result[rows[:, None], self.columns] = coef
            if not l1.any():  # nothing was guessed
                return result
            guess = self._guess(coef, linear - coef @ self.hessian, l1)
            cosines = np.where(active & (l1 > 0), (direction * guess[1]) @ self._same, 1)
            going = ((active != guess[0]) | (cosines < _ALIGNED)).any(axis=1)
            guess[0][cosines < 0] = False  # it has passed through zero
            if not going.any():
                return result
            rows, linear, l1, l2, active, direction, bend = (
                each[going] for each in (rows, linear, l1, l2, *guess)
            )
        result[rows] = super().minima(Points(*[each[rows] for each in points]), rounding)
        return result

    def _guess(self, coef: Floats, gradient: Floats, l1: Floats) -> tuple[Bools, Floats, Floats]:
        """By column: whether its group is active, its direction, and the curvature across that."""
        ahead = coef + self._lengths * gradient
        norms = group_norms(self.penalty, ahead)[:, self._owner]
        left = norms - self._lengths * l1
        return (left > 0) | (l1 == 0), ahead / (norms + TINY), l1 / np.where(left > 0, left, np.inf)

    def _solved(
        self, active: Bools, direction: Floats, bend: Floats, linear: Floats, l2: Floats
    ) -> Floats:
        matrices, coef = self.hessian[None].repeat(len(active), axis=0), linear * active
        if len(self.penalty.l1) < len(self.columns):
            first, second = self._pairs
            across = (first == second) - direction[:, first] * direction[:, second]
            matrices[:, first, second] += bend[:, first] * across
        # So steep a wall parts a column from the others, far below rounding.
        matrices.reshape(len(coef), -1)[:, :: len(self.columns) + 1] += np.where(active, l2, BARRED)
        for matrix, row in zip(matrices.mT, coef, strict=True):
            row[:] = lapack.dposv(matrix, row, lower=1, overwrite_a=1)[1]
        return coef * active

    @lazy
    def _is_suited(self) -> bool:
        if self.is_swept or len(self.columns) > _WIDEST or self.penalty.sign.any():
            return False
        factor, failed = lapack.dpotrf(self.hessian)
        least = _INDEPENDENT * self.hessian.diagonal()
        return not failed and bool((factor.diagonal() ** 2 > least).all())

    @lazy
    def _owner(self) -> Ints:
        return by_column(self.penalty, np.arange(len(self.penalty.l1)))

    @lazy
    def _same(self) -> Floats:
        """1 for two columns of one group."""
        return 1.0 * (self._owner[:, None] == self._owner)

    @lazy
    def _pairs(self) -> tuple[Ints, ...]:
        return self._same.nonzero()

    @lazy
    def _lengths(self) -> Floats:
        """Of the proximal step, for each unit of the gradient."""
        return 1 / (self._same @ self.hessian.diagonal())
