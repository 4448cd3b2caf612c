"""Which method predicts best: nested cross-validation on shared folds."""

import os
import time
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from leanfit.assess.keywords import CompareKeywords
from leanfit.calls import call, takes
from leanfit.core.arrays import Floats
from leanfit.core.errors import LeanfitError, counted, listing
from leanfit.core.keywords import declared_keywords
from leanfit.core.model_space import ModelSpace
from leanfit.core.problem import Problem
from leanfit.core.rows import Rows
from leanfit.fitting.held_out import held_out_measures
from leanfit.methods.keywords import SubsetKeywords
from leanfit.methods.rule_keywords import RuleKeywords
from leanfit.methods.table import NAMED_METHODS, Method, method_named
from leanfit.report.grid import grid_of
from leanfit.report.result import Assessment
from leanfit.report.summary import Summary, sum_of_terms
from leanfit.selection.cross_validation import standard_error
from leanfit.selection.keywords import DEFAULT_FOLDS, ChoiceKeywords
from leanfit.selection.nested import OuterFolds, laid_out, predictor
from leanfit.selection.result import Selection
from leanfit.selection.rules import describe_rules
from leanfit.selection.study import Study
from leanfit.selection.wording import describe_data

if TYPE_CHECKING:
    from leanfit.report.page import Page

_CAPTION = (
    "Lower is better. A method whose blue bar reaches the dashed line cannot be told from the best "
    "with these data."
)

# For each method: what was measured in one outer fold, or why it could not run.
_FoldResult = dict[str, dict[str, float] | str]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Assessment):
    # One row for each method that applies, best first.
    table: pd.DataFrame
    # The winner, refitted on all rows.
    best: Selection
    # The methods that cannot apply, with the reasons.
    skipped: dict[str, str]
    # The test error of each outer fold (rows) and method (columns).
    errors: pd.DataFrame

    def describe(self) -> Summary:
        dataset = self.best.study.dataset
        lines = [describe_data(dataset), *self._verdict(), *describe_rules(self.best)]
        title = f"Error on unseen rows ({counted(len(self.errors), 'outer fold')})"
        notes = [f"{name} does not apply: {why}" for name, why in self.skipped.items()]
        return Summary(
            f"Comparison of methods for {dataset.roles.response.name}",
            lines,
            [grid_of(title, self.table.reset_index(), marked=0)],
            [*notes, *self.best.notes],
            self.best.alerts,
        )

    def plot(self, ax: Any = None) -> Any:
        from leanfit.report.plots import plot_comparison

        return plot_comparison(self.table, self.best.study.problem.family, ax)

    def report(self, path: str | os.PathLike[str], test: Any = None) -> None:
        """Write a self-contained HTML page, with the winner's scores on the rows of `test`."""
        from leanfit.report.html import write_report

        write_report(self.page().with_scores(self.best.test_scores(test)), path)

    def page(self) -> "Page":
        from leanfit.report.page import assessment_page

        call = self.best.study.dataset.call
        return assessment_page(self.describe(), [(self.plot, _CAPTION)], call, self.best.record())

    def _verdict(self) -> list[str]:
        winner, rivals = self.table.index[0], self.table.iloc[1:]
        lines = [
            f"Lowest test error: {winner}. On all rows it uses {sum_of_terms(self.best.terms)}."
        ]
        tied = rivals["difference"] <= 2 * rivals["difference_se"]
        if winner == "null" or tied.get("null", False):
            return [*lines, "No method clearly predicts better than the null model."]
        # An erratic method's own standard error would excuse any error.
        good = tied & (rivals["difference"] <= 2 * self.table["test_se"].iloc[0])
        good &= rivals["test_error"] < self.table["test_error"].get("null", np.inf)
        if good.any():
            names = ", ".join(rivals.index[good])
            lines.append(f"Within two standard errors of it, so about as good: {names}.")
        return lines


