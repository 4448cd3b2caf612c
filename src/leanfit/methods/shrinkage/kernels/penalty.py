"""The group elastic net penalty, and the duality gap of a loss plus that penalty.

In this package `gradient` is that of the log-likelihood, and so minus that of the loss. The KKT
conditions then say that each group's gradient lies in the subdifferential of its penalty.
"""

from typing import Any, NamedTuple

import numpy as np

from leanfit.compiled.decorators import scalar_inline, scalar_kernel
from leanfit.compiled.rows import anywhere, choose, each, larger, least, summed
from leanfit.core.arrays import Floats, Ints
from leanfit.core.tolerances import SQUARES_ROUNDING

# A group counts as unpenalised when moving it by its reach costs less than this share of the loss.
_NEGLIGIBLE = 1e-9


class Penalty(NamedTuple):
    """lambda * the sum over groups of `l1 * |b| + l2 / 2 * |b|^2`, with Euclidean norms."""

    starts: Ints  # of each group's columns
    l1: Floats
    l2: Floats
    reach: Floats  # a coefficient large enough to change the fit altogether
    sign: Floats  # that a lone column's coefficient must have unless it is zero; else 0


@scalar_inline
def group_dot(penalty: Penalty, group: int, left: Floats, right: Floats) -> float:
    first = penalty.starts[group]
    total = left[first] * right[first]
    for j in range(first + 1, penalty.starts[group + 1]):
        total += left[j] * right[j]
    return total


@scalar_inline
def group_norm(penalty: Penalty, group: int, vector: Floats) -> float:
    first = penalty.starts[group]
    if penalty.starts[group + 1] == first + 1:
        return abs(vector[first])
    return np.sqrt(group_dot(penalty, group, vector, vector))


@scalar_inline
def _group_distance(penalty: Penalty, group: int, to: Floats, times: float, of: Floats) -> float:
    total = 0.0
    for j in range(penalty.starts[group], penalty.starts[group + 1]):
        total += (to[j] - times * of[j]) ** 2
    return np.sqrt(total)


# Within `each`, these take all the groups at once.


@group_dot.in_numpy
def _(penalty: Penalty, group: Any, left: Floats, right: Floats) -> Any:
    if len(right) == len(penalty.l1):
        return left[group] * right[group]
    return np.add.reduceat(left[: len(right)] * right, penalty.starts[:-1])[group]


@group_norm.in_numpy
def _(penalty: Penalty, group: Any, vector: Floats) -> Any:
    if len(vector) == len(penalty.l1):
        return abs(vector[group])
    return np.hypot.reduceat(abs(vector), penalty.starts[:-1])[group]


@_group_distance.in_numpy
def _(penalty: Penalty, group: Any, to: Floats, times: Any, of: Floats) -> Any:
    by_column = times.repeat(penalty.starts[1:] - penalty.starts[:-1]) if times.ndim else times
    return group_norm(penalty, group, to - by_column * of)


@scalar_inline
def pull(penalty: Penalty, group: int, gradient: Floats) -> float:
    """How hard the gradient draws a group away from zero, in the directions that are allowed."""
    allowed = penalty.sign[group] * gradient[penalty.starts[group]] >= 0
    return group_norm(penalty, group, gradient) * allowed


@scalar_inline
def violation(
    penalty: Penalty, group: int, lambda_: float, coef: Floats, gradient: Floats
) -> float:
    """Of the KKT conditions: the distance from the group's gradient to its subdifferential."""
    size = group_norm(penalty, group, coef)
    at_zero = larger(pull(penalty, group, gradient) - lambda_ * penalty.l1[group], 0.0)
    if not anywhere(size != 0):
        return at_zero
    shrink = lambda_ * (penalty.l1[group] / size + penalty.l2[group])
    return choose(size == 0, at_zero, _group_distance(penalty, group, gradient, shrink, coef))


