"""The criteria, tied to one problem."""

from copy import copy
from typing import Any

import numpy as np

from leanfit.core.arrays import Floats
from leanfit.core.cox import Cox
from leanfit.core.criteria import CRITERIA, Criterion, Statistics
from leanfit.core.errors import LeanfitError
from leanfit.core.lazy import lazy
from leanfit.core.problem import Problem
from leanfit.core.terms import Terms
from leanfit.core.tolerances import PERFECT, TIED
from leanfit.fitting.absorption import absorbed
from leanfit.fitting.fit import Fit
from leanfit.fitting.models import fit_model

# Past this many columns, the full model is fitted only if Cp or a relative is asked for by name.
_CHEAP_FULL_MODEL = 2000


def first_best(scores: Floats) -> int:
    """The first of the lowest of some positive scores, ties being judged within rounding."""
    return int(np.argmax(scores <= scores.min() * (1 + TIED)))


class Scorer:
    """Scores models of one problem, fitting its null and full models only when they are needed."""

    def __init__(self, problem: Problem, sigma2: float | None = None, candidates: int = 0) -> None:
        """`candidates` counts the columns that were on offer, if those are not the problem's."""
        self.problem = problem
        self.candidates = candidates or problem.full.p
        self.given_sigma2 = sigma2
        self.trusted_size: float = np.inf

    def trusting(self, size: int | None) -> "Scorer":
        """The same, but its ranks charge EBIC's price once more for each coefficient past this."""
        if size is None:
            return self
        wary = copy(self)
        wary.trusted_size = size
        return wary

    @lazy
    def null(self) -> Fit:
        """The model with only the intercept and the offset."""
        problem = self.problem
        bare = Problem(problem.rows.response, Terms.plain([]), problem.family, problem.intercept)
        return fit_model(bare, np.empty(0, dtype=np.int64))

    @property
    def perfect(self) -> float:
        """The deviance at or below which a fit is perfect. Criteria treat all such as equal."""
        return max(PERFECT * self._null_deviance, 1e-300)

    @lazy
    def _null_deviance(self) -> float:
        """Least squares needs no fit for it, which is a large share of a small call."""
        if not self.problem.family.quadratic:
            return self.null.deviance
        moments = self.problem.rows.response.moments
        level = 0 if self.problem.intercept else moments.weight * moments.mean[0] ** 2
        return float(moments.gram[0, 0] + level)

    @property
    def dispersion(self) -> float:
        """What quasi-likelihood divides by. Least squares has its scale in its own likelihood."""
        return self.problem.family.dispersion or 1.0

    @lazy
    def sigma2(self) -> float | None:
        """The error variance, or None if the full model leaves no residual to estimate it by."""
        if self.given_sigma2 is not None:
            return self.given_sigma2
        problem = self.problem.full
        if problem.p > max(problem.n, _CHEAP_FULL_MODEL):
            return None
        full = fit_model(problem, np.arange(problem.p))
        spare = problem.n - len(full.columns) - problem.intercept
        return max(full.deviance, self.perfect) / spare if spare > 0 else None

    @lazy
    def _likelihood_constant(self) -> float:
        return self.problem.rows.likelihood_constant(self.problem.family)

    @lazy
    def observations(self) -> int:
        """The criteria's n."""
        family, rows = self.problem.family, self.problem.rows
        return family.observations(rows.response.block.y) if isinstance(family, Cox) else rows.count

    def reported(self, deviance: Any) -> Any:
        """A partial likelihood has no saturated model, so tables show its -2 loglik."""
        return deviance + self._likelihood_constant if self.problem.family.partial else deviance

    def guide(self, by: str) -> str:
        """The criterion that steers a search, which is BIC or QBIC when `by` names none."""
        return by if by in CRITERIA else "bic" if self.dispersion == 1 else "qbic"

    def available(self) -> list[str]:
        """The criteria that a table of this problem's models shows."""
        least_squares = self.problem.family.quadratic
        cheap = self.given_sigma2 is not None or absorbed(self.problem).p <= _CHEAP_FULL_MODEL
        has_sigma2 = least_squares and cheap and self.sigma2 is not None
        return [
            name
            for name, criterion in CRITERIA.items()
            if (least_squares or not criterion.needs_least_squares)
            and (has_sigma2 or not criterion.needs_sigma2)
            and (self.dispersion != 1 or not criterion.quasi)
        ]

    def check(self, name: str) -> Criterion:
        """The criterion of this name, or an error that says what it lacks here."""
        criterion, problem = CRITERIA[name], self.problem
        if criterion.needs_least_squares and not problem.family.quadratic:
            raise LeanfitError(
                f"by={name!r} needs least squares, and the family is {problem.family.name}. "
                "Use 'aic', 'aicc', 'bic', 'ebic' or 'cv'."
            )
        if criterion.needs_sigma2 and self.sigma2 is None:
            raise LeanfitError(
                f"by={name!r} needs the error variance, which the full model cannot estimate "
                f"from {problem.n:,} rows with {problem.p:,} columns. "
                "Give sigma2, or use by='ebic' or by='cv'."
            )
        return criterion

    def values(self, name: str, deviance: Any, size: Any, df: Any = None) -> Floats:
        """The criterion of models with these deviances and sizes, which broadcast."""
        criterion = self.check(name)
        floored = np.maximum(deviance, self.perfect)
        loss = self.problem.family.likelihood_loss(floored, self.problem.n)
        neg2_loglik = (loss + self._likelihood_constant) / self._divisor(criterion)
        return self._apply(criterion, floored, neg2_loglik, size, df)

    def ranking_lines(self, name: str, size: Any, df: Any = None) -> tuple[Floats, Floats]:
        """Slope and shift for each size, for searches to compare models by.

        `slope * max(deviance, perfect) + shift` orders models as the criterion does, smaller being
        better. The slope is positive; the shift is infinite for a size that cannot be chosen.
        Lines from different calls are comparable.
        """
        criterion, zero = self.check(name), np.zeros(np.shape(size))
        if criterion.likelihood_based:
            untrusted = np.maximum(np.subtract(size, self.trusted_size), 0)
            penalty = untrusted * np.log(self.problem.n * max(self.candidates, 1) ** 2)
            penalty = (penalty + self._apply(criterion, zero, zero, size, df)) * self._divisor(
                criterion
            )
            slope, shift = self.problem.family.ranking_line(penalty, self.problem.n)
        else:
            unit = self.perfect / PERFECT
            origin = self._apply(criterion, np.zeros(1), np.zeros(1), 0, None)
            at_zero = self._apply(criterion, zero, zero, size, df)
            at_unit = self._apply(criterion, zero + unit, zero, size, df)
            with np.errstate(invalid="ignore"):
                slope = criterion.sign * (at_unit - at_zero) / unit
            shift = criterion.sign * (at_zero - origin)
        usable = np.isfinite(slope) & np.isfinite(shift)
        return np.where(usable, slope, 1.0), np.where(usable, shift, np.inf)

    def ranks(self, name: str, deviance: Any, size: Any, df: Any = None) -> Floats:
        """Positive numbers in the criterion's order, whose rounding is relative to their size."""
        slope, shift = self.ranking_lines(name, size, df)
        return slope * np.maximum(deviance, self.perfect) + shift

    def _divisor(self, criterion: Criterion) -> float:
        """A family that has a scale divides by it already."""
        return self.dispersion if criterion.quasi and not self.problem.family.has_scale else 1.0

    def _apply(
        self, criterion: Criterion, deviance: Floats, neg2_loglik: Floats, size: Any, df: Any
    ) -> Floats:
        problem = self.problem
        size = problem.full_size(size)
        d = np.asarray(size if df is None else df, dtype=float) * problem.family.predictors
        d += problem.family.intercepts(problem.intercept)
        statistics = Statistics(
            deviance=deviance,
            neg2_loglik=neg2_loglik,
            size=np.asarray(size, dtype=float),
            d=d + np.zeros_like(deviance),
            n=self.observations,
            candidates=self.candidates,
            intercept=problem.intercept,
            dispersions=int(problem.family.dispersion is None),
            null_deviance=self.perfect / PERFECT,
            sigma2=(self.sigma2 if criterion.needs_sigma2 else None) or np.nan,
        )
        return criterion.formula(statistics)
