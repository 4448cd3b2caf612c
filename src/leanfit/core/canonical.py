"""The distributions that are fitted under their canonical links."""

import numpy as np
from scipy import special

from leanfit.core.arrays import Floats
from leanfit.core.block import Block
from leanfit.core.likelihood import Fading, Likelihood
from leanfit.core.links import LARGEST_EXPONENT, Identity, Log, Logit, floored_log


class Gaussian(Likelihood):
    name = "gaussian"
    title = "least squares"
    canonical_link = Identity()

    @property
    def quadratic(self) -> bool:
        return self.canonical

    def variance(self, mu: Floats) -> Floats:
        return np.ones_like(mu)

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        return (y - self.mean(eta)) ** 2

    def likelihood_constant(self, block: Block) -> float:
        return 0.0 if block.weights is None else -float(np.log(block.weights).sum())

    def likelihood_loss(self, deviance: Floats, n: int) -> Floats:
        return n * (np.log(2 * np.pi * deviance / n) + 1)

    def ranking_line(self, penalty: Floats, n: int) -> tuple[Floats, Floats]:
        with np.errstate(over="ignore"):
            return np.exp(penalty / n), np.zeros_like(penalty)


class Binomial(Likelihood):
    name = "binomial"
    title = "logistic regression"
    canonical_link = Logit()
    classifies = True
    ratio_name = "odds_ratio"
    bounds = (0.0, 1.0)
    support = "0 or 1, two levels, or a proportion with the trials as weights"

    @property
    def self_concordance(self) -> float:
        return 1.0 if self.canonical else np.inf

    def variance(self, mu: Floats) -> Floats:
        return mu * (1 - mu)

    def fading(self, y: Floats, score: Floats) -> Fading:
        """The variance lies above its chords to 0 and 1, so it fades at the rate mu upwards."""
        return Fading(0.5, y - score - 0.5) if self.canonical else super().fading(y, score)

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        log_odds = eta if self.canonical else self._log_odds(self.mean(eta))
        half = np.log1p(np.exp(-np.abs(log_odds)))
        half += np.maximum((1 - y) * log_odds, -y * log_odds)
        if not self.on_edge(y).all():
            half += self._saturated(y)
        half *= 2
        return half

    def likelihood_constant(self, block: Block) -> float:
        trials, y = block.weights_or_ones, block.y
        ways = -np.log1p(trials) - special.betaln(trials * y + 1, trials * (1 - y) + 1)
        return -2 * float((ways + trials * self._saturated(y)).sum())

    @staticmethod
    def _log_odds(mu: Floats) -> Floats:
        return floored_log(mu) - floored_log(1 - mu)

    @staticmethod
    def _saturated(y: Floats) -> Floats:
        return y * floored_log(y) + (1 - y) * floored_log(1 - y)


class Poisson(Likelihood):
    name = "poisson"
    title = "Poisson regression"
    canonical_link = Log()
    ratio_name = "rate_ratio"
    bounds = (0.0, np.inf)
    support = "a count, 0 or more"

    @property
    def self_concordance(self) -> float:
        return 1.0 if self.canonical else np.inf

    def variance(self, mu: Floats) -> Floats:
        return mu

    def fading(self, y: Floats, score: Floats) -> Fading:
        """Only downwards."""
        return (
            Fading(0.5, np.full(score.shape, -0.5)) if self.canonical else super().fading(y, score)
        )

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        log_mu = eta if self.canonical else floored_log(self.mean(eta))
        # In terms of log(mu / y), since the usual form cancels for large counts.
        counted = y > 0
        scale = np.where(counted, y, 1.0)
        excess = np.minimum(log_mu, LARGEST_EXPONENT) - np.log(scale)
        return 2 * scale * (np.expm1(excess) + np.where(counted, -excess, 1.0))

    def likelihood_constant(self, block: Block) -> float:
        y = block.y
        saturated = special.xlogy(y, y) - y - special.gammaln(y + 1)
        return -2 * float(block.weights_or_ones @ saturated)
