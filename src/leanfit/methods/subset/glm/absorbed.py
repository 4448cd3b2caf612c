"""Best subset for a generalised linear model with an absorbed factor.

The compiled batches cannot fit one, so its tree knows only that dropping terms cannot lower the
deviance.
"""

from functools import partial
from typing import Any

import numpy as np

from leanfit.core.arrays import Bools
from leanfit.core.tolerances import PROVEN
from leanfit.fitting.batch import BatchFitter
from leanfit.fitting.firth import finite_fit
from leanfit.fitting.fit import Fit
from leanfit.fitting.least_squares import fit_least_squares
from leanfit.fitting.models import fit_model
from leanfit.fitting.neighbours import Forecast
from leanfit.methods.subset.engine import Attempt, Budget
from leanfit.methods.subset.glm.singly import Examined, Node, open_singly
from leanfit.methods.subset.glm.tree import GlmTree
from leanfit.methods.subset.incumbents import Goal, Incumbents

# Nominal seconds of a fit: for each row, and for each of its cells.
_ROW, _CELL = 4e-7, 4e-8
# With more optional terms than this, all sizes are not worth proving unasked.
_FEW_TERMS = 8
_DEAR = 30


class _AbsorbingFitter(BatchFitter):
    def seconds(self, width: Any) -> Any:
        return self.problem.n * (_ROW + _CELL * width / 2)

    def capacity(self, width: int) -> int:
        return 1


class AbsorbedEngine:
    def __init__(self, incumbents: Incumbents) -> None:
        self.incumbents, self.problem = incumbents, incumbents.problem
        self.fitter, self.fits = _AbsorbingFitter(self.problem), dict[bytes, Fit]()
        terms, everything = self.problem.terms, np.arange(len(self.problem.terms))
        # Least squares tells well enough which terms matter. The absorbed factor goes first.
        fits = [fit_least_squares(self.problem, terms.columns(everything != t)) for t in everything]
        self.losses = np.array([fit.deviance for fit in fits])
        self.losses[terms.widths.argmax()] = np.inf
        order = np.argsort(-self.losses, kind="stable")
        first, later = np.split(order[incumbents.space.optional[order]], [1])
        # Terms of many columns make every later fit dear, so seeds take them last.
        self.order = np.append(first, later[np.argsort(terms.widths[later] > _DEAR, kind="stable")])

    def seed(self, budget: Budget) -> None:
        """Add terms in their order, with the first and without it."""
        space = self.incumbents.space
        models = np.array([space.kept, space.kept])
        for place, term in enumerate(self.order):
            models[: 1 + (place > 0), term] = True
            for members in map(space.with_required, models):
                if budget.exhausted and len(self.incumbents.of_size) > 1:
                    return
                fit, seconds = self._fitted(members)
                self.incumbents.offer(members, fit)
                budget.spend(seconds)

    def improve(self, budget: Budget) -> None:
        self.seed(budget)

    def hopeless(self, goal: Goal) -> bool:
        return bool(goal.winner and goal.sizes.any()) and len(self.order) > _FEW_TERMS

    def attempt(self, goal: Goal) -> Attempt:
        return GlmTree(self.incumbents, self.fitter, goal, partial(open_singly, self._examine))

    def _examine(self, node: Node) -> Examined:
        fit, seconds = self._fitted(node.members)
        lower = np.full(len(node.free), fit.deviance * (1 - PROVEN))
        return Examined(seconds, fit, Forecast(lower, self.losses[node.free]))

    def _fitted(self, members: Bools) -> tuple[Fit, float]:
        """The model's fit, and the nominal seconds that it took."""
        if (key := members.tobytes()) in self.fits:
            return self.fits[key], 0.0
        fit = fit_model(self.problem, columns := self.problem.terms.columns(members))
        best = self.incumbents.of_size.get(len(fit.columns))
        if fit.full and (best is None or fit.deviance < best.fit.deviance):
            # Some level is nearly always separated. Firth's estimates must fit in the time too.
            full = finite_fit(self.problem.full, fit.full)
            fit = fit._replace(full=full._replace(diverges=False))
        self.fits[key] = fit
        return fit, self.fitter.seconds(len(columns))
