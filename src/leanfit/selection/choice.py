"""A row chosen from a path: what notes, tables and records are made from."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from leanfit.compiled.clock import running_seconds
from leanfit.core.arrays import Bools, Floats
from leanfit.core.criteria import CRITERIA
from leanfit.core.errors import LeanfitError
from leanfit.core.joint import JointLikelihood
from leanfit.core.lazy import lazy
from leanfit.core.negative_binomial import NegativeBinomial
from leanfit.core.path import Path, linear_predictors
from leanfit.core.progress import showing_progress
from leanfit.core.runtime import using_threads
from leanfit.core.task import CROSS_VALIDATED
from leanfit.design.survival import SurvivalResponse
from leanfit.methods.keywords import MethodKeywords
from leanfit.methods.table import Method
from leanfit.model.baseline import baseline_of
from leanfit.model.model import Model
from leanfit.selection import tables
from leanfit.selection.chooser import Outcome
from leanfit.selection.study import Study


class Procedure(NamedTuple):
    """What was asked for, before the data settled any default. It can be run on other rows."""

    method: Method
    keywords: MethodKeywords
    # Empty where the study decides.
    by: str
    rule: str
    # The arguments of each later `choose`.
    revisions: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Choice:
    """The facts of a `Selection`, which adds what a user does with them."""

    study: Study
    outcome: Outcome
    by: str
    rule: str
    # The chosen row of `path`.
    chosen: int
    procedure: Procedure
    # How long the procedure took.
    seconds: float
    # Whether the user named that row, through `at`.
    named_row: bool = False

    @classmethod
    def of(
        cls, study: Study, method: Method, keywords: MethodKeywords, by: str = "", rule: str = ""
    ) -> Self:
        """Run a method. `by` and `rule` override the study's."""
        procedure, start = Procedure(method, keywords, by, rule), running_seconds()
        by = by or study.choice.by or study.default(method, keywords).by
        rule = rule or study.choice.rule
        outcome = study.run(method, keywords, by, rule)
        chosen = study.choose(outcome, by, rule)
        return cls(study, outcome, by, rule, chosen, procedure, running_seconds() - start)

    @classmethod
    def following(cls, study: Study, procedure: Procedure) -> Self:
        choice = cls.of(study, *procedure[:4])
        for by, rule in procedure.revisions:
            choice = choice._revised(by, rule)
        return choice

    def choose(self, by: str, rule: str = "min") -> Self:
        """The model that another criterion picks from the same path."""
        checked = replace(self.study.choice, by=by, rule=rule)
        with self._working():
            return self._revised(checked.by or self.by, rule)

    def _revised(self, by: str, rule: str) -> Self:
        study, start = self.study, running_seconds() - self.seconds
        outcome = study.revised(self.outcome, by, rule)
        chosen = study.choose(outcome, by, rule)
        procedure = self.procedure._replace(revisions=(*self.procedure.revisions, (by, rule)))
        return type(self)(study, outcome, by, rule, chosen, procedure, running_seconds() - start)

    @lazy
    def terms(self) -> tuple[str, ...]:
        """The chosen terms, in the design's order."""
        return self.study.problem.terms.named(self.members)

    @property
    def coef(self) -> Any:
        """The intercept and the chosen terms' coefficients, in the data's own units."""
        return self.model.coef

    @property
    def classes(self) -> tuple[str, ...]:
        """The response's classes. With several, `predict` has a column for each, in order."""
        return self.model.classes

    @property
    def thresholds(self) -> pd.Series:
        """Of an ordinal model: `logit P(y <= class k) = thresholds[k] - x @ coef`."""
        return self.model.thresholds

    @property
    def formula(self) -> str:
        """The chosen model as text that `fit` takes."""
        return self.model.formula

    @lazy
    def n_rows(self) -> int:
        """How many rows were used."""
        return self.study.problem.n

    @lazy
    def family(self) -> str:
        return self.study.problem.family.name

    @lazy
    def dispersion(self) -> float:
        """The response's variance over its family's, which quasi criteria and tests allow for."""
        with self._working():
            return self.study.dispersion

    @property
    def theta(self) -> float:
        """The negative binomial's shape. It is infinite for counts that are not overdispersed."""
        if not isinstance(family := self.model.roles.response.family, NegativeBinomial):
            raise AttributeError(f"Only negative_binomial has theta, and this is {family.name}.")
        return family.theta

    @lazy
    def members(self) -> Bools:
        """For each candidate term, whether it was chosen."""
        return self.outcome.path.row_members(self.chosen, self.study.problem.terms)

    @lazy
    def model(self) -> Model:
        """The chosen model alone, without the path or the training rows."""
        model = self._model(self.outcome.path, self.chosen, self.members)
        if isinstance(response := model.roles.response, SurvivalResponse):
            with suppress(LeanfitError):  # the coefficients stand even if the rows have changed
                block = self.study.problem.rows.response.block
                return replace(model, baseline=baseline_of(response, block, self._eta()))
        return model

    @lazy
    def fitted(self) -> Floats:
        """Fitted values of the rows used."""
        return self.study.problem.family.mean(self._eta())

    def _eta(self) -> Floats:
        self.study.dataset.check_unchanged()
        path, problem, row = self.outcome.path, self.study.problem, [self.chosen]
        predict = partial(linear_predictors, intercept=path.intercept[row], coef=path.coef[row])
        pieces = problem.rows.with_columns(path.columns).compact.map(predict)
        return np.concatenate([piece[0] for piece in pieces])

    @property
    def residuals(self) -> Floats:
        """The response less the fitted values. For Cox, martingale residuals."""
        if isinstance(family := self.study.problem.family, JointLikelihood):
            return family.residuals(self.study.problem.rows.response.block, self._eta())
        pieces = self.study.problem.rows.response.map(attrgetter("y"))
        return np.concatenate(list(pieces)) - self.fitted

    @lazy
    def path(self) -> pd.DataFrame:
        """One row for each model, simplest first, with every criterion."""
        with self._working():
            return tables.path_table(self.study.scorer, self.outcome)

    @property
    def optimal(self) -> bool:
        """Whether the chosen model is proven best; after `at` or with `size`, best of its size."""
        return self.gap == 0

    @lazy
    def gap(self) -> float:
        """How much better by the criterion the best model could be. NaN if that is unknown."""
        gap, validation = self.only_for("best_subset", "gap"), self.outcome.validation
        if self.named_row or self.study.choice.size is not None:
            return gap(self.study.scorer, self.by, self.chosen)
        if self.by in CROSS_VALIDATED and validation is not None and not validation.proven:
            return np.nan
        return gap(self.study.scorer.trusting(self.outcome.keywords.trusted_size), self.by)

    @lazy
    def proof_seconds(self) -> float:
        """About how long a proof would take: 0 if `optimal`, infinite if it is out of reach.

        If the search made no estimate, reading this makes one.
        """
        if (seconds := self._searched_proof_seconds) is not None:
            return seconds
        study, estimate = self.study, self.only_for("best_subset", "estimate_proof")
        study.dataset.check_unchanged()
        row = self.chosen if self.named_row or study.choice.size is not None else None
        with self._working():
            return estimate(study.scorer.problem, study.task(self.by), row)

    @property
    def _searched_proof_seconds(self) -> float | None:
        """What the search itself found out, which costs nothing to read."""
        seconds = self.only_for("best_subset", "proof_seconds")
        if self.optimal:
            return 0.0
        return seconds if seconds > 0 and not self.named_row else None

    @lazy
    def models(self) -> pd.DataFrame:
        """The `top` best models by the criterion, best first, with their weights."""
        return tables.models_table(self.study.scorer, self._best_models, self.by, self.outcome)

    @lazy
    def kept(self) -> dict[str, Any]:
        """Dear results that other modules derive from this choice, such as its validation."""
        return {}

    @contextmanager
    def _working(self) -> Iterator[None]:
        with using_threads(self.study.choice.n_jobs), showing_progress(self.study.choice.progress):
            yield

    def _model(self, path: Path, row: int, members: Bools) -> Model:
        dataset, problem = self.study.dataset, self.study.problem
        slopes = path.row_coef(row, problem.p)[problem.terms.columns(members)]
        intercept = path.intercept[row] if problem.intercept else None
        intercept = float(intercept) if isinstance(intercept, np.floating) else intercept
        return Model(dataset.encoder.subset(members), slopes, intercept, dataset.roles)

    def only_for(self, method: str, member: str) -> Any:
        """A member of the solution that only this method gives."""
        if not hasattr(self.outcome.solution, member):
            raise AttributeError(
                f"Only {method} has {member}, and this is {self.outcome.method.name}."
            )
        return getattr(self.outcome.solution, member)

    @property
    def _best_models(self) -> Path:
        path, best = self.outcome.path, self.only_for("best_subset", "best_models")
        if self.by not in CRITERIA:
            raise AttributeError(f"models are ranked by a criterion, not by={self.by!r}.")
        if best is not None and self.by == self.outcome.steered_by:
            return best
        return path.take([self.study.choose(self.outcome, self.by)])
