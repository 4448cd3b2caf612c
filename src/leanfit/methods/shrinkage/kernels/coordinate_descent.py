"""Coordinate descent on a penalised quadratic whose Hessian, Z Z', is too large to form.

Z has one row for each coordinate, sparse or full. Invariant: `moved` is Z' (coef - anchor) over all
coordinates but the first, the intercept, which is always at its best given the others. That centres
the columns without filling them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leanfit.compiled.decorators import vector_inline, vector_kernel
from leanfit.compiled.vectors import dot, subtract
from leanfit.core.arrays import Floats, Ints
from leanfit.core.tolerances import LOSS_ROUNDING
from leanfit.methods.shrinkage.kernels.penalty import Penalty, group_norm, penalty_value


class Descent(NamedTuple):
    # Z by rows. A full row needs no places. Being unsigned spares each a test for a negative one.
    starts: NDArray[np.uint64]
    places: NDArray[np.uint32]
    values: Floats
    lipschitz: float  # bounds the curvature in any direction within a larger group
    moved: Floats
    overlap: Floats  # of each row with the first
    curvature: Floats  # along each coordinate, the intercept following
    anchor: Floats
    anchor_gradient: Floats
    coef: Floats
    gradient: Floats


@vector_kernel
def measure(d: Descent, first_row: Floats) -> None:
    """Fill in `overlap` and `curvature`."""
    for j in range(len(d.coef)):
        row = d.values[d.starts[j] : d.starts[j + 1]]
        d.overlap[j], square = _product(d, j, first_row), dot(row, row)
        d.curvature[j] = max(square - d.overlap[j] * _following(d, j), LOSS_ROUNDING * square)


@vector_kernel
def move_to(d: Descent, penalty: Penalty, lambda_: float, target: Floats) -> float:
    """Take on these coefficients, but for the intercept. Return the objective up to a constant."""
    linear, pushed = 0.0, 0.0
    for j in range(1, len(d.coef)):
        if target[j] != d.coef[j]:
            _move(d, j, target[j] - d.coef[j])
            d.coef[j] = target[j]
        linear += (d.coef[j] - d.anchor[j]) * d.anchor_gradient[j]
        pushed += (d.coef[j] - d.anchor[j]) * d.overlap[j]
    shift = (d.anchor_gradient[0] - pushed) / d.overlap[0] if d.overlap[0] > 0 else 0.0
    d.coef[0] = d.anchor[0] + shift
    quadratic = (dot(d.moved, d.moved) - shift**2 * d.overlap[0]) / 2
    return quadratic - linear + penalty_value(penalty, lambda_, d.coef)


@vector_kernel
def sweep(d: Descent, penalty: Penalty, lambda_: float, order: Ints, everything: bool) -> None:
    """Update the groups in this order: all of them, or only the nonzero ones.

    A larger group steps by a bound on its curvature, and so goes downhill too.
    """
    for group in order:
        if not everything and group_norm(penalty, group, d.coef) == 0:
            continue
        first, last = np.uint64(penalty.starts[group]), np.uint64(penalty.starts[group + 1])
        curvature, length = 0.0, 0.0
        for j in range(first, last):
            curvature += d.curvature[j]
        if last - first > 1:
            curvature = min(curvature, d.lipschitz)
        for j in range(first, last):
            d.gradient[j] = _gradient(d, j)
            length += (d.gradient[j] + curvature * d.coef[j]) ** 2
        l1, gain = lambda_ * penalty.l1[group], 0.0
        allowed = penalty.sign[group] * (d.gradient[first] + curvature * d.coef[first]) >= 0
        if length > l1**2 and curvature > 0 and allowed:
            gain = (1 - l1 / np.sqrt(length)) / (curvature + lambda_ * penalty.l2[group])
        for j in range(first, last):
            value = gain * (d.gradient[j] + curvature * d.coef[j])
            if value != d.coef[j]:
                _move(d, j, value - d.coef[j])
                d.coef[0] -= (value - d.coef[j]) * _following(d, j)
                d.coef[j] = value


@vector_kernel
def refresh_gradients(d: Descent) -> None:
    """The gradients that a sweep saw can be far smaller than those at its end."""
    for j in range(1, len(d.coef)):
        d.gradient[j] = _gradient(d, j)


@vector_inline
def _gradient(d: Descent, j: int) -> float:
    return d.anchor_gradient[j] - (d.coef[0] - d.anchor[0]) * d.overlap[j] - _product(d, j, d.moved)


@vector_inline
def _following(d: Descent, j: int) -> float:
    """How far the intercept falls as coefficient j rises."""
    return d.overlap[j] / d.overlap[0] if d.overlap[0] > 0 else 0.0


@vector_inline
def _product(d: Descent, j: int, vector: Floats) -> float:
    """Of row j and a vector."""
    first, last = d.starts[j], d.starts[np.uint64(j) + np.uint64(1)]
    if last - first == len(vector):
        return dot(vector, d.values[first:last])
    total = 0.0
    for k in range(first, last):
        total += d.values[k] * vector[d.places[k]]
    return total


@vector_inline
def _move(d: Descent, j: int, step: float) -> None:
    first, last = d.starts[j], d.starts[np.uint64(j) + np.uint64(1)]
    if last - first == len(d.moved):
        subtract(d.moved, -step, d.values[first:last])
        return
    for k in range(first, last):
        d.moved[d.places[k]] += step * d.values[k]
