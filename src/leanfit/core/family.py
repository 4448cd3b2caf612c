"""The response distributions, each with its canonical link. A new family is one class here."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from leanfit.core.arrays import Bools, Floats
from leanfit.core.block import Block
from leanfit.core.errors import unknown

# Capping exponents keeps a wild trial step or held-out row finite, squares included.
_LARGEST_EXPONENT = 300.0
_TINY = 1e-300


class Family(ABC):
    """`eta` is the linear predictor and `mu` the mean.

    All functions work elementwise, and `y` broadcasts against the `eta` of several models. They
    are the inner loop of every search, so they keep to NumPy's vectorised functions.
    """

    name: str
    title: str
    least_squares = False
    classifies = False
    # What exp(coefficient) is called, where it has a meaning.
    ratio_name: str | None = None
    # The response lies in this closed range; `support` says so in words.
    bounds = (-np.inf, np.inf)
    support = "a number"
    # No less than |d variance / d mu| anywhere. Searches bound deviances by it, and fit every
    # model that they cannot otherwise rule out if it is infinite.
    variance_slope = np.inf

    @abstractmethod
    def link(self, mu: Floats) -> Floats: ...

    @abstractmethod
    def mean(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def variance(self, mu: Floats) -> Floats: ...

    @abstractmethod
    def unit_deviance(self, y: Floats, eta: Floats) -> Floats: ...

    @abstractmethod
    def likelihood_constant(self, block: Block) -> float:
        """The block's share of the part of -2 loglik that no model changes."""

    def likelihood_loss(self, deviance: Floats, n: int) -> Floats:
        """The rest of -2 loglik."""
        return deviance

    def ranking_line(self, penalty: Floats, n: int) -> tuple[Floats, Floats]:
        """Slope and shift of lines in the deviance that order models as loss + penalty does."""
        return np.ones_like(penalty), penalty

    def invalid(self, y: Floats) -> Bools:
        return (y < self.bounds[0]) | (y > self.bounds[1])

    def on_edge(self, y: Floats) -> Bools:
        """The responses that only an infinite linear predictor fits exactly."""
        return (y == self.bounds[0]) | (y == self.bounds[1])

    def __reduce__(self) -> tuple[object, ...]:
        return family_named, (self.name,)


class Gaussian(Family):
    name = "gaussian"
    title = "least squares"
    least_squares = True
    variance_slope = 0.0

    def link(self, mu: Floats) -> Floats:
        return mu

    def mean(self, eta: Floats) -> Floats:
        return eta

    def variance(self, mu: Floats) -> Floats:
        return np.ones_like(mu)

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        return (y - eta) ** 2

    def likelihood_constant(self, block: Block) -> float:
        return 0.0 if block.weights is None else -float(np.log(block.weights).sum())

    def likelihood_loss(self, deviance: Floats, n: int) -> Floats:
        return n * (np.log(2 * np.pi * deviance / n) + 1)

    def ranking_line(self, penalty: Floats, n: int) -> tuple[Floats, Floats]:
        with np.errstate(over="ignore"):
            return np.exp(penalty / n), np.zeros_like(penalty)


class Binomial(Family):
    name = "binomial"
    title = "logistic regression"
    classifies = True
    ratio_name = "odds_ratio"
    bounds = (0.0, 1.0)
    support = "0 or 1, two levels, or a proportion with the trials as weights"
    variance_slope = 1.0

    def link(self, mu: Floats) -> Floats:
        return special.logit(mu)

    def mean(self, eta: Floats) -> Floats:
        odds = _capped_exp(eta)
        odds /= odds + 1
        return odds

    def variance(self, mu: Floats) -> Floats:
        return mu * (1 - mu)

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        half = np.log1p(np.exp(-np.abs(eta)))
        half += np.maximum((1 - y) * eta, -y * eta)
        half += self._saturated(y)
        half *= 2
        return half

    def likelihood_constant(self, block: Block) -> float:
        trials, y = block.weights_or_ones, block.y
        ways = -np.log1p(trials) - special.betaln(trials * y + 1, trials * (1 - y) + 1)
        return -2 * float((ways + trials * self._saturated(y)).sum())

    @staticmethod
    def _saturated(y: Floats) -> Floats:
        return y * _floored_log(y) + (1 - y) * _floored_log(1 - y)


class Poisson(Family):
    name = "poisson"
    title = "Poisson regression"
    ratio_name = "rate_ratio"
    bounds = (0.0, np.inf)
    support = "a count, 0 or more"
    variance_slope = 1.0

    def link(self, mu: Floats) -> Floats:
        return np.log(mu)

    def mean(self, eta: Floats) -> Floats:
        return _capped_exp(eta)

    def variance(self, mu: Floats) -> Floats:
        return mu

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        # In terms of log(mu / y), since the usual form cancels for large counts.
        counted = y > 0
        scale = np.where(counted, y, 1.0)
        excess = np.minimum(eta, _LARGEST_EXPONENT) - np.log(scale)
        return 2 * scale * (np.expm1(excess) + np.where(counted, -excess, 1.0))

    def likelihood_constant(self, block: Block) -> float:
        y = block.y
        saturated = special.xlogy(y, y) - y - special.gammaln(y + 1)
        return -2 * float(block.weights_or_ones @ saturated)


def _capped_exp(exponent: Floats) -> Floats:
    return np.exp(np.minimum(exponent, _LARGEST_EXPONENT))


def _floored_log(values: Floats) -> Floats:
    return np.log(np.maximum(values, _TINY))


FAMILIES: dict[str, Family] = {f.name: f for f in (Gaussian(), Binomial(), Poisson())}


def family_named(name: str) -> Family:
    if name not in FAMILIES:
        raise unknown("family", name, FAMILIES)
    return FAMILIES[name]
