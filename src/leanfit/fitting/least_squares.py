"""Least squares on a problem's root, accurate at any conditioning."""

import numpy as np
from scipy.linalg import lapack

from leanfit.core.arrays import Floats, Ints
from leanfit.core.moments import triangular
from leanfit.core.problem import Problem
from leanfit.core.tolerances import DEPENDENT
from leanfit.fitting.absorption import absorbed, restored_fit
from leanfit.fitting.fit import Fit


def independent_factor(problem: Problem, columns: Ints) -> tuple[Ints, Floats]:
    """The columns that do not depend on earlier ones, and the square R of [those, target]."""
    limits = DEPENDENT * problem.norms
    columns = columns[limits[columns] > 0]
    factor = triangular(problem.root[:, np.concatenate([columns, [problem.p]])])
    while True:
        pivots = np.abs(factor.diagonal()[: len(columns)])
        (weak,) = (pivots < limits[columns[: len(pivots)]]).nonzero()
        first = weak[0] if len(weak) else len(pivots)
        if first == len(columns):
            break
        # Drop that column and every later one that the sound columns before it explain.
        remains = np.linalg.norm(factor[first:, :-1], axis=0) >= limits[columns]
        remains[:first], remains[first] = True, False
        columns, factor = columns[remains], factor[:, np.append(remains, True)]
        corner = triangular(factor[first:, first:])
        factor = factor[: first + len(corner)]
        factor[first:, first:] = corner
    if len(factor) == len(columns):
        factor = np.vstack([factor, np.zeros(len(columns) + 1)])
    return columns, factor


def independent_columns(problem: Problem, columns: Ints) -> Ints:
    if problem.rows.coded:
        return fit_least_squares(problem, columns).columns
    return independent_factor(problem, columns)[0]


def column_rank(problem: Problem, columns: Ints) -> int:
    return len(independent_columns(problem, columns))


def intercept_of(problem: Problem, columns: Ints, coef: Floats) -> Floats:
    """The intercept that goes with these columns' coefficients, or with each row of them."""
    return problem.center[-1] - coef @ problem.center[columns]


def fit_least_squares(problem: Problem, columns: Ints) -> Fit:
    narrow = absorbed(problem)
    stand_in = None if narrow is problem else narrow.stand_in
    if stand_in and (fewer := stand_in.narrow_columns(columns)) is not None:
        return restored_fit(narrow, fit_least_squares(narrow, fewer))
    return fit_of_factor(problem, *independent_factor(problem, columns))


def fit_of_factor(problem: Problem, columns: Ints, factor: Floats) -> Fit:
    """`factor` is the square R of [those columns, target]."""
    coef = lapack.dtrtrs(factor[:-1, :-1], factor[:-1, -1])[0] if len(columns) else np.empty(0)
    return Fit(
        columns, coef, float(intercept_of(problem, columns, coef)), float(factor[-1, -1] ** 2)
    )
