"""Best subset for generalised linear models: which search suits which problem."""

from math import comb

import numpy as np

from leanfit.core.arrays import Floats
from leanfit.core.task import Task
from leanfit.fitting.batch import BatchFitter
from leanfit.methods.subset.engine import Budget
from leanfit.methods.subset.glm_small import prove_small_sizes
from leanfit.methods.subset.glm_swaps import GlmSwaps
from leanfit.methods.subset.glm_tree import TreeSearch
from leanfit.methods.subset.leaders import Goal, Leaders

# The tree starts from the model with every column. It serves up to the first number of columns
# whatever the rows, and up to the second while there are twice as many rows.
_FEW_COLUMNS, _MOST_COLUMNS = 60, 400
# The most subsets worth trying one by one, times their rows.
_MOST_BLIND = 5e8


class GlmEngine:
    def __init__(self, leaders: Leaders, task: Task) -> None:
        problem = leaders.problem
        problem.rows.block  # noqa: B018  (refuses rows that are not in memory)
        self.leaders, self.fitter = leaders, BatchFitter(problem)
        suits_tree = problem.p <= max(_FEW_COLUMNS, min(_MOST_COLUMNS, problem.n // 2))
        self.tree = TreeSearch(leaders, self.fitter) if suits_tree else None

    def seed(self, budget: Budget) -> None:
        GlmSwaps(self.leaders, self.fitter).search(budget)

    def hopeless(self, goal: Goal) -> bool:
        return self.tree is None and self._subsets(goal) * self.leaders.problem.n > _MOST_BLIND

    def prove(self, goal: Goal, budget: Budget) -> Floats:
        if self.tree is None or self._room(goal) <= 1:
            return prove_small_sizes(self.leaders, self.fitter, goal, budget)
        return self.tree.prove(goal, budget)

    def _room(self, goal: Goal) -> int:
        """How far the largest size of interest lies above the smallest possible."""
        wanted = np.flatnonzero(self.leaders.ceilings(goal) >= 0)
        return int(wanted.max(initial=self.leaders.min_size)) - self.leaders.min_size

    def _subsets(self, goal: Goal) -> int:
        free = int(np.count_nonzero(~self.leaders.problem.terms.kept))
        return comb(free, min(self._room(goal), free // 2))
