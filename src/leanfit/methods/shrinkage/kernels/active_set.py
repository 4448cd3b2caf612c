"""Exact minima of `b'Hb / 2 - linear'b` plus a penalty, for several lambdas that share H.

This is the active-set method of Osborne, Presnell and Turlach (2000), extended to groups. Each
round admits the groups that violate the KKT conditions, then takes Newton steps among the active
ones. Unlike coordinate descent, it is not slowed by correlated columns. A lone column that depends
on the active ones enters only to displace one of them.
"""

from typing import Any

import numpy as np

from leanfit.compiled.decorators import scalar_helper, scalar_inline, scalar_kernel
from leanfit.compiled.rows import anywhere, each, greatest, peak
from leanfit.compiled.vectors import subtract
from leanfit.core.arrays import Floats
from leanfit.core.tolerances import TINY
from leanfit.methods.shrinkage.kernels.active_step import (
    ActiveSet,
    descend,
    is_grouped,
    refactor,
    refresh_gradient,
)
from leanfit.methods.shrinkage.kernels.cholesky import append, empty_cholesky
from leanfit.methods.shrinkage.kernels.penalty import (
    Penalty,
    group_dot,
    group_norm,
    pull,
    violation,
)

_MOST_ROUNDS = 500
# After this many rounds without progress, only rounding is left.
_PATIENCE = 8


def new_active_set(hessian: Floats, penalty: Penalty, start: Floats) -> ActiveSet:
    groups, width = len(penalty.l1), len(start)
    owner = np.arange(groups).repeat(penalty.starts[1:] - penalty.starts[:-1])
    vectors = np.zeros((8, width))
    vectors[0] = start
    return ActiveSet(
        hessian, penalty, empty_cholesky(width), np.zeros(groups, bool), owner, *vectors
    )


@scalar_kernel
def minimise_each(s: ActiveSet, lambdas: Floats, linear: Floats, out: Floats, slack: float) -> None:
    """Solve for each lambda with its row of `linear`, starting from the solution before.

    A violation within `slack` times a column's length is rounding. A set that has been used goes on
    from where it ended, with its factor.
    """
    no_one = len(s.active)
    has_ridge, is_new = False, s.factor.size[0] == 0
    for group in range(len(s.active)):
        has_ridge = has_ridge or s.penalty.l2[group] > 0
        if is_new and group_norm(s.penalty, group, s.coef) > 0:
            _enlist(s, group)
    if is_new:
        refresh_gradient(s)
    for row in range(len(lambdas)):
        _forecast(s, lambdas, row, linear[row])
        if has_ridge or (is_new and row == 0):
            refactor(s, lambdas[row])
        lambda_, least, idle = lambdas[row], np.inf, 0
        _admit(s, lambda_, s.residual, slack, no_one)
        for _ in range(_MOST_ROUNDS):
            descend(s, lambda_)
            inside, outside, worst = _violations(s, lambda_)
            if outside > 2 * inside + slack:
                least = np.inf
                _admit(s, lambda_, s.gradient, slack + inside, worst)
            elif inside <= slack or idle == _PATIENCE:
                break
            else:
                least, idle = (inside, 0) if inside < 0.9 * least else (least, idle + 1)
        for j in each(len(s.coef)):
            out[row, j] = s.coef[j]


@scalar_helper
def _forecast(s: ActiveSet, lambdas: Floats, row: int, linear: Floats) -> None:
    """Take on the next linear term, and leave its solution's likely gradient in `residual`."""
    ahead = 0.0
    if row >= 2 and lambdas[row - 1] != lambdas[row - 2]:  # between kinks the gradient is linear
        ahead = (lambdas[row] - lambdas[row - 1]) / (lambdas[row - 1] - lambdas[row - 2])
        ahead = min(max(ahead, 0.0), 2.0)
    for j in each(len(s.coef)):
        solved = s.gradient[j]
        moved = solved + (linear[j] - s.linear[j])
        s.residual[j] = solved + ahead * (solved - s.earlier_gradient[j]) if row else moved
        s.earlier_gradient[j], s.gradient[j], s.linear[j] = solved, moved, linear[j]


