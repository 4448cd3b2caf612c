"""Least-squares fits of many large models that are nearly nested, from one factorisation.

Fitting the swap search's models one by one would take as long as all the rest of an easy search.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.linalg import lapack

from leanfit.core.arrays import Bools, Ints
from leanfit.core.moments import triangular
from leanfit.core.problem import Problem
from leanfit.core.runtime import checkpoint, map_threads
from leanfit.core.tolerances import SAFE_CONDITION
from leanfit.fitting.fit import Fit
from leanfit.fitting.least_squares import intercept_of
from leanfit.fitting.models import fit_model
from leanfit.methods.subset.incumbents import Incumbents

# Up to this size, a model is as quickly fitted alone.
_SMALL = 32
# Models with dependent columns are fitted one by one, and past this many columns in threads.
_THREAD_COLUMNS = 100


def offer_all(incumbents: Incumbents, models: Sequence[Bools]) -> None:
    """Offer these models, the largest last."""
    problem = incumbents.problem
    if not models:
        return
    columns = [problem.terms.columns(members) for members in models]
    independent = problem.cholesky is not None and problem.norms.all()
    fits = None
    if (independent or problem.wide) and len(columns[-1]) > _SMALL:
        fits = _nested_fits(problem, columns)
    if fits is None and len(columns[-1]) > _THREAD_COLUMNS:
        fits = map_threads(partial(fit_model, problem), columns)
    for row, members in enumerate(models):
        checkpoint()
        incumbents.offer(members, fits[row] if fits else None)


def _nested_fits(problem: Problem, models: Sequence[Ints]) -> list[Fit] | None:
    """With the most used columns first, each model is a long prefix and a few stragglers.

    None if the problem is wide, and the columns in use are too many or too near to dependent.
    """
    uses = np.bincount(np.concatenate(models), minlength=problem.p)
    order = np.argsort(-uses, kind="stable")[: np.count_nonzero(uses)]
    place = np.empty(problem.p, dtype=np.int64)
    place[order] = np.arange(len(order))
    if problem.wide and (2 * len(order) > problem.n or not problem.norms[order].all()):
        return None
    factor = triangular(problem.root[:, np.append(order, problem.p)])
    if problem.wide and np.linalg.cond(factor[:-1, :-1] / problem.norms[order], 1) > SAFE_CONDITION:
        return None
    # Column k: the fitted values of model k in the factor's coordinates.
    fitted = np.zeros((len(order), len(models)), order="F")
    deviances = []
    for row, columns in enumerate(models):
        checkpoint()
        places = np.sort(place[columns])
        prefix = np.count_nonzero(places == np.arange(len(places)))
        target, residual = factor[:, -1], factor[prefix:, -1]
        fitted[:prefix, row] = target[:prefix]
        if prefix < len(places):
            stragglers = factor[prefix:, places[prefix:]]
            residual = lapack.dgels(stragglers, residual)[1]
            fitted[prefix:, row] = (stragglers @ residual[: len(places) - prefix])[:-1]
            residual = residual[len(places) - prefix :]
        deviances.append(float(residual @ residual))
    coef = lapack.dtrtrs(factor[:-1, :-1], fitted)[0]
    fits = []
    for row, columns in enumerate(models):
        own = coef[place[columns], row]
        fits.append(Fit(columns, own, float(intercept_of(problem, columns, own)), deviances[row]))
    return fits
