"""Effective degrees of freedom: the trace of H (H + C)^-1 over the nonzero coefficients.

H is the Hessian of the loss and C that of the penalty. For the plain lasso C is zero, and the trace
is the number of coefficients (Zou, Hastie and Tibshirani 2007).
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.core.interruptible import interruptible
from leanfit.core.runtime import checkpoint, map_threads, slices
from leanfit.core.tolerances import TINY
from leanfit.methods.shrinkage.kernels.cholesky import empty_cholesky, invert
from leanfit.methods.shrinkage.kernels.penalty import Penalty
from leanfit.methods.shrinkage.losses import ColumnLoss
from leanfit.methods.shrinkage.objective import Objective, by_column, group_norms, restricted
from leanfit.methods.shrinkage.path import Minima
from leanfit.methods.shrinkage.solver import Solver

# With more coefficients than this, the trace is taken at a few lambdas and interpolated.
_MOST_AT_EVERY_LAMBDA = 600
# With more than this on a wide or sparse design, it is estimated from random vectors.
_MOST_EXACT = 2000
_PROBES = 8
# Where a Hessian takes more multiplications than this, a run of neighbouring fits shares one.
_CHEAP_HESSIAN = 1e7
_RUN_LENGTH = 8
# A shared or interpolated trace may be out by this share of the change from one lambda to the next.
_DOUBT = 0.5


def degrees_of_freedom(
    solver: Solver, minima: Minima, ranks: Callable[[Floats], Floats] | None
) -> tuple[Floats, bool]:
    """Of each solution, the intercept aside, and whether some are approximate.

    `ranks` orders the minima by given degrees of freedom, for a criterion. Those that may
    be the best then each get a trace of their own.
    """
    sizes = np.count_nonzero(minima.coef[:, 1:], axis=1).astype(float)
    if solver.l1_ratio == 1 and len(solver.penalty.l1) == solver.penalty.starts[-1]:
        return sizes, False
    objective, columns = solver.objective_on(minima.columns)
    minima, traces = minima.on(columns), np.zeros(len(sizes))
    large = sizes > _MOST_AT_EVERY_LAMBDA
    for rows, traces_of in ((~large, _at_every_lambda), (large, _interpolated)):
        if rows.any():
            traces[rows] = traces_of(objective, minima.rows(np.flatnonzero(rows)))
    rough = large | (not objective.loss.family.quadratic and not _is_cheap(objective, minima))
    while True:
        df = np.clip(traces - solver.problem.intercept, 0, sizes)
        if ranks is None or not rough.any():
            return df, bool(rough.any())
        doubt = _DOUBT * np.abs(np.gradient(df)) if len(df) > 1 else 0
        may_win = ranks(np.maximum(df - doubt, 0)) <= ranks(df).min()
        if not (rivals := np.flatnonzero(rough & may_win).tolist()):
            return df, True
        traces[rivals] = map_threads(partial(_trace, objective, minima), rivals)
        rough[rivals] = False


def _is_cheap(objective: Objective, minima: Minima) -> bool:
    return objective.loss.n * len(minima.columns) ** 2 < _CHEAP_HESSIAN


def _at_every_lambda(objective: Objective, minima: Minima) -> Floats:
    count, is_cheap = len(minima.lambdas), _is_cheap(objective, minima)
    length = 1 if is_cheap and not objective.loss.family.quadratic else _RUN_LENGTH
    runs = [minima.rows(cut) for cut in slices(count, -(-count // length))]
    traces = partial(_traces, objective)
    return np.concatenate(list(map(traces, runs)) if is_cheap else map_threads(traces, runs))


def _interpolated(objective: Objective, minima: Minima) -> Floats:
    """Traces at a few lambdas, carried to the others as a share of their coefficients."""
    from scipy.interpolate import PchipInterpolator

    depths, counts = -np.log(minima.lambdas + TINY), np.count_nonzero(minima.coef, axis=1)
    is_knot = np.diff(np.floor(depths), prepend=-np.inf) > 0
    is_knot[np.argmax(depths)] = True
    knots = np.flatnonzero(is_knot)
    shares = map_threads(partial(_trace, objective, minima), knots.tolist()) / counts[knots]
    if len(knots) > 1:
        shares = np.exp(PchipInterpolator(depths[knots], np.log(shares))(depths))
    return counts * shares


def _trace(objective: Objective, minima: Minima, row: int) -> float:
    is_huge = np.count_nonzero(minima.coef[row]) > _MOST_EXACT
    if is_huge and isinstance(objective.loss, ColumnLoss):
        return _estimate(objective.penalty, objective.loss, minima, row)
    return _traces(objective, minima.rows(slice(row, row + 1)))[0]


def _traces(objective: Objective, run: Minima) -> Floats:
    used = group_norms(objective.penalty, run.coef).max(axis=0) > 0
    used[0] = True
    penalty, columns = restricted(objective.penalty, used)
    hessian = objective.loss.hessian(run.coef[len(run.coef) // 2], columns)
    traces = np.zeros(len(run.lambdas))
    for row, (lambda_, coef) in enumerate(zip(run.lambdas, run.coef[:, columns], strict=True)):
        active = _active(coef)
        own = hessian.take(active, axis=0).take(active, axis=1)
        matrix = own + _penalty_hessian(penalty, lambda_, coef, active)
        # A dependent or empty direction then adds nothing to the trace.
        matrix.flat[:: len(active) + 1] += 1e-11 * own.diagonal() + 1e-100
        factor = empty_cholesky(len(active))._replace(upper=matrix, size=np.array([len(active)]))
        interruptible(len(active) ** 3, invert, factor)
        traces[row] = 2 * np.vdot(np.triu(matrix), own) - matrix.diagonal() @ own.diagonal()
    return traces


def _active(coef: Floats) -> Ints:
    marks = coef != 0
    marks[0] = True
    return marks.nonzero()[0]


def _penalty_hessian(penalty: Penalty, lambda_: float, coef: Floats, active: Ints) -> Floats:
    matrix = np.diag(lambda_ * by_column(penalty, penalty.l2)[active])
    if len(penalty.l1) < len(coef):
        owner = by_column(penalty, np.arange(len(penalty.l1)))[active]
        sizes = np.maximum(group_norms(penalty, coef)[owner], 1e-100)
        unit = coef[active] / sizes
        i, j = np.nonzero(owner == owner[:, None])
        matrix[i, j] += (lambda_ * penalty.l1[owner] / sizes)[i] * ((i == j) - unit[i] * unit[j])
    return matrix


def _estimate(penalty: Penalty, loss: ColumnLoss, minima: Minima, row: int) -> float:
    """Hutchinson's estimate of the trace. A group's columns share its curvature evenly.

    Its variance grows with the side of the matrix, so that is the rows or the coefficients,
    whichever are fewer. All lambdas get the same random vectors, and err alike.
    """
    coef, active = minima.coef[row], _active(minima.coef[row])
    sizes, widths = np.maximum(group_norms(penalty, coef), 1e-100), np.diff(penalty.starts)
    curvatures = by_column(penalty, penalty.l2 + penalty.l1 / sizes * (1 - 1 / widths))
    ridge, z = minima.lambdas[row] * curvatures[active], loss.z[active]
    weights, rng = loss.row_weights(coef), np.random.default_rng(0)

    def times(vectors: Floats) -> Floats:
        return (vectors @ z * weights) @ z.T + ridge * vectors

    forms = partial(_inverse_forms, times, z**2 @ weights + ridge + 1e-100)
    if len(active) < loss.n:
        signs = rng.choice([-1.0, 1.0], (_PROBES, len(coef)))[:, active]
        return len(active) - forms(signs * np.sqrt(ridge)).mean()
    return forms((rng.choice([-1.0, 1.0], (_PROBES, len(weights))) * np.sqrt(weights)) @ z.T).mean()


def _inverse_forms(times: Callable[[Floats], Floats], diagonal: Floats, vectors: Floats) -> Floats:
    """v' A^-1 v for each row v, by conjugate gradients on the block-diagonal system of them all."""
    from scipy.sparse.linalg import LinearOperator, cg

    def operator(function: Callable[[Floats], Floats]) -> LinearOperator:
        def flat(vector: Floats) -> Floats:
            checkpoint()
            return function(vector.reshape(vectors.shape)).ravel()

        return LinearOperator((vectors.size, vectors.size), flat, dtype=float)

    guess = operator(lambda rows: rows / diagonal)
    solved = cg(operator(times), vectors.ravel(), rtol=1e-3, maxiter=500, M=guess)[0]
    return np.vecdot(vectors, solved.reshape(vectors.shape))
