"""Overdispersed counts."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from leanfit.core.arrays import Floats
from leanfit.core.block import Block
from leanfit.core.canonical import Poisson
from leanfit.core.likelihood import Derivatives, Evaluator, Fading, Likelihood
from leanfit.core.links import floored_log
from leanfit.core.tolerances import TINY


@dataclass(frozen=True)
class NegativeBinomial(Likelihood):
    """Counts with variance mu + mu^2 / theta, under the log link. An infinite theta is Poisson.

    Given y + theta it is a logistic likelihood in `eta - log(theta)`, whence its bound.
    """

    theta: float = np.inf

    name = "negative_binomial"
    title = "negative binomial regression"
    ratio_name = "rate_ratio"
    shape = ("theta",)
    bounds, support = Poisson.bounds, Poisson.support
    self_concordance = 1.0

    def variance(self, mu: Floats) -> Floats:
        return mu + mu**2 / self.theta

    def derivatives(self, y: Floats, eta: Floats) -> Derivatives:
        mu = self.mean(eta)
        share = 1 / (1 + mu / self.theta)
        return Derivatives((y - mu) * share, (1 + y / self.theta) * mu * share**2)

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        return self._above(self._loss(y, floored_log(y)), y, eta)

    def evaluator(self, block: Block) -> Evaluator:
        y, saturated = block.y, self._loss(block.y, floored_log(block.y))
        return lambda eta: (*self.derivatives(y, eta), self._above(saturated, y, eta))

    def fading(self, y: Floats, score: Floats) -> Fading:
        """As a logistic row's, whose chance is mu / (mu + theta)."""
        return Fading(0.5, (y - score) / (y + self.theta) - 0.5)

    def likelihood_constant(self, block: Block) -> float:
        y, counted = block.y, np.maximum(block.y, TINY)
        ways = np.where(y > 0, -np.log(counted) - special.betaln(counted, self._finite_theta), 0)
        return -2 * float(block.weights_or_ones @ (ways - self._loss(y, floored_log(y))))

    @property
    def _finite_theta(self) -> float:
        return min(self.theta, 1e30)  # which rounding cannot tell from Poisson

    def _above(self, saturated: Floats, y: Floats, eta: Floats) -> Floats:
        return 2 * np.maximum(self._loss(y, eta) - saturated, 0)

    def _loss(self, y: Floats, eta: Floats) -> Floats:
        """-log(q^theta (1 - q)^y), for q = theta / (theta + mu), in terms that do not cancel."""
        theta = self._finite_theta
        log_odds = eta - np.log(theta)
        loss = (y + theta) * np.log1p(np.exp(-np.abs(log_odds)))
        return loss + np.maximum(theta * log_odds, -y * log_odds)
