"""Link functions, which tie a response's mean `mu` to the linear predictor `eta`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from leanfit.core.arrays import Floats
from leanfit.core.tolerances import TINY

# Capping exponents keeps a wild trial step or held-out row finite, squares included.
LARGEST_EXPONENT = 300.0


def floored_log(values: Floats) -> Floats:
    return np.log(np.maximum(values, TINY))


@dataclass(frozen=True)
class Link(ABC):
    @abstractmethod
    def __call__(self, mu: Floats) -> Floats: ...

    @abstractmethod
    def inverse(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def inverse_derivative(self, eta: Floats) -> Floats:
        """d mu / d eta."""


class Identity(Link):
    def __call__(self, mu: Floats) -> Floats:
        return mu

    def inverse(self, eta: Floats) -> Floats:
        return eta

    def inverse_derivative(self, eta: Floats) -> Floats:
        return np.ones_like(eta)


class Log(Link):
    def __call__(self, mu: Floats) -> Floats:
        return np.log(mu)

    def inverse(self, eta: Floats) -> Floats:
        return np.exp(np.minimum(eta, LARGEST_EXPONENT))

    inverse_derivative = inverse


class Logit(Link):
    def __call__(self, mu: Floats) -> Floats:
        return special.logit(mu)

    def inverse(self, eta: Floats) -> Floats:
        # Several times quicker than SciPy's expit, which is not vectorised.
        odds = Log().inverse(eta)
        odds /= odds + 1
        return odds

    def inverse_derivative(self, eta: Floats) -> Floats:
        mu = self.inverse(eta)
        return mu * (1 - mu)
