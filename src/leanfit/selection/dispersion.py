"""The dispersion: how much more the response varies than its family says it should.

It is Pearson's estimate from the full model, as in quasi-likelihood (Wedderburn 1974). Counts and
proportions keep a dispersion of 1 unless a score test (Dean 1992) clearly rejects it, or
unless they cannot be counts and clearly vary less.
"""

from dataclasses import replace
from functools import partial
from math import log
from typing import NamedTuple

import numpy as np
from scipy import special

from leanfit.core.arrays import Floats, Ints
from leanfit.core.block import Block, is_whole
from leanfit.core.lazy import lazy
from leanfit.core.likelihood import Likelihood
from leanfit.core.negative_binomial import NegativeBinomial
from leanfit.core.path import Path, linear_predictors
from leanfit.core.problem import Problem
from leanfit.core.task import Task
from leanfit.core.tolerances import TINY
from leanfit.fitting.absorption import absorbed
from leanfit.fitting.fit import Fit
from leanfit.fitting.models import fit_model
from leanfit.fitting.scoring import Scorer
from leanfit.methods.keywords import BestSubsetKeywords
from leanfit.methods.table import METHODS

# The test's level. Data that do follow their family should nearly always get its textbook numbers.
_EVIDENT = 1e-3
# Beyond this many columns the full model is too dear to fit, and a preliminary one stands in.
_MOST_COLUMNS = 1000
_LARGEST_PRELIMINARY = 60
# A perfect fit keeps this share of a typical deviance, so that criteria stay finite.
_LEAST_SCALE = 1e-10
# A noise term's score varies as the rows do when weighted by their information. Past this multiple
# of Pearson's estimate, which weights them alike, quasi criteria admit noise.
_UNEVEN = 1.2
# With more columns to a row, the full model fits the largest means too closely to show that.
_SPARSE_SHARE = 0.1


class Dispersion(NamedTuple):
    value: float = 1.0
    # Whether it is larger where the mean is, as for negative binomial counts.
    uneven: bool = False


def with_dispersion(problem: Problem, dispersion: float) -> Problem:
    if problem.family.dispersion in (None, dispersion):
        return problem
    return replace(problem, family=replace(problem.family, dispersion=dispersion))


def estimate_dispersion(problem: Problem) -> Dispersion:
    family, response = problem.family, problem.rows.response
    if family.dispersion is None or family.joint:
        return Dispersion()
    inside, whole, countable = np.sum(list(response.map(partial(_kinds_of_row, family))), axis=0)
    if not inside and family.classifies:
        return Dispersion()  # the mean of a 0/1 response fixes its variance
    if isinstance(family, NegativeBinomial) and all(response.map(_has_whole_weights)):
        return Dispersion()  # theta holds the excess, unless weights that are no counts multiply it
    # Whole weights on whole counts say how often each row occurred.
    repeated = whole == problem.n and not (family.classifies or family.has_scale)
    models = ReferenceModels(problem)
    sums = _Residuals.of(problem, models.columns, repeated)
    if family.has_scale:
        return Dispersion(max(sums.dispersion, _LEAST_SCALE * family.deviance_unit))
    if sums.spare <= 0:
        return Dispersion()
    if not sums.overdispersed:
        # Counts have a scale of their own. Shares without their trials, and weights of 1/n, do not.
        return Dispersion(sums.dispersion if countable < problem.n and sums.underdispersed else 1.0)
    if models.full and problem.p <= _SPARSE_SHARE * problem.n:
        return Dispersion(sums.dispersion, sums.uneven)
    # Noise terms would fit the largest means, and so hide how much those vary.
    wary = _Residuals.of(problem, models.preliminary(charges=2), repeated)
    return Dispersion((wary if wary.uneven and not models.full else sums).dispersion, wary.uneven)


