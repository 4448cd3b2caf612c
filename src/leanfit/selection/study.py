"""Runs methods on one dataset with one set of folds, and measures their paths."""

import time
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

from leanfit.core.arrays import Floats
from leanfit.core.criteria import CRITERIA
from leanfit.core.errors import LeanfitError
from leanfit.core.task import CROSS_VALIDATED, Task
from leanfit.design.dataset import Dataset
from leanfit.methods.keywords import MethodKeywords
from leanfit.methods.solution import Solution
from leanfit.methods.table import Method
from leanfit.selection.chooser import Chooser, Outcome
from leanfit.selection.cross_validation import cross_validate
from leanfit.selection.dispersion import with_dispersion
from leanfit.selection.folds import draw_folds
from leanfit.selection.keywords import DEFAULT_FOLDS, ChoiceKeywords
from leanfit.selection.press import press
from leanfit.selection.refusals import check_dispersion, check_measure, check_method, check_rule
from leanfit.selection.shape import with_shape
from leanfit.selection.split import Split


class Study(Chooser):
    def __init__(
        self,
        dataset: Dataset,
        choice: ChoiceKeywords,
        default_folds: Any = DEFAULT_FOLDS,
        exact_size: bool = True,
    ) -> None:
        """`default_folds` serve only if they are needed: a number of them, or any form of `cv`."""
        super().__init__(with_shape(dataset, choice), choice, exact_size)
        self.default_folds = default_folds
        self.split: Split | None = None
        check_dispersion(self.problem.family, choice.dispersion)
        if choice.cv is not None:
            self._use_folds()

    def run(self, method: Method, keywords: MethodKeywords, by: str, rule: str = "min") -> Outcome:
        """Run the method, and go on for as long as it would extend its path past the best row."""
        method = method.under(keywords)
        self._check(method, keywords, by, rule)
        keywords = self._limited(method, keywords, by)
        task, start = self.task(by), time.perf_counter()
        problem = self._dataset_for(method).problem
        solution: Solution | None = method.run(problem, keywords, task)
        while solution is not None:
            outcome = Outcome(method, keywords, solution, by)
            outcome = self._measured(outcome, by, time.perf_counter() - start)
            if method.unpenalised:
                break  # its path is whole
            start = time.perf_counter()
            solution = solution.extended(self.choose(outcome, by), problem, task)
        return outcome

    def revised(self, outcome: Outcome, by: str, rule: str) -> Outcome:
        """The outcome with whatever a choice by `by` newly needs."""
        method, keywords = outcome.method, outcome.keywords
        self._check(method, keywords, by, rule)
        if by == outcome.steered_by:
            return outcome
        if by == "pvalue":
            raise LeanfitError("P-values steer the search itself. Call stepwise with by='pvalue'.")
        limited = self._limited(method, keywords, by)
        other_sizes = (
            limited.size_limit != keywords.size_limit
            or limited.trusted_size != keywords.trusted_size
        )
        if other_sizes or by not in CRITERIA:
            self.dataset.check_unchanged()
        if other_sizes:
            return self.run(method, keywords, by, rule)
        if (solution := outcome.solution.revised(self.scorer, self.task(by))) is not None:
            self.dataset.check_unchanged()
            same_fits = solution.path.coef is outcome.path.coef
            measures = (outcome.validation, outcome.press) if same_fits else ()
            outcome = Outcome(method, keywords, solution, by, *measures)
        return self._measured(outcome, by)

    def fold_task(self, outcome: Outcome, runs: int) -> Task:
        choice, by = self.choice, _as_steering(outcome.steered_by)
        return Task(by, choice.sigma2, choice.seed, runs, None, choice.size)

    def _dataset_for(self, method: Method) -> Dataset:
        """Searches and Firth's estimates depend on the dispersion, which folds then share."""
        if not method.unpenalised or self.problem.family.dispersion in (None, self.dispersion):
            return self.dataset
        return replace(self.dataset, problem=with_dispersion(self.problem, self.dispersion))

    def _check(self, method: Method, keywords: MethodKeywords, by: str, rule: str) -> None:
        check_method(self.problem, method, self.choice.size)
        keywords.check_chooser(by, method.name)
        if by in CRITERIA:
            self.scorer.check(by)
        check_measure(self.problem.family, by)
        check_rule(rule, by, self.split)

    def _use_folds(self) -> Split:
        if self.split is None:
            cv, count = self.choice.cv, DEFAULT_FOLDS
            if isinstance(self.default_folds, Integral):
                count = int(self.default_folds)
            elif cv is None:
                cv = self.default_folds
            folds = draw_folds(cv, self.dataset, self.choice.seed, count)
            self.split = Split(self.problem.rows, folds)
            if self.split.whole is not self.problem.rows:
                self.dataset = replace(self.dataset, problem=self.problem.on(self.split.whole))
        return self.split

    def _validates(self, by: str) -> bool:
        return by in CROSS_VALIDATED or self.choice.cv is not None

    def task(self, by: str) -> Task:
        runs = 1 + len(self._use_folds().folds) if self._validates(by) else 1
        choice = self.choice
        return Task(
            _as_steering(by), choice.sigma2, choice.seed, runs, choice.executor, choice.size
        )

    def _measured(self, outcome: Outcome, by: str, seconds: float = 0) -> Outcome:
        if by == "press" and outcome.press is None:
            outcome = replace(outcome, press=self._press(outcome))
        if outcome.validation is None and self._validates(by):
            task = self.fold_task(outcome, self.task(by).runs)
            fit = partial(outcome.solution.in_fold, task=task)
            dataset, limit = self._dataset_for(outcome.method), outcome.keywords.seconds_allowed
            validation = cross_validate(
                dataset, self._use_folds(), outcome.solution, fit, seconds, limit
            )
            outcome = replace(outcome, validation=validation)
        return outcome

    def _press(self, outcome: Outcome) -> Floats:
        if outcome.method.unpenalised:
            return press(self.dataset, outcome.path)
        if (values := outcome.solution.closed_form_press()) is None:
            raise LeanfitError(
                f"by='press' has no closed form for this {outcome.method.name} path. "
                "Use by='cv' with cv='loo'."
            )
        return values


def _as_steering(by: str) -> str:
    """To a method, all measures in folds are alike."""
    return "cv" if by in CROSS_VALIDATED else by
