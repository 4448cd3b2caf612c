"""The family's shape: the negative binomial's theta, and the Tweedie's power and units."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import special

from leanfit.core.arrays import Floats
from leanfit.core.block import Block
from leanfit.core.errors import LeanfitError
from leanfit.core.families import FAMILIES
from leanfit.core.negative_binomial import NegativeBinomial
from leanfit.core.path import linear_predictors
from leanfit.core.problem import Problem
from leanfit.core.rows import Rows
from leanfit.core.tweedie import Tweedie
from leanfit.design.dataset import Dataset
from leanfit.fitting.fit import Fit
from leanfit.fitting.irls import response_facts
from leanfit.fitting.models import fit_model
from leanfit.selection.dispersion import ReferenceModels
from leanfit.selection.keywords import ScoreKeywords

# The range searched for theta. Above it, over the mean count, no sample could tell it from Poisson.
_LEAST_THETA, _MOST_THETA = 1e-8, 1e6
_MOST_ROUNDS = 25
# In log(theta). The next round would change it by a small share of this.
_SETTLED = 1e-6


def with_shape(dataset: Dataset, keywords: ScoreKeywords) -> Dataset:
    """What the user did not give comes from these rows alone, even if other rows gave it before."""
    problem, family = dataset.problem, dataset.problem.family
    shape: dict[str, Any] = {"theta": keywords.theta, "power": keywords.power}
    shape = {name: value for name, value in shape.items() if value is not None}
    for name in shape.keys() - family.shape:
        owner = next(each.name for each in FAMILIES.values() if name in each.shape)
        raise LeanfitError(f"{name} is for family={owner!r}, and the family is {family.name}.")
    if isinstance(family, Tweedie):
        # Until it is estimated, a dispersion in the response's units keeps tolerances in them.
        shape["dispersion"] = response_facts(problem).mean ** (2 - shape.get("power", family.power))
    elif isinstance(family, NegativeBinomial) and not shape:
        shape["theta"] = estimate_theta(problem)
    if not shape:
        return dataset
    family = replace(family, **shape)
    roles = dataset.roles._replace(response=replace(dataset.roles.response, family=family))
    return replace(dataset, problem=replace(problem, family=family), roles=roles)


def estimate_theta(problem: Problem) -> float:
    """By maximum likelihood in the full model, in turn with its coefficients (Lawless 1987)."""
    family = FAMILIES["negative_binomial"]
    assert isinstance(family, NegativeBinomial)
    columns, fit = ReferenceModels(replace(problem, family=family)).columns, None
    most = _MOST_THETA * max(response_facts(problem).mean, 1.0)
    for _ in range(_MOST_ROUNDS):
        fit = fit_model(replace(problem, family=family), columns, fit)
        means = problem.rows.with_columns(fit.columns).converted(partial(_means, family, fit), 1)
        before, family = family.theta, replace(family, theta=_best_theta(means, family.theta, most))
        if family.theta == before or abs(np.log(family.theta) - np.log(before)) < _SETTLED:
            break
    return family.theta


def _best_theta(means: Rows, last: float, most: float) -> float:
    """The root of the score, which is bracketed by growing strides from the last estimate."""
    from scipy.optimize import brentq

    @cache
    def score(log_theta: float) -> float:
        return sum(means.map(partial(_theta_score, np.exp(log_theta))))

    near, stride = (np.log(last), 0.01) if last < np.inf else (0.0, 1.0)
    rising = score(near) > 0
    end = np.log(most if rising else _LEAST_THETA)
    while near != end:
        far = min(near + stride, end) if rising else max(near - stride, end)
        if (score(far) > 0) != rising:
            return float(np.exp(brentq(score, near, far, xtol=1e-9)))
        near, stride = far, 4 * stride
    return np.inf if rising else _LEAST_THETA


def _means(family: NegativeBinomial, fit: Fit, block: Block) -> Block:
    eta = linear_predictors(block, np.array([fit.intercept]), fit.coef[None])
    return replace(block, x=family.mean(eta).T)


def _theta_score(theta: float, block: Block) -> float:
    """The log-likelihood's derivative, in terms that keep their digits when theta is large."""
    y, mu = block.y, block.x[:, 0]
    excess = (y - mu) / (theta + mu)
    rows = _digamma_less_log(y + theta) - _digamma_less_log(theta) - excess
    return float(block.weights_or_ones @ (rows + np.log1p(np.maximum(excess, 1e-16 - 1))))


def _digamma_less_log(x: Floats | float) -> Floats:
    """The first two terms of its series are exact to rounding once the difference would cancel."""
    return np.where(np.greater(x, 1e4), -(0.5 + 1 / (12 * x)) / x, special.digamma(x) - np.log(x))
