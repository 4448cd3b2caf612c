"""Exact deviances for a walk over generalised linear models, fitting only moves that could win."""

from collections.abc import Callable

import numpy as np

from leanfit.core.arrays import Bools
from leanfit.core.problem import Problem
from leanfit.core.runtime import checkpoint
from leanfit.fitting.fit import Fit
from leanfit.fitting.irls import fit_glm
from leanfit.kernels.walk import NO_MOVE, Moves

# From a model's size and deviance, and its open moves, to the position of the best or NO_MOVE.
Rule = Callable[[int, float, Moves], int]


class Deviances:
    """Sizes still come from the least-squares factorisation, as rank is the design's alone."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.fits: dict[bytes, Fit] = {}
        self._latest: Fit | None = None

    def fit(self, members: Bools) -> Fit:
        key = members.tobytes()
        if key not in self.fits:
            checkpoint()
            self.fits[key] = fit_glm(
                self.problem, self.problem.terms.columns(members), self._latest
            )
        return self.fits[key]

    def best_move(self, rule: Rule, members: Bools, size: int, moves: Moves) -> int:
        fit = self._latest = self.fit(members)
        moves.deviance[:] = np.where(moves.size < size, fit.deviance, 0)
        exact = np.zeros(len(moves.terms), dtype=bool)
        while (best := rule(size, fit.deviance, moves)) != NO_MOVE and not exact[best]:
            other = members.copy()
            other[moves.terms[best]] ^= True
            moves.deviance[best], exact[best] = self.fit(other).deviance, True
        return best
