"""A link that the package has never heard of."""

import numpy as np
from scipy import special

from leanfit.core.links import Link


class Probit(Link):
    def __call__(self, mu):
        return special.ndtri(mu)

    def inverse(self, eta):
        return special.ndtr(eta)

    def inverse_derivative(self, eta):
        return np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi)
