"""One attempt at a least-squares proof.

Subtrees are searched in rounds, so that threads or an executor can share them. In a round each
worker has the same upper bounds and the same amount of work, so nothing depends on which of them
is quicker.
"""

from concurrent.futures import Executor
from functools import partial

import numpy as np
from scipy.special import binom

from leanfit.core.arrays import Bools, Floats
from leanfit.core.lazy import lazy
from leanfit.core.runtime import map_threads, thread_count
from leanfit.fitting.subsets import solve_subsets
from leanfit.methods.signed_fits import wrong_signs
from leanfit.methods.subset.engine import Budget
from leanfit.methods.subset.incumbents import Goal, Incumbents
from leanfit.methods.subset.ladder import Ladder
from leanfit.methods.subset.least_squares.presolve import Presolver, factoring_work
from leanfit.methods.subset.least_squares.reduction import Branch
from leanfit.methods.subset.least_squares.subtrees import Candidates, RoundBounds, Subtree

# A round lasts this share of the work so far, within these nominal seconds.
_ROUND_SHARE, _SHORTEST_ROUND, _LONGEST_ROUND = 0.15, 1e-3, 0.05
# An executor takes over after this much work, in rounds long enough to pay for the journey.
_REMOTE_AFTER, _REMOTE_ROUND, _REMOTE_JOBS = 0.5, 0.06, 32
# Nominal seconds for fitting the smallest model.
_FIT = 6e-5
# With more candidates than this, those with wrong signs are first sifted out all at once.
_FEW_CANDIDATES = 3
# A proof of the winner starts to tune its bounds after this much work.
_TUNING_AFTER = 0.1
# Nominal seconds for each subset, where no bound rules any out.
_SUBSET = 1e-9


