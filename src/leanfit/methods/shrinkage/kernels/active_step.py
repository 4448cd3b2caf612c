"""Newton steps on `b'Hb / 2 - linear'b` plus a penalty, within the groups that are active.

Invariant: the factor holds the columns of the active groups, and all others are zero. With the
signs fixed the objective is smooth in those columns. A step stops where a group reaches zero, and
that group leaves, so the objective never rises.
"""

from typing import NamedTuple

from leanfit.compiled.decorators import scalar_helper, scalar_inline
from leanfit.compiled.rows import anywhere, choose, each, each_of
from leanfit.compiled.vectors import dot, subtract
from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.tolerances import LOSS_ROUNDING, SQUARES_ROUNDING
from leanfit.methods.shrinkage.kernels.cholesky import Cholesky, factorise, gather, remove, solve
from leanfit.methods.shrinkage.kernels.penalty import Penalty, group_dot, group_norm, penalty_value

# Computing every gradient also corrects rounding, which is worth this many more rows of H.
_MANY = 50


class ActiveSet(NamedTuple):
    hessian: Floats
    penalty: Penalty
    factor: Cholesky
    active: Bools  # by group; what follows is by column
    owner: Ints
    coef: Floats
    linear: Floats
    gradient: Floats  # linear - H coef
    sign: Floats  # that a lone column must keep; 0 if it has no kink, or is in a larger group
    residual: Floats  # of the KKT equations
    step: Floats
    earlier_gradient: Floats
    scratch: Floats


@scalar_helper
def descend(s: ActiveSet, lambda_: float) -> None:
    """Step until no group is in the way. Without active larger groups, that is their minimum."""
    factor, curved = s.factor, False
    for j in each_of(factor.order[: factor.size[0]]):
        curved = curved or anywhere(is_grouped(s, s.owner[j]))
    _set_residual(s, lambda_)
    while True:
        if curved:
            refactor(s, lambda_)
        _set_step(s)
        if _reject_entrants(s):
            continue
        length, blocker = _first_zero(s)
        if curved:
            blocker = _damped_move(s, lambda_, length, blocker)
        else:
            for j in each_of(factor.order[: factor.size[0]]):
                s.coef[j] += length * s.step[j]
                s.residual[j] *= 1 - length
        if blocker < 0:
            break
        _deactivate(s, blocker)
        if curved:
            _set_residual(s, lambda_)
    if not curved and len(s.coef) < 2 * factor.size[0] - _MANY:
        _refresh_other_gradients(s, lambda_)
    elif not curved:
        refresh_gradient(s)


@scalar_inline
def is_grouped(s: ActiveSet, group: int) -> bool:
    return s.penalty.starts[group + 1] > s.penalty.starts[group] + 1


@scalar_helper
def refresh_gradient(s: ActiveSet) -> None:
    for j in each(len(s.gradient)):
        s.gradient[j] = s.linear[j]
    add_product(s.gradient, -1.0, s.coef, s.hessian)


@scalar_helper
def add_product(vector: Floats, factor: float, coef: Floats, matrix: Floats) -> None:
    """vector += factor * coef @ matrix, over the length of `vector`."""
    for j in range(len(coef)):
        if coef[j] != 0:
            subtract(vector, -factor * coef[j], matrix[j])


@add_product.in_numpy
def _(vector: Floats, factor: float, coef: Floats, matrix: Floats) -> None:
    vector += factor * (coef @ matrix[:, : len(vector)])


@scalar_helper
def _refresh_other_gradients(s: ActiveSet, lambda_: float) -> None:
    """After a whole step the active columns' gradients are known, and the others are the fewer."""
    for j in range(len(s.gradient)):
        group = s.owner[j]
        if s.active[group]:
            s.gradient[j] = lambda_ * (
                s.penalty.l1[group] * s.sign[j] + s.penalty.l2[group] * s.coef[j]
            )
        else:
            s.gradient[j] = s.linear[j] - dot(s.coef, s.hessian[j])


