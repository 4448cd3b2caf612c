"""The response distributions, each with its canonical link. A new family is one class here."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from leanfit.core.arrays import Bools, Floats
from leanfit.core.block import Block
from leanfit.core.errors import unknown


class Family(ABC):
    """`eta` is the linear predictor and `mu` the mean. All functions work elementwise."""

    name: str
    title: str
    least_squares = False
    classifies = False
    # What exp(coefficient) is called, where it has a meaning.
    ratio_name: str | None = None
    # The response lies in this closed range; `support` says so in words.
    bounds = (-np.inf, np.inf)
    support = "a number"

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

    def __reduce__(self) -> tuple[object, ...]:
        return family_named, (self.name,)


class Gaussian(Family):
    name = "gaussian"
    title = "least squares"
    least_squares = True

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

    def link(self, mu: Floats) -> Floats:
        return special.logit(mu)

    def mean(self, eta: Floats) -> Floats:
        return special.expit(eta)

    def variance(self, mu: Floats) -> Floats:
        return mu * (1 - mu)

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        softplus = np.maximum(eta, 0) - y * eta + np.log1p(np.exp(-np.abs(eta)))
        return 2 * (softplus + self._saturated(y))

    def likelihood_constant(self, block: Block) -> float:
        trials, y = block.weights_or_ones, block.y
        ways = -np.log1p(trials) - special.betaln(trials * y + 1, trials * (1 - y) + 1)
        return -2 * float((ways + trials * self._saturated(y)).sum())

    @staticmethod
    def _saturated(y: Floats) -> Floats:
        return special.xlogy(y, y) + special.xlogy(1 - y, 1 - y)


class Poisson(Family):
    name = "poisson"
    title = "Poisson regression"
    ratio_name = "rate_ratio"
    bounds = (0.0, np.inf)
    support = "a count, 0 or more"

    def link(self, mu: Floats) -> Floats:
        return np.log(mu)

    def mean(self, eta: Floats) -> Floats:
        # The cap keeps a wild trial step or held-out row finite, squares included.
        return np.exp(np.minimum(eta, 300.0))

    def variance(self, mu: Floats) -> Floats:
        return mu

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        return 2 * (self.mean(eta) - y * eta + special.xlogy(y, y) - y)

    def likelihood_constant(self, block: Block) -> float:
        y = block.y
        saturated = special.xlogy(y, y) - y - special.gammaln(y + 1)
        return -2 * float(block.weights_or_ones @ saturated)


FAMILIES: dict[str, Family] = {f.name: f for f in (Gaussian(), Binomial(), Poisson())}


def family_named(name: str) -> Family:
    if name not in FAMILIES:
        raise unknown("family", name, FAMILIES)
    return FAMILIES[name]
