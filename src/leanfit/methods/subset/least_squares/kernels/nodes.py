"""The nodes of the least-squares branch and bound, and how a term is fixed in or dropped.

A node stands for all models that hold its fixed terms and some of its free ones. With the fixed
columns projected out, it holds the free ones in two forms:

- backward, for dropping from the model of them all: their inverse Gram matrix H and coefficients
  b. Dropping the set D adds b_D' inv(H_DD) b_D to the RSS.
- forward, for adding to the model of none: their Gram matrix and products with the target.

A fixed column with a sign is held in the backward form, after the free ones, since its coefficient
may yet reach zero and so raise the bound.

Both start out shifted by more than rounding can amount to, in the direction that makes every RSS
come out too low, so no lower bound is ever too high.
"""

from typing import NamedTuple

import numpy as np

from leanfit.compiled.decorators import vector_helper, vector_inline, vector_kernel
from leanfit.compiled.lanes import subtract_outer, subtract_row
from leanfit.core.arrays import Bools, Floats, Ints

# The rows of `vectors`, in the notation of bounds.py: b; the dual point a; the relaxation's
# coefficients b - H a; the diagonal W; the products with the target. Only under signs or limits
# are there two more: the column's sign, and its toll, which is what the limits charge for it.
COEF, DUAL, RELAXED, DIAGONAL, CROSS, SIGN, TOLL = range(7)
# The entries of `counts`: free columns; fixed columns; the branchings since W was tuned; whether
# one free term may still require another; held columns.
N_FREE, N_FIXED, AGE, LINKED, N_HELD = range(5)
# The entries of `values`: the RSS with all free columns, and with none; the Lagrange multiplier of
# the size constraint, which is what a column must gain to be kept; the most by which the joint
# bound fell short of an upper bound.
FULL_RSS, FIXED_RSS, MULTIPLIER, SHORTFALL = range(4)


class NodeStack(NamedTuple):
    """Nodes that wait to be searched, along the first axis. The last one in use comes next."""

    inverse: Floats
    gram: Floats
    vectors: Floats
    term: Ints  # of each free column
    counts: Ints
    values: Floats
    fixed: Bools  # by term
    lower: Floats  # by size: no RSS in the node is lower; infinite once the size is settled


@vector_inline
def _exchange(matrix: Floats, count: int, i: int, j: int) -> None:
    """Move row and column i of a symmetric matrix to row j, the last, and those of j to i."""
    for k in range(count):
        matrix[i, k], matrix[j, k] = matrix[j, k], matrix[i, k]
    matrix[i, i], matrix[i, j] = matrix[i, j], matrix[i, i]
    matrix[j, i], matrix[j, j] = matrix[j, j], matrix[j, i]
    for k in range(j):
        matrix[k, i] = matrix[i, k]


@vector_inline
def backward_width(nodes: NodeStack, at: int) -> int:
    return nodes.counts[at, N_FREE] + nodes.counts[at, N_HELD]


@vector_inline
def _exchange_entries(nodes: NodeStack, at: int, i: int, j: int) -> None:
    vectors, term = nodes.vectors[at], nodes.term[at]
    for row in range(len(vectors)):
        vectors[row, i], vectors[row, j] = vectors[row, j], vectors[row, i]
    term[i], term[j] = term[j], term[i]


@vector_helper
def _exchange_backward(nodes: NodeStack, at: int, i: int, j: int) -> None:
    """Exchange any two columns of the backward form."""
    inverse, count = nodes.inverse[at], backward_width(nodes, at)
    for k in range(count):
        inverse[i, k], inverse[j, k] = inverse[j, k], inverse[i, k]
    for k in range(count):
        inverse[k, i], inverse[k, j] = inverse[k, j], inverse[k, i]
    _exchange_entries(nodes, at, i, j)


