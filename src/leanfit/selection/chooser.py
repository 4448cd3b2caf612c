"""Chooses a row of a measured path, by what the user named or the data call for."""

from dataclasses import dataclass

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.core.errors import LeanfitError
from leanfit.core.lazy import lazy
from leanfit.core.path import Path
from leanfit.core.problem import Problem
from leanfit.core.task import CROSS_VALIDATED
from leanfit.core.tolerances import TIED
from leanfit.design.dataset import Dataset
from leanfit.fitting.scoring import Scorer, first_best
from leanfit.methods.keywords import MethodKeywords
from leanfit.methods.solution import Solution
from leanfit.methods.table import Method
from leanfit.selection.cross_validation import Validation, standard_error
from leanfit.selection.defaults import BY_GROUPS, Default, default_criterion, named_size_limit
from leanfit.selection.dispersion import Dispersion, estimate_dispersion, with_dispersion
from leanfit.selection.keywords import ChoiceKeywords


@dataclass(frozen=True, eq=False)
class Outcome:
    """A method's solution, with all that has been measured along its path."""

    method: Method
    keywords: MethodKeywords
    solution: Solution
    # The `by` that the method ran under.
    steered_by: str
    validation: Validation | None = None
    press: Floats | None = None

    @property
    def path(self) -> Path:
        return self.solution.path


class Chooser:
    def __init__(self, dataset: Dataset, choice: ChoiceKeywords, exact_size: bool) -> None:
        """Unless `exact_size`, a path that lacks the named size gives its largest smaller model."""
        self.dataset, self.choice, self.exact_size = dataset, choice, exact_size

    @property
    def problem(self) -> Problem:
        return self.dataset.problem

    @property
    def dispersion(self) -> float:
        return self._dispersion.value

    @lazy
    def _dispersion(self) -> Dispersion:
        """Estimated on first use, which spares the methods that need none a fit."""
        given = self.choice.dispersion
        return estimate_dispersion(self.problem) if given is None else Dispersion(given)

    @lazy
    def scorer(self) -> Scorer:
        """Its problem has the dispersion."""
        return Scorer(with_dispersion(self.problem, self.dispersion), self.choice.sigma2)

    def default(self, method: Method, keywords: MethodKeywords) -> Default:
        """What chooses for this method if the user does not say."""
        if keywords.needs_folds:
            return Default("cv")
        if self.choice.size is not None:
            return Default(self.scorer.guide("") if method.searches else "bic")
        if not method.searches:
            return Default("bic" if method.unpenalised else "cv")
        return BY_GROUPS if self._grouped and not keywords.needs_criterion else self._criterion

    def choose(self, outcome: Outcome, by: str, rule: str = "min") -> int:
        """The row that `by` picks. Ties go to the simpler model, then to the earlier row."""
        rows = self._eligible_rows(outcome)
        if len(rows) == 1:
            return int(rows[0])
        if by == "pvalue" and (row := outcome.solution.own_choice()) is not None:
            return row
        scores = np.full(len(outcome.path), np.inf)
        scores[rows] = self.scores(outcome, by)[rows]
        best = int(rows[first_best(scores[rows])])
        if rule == "min":
            return best
        assert outcome.validation is not None
        size, complexity = outcome.path.size, outcome.solution.complexity()
        margin = np.nan_to_num(standard_error(outcome.validation.losses(by))[best])
        limit = scores[best] * (1 + TIED) + margin
        near = (scores <= limit) & (size <= size[best])
        return first_best(np.where(near & (complexity == complexity[near].min()), scores, np.inf))

    def scores(self, outcome: Outcome, by: str) -> Floats:
        """Positive numbers that order the rows as `by` does, smaller being better."""
        path = outcome.path
        if by in CROSS_VALIDATED:
            assert outcome.validation is not None
            least = self._perfect / self.problem.weight if by == "cv" else TIED
            scores = np.maximum(outcome.validation.losses(by).mean(axis=0), least)
        elif by == "press":
            assert outcome.press is not None
            scores = np.maximum(outcome.press, self._perfect)
        else:
            trusted = outcome.keywords.trusted_size
            scores = self.scorer.trusting(trusted).ranks(by, path.deviance, path.size, path.df)
            if trusted is not None and self._largest_size is not None:
                scores[path.size > self._largest_size] = np.inf
        return np.where(np.isnan(scores), np.inf, scores)

    @lazy
    def _criterion(self) -> Default:
        return default_criterion(self.scorer.problem, self._dispersion.uneven)

    @lazy
    def _largest_size(self) -> int | None:
        return named_size_limit(self.problem)

    @lazy
    def _perfect(self) -> float:
        return Scorer(self.problem).perfect

    @lazy
    def _grouped(self) -> bool:
        """Whether rows share groups, and there are several to hold out."""
        if not self.problem.rows.group_count:
            return False
        return 1 < int(np.count_nonzero(self.problem.rows.group_totals()[0])) < self.problem.n

    def _eligible_rows(self, outcome: Outcome) -> Ints:
        size, sizes = self.choice.size, outcome.path.size
        if size is None or outcome.method.single:
            return np.arange(len(sizes))
        if not self.exact_size:
            size = int(sizes[sizes <= size].max(initial=sizes.min()))
        if not len(rows := outcome.solution.rows_of_size(size)):
            nearest = [*np.sort(sizes[sizes < size])[-1:], *np.sort(sizes[sizes > size])[:1]]
            raise LeanfitError(
                f"No model on the {outcome.method.name} path has size {size}. "
                + "The rules may allow none. " * bool(outcome.keywords.rules)
                + f"{outcome.solution.why_lacking(size)} "
                f"Try {' or '.join(f'size={each}' for each in nearest)}, or leave size out."
            )
        return rows

    def _limited(self, method: Method, keywords: MethodKeywords, by: str) -> MethodKeywords:
        if self.choice.size is not None:
            return keywords.reaching(self.choice.size)
        if not method.searches:
            return keywords
        default = self.default(method, keywords) if self.choice.by is None else None
        if default is None or by != default.by or default.trusted_size is None:
            return keywords.limited_to(self._largest_size)
        last = min(size or self.problem.p for size in (default.last_size, self._largest_size))
        return keywords.limited_to(last, default.trusted_size)
