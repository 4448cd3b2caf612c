"""The diagonal above an inverse Gram matrix, from which a perspective bound gets its strength."""

import numpy as np

from leanfit.core.arrays import Floats

# In each round. Columns that load on the leading eigenvectors get more, so the rest need less.
_SQUARINGS = (2, 3, 4)


def dominating_diagonals(matrices: Floats) -> Floats:
    """A small diagonal that exceeds each positive definite matrix, up to rounding.

    A power of a matrix lies below the diagonal of its absolute row sums, and taking roots keeps
    that order (the Loewner-Heinz inequality).
    """
    diagonal = matrices.diagonal(0, 1, 2)
    for squarings in _SQUARINGS:
        scale = 1 / np.sqrt(diagonal)
        power = matrices * scale[:, :, None] * scale[:, None]
        for _ in range(squarings):
            power = power @ power
        # The addition covers the rounding of the smallest sums.
        diagonal = diagonal * (np.abs(power).sum(axis=2) + 1e-9) ** 0.5**squarings
    return diagonal
