"""The perspective bound of least_squares/kernels/bounds.py, carried over to a likelihood.

Expand the deviance about any linear predictor, the anchor, with each row's curvature times a
damping of at most 1. Let this quadratic have the optimum b and the inverse Hessian V. Multipliers
x, on the columns that a model lacks, shift the rows by t = t0 - Z V x, where t0 leads to b. By
fitting/kernels/duality.py the model's deviance is at least the quadratic's minimum plus
2 x'b - x'V x, less an excess for each row, which is none if its damping makes up for its shift.

For a diagonal W with M = W - V positive semidefinite, and any vector a, that rise is at least
-a'M a plus 2 x_j (b + M a)_j - W_j x_j^2 for each column that is lacking. With each x_j settled,
the models of a node differ only in which columns count, so one pass over the rows finds the
extremes of t among them all. The anchor follows the relaxed model, which keeps t small, and the
damping follows those extremes. Both only make the bound strong: any values leave it valid.

A multiplier against a column's sign holds for every model (signs.py), so such a column counts as
lacking whatever its state.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leanfit.compiled.decorators import vector_helper
from leanfit.compiled.model_space import FIXED, FREE, OUT
from leanfit.compiled.rows import choose, each, larger, summed
from leanfit.compiled.vectors import assign, dot, subtract
from leanfit.core.arrays import Floats, Ints
from leanfit.core.tolerances import TINY
from leanfit.fitting.kernels.duality import FORECAST_ERROR, inflation
from leanfit.fitting.kernels.newton import Batch
from leanfit.fitting.kernels.products import Arguments, blas_arguments, combine_all

# Any values are valid here. The passes of coordinate ascent; the reach that one column's move may
# have by itself; and the most that a multiplier aims to gain, in prices.
_PASSES, _OWN_REACH, _SURPLUS = 4, 0.4, 1.1


class Quadratics(NamedTuple):
    """The expansions of a batch of nodes, in their free columns that are not aliased.

    Fixed columns whose sign is in doubt are among them too.
    """

    width: Ints  # the number of those columns
    levels: Ints  # of the tree that the expansion serves
    place: Ints  # of each among the batch's columns
    term: Ints
    signs: Floats
    inverse: Floats  # V
    diagonal: Floats  # W
    coef: Floats  # b
    minimum: Floats
    # Multipliers are found for this share of b. A little less gain buys much shorter shifts.
    share: Floats
    # A row's shift t has the reach `rate * |t| + tilt * t`: the u of duality.py.
    rate: float
    tilt: Floats
    caution: Floats  # how much more a row is damped because it has little weight to lose


class Relaxed(NamedTuple):
    """Scratch for the relaxation of one node."""

    limit: Floats  # of each multiplier, lest it shift some row too far by itself
    relaxed: Floats  # share * b - V a
    multipliers: Floats  # x
    certain: Floats  # 1 where x counts for every model, else 0
    costs: Floats  # by term
    ascending: Floats
    sums: Floats  # of the ascending costs, on top of what all models share
    direction: Floats  # the rows of V, by the design's columns
    moves: Floats  # V Z'
    # By row: the extremes of the shift, and the greatest reach.
    highest: Floats
    lowest: Floats
    reach: Floats
    usual_reach: Floats  # at the node that was expanded
    arguments: Arguments


def empty_relaxed(most_free: int, z: Floats) -> Relaxed:
    columns, n = z.shape
    arrays: dict[str, Any] = {name: np.zeros(columns + 1) for name in Relaxed._fields}
    arrays |= {name: np.empty(n) for name in ("highest", "lowest", "reach", "usual_reach")}
    arrays |= {"direction": np.empty((most_free, columns)), "moves": np.empty((most_free, n))}
    arrays["arguments"] = blas_arguments()
    return Relaxed(**arrays)


@vector_helper
def find_moves(
    z: Floats, batch: Batch, forms: Quadratics, m: int, damping: NDArray[np.float32], work: Relaxed
) -> None:
    """Fill `moves` and `limit`."""
    count, tilt = forms.width[m], forms.tilt[m]
    for j in range(count):
        for column in range(len(z)):
            work.direction[j, column] = 0.0
        for k in range(batch.width[m]):
            work.direction[j, batch.columns[m, k]] = batch.inverse[m, forms.place[m, j], k]
    if count:
        combine_all(z, work.direction[:count], work.moves, work.arguments)
    scale = work.reach
    for i in each(len(scale)):
        scale[i] = damping[i] * (forms.rate + abs(tilt[i]))
    for j in range(count):
        # A ratio of high moments stands in for the maximum, which does not vectorise.
        move, sixth, eighth = work.moves[j], 0.0, TINY
        for i in each(len(scale)):
            square = (scale[i] * move[i]) ** 2
            sixth += summed(square * square * square)
            eighth += summed(square * square * square * square)
        work.limit[j] = _OWN_REACH * np.sqrt(sixth / eighth) + TINY


@vector_helper
def ascend(
    forms: Quadratics, m: int, state: NDArray[np.int8], dual: Floats, price: float, work: Relaxed
) -> None:
    """Improve the vector a, for models that keep a free column if it is worth `price`."""
    count, inverse = forms.width[m], forms.inverse[m]
    relaxed, share = work.relaxed[:count], forms.share[m]
    price *= share / (2 - share)
    for j in range(count):
        relaxed[j] = share * forms.coef[m, j] - dot(dual[:count], inverse[j])
    for _ in range(_PASSES):
        for j in range(count):
            own, weight, decision = inverse[j, j], forms.diagonal[m, j], state[forms.term[m, j]]
            alone = relaxed[j] + own * dual[j]
            if forms.signs[m, j] * (alone + (1 - share) * forms.coef[m, j]) < 0:
                decision = np.int8(OUT)
            if decision == OUT:
                alone += (1 - share) * forms.coef[m, j]
            size = 0.0 if decision == FIXED else abs(alone) / own
            if decision == FREE:
                x = min(work.limit[j], np.sqrt(price / weight))
                undecided = ((price / x + weight * x) / 2 - abs(alone)) / (weight - own)
                size = max(0.0, min(size, undecided, x))
            new = np.copysign(size, alone)
            subtract(relaxed, new - dual[j], inverse[j])
            dual[j] = new


@vector_helper
def find_costs(
    forms: Quadratics, m: int, state: NDArray[np.int8], dual: Floats, price: float, work: Relaxed
) -> float:
    """Fill `multipliers` and the free terms' `costs`, and return what all the models share."""
    shared, share = forms.minimum[m], forms.share[m]
    price *= share / (2 - share)
    for term in range(len(state)):
        work.costs[term] = 0.0
    for j in range(forms.width[m]):
        weight, term, a = forms.diagonal[m, j], forms.term[m, j], dual[j]
        slope = work.relaxed[j] + weight * a
        x = (slope + (1 - share) * forms.coef[m, j]) / weight
        certain = state[term] == OUT or forms.signs[m, j] * x < 0
        if not certain:
            x = 0.0 if state[term] == FIXED else slope / weight
            most = min(work.limit[j], np.sqrt(_SURPLUS * price / weight))
            x = max(-most, min(x, most))
        slope += (1 - share) * forms.coef[m, j]
        cost = x * (2 * slope - weight * x)
        shared -= a * (slope - forms.coef[m, j]) + FORECAST_ERROR * weight * (a * a + x * x)
        shared += cost if certain else 0.0
        work.multipliers[j], work.certain[j] = x, certain
        work.costs[term] += 0.0 if certain else cost
    return shared


