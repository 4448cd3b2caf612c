"""The objective with its loss replaced by a quadratic, and the minimum of that."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.kernels.active_set import minimise_each, new_search
from leanfit.kernels.active_step import Search
from leanfit.kernels.penalty import Penalty, Points
from leanfit.methods.shrinkage.descent import Implicit
from leanfit.methods.shrinkage.losses import ColumnLoss
from leanfit.methods.shrinkage.objective import BARRED, Objective, group_norms, restricted

# A group is included if its slope is this share of what would make it enter.
_NEARLY_ACTIVE = 0.95
# With so few columns, leaving some out saves nothing.
_FEW_COLUMNS = 40
_NEARBY = 4


class Quadratic(Protocol):
    def minima(self, points: Points) -> Floats:
        """Coefficients for each point's level, given the loss's slope at that point."""


def quadratic_at(objective: Objective, points: Points) -> Quadratic:
    """One curvature for all the points: that of the middle one."""
    penalty, columns = objective.penalty, np.arange(points.coef.shape[1])
    if len(columns) > _FEW_COLUMNS and not objective.loss.family.least_squares:
        thresholds = _NEARLY_ACTIVE * points.level[:, None] * penalty.l1
        near = group_norms(penalty, points.slope) >= thresholds
        near |= group_norms(penalty, points.coef) > 0
        penalty, columns = restricted(penalty, near.any(axis=0))
    elif len(columns) > _FEW_COLUMNS:
        penalty, columns = restricted(penalty, penalty.l1 < BARRED)
    loss, middle = objective.loss, len(points.coef) // 2
    if isinstance(loss, ColumnLoss) and loss.is_too_wide(len(columns)):
        return Implicit(objective, loss, points.coef[middle])
    hessian = loss.hessian(points.coef[middle], columns)
    return _Explicit(hessian, points.variance[middle], penalty, columns, objective.null_loss)


@dataclass
class _Explicit:
    hessian: Floats
    variance: float  # the mean over the rows, where the Hessian was taken
    penalty: Penalty
    columns: Ints
    null_loss: float
    search: Search | None = None

    def minima(self, points: Points) -> Floats:
        # Along a path the Hessian changes mostly in size. Dividing all else by that is free.
        stretch = self.variance / points.variance
        coef = points.coef.take(self.columns, axis=1)
        linear = points.slope.take(self.columns, axis=1) * stretch[:, None] + coef @ self.hessian
        # Updating the last factor beats making a new one only from a level nearby.
        if self.search is None or len(coef) > _NEARBY:
            self.search = new_search(self.hessian, self.penalty, coef[0])
        minimise_each(self.search, points.level * stretch, linear, coef, self.null_loss)
        result = np.zeros(points.coef.shape)
        result[:, self.columns] = coef
        return result
