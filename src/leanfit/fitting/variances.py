"""Weighted means and variances of the columns, by the cheapest road for a problem's shape."""

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.core.block import Block, shifted_sparse
from leanfit.core.problem import Problem
from leanfit.core.runtime import FIXED_TASKS, map_threads, slices

# Pieces of this many cells stay in a core's cache between operations.
CACHED_CELLS = 1 << 16


def is_summarised(problem: Problem) -> bool:
    """Whether the Gram matrix of all columns is worth its time and memory."""
    if (block := problem.rows.held) is None:
        return True
    if block.sparse and problem.p**2 > max(block.x.nnz, 500**2):
        return False
    return not problem.wide and (problem.family.quadratic or not block.sparse)


def means_and_variances(problem: Problem) -> tuple[Floats, Floats]:
    """Mean and population variance of each column. A constant one has a variance of exactly 0."""
    if problem.rows.coded:
        mean, variance = _of_sparse(problem.rows.compact.block)
    elif is_summarised(problem):
        moments = problem.rows.moments
        mean, variance = moments.mean[:-1], moments.gram.diagonal()[:-1] / moments.weight
    else:
        block = problem.rows.masked
        mean, variance = _of_sparse(block) if block.sparse else _of_dense(block)
    return mean, np.maximum(variance, 0.0)


def second_moments(problem: Problem, columns: Ints) -> Floats:
    """The weighted mean products of these columns, about their means if there is an intercept."""
    if not is_summarised(problem):
        problem = problem.on(problem.rows.with_columns(columns))
        columns = np.arange(len(columns))
    return problem.gram[np.ix_(columns, columns)] / problem.rows.moments.weight


def _of_dense(block: Block) -> tuple[Floats, Floats]:
    x, shares = block.x, block.weights_or_ones / block.weights_or_ones.sum()
    origin = x[np.argmax(shares)].copy()
    sums = np.zeros((2, x.shape[1]))

    def add_columns(columns: slice) -> None:
        part = x[:, columns]
        pieces = -(-part.size // CACHED_CELLS)
        by_rows = part.strides[0] > part.strides[1]
        for cut in slices(part.shape[not by_rows], pieces):
            rows, within = (cut, slice(None)) if by_rows else (slice(None), cut)
            piece = part[rows, within] - origin[columns][within]
            sums[0, columns][within] += shares[rows] @ piece
            sums[1, columns][within] += shares[rows] @ np.square(piece, out=piece)

    map_threads(add_columns, slices(x.shape[1], FIXED_TASKS if x.size > 16 * CACHED_CELLS else 1))
    return origin + sums[0], sums[1] - sums[0] ** 2


def _of_sparse(block: Block) -> tuple[Floats, Floats]:
    (x, origin), shares = shifted_sparse(block), block.weights_or_ones / block.weights_or_ones.sum()
    mean = shares @ x
    return origin + mean, shares @ x.power(2) - mean**2