@vector_helper
def find_excess(
    batch: Batch,
    forms: Quadratics,
    m: int,
    damping: NDArray[np.float32],
    work: Relaxed,
) -> float:
    """Fill `reach`, and return the most excess that any of the models has; it may be infinite."""
    highest, lowest, weights, tilt = work.highest, work.lowest, batch.weights[m], forms.tilt[m]
    assign(highest, 1.0, batch.shift[m])
    assign(lowest, 1.0, batch.shift[m])
    for j in range(forms.width[m]):
        x, move, certain = -work.multipliers[j], work.moves[j], work.certain[j]
        for i in each(len(move) if x else 0):
            part = x * move[i]
            highest[i] += choose(part > 0, part, certain * part)
            lowest[i] += choose(part > 0, certain * part, part)
    total, outside = 0.0, np.int64(0)
    for i in each(len(weights)):
        high, low = highest[i], lowest[i]
        work.reach[i] = larger((forms.rate + tilt[i]) * high, (tilt[i] - forms.rate) * low)
        reach = damping[i] * work.reach[i]
        beyond = larger(damping[i] * (1 + inflation(reach)) - 1, 0.0)
        total += summed(weights[i] * beyond * larger(high * high, low * low))
        outside += summed(reach > 1)
    return total if outside == 0 and np.isfinite(total) else np.inf
