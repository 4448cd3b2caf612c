"""A predictor-corrector walk down the path of a GLM (Park and Hastie 2007), one lambda at a time.

The last two solutions and their gradients are carried on in a line. The minimum of the quadratic
about that point is the prediction: it needs no pass over the rows, and it turns at the kinks.
Full Newton steps then correct it, most often in one pass.
"""

from typing import NamedTuple

import numpy as np

from leanfit.compiled.decorators import scalar_helper, scalar_kernel
from leanfit.compiled.rows import anywhere, each, summed
from leanfit.compiled.vectors import assign
from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.tolerances import LOSS_ROUNDING
from leanfit.fitting.kernels.products import combine, weighted_gram
from leanfit.methods.shrinkage.kernels.active_set import minimise_each
from leanfit.methods.shrinkage.kernels.active_step import ActiveSet, add_product
from leanfit.methods.shrinkage.kernels.penalty import Penalty, group_norm, pull
from leanfit.methods.shrinkage.kernels.tabulated import Tabulated, evaluate, project

MOST_STEPS = 12
# A Hessian is kept while each step shrinks the decrement to this share,
BRISK = 0.3
# and for at most so many lambdas.
_OLDEST = 16
# It is also renewed when it overstates the curvature along the path by this factor.
_STIFFEST = 1.5
# The next step is trusted to shrink the decrement at worst this many times less than the last did.
CAUTION = 10
# A first step has no rate to go by, and is taken to fall short by this factor.
_UNTRIED = 3
# A new Hessian takes in the groups whose gradients are this share of what would make them enter.
_IN_PLAY = 0.85
# It is renewed when another group's reaches this share.
_NEARLY_ACTIVE = 0.99


class PredictorCorrector(NamedTuple):
    """The first of the lambdas is solved already."""

    penalty: Penalty
    lambdas: Floats
    coef: Floats
    excess: Floats
    playing: Bools
    columns: Ints  # those in play, and then the others
    gradient: Floats
    earlier_gradient: Floats
    point: Floats  # at which `gradient` holds
    packed: Floats  # over the columns in play: the linear term, the point, its gradient, and room
    earlier: Floats  # at the pass before: H times the point, the point, and its gradient
    stretched: Floats  # one lambda


@scalar_kernel
def follow(
    w: PredictorCorrector, rows: Tabulated, room: ActiveSet, goal: float, null_loss: float
) -> int:
    """Fill in solutions for as long as the steps converge, and return how many there are.

    `room` is for the groups in play.
    """
    s, slack = room, LOSS_ROUNDING * np.sqrt(2 * null_loss)
    combine(rows.z, w.columns, w.coef[0], rows.score)
    curvature = base = evaluate(rows)
    project(rows.z, w.columns, rows.score, w.gradient)
    rent, built, passes, renew = 0.0, 0, np.int64(0), True
    for row in range(1, len(w.lambdas)):
        lambda_, coef, before = w.lambdas[row], w.coef[row], np.inf
        _extrapolate(w, row)
        renew = renew or not _covers(w, lambda_)
        for turn in range(MOST_STEPS + 1):
            if turn:
                combine(rows.z, w.columns[: len(s.coef)], s.coef, rows.score)
                curvature = evaluate(rows)
                assign(w.point, 1.0, coef)
                # Passes that a better Hessian might have spared count toward its price.
                renew = renew or rent > 2 + len(s.coef) / 5 or row > built + _OLDEST
                rent += turn > 1
            if not curvature < np.inf or turn == MOST_STEPS:
                return row
            if renew:
                groups, width = _choose(w, room, lambda_, coef)
                if width > len(room.coef):
                    return row
                s = _restarted(room, groups, width)
                weighted_gram(rows.z, w.columns[:width], rows.curvature, s.hessian)
                renew, base, rent, built, passes = False, curvature, 0.0, row, np.int64(0)
            if turn:
                project(rows.z, w.columns[: len(s.coef)], rows.score, w.gradient)
            _pose(w, s.hessian, lambda_, base / curvature)
            minimise_each(s, w.stretched, w.packed, w.packed[3:], slack)
            now = _take_step(w, s, lambda_, coef, base / curvature)
            if not now < np.inf:
                return row
            if not turn:
                continue
            rate, before = now / before, now
            w.excess[row] = now * min(CAUTION * rate, 1.0) if rate > 0 else now * _UNTRIED
            stiffness = _stiffness(w, len(s.coef), base / curvature, passes)
            passes, renew = passes + 1, stiffness > _STIFFEST
            w.excess[row] *= stiffness**2 if renew else 1.0
            if w.excess[row] > goal and (rate < 1 or now > LOSS_ROUNDING * null_loss):
                renew = renew or rate > BRISK
                continue
            project(rows.z, w.columns[len(s.coef) :], rows.score, w.gradient)
            if _covers(w, lambda_):
                break
            renew, before = True, np.inf
    return len(w.lambdas)


