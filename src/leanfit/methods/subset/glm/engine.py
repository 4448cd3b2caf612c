"""Best subset for generalised linear models: which exact search suits which problem.

tree.py works down from the model of all terms. Where that model is too dear, or fits perfectly
and so bounds nothing, small_sizes.py works up from the smallest.
"""

from math import comb

import numpy as np

from leanfit.core.criteria import CRITERIA
from leanfit.core.lazy import lazy
from leanfit.core.task import Task
from leanfit.fitting.batch import BatchFitter
from leanfit.fitting.irls import fit_glm
from leanfit.methods.subset.engine import Attempt, Budget
from leanfit.methods.subset.glm.fitted import open_fitted
from leanfit.methods.subset.glm.kernels.nodes import GlmNodes, TreeLimits
from leanfit.methods.subset.glm.nodes import Opened
from leanfit.methods.subset.glm.relaxed import open_relaxed
from leanfit.methods.subset.glm.relevance import offer_relevant
from leanfit.methods.subset.glm.small_sizes import SmallSizes
from leanfit.methods.subset.glm.tabu import TabuWalk
from leanfit.methods.subset.glm.tree import GlmTree
from leanfit.methods.subset.incumbents import Goal, Incumbents
from leanfit.methods.subset.swaps.glm import GlmSwaps

# The tree always serves up to the first number of columns, and never beyond the second.
_FEW_COLUMNS, _MOST_COLUMNS = 60, 400
# The most subsets worth enumerating, times their rows. Each costs as much as some rows do.
_MOST_ENUMERATED, _OVERHEAD_ROWS = 5e8, 2000
# Past this many columns outside the best model, the tree cannot rule out very many subsets.
_MOST_IDLE, _MANY_SUBSETS = 130, 1e7
# The tree for all sizes doubles with about every so many terms. It is cheap if it has no more
# nodes than the swap search has fits, or takes only a moment, in nominal seconds.
_TERMS_PER_DOUBLING, _FEW_NODES, _MOMENT = 3.6, 400, 0.05
# The relaxation pays from this many terms on. Its nodes hold two numbers for each row.
_MANY_TERMS, _MOST_ANCHORED = 30, 50_000


def batched_tree(
    incumbents: Incumbents, fitter: BatchFitter, goal: Goal, relaxed: bool = False
) -> GlmTree:
    def open_alike(tree: TreeLimits, nodes: GlmNodes) -> Opened:
        return (open_relaxed if nodes.patience[0] else open_fitted)(fitter, tree, nodes)

    return GlmTree(incumbents, fitter, goal, open_alike, relaxed)


class GlmEngine:
    def __init__(self, incumbents: Incumbents, task: Task) -> None:
        problem = self.problem = incumbents.problem
        problem.rows.block  # noqa: B018  (refuses rows that are not in memory)
        self.incumbents, self.task, self.fitter = incumbents, task, BatchFitter(problem)

    @lazy
    def has_tree(self) -> bool:
        """Not where its root, the model with every column, is too dear or bounds nothing."""
        problem = self.problem
        if problem.p > _FEW_COLUMNS:
            if problem.p > _MOST_COLUMNS or problem.wide:
                return False
            if 3 * problem.p > problem.n and not fit_glm(problem, np.arange(problem.p)).deviance:
                return False
        return True

    @lazy
    def walk(self) -> TabuWalk:
        return TabuWalk(GlmSwaps(self.incumbents, self.fitter), self.task.seed)

    def seed(self, budget: Budget) -> None:
        problem, swaps = self.problem, GlmSwaps(self.incumbents, self.fitter)
        # Two classes have no rows of outstanding curvature, and the swap search serves them well.
        if problem.wide and not problem.family.classifies:
            offer_relevant(self.incumbents, self.fitter, budget)
        swaps.search(budget)

    def improve(self, budget: Budget) -> None:
        self.walk.search(budget)

    def hopeless(self, goal: Goal) -> bool:
        if not self.has_tree:
            return self._subsets(goal) * max(self.problem.n, _OVERHEAD_ROWS) > _MOST_ENUMERATED
        idle = self.problem.p - self.incumbents.best[0].size
        if idle > _MOST_IDLE and self._subsets(goal) > _MANY_SUBSETS:
            return True
        unneeded_sizes = goal.winner and goal.sizes.any() and self.task.by in CRITERIA
        return bool(unneeded_sizes) and not self._all_sizes_are_cheap()

    def attempt(self, goal: Goal) -> Attempt:
        if self.incumbents.room(goal) <= 1 or not self.has_tree:
            return SmallSizes(self.incumbents, self.fitter, goal)
        return batched_tree(self.incumbents, self.fitter, goal, self._relaxation_pays(goal))

    def _relaxation_pays(self, goal: Goal) -> bool:
        problem = self.problem
        if problem.family.self_concordance == np.inf or problem.n > _MOST_ANCHORED:
            return False
        terms = self.incumbents.space.optional_count
        return bool(terms >= _MANY_TERMS and not goal.sizes.any())

    def _all_sizes_are_cheap(self) -> bool:
        """By a rough guess, whether they would add little to the time that the winner takes."""
        problem = self.problem
        nodes = 2 ** (self.incumbents.space.optional_count / _TERMS_PER_DOUBLING)
        return bool(nodes <= _FEW_NODES or nodes * self.fitter.seconds(problem.p) <= _MOMENT)

    def _subsets(self, goal: Goal) -> int:
        free = self.incumbents.space.optional_count
        return comb(free, min(self.incumbents.room(goal), free // 2))
