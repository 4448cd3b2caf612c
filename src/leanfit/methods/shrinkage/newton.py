"""Minima of `deviance / 2n + penalty` by proximal Newton steps (Lee, Sun and Saunders 2014).

This is IRLS with a penalised inner problem. Neighbouring lambdas share a Hessian, and one pass over
the rows gives all their exact gradients. So an old or borrowed Hessian can slow the steps but not
change where they end. A batch that converges slowly is halved, and each half gets its own Hessian.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.runtime import checkpoint
from leanfit.core.tolerances import LOSS_ROUNDING
from leanfit.methods.shrinkage.kernels.penalty import Penalty, Points
from leanfit.methods.shrinkage.objective import BARRED, Objective, by_column
from leanfit.methods.shrinkage.quadratic import QuadraticModel

_MOST_HESSIANS = 60
_MOST_HALVINGS = 50
# A Hessian is kept while each step shrinks the gaps to this share.
_BRISK = 0.3


def minimised(objective: Objective, lambdas: Floats, start: Floats) -> Points:
    """The solution at each lambda. A gap above the goal means that the steps got no further."""
    points = objective.at(lambdas, start)
    # Each batch has its rows, the Hessians that it has had, and how many of the last were in vain.
    unsolved = np.flatnonzero(~(points.gap <= objective.goal))
    batches = [(unsolved, 0, 0)] if len(unsolved) else []
    while batches:
        rows, hessians, idle = batches.pop()
        before = points.objective[rows].sum(), points.gap[rows].sum()
        slow = _step_while_brisk(objective, points, rows)
        if not len(slow):
            continue
        gain = before[0] - points.objective[rows].sum()
        better = (
            gain > LOSS_ROUNDING * objective.null_loss or points.gap[rows].sum() < 0.9 * before[1]
        )
        # A shared Hessian is no evidence that a row's own would fail.
        shared = len(rows) > 1 and not objective.loss.family.quadratic
        idle = 0 if better or shared else idle + 1
        if idle < 3 and hessians < _MOST_HESSIANS:
            halves = slow[: len(slow) // 2], slow[len(slow) // 2 :]
            batches += [(half, hessians + 1, idle) for half in halves if len(half)]
    return points


def unpenalised(objective: Objective, free: Bools, start: Floats) -> Points:
    """The minimum of the loss alone over the marked coordinates, within their signs."""
    penalty = objective.penalty
    reach, sign = by_column(penalty, penalty.reach), by_column(penalty, penalty.sign)
    barrier = Penalty(
        np.arange(len(free) + 1), np.where(free, 0.0, BARRED), np.zeros(len(free)), reach, sign
    )
    return minimised(replace(objective, penalty=barrier), np.ones(1), start[None].copy())


def _step_while_brisk(objective: Objective, points: Points, rows: Ints) -> Ints:
    """Improve these rows in place with one Hessian, and return those that are left unsolved."""
    current = points if len(rows) == len(points.lambdas) else _taken(points, rows)
    quadratic = QuadraticModel(objective, current)
    while True:
        checkpoint()
        moved = _damped(objective, current, quadratic.minima(current))
        unsolved, brisk = ~(moved.gap <= objective.goal), moved.gap < _BRISK * current.gap
        _put(points, rows, moved)
        rows = rows[unsolved]
        if not (len(rows) and brisk[unsolved].all()):
            return rows
        current = moved if unsolved.all() else _taken(moved, unsolved)


def _damped(objective: Objective, current: Points, targets: Floats) -> Points:
    """Move each point toward its target, as far as the objective does not rise."""
    moved = objective.at(current.lambdas, targets)
    if objective.loss.family.quadratic:
        return moved
    highest = current.objective + LOSS_ROUNDING * (current.objective + objective.null_loss)
    for _ in range(_MOST_HALVINGS):
        worse = ~(moved.objective <= highest)
        if not worse.any():
            return moved
        halfway = (current.coef[worse] + moved.coef[worse]) / 2
        _put(moved, worse, objective.at(current.lambdas[worse], halfway))
    _put(moved, worse, _taken(current, worse))
    return moved


def _taken(points: Points, rows: Any) -> Points:
    return Points(*[values[rows] for values in points])


def _put(points: Points, rows: Any, others: Points) -> None:
    for values, new in zip(points[1:], others[1:], strict=True):
        values[rows] = new
