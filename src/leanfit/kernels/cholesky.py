"""A Cholesky factor that columns enter and leave.

Invariant: with k = count[0], `upper[:k, :k]` is triangular, and its cross product is the matrix on
the columns `order[:k]`. What lies below its diagonal is never read.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from llvmlite import binding
from numba import types
from numba.extending import get_cython_function_address

from leanfit.kernels.gram_schmidt import dot, subtract
from leanfit.kernels.penalty import scalar_helper

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from leanfit.core.arrays import Floats, Ints

# A squared pivot under this share of its diagonal element is rounding: the column is dependent.
LEAST_PIVOT = 1e-12

# A named symbol, unlike a function pointer, lets the kernels that call it be cached on disk.
binding.add_symbol(
    "leanfit_dpotrf", get_cython_function_address("scipy.linalg.cython_lapack", "dpotrf")
)
_dpotrf = types.ExternalFunction("leanfit_dpotrf", types.void(*[types.voidptr] * 5))


class Cholesky(NamedTuple):
    upper: Floats
    order: Ints
    count: Ints  # one element
    column: Floats  # scratch
    arguments: NDArray[np.int32]  # LAPACK takes even its numbers by address


def empty_cholesky(width: int) -> Cholesky:
    lower = int.from_bytes(b"LLLL")  # by columns, as LAPACK reads it, in either byte order
    arguments = np.array([lower, 0, width, 0], dtype=np.int32)
    order, count = np.empty(width, dtype=np.int64), np.zeros(1, dtype=np.int64)
    return Cholesky(np.empty((width, width)), order, count, np.empty(width), arguments)


@scalar_helper
def factorise(factor: Cholesky, raised: float) -> bool:
    """Factor the matrix written in `upper`, its diagonal raised by this share. Say if sound."""
    k, upper, numbers = factor.count[0], factor.upper, factor.arguments
    for i in range(k):
        upper[i, i] += raised * (upper[i, i] + 1e-100)
        factor.column[i] = upper[i, i]
    numbers[1] = k
    _dpotrf(
        numbers.ctypes, numbers[1:].ctypes, upper.ctypes, numbers[2:].ctypes, numbers[3:].ctypes
    )
    sound = numbers[3] == 0
    for i in range(k):
        sound = sound and upper[i, i] ** 2 > LEAST_PIVOT * factor.column[i]
    return sound


@scalar_helper
def append(factor: Cholesky, j: int, products: Floats, diagonal: float, forced: bool) -> bool:
    """Add column j, whose products with all columns are given, unless it is dependent.

    `forced` adds even that, with a tiny pivot: a solve then points far along the dependency.
    """
    k = factor.count[0]
    column = factor.column[:k]
    for i in range(k):
        column[i] = products[factor.order[i]]
    _solve_transposed(factor.upper, column)
    square, least = diagonal - dot(column, column), LEAST_PIVOT * diagonal
    if diagonal <= 0 or (square <= least and not forced):
        return False
    for i in range(k):
        factor.upper[i, k] = column[i]
    factor.upper[k, k] = np.sqrt(max(square, least))
    factor.order[k] = j
    factor.count[0] = k + 1
    return True


@scalar_helper
def remove(factor: Cholesky, position: int) -> None:
    """Close the gap that a column leaves, and restore the triangle by plane rotations."""
    k, upper = factor.count[0] - 1, factor.upper
    for i in range(position):
        row = upper[i, position : k + 1]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    carried = factor.column
    for j in range(position + 1, k + 1):
        carried[j] = upper[position, j]
    for i in range(position, k):
        top, bottom, result = carried[i + 1 : k + 1], upper[i + 1, i + 1 : k + 1], upper[i, i:k]
        length = np.sqrt(top[0] ** 2 + bottom[0] ** 2)
        cosine, sine = top[0] / length, bottom[0] / length
        for j in range(len(top)):
            above, below = top[j], bottom[j]
            result[j], top[j] = cosine * above + sine * below, cosine * below - sine * above
        factor.order[i] = factor.order[i + 1]
    factor.count[0] = k


@scalar_helper
def solve(factor: Cholesky, vector: Floats) -> None:
    """Multiply `vector`, of length k, by the matrix's inverse."""
    upper, k = factor.upper, len(vector)
    _solve_transposed(upper, vector)
    for i in range(k - 1, -1, -1):
        vector[i] = (vector[i] - dot(vector[i + 1 :], upper[i, i + 1 :])) / upper[i, i]


@scalar_helper
def _solve_transposed(upper: Floats, vector: Floats) -> None:
    for i in range(len(vector)):
        vector[i] /= upper[i, i]
        subtract(vector[i + 1 :], vector[i], upper[i, i + 1 :])
