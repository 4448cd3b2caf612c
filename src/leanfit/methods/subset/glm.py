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
# The tree for all sizes doubles with about every so many terms. It is cheap if it has no more
# nodes than the swap search has fits, or takes only a moment, in nominal seconds.
_TERMS_PER_DOUBLING, _FEW_NODES, _MOMENT = 3.6, 400, 0.05


class GlmEngine:
    def __init__(self, leaders: Leaders, task: Task) -> None:
        problem = leaders.problem
        problem.rows.block  # noqa: B018  (refuses rows that are not in memory)
        self.leaders, self.task, self.fitter = leaders, task, BatchFitter(problem)
        suits_tree = problem.p <= max(_FEW_COLUMNS, min(_MOST_COLUMNS, problem.n // 2))
        self.tree = TreeSearch(leaders, self.fitter) if suits_tree else None

    def seed(self, budget: Budget) -> None:
        GlmSwaps(self.leaders, self.fitter).search(budget)

    def hopeless(self, goal: Goal) -> bool:
        if self.tree is None:
            return self._subsets(goal) * self.leaders.problem.n > _MOST_BLIND
        unneeded_sizes = goal.winner and goal.sizes.any() and self.task.by == self.task.guide
        return bool(unneeded_sizes) and not self._all_sizes_are_cheap()

    def prove(self, goal: Goal, budget: Budget) -> Floats:
        if self.tree is None or self._room(goal) <= 1:
            return prove_small_sizes(self.leaders, self.fitter, goal, budget)
        return self.tree.prove(goal, budget)

    def _all_sizes_are_cheap(self) -> bool:
        """By a rough guess, whether they would add little to the time that the winner takes."""
        problem = self.leaders.problem
        nodes = 2 ** (np.count_nonzero(~problem.terms.kept) / _TERMS_PER_DOUBLING)
        return bool(nodes <= _FEW_NODES or nodes * self.fitter.seconds(problem.p) <= _MOMENT)

    def _room(self, goal: Goal) -> int:
        """How far the largest size of interest lies above the smallest possible."""
        wanted = np.flatnonzero(self.leaders.ceilings(goal) >= 0)
        return int(wanted.max(initial=self.leaders.min_size)) - self.leaders.min_size

    def _subsets(self, goal: Goal) -> int:
        free = int(np.count_nonzero(~self.leaders.problem.terms.kept))
        return comb(free, min(self._room(goal), free // 2))
