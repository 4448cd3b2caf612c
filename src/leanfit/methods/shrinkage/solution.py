"""What ridge, the lasso and the elastic net return."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.core.criteria import CRITERIA
from leanfit.core.path import Path
from leanfit.core.problem import Problem
from leanfit.core.task import Task
from leanfit.fitting.scoring import Scorer
from leanfit.methods.keywords import PenaltyKeywords
from leanfit.methods.solution import Solution

_MOST_EXTENSIONS = 2


@dataclass(frozen=True, eq=False, kw_only=True)
class PenaltySolution(Solution):
    """A relaxed path has several rows for each of the `penalties`."""

    penalties: Floats
    keywords: PenaltyKeywords
    method: Callable[[Problem, PenaltyKeywords, Task], "PenaltySolution"]
    # Whether the last fit all but interpolates, so that no smaller penalty is of use.
    saturated: bool = False
    # Whether some degrees of freedom are approximate.
    rough_df: bool = False
    press: Callable[[], Floats] | None = None

    def in_fold(self, problem: Problem, task: Task) -> Solution:
        keywords = replace(self.keywords, penalty=self.penalties, described=False)
        return self.method(problem, keywords, task)

    def matching_rows(self, fold: Path) -> Ints:
        return np.arange(len(fold))

    def complexity(self) -> Ints:
        return np.arange(len(self.path))

    def rows_of_size(self, size: int) -> Ints:
        """Several terms may enter at one step, so a path need not pass through every size."""
        return np.flatnonzero(self.path.size <= size)[-1:]

    def closed_form_press(self) -> Floats | None:
        return self.press() if self.press else None

    def revised(self, scorer: Scorer, task: Task) -> "PenaltySolution | None":
        """The same fits, with a trace of their own for those that this criterion might choose."""
        if not self.rough_df or task.by not in CRITERIA:
            return None
        df = self.method(scorer.problem, self.keywords, task).path.df
        return replace(self, path=replace(self.path, df=df))

    def extended(self, row: int, problem: Problem, task: Task) -> "PenaltySolution | None":
        keywords = self.keywords
        may_grow = keywords.penalty is None and keywords.extensions < _MOST_EXTENSIONS
        if self.saturated or not may_grow or self.details["penalty"][row] > self.penalties[-1]:
            return None
        return self.method(problem, replace(keywords, extensions=keywords.extensions + 1), task)