@takes(CompareKeywords, RuleKeywords, ChoiceKeywords)
def compare(formula: Any, data: Any, **keywords: Any) -> Comparison:
    """Judge methods on rows that took no part in their selection or tuning.

    `cv` gives the outer folds. `by` and `rule`, if given, say how each method chooses inside them.
    A method that cannot obey the rules is skipped.
    """
    groups = ChoiceKeywords, CompareKeywords, RuleKeywords
    with call("compare", formula, data, keywords, *groups) as (dataset, (choice, own, stated)):
        named = {name: method_named(name) for name in own.methods} or NAMED_METHODS
        if rules := stated.rules:
            ModelSpace(dataset.problem, SubsetKeywords(**rules))  # a slip is no reason to skip
        methods = {name: _under(rules, m, dataset.problem) for name, m in named.items()}
        scheme = _inner_scheme(choice.cv, own.inner_cv)
        outer = OuterFolds(dataset, choice, choice.cv, scheme)
        job = partial(_run_fold, methods, len(outer.folds))
        results = outer.map(job, choice.executor, "Comparing methods")
        skipped = {n: why for r in results[::-1] for n, why in r.items() if isinstance(why, str)}
        measured = {
            name: pd.DataFrame([result[name] for result in results])
            for name in methods
            if name not in skipped
        }
        if not measured:
            reasons = " ".join(f"{name}: {why}" for name, why in skipped.items())
            raise LeanfitError(f"None of the methods applies. {reasons}")
        table, errors = _tabulate(measured)
        whole = Study(dataset, replace(choice, cv=None), scheme)
        best = _select(whole, methods[table.index[0]], runs=1)
        return Comparison(table, best, skipped, errors)


def _inner_scheme(outer: Any, inner: Any) -> Any:
    """Folds that the user laid out say which rows may predict which, so tuning follows them too."""
    if inner is None:
        return outer if laid_out(outer) else DEFAULT_FOLDS
    if not (isinstance(inner, Integral) and int(inner) > 1) and not hasattr(inner, "get_n_splits"):
        raise LeanfitError(
            f"inner_cv must be at least 2 folds, or a scikit-learn splitter, not {inner!r}."
        )
    return inner


def _under(rules: dict[str, Any], method: Method, problem: Problem) -> Method:
    """The null model obeys all rules, unless it holds kept terms."""
    if method.name == "null" and not problem.terms.kept.any():
        return method
    taken = declared_keywords(method.keywords)
    binding = {k: v for k, v in rules.items() if k in taken or k != "costs"}
    return replace(method, presets={**method.presets, **binding})


def _select(study: Study, method: Method, runs: int) -> Selection:
    if foreign := sorted(method.presets.keys() - declared_keywords(method.keywords).keys()):
        raise LeanfitError(f"It cannot obey {listing(foreign)}.")
    keywords = method.keywords(**method.presets).sharing_time(runs)
    if method.name == "full" and study.problem.wide:
        raise LeanfitError("The full model has more coefficients than there are rows.")
    if method.single:
        return Selection.of(study, method, keywords, "bic", "min")
    by_criterion = study.choice.by is None and method.unpenalised
    return Selection.of(study, method, keywords, rule="min" if by_criterion else "")


def _run_fold(
    methods: dict[str, Method], outer_folds: int, study: Study, held_out: Rows
) -> _FoldResult:
    results: _FoldResult = {}
    for name, method in methods.items():
        start = time.perf_counter()
        try:
            selection = _select(study, method, outer_folds)
        except LeanfitError as error:
            results[name] = str(error)
        else:
            seconds = time.perf_counter() - start
            results[name] = _measure(selection, held_out) | {"seconds": seconds}
    return results


def _measure(selection: Selection, held_out: Rows) -> dict[str, float]:
    family = selection.study.problem.family
    model = predictor(selection.study, selection.outcome.path, selection.chosen)
    measured = held_out_measures(
        model, held_out, family, held_out.known_moments, selection.study.problem.rows
    )
    measures = {name: float(values[0]) for name, values in measured.items()}
    if family.quadratic:
        means = held_out.with_columns(model.columns).moments.mean
        measures["bias"] = float(model.intercept[0] + model.coef[0] @ means[:-1] - means[-1])
    return measures | {"size": int(model.size[0])}


def _tabulate(measured: dict[str, pd.DataFrame]) -> tuple[pd.DataFrame, pd.DataFrame]:
    means = pd.DataFrame({name: by_fold.mean() for name, by_fold in measured.items()}).T
    means = means.sort_values("error", kind="stable").dropna(axis=1, how="all")
    errors = pd.DataFrame({name: measured[name]["error"] for name in means.index})
    by_fold: Floats = errors.to_numpy()
    differences = by_fold - by_fold[:, :1]
    table = pd.DataFrame(
        {
            "test_error": means.pop("error"),
            "test_se": standard_error(by_fold),
            "difference": differences.mean(axis=0),
            "difference_se": standard_error(differences),
        }
    )
    if "bias" in means:
        table["rmse"] = np.sqrt(table["test_error"])
    return table.join(means).rename_axis("method"), errors
