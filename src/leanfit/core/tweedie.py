"""Amounts, with or without zeros."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from leanfit.core.arrays import Bools, Floats
from leanfit.core.block import Block
from leanfit.core.likelihood import Derivatives, Evaluator, Fading, Likelihood
from leanfit.core.links import LARGEST_EXPONENT, floored_log

# A loss up to this many times a row's deviance leaves twelve digits in their difference.
_CANCELLING = 1e3


@dataclass(frozen=True)
class Tweedie(Likelihood):
    """Amounts with variance dispersion * mu^power, under the log link (Jørgensen 1987).

    The loss is a sum of exponentials in `eta`, at the rates `1 - power` and `2 - power`.
    """

    power: float = 1.5

    name = "tweedie"
    title = "Tweedie regression"
    ratio_name = "mean_ratio"
    has_scale = True
    shape: ClassVar[tuple[str, ...]] = ("power",)
    bounds = (0.0, np.inf)
    support = "an amount, 0 or more"

    @property
    def self_concordance(self) -> float:
        return max(self.power - 1, 2 - self.power)

    def variance(self, mu: Floats) -> Floats:
        return mu**self.power

    def information(self, eta: Floats) -> Floats:
        return self.mean((2 - self.power) * eta)

    def derivatives(self, y: Floats, eta: Floats) -> Derivatives:
        return Derivatives(*self._expansion(y, eta)[:2])

    def evaluator(self, block: Block) -> Evaluator:
        """The deviance as a difference of losses needs no further exponential."""
        saturated = self._expansion(block.y, floored_log(block.y))[2] * (block.y > 0)
        if np.mean(block.weights_or_ones * np.abs(saturated)) > _CANCELLING * self.deviance_unit:
            return super().evaluator(block)

        def evaluate(eta: Floats) -> tuple[Floats, Floats, Floats]:
            score, curvature, deviance = self._expansion(block.y, eta)
            deviance -= saturated
            deviance *= 2
            return score, curvature, deviance

        return evaluate

    def fading(self, y: Floats, score: Floats) -> Fading:
        return Fading(0.5, np.full(score.shape, self.power - 1.5))

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        rate, positive = 2 - self.power, y > 0
        scale = np.where(positive, y, 1.0)
        excess = np.clip(eta - np.log(scale), -LARGEST_EXPONENT, LARGEST_EXPONENT)
        half = np.expm1(rate * excess) / rate + np.expm1((rate - 1) * excess) / (1 - rate)
        return 2 * np.where(positive, scale**rate * half, self.information(eta) / rate)

    def likelihood_constant(self, block: Block) -> float:
        """A compound Poisson density is Wright's Bessel function (Dunn and Smyth 2005)."""
        positive, rate = block.y > 0, 2 - self.power
        y, scale = block.y[positive], self.deviance_unit / block.weights_or_ones[positive]
        shape = rate / (1 - rate)
        log_z = shape * np.log(y / ((1 - rate) * scale)) - np.log(rate * scale)
        # Where the series is too long to sum, the saddlepoint approximation is as good as exact.
        events = y**rate / (rate * scale)
        many = (events > 1e4) | (log_z > LARGEST_EXPONENT)
        series = special.log_wright_bessel(shape, 0, np.exp(np.where(many, 0, log_z)))
        saddlepoint = -np.log(2 * np.pi * scale * y**self.power) / 2
        exact = series - np.log(y) - events / (1 - rate)
        return -2 * float(np.where(many, saddlepoint, exact).sum())

    def _expansion(self, y: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's score, curvature and loss."""
        down, up = self.power - 1, 2 - self.power
        falling, rising = y * self.mean(-down * eta), self.information(eta)
        return falling - rising, down * falling + up * rising, falling / down + rising / up


@dataclass(frozen=True)
class Gamma(Tweedie):
    """The limit at power 2, where no amount is zero."""

    power: float = 2.0

    name = "gamma"
    title = "gamma regression"
    shape = ()
    support = "an amount above 0"

    def information(self, eta: Floats) -> Floats:
        return np.ones_like(eta)

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        excess = np.maximum(eta - np.log(y), -LARGEST_EXPONENT)
        return 2 * (excess + np.expm1(-excess))

    def likelihood_constant(self, block: Block) -> float:
        shape = block.weights_or_ones / self.deviance_unit
        saturated = shape * (np.log(shape) - 1) - special.gammaln(shape) - np.log(block.y)
        return -2 * float(saturated.sum())

    def invalid(self, y: Floats) -> Bools:
        return y <= 0

    def _expansion(self, y: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
        ratio = y * self.mean(-eta)
        return ratio - 1, ratio, ratio + eta
