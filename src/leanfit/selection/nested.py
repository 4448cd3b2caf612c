"""Outer folds: rows that take no part in choosing or tuning the model that predicts them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from leanfit.compiled.tiers import repeats
from leanfit.core.errors import LeanfitError
from leanfit.core.folds import Fold
from leanfit.core.path import Path
from leanfit.core.rows import Rows
from leanfit.core.runtime import setting
from leanfit.design.dataset import Dataset
from leanfit.design.levels import with_unseen_levels
from leanfit.fitting.variances import is_summarised
from leanfit.selection.folds import draw_folds
from leanfit.selection.keywords import DEFAULT_FOLDS, ChoiceKeywords
from leanfit.selection.repeat import Result, repeat
from leanfit.selection.split import Split
from leanfit.selection.study import Study

# Takes a study of a fold's training rows, and the rows that it holds out.
Job = Callable[[Study, Rows], Result]


class OuterFolds:
    """`outer` and `inner` are any form of `cv`. Inner folds are drawn only if they are needed."""

    def __init__(
        self,
        dataset: Dataset,
        choice: ChoiceKeywords,
        outer: Any,
        inner: Any,
        exact_size: bool = True,
    ) -> None:
        self.dataset, self.inner, self.exact_size = dataset, inner, exact_size
        self.choice = replace(choice, cv=None, executor=None)
        self.folds = draw_folds(outer, dataset, choice.seed)
        self.split = Split(dataset.problem.rows, self.folds)

    def map(
        self, job: Job[Result], executor: Any, label: str, some: slice = slice(None)
    ) -> list[Result]:
        numbers: Sequence[int] = range(len(self.folds))[some]
        self.split.rows.summarise_folds(self.folds)
        if self._shares and self.split.partitions:
            _ = self.split.part_moments  # once, and not by each thread
        return repeat(partial(self._run, job), numbers, self.dataset.problem, executor, label)

    @property
    def _shares(self) -> bool:
        """Least squares needs only the summary of all rows less that of the fold."""
        problem = self.dataset.problem
        return problem.family.quadratic and not problem.rows.sparse and is_summarised(problem)

    def _run(self, job: Job[Result], number: int) -> Result:
        fold, problem = self.folds[number], self.dataset.problem
        view = self.split.training(number) if self._shares else None
        training = self.dataset.take(fold.training_rows(problem.n), view)
        try:
            inner = _within(self.inner, training, fold)
            study = Study(training, self.choice, inner, self.exact_size)
            with setting(repeats, len(self.folds) / (number + 1)):
                return job(study, self.split.held_out(number))
        except LeanfitError as error:
            raise LeanfitError(f"In the training rows of outer {fold.name}: {error}") from None


def laid_out(cv: Any) -> bool:
    """Whether the user said which rows may predict which, so that all other folds must agree."""
    return cv is not None and not np.isscalar(cv)


def predictor(study: Study, path: Path, row: int) -> Path:
    """That row's model alone, ready for rows with levels that the study's rows lack."""
    return with_unseen_levels(path.take([row]), study.dataset.layouts, study.problem.rows)


def _within(scheme: Any, training: Dataset, fold: Fold) -> Any:
    """The scheme, unless it lists folds of which too few lie among these training rows."""
    if not laid_out(scheme):
        return scheme
    try:
        return draw_folds(scheme, training, 0)
    except LeanfitError:
        if fold.train is None or fold.train.max() > fold.test.min():
            return DEFAULT_FOLDS
    from sklearn.model_selection import TimeSeriesSplit

    return TimeSeriesSplit(2)
