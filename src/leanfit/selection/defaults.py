"""The defaults that keep a subset search from running away when candidates are many."""

from dataclasses import replace
from math import log
from typing import Any

import numpy as np

from leanfit.core.keywords import Keywords
from leanfit.core.problem import Problem
from leanfit.fitting.models import fit_model
from leanfit.fitting.scoring import Scorer
from leanfit.methods.keywords import SubsetKeywords

# With fewer columns than this, a model that separates the classes rarely does so by chance.
_FEW_COLUMNS = 15
# With more rows than this for each column, it never does, and the full model need not be fitted.
_AMPLE_ROWS = 20


def safe_size(scorer: Scorer, by_default: bool) -> int | None:
    """The size beyond which chance fits would win, or None where plain BIC is safe.

    Two classes can be fitted perfectly with half as many columns as a numeric response needs, so
    unless the user named the criterion, a full model that separates them counts as crowded too.
    """
    problem = scorer.problem
    n, p = problem.n, problem.p
    if 2 * p > n:
        return int(n / log(n))
    at_risk = by_default and problem.family.classifies and p >= _FEW_COLUMNS and n < _AMPLE_ROWS * p
    if at_risk and fit_model(problem, np.arange(p)).deviance <= scorer.perfect:
        return int(n / (2 * log(n)))
    return None


def with_size_limit(
    keywords: Any, problem: Problem, size: int | None
) -> tuple[Keywords, int | None]:
    """The keywords with their default `max_size`, and the largest size that may be chosen.

    Backward search must start from the full model, so only its choice is limited.
    """
    if size is None or not isinstance(keywords, SubsetKeywords) or keywords.max_size is not None:
        return keywords, None
    kept = int(problem.terms.widths[problem.terms.kept].sum())
    if getattr(keywords, "direction", "") == "backward":
        return keywords, max(size, kept)
    return replace(keywords, max_size=max(size, kept)), None
