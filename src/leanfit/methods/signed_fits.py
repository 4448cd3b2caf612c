"""Whether fitted models have the signs that a model space asks for."""

import numpy as np

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.model_space import ModelSpace
from leanfit.core.problem import Problem
from leanfit.core.terms import Terms
from leanfit.fitting.absorption import restored_fit
from leanfit.fitting.firth import finite_fit
from leanfit.fitting.fit import Fit


def wrong_signs(space: ModelSpace, terms: Terms, columns: Ints, coef: Floats) -> Bools:
    """The terms with a wrong sign: of one model, or of one in each row of `coef`."""
    wrong = np.zeros((*coef.shape[:-1], len(terms)), dtype=bool)
    owner = terms.owner[columns]
    wrong[..., owner] = coef * space.signs[owner] < 0
    return wrong


def wrong_in_fit(space: ModelSpace, problem: Problem, fit: Fit) -> Bools:
    """By the coefficients that would be reported, which for a separated model are Firth's."""
    if not space.has_signs:
        return np.zeros_like(space.kept)
    fit = finite_fit(problem.full, restored_fit(problem, fit))
    return wrong_signs(space, problem.full.terms, fit.columns, fit.coef)
