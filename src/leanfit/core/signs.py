"""The signs that a user asks of the coefficients."""

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from leanfit.core.errors import LeanfitError

if TYPE_CHECKING:  # a process that compiles kernels would otherwise import SciPy
    from leanfit.core.problem import Problem

_SPELLINGS = {"+": 1, "-": -1, 1: 1, -1: -1, 0: 0}


def column_signs(problem: "Problem", signs: Any) -> NDArray[np.int8]:
    """For each column of the design: 1 if it may not be negative, -1 if not positive, else 0.

    `signs` maps the names of terms to signs, or is one sign for all terms.
    """
    terms = problem.terms
    if signs is None:
        return np.zeros(problem.p, dtype=np.int8)
    if hasattr(signs, "items"):
        by_term = np.zeros(len(terms), dtype=np.int8)
        for name, given in signs.items():
            term, sign = terms.position(str(name), "signs"), _sign(given, f"The sign of {name!r}")
            if by_term[term] * sign < 0:
                raise LeanfitError(f"signs gives the term {terms.names[term]!r} both signs.")
            by_term[term] = sign or by_term[term]
    else:
        subject = "signs, unless it is a mapping such as {'age': '+'},"
        by_term = np.full(len(terms), _sign(signs, subject), dtype=np.int8)
    if by_term.any() and problem.family.predictors > 1:
        raise LeanfitError(
            f"signs has no meaning in {problem.family.title}, where a term has a coefficient for "
            "each class. Leave signs out, or use family='ordinal' if the classes have an order."
        )
    widths = problem.full.terms.widths
    for term in np.flatnonzero((by_term != 0) & (widths > 1))[:1].tolist():
        raise LeanfitError(
            f"signs cannot apply to {terms.names[term]!r}, which has {widths[term]:,} "
            "coefficients. Name only terms of one column, or recode this one as numbers."
        )
    return by_term[terms.owner]


def _sign(given: Any, subject: str) -> int:
    if isinstance(given, str | Real) and not isinstance(given, bool) and given in _SPELLINGS:
        return _SPELLINGS[given]
    raise LeanfitError(f"{subject} must be '+' or '-', not {given!r}.")
