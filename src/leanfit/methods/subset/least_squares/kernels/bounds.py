"""Lower bounds on the RSS of a node's models of each size.

A model of a given size drops r of the free columns, and that costs at least:

- the r-th smallest cost of dropping a single column, since dropping more never helps;
- the sum of the r smallest (b + M a)_j^2 / W_j, less a' M a, for any vector a and any diagonal W
  that leaves M = W - H positive semidefinite. The cost of dropping D is the largest
  2 x'b - x'W x + x'M x over the x that are zero outside D, and x'M x >= 2 x'M a - a'M a.

At its best a, the second is the bound of the perspective relaxation (Dong, Chen and Linderoth
2015, arXiv:1510.06083). Any a is valid, so a node inherits its parent's and improves it by one
pass of coordinate ascent.

A sign lets x_j be other than zero outside D too, if it has the opposite sign. So a column whose
(b + M a)_j has the wrong sign pays its cost whether it is dropped or not, and at the best a the
bound is at least the RSS of the sign-constrained fit.
"""

import numpy as np

from leanfit.compiled.decorators import vector_inline
from leanfit.compiled.lanes import subtract_row
from leanfit.core.arrays import Floats, Ints
from leanfit.core.tolerances import SQUARES_ROUNDING
from leanfit.methods.subset.least_squares.kernels.nodes import (
    COEF,
    DIAGONAL,
    DUAL,
    FULL_RSS,
    N_FREE,
    RELAXED,
    SIGN,
    TOLL,
    NodeStack,
    backward_width,
)


@vector_inline
def sort_into(ordered: Floats, values: Floats, count: int) -> None:
    """Sort numbers that are not negative by counting, which vectorises and never mispredicts."""
    for j in range(count):
        ordered[j] = 0.0
    for j in range(count):
        value, below = values[j], 0
        for k in range(count):
            below += values[k] < value
        ordered[below] = value
    for j in range(1, count):  # equal values have left gaps
        ordered[j] = max(ordered[j], ordered[j - 1])


@vector_inline
def single_costs(nodes: NodeStack, at: int, costs: Floats) -> None:
    """Fill in what dropping each free column alone would add to the RSS."""
    inverse, coef = nodes.inverse[at], nodes.vectors[at, COEF]
    for j in range(nodes.counts[at, N_FREE]):
        costs[j] = coef[j] * coef[j] / inverse[j, j]


@vector_inline
def ascend(nodes: NodeStack, at: int, multiplier: float) -> None:
    """Improve the dual point for models that keep a column if it is worth `multiplier`."""
    inverse, vectors, free = nodes.inverse[at], nodes.vectors[at], backward_width(nodes, at)
    for j in range(free):
        diagonal, weight, old = inverse[j, j], vectors[DIAGONAL, j], vectors[DUAL, j]
        relaxed = vectors[RELAXED, j] + diagonal * old
        if_dropped = abs(relaxed) * (1 / diagonal)
        price = multiplier
        if len(vectors) > SIGN:
            price = price + vectors[TOLL, j] if j < nodes.counts[at, N_FREE] else 0.0
            price = np.inf if vectors[SIGN, j] * relaxed < 0 else price
        if_undecided = (np.sqrt(price * weight) - abs(relaxed)) * (1 / (weight - diagonal))
        new = np.copysign(max(0.0, min(if_dropped, if_undecided)), relaxed)
        vectors[DUAL, j] = new
        subtract_row(vectors, RELAXED, new - old, inverse, j, free)


@vector_inline
def joint_costs(nodes: NodeStack, at: int, costs: Floats) -> float:
    """Fill in each column's share of the second bound, and return the part that all drops share."""
    vectors = nodes.vectors[at]
    shared = nodes.values[at, FULL_RSS]
    for j in range(backward_width(nodes, at)):
        dual, relaxed = vectors[DUAL, j], vectors[RELAXED, j]
        weighted_dual = vectors[DIAGONAL, j] * dual
        costs[j] = (relaxed + weighted_dual) ** 2 / vectors[DIAGONAL, j]
        shared += dual * (vectors[COEF, j] - relaxed - weighted_dual * (1 + SQUARES_ROUNDING))
    for j in range(backward_width(nodes, at) if len(vectors) > SIGN else 0):
        if vectors[SIGN, j] * (vectors[RELAXED, j] + vectors[DIAGONAL, j] * vectors[DUAL, j]) < 0:
            shared, costs[j] = shared + costs[j], 0.0
    return shared


@vector_inline
def average_over_terms(costs: Floats, term: Ints, count: int, widths: Ints, totals: Floats) -> None:
    """A term's columns leave together, so each may carry the mean of their costs."""
    for j in range(count):
        totals[term[j]] = 0.0
    for j in range(count):
        totals[term[j]] += costs[j]
    for j in range(count):
        costs[j] = totals[term[j]] / widths[term[j]]
