"""Newton's method with step halving, for any convex deviance.

A subclass brings the deviance with its score, and the step that its Hessian gives.
"""

from abc import ABC, abstractmethod
from math import log
from typing import Generic, Protocol, TypeVar

import numpy as np

from leanfit.core.arrays import Floats
from leanfit.core.block import Block
from leanfit.core.likelihood import Likelihood
from leanfit.core.runtime import checkpoint
from leanfit.core.tolerances import CONVERGED, PROVEN

MOST_STEPS, _MOST_HALVINGS = 500, 80
# No step moves the linear predictor by more than this beyond its present size.
LONG_STEP = 3.0
# Under separation the deviance has an exponential tail, on which each step promises about 1/e of
# what the last did. There a step is stretched, at most so many times.
_TAIL, _MOST_STRETCH = (0.3, 0.45), 8.0


class Slope(Protocol):
    @property
    def deviance(self) -> float: ...

    @property
    def score(self) -> Floats:
        """Half its negative gradient."""


Sums = TypeVar("Sums", bound=Slope)


def least_deviance(deviance: float, promised: float, diverges: bool) -> float:
    """After the last step, or in the limit: on an exponential tail it promises half of the rest."""
    return deviance - promised * (2 if diverges else 1)


class Newton(ABC, Generic[Sums]):
    """A position, and the sums there. A step that promises under `tolerance` is the last."""

    position: Floats
    sums: Sums
    tolerance: float

    @abstractmethod
    def sums_at(self, position: Floats) -> Sums: ...

    @abstractmethod
    def _step(self) -> Floats: ...

    @abstractmethod
    def _longest(self, step: Floats) -> float:
        """The largest multiple of the step to try.

        A badly misfitted row has no curvature, and would send the step far enough to swamp the
        digits of every other coefficient.
        """

    def _is_needless(self) -> bool:
        """Whether the caller has learnt enough already."""
        return False

    def start(self, position: Floats) -> None:
        self.position, self.sums = position, self.sums_at(position)

    def converge(self) -> Floats | None:
        """Iterate, and return the last small step, which is left to the caller. None if stuck."""
        promised = np.inf
        for _ in range(MOST_STEPS):
            step = self._step()
            before, promised = promised, float(self.sums.score @ step)
            if promised <= self.tolerance or self._is_needless():
                return step
            stretch = 1.0
            if _TAIL[0] < promised / before < _TAIL[1] and promised * CONVERGED < self.tolerance:
                stretch = min(1 + log(promised / self.tolerance), _MOST_STRETCH)
            step = step * min(stretch, self._longest(step))
            if not any(self._moves(step / 2**halvings) for halvings in range(_MOST_HALVINGS)):
                break
        # Rounding may hide a last gain that is tiny beside the deviance.
        near = promised <= PROVEN * self.sums.deviance + 1e3 * self.tolerance
        return np.zeros_like(self.position) if near else None

    def _moves(self, step: Floats) -> bool:
        """Take this step if it goes downhill."""
        checkpoint()
        sums = self.sums_at(self.position + step)
        # The slope at the far end settles it where the deviance is too coarse to tell.
        lower = sums.deviance < self.sums.deviance
        if not (lower or sums.score @ step >= -0.01 * (self.sums.score @ step)):
            return False
        self.position, self.sums = self.position + step, sums
        return True


def near_responses(family: Likelihood, mean_response: float, block: Block) -> tuple[Floats, Floats]:
    """IRLS's weights, and those times its working response, at responses shrunk to their mean."""
    eta, weights = family.link((block.y + mean_response) / 2), block.weights_or_ones
    score, curvature = family.derivatives(block.y, eta).score, family.information(eta)
    if block.offset is not None:
        eta = eta - block.offset
    return weights * curvature, weights * (curvature * eta + score)
