"""Best subset's policy: what to prove, with how much work, and what may then be claimed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from leanfit.core.arrays import Bools, Floats
from leanfit.core.path import Path
from leanfit.core.problem import Problem
from leanfit.core.progress import progress
from leanfit.core.runtime import abandoned_when, checkpoint
from leanfit.core.task import Task
from leanfit.core.tolerances import PROVEN
from leanfit.fitting.absorption import absorbed
from leanfit.fitting.least_squares import independent_factor
from leanfit.fitting.models import fit_model, path_of_fits
from leanfit.methods.keywords import BestSubsetKeywords
from leanfit.methods.subset.effort import AFFORDABLE, Pursuit, estimated_seconds
from leanfit.methods.subset.engine import Budget, Engine, now
from leanfit.methods.subset.incumbents import Goal, Incumbent, Incumbents
from leanfit.methods.subset.perspective.scope import suits_perspective
from leanfit.methods.subset.solution import Proof, SubsetSolution

# Up to this many optional terms, fitting every model is quicker than setting up a search.
_FEW_TERMS = 5

# The work that prove="auto" allows, in the units of Budget: for the cheapest sizes, and for a first
# try at all sizes, by the most optional columns that it is granted to.
_CHEAP_SIZES_WORK = 0.004
_ALL_SIZES_WORK = {45: 0.5, 55: 0.008}

# Seconds past the time limit in which a search may finish what it has begun: in all, and in a fold.
_GRACE, _LEAST_GRACE = 0.5, 0.1

# Only up to this size is a path extended past where the search left it.
_QUICK_FIT = 100
# The most columns of a model that is fitted only for its bound, or to show a tie.
_MOST_FITTED = 1000


def best_subset(
    problem: Problem,
    keywords: BestSubsetKeywords,
    task: Task,
    earlier: SubsetSolution | None = None,
    cheap_sizes: bool = True,
) -> SubsetSolution:
    """`earlier` is work to build on. With `cheap_sizes`, more is proven than the task needs."""
    deadline = np.inf if keywords.time_limit is None else now() + keywords.time_limit / task.runs
    incumbents = Incumbents(absorbed(problem), keywords, task)
    with progress("Searching subsets") as report:
        search = _SubsetSearch(incumbents, task, report, deadline)
        with abandoned_when(search.is_overdue):
            few = np.count_nonzero(incumbents.space.optional) <= _FEW_TERMS
            if few and not _is_absorbed_glm(incumbents.problem):
                search.fit_every_model()
            else:
                search.run(_engine(incumbents, keywords, task), keywords, earlier, cheap_sizes)
    return search.solution(keywords)


def estimate_proof(problem: Problem, solution: SubsetSolution, task: Task) -> float:
    """The seconds to prove what the task needs, starting from the solution's models."""
    keywords = replace(solution.keywords, top=1)
    incumbents, every_size = Incumbents(absorbed(problem), keywords, task), _needs_every_size(task)
    assert solution.path.members is not None
    for members in solution.path.members:
        incumbents.offer(members)
    goal = Goal(winner=True, sizes=np.full(len(incumbents.sizes), every_size))
    seconds = estimated_seconds(_engine(incumbents, keywords, task), goal, keywords.time_limit)
    return seconds * (task.runs if every_size else 1)


def _needs_every_size(task: Task) -> bool:
    return task.by in ("cv", "press") and task.size is None


def _is_absorbed_glm(problem: Problem) -> bool:
    return problem.stand_in is not None and not problem.family.quadratic


def _engine(incumbents: Incumbents, keywords: BestSubsetKeywords, task: Task) -> Engine:
    if suits_perspective(incumbents):
        from leanfit.methods.subset.perspective.engine import PerspectiveEngine

        return PerspectiveEngine(incumbents, task, keywords.max_size)
    if incumbents.problem.family.quadratic:
        from leanfit.methods.subset.least_squares.engine import LeastSquaresEngine

        return LeastSquaresEngine(incumbents, task)
    if incumbents.problem.family.joint:
        from leanfit.methods.subset.glm.joint import JointEngine

        return JointEngine(incumbents, task)
    if _is_absorbed_glm(incumbents.problem):
        from leanfit.methods.subset.glm.absorbed import AbsorbedEngine

        return AbsorbedEngine(incumbents)
    from leanfit.methods.subset.glm.engine import GlmEngine

    return GlmEngine(incumbents, task)


def _cheap_work(problem: Problem) -> float:
    """Little beside the work that any search of this many columns takes."""
    return _CHEAP_SIZES_WORK * (1 + (min(problem.p, 1000) / 250) ** 2)


