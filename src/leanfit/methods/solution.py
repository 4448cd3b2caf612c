"""What a method returns: its path, and its own policy for judging that path."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.core.path import Path
from leanfit.core.problem import Problem
from leanfit.core.task import Task
from leanfit.fitting.scoring import Scorer


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution(ABC):
    """Each method has a subclass, which adds what only that method finds."""

    path: Path
    # Further columns of the path's table, such as penalty, proven and x_variance.
    details: Mapping[str, Any] = field(default_factory=dict)
    # Sentences for the summary.
    notes: tuple[str, ...] = ()

    @property
    def proven(self) -> bool:
        """False if an exact search left any row unproven."""
        return True

    @abstractmethod
    def in_fold(self, problem: Problem, task: Task) -> "Solution":
        """The same method on a fold's rows. Only the coefficients and sizes will be read."""

    def matching_rows(self, fold: Path) -> Ints:
        """The row of a fold's path that stands for each row of this one."""
        return np.maximum(np.searchsorted(fold.size, self.path.size, side="right") - 1, 0)

    def complexity(self) -> Ints:
        """The order in which the one-standard-error rule prefers the rows."""
        return self.path.size

    def rows_of_size(self, size: int) -> Ints:
        """The rows that may be chosen when the user names a size."""
        return np.flatnonzero(self.path.size == size)

    def why_lacking(self, size: int) -> str:
        """A sentence on why there is no row of this size."""
        return (
            "Size counts the coefficients of factors and kept terms too, and stays within max_size."
        )

    def own_choice(self) -> int | None:
        """The row that the method's own rule ended on, if one steered it."""
        return None

    def closed_form_press(self) -> Floats | None:
        """PRESS of each row, where that is not the least-squares formula on the row's terms."""
        return None

    def extended(self, row: int, problem: Problem, task: Task) -> Self | None:
        """A longer path, if better models may lie beyond this chosen row."""
        return None

    def revised(self, scorer: Scorer, task: Task) -> Self | None:
        """A new solution, if this one cannot answer for `task.by`."""
        return None
