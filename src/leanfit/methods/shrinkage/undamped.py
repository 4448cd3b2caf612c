"""Full Newton steps for several lambdas at once, for the losses that walk.py does not serve.

They need the gradient but never the deviance.
From a warm start no line search is needed. Progress is measured by the Newton decrement, which is
between one and two times what a step promises to take off the objective.
"""

from dataclasses import replace

import numpy as np

from leanfit.core.arrays import Floats
from leanfit.methods.shrinkage.kernels.following import BRISK, CAUTION, MOST_STEPS
from leanfit.methods.shrinkage.kernels.penalty import Points
from leanfit.methods.shrinkage.objective import ROUGH_UNTIL, Objective, group_norms
from leanfit.methods.shrinkage.quadratic import QuadraticModel
from leanfit.methods.shrinkage.stacked import StackedModel

# A joint likelihood's Hessian changes too much along the path to serve more lambdas than this:
# with one slope for each column, and with several.
_RUN, _GROUPED_RUN = 20, 12


def full_newton(
    objective: Objective, lambdas: Floats, start: Floats, goal: float
) -> tuple[Floats, Floats]:
    """Coefficients for some first lambdas, and an estimate of their objective's excess.

    Steps end once that is within `goal`. Where the decrement grows, the last steps are undone.
    """
    model = QuadraticModel
    if objective.loss.family.joint:
        run = _GROUPED_RUN if objective.loss.family.predictors > 1 else _RUN
        model, lambdas, start = StackedModel, lambdas[:run], start[:run]
    coef, fallback = start.copy(), start.copy()
    decrements, excess = np.full((2, len(lambdas)), np.inf)
    rough = replace(objective, loss=objective.rough or objective.loss)
    rows, quadratic = np.arange(len(lambdas)), None
    for _ in range(MOST_STEPS):
        used = rough if excess[rows].max() > ROUGH_UNTIL * objective.null_loss else objective
        points = used.gradients_at(lambdas[rows], coef[rows])
        if not np.isfinite(points.gradient).all():
            coef[rows], excess[rows] = fallback[rows], np.inf
            break
        if quadratic is None or not quadratic.covers(points):
            quadratic = model(rough, points)
        if quadratic.is_swept:  # sweeps are steered by the duality gap
            break
        targets = quadratic.minima(points, used.loss.rounding)
        now, before = _decrements(objective, points, targets), decrements[rows]
        if not (better := now < before).all():
            coef[rows], excess[rows] = fallback[rows], np.inf
            rows, now, before = rows[better], now[better], before[better]
            targets = targets[better]
        rate = now / before
        fallback[rows], coef[rows], decrements[rows] = points.coef[better], targets, now
        excess[rows] = now * np.where(rate > 0, np.minimum(CAUTION * rate, 1), 1)
        going = excess[rows] > goal
        if not len(rows := rows[going]):
            break
        if rate[going].max() > BRISK:
            quadratic = None
    return coef, excess


def _decrements(objective: Objective, points: Points, targets: Floats) -> Floats:
    penalty = objective.penalty
    old, new = group_norms(penalty, points.coef), group_norms(penalty, targets)
    added = (new - old) @ penalty.l1 + (new**2 - old**2) @ penalty.l2 / 2
    return np.abs(np.vecdot(points.gradient, targets - points.coef) - points.lambdas * added)
