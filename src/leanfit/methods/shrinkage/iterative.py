"""A penalised path by iteration: every one but ridge for least squares on dense columns."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from leanfit.core.arrays import Floats
from leanfit.core.criteria import CRITERIA
from leanfit.core.errors import LeanfitError, LeanfitWarning, listing
from leanfit.core.path import Path
from leanfit.core.problem import Problem
from leanfit.core.signs import column_signs
from leanfit.core.task import Task
from leanfit.fitting.firth import finite_fit
from leanfit.fitting.fit import Fit
from leanfit.fitting.scoring import Scorer
from leanfit.fitting.variances import is_summarised
from leanfit.methods.keywords import PenaltyKeywords
from leanfit.methods.shrinkage.anchoring import anchored, with_deviances
from leanfit.methods.shrinkage.degrees_of_freedom import degrees_of_freedom
from leanfit.methods.shrinkage.grid import penalty_grid, penalty_scaling
from leanfit.methods.shrinkage.joint import JointSolver, densified
from leanfit.methods.shrinkage.path import Minima
from leanfit.methods.shrinkage.relax import BLENDS, relaxed
from leanfit.methods.shrinkage.row_space import RowSpace
from leanfit.methods.shrinkage.signs import fit_with_signs
from leanfit.methods.shrinkage.solution import PenaltySolution
from leanfit.methods.shrinkage.solver import Solver

# A fit with this share of the rows' degrees of freedom all but interpolates: its grid ends there.
_SATURATED = 0.9


def penalised_path(
    problem: Problem, keywords: PenaltyKeywords, task: Task, l1_ratio: float, grouped: bool
) -> PenaltySolution:
    """`grouped` is the method's default, which the keyword overrides."""
    if problem.family.joint:
        problem = densified(problem, keywords)
    scaling, is_dense = penalty_scaling(problem, keywords, grouped), not problem.rows.sparse
    given, free, signs = problem, None, column_signs(problem, keywords.signs).astype(float)
    checked = keywords.described or not problem.family.joint
    if scaling.free.any() and checked and not problem.family.quadratic:
        free = fit_with_signs(problem, np.flatnonzero(scaling.free), signs)
        if free.diverges and problem.family.joint:
            raise LeanfitError(
                f"Separation by {listing(problem.terms.owning(free.separated))}: without a penalty "
                "there is no finite estimate. Let the penalty apply there too, pool rare levels, "
                "or use stepwise or best_subset, which give Firth's estimates."
            )
        if free.diverges:
            problem = anchored(problem, free)
            scaling = penalty_scaling(problem, keywords, grouped)
    turns = l1_ratio == 0 and is_dense and not is_summarised(problem) and not signs.any()
    turned = RowSpace(problem, scaling) if turns else None
    posed = problem, scaling, signs
    if turned:
        posed = turned.problem, turned.scaling, np.zeros(turned.problem.p)
    solver = (JointSolver if problem.family.joint else Solver)(
        *posed, l1_ratio, keywords.tol, certified=keywords.described
    )
    penalties = penalty_grid(keywords, partial(solver.span, scaling.curvatures))
    # No penalty at all is left to the ordinary fit, which is sound at any conditioning.
    iterated = penalties[penalties > 0] if is_dense else penalties
    path, notes, rough_df = _solved(solver, iterated, keywords, Scorer(given, task.sigma2), task.by)
    if turned:
        coef = path.coef_on(np.arange(turned.problem.p))
        coef, intercept = turned.in_data_units(coef, path.intercept)
        size = np.count_nonzero(coef.any(axis=tuple(range(2, coef.ndim))), axis=1)
        path = replace(
            path, columns=np.arange(problem.p), coef=coef, intercept=intercept, size=size
        )
    if problem is not given:
        problem, path = given, with_deviances(given, path)
    details = {"penalty": penalties}
    if keywords.relax:
        details = {
            "penalty": penalties.repeat(len(BLENDS)),
            "blend": np.tile(BLENDS, len(penalties)),
        }
    if lacking := len(details["penalty"]) - len(path):
        full = _unpenalised_end(problem, solver, signs)
        path = _with_fit(path, full, lacking)
        notes += _separation(problem, full, "at a penalty of 0, the estimates are Firth's")
    elif free is not None:
        notes += _separation(problem, free, "Firth's adjustment gives a finite estimate")
    assert path.df is not None
    return PenaltySolution(
        path=path,
        details=details,
        notes=notes,
        penalties=penalties,
        keywords=keywords,
        method=partial(penalised_path, l1_ratio=l1_ratio, grouped=grouped),
        saturated=problem.wide and path.df[-1] >= _SATURATED * problem.n,
        rough_df=rough_df,
    )


def _solved(
    solver: Solver, penalties: Floats, keywords: PenaltyKeywords, scorer: Scorer, by: str
) -> tuple[Path, tuple[str, ...], bool]:
    minima, df, rough_df = solver.solve(penalties), penalties * np.nan, False

    def ranks(df: Floats) -> Floats:
        path = solver.path_of(minima, df)
        return scorer.ranks(by, path.deviance, path.size, path.df)

    if keywords.described:
        df, rough_df = degrees_of_freedom(solver, minima, ranks if by in CRITERIA else None)
    if keywords.relax:
        minima, df = relaxed(solver, minima, df)
    notes = _unconverged(minima, solver.null_loss, keywords)
    return solver.path_of(minima, df), notes, rough_df


def _unconverged(minima: Minima, null_loss: float, keywords: PenaltyKeywords) -> tuple[str, ...]:
    """Warn of fits whose gap is above `tol`, and give the same words for the summary."""
    tol, where = keywords.tol, "" if keywords.described else " in a fold"
    failed = ~(minima.gap <= tol * null_loss)
    if not failed.any():
        return ()
    message = (
        f"{failed.sum()} of {len(failed)} fits{where} did not converge, from "
        f"penalty {minima.lambdas[failed][0]:.3g} down: the duality gap stopped at up to "
        f"{minima.gap.max() / null_loss:.1e}, above tol={tol:g}. Raise tol or the penalty."
    )
    warnings.warn(message, LeanfitWarning, stacklevel=2)
    return (message,)


def _unpenalised_end(problem: Problem, solver: Solver, signs: Floats) -> Fit:
    """The fit at a penalty of 0."""
    used = np.arange(problem.p)
    if signs.any():
        # The last coordinates are the columns, however many intercepts come first.
        end = solver.solve(np.zeros(1)).trimmed().columns
        used = used[(signs == 0) | np.isin(used + solver.penalty.starts[-1] - problem.p, end)]
    fit = finite_fit(problem, fit_with_signs(problem, used, signs))
    if fit.coef.ndim == 1:
        return fit
    # As the penalty does, make the classes' coefficients sum to 0.
    coef, intercept = (v - v.mean(axis=-1, keepdims=True) for v in (fit.coef, fit.intercept))
    return fit._replace(coef=coef, intercept=intercept)


def _with_fit(path: Path, fit: Fit, count: int) -> Path:
    """The path with `count` further rows that hold this fit."""
    size = len(fit.columns)
    row = fit.coef, fit.intercept, fit.deviance, size, float(size)
    return Path.joined([path, Path(fit.columns, *(np.array([each] * count) for each in row))])


def _separation(problem: Problem, unpenalised: Fit, outcome: str) -> tuple[str, ...]:
    if not unpenalised.separated:
        return ()
    names = problem.terms.owning(unpenalised.separated)
    return (f"Separation by {listing(names)}: {outcome}.",)
