"""A walk among local optima, for a better winner where no proof is in reach.

Each step bans a few of the present model's terms, as in tabu search (Glover 1989), and moves to
the best model that the swap search then finds, even if that is worse. The next step lifts the ban.
"""

import numpy as np

from leanfit.core.arrays import Bools
from leanfit.core.runtime import map_threads
from leanfit.fitting.batch import THREAD_SECONDS
from leanfit.fitting.kernels.newton import ABOVE, OPEN
from leanfit.methods.subset.engine import Budget
from leanfit.methods.subset.incumbents import Incumbent
from leanfit.methods.subset.swaps.glm import GlmSwaps

# The walk ends after this many steps with no better winner, and returns to it every so many.
_FRUITLESS, _EXCURSION = 240, 24
# Where steps are dear enough for threads, so many walks go side by side.
_WALKS = 2


class TabuWalk:
    """Each call of `search` goes on from the last."""

    def __init__(self, swaps: GlmSwaps, seed: int) -> None:
        self.swaps, self.random = swaps, np.random.default_rng(seed)
        self.fruitless = 0

    def search(self, budget: Budget) -> None:
        incumbents = self.swaps.incumbents
        dear = self.swaps.fitter.seconds(incumbents.problem.p) > THREAD_SECONDS
        models = [incumbents.best[0]] * (_WALKS if dear else 1)
        while self.fruitless * len(models) < _FRUITLESS and not budget.exhausted:
            winner = incumbents.best[0]
            if self.fruitless % _EXCURSION == 0:
                models = [winner] * len(models)
            # A budget for each, as threads that shared one could lose some of its count.
            jobs = [(m, self._ban(m.members), Budget(budget.work, budget.deadline)) for m in models]
            models = map_threads(lambda job: self._step(*job), jobs)
            budget.spend(sum(budget.work - own.work for *_, own in jobs))
            for model in models:
                incumbents.offer(model.members, model.fit)
            self.fruitless = self.fruitless + 1 if incumbents.best[0] is winner else 0

    def _ban(self, members: Bools) -> Bools:
        """Nothing on every third step. Else up to half of the terms, and all that require them."""
        space, left = self.swaps.incumbents.space, members.copy()
        for _ in range(self.random.integers(1, left.sum() // 2 + 2) if self.fruitless % 3 else 0):
            if (droppable := np.flatnonzero(space.droppable(left))).size:
                left[self.random.choice(droppable)] = False
        return space.with_requiring(members & ~left)

    def _step(self, model: Incumbent, banned: Bools, budget: Budget) -> Incumbent:
        incumbents, fitter = self.swaps.incumbents, self.swaps.fitter
        proposals = self.swaps.around(model, banned, budget)
        columns = [incumbents.problem.terms.columns(members) for members in proposals]
        if not proposals:
            return model
        batch = fitter.batch_of(columns, [model.fit] * len(columns))
        steps = fitter.settle(batch, fitter.data.least_deviance)
        sizes = np.minimum(list(map(len, columns)), incumbents.max_size)
        ranks = incumbents.slope[sizes] * batch.deviance + incumbents.shift[sizes]
        best = int(ranks.argmin())
        batch.status[:] = np.where(np.arange(len(ranks)) == best, OPEN, ABOVE)
        fitter.settle(batch, fitter.tolerance)
        fit = fitter.fit_of(batch, best)
        careful = fitter.careful_seconds * batch.aliased[best].any()
        budget.spend(float((steps + 2) @ fitter.seconds(batch.width) + careful))
        return Incumbent(proposals[best], fit, float(ranks[best]))
