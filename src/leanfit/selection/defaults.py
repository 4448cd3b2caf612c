"""What chooses among subsets when the user does not say, and how large a model may be.

BIC chooses, unless it is expected to admit more than two terms of pure noise; then EBIC does
(Chen and Chen 2008). It then charges about double for each coefficient past the larger of `m - p`
and `m / log(max(n, p))`, where chance fits begin. The sample size m counts only the rarer classes,
the events, or the counts above zero.
"""

from functools import partial
from math import log
from typing import NamedTuple

import numpy as np
from scipy import special

from leanfit.core.block import Block
from leanfit.core.errors import counted
from leanfit.core.joint import JointLikelihood
from leanfit.core.model_space import ModelSpace
from leanfit.core.problem import Problem
from leanfit.methods.keywords import SubsetKeywords

MOST_FALSE_TERMS = 2
# A path goes on to this size however little the default trusts it, as that costs little.
_ALWAYS_SHOWN = 25


class Default(NamedTuple):
    by: str
    # Why, in a sentence, where it is not the plain choice.
    reason: str = ""
    # Coefficients past this many need twice the evidence.
    trusted_size: int | None = None
    # Where the path may stop, since no larger model could win.
    last_size: int | None = None


BY_GROUPS = Default(
    "cv",
    "Cross-validation over whole groups chooses, since BIC would take the rows of a group for "
    "independent evidence. by='bic' gives plain BIC.",
)


def default_criterion(problem: Problem, uneven: bool) -> Default:
    """`uneven`: see `Dispersion`."""
    quasi = "" if problem.family.dispersion in (None, 1) else "q"
    m = sample_size(problem)
    by = f"{quasi}bic" if expected_false_terms(problem, m) <= MOST_FALSE_TERMS else f"{quasi}ebic"
    if uneven:
        reason = (
            "The overdispersion grows with the mean, so each coefficient needs twice the evidence. "
            f"by={by!r} chooses without that."
        )
        advice = "" if problem.family.classifies else " Try family='negative_binomial'."
        return Default(by, reason + advice, trusted_size=0)
    if by in ("bic", "qbic"):
        return Default(by)
    size = _size_limit(problem, min(m, problem.n), log(max(problem.n, problem.p)))
    sample = counted(problem.n, "row")
    if m < problem.n:
        kind = "in the rarer class" if problem.family.classifies else "above zero"
        if problem.family.joint:
            kind = "with an event" if problem.family.partial else "outside the commonest class"
        sample = f"{counted(round(m), 'row')} {kind}"
    reason = (
        f"EBIC chooses, since with {counted(problem.p, 'column')} for {sample} BIC would admit "
        f"noise terms. by='{quasi}bic' gives {'QBIC' if quasi else 'plain BIC'}."
    )
    return Default(by, reason, size, None if size is None else max(2 * size, _ALWAYS_SHOWN))


def named_size_limit(problem: Problem) -> int | None:
    """For a criterion that the user named. It only keeps a search from fitting the rows exactly."""
    if expected_false_terms(problem, problem.n) <= MOST_FALSE_TERMS:
        return None
    return _size_limit(problem, problem.n, log(problem.n))


def sample_size(problem: Problem) -> float:
    """Rows at an end of the response's range say little, however many there are."""
    if isinstance(problem.family, JointLikelihood):
        return problem.family.informative_weight(problem.rows.response.block)
    ends = [end for end in problem.family.bounds if np.isfinite(end)]
    # Only rows inform an estimated dispersion, whatever their weights.
    off = partial(_count_off, problem.family.dispersion == 1)
    return min(
        (sum(problem.rows.response.map(partial(off, end))) for end in ends), default=problem.n
    )


def expected_false_terms(problem: Problem, m: float) -> float:
    """How many terms BIC would keep in the full model, if all of them were noise.

    For least squares, the share of the RSS that such a term explains has a beta distribution.
    """
    each = problem.family.predictors
    widths = problem.terms.widths[~problem.terms.kept] * each
    spare = m - problem.p * each - problem.intercept
    if spare <= 0:
        return len(widths)
    counts = np.bincount(widths)
    (widths,) = counts.nonzero()
    needed = -np.expm1(-widths * log(m if problem.family.partial else problem.n) / m)
    return float(counts[widths] @ special.betaincc(widths / 2, spare / 2, needed))


def _size_limit(problem: Problem, m: float, rows_each: float) -> int | None:
    kept = int(problem.terms.widths[ModelSpace(problem, SubsetKeywords()).kept].sum())
    m /= problem.family.predictors
    size = kept + int(max(m - problem.p, (m - kept) / rows_each, 1))
    return size if size < problem.p else None


def _count_off(weighted: bool, end: float, block: Block) -> float:
    return float(block.weights_or_ones @ (block.y != end) if weighted else (block.y != end).sum())