@vector_inline
def move_last(nodes: NodeStack, at: int, column: int) -> None:
    """Make this free column the last, which is the one that can be fixed or dropped."""
    last = nodes.counts[at, N_FREE] - 1
    if column != last:
        _exchange(nodes.gram[at], last + 1, column, last)
        if nodes.vectors.shape[1] > SIGN:
            _exchange_backward(nodes, at, np.int64(column), last)
        else:
            _exchange(nodes.inverse[at], last + 1, column, last)
            _exchange_entries(nodes, at, column, last)


@vector_inline
def fix_last(nodes: NodeStack, source: int, at: int) -> None:
    """Make node `at` the node `source` with its last column fixed in. They may be the same."""
    last, end = nodes.counts[source, N_FREE] - 1, backward_width(nodes, source) - 1
    inverse, gram, vectors = nodes.inverse[source], nodes.gram[source], nodes.vectors[at]
    if at != source:
        _copy_small_parts(nodes, source, at)
        subtract_outer(nodes.inverse[at], inverse, end, 0.0)  # a copy, but for the end
        for k in range(end + 1 if len(vectors) > SIGN else 0):
            nodes.inverse[at, end, k] = nodes.inverse[at, k, end] = inverse[end, k]
    cross = vectors[CROSS, last]
    nodes.fixed[at, nodes.term[at, last]] = True
    if len(vectors) > SIGN and vectors[SIGN, last] != 0:
        nodes.counts[at, N_HELD] += 1
    else:
        subtract_row(vectors, RELAXED, -vectors[DUAL, last], inverse, last, end + 1)
        if end > last:
            _exchange_backward(nodes, np.int64(at), last, end)
    pivot = gram[last, last]
    if pivot > 0 and nodes.values[at, FIXED_RSS] > 0:
        nodes.values[at, FIXED_RSS] -= cross * cross / pivot
        subtract_row(vectors, CROSS, cross / pivot, gram, last, last)
        subtract_outer(nodes.gram[at], gram, last, 1 / pivot)
    else:
        nodes.values[at, FIXED_RSS] = 0.0  # the forward form is lost from here on
    nodes.counts[at, N_FREE] = last
    nodes.counts[at, N_FIXED] += 1


@vector_inline
def drop_last(nodes: NodeStack, at: int) -> None:
    """Drop the last free column. The forward form need only forget it."""
    last = backward_width(nodes, at) - 1
    inverse, vectors = nodes.inverse[at], nodes.vectors[at]
    if nodes.counts[at, N_HELD]:
        _exchange_backward(nodes, np.int64(at), nodes.counts[at, N_FREE] - 1, last)
    scale = 1 / inverse[last, last]
    nodes.values[at, FULL_RSS] += vectors[COEF, last] ** 2 * scale
    subtract_row(vectors, COEF, vectors[COEF, last] * scale, inverse, last, last)
    subtract_row(vectors, RELAXED, vectors[RELAXED, last] * scale, inverse, last, last)
    subtract_outer(inverse, inverse, last, scale)
    nodes.counts[at, N_FREE] -= 1


@vector_kernel
def fix_terms(nodes: NodeStack, marked: Bools) -> None:
    """Fix these terms in the first node."""
    first = np.int64(0)
    for j in range(nodes.counts[first, N_FREE] - 1, -1, -1):
        if marked[nodes.term[first, j]]:
            move_last(nodes, first, j)
            fix_last(nodes, first, first)


@vector_inline
def _copy_small_parts(nodes: NodeStack, source: int, at: int) -> None:
    free = backward_width(nodes, source)
    for row in range(nodes.vectors.shape[1]):
        _copy(nodes.vectors[source, row], nodes.vectors[at, row], free)
    _copy(nodes.values[source], nodes.values[at], nodes.values.shape[1])
    _copy(nodes.lower[source], nodes.lower[at], nodes.lower.shape[1])
    _copy(nodes.term[source], nodes.term[at], free)
    _copy(nodes.counts[source], nodes.counts[at], nodes.counts.shape[1])
    _copy(nodes.fixed[source], nodes.fixed[at], nodes.fixed.shape[1])


@vector_inline
def _copy(source: np.ndarray, target: np.ndarray, count: int) -> None:
    for i in range(count):
        target[i] = source[i]
