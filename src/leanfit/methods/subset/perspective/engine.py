"""The search for a ridge penalty, and for least squares among thousands of columns."""

from math import comb

import numpy as np

from leanfit.core.lazy import lazy
from leanfit.core.task import Task
from leanfit.fitting.ridged import RidgedProblem
from leanfit.methods.subset.engine import Attempt, Budget
from leanfit.methods.subset.incumbents import Goal, Incumbents
from leanfit.methods.subset.least_squares.engine import LeastSquaresEngine
from leanfit.methods.subset.perspective.branching import Brancher
from leanfit.methods.subset.perspective.diagonal import spare_diagonal
from leanfit.methods.subset.perspective.losses import GlmLoss, SquaredLoss, SubsetLoss
from leanfit.methods.subset.perspective.relaxation import Relaxation
from leanfit.methods.subset.perspective.seeding import seed
from leanfit.methods.subset.perspective.tree import PerspectiveTree

# The path goes at least this far, unless the user says how far.
_USUAL_SIZE = 100
# If the root cannot rule out the size this far beyond the winner's, nor can the tree all between,
# unless they have no more than so many subsets.
_FAR_BEYOND, _FEW_SUBSETS = 15, 1e13


class PerspectiveEngine:
    def __init__(self, incumbents: Incumbents, task: Task, max_size: int | None) -> None:
        problem = incumbents.problem
        self.incumbents, self.task = incumbents, task
        self.least_seeded = max_size or task.size or _USUAL_SIZE
        self.plain, self.ridge = problem, np.zeros(problem.p)
        if isinstance(problem, RidgedProblem):
            self.plain, self.ridge = problem.plain, problem.ridge
        is_profiled = incumbents.space.kept[problem.terms.owner] & (self.ridge == 0)
        self.profiled = np.flatnonzero(is_profiled)
        self.candidates = np.flatnonzero(~is_profiled & (problem.norms[:-1] > 0))
        self.loss: SubsetLoss
        if isinstance(problem, RidgedProblem) and not problem.family.quadratic:
            self.loss = GlmLoss(self.plain, self.profiled, problem.scaling.mean)
        else:
            self.loss = SquaredLoss(self.plain, self.profiled)

    @lazy
    def brancher(self) -> Brancher | None:
        """None where there is neither a ridge term nor a diagonal to spare, and so no bound."""
        spare = np.zeros(self.plain.p)
        if self.plain.family.quadratic:
            spare = spare_diagonal(self.plain, self.profiled, self.candidates)
        if self.plain is self.incumbents.problem and not spare.any():
            return None
        signs = self.incumbents.space.signs[self.plain.terms.owner].astype(float)
        return Brancher(self.incumbents, Relaxation(self.loss, self.ridge, spare, signs))

    @lazy
    def fallback(self) -> LeastSquaresEngine:
        return LeastSquaresEngine(self.incumbents, self.task)

    def seed(self, budget: Budget) -> None:
        seed(self.incumbents, self.loss, self.profiled, self.least_seeded, budget)

    def improve(self, budget: Budget) -> None:
        """Annealing needs the root of the whole problem, which a ridge would make too large."""
        incumbents = self.incumbents
        # Another criterion may have moved the winner to where the path ends.
        if incumbents.largest.size < min(2 * incumbents.best[0].size, incumbents.max_size):
            self.seed(budget)
        if not incumbents.problem.ridged:
            self.fallback.improve(budget)

    def hopeless(self, goal: Goal) -> bool:
        incumbents = self.incumbents
        wanted = np.flatnonzero(incumbents.upper_bounds(goal) >= 0)
        far = wanted[wanted >= incumbents.best[0].size + _FAR_BEYOND]
        free = incumbents.space.optional_count
        many = comb(free, min(incumbents.room(goal), free // 2, 50)) > _FEW_SUBSETS
        if many and goal.sizes[far].any():
            return True
        if self.brancher is None:
            return self.fallback.hopeless(goal)
        if not many or not len(far) or self.task.size is not None:
            return False
        return bool(self.brancher.open(self.brancher.root(int(far[0])), goal))

    def attempt(self, goal: Goal) -> Attempt:
        if self.brancher is None:
            return self.fallback.attempt(goal)
        return PerspectiveTree(self.brancher, goal, self.task.seed)