@scalar_inline
def penalty_value(penalty: Penalty, lambda_: float, coef: Floats) -> float:
    total = 0.0
    for group in each(len(penalty.l1)):
        size = group_norm(penalty, group, coef)
        total += summed(size * (penalty.l1[group] + penalty.l2[group] / 2 * size))
    return lambda_ * total


class Points(NamedTuple):
    """Coefficients, one set to a row, with what is known of each."""

    lambdas: Floats
    coef: Floats
    gradient: Floats
    loss: Floats  # deviance / 2n
    pearson: Floats  # Pearson's statistic / n, or infinity where it is no bound
    curvature: Floats  # the working weights' mean
    objective: Floats
    gap: Floats


@scalar_kernel
def certify(penalty: Penalty, points: Points, null_loss: float) -> None:
    """Fill in each point's objective and duality gap.

    The dual point is the rows' scores times the largest `scale` <= 1 that makes it feasible. The
    gap is then a sum of Fenchel-Young terms, none negative, so nothing large cancels. The loss's
    term is convex in the scale, 0 at 1 and the loss itself at 0. So a line bounds it, for any
    convex deviance. Under a canonical link it is also a divergence, below the chi-square.
    """
    for row in range(len(points.lambdas)):
        lambda_, coef, gradient = points.lambdas[row], points.coef[row], points.gradient[row]
        scale, smooth = 1.0, False
        for group in each(len(penalty.l1)):
            penalised = ~_is_negligible(penalty, group, lambda_, null_loss)
            smooth |= anywhere(penalised & (penalty.l2[group] > 0))
            size = group_norm(penalty, group, coef)
            limit = lambda_ * (penalty.l1[group] + penalty.l2[group] * size)
            norm = pull(penalty, group, gradient)
            norm = norm - SQUARES_ROUNDING * null_loss / penalty.reach[group]
            beyond = penalised & (norm * scale > limit)
            if anywhere(beyond):
                scale = least(choose(beyond, limit / norm, scale))
        gap = 0.0
        if scale < 1:
            gap = (1 - scale) * min(points.loss[row], (1 - scale) * points.pearson[row])
        gap += _penalty_gap(penalty, lambda_, coef, gradient, scale, null_loss)
        if smooth:  # every dual point is feasible
            gap = min(gap, _penalty_gap(penalty, lambda_, coef, gradient, 1.0, null_loss))
        points.gap[row] = abs(gap)  # rounding has either sign
        points.objective[row] = points.loss[row] + penalty_value(penalty, lambda_, coef)


@scalar_inline
def _is_negligible(penalty: Penalty, group: int, lambda_: float, null_loss: float) -> bool:
    reach = penalty.reach[group]
    cost = lambda_ * reach * (penalty.l1[group] + penalty.l2[group] * reach)
    return cost <= _NEGLIGIBLE * null_loss


@scalar_inline
def _penalty_gap(
    penalty: Penalty, lambda_: float, coef: Floats, gradient: Floats, scale: float, null_loss: float
) -> float:
    """No scale makes an unpenalised group feasible. Its gradient times its reach stands in."""
    total = 0.0
    for group in each(len(penalty.l1)):
        size = group_norm(penalty, group, coef)
        l1, l2 = lambda_ * penalty.l1[group], lambda_ * penalty.l2[group]
        free, gap = _is_negligible(penalty, group, lambda_, null_loss), 0.0
        if anywhere(size > 0):
            gap = size * (l1 + l2 / 2 * size) - scale * group_dot(penalty, group, coef, gradient)
        if anywhere(l2 > 0):
            excess = larger(scale * pull(penalty, group, gradient) - l1, 0.0)
            gap += choose(l2 > 0, excess * excess / (2 * l2), 0.0)
        if anywhere(free):
            distance = violation(penalty, group, lambda_, coef, gradient)
            gap = choose(free, distance * (size + penalty.reach[group]), gap)
        total += summed(gap)
    return total