@scalar_helper
def _violations(s: ActiveSet, lambda_: float) -> tuple[float, float, int]:
    """The worst among the active groups, the worst among the others, and whose the latter is."""
    inside, outside, worst = 0.0, 0.0, 0
    for group in each(len(s.active)):
        amount = violation(s.penalty, group, lambda_, s.coef, s.gradient)
        if anywhere(amount > 0):
            amount /= _length(s, group)
            inside = max(inside, greatest(amount * s.active[group]))
            other = amount * ~s.active[group]
            if greatest(other) > outside:
                outside, worst = greatest(other), peak(group, other)
    return inside, outside, worst


@scalar_inline
def _length(s: ActiveSet, group: int) -> float:
    total = TINY
    for j in range(s.penalty.starts[group], s.penalty.starts[group + 1]):
        total += s.hessian[j, j]
    return np.sqrt(total)


@_length.in_numpy
def _(s: ActiveSet, group: Any) -> Any:
    return np.sqrt(TINY + np.add.reduceat(s.hessian.diagonal(), s.penalty.starts[:-1])[group])


@scalar_inline
def _has_kink(s: ActiveSet, group: int) -> bool:
    """Whether it is a lone column that must stop at zero."""
    stops = s.penalty.l1[group] > 0 or s.penalty.sign[group] != 0
    return stops and not is_grouped(s, group)


@scalar_inline
def _is_violator(s: ActiveSet, group: int, lambda_: float, gradient: Floats, slack: float) -> bool:
    if s.active[group]:
        return False
    excess = pull(s.penalty, group, gradient) - lambda_ * s.penalty.l1[group]
    return excess > 0 and excess > slack * _length(s, group)


@scalar_helper
def _admit(s: ActiveSet, lambda_: float, gradient: Floats, slack: float, worst: int) -> None:
    """Admit the violators of `gradient`. If all depend on the active columns, `worst` is forced in.

    Without a `worst` the gradient is only a forecast, and larger groups wait for the true one.
    """
    before, is_true = s.factor.size[0], worst < len(s.active)
    for turn in range(len(s.active) + 1):
        forced = turn == len(s.active)
        if forced and (s.factor.size[0] > before or not is_true):
            break
        group = worst if forced else turn
        if _is_violator(s, group, lambda_, gradient, slack) and not is_grouped(s, group):
            j = s.penalty.starts[group]
            diagonal = s.hessian[j, j] + lambda_ * s.penalty.l2[group]
            if append(s.factor, j, s.hessian[j], diagonal, forced):
                s.active[group] = True
                s.sign[j] = np.sign(gradient[j]) if _has_kink(s, group) else 0.0
    for group in range(len(s.active) if is_true else 0):
        if is_grouped(s, group) and _is_violator(s, group, lambda_, gradient, slack):
            _admit_group(s, lambda_, group)


@scalar_helper
def _admit_group(s: ActiveSet, lambda_: float, group: int) -> None:
    """A larger group needs a direction: it enters at the best point along its gradient."""
    penalty = s.penalty
    first, last = penalty.starts[group], penalty.starts[group + 1]
    norm, curvature = group_norm(penalty, group, s.gradient), 0.0
    for j in range(first, last):
        curvature += s.gradient[j] * group_dot(penalty, group, s.hessian[j], s.gradient)
    curvature = curvature / norm**2 + lambda_ * penalty.l2[group]
    for j in range(first, last):
        s.coef[j] = s.gradient[j] * (1 - lambda_ * penalty.l1[group] / norm) / curvature
    for j in range(first, last):
        subtract(s.gradient, s.coef[j], s.hessian[j])
    _enlist(s, group)


@scalar_helper
def _enlist(s: ActiveSet, group: int) -> None:
    """Make a nonzero group active. The factor is then out of date."""
    s.active[group] = True
    for j in range(s.penalty.starts[group], s.penalty.starts[group + 1]):
        s.sign[j] = np.sign(s.coef[j]) if _has_kink(s, group) else 0.0
        s.factor.order[s.factor.size[0]] = j
        s.factor.size[0] += 1
