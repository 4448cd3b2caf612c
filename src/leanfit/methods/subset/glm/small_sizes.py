"""Proof of the small sizes of a generalised linear model, at any width.

Every model that is one term short is fitted, and one pass over the design then bounds all the
ways to complete it, by the duality of fitting/kernels/duality.py. A likelihood with no dual bound
has every completion fitted.
"""

import numpy as np
from scipy.special import binom

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.fitting.fit import Fit
from leanfit.fitting.fitters import Fitter, neighbours_of
from leanfit.methods.subset.engine import Budget
from leanfit.methods.subset.incumbents import Goal, Incumbents

# Models fitted between two looks at the upper bounds and the clock.
_AT_ONCE = 32


class SmallSizes:
    """An Attempt that takes one size after another. A size that was cut short starts afresh."""

    def __init__(self, incumbents: Incumbents, fitter: Fitter, goal: Goal) -> None:
        self.incumbents, self.fitter, self.goal = incumbents, fitter, goal
        self.size = incumbents.min_size + 1

    def advance(self, budget: Budget) -> None:
        incumbents = self.incumbents
        smallest = incumbents.of_size[incumbents.min_size]
        while self.size <= incumbents.max_size:
            if incumbents.upper_bounds(self.goal)[self.size] >= 0:
                growth = _Growth(incumbents, self.fitter, self.goal, budget, self.size)
                if not growth.grow(smallest.members, smallest.fit, None):
                    return
            self.size += 1

    def lower_bounds(self) -> Floats:
        wanted = self.incumbents.upper_bounds(self.goal) >= 0
        return np.where(wanted & (self.incumbents.sizes >= self.size), 0.0, np.inf)

    def remaining_work(self, budget: Budget) -> float:
        """Each model that is one term short is fitted, and then has its completions bounded."""
        incumbents = self.incumbents
        free = incumbents.space.optional_count
        short = np.flatnonzero(self.lower_bounds() == 0) - incumbents.min_size - 1
        with np.errstate(over="ignore"):
            return float(binom(free, short).sum() * _bounding_work(incumbents, free))


def _bounding_work(incumbents: Incumbents, terms: int) -> float:
    return 3e-4 + terms * (3e-9 * incumbents.problem.n + 1e-6)


class _Growth:
    """Reaches the models of one size by adding terms in their order, required ones first."""

    def __init__(
        self, incumbents: Incumbents, fitter: Fitter, goal: Goal, budget: Budget, size: int
    ) -> None:
        self.incumbents, self.fitter, self.goal, self.budget = incumbents, fitter, goal, budget
        self.size, self.terms = size, incumbents.problem.terms
        self.is_required = incumbents.space.is_required

    def grow(self, members: Bools, fit: Fit, last: int | None) -> bool:
        """Add terms that come after `last`, and say whether the budget lasted."""
        if self.budget.exhausted:
            return False
        terms = np.flatnonzero(self.incumbents.space.following(members, last))
        lower = np.zeros(len(terms))
        if len(fit.columns) + 1 == self.size:
            terms, lower = self._by_promise(fit, terms)
        # The first few are fitted whatever the budget, since the pass above cost far more.
        tried = 0
        while (hopeful := np.flatnonzero(lower <= self._upper_bound())[:_AT_ONCE]).size:
            if tried and self.budget.exhausted:
                return False
            if not self._add_each(members, fit, terms[hopeful]):
                return False
            lower[hopeful], tried = np.nan, tried + 1
        return True

    def _by_promise(self, fit: Fit, terms: Ints) -> tuple[Ints, Floats]:
        starts = self.terms.starts
        groups = [range(*ends) for ends in np.c_[starts[terms], starts[terms + 1]].tolist()]
        forecast = neighbours_of(self.fitter, fit).adding(groups)
        self.budget.spend(_bounding_work(self.incumbents, len(terms)))
        order = np.argsort(forecast.estimate)
        # A required term that adds nothing to the size leaves room for one that requires it.
        return terms[order], np.where(self.is_required[terms], 0.0, forecast.lower)[order]

    def _add_each(self, members: Bools, fit: Fit, terms: Ints) -> bool:
        grown = np.tile(members, (len(terms), 1))
        grown[np.arange(len(terms)), terms] = True
        fits = self.fitter.fits([self.terms.columns(row) for row in grown], [fit] * len(terms))
        self.budget.spend(2e-4 + 4 * len(terms) * self.fitter.seconds(self.size))
        for term, row, larger in zip(terms.tolist(), grown, fits, strict=True):
            assert larger is not None
            size = len(larger.columns)
            if size == self.size and self.incumbents.space.admits(row):
                self.incumbents.offer(row, larger)
            useful = size > len(fit.columns) or self.is_required[term]
            if size < self.size and useful and not self.grow(row, larger, term):
                return False
        return True

    def _upper_bound(self) -> float:
        return float(self.fitter.raised(self.incumbents.upper_bounds(self.goal))[self.size])