@scalar_helper
def refactor(s: ActiveSet, lambda_: float) -> None:
    """Factor the objective's Hessian afresh. Dependent columns get just enough of a ridge."""
    penalty, factor, k = s.penalty, s.factor, s.factor.size[0]
    for attempt in range(6):
        gather(factor, s.hessian)
        for i in range(k):
            j, row = factor.order[i], factor.upper[i, i:k]
            group = s.owner[j]
            row[0] += lambda_ * penalty.l2[group]
            if is_grouped(s, group):  # its columns are neighbours in the factor too
                size = group_norm(penalty, group, s.coef)
                curvature = lambda_ * penalty.l1[group] / size
                row[0] += curvature
                for place in range(penalty.starts[group + 1] - j):
                    row[place] -= curvature * (s.coef[j] / size) * (s.coef[j + place] / size)
        if factorise(factor, SQUARES_ROUNDING * 20.0**attempt if attempt else 0.0):
            return


@scalar_helper
def _set_residual(s: ActiveSet, lambda_: float) -> None:
    penalty = s.penalty
    for j in each_of(s.factor.order[: s.factor.size[0]]):
        group, direction = s.owner[j], s.sign[j]
        grouped = is_grouped(s, group)
        if anywhere(grouped):
            direction = choose(grouped, s.coef[j] / group_norm(penalty, group, s.coef), direction)
        shrink = penalty.l1[group] * direction + penalty.l2[group] * s.coef[j]
        s.residual[j] = s.gradient[j] - lambda_ * shrink


@scalar_helper
def _set_step(s: ActiveSet) -> None:
    order, packed = s.factor.order, s.scratch[: s.factor.size[0]]
    for i in each(len(packed)):
        packed[i] = s.residual[order[i]]
    solve(s.factor, packed)
    for i in each(len(packed)):
        s.step[order[i]] = packed[i]


@scalar_helper
def _reject_entrants(s: ActiveSet) -> bool:
    """Send back the new columns that would move against their sign; say if there were any."""
    before = s.factor.size[0]
    for i in range(before - 1, -1, -1):
        j = s.factor.order[i]
        if s.coef[j] == 0 and s.step[j] * s.sign[j] < 0:
            s.active[s.owner[j]] = False
            remove(s.factor, i)
    return s.factor.size[0] < before


@scalar_helper
def _first_zero(s: ActiveSet) -> tuple[float, int]:
    """The share of the step after which a group has no length left, and that group; or 1, -1."""
    length, blocker = 1.0, -1
    for j in s.factor.order[: s.factor.size[0]]:
        group = s.owner[j]
        if is_grouped(s, group) and j == s.penalty.starts[group]:
            room = group_dot(s.penalty, group, s.coef, s.coef)
            speed = -group_dot(s.penalty, group, s.coef, s.step)
        else:
            room, speed = s.sign[j] * s.coef[j], -s.sign[j] * s.step[j]
        if speed > 0 and room <= length * speed:
            length, blocker = max(room / speed, 0.0), group
    return length, blocker


@scalar_helper
def _damped_move(s: ActiveSet, lambda_: float, length: float, blocker: int) -> int:
    """Halve the step until the objective does not rise. Return the group, if any, left at zero."""
    saved, before = s.scratch, _objective(s, lambda_)
    for j in range(len(saved)):
        saved[j] = s.coef[j]
    for halvings in range(31):
        for j in s.factor.order[: s.factor.size[0]]:
            s.coef[j] = 0.0 if s.owner[j] == blocker else saved[j] + length * s.step[j]
        refresh_gradient(s)
        if _objective(s, lambda_) <= before + LOSS_ROUNDING * abs(before):
            break
        length, blocker = length / 2 if halvings < 29 else 0.0, -1
    return blocker


@scalar_helper
def _objective(s: ActiveSet, lambda_: float) -> float:
    smooth = -(dot(s.coef, s.linear) + dot(s.coef, s.gradient)) / 2
    return smooth + penalty_value(s.penalty, lambda_, s.coef)


@scalar_helper
def _deactivate(s: ActiveSet, group: int) -> None:
    s.active[group] = False
    for i in range(s.factor.size[0] - 1, -1, -1):
        if s.owner[s.factor.order[i]] == group:
            s.coef[s.factor.order[i]] = 0.0
            remove(s.factor, i)
