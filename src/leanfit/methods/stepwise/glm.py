"""Exact deviances for a walk over generalised linear models, fitting only moves that could win.

Each move starts at a lower bound from fitting/neighbours.py. With no dual bound that is trivial,
and every move is fitted.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.problem import Problem
from leanfit.fitting.fit import Fit
from leanfit.fitting.fitters import AnyNeighbours, fitter_of, neighbours_of
from leanfit.methods.stepwise.kernels.walk import NO_MOVE, Moves, Ranking, best_move
from leanfit.methods.stepwise.rules import Significance

# A move is given up only when it is worse than another by this much more than a tie.
_CLEARLY_WORSE = 1e-8
_FEW_MOVES = 8


class GlmMoves:
    """Sizes still come from the least-squares factorisation, as rank is the design's alone."""

    def __init__(self, problem: Problem, ranking: Ranking, tests: Significance | None) -> None:
        self.terms, self.fitter = problem.terms, fitter_of(problem)
        self.ranking, self.tests = ranking, tests
        self.fits: dict[bytes, Fit] = {}

    def fit(self, members: Bools) -> Fit:
        if (key := members.tobytes()) not in self.fits:
            self._fit_models(members[None, :], np.full(1, np.inf), lambda _: None)
        return self.fits[key]

    def best_move(self, members: Bools, size: int, _rss: float, moves: Moves) -> int:
        """Start from lower bounds, and make them exact until the rule picks an exact one."""
        near = neighbours_of(self.fitter, fit := self.fit(members))
        moves.deviance[:], estimate = self._forecast(near, fit, size, moves)

        def start(model: Bools) -> Fit:
            dropped = fit.columns[~model[self.terms.owner[fit.columns]]]
            return near.without(dropped) if len(dropped) else fit

        # Nothing added to a perfect fit can change it.
        settled = (moves.size > size) & (fit.deviance <= self.ranking.perfect)
        moves.deviance[settled] = fit.deviance
        rule = self.tests.best_move if self.tests else partial(best_move, self.ranking)
        while (best := rule(size, fit.deviance, moves)) != NO_MOVE and not settled[best]:
            chosen, upper = self._contenders(moves, estimate, settled, best)
            models = members ^ (moves.terms[chosen, None] == np.arange(len(members)))
            moves.deviance[chosen], settled[chosen] = self._fit_models(models, upper, start), True
        return best

    def _contenders(
        self, moves: Moves, estimate: Floats, settled: Bools, best: int
    ) -> tuple[Ints, Floats]:
        """The moves to fit next, and the deviances above which they lose to a settled one."""
        slope, shift = self.ranking.slope[moves.size], self.ranking.shift[moves.size]
        # Tests agree with the criterion only among moves to one size.
        rivals = (moves.size == moves.size[best]) | (self.tests is None)
        incumbent = (slope * moves.deviance + shift)[rivals & settled].min(initial=np.inf)
        waiting = np.flatnonzero(rivals & ~settled)
        if incumbent == np.inf:
            return waiting[[(slope * estimate + shift)[waiting].argmin()]], np.full(1, np.inf)
        upper = (incumbent * (1 + _CLEARLY_WORSE) + _CLEARLY_WORSE - shift) / slope
        hopeful = waiting[(moves.deviance <= upper)[waiting]]
        if (moves.deviance[rivals & settled] <= self.ranking.perfect).any():
            # Separated fits are slow, and the earliest wins the tie, so few need be made.
            hopeful = hopeful[:_FEW_MOVES]
        chosen = np.union1d(hopeful, [best])
        return chosen, upper[chosen]

    def _forecast(self, near: AnyNeighbours, fit: Fit, size: int, moves: Moves) -> Floats:
        """A lower bound on each move's deviance, and below it an estimate."""
        starts = self.terms.starts
        forecast = np.empty((2, len(moves.terms)))
        adding = moves.size > size
        added = [np.arange(starts[term], starts[term + 1]) for term in moves.terms[adding]]
        forecast[:, adding] = near.adding(added)
        forecast[0, np.flatnonzero(adding)[list(map(self.fitter.problem.absorbs, added))]] = 0
        owners = self.terms.owner[fit.columns]
        dropped: list[Ints] = []
        for term, lost in zip(moves.terms[~adding], size - moves.size[~adding], strict=True):
            own = fit.columns[owners == term]
            # Where dependent columns of other terms step in, the term's own say nothing.
            dropped.append(own if len(own) == lost else own[:0])
        forecast[:, ~adding] = near.dropping(dropped)
        return forecast

    def _fit_models(
        self, models: Bools, upper: Floats, start: Callable[[Bools], Fit | None]
    ) -> list[float]:
        """The deviance of each model, or infinity once it is proven to be above `upper`."""
        keys = [members.tobytes() for members in models]
        new = [k for k, key in enumerate(keys) if key not in self.fits]
        columns = [self.terms.columns(models[k]) for k in new]
        fits = self.fitter.fits(columns, list(map(start, models[new])), upper[new])
        self.fits |= {keys[k]: fit for k, fit in zip(new, fits, strict=True) if fit}
        return [self.fits[key].deviance if key in self.fits else np.inf for key in keys]
