"""Which move a walk makes next, and when it ends.

Under every rule a lower deviance makes a move more attractive. So a move that wins with its exact
deviance, against lower bounds for the others, is the true winner.
"""

from typing import Protocol

import numpy as np
from scipy import special

from leanfit.core.arrays import Floats, Ints
from leanfit.core.tolerances import TIED
from leanfit.fitting.scoring import Scorer
from leanfit.methods.stepwise.model import Model, Moves


class Rule(Protocol):
    def best(self, model: Model, moves: Moves, forced: bool) -> int | None:
        """The position of the move to make, or None to end here, unless a move is `forced`."""

    def test(self, model: Model, moves: Moves, position: int) -> tuple[float, ...]:
        """The statistic and the p-value of a move, if the rule has them."""


class CriterionRule:
    """Move to the best model by a criterion; with `stop`, only if it beats the present one."""

    def __init__(self, scorer: Scorer, criterion: str, stop: bool) -> None:
        sizes = np.arange(scorer.problem.p + 1)
        self.slope, self.shift = scorer.ranking_lines(criterion, sizes)
        self.perfect, self.stop = scorer.perfect, stop

    def best(self, model: Model, moves: Moves, forced: bool) -> int | None:
        deviance = np.maximum(moves.deviance, self.perfect)
        ranks = self.slope[moves.size] * deviance + self.shift[moves.size]
        lowest = ranks[ranks.argmin()]
        # At sizes that the criterion cannot judge, the deviance still shows the way.
        position = _preferred(model, moves, ranks if lowest < np.inf else deviance)
        if forced or not self.stop:
            return position
        here = self.slope[model.size] * max(model.deviance, self.perfect) + self.shift[model.size]
        # A tie goes to the smaller model.
        margin = TIED if moves.size[position] < model.size else -TIED
        return position if lowest <= here * (1 + margin) else None

    def test(self, model: Model, moves: Moves, position: int) -> tuple[float, ...]:
        return ()


class SignificanceRule:
    """Drop the least significant term if it fails `remove`, or else add the most significant
    one if it passes `enter`."""

    def __init__(self, scorer: Scorer, enter: float, remove: float) -> None:
        self.problem, self.perfect = scorer.problem, scorer.perfect
        self.enter, self.remove = enter, remove

    def best(self, model: Model, moves: Moves, forced: bool) -> int | None:
        statistic, p_value = self._tests(model, moves)
        # The statistic decides between p-values that round to 0 or to 1.
        order = np.lexsort((-statistic, p_value))
        dropping = moves.size[order] < model.size
        drops, adds = order[dropping], order[~dropping]
        if len(drops) and (forced or p_value[drops[-1]] > self.remove):
            size = moves.size[drops[-1]]
        elif len(adds) and p_value[adds[0]] < self.enter:
            size = moves.size[adds[0]]
        else:
            return None
        deviance = np.maximum(moves.deviance, self.perfect)
        return _preferred(model, moves, np.where(moves.size == size, deviance, np.inf))

    def test(self, model: Model, moves: Moves, position: int) -> tuple[float, ...]:
        return tuple(float(values[position]) for values in self._tests(model, moves))

    def _tests(self, model: Model, moves: Moves) -> tuple[Floats, Floats]:
        """Partial F tests for least squares, and likelihood-ratio tests otherwise."""
        here, there = max(model.deviance, self.perfect), np.maximum(moves.deviance, self.perfect)
        added = moves.size - model.size
        df, change = np.abs(added), np.maximum(np.sign(added) * (here - there), 0)
        if not self.problem.family.least_squares:
            return change, special.chdtrc(df, change)
        spare = self.problem.n - self.problem.intercept - np.maximum(moves.size, model.size)
        statistic = change / df / (np.minimum(here, there) / spare)
        return statistic, special.fdtrc(df, spare, statistic)


def _preferred(model: Model, moves: Moves, ranks: Floats) -> int:
    """The lowest rank. Ties go to the smaller model, then to the one with the earlier columns."""
    tied: Ints = (ranks <= ranks[ranks.argmin()] * (1 + TIED)).nonzero()[0]
    if len(tied) == 1:
        return tied.item()
    size = moves.size[tied].min()
    tied = tied[moves.size[tied] == size]
    return tied.item(-1 if size < model.size else 0)
