"""Scores subsets by the fastest means that gives scikit-learn's answer."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.mlxtend.linear import LinearFolds
from leanfit.mlxtend.logistic import LogisticFolds
from leanfit.mlxtend.refitting import Refitter

# Scores on the fast path that differ by less than this share of their own size and a poor
# model's could come out in either order in scikit-learn.
_CLOSE = 1e-10
# After a perfect fit nearly all subsets tie, and refitting them all would gain nothing.
_MOST_TIES = 128


@dataclass(frozen=True, eq=False)
class Judge:
    """Subsets that tie in exact arithmetic, as with a constant or repeated column, are ordered in
    mlxtend by scikit-learn's rounding. To choose as it does, a search has close rivals refitted."""

    refitter: Refitter
    fast: LinearFolds | LogisticFolds | None

    def scores(self, chosen: Bools) -> Iterator[Floats]:
        """Blocks of subsets by folds, in order, each as soon as it is known."""
        if self.fast is None:
            yield from (scores[None] for scores in self.refitter.each(chosen))
            return
        start = 0
        for block in self.fast.scores(chosen):
            done = 0
            if np.isnan(block).any():
                unsure = np.flatnonzero(np.isnan(block).any(axis=1))
                refits = self.refitter.each(chosen[start + unsure])
                for row, scores in zip(unsure, refits, strict=True):
                    block[row] = scores
                    yield block[done : row + 1]
                    done = int(row) + 1
            if done < len(block):
                yield block[done:]
            start += len(block)

    def close(self, scores: Any, rival: np.floating) -> Any:
        """Whether the fast path is too coarse to order these scores against the rival's."""
        if self.fast is None or self.fast.exact or not np.isfinite(rival):
            return np.zeros(np.shape(scores), dtype=bool)
        return abs(scores - rival) <= _CLOSE * (abs(rival) + self.fast.unit)

    def tied_for_best(self, averages: Floats) -> Ints:
        """The subsets to refit before the best is named: none if it stands alone."""
        tied = np.flatnonzero(self.close(averages, np.fmax.reduce(averages)))
        return tied[: _MOST_TIES if len(tied) > 1 else 0]