@scalar_helper
def _extrapolate(w: PredictorCorrector, row: int) -> None:
    lambdas, last, earlier, ahead = w.lambdas, w.coef[row - 1], w.coef[max(row - 2, 0)], 0.0
    if row > 1 and lambdas[row - 2] > lambdas[row - 1]:
        ahead = min((lambdas[row - 1] - lambdas[row]) / (lambdas[row - 2] - lambdas[row - 1]), 2.0)
    for j in each(len(last)):
        change = w.gradient[j] - w.earlier_gradient[j]
        w.earlier_gradient[j] = w.gradient[j]
        w.gradient[j] += ahead * change
        w.coef[row, j], w.point[j] = last[j], last[j] + ahead * (last[j] - earlier[j])


@scalar_helper
def _covers(w: PredictorCorrector, lambda_: float) -> bool:
    """Whether all the groups that may move are in play."""
    lacking = False
    for group in each(len(w.playing)):
        near = pull(w.penalty, group, w.gradient) > _NEARLY_ACTIVE * lambda_ * w.penalty.l1[group]
        lacking |= anywhere(near & ~w.playing[group])
    return not lacking


@scalar_helper
def _choose(
    w: PredictorCorrector, room: ActiveSet, lambda_: float, coef: Floats
) -> tuple[int, int]:
    """Count the groups and columns in play, and pack them in the room if they fit."""
    penalty, part, groups, width, others = w.penalty, room.penalty, 0, 0, len(coef)
    for group in each(len(w.playing)):
        near = pull(penalty, group, w.gradient) >= _IN_PLAY * lambda_ * penalty.l1[group]
        size = group_norm(penalty, group, coef) + group_norm(penalty, group, w.point)
        w.playing[group] = near | (size > 0)
    for group in range(len(w.playing)):
        for j in range(penalty.starts[group], penalty.starts[group + 1]):
            if not w.playing[group]:
                others -= 1
                w.columns[others] = j
                continue
            if width == len(room.coef):
                return groups, width + 1
            w.columns[width], room.owner[width], room.coef[width] = j, groups, coef[j]
            width += 1
        if w.playing[group]:
            part.l1[groups], part.l2[groups] = penalty.l1[group], penalty.l2[group]
            part.sign[groups], part.starts[groups + 1] = penalty.sign[group], width
            room.active[groups] = False
            groups += 1
    return groups, width


@scalar_helper
def _restarted(s: ActiveSet, groups: int, k: int) -> ActiveSet:
    """An unused set over the first so many groups and columns of this one's room."""
    p, s.factor.size[0] = s.penalty, 0
    return ActiveSet(
        s.hessian[:k],
        Penalty(p.starts[: groups + 1], p.l1[:groups], p.l2[:groups], p.reach, p.sign[:groups]),
        s.factor,
        s.active[:groups],
        s.owner[:k],
        s.coef[:k],
        s.linear[:k],
        s.gradient[:k],
        s.sign[:k],
        s.residual[:k],
        s.step[:k],
        s.earlier_gradient[:k],
        s.scratch[:k],
    )


@scalar_helper
def _pose(w: PredictorCorrector, hessian: Floats, lambda_: float, stretch: float) -> None:
    """Pack the quadratic about the point.

    Along a path the Hessian changes mostly in size, for which all else is multiplied by `stretch`.
    """
    k, columns = len(hessian), w.columns
    linear, start, gradient = w.packed[0, :k], w.packed[1, :k], w.packed[2, :k]
    for j in each(k):
        start[j], gradient[j] = w.point[columns[j]], w.gradient[columns[j]]
    assign(linear, stretch, gradient)
    add_product(linear, 1.0, start, hessian)
    w.stretched[0] = lambda_ * stretch


@scalar_helper
def _take_step(
    w: PredictorCorrector, s: ActiveSet, lambda_: float, coef: Floats, stretch: float
) -> float:
    """Move `coef` and the gradient to the quadratic's minimum. Return the Newton decrement."""
    k, columns = len(s.coef), w.columns
    start, gradient = w.packed[1, :k], w.packed[2, :k]
    decrement, penalty = 0.0, s.penalty
    for j in each(k):
        coef[columns[j]], w.gradient[columns[j]] = s.coef[j], s.gradient[j] / stretch
        decrement += summed(gradient[j] * (s.coef[j] - start[j]))
    for group in each(len(s.active)):
        old, new = group_norm(penalty, group, start), group_norm(penalty, group, s.coef)
        rate = penalty.l1[group] + penalty.l2[group] * (new + old) / 2
        decrement -= lambda_ * summed((new - old) * rate)
    return abs(decrement)


@scalar_helper
def _stiffness(w: PredictorCorrector, k: int, stretch: float, passes: int) -> float:
    """The quadratic's curvature since the pass before, over the loss's. Too much hides errors."""
    assumed, met = 0.0, 0.0
    for j in each(k):
        point, gradient = w.packed[1, j], w.packed[2, j]
        product, moved = w.packed[0, j] - stretch * gradient, point - w.earlier[1, j]
        assumed += summed(moved * (product - w.earlier[0, j]))
        met += summed(moved * (w.earlier[2, j] - gradient))
        w.earlier[0, j], w.earlier[1, j], w.earlier[2, j] = product, point, gradient
    return assumed / (stretch * met) if passes and met > 0 else 1.0
