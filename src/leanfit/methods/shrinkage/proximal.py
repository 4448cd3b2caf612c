"""Accelerated proximal gradient steps (Beck and Teboulle 2009), for very many active groups.

Groups bend the objective, so that each Newton step needs a new factor of a large Hessian. These
steps need only products with the columns in play, which neighbouring lambdas share. Momentum
restarts when it points uphill (O'Donoghue and Candès 2015).
"""

import numpy as np

from leanfit.core.arrays import Floats
from leanfit.methods.shrinkage.kernels.penalty import Penalty
from leanfit.methods.shrinkage.kernels.proximal_step import AHEAD, COEF, LAMBDA, PROMISE, step_each
from leanfit.methods.shrinkage.losses import Loss
from leanfit.methods.shrinkage.objective import (
    ROUGH_UNTIL,
    Objective,
    by_column,
    group_norms,
    restricted,
)

_MOST_ROUNDS, _STEPS_IN_A_ROUND = 40, 60
# A group is in play if its gradient is this share of what would make it enter.
_NEARLY_ACTIVE = 0.97
# The excess is taken to be at most this many times what the last step promised.
_CAUTION = 30


def fista(
    objective: Objective, lambdas: Floats, start: Floats, goal: float
) -> tuple[Floats, Floats]:
    """As `full_newton`: coefficients, and an estimate of their objective's excess."""
    penalty, coef, excess = objective.penalty, start.copy(), np.full(len(lambdas), np.inf)
    rough_goal = ROUGH_UNTIL * objective.null_loss
    playing = np.zeros(len(penalty.l1), dtype=bool)
    for turn in range(_MOST_ROUNDS):
        points = objective.at(lambdas, coef) if objective.certified else None
        gradient = (points or objective.gradients_at(lambdas, coef)).gradient
        pressure = group_norms(penalty, gradient) - lambdas[:, None] * penalty.l1
        excess[(pressure[:, ~playing] > 0).any(axis=1)] = np.inf
        going = ~(points.gap <= objective.goal) if points else excess > goal
        if not going.any():
            break
        near = pressure >= (_NEARLY_ACTIVE - 1) * lambdas[:, None] * penalty.l1
        playing[:] = (near | (group_norms(penalty, coef) > 0)).any(axis=0)
        part, columns = restricted(penalty, playing)
        is_rough = goal > rough_goal or turn == 0
        posed = objective.loss.on(columns, is_rough), part, max(goal, rough_goal * is_rough)
        cells = np.flatnonzero(going)[:, None], columns
        coef[cells], excess[going] = _steps(*posed, lambdas[going], coef[cells])
    return coef, excess


def _steps(
    loss: Loss, penalty: Penalty, goal: float, lambdas: Floats, coef: Floats
) -> tuple[Floats, Floats]:
    """A lambda leaves once its steps promise little."""
    vectors, numbers = np.zeros((len(coef), 4, coef.shape[1])), np.ones((len(coef), 4))
    vectors[:, COEF], vectors[:, AHEAD], numbers[:, LAMBDA] = coef, coef, lambdas
    owner, scratch = by_column(penalty, np.arange(len(penalty.l1))), np.empty(len(penalty.l1))
    rows, excess = np.arange(len(coef)), np.empty(len(coef))
    for turn in range(1, _STEPS_IN_A_ROUND + 1):
        gradients = loss.values(vectors[:, AHEAD], whole=False).gradient
        step_each(penalty, owner, gradients, vectors, numbers, scratch)
        excess[rows] = _CAUTION * numbers[:, PROMISE]
        going = (excess[rows] > goal) & (turn < _STEPS_IN_A_ROUND)
        if not going.all():
            coef[rows] = vectors[:, COEF]
            rows, vectors, numbers = rows[going], vectors[going], numbers[going]
        if not len(rows):
            break
    return coef, excess
