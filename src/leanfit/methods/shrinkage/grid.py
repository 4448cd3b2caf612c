"""The lambdas that a path is fitted at, and each term's share of them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from leanfit.core.arrays import Floats
from leanfit.core.errors import LeanfitError
from leanfit.core.problem import Problem
from leanfit.core.terms import Terms
from leanfit.fitting.scaling import Scaling, scaling_of
from leanfit.methods.keywords import PenaltyKeywords

_GRID_LENGTH = 100
_EXTENSION_LENGTH = 50
# Scales within this ratio of each other share the usual grid.
_LIKE_SCALES = 10
# A scale under this share of the largest is taken as the wish to keep that group out.
_EXCLUDED = 1e-18


def penalty_grid(keywords: PenaltyKeywords, span: Callable[[], tuple[float, float]]) -> Floats:
    """The user's penalties, largest first, or else a grid over `span()`: (largest, smallest)."""
    if keywords.penalty is not None:
        return np.sort(_nonnegative(keywords.penalty, "penalty"))[::-1].copy()
    largest, smallest = span()
    steps = np.arange(_GRID_LENGTH + keywords.extensions * _EXTENSION_LENGTH)
    return largest * (smallest / largest) ** (steps / (_GRID_LENGTH - 1))


def ridge_span(curvatures: Floats, n: int) -> tuple[float, float]:
    """Ridge penalties from nearly null to nearly unpenalised.

    `curvatures` holds the loss's second derivative along each penalised column, over the column's
    penalty factor. Their sum over the penalty bounds the degrees of freedom.
    """
    if not len(curvatures):
        return 1.0, 1e-3
    # With more columns than rows, the columns' curvature is shared among only n directions.
    depth = 1e-4 if len(curvatures) < n else 1e-3 * len(curvatures) / n
    return 100 * float(curvatures.sum()), depth * float(curvatures.min())


def elastic_span(
    entries: Floats, scales: Floats, curvatures: Floats, n: int, l1_ratio: float
) -> tuple[float, float]:
    """Lambdas from the null model on.

    For each penalised group, `entries` holds the lasso's lambda at which it would leave the null
    model, and `scales` its columns' root mean square over its penalty factor.
    """
    if l1_ratio == 0 or not entries.any():
        return ridge_span(curvatures, n)
    largest, depth = entries.max() / l1_ratio, 1e-3 if len(curvatures) < n else 1e-2
    # A group of small scale enters long after the others have settled, and must get its turn too.
    # No more than half as many groups as rows need one.
    ranked = np.sort(scales[scales > _EXCLUDED * scales.max()])[::-1]
    latest = (entries / scales).max() * ranked[: n // 2 + 1][-1] / l1_ratio
    smallest = depth * min(largest, _LIKE_SCALES * latest)
    if l1_ratio < 1:
        # The lasso's part scales with the response and the ridge's does not. Both must fade.
        smallest = min(smallest, 10 * ridge_span(curvatures, n)[1] / (1 - l1_ratio))
    return largest, smallest


def penalty_scaling(problem: Problem, keywords: PenaltyKeywords, grouped: bool) -> Scaling:
    """`grouped` is the method's default, which the keyword overrides."""
    grouped = grouped if keywords.grouped is None else keywords.grouped
    factor = _term_factors(problem.terms, keywords.penalty_factor)
    return scaling_of(problem, keywords.standardize, grouped, factor)


def _term_factors(terms: Terms, given: Any) -> Floats:
    factor = np.ones(len(terms))
    if hasattr(given, "keys") and not _is_by_position(given, terms):
        for name, value in given.items():
            numbers = _nonnegative(value, f"penalty_factor of {str(name)!r}")
            if len(numbers) > 1:
                raise LeanfitError(f"penalty_factor takes one number for the term {str(name)!r}.")
            factor[terms.position(str(name), "penalty_factor")] = numbers[0]
    elif given is not None:
        factor = _nonnegative(given, "penalty_factor")
        if len(factor) != len(terms):
            raise LeanfitError(
                f"penalty_factor has {len(factor):,} values for {len(terms):,} terms. Give one "
                "for each term in use, or a mapping from the names of some terms to their factors."
            )
    return factor


def _is_by_position(given: object, terms: Terms) -> bool:
    """Whether this is a Series whose index holds numbers that are not the terms' names."""
    index = getattr(given, "index", None)
    if index is None or index.dtype.kind != "i":
        return False
    return not set(map(str, index)) <= set(terms.names)


def _nonnegative(values: Any, name: str) -> Floats:
    """A keyword's number, or sequence of numbers, as a vector."""
    try:
        given = np.atleast_1d(values)
        numbers = given.astype(float)
        usable = given.dtype.kind not in "SU" and numbers.ndim == 1 and len(numbers) > 0
    except (TypeError, ValueError):
        usable = False
    if not usable:
        raise LeanfitError(f"{name} must be a number or a sequence of numbers, not {values!r}.")
    wrong = ~(np.isfinite(numbers) & (numbers >= 0))
    if wrong.any():
        raise LeanfitError(f"{name} must be finite and at least 0, not {numbers[wrong][0]:g}.")
    return numbers
