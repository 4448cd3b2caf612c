"""Simulated annealing (Kirkpatrick, Gelatt and Vecchi 1983) for the least-squares winner.

The swap search ends at local optima, of which collinear columns have many. Independent runs of
walk.py cool from a temperature at which terms come and go to one at which they stay. Runs grow
longer with each round, and the search ends early if nearly all of them reach the incumbent.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from leanfit.core.arrays import Bools
from leanfit.core.runtime import checkpoint, map_threads
from leanfit.core.tolerances import SQUARES_ROUNDING
from leanfit.methods.subset.engine import Budget
from leanfit.methods.subset.incumbents import Incumbents
from leanfit.methods.subset.swaps.least_squares import around_winner
from leanfit.methods.subset.swaps.walk import Walk, wander
from leanfit.methods.subset.swaps.working_set import WorkingSet

# Temperatures, as shares of what the criterion charges for a column: the range of a run's first,
# and its last. Hot starts favour broad basins and cool ones narrow, and either may hold the best.
_HOT, _COLD = (0.2, 0.42), 0.09
# Runs in a round, and the steps for each term in the first round and at most.
_RUNS, _FEWEST_PASSES, _MOST_PASSES = 4, 16, 192
# The most terms that are drawn for a first model.
_FIRST_TERMS = 20
# The tableau is made afresh after this many steps, before its rounding can add up.
_STAGE = 8192
# A run reaches the incumbent if it comes within this share of the charge for a column.
_NEAR = 1e-3
# After this much work, the search ends once this share of all runs has reached the incumbent.
_LEAST_WORK, _AGREEMENT = 0.008, 0.85
# Nominal seconds for one of the kernel's operations, and for a call of it.
_OPERATION, _CALL = 2e-10, 2e-4


class _Run(NamedTuple):
    found: list[tuple[float, Bools]]  # the best model of each stage, with its rank
    work: float


class Annealer:
    """Each call of `search` goes on from the last, with new random numbers."""

    def __init__(self, incumbents: Incumbents, seed: int) -> None:
        self.incumbents, self.seeds = incumbents, np.random.SeedSequence(seed)
        self.passes, self.spent = _FEWEST_PASSES, 0.0
        self.reached: list[float] = []
        self.slope = incumbents.slope * incumbents.problem.norms[-1] ** 2

    def search(self, budget: Budget) -> None:
        incumbents = self.incumbents
        working, winner = None, None
        while not (budget.exhausted or self._settled()):
            if working is None or winner is not incumbents.best[0]:
                working, winner = around_winner(incumbents), incumbents.best[0]
            runs = map_threads(partial(self._run, working), self.seeds.spawn(_RUNS))
            for run in runs:
                self.reached.append(min(rank for rank, _ in run.found))
                for rank, members in run.found:
                    if rank < incumbents.best[-1].rank:
                        incumbents.offer(working.among_all(members))
            work = sum(run.work for run in runs)
            budget.spend(work)
            self.spent += work
            growth = min(2.0, budget.work / work)
            self.passes = int(np.clip(self.passes * growth, _FEWEST_PASSES, _MOST_PASSES))

    def _charge(self) -> float:
        """What one more column adds to the winner's rank; at the largest size, the last column."""
        incumbents, winner = self.incumbents, self.incumbents.best[0]
        ranks = incumbents.slope * winner.fit.deviance + incumbents.shift
        charges = np.diff(ranks[np.isfinite(ranks)][: winner.size + 2])
        return float(charges[-1]) if len(charges) else 0.0

    def _settled(self) -> bool:
        charge = self._charge()
        if charge <= SQUARES_ROUNDING * self.slope[0]:  # too near a perfect fit for the tableau
            return True
        near = np.array(self.reached) <= self.incumbents.best[0].rank + _NEAR * charge
        return self.spent >= _LEAST_WORK and near.mean() >= _AGREEMENT

    def _first_model(self, working: WorkingSet, random: np.random.Generator) -> Bools:
        """The smallest model, and for half of the runs some terms that require others.

        A walk seldom reaches those if the required terms are of no use by themselves. But it
        could not leave a first model with wrong signs.
        """
        incumbents, space = self.incumbents, self.incumbents.space
        members, widths = space.kept, incumbents.problem.terms.widths
        requiring = np.flatnonzero(working.chosen & space.has_requirements)
        count = 0 if space.has_signs else _FIRST_TERMS
        for term in random.permutation(requiring)[: random.integers(2) * count]:
            grown = space.grown(members, term)
            if widths[grown].sum() <= incumbents.max_size and space.within_limits(grown):
                members = grown
        return members[working.chosen]

    def _run(self, working: WorkingSet, seed: np.random.SeedSequence) -> _Run:
        random = np.random.default_rng(seed)
        members = self._first_model(working, random)
        hot, steps = random.uniform(*_HOT), self.passes * len(members)
        temperatures = self._charge() * np.geomspace(hot, _COLD, steps)
        found, work = [], 0.0
        for start in range(0, len(temperatures), _STAGE):
            checkpoint()
            stage = temperatures[start : start + _STAGE]
            walk = Walk(
                slope=self.slope,
                shift=self.incumbents.shift,
                temperature=stage,
                draws=random.random((len(stage), 2)),
                members=members,
                best=members.copy(),
                weights=np.empty(len(members)),
            )
            rank, operations = wander(working.tableau(), walk)
            found.append((rank, walk.best))
            work += _CALL + _OPERATION * float(operations)
        return _Run(found, work)
