"""Best subset's policy: what to prove, and with how much work."""

from collections.abc import Callable
from itertools import product

import numpy as np

from leanfit.core.arrays import Bools, Floats
from leanfit.core.problem import Problem
from leanfit.core.runtime import checkpoint
from leanfit.core.task import Task
from leanfit.core.tolerances import PROVEN
from leanfit.fitting.models import fit_model
from leanfit.methods.keywords import BestSubsetKeywords
from leanfit.methods.subset.effort import AFFORDABLE, Pursuit
from leanfit.methods.subset.engine import Budget, Engine, now
from leanfit.methods.subset.filling import MOST_FITTED, fill_sizes, offer_bundles
from leanfit.methods.subset.incumbents import Goal, Incumbents
from leanfit.methods.subset.solution import SubsetSolution

# The work that prove="auto" allows, in the units of Budget: for the cheapest sizes, and for a first
# try at all sizes, by the most optional columns that it is granted to.
_CHEAP_SIZES_WORK = 0.004
_ALL_SIZES_WORK = {45: 0.5, 55: 0.008}
# Under rules, a size that is still empty most likely has no model, and gets only this share.
_UNDER_RULES = 0.25

# Seconds past the time limit in which a search may finish what it has begun: in all, and in a fold.
_GRACE, _LEAST_GRACE = 0.5, 0.1


def needs_every_size(task: Task) -> bool:
    return task.by in ("cv", "press") and task.size is None


def _cheap_work(problem: Problem) -> float:
    """Little beside the work that any search of this many columns takes."""
    return _CHEAP_SIZES_WORK * (1 + (min(problem.p, 1000) / 250) ** 2)