class TreeSearch:
    def __init__(
        self,
        incumbents: Incumbents,
        goal: Goal,
        presolver: Presolver,
        executor: Executor | None = None,
        tuning: bool = False,
    ) -> None:
        self.incumbents, self.goal, self.presolver = incumbents, goal, presolver
        self.executor, self.tuning = executor, tuning
        self.branches = [self.presolver.root()]
        self.subtrees: list[Subtree] = []
        self.upper, self.spent = self.incumbents.upper_bounds(goal), 0.0

    def advance(self, budget: Budget) -> None:
        self.upper = self.incumbents.upper_bounds(self.goal)
        while (self.branches or self.subtrees) and not budget.exhausted:
            if self.subtrees:
                if any(subtree.stack_is_full for subtree in self.subtrees):
                    break
                self.subtrees, work = self._round(budget)
            elif (work := self.presolver.cost(self.branches[-1], self.upper)) > 4 * budget.work:
                break
            else:
                work += self._expand(self.branches, self.subtrees)
            self.spent += work
            budget.spend(work)

    def lower_bounds(self) -> Floats:
        lower = np.full(len(self.upper), min((b.lower for b in self.branches), default=np.inf))
        for subtree in self.subtrees:
            lower = np.minimum(lower, subtree.lower_bounds(len(lower)))
        return np.maximum(lower, self.ladder.lower)

    @lazy
    def ladder(self) -> Ladder:
        begin = partial(TreeSearch, self.incumbents, presolver=self.presolver, tuning=True)
        return Ladder(self.incumbents, self.goal, begin)

    def remaining_work(self, budget: Budget) -> float:
        if not (self.branches or self.subtrees):
            return 0.0
        if any(subtree.stack_is_full for subtree in self.subtrees):
            return np.inf
        self.ladder.climb(self.lower_bounds(), budget)
        free = self.incumbents.space.optional_count
        with np.errstate(over="ignore"):
            subsets = binom(free, np.arange(self.incumbents.room(self.goal) + 1)).sum()
        whole = min(self.ladder.whole_work(), _SUBSET * float(subsets))
        return max(whole - self.spent, self.spent / 4)

    def _expand(self, branches: list[Branch], subtrees: list[Subtree]) -> float:
        work = 0.0
        for part in self.presolver.expand(branches.pop(), self.upper):
            if isinstance(part, Branch):
                branches.append(part)
            elif isinstance(part, Subtree):
                subtrees.append(part)
            else:
                work += self._offer(part)
        return work

    def _limits(self) -> RoundBounds:
        """A criterion's line sets the best multiplier. With sizes to prove, each has its own."""
        charges = np.zeros(len(self.upper))
        if self.goal.sizes.any():
            return RoundBounds(self.upper, charges, tuning=False)
        known = np.isfinite(self.upper[:-1]) & np.isfinite(self.upper[1:])
        np.subtract(self.upper[:-1], self.upper[1:], out=charges[1:], where=known)
        return RoundBounds(self.upper, charges, self.tuning or self.spent > _TUNING_AFTER)

    def _round(self, budget: Budget) -> tuple[list[Subtree], float]:
        spent, limits = self.spent, self._limits()
        remote = self.executor if spent > _REMOTE_AFTER else None
        workers = max(_REMOTE_JOBS, thread_count()) if remote else thread_count()
        subtrees = _divided(self.subtrees, workers)
        waiting, running = subtrees[:-workers], subtrees[-workers:]
        length = min(max(_ROUND_SHARE * spent / workers, _SHORTEST_ROUND), _LONGEST_ROUND)
        length = min(_REMOTE_ROUND if remote else length, budget.work / len(running))
        if remote:
            jobs = [remote.submit(_advance_copy, s.packed(), limits, length) for s in running]
            results = [job.result() for job in jobs]
        else:
            results = map_threads(lambda subtree: subtree.advance(limits, length), running)
        work = 0.0
        for subtree, found, done in results:
            work += done + self._verify(found)
            if subtree.depth:
                waiting.append(subtree.with_longer_stack())
        return waiting, work

    def _verify(self, found: Candidates) -> float:
        """Fit the candidates, best first, since each may spare the fitting of others."""
        work = 0.0
        if self.incumbents.space.has_signs and len(found.size) > _FEW_CANDIDATES:
            work = _FIT + len(found.size) * factoring_work(
                self.incumbents.problem, found.size.max()
            )
            found = self._with_right_signs(found)
        for row in np.argsort(found.lowest, kind="stable").tolist():
            if found.lowest[row] <= self.upper[found.size[row]]:
                work += self._offer(found.members[row])
        self.upper = self.incumbents.upper_bounds(self.goal)
        return work

    def _with_right_signs(self, found: Candidates) -> Candidates:
        problem, terms = self.incumbents.problem, self.incumbents.problem.terms
        columns = terms.columns(np.any(found.members, axis=0))
        held = found.members[:, terms.owner[columns]]
        coef = solve_subsets(problem.root[:, np.append(columns, problem.p)], held).coef
        wrong = wrong_signs(self.incumbents.space, terms, columns, coef).any(axis=1)
        return Candidates._make(values[~wrong] for values in found)

    def _offer(self, members: Bools) -> float:
        if self.incumbents.offer(members):
            self.upper = self.incumbents.upper_bounds(self.goal)
        problem = self.incumbents.problem
        return _FIT + factoring_work(problem, len(problem.terms.columns(members)))


def _advance_copy(
    subtree: Subtree, limits: RoundBounds, work: float
) -> tuple[Subtree, Candidates, float]:
    subtree, found, done = subtree.unpacked().advance(limits, work)
    return subtree.packed(), found, done


def _divided(subtrees: list[Subtree], count: int) -> list[Subtree]:
    """Halve the deepest until there are `count` subtrees, or none has two nodes."""
    while len(subtrees) < count:
        *others, deepest = sorted(subtrees, key=lambda subtree: subtree.depth)
        if deepest.depth < 2:
            break
        subtrees = others + deepest.halves()
    return subtrees
