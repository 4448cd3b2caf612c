"""Ordinary fits for the unpenalised ends of a path whose coefficients have signs."""

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.core.problem import Problem
from leanfit.fitting.firth import finite_fit
from leanfit.fitting.fit import Fit
from leanfit.fitting.models import fit_model


def fit_with_signs(problem: Problem, columns: Ints, signs: Floats) -> Fit:
    """The fit of these columns, less any whose estimate, Firth's if need be, has a wrong sign.

    That is the minimum within the signs if the columns are those which that minimum uses.
    """
    fit = fit_model(problem, columns)
    while signs[fit.columns].any():
        finite = finite_fit(problem, fit)
        against = signs[finite.columns] * finite.coef
        if against.min(initial=0) >= 0:
            break
        fit = fit_model(problem, np.setdiff1d(fit.columns, finite.columns[against < 0]))
    return fit