class ReferenceModels:
    """Models that hold the signal, whose residuals show how the response varies."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        # The full model serves if it leaves half of the rows.
        self.full = problem.p <= problem.n / 2 and absorbed(problem).p <= _MOST_COLUMNS

    @lazy
    def columns(self) -> Ints:
        return np.arange(self.problem.p) if self.full else self.preliminary()

    def preliminary(self, charges: int = 1) -> Ints:
        """By a multiple of EBIC's charge, with the dispersion profiled out as for least squares."""
        problem, path, scorer = self.problem, self._path, Scorer(self.problem)
        charge = scorer.ranking_lines("ebic", path.size)[1] / problem.family.deviance_unit
        loss = problem.n * np.log(np.maximum(path.deviance, scorer.perfect))
        return path.columns[path.coef[np.argmin(loss + charges * charge)] != 0]

    @lazy
    def _path(self) -> Path:
        problem = self.problem
        most = min(int(problem.n / log(max(problem.n, problem.p))), _LARGEST_PRELIMINARY)
        method = METHODS["lasso" if problem.rows.sparse else "stepwise"]
        keywords = method.keywords()
        if problem.wide and problem.rows.in_memory and not problem.rows.sparse:
            # Among large counts, a few rows lead greedy steps astray.
            method, keywords = METHODS["best_subset"], BestSubsetKeywords(prove="none")
        return method.run(problem, keywords.limited_to(most), Task()).path


class _Residuals(NamedTuple):
    """Sums over a fit's rows."""

    spare: float  # degrees of freedom
    rows: float
    pearson: float
    # The squared scores, with their mean and variance if the family is right.
    squares: float
    mean: float
    variance: float

    @classmethod
    def of(cls, problem: Problem, columns: Ints, repeated: bool) -> "_Residuals":
        fit = fit_model(problem, columns)
        by_block = partial(_residual_sums, problem.family, fit, repeated)
        sums = np.sum(list(problem.rows.with_columns(fit.columns).compact.map(by_block)), axis=0)
        return cls(float(sums[0]) - len(fit.columns) - problem.intercept, *sums.tolist())

    @property
    def dispersion(self) -> float:
        return self.pearson / max(self.spare, 1)

    @property
    def overdispersed(self) -> bool:
        """The squared scores are taken as a scaled chi-square, of which the fit leaves a share."""
        scale = self.variance / (2 * self.mean)
        p_value = special.chdtrc(self.spare / self.rows * self.mean / scale, self.squares / scale)
        return bool(self.pearson > self.spare and p_value <= _EVIDENT)

    @property
    def underdispersed(self) -> bool:
        return bool(
            self.dispersion > _LEAST_SCALE and special.chdtr(self.spare, self.pearson) <= _EVIDENT
        )

    @property
    def uneven(self) -> bool:
        return self.squares / self.mean > _UNEVEN * self.pearson / self.rows


def _kinds_of_row(family: Likelihood, block: Block) -> list[int]:
    """How many lie inside the range, have a whole response and weight, and a whole product."""
    weights = block.weights_or_ones
    whole, total = (block.y % 1 == 0) & (weights % 1 == 0), block.y * weights
    kinds = ~family.on_edge(block.y), whole, np.isclose(total, total.round(), atol=0)
    return [int(np.count_nonzero(kind)) for kind in kinds]


def _has_whole_weights(block: Block) -> bool:
    return is_whole(block.weights_or_ones)


def _residual_sums(family: Likelihood, fit: Fit, repeated: bool, block: Block) -> Floats:
    """Rows, Pearson's statistic, and the squared scores with their null mean and variance."""
    mu = family.mean(linear_predictors(block, np.array([fit.intercept]), fit.coef[None])[0])
    ones, weights = np.ones(len(block)), block.weights_or_ones
    copies, trials = (weights, ones) if repeated else (ones, weights)
    squares = (trials * (block.y - mu)) ** 2
    variance = trials * np.maximum(family.variance(mu), TINY**0.5)
    # A count's fourth cumulant is at most its variance, but for the negative binomial's tail.
    tail = 6 * family.variance(mu) / getattr(family, "theta", np.inf)
    by_row = [ones, squares / variance, squares, variance, variance * (2 * variance + 1 + tail)]
    return np.array(by_row) @ copies
