"""Exact deviances for a walk over generalised linear models, fitting only moves that could win."""

from collections.abc import Callable

import numpy as np

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.problem import Problem
from leanfit.fitting.batch import BatchFitter
from leanfit.fitting.fit import Fit
from leanfit.fitting.neighbours import Neighbours
from leanfit.kernels.walk import NO_MOVE, Moves

# From a model's size and deviance, and its open moves, to the position of the best or NO_MOVE.
Rule = Callable[[int, float, Moves], int]

# A move is given up only when it is worse than another by this much more than a tie.
_MARGIN = 1e-8


class Deviances:
    """Sizes still come from the least-squares factorisation, as rank is the design's alone."""

    def __init__(self, problem: Problem, rule: Rule) -> None:
        self.terms, self.fitter, self.rule = problem.terms, BatchFitter(problem), rule
        self.fits: dict[bytes, Fit] = {}
        self.latest: Fit | None = None

    def fit(self, members: Bools) -> Fit:
        self._fit_models(members[None, :], np.inf)
        return self.fits[members.tobytes()]

    def best_move(self, members: Bools, size: int, _rss: float, moves: Moves) -> int:
        """Start from lower bounds, and make them exact until the rule picks an exact one."""
        fit = self.latest = self.fit(members)
        moves.deviance[:], estimate = self._forecast(fit, size, moves)
        settled = np.zeros(len(moves.terms), dtype=bool)
        while (best := self.rule(size, fit.deviance, moves)) != NO_MOVE and not settled[best]:
            # Any rule prefers the lowest deviance among moves to one size.
            rivals = moves.size == moves.size[best]
            ceiling = (1 + _MARGIN) * moves.deviance[rivals & settled].min(initial=np.inf) + _MARGIN
            chosen = np.flatnonzero(rivals & ~settled & (moves.deviance <= ceiling))
            if ceiling == np.inf:
                chosen = chosen[[estimate[chosen].argmin()]]
            else:
                chosen = np.union1d(chosen, [best])
            models = members ^ (moves.terms[chosen, None] == np.arange(len(members)))
            moves.deviance[chosen], settled[chosen] = self._fit_models(models, ceiling), True
        return best

    def _forecast(self, fit: Fit, size: int, moves: Moves) -> Floats:
        """A lower bound on each move's deviance, and below it an estimate."""
        starts, near = self.terms.starts, Neighbours(self.fitter, fit)
        forecast = np.empty((2, len(moves.terms)))
        adding = moves.size > size
        added = [np.arange(starts[term], starts[term + 1]) for term in moves.terms[adding]]
        forecast[:, adding] = near.adding(added)
        owners = self.terms.owner[fit.columns]
        dropped: list[Ints] = []
        for term, lost in zip(moves.terms[~adding], size - moves.size[~adding], strict=True):
            own = fit.columns[owners == term]
            # Where dependent columns of other terms step in, the term's own say nothing.
            dropped.append(own if len(own) == lost else own[:0])
        forecast[:, ~adding] = near.dropping(dropped)
        return forecast

    def _fit_models(self, models: Bools, ceiling: float) -> list[float]:
        """The deviance of each model, or infinity once it is proven to be above the ceiling."""
        new = [members for members in models if members.tobytes() not in self.fits]
        columns = list(map(self.terms.columns, new))
        fits = self.fitter.fits(columns, [self.latest] * len(new), np.full(len(new), ceiling))
        self.fits |= {members.tobytes(): fit for members, fit in zip(new, fits, strict=True) if fit}
        known = (self.fits.get(members.tobytes()) for members in models)
        return [fit.deviance if fit else np.inf for fit in known]
