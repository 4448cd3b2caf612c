"""The objective with its loss replaced by a quadratic, and the minimum of that."""

import numpy as np

from leanfit.core.arrays import Bools, Floats
from leanfit.core.interruptible import interruptible
from leanfit.core.lazy import lazy
from leanfit.core.tolerances import LOSS_ROUNDING
from leanfit.methods.shrinkage.descent import Sweeps
from leanfit.methods.shrinkage.kernels.active_set import minimise_each, new_active_set
from leanfit.methods.shrinkage.kernels.active_step import ActiveSet
from leanfit.methods.shrinkage.kernels.penalty import Points
from leanfit.methods.shrinkage.losses import ColumnLoss, thin_product
from leanfit.methods.shrinkage.objective import BARRED, Objective, group_norms, pulls, restricted

# A group is included if its gradient is this share of what would make it enter.
_NEARLY_ACTIVE = 0.99
# With so few columns, leaving some out saves nothing.
_FEW_COLUMNS = 40
# Updating a factor beats making a new one only over this many lambdas.
_NEARBY = 4
# The widest Hessian that is formed because coordinate descent is slow.
_WIDEST = 4000


class QuadraticModel:
    """One curvature for several points: that of the middle one.

    The active-set method minimises it, unless coordinate descent is cheaper and proves quick.
    """

    def __init__(self, objective: Objective, points: Points) -> None:
        self.objective, loss, middle = objective, objective.loss, len(points.coef) // 2
        self.coef, self.curvature = points.coef[middle], points.curvature[middle]
        self.penalty, self.columns = objective.penalty, np.arange(len(self.coef))
        self.left_out: Bools | None = None
        if len(self.coef) > _FEW_COLUMNS:
            self.left_out = ~_in_play(objective, points, _NEARLY_ACTIVE)
            self.penalty, self.columns = restricted(self.penalty, ~self.left_out)
        self.active_set: ActiveSet | None = None
        mostly_grouped = len(self.columns) > 1.5 * len(self.penalty.l1)
        self.is_swept = loss.is_too_wide(len(self.columns), mostly_grouped)

    def covers(self, points: Points) -> bool:
        """Whether no group that was left out violates the KKT conditions at these points."""
        return self.left_out is None or not _in_play(self.objective, points, 1)[self.left_out].any()

    def minima(self, points: Points, rounding: float = LOSS_ROUNDING) -> Floats:
        """Coefficients for each lambda, given the gradient at its own point or at one for all."""
        if self.is_swept:
            has_choice = len(self.columns) <= _WIDEST
            # That many sweeps cost about as much as solving with the Hessian.
            coef, settled = self.sweeps.minima(points, 100 + len(self.columns) // 6, has_choice)
            if settled or not has_choice:
                return coef
            self.is_swept = False
        # Along a path the Hessian changes mostly in size. Dividing all else by that is free.
        stretch = self.curvature / points.curvature
        coef = points.coef.take(self.columns, axis=1)
        linear = points.gradient.take(self.columns, axis=1) * stretch[:, None]
        linear += thin_product(coef, self.hessian)
        if (count := len(points.lambdas)) > len(coef):
            coef, linear = coef.repeat(count, axis=0), linear.repeat(count, axis=0)
        if self.active_set is None or len(coef) > _NEARBY:
            self.active_set = new_active_set(self.hessian, self.penalty, coef[0])
        # No column's gradient, over its length, can exceed this root.
        slack = rounding * np.sqrt(2 * self.objective.null_loss)
        posed = self.active_set, points.lambdas * stretch, linear, coef, slack
        interruptible(len(self.columns) ** 3, minimise_each, *posed)
        result = np.zeros((count, len(self.coef)))
        result[:, self.columns] = coef
        return result

    @lazy
    def sweeps(self) -> Sweeps:
        assert isinstance(self.objective.loss, ColumnLoss)
        return Sweeps(self.objective, self.objective.loss, self.coef)

    @lazy
    def hessian(self) -> Floats:
        return self.objective.loss.hessian(self.coef, self.columns)


def _in_play(objective: Objective, points: Points, share: float) -> Bools:
    """The groups that a step may move. For least squares that one step is the whole way."""
    penalty = objective.penalty
    if objective.loss.family.quadratic:
        return penalty.l1 < BARRED
    thresholds = share * points.lambdas[:, None] * penalty.l1
    near = pulls(penalty, points.gradient) >= thresholds
    return np.any(near | (group_norms(penalty, points.coef) > 0), axis=0)