class Prover:
    """One run. No model of size k has a deviance below `lower[k]`."""

    def __init__(
        self, incumbents: Incumbents, task: Task, report: Callable[[float], None], deadline: float
    ) -> None:
        self.incumbents, self.task, self.report = incumbents, task, report
        self.deadline = deadline
        self.lower = np.where(incumbents.sizes < incumbents.min_size, np.inf, 0.0)
        self.top_proven, self.proof_seconds = incumbents.top == 1, 0.0

    def is_overdue(self) -> bool:
        """Whether to give up a fit that is under way, there being some model to show."""
        if self.incumbents.problem.small or len(self.incumbents.of_size) < 2:
            return False
        return now() > self.deadline + max(_GRACE / self.task.runs, _LEAST_GRACE)

    def fit_every_model(self) -> None:
        incumbents = self.incumbents
        members, optional = incumbents.space.kept.copy(), incumbents.space.optional
        for choice in product((True, False), repeat=int(np.count_nonzero(optional))):
            checkpoint()
            members[optional] = choice
            if incumbents.space.admits(members):
                incumbents.offer(members)
        self.lower, self.top_proven = incumbents.deviance, True

    def run(
        self,
        engine: Engine,
        keywords: BestSubsetKeywords,
        earlier: SubsetSolution | None,
        cheap_sizes: bool,
    ) -> None:
        if earlier is not None:
            self._resume(earlier)
        if earlier is None or earlier.ended_early:
            engine.seed(self._budget(np.inf))
            if offer_bundles(self.incumbents, keywords.requires or (), self._budget(np.inf)):
                engine.seed(self._budget(np.inf))
        fill_sizes(self.incumbents, self._budget(np.inf))
        every_size, last = needs_every_size(self.task), self.incumbents.last_size
        self._prove_as_asked(engine, keywords, every_size, cheap_sizes)
        # A better fit at a larger size has lengthened the path, by sizes that were passed over.
        moved = self.incumbents.last_size != last and self.proof_seconds == 0
        if moved and (every_size or keywords.prove != "winner"):
            self._prove_as_asked(engine, keywords, every_size, cheap_sizes)
        shown = self.incumbents.sizes <= self.incumbents.path_end
        missing = self._goal(winner=False, sizes=shown & np.isinf(self.incumbents.to_beat))
        if missing.sizes.any() and not engine.hopeless(missing):
            share = _UNDER_RULES if keywords.rules else 1.0
            self._prove(engine, missing, self._budget(share * _cheap_work(self.incumbents.problem)))
        fill_sizes(self.incumbents, self._budget(np.inf))
        self._bound_by_the_ends()

    def _prove_as_asked(
        self, engine: Engine, keywords: BestSubsetKeywords, every_size: bool, cheap_sizes: bool
    ) -> None:
        if keywords.prove == "auto":
            self._prove_what_is_cheap(engine, keywords, every_size, cheap_sizes)
        elif keywords.prove != "none":
            goal = self._goal(winner=True, sizes=every_size or keywords.prove == "all")
            self._pursue(engine, goal, np.inf, self.task.runs if every_size else 1)
        else:
            self.proof_seconds = np.nan

    def _bound_by_the_ends(self) -> None:
        """The smallest size has one model, and no model fits better than the one of all terms."""
        incumbents, problem = self.incumbents, self.incumbents.problem
        self.lower[incumbents.min_size] = incumbents.deviance[incumbents.min_size]
        if incumbents.largest.members.all():
            full = incumbents.largest.fit.deviance
        elif problem.wide or problem.ridged:
            return
        elif problem.family.quadratic:
            full = problem.root[-1, -1] ** 2
        else:
            useful = self.proof_seconds != 0 and problem.p <= MOST_FITTED
            full = fit_model(problem, np.arange(problem.p)).deviance if useful else 0.0
        self.lower = np.maximum(self.lower, full)

    def _prove_what_is_cheap(
        self, engine: Engine, keywords: BestSubsetKeywords, every_size: bool, cheap_sizes: bool
    ) -> None:
        incumbents = self.incumbents
        optional = incumbents.problem.p - incumbents.min_size
        work = max((w for most, w in _ALL_SIZES_WORK.items() if optional <= most), default=0.0)
        everything = self._goal(winner=True, sizes=True)
        within_reach = work > 0 and self.task.size is None and not engine.hopeless(everything)
        if within_reach and self._prove(engine, everything, self._budget(work)):
            return
        needed = self._goal(winner=True, sizes=every_size)
        # A choice by cross-validation is proven only once every fold is.
        runs = self.task.runs if every_size else 1
        self._pursue(engine, needed, AFFORDABLE / (runs * keywords.repeats), runs)
        if not cheap_sizes or self.task.size is not None:
            return
        # The sizes at either end have the fewest subsets.
        work = _cheap_work(incumbents.problem)
        for sizes in (incumbents.sizes, incumbents.sizes[::-1])[
            : 1 if incumbents.ended_early else 2
        ]:
            budget = self._budget(work / 2)
            for band in np.split(sizes[~self.proven()[sizes]], [1, 2, 4, 8, 16, 32]):
                goal = Goal(False, np.isin(incumbents.sizes, band), last_size=incumbents.last_size)
                if not len(band) or engine.hopeless(goal) or not self._prove(engine, goal, budget):
                    break

    def _pursue(self, engine: Engine, goal: Goal, allowance: float, runs: int) -> None:
        """Prove what the task needs if the allowance will do, and else find the best winner."""
        if self._all_is_proven():
            return
        pursuit = Pursuit(engine, goal, allowance, self.deadline, self.report)
        if allowance < np.inf and engine.hopeless(goal):
            pursuit.forgo()
        elif self._record(goal, pursuit.prove()):
            return
        self.proof_seconds = runs * pursuit.proof_seconds()

    def _prove(self, engine: Engine, goal: Goal, budget: Budget) -> bool:
        if self._all_is_proven():
            return True
        attempt = engine.attempt(goal)
        attempt.advance(budget)
        return self._record(goal, attempt.lower_bounds())

    def _all_is_proven(self) -> bool:
        return self.incumbents.top == 1 and bool(self.proven().all())

    def _record(self, goal: Goal, unsearched: Floats) -> bool:
        """Raise the bounds, and say whether the goal was reached."""
        settled = np.minimum(self.incumbents.upper_bounds(goal), self.incumbents.deviance)
        self.lower = np.maximum(self.lower, np.minimum(unsearched, settled))
        reached = bool(np.isinf(unsearched).all())
        self.top_proven |= reached and goal.winner
        return reached

    def _goal(self, winner: bool, sizes: Bools | bool) -> Goal:
        return Goal(winner, sizes & ~self.proven(), last_size=self.incumbents.last_size)

    def _budget(self, work: float) -> Budget:
        return Budget(work, self.deadline)

    def proven(self) -> Bools:
        deviance = self.incumbents.to_beat
        return (deviance <= self.incumbents.perfect) | (self.lower >= deviance * (1 - PROVEN))

    def _resume(self, earlier: SubsetSolution) -> None:
        assert earlier.path.members is not None
        for members in earlier.path.members:
            self.incumbents.offer(members)
        self.lower[self.incumbents.problem.narrow_size(earlier.proof.sizes)] = earlier.proof.bound
