"""First models for wide data, by sparse Bayesian learning (Tipping 2001).

Where the rows' curvatures differ by orders of magnitude, as for large counts, a few rows decide
every greedy step, and a search that adds or swaps single terms never meets the true ones. Here
all columns start in one ridge fit, each with its own prior variance, and those that the fit does
not need fade out together. Every matrix that is factorised is only rows by rows.
"""

import numpy as np
from scipy import linalg

from leanfit.core.arrays import Floats
from leanfit.core.tolerances import TINY
from leanfit.fitting.batch import BatchFitter
from leanfit.methods.subset.engine import Budget
from leanfit.methods.subset.incumbents import Incumbents

_ROUNDS = 60
# Beyond this many multiplications it would take far longer than the swap search.
_MOST_PRODUCTS = 2e10
# The longest move of a row's linear predictor in a round.
_LONGEST_SHIFT = 1.5
# Prior variances: of the constant, and the share of the largest under which a column has left.
_VAGUE, _FADED = 100.0, 1e-5


def offer_relevant(incumbents: Incumbents, fitter: BatchFitter, budget: Budget) -> None:
    """Offer the most relevant term, the two most relevant, and so on."""
    terms, space = incumbents.problem.terms, incumbents.space
    if _ROUNDS * fitter.problem.n**2 * fitter.problem.p > _MOST_PRODUCTS:
        return
    variances = np.add.reduceat(_prior_variances(fitter, budget)[:-1], terms.starts[:-1])
    members, grown = space.kept, []
    for term in np.argsort(-variances)[: min(np.count_nonzero(variances), fitter.problem.n // 3)]:
        members = space.grown(members, term)
        if members @ terms.widths <= incumbents.max_size and space.admits(members):
            grown.append(members)
    fits = fitter.fits([terms.columns(members) for members in grown], [None] * len(grown))
    for members, fit in zip(grown, fits, strict=True):
        incumbents.offer(members, fit)


def _prior_variances(fitter: BatchFitter, budget: Budget) -> Floats:
    """Of each column and the constant, by MacKay's updates between steps of IRLS."""
    data, problem = fitter.data, fitter.problem
    variances = np.append(np.full(problem.p, 1 / problem.p), _VAGUE * problem.intercept)
    linear = np.zeros(problem.n)
    for _ in range(_ROUNDS):
        if budget.exhausted:
            break
        active = np.flatnonzero(variances)
        score, curvature = problem.family.derivatives(
            data.y, linear + data.null_intercept + data.offset
        )
        curvature = np.maximum(curvature, np.abs(score) / (3 * _LONGEST_SHIFT) + TINY)
        root = np.sqrt(data.prior * curvature / problem.family.deviance_unit)
        design = data.z[active] * np.sqrt(variances[active, None]) * root
        factor, failed = linalg.lapack.dpotrf(design.T @ design + np.eye(problem.n), lower=True)
        if failed:
            break
        whitened = linalg.solve_triangular(
            factor,
            np.c_[design.T, root * (linear + score / curvature)],
            lower=True,
            check_finite=False,
        )
        coef = np.sqrt(variances[active]) * (whitened[:, -1] @ whitened[:, :-1])
        linear += np.clip(coef @ data.z[active] - linear, -_LONGEST_SHIFT, _LONGEST_SHIFT)
        determined = np.square(whitened[:, :-1]).sum(axis=0)
        variances[active] = np.sqrt(variances[active] * coef**2 / (determined + TINY))
        variances[variances < _FADED * variances[:-1].max()] = 0.0
        variances[-1] = _VAGUE * problem.intercept
    return variances
