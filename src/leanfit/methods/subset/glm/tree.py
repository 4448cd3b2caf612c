"""Branch and bound for the least deviance among the admissible subsets of each size.

It serves every likelihood but least squares. An opener brings the bounds: relaxed.py while many
terms are free and else fitted.py, or singly.py for models that the compiled batches cannot fit.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from leanfit.compiled.model_space import FIXED, FREE
from leanfit.core.arrays import Floats, Ints
from leanfit.core.runtime import map_threads, slices, thread_count
from leanfit.core.tolerances import TINY
from leanfit.fitting.fitters import Fitter
from leanfit.fitting.least_squares import independent_factor
from leanfit.methods.subset.engine import Budget, now
from leanfit.methods.subset.glm.kernels.nodes import GlmNodes, TreeLimits
from leanfit.methods.subset.glm.kernels.split import PATIENCE
from leanfit.methods.subset.glm.nodes import Opened, joined, slack, take
from leanfit.methods.subset.incumbents import Goal, Incumbents

# The most nodes in a thread's batch, times their columns squared: this limits the stack's memory.
_STACK_CELLS = 1 << 19
# The most memory for nodes that wait for their turn.
_WAITING_BYTES = 1 << 25
# Nominal seconds that a batch costs in Python.
_OVERHEAD = 2e-4
# Nodes that a sample opens in each stratum, and about how much a free term multiplies a subtree.
_FEWEST_PROBES, _MOST_PROBES, _GROWTH = 4, 64, 1.2
# A sample is renewed once the search has done this many times its work.
_SAMPLE_LIFE = 8
# The relaxation does best at this share of a column's price. The winner's terms are branched on as
# if they cost so many prices more to drop, since collinear stand-ins hide their worth.
_DISCOUNT, _FAVOUR = 0.6, 1.0


class GlmTree:
    """An Attempt. It goes best first, so that the gap falls, as far as memory allows."""

    def __init__(
        self,
        incumbents: Incumbents,
        fitter: Fitter,
        goal: Goal,
        opener: Callable[[TreeLimits, GlmNodes], Opened],
        relaxed: bool = False,
    ) -> None:
        self.incumbents, self.fitter, self.goal, self.opener = incumbents, fitter, goal, opener
        problem = incumbents.problem
        self.rules, self.charges = incumbents.space.rules(), _charges(incumbents)
        # The most by which a model's size can exceed its charge.
        self.uncharged = problem.p - int(self.charges.sum())
        at_once = fitter.capacity(problem.p) * (2 if relaxed else 1)  # more Python to a batch
        self.capacity = max(1, min(at_once, _STACK_CELLS // problem.p**2))
        root = self._root(relaxed)
        # Nodes are opened from the stack. Once empty, it takes the loosest of those that wait.
        self.stack, self.waiting = [root], list[GlmNodes]()
        self.most_waiting = self.vacancies = _WAITING_BYTES // sum(part.nbytes for part in root)
        self.spent, self.random = 0.0, np.random.default_rng(0)
        self.last_sample = 0.0, 0.0, 0.0  # its estimate, its cost, and `spent` at its end

    def advance(self, budget: Budget) -> None:
        while (self.stack or self.waiting) and not budget.exhausted:
            tree = self._limits()
            if not self.stack:
                self._take_loosest(tree)
            nodes = _pop(self.stack, thread_count() * self.capacity)
            alive = np.flatnonzero(slack(nodes, tree) >= 0)
            for _, opened in self._open(tree, nodes, alive, budget):
                for members, fit in opened.models:
                    self.incumbents.offer(members, fit)
                if born := len(opened.parents):
                    (self.waiting if born <= self.vacancies else self.stack).append(opened.children)
                    self.vacancies -= born

    def lower_bounds(self) -> Floats:
        upper = self._limits().upper
        least = np.full(len(upper), np.inf)
        for nodes in self.stack + self.waiting:
            least = np.minimum(least, nodes.lower.min(axis=0))
        least[least > upper] = np.inf
        return self.fitter.lowered(_windows(least[::-1], self.uncharged, np.inf).min(axis=1)[::-1])

    def remaining_work(self, budget: Budget) -> float:
        """A sample's estimate, which stands until a new sample is affordable."""
        left, cost, spent = self.last_sample
        since, before = self.spent - spent, self.spent
        if since < _SAMPLE_LIFE * cost and budget.work < 2 * cost:
            return max(left - since, since)
        left = self._sample(budget)
        self.last_sample = left, self.spent - before, self.spent
        return left

    def _sample(self, budget: Budget) -> float:
        """Stratified sampling of the tree (Chen 1992), by the number of free terms."""
        if not self.stack + self.waiting:
            return 0.0
        tree, nodes, total = self._limits(), joined(self.stack + self.waiting), 0.0
        weights = np.where(slack(nodes, tree) >= 0, 1.0, 0.0)
        one_descent = 2 * len(self.charges) * self.fitter.seconds(self.fitter.problem.p)
        probes = np.clip(budget.work / one_descent, _FEWEST_PROBES, _MOST_PROBES)
        while weights.any():
            if now() >= budget.deadline:
                return np.inf
            free = np.count_nonzero(nodes.state == FREE, axis=1)
            fewer = free[weights > 0].max() - free
            promise = (
                2 + np.minimum(slack(nodes, tree), nodes.hope).clip(0, 1e6)
            ) ** 3 * _GROWTH ** -fewer.clip(0)
            due = self._thinned(weights * (fewer <= 1), promise, probes)
            later = self._thinned(weights * (fewer > 1), promise, 20 * probes)
            parts, shares = [take(nodes, np.flatnonzero(later))], [later[later > 0]]
            for which, opened in self._open(tree, nodes, np.flatnonzero(due), budget):
                total += float(due[which] @ (opened.seconds + _OVERHEAD / self.capacity))
                parts.append(opened.children)
                shares.append(due[which][opened.parents])
            nodes, weights = joined(parts), np.concatenate(shares)
        return float(total)

    def _thinned(self, weights: Floats, promise: Floats, count: float) -> Floats:
        """Weights with the same expectation, of which about `count` are not 0."""
        chance = np.minimum(count * weights * promise / (weights @ promise + TINY), 1.0)
        drawn = np.diff(np.floor(np.append(0, np.cumsum(chance)) + self.random.random())) > 0
        return np.divide(weights, chance, out=np.zeros(len(weights)), where=drawn)

    def _root(self, relaxed: bool) -> GlmNodes:
        incumbents = self.incumbents
        largest = incumbents.largest.fit
        position = self.fitter.position(largest if largest.deviance > 0 else None)
        rows = np.zeros((1, incumbents.problem.n if relaxed else 0), dtype=np.float32)
        return GlmNodes(
            state=np.where(incumbents.space.kept, FIXED, FREE).astype(np.int8)[None],
            position=position[None],
            lower=np.zeros((1, len(incumbents.sizes))),
            patience=np.array([PATIENCE * relaxed]),
            anchor=rows,
            damping=rows.copy(),
            stale=np.ones(1, dtype=bool),
            dual=np.zeros((1, len(position))),
            hope=np.full(1, np.inf),
        )

    def _limits(self) -> TreeLimits:
        by_size = self.fitter.raised(self.incumbents.upper_bounds(self.goal))
        upper = _windows(by_size, self.uncharged, -np.inf).max(axis=1)
        price, starts = _DISCOUNT * self._price(), self.fitter.problem.terms.starts
        favour = np.where(self.incumbents.best[0].members, _FAVOUR * price, 0.0)
        known = np.array([model.members for model in self.incumbents.of_size.values()])
        return TreeLimits(starts, self.charges, self.rules, upper, price, favour, known)

    def _price(self) -> float:
        """The criterion's charge near the winner or, if it allows one size, a column's gain."""
        incumbents = self.incumbents
        near = slice(max(incumbents.best[0].size - 1, 0), incumbents.best[0].size + 2)
        for values in (incumbents.shift[near], -incumbents.deviance[near]):
            if len(known := values[np.isfinite(values)]) > 1:
                return max(float(np.diff(known).mean()), TINY)
        return self.fitter.problem.family.deviance_unit

    def _take_loosest(self, tree: TreeLimits) -> None:
        nodes = joined(self.waiting)
        order = np.argsort(slack(nodes, tree), kind="stable")
        left = max(0, len(order) - max(len(order) // 4, thread_count() * self.capacity))
        self.stack = [take(nodes, order[left:])]
        self.waiting = [take(nodes, order[:left])] if left else []
        self.vacancies = self.most_waiting - len(order)

    def _open(
        self, tree: TreeLimits, nodes: GlmNodes, which: Ints, budget: Budget
    ) -> list[tuple[Ints, Opened]]:
        """Open these of the nodes, in parts that are each of one kind."""
        jobs, worthy = [], self.fitter.is_thread_worthy(len(which), self.fitter.problem.p)
        for kind in (which[nodes.patience[which] > 0], which[nodes.patience[which] == 0]):
            cuts = slices(len(kind), thread_count() if worthy else 1)
            jobs += [kind[cut] for cut in cuts if len(kind)]
        open_part, parts = partial(self.opener, tree), [take(nodes, job) for job in jobs]
        results = map_threads(open_part, parts) if worthy else list(map(open_part, parts))
        work = sum(float(opened.seconds.sum()) + _OVERHEAD for opened in results)
        budget.spend(work)
        self.spent += work
        return list(zip(jobs, results, strict=True))


def _charges(incumbents: Incumbents) -> Ints:
    """What each term adds, at the least, to the size of a model that has no redundant term.

    The columns of one basis are independent in any model, and a term that could leave adds one.
    """
    problem, space = incumbents.problem, incumbents.space
    owner, everything = problem.terms.owner, np.ones(len(problem.terms), dtype=bool)
    droppable = space.droppable(everything)
    if np.count_nonzero(droppable) + incumbents.min_size == problem.p:
        return problem.terms.widths
    basis = independent_factor(problem, np.argsort(space.optional[owner], kind="stable"))[0]
    return np.maximum(np.bincount(owner[basis], minlength=len(everything)), droppable)


def _windows(values: Floats, more: int, padding: float) -> Floats:
    """Each value in a row with the next `more`."""
    places = np.arange(len(values))[:, None] + np.arange(more + 1)
    return np.append(values, np.full(more, padding))[places]


def _pop(stack: list[GlmNodes], wanted: int) -> GlmNodes:
    parts = []
    while stack and wanted > 0:
        top = stack.pop()
        if len(top.state) > wanted:
            stack.append(GlmNodes._make(part[:-wanted] for part in top))
            top = GlmNodes._make(part[-wanted:] for part in top)
        parts.append(top)
        wanted -= len(top.state)
    return joined(parts)
