"""A likelihood as a table, by which a kernel evaluates any family without calling Python.

A row's score is linear in its response. So two functions of the linear predictor give every score,
and each is held as a cubic spline. A score is nan wherever the table would not be accurate.
"""

from typing import NamedTuple

import numpy as np

from leanfit.compiled.decorators import vector_helper, vector_inline
from leanfit.compiled.rows import each, larger, summed
from leanfit.core.arrays import Floats, Ints
from leanfit.core.tolerances import LEAST_CURVATURE

# For each unit of the linear predictor. An exponential then keeps nine digits.
CELLS_PER_UNIT = 32.0


class Tabulated(NamedTuple):
    z: Floats  # the scaled columns, one to a row
    y: Floats
    weights: Floats
    offset: Floats  # counted from where the table starts
    # By cell, the powers' coefficients: four at a response of 0, then four for each unit of it.
    cubics: Floats
    score: Floats  # weighted, as is the next
    curvature: Floats


@vector_helper
def evaluate(rows: Tabulated) -> float:
    """Turn the linear predictors in `score` into scores and curvatures.

    Return the sum of the curvatures, or nan if any score is.
    """
    cubics, y, weights, offset = rows.cubics, rows.y, rows.weights, rows.offset
    score, curvature, total = rows.score, rows.curvature, 0.0
    for i in each(len(y)):
        place = (score[i] + offset[i]) * CELLS_PER_UNIT
        cell = _cell(place, len(cubics) - 1.0)
        part = place - np.floor(place)
        level = cubics[cell, 0] + y[i] * cubics[cell, 4]
        slope = cubics[cell, 1] + y[i] * cubics[cell, 5]
        bend = cubics[cell, 2] + y[i] * cubics[cell, 6]
        twist = (cubics[cell, 3] + y[i] * cubics[cell, 7]) * part
        fall = -CELLS_PER_UNIT * (slope + part * (2 * bend + 3 * twist))
        score[i] = weights[i] * (level + part * (slope + part * (bend + twist)))
        curvature[i] = weights[i] * larger(fall, LEAST_CURVATURE)
        total += summed(curvature[i] + 0.0 * score[i])
    return total


@vector_inline
def _cell(place: float, last: float) -> np.uint64:
    """The cells at the ends stand for all that lies beyond them."""
    return np.uint64(np.int64(min(place, last) if place > 0 else 0.0))


@_cell.in_numpy
def _(place: Floats, last: float) -> Ints:
    return np.fmin(np.fmax(place, 0), last).astype(np.int64)


@vector_helper
def project(z: Floats, columns: Ints, vector: Floats, out: Floats) -> None:
    """Write these columns' products with the vector in their places, taking four at a time."""
    last = len(columns) - 1
    for j in range(0, last + 1, 4):
        a, b = columns[j], columns[min(j + 1, last)]
        c, d = columns[min(j + 2, last)], columns[min(j + 3, last)]
        za, zb, zc, zd = z[a], z[b], z[c], z[d]
        of_a, of_b, of_c, of_d = 0.0, 0.0, 0.0, 0.0
        for i in range(len(vector)):
            of_a, of_b = of_a + za[i] * vector[i], of_b + zb[i] * vector[i]
            of_c, of_d = of_c + zc[i] * vector[i], of_d + zd[i] * vector[i]
        out[a], out[b], out[c], out[d] = of_a, of_b, of_c, of_d


@project.in_numpy
def _(z: Floats, columns: Ints, vector: Floats, out: Floats) -> None:
    out[columns] = z[columns] @ vector
