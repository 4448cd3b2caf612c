"""The one interface through which every solver sees the response."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from leanfit.core.arrays import Bools, Floats
from leanfit.core.block import Block
from leanfit.core.links import Link
from leanfit.core.tolerances import TINY


class Derivatives(NamedTuple):
    """Of half a row's unit deviance, with respect to its linear predictor."""

    score: Floats  # minus the gradient
    curvature: Floats  # the working weight of IRLS


class Fading(NamedTuple):
    """A shift t of a row's linear predictor has the reach `rate * |t| + tilt * t`.

    That is the most by which its curvature fades, as a share, if its score changes linearly.
    """

    rate: float
    tilt: Floats


# From `eta`: the rows' scores, curvatures and unit deviances.
Evaluator = Callable[[Floats], tuple[Floats, Floats, Floats]]


@dataclass(frozen=True)
class Likelihood(ABC):
    """A distribution with a link: what R calls a family.

    `eta` is the linear predictor and `mu` the mean. All functions work elementwise, and `y`
    broadcasts against the `eta` of several models. They are the inner loop of every search, so
    they keep to NumPy's vectorised functions.
    """

    link: Link
    # A response's variance over `variance(mu)`. None where each model estimates its own.
    dispersion: float | None = 1.0

    name: ClassVar[str]
    title: ClassVar[str]
    canonical_link: ClassVar[Link | None] = None
    classifies: ClassVar[bool] = False
    # Whether the dispersion is a parameter of the distribution, rather than a correction to it.
    has_scale: ClassVar[bool] = False
    # The further fields that say which distribution of the family this is.
    shape: ClassVar[tuple[str, ...]] = ()
    # What exp(coefficient) is called, where it has a meaning.
    ratio_name: ClassVar[str | None] = None
    # The response lies in this closed range; `support` says so in words.
    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    support: ClassVar[str] = "a number"
    # Whether it is a JointLikelihood, and whether that conditions on all but the rows' order.
    joint: ClassVar[bool] = False
    partial: ClassVar[bool] = False

    @property
    def predictors(self) -> int:
        """How many parameters a column of the design has."""
        return 1

    @property
    def gives_chances(self) -> bool:
        """Whether it predicts the probabilities of classes, two or more."""
        return self.classifies or (self.joint and not self.partial)

    def intercepts(self, asked: bool) -> int:
        """How many parameters a model has without any column."""
        return int(asked)

    def parameter_names(self, columns: Sequence[str], intercept: bool) -> list[str]:
        return [*["Intercept"] * self.intercepts(intercept), *columns]

    def parameters(self, intercept: Any, coef: Floats) -> Floats:
        """A model's, as tables list them. `intercept` is None if it has none."""
        return coef if intercept is None or self.partial else np.append(intercept, coef)

    @property
    def canonical(self) -> bool:
        return self.link == self.canonical_link

    @property
    def deviance_unit(self) -> float:
        """A row's typical deviance, by which tolerances follow the response's units."""
        return (self.dispersion or 1.0) if self.has_scale else 1.0

    @property
    def quadratic(self) -> bool:
        """Whether the deviance is a sum of squares in `eta`, so that least squares fits it."""
        return False

    @property
    def self_concordance(self) -> float:
        """A bound on |d log(curvature) / d eta|, from which searches get dual bounds on deviances.

        A family that gives one must return the observed curvature from `derivatives`. Where it is
        infinite, searches know only that dropping a term cannot lower the deviance.
        """
        return np.inf

    @property
    def exact_curvature(self) -> bool:
        """Whether the curvature is the second derivative, so that IRLS is Newton's method."""
        return self.canonical or self.self_concordance < np.inf

    @abstractmethod
    def variance(self, mu: Floats) -> Floats: ...

    @abstractmethod
    def unit_deviance(self, y: Floats, eta: Floats) -> Floats: ...

    @abstractmethod
    def likelihood_constant(self, block: Block) -> float:
        """The block's share of the part of -2 loglik that no model changes."""

    def mean(self, eta: Floats) -> Floats:
        return self.link.inverse(eta)

    def derivatives(self, y: Floats, eta: Floats) -> Derivatives:
        """With Fisher's information as the curvature, which is exact under the canonical link."""
        if self.canonical:
            mu = self.mean(eta)
            return Derivatives(y - mu, self.variance(mu))
        mu, rate, gain = self._chain_rule(eta)
        return Derivatives((y - mu) * gain, rate * gain)

    def evaluator(self, block: Block) -> Evaluator:
        """For a search's many steps. A family may share work among the three, and among steps."""
        return lambda eta: (*self.derivatives(block.y, eta), self.unit_deviance(block.y, eta))

    def fading(self, y: Floats, score: Floats) -> Fading:
        """Self-concordance allows curvature to fade both ways. A family may know better."""
        return Fading(float(self.self_concordance), np.zeros(score.shape))

    def information(self, eta: Floats) -> Floats:
        """Fisher's: the expected curvature, on which standard errors and leverages rest."""
        if self.canonical:
            return self.variance(self.mean(eta))
        _, rate, gain = self._chain_rule(eta)
        return rate * gain

    def _chain_rule(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """The mean, its derivative, and that over the variance."""
        mu, rate = self.mean(eta), self.link.inverse_derivative(eta)
        # A probability rounds to 1, and its variance to 0, long before its derivative vanishes.
        inside = np.minimum(mu, np.nextafter(self.bounds[1], 0))
        return mu, rate, rate / np.maximum(self.variance(inside), TINY)

    def likelihood_loss(self, deviance: Floats, n: int) -> Floats:
        """The rest of -2 loglik."""
        return deviance / self.deviance_unit

    def ranking_line(self, penalty: Floats, n: int) -> tuple[Floats, Floats]:
        """Slope and shift of lines in the deviance that order models as loss + penalty does."""
        return np.ones_like(penalty), penalty * self.deviance_unit

    def invalid(self, y: Floats) -> Bools:
        return (y < self.bounds[0]) | (y > self.bounds[1])

    def on_edge(self, y: Floats) -> Bools:
        """The responses that only an infinite linear predictor fits exactly."""
        return (y == self.bounds[0]) | (y == self.bounds[1])
