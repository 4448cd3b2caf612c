"""Models that the user names, side by side."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from leanfit.calls import INPUT_GROUPS, running, suited, takes, with_fold_column
from leanfit.core.criteria import CRITERIA
from leanfit.core.errors import LeanfitError, LeanfitWarning, listing
from leanfit.core.keywords import declared_keywords, sort_keywords
from leanfit.core.terms import term_key
from leanfit.design.build import build_dataset
from leanfit.design.dataset import Dataset
from leanfit.design.request import Request, read_request, table_for
from leanfit.fitting.scoring import Scorer
from leanfit.methods.keywords import MethodKeywords
from leanfit.methods.table import METHODS
from leanfit.model.model import Model
from leanfit.report.grid import Grid, grid_of
from leanfit.report.summary import Summary, sum_of_terms
from leanfit.selection.classical import Estimates
from leanfit.selection.folds import draw_folds
from leanfit.selection.keywords import ChoiceKeywords, ScoreKeywords
from leanfit.selection.result import Selection
from leanfit.selection.study import Study
from leanfit.selection.tables import path_table
from leanfit.selection.term_tests import against, dropping
from leanfit.selection.wording import describe_data
from leanfit.sources.files.keywords import FileKeywords


@takes(ScoreKeywords)
def compare_models(
    models: Mapping[str, str] | Sequence[str], data: Any, *, test: Any = None, **keywords: Any
) -> pd.DataFrame:
    """Every criterion for each named formula, on the same rows and the same folds.

    Cp's error variance and EBIC's count of candidates come from the union of the models' terms.
    A model is tested against the largest that lies within it, by F or the likelihood ratio.
    With `test`, a table or file of other rows, their scores are added as `test_` columns.
    """
    return compare_and_describe(models, data, test, keywords)[0]


def compare_and_describe(
    models: Mapping[str, str] | Sequence[str], data: Any, test: Any, keywords: dict[str, Any]
) -> tuple[pd.DataFrame, Summary]:
    scoring, meaning, reading = sort_keywords(keywords, ScoreKeywords, *INPUT_GROUPS)
    meaning = with_fold_column(meaning, scoring.cv)
    formulas = _named(models)
    with running(scoring):
        table, scoring = suited(table_for(data, meaning, reading), scoring, meaning)
        requests = {n: read_request(text, table, meaning, reading) for n, text in formulas.items()}
        union = build_dataset(_union(list(requests.values())))
        folds = None if scoring.cv is None else draw_folds(scoring.cv, union, scoring.seed)
        whole = Study(union, ChoiceKeywords(**vars(scoring) | {"cv": None})).scorer
        family = whole.problem.family
        shared = {name: getattr(family, name) for name in ("dispersion", *family.shape)}
        choice = ChoiceKeywords(**vars(scoring) | {"cv": folds} | shared)
        studies = [
            Study(build_dataset(each, union.positions), choice) for each in requests.values()
        ]
        fits = [Selection.of(study, METHODS["fit"], MethodKeywords()) for study in studies]
        result = _criteria(fits, whole)
        result = result.join(_nested_tests(fits, list(formulas)))
        if test is not None:
            result = result.join(_test_scores(fits, union, test, reading).add_prefix("test_"))
    result.index = pd.Index(list(formulas), name="model")
    title = f"Models for {union.roles.response.name}"
    return result, Summary(
        title,
        [describe_data(union), _verdict(result)],
        [_grid(result), *_test_grids(result)],
        (*union.alerts, *union.notes),
    )


def _criteria(fits: Sequence[Selection], union: Scorer) -> pd.DataFrame:
    sigma2 = union.sigma2 if union.problem.family.quadratic else None
    rows = [
        path_table(Scorer(f.study.scorer.problem, sigma2, union.problem.p), f.outcome) for f in fits
    ]
    table = pd.concat(rows, ignore_index=True)
    lacking = [name for name in CRITERIA if CRITERIA[name].needs_sigma2 and sigma2 is None]
    return table.drop(columns=lacking, errors="ignore")


def _nested_tests(fits: Sequence[Selection], names: Sequence[Any]) -> pd.DataFrame:
    """Each model against the largest of those that lie within it, if any does."""
    rows = []
    for fit in fits:
        within = [k for k, other in enumerate(fits) if _lies_within(other.model, fit.model)]
        if not within:
            rows.append((None, np.nan, np.nan, np.nan))
            continue
        nearest = max(within, key=lambda k: len(fits[k].coef))
        small, estimates = Estimates.of(fits[nearest]), Estimates.of(fit)
        if estimates.kind == "classical":
            test = against(estimates, small.fit.deviance, small.rank)
        else:
            terms = estimates.problem.terms
            test = dropping(estimates, ~terms.marked(fits[nearest].terms, "a")[terms.owner])
        rows.append((names[nearest], *test))
    table = pd.DataFrame(rows, columns=["against", "added", "statistic", "p_value"])
    return table if table["against"].notna().any() else table[[]]


def _lies_within(small: Model, large: Model) -> bool:
    def parts(model: Model) -> set[frozenset[str]]:
        return {*map(term_key, model.terms), *[frozenset[str]()] * (model.intercept is not None)}

    return parts(small) < parts(large) and small.roles.offsets == large.roles.offsets


def _test_scores(
    fits: Sequence[Selection], union: Dataset, test: Any, reading: FileKeywords
) -> pd.DataFrame:
    """On the test rows that every model can predict."""
    every_term = Model(union.encoder, np.zeros(union.problem.p), 0.0, union.roles)
    given = {name: getattr(reading, name) for name in declared_keywords(FileKeywords)}
    table = every_term.table(test, given | {"stream": False})
    with warnings.catch_warnings(action="ignore", category=LeanfitWarning):
        complete = table.take(
            np.flatnonzero(~np.isnan(every_term.linear_predictor(table, None, "warn")))
        )
    return pd.DataFrame([fit.score(complete) for fit in fits])


def _named(models: Any) -> dict[Any, str]:
    if isinstance(models, list | tuple):
        models = {str(formula): formula for formula in models}
    if not (
        isinstance(models, Mapping) and models and all(isinstance(f, str) for f in models.values())
    ):
        raise LeanfitError(
            "Name each model's formula, as in {'small': 'y ~ a', 'big': 'y ~ a + b'}."
        )
    return dict(models)


def _union(requests: Sequence[Request]) -> Request:
    formulas = [request.formula for request in requests]
    if len(responses := dict.fromkeys(formula.response.name for formula in formulas)) > 1:
        raise LeanfitError(
            f"The models have different responses ({listing(responses)}), "
            "so their criteria cannot be compared."
        )
    terms = {frozenset(term): term for formula in formulas for term in formula.terms}
    union = replace(
        formulas[0],
        terms=sorted(terms.values(), key=len),
        expressions={name: e for formula in formulas for name, e in formula.expressions.items()},
        offsets=tuple(dict.fromkeys(offset for formula in formulas for offset in formula.offsets)),
        intercept=any(formula.intercept for formula in formulas),
    )
    left_out = {name: why for request in requests for name, why in request.left_out.items()}
    return replace(requests[0], formula=union, left_out=left_out)


def _verdict(table: pd.DataFrame) -> str:
    titles = {"aic": "AIC", "bic": "BIC", "cv_error": "cross-validation", "test_rmse": "test RMSE"}
    if "qbic" in table:
        titles = {"qaic": "QAIC", "qbic": "QBIC"} | dict(list(titles.items())[2:])
    winners = [
        f"by {title}, {table[name].idxmin()!r}" for name, title in titles.items() if name in table
    ]
    return f"The best: {'; '.join(winners)}."


def _test_grids(table: pd.DataFrame) -> list[Grid]:
    if "against" not in table:
        return []
    tests = table.loc[table["against"].notna(), ["against", "added", "statistic", "p_value"]]
    title = "Tests of nested models, valid if they were named before the data were seen"
    return [grid_of(title, tests.astype({"added": int}).reset_index())]


def _grid(table: pd.DataFrame) -> Grid:
    wanted = ["size", "deviance", "r2", "adj_r2", "mallows_cp", "aic", "bic", "qaic", "qbic"]
    wanted += ["cv_error", "cv_se"]
    wanted += ["test_rmse", "test_bias", "test_deviance", "test_error_rate", "test_auc"]
    wanted += ["test_concordance"]
    shown = table[[name for name in wanted if name in table]].reset_index()
    shown["terms"] = [sum_of_terms(terms, 8) for terms in table["terms"]]
    return grid_of("Criteria, on the same rows", shown)