class _SubsetSearch:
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
        prove = keywords.prove
        if earlier is not None:
            self._resume(earlier)
        if earlier is None or earlier.ended_early:
            engine.seed(self._budget(np.inf))
        self._fill_sizes()
        every_size = _needs_every_size(self.task)
        if prove == "auto":
            self._prove_what_is_cheap(engine, keywords, every_size, cheap_sizes)
        elif prove != "none":
            goal = self._goal(winner=True, sizes=every_size or prove == "all")
            self._pursue(engine, goal, np.inf, self.task.runs if every_size else 1)
        else:
            self.proof_seconds = np.nan
        shown = self.incumbents.sizes <= self.incumbents.path_end
        missing = self._goal(winner=False, sizes=shown & np.isinf(self.incumbents.deviance))
        if missing.sizes.any() and not engine.hopeless(missing):
            self._prove(engine, missing, self._budget(_cheap_work(self.incumbents.problem)))
        self._fill_sizes()
        self._bound_by_the_ends()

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
            useful = self.proof_seconds != 0 and problem.p <= _MOST_FITTED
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
        for sizes in (incumbents.sizes, incumbents.sizes[::-1])[: 1 if self._ended_early() else 2]:
            budget = self._budget(work / 2)
            for band in np.split(sizes[~self._proven()[sizes]], [1, 2, 4, 8, 16, 32]):
                goal = Goal(False, np.isin(incumbents.sizes, band))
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

    def _ended_early(self) -> bool:
        return self.incumbents.path_end < self.incumbents.max_size

    def _all_is_proven(self) -> bool:
        return self.incumbents.top == 1 and bool(self._proven().all())

    def _record(self, goal: Goal, unsearched: Floats) -> bool:
        """Raise the bounds, and say whether the goal was reached."""
        settled = np.minimum(self.incumbents.upper_bounds(goal), self.incumbents.deviance)
        self.lower = np.maximum(self.lower, np.minimum(unsearched, settled))
        reached = bool(np.isinf(unsearched).all())
        self.top_proven |= reached and goal.winner
        return reached

    def _goal(self, winner: bool, sizes: Bools | bool) -> Goal:
        return Goal(winner, sizes & ~self._proven())

    def _budget(self, work: float) -> Budget:
        return Budget(work, self.deadline)

    def _proven(self) -> Bools:
        deviance = self.incumbents.deviance
        return (deviance <= self.incumbents.perfect) | (self.lower >= deviance * (1 - PROVEN))

    def _resume(self, earlier: SubsetSolution) -> None:
        assert earlier.path.members is not None
        for members in earlier.path.members:
            self.incumbents.offer(members)
        self.lower[self.incumbents.problem.narrow_size(earlier.proof.sizes)] = earlier.proof.bound

    def _fill_sizes(self) -> None:
        """Turn to the earliest terms wherever a size has no model, or its models all tie."""
        incumbents = self.incumbents
        for size in range(incumbents.min_size, incumbents.path_end):
            perfect = incumbents.deviance[size] <= incumbents.perfect
            if size >= _QUICK_FIT:
                last = np.isinf(incumbents.deviance[size + 1 :]).all()
                enough = incumbents.max_size > _MOST_FITTED if perfect else last
                if enough or self._budget(np.inf).exhausted:
                    break
            if size in incumbents.of_size and (perfect or size + 1 not in incumbents.of_size):
                _offer_grown(incumbents, incumbents.of_size[size].members)
        if incumbents.problem.family.quadratic and incumbents.deviance.min() <= incumbents.perfect:
            _offer_earliest_basis(incumbents)

    def solution(self, keywords: BestSubsetKeywords) -> SubsetSolution:
        incumbents = self.incumbents
        sizes = sorted(incumbents.of_size)
        proven = self._proven()
        bound = np.where(proven, incumbents.deviance, self.lower)
        possible = np.isfinite(bound)
        best = [model for model in incumbents.best if np.isfinite(model.rank)] or incumbents.best
        return SubsetSolution(
            path=self._path_of([incumbents.of_size[size] for size in sizes]),
            details={"proven": proven[sizes]},
            notes=tuple(self._notes()),
            proof=Proof(incumbents.problem.full_size(incumbents.sizes[possible]), bound[possible]),
            proof_seconds=self.proof_seconds,
            best_models=self._path_of(best) if incumbents.top > 1 else None,
            ended_early=self._ended_early(),
            keywords=keywords,
            search=best_subset,
            estimator=estimate_proof,
        )

    def _notes(self) -> Iterator[str]:
        if not self.top_proven:
            yield "The runners-up are the best found, but not proven."
        largest = self.incumbents.largest.size
        end = self.incumbents.problem.full_size(largest)
        if self._ended_early():
            yield f"The path ends at size {end}, as larger fits are slow. Give max_size for more."
        elif largest >= _QUICK_FIT and not self._proven()[largest + 1 :].all():
            yield f"The search found no model of a size above {end}."

    def _path_of(self, models: Sequence[Incumbent]) -> Path:
        members = np.array([model.members for model in models])
        return path_of_fits(self.incumbents.problem, members, [model.fit for model in models])


def _offer_grown(incumbents: Incumbents, members: Bools) -> None:
    """Offer this model with the earliest lone column that it can take."""
    for term in np.flatnonzero(~members & (incumbents.problem.terms.widths == 1))[:_FEW_TERMS]:
        grown = members.copy()
        grown[term] = True
        if incumbents.space.admits(grown) and incumbents.offer(grown):
            return


def _offer_earliest_basis(incumbents: Incumbents) -> None:
    """Where the columns span the rows, every basis is a perfect fit, and this one wins the tie."""
    problem, space = incumbents.problem, incumbents.space
    owner, members = problem.terms.owner, space.kept.copy()
    first = np.argsort(space.optional[owner], kind="stable")[: 2 * incumbents.max_size]
    members[owner[independent_factor(problem, first)[0]]] = True
    incumbents.offer(space.with_required(members))
