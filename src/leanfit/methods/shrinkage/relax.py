"""The relaxed lasso (Meinshausen 2007): each fit blended with the refit of its columns.

A refit that is separated takes Firth's estimates, and its own row reports the limiting deviance.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.block import Block
from leanfit.core.problem import Problem
from leanfit.core.terms import Terms
from leanfit.fitting.firth import finite_fit
from leanfit.fitting.models import fit_model
from leanfit.fitting.scaling import Scaling
from leanfit.methods.shrinkage.newton import unpenalised
from leanfit.methods.shrinkage.objective import by_column
from leanfit.methods.shrinkage.path import Minima
from leanfit.methods.shrinkage.signs import fit_with_signs
from leanfit.methods.shrinkage.solver import Solver

# The refit's share in each of a penalty's rows.
BLENDS = np.linspace(0, 1, 5)
# A refit must leave this many degrees of freedom, or it would only interpolate.
_LEAST_SPARE = 3


def relaxed(solver: Solver, minima: Minima, df: Floats) -> tuple[Minima, Floats]:
    """One row for each solution and blend, with its degrees of freedom, which blend likewise."""
    objective, columns = solver.objective_on(minima.columns)
    wider = minima.on(columns)
    supports = wider.coef != 0
    supports[:, 0] = True
    sizes = supports.sum(axis=1) - 1
    refitted = sizes <= solver.problem.n - _LEAST_SPARE
    coef = np.empty((len(df), len(BLENDS), len(columns)))
    loss, gap = np.empty((2, len(df), len(BLENDS)))
    scaled = _scaled_if_separated(solver, columns[1:] - 1, supports[refitted].any(axis=0))

    signs = by_column(objective.penalty, objective.penalty.sign)[1:]

    def refit(support: Bools, start: Floats) -> tuple[Floats, float, float]:
        """The coefficients, the loss and the duality gap."""
        points = unpenalised(objective, support, start) if signs[support[1:]].any() else None
        used = np.flatnonzero(points.coef[0, 1:] if points else support[1:])
        if scaled and fit_model(scaled, used).diverges:
            fit = fit_with_signs(scaled, used, signs)
            fit, position = finite_fit(scaled, fit), np.zeros(len(support))
            position[0], position[1 + fit.columns] = fit.intercept, fit.coef
            return position, fit.deviance / (2 * solver.weight), 0.0
        points = points or unpenalised(objective, support, start)
        return points.coef[0], points.loss[0], points.gap[0]

    refits = {}
    for row, (own, support) in enumerate(zip(wider.coef, supports, strict=True)):
        coef[row], loss[row], gap[row] = own, wider.loss[row], wider.gap[row]
        if refitted[row]:
            if (key := support.tobytes()) not in refits:
                refits[key] = refit(support, own)
            end, loss[row, -1], end_gap = refits[key]
            coef[row] += BLENDS[:, None] * (end - own)
            loss[row, 1:-1] = objective.loss.values(coef[row, 1:-1]).loss
            gap[row, 1:] = np.maximum(gap[row, 1:], end_gap)
    lambdas = wider.lambdas.repeat(len(BLENDS))
    blends = Minima(columns, lambdas, coef.reshape(-1, len(columns)), loss.ravel(), gap.ravel())
    blended_df = df[:, None] + BLENDS * (refitted * (sizes - df))[:, None]
    return blends.on(minima.columns), blended_df.ravel()


def _scaled_if_separated(solver: Solver, columns: Ints, used: Bools) -> Problem | None:
    """The problem in the solver's coordinates, unless no subset of the used ones can separate."""
    problem = solver.problem
    if problem.family.quadratic or problem.rows.sparse:
        return None
    convert = partial(_scaled, solver.scaling.on(columns))
    rows = problem.rows.with_columns(columns).converted(convert, len(columns))
    scaled = replace(problem, rows=rows, terms=Terms.plain([""] * len(columns)))
    return scaled if fit_model(scaled, np.flatnonzero(used[1:])).diverges else None


def _scaled(scaling: Scaling, block: Block) -> Block:
    return replace(block, x=scaling.scaled(block.x - scaling.mean))
