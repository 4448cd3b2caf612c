"""What all public functions share: their signatures, and the start of a call."""

import inspect
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import pandas as pd

from leanfit.core.keywords import Keywords, declared_keywords, sort_keywords
from leanfit.core.progress import showing_progress
from leanfit.core.runtime import current_call, using_threads
from leanfit.core.task import CROSS_VALIDATED
from leanfit.design.build import build_dataset
from leanfit.design.dataset import Dataset
from leanfit.design.keywords import DataKeywords
from leanfit.design.profiles import profiles_of
from leanfit.design.request import check_alignment, read_request
from leanfit.report.rerun import call_text
from leanfit.selection.folds import fold_labels, scheme_of
from leanfit.selection.keywords import RunKeywords, ScoreKeywords
from leanfit.sources.files.keywords import FileKeywords
from leanfit.sources.streaming.passes import reading_on
from leanfit.sources.table import FrameTable, Table

Function = TypeVar("Function", bound=Callable[..., Any])
Scoring = TypeVar("Scoring", bound=ScoreKeywords)

INPUT_GROUPS = (DataKeywords, FileKeywords)
# These would read streamed rows dozens of times.
_RESAMPLING = ("compare", "stability")


def takes(*groups: type[Keywords]) -> Callable[[Function], Function]:
    """Spell out a function's `**keywords` in its signature and docstring."""

    def document(function: Function) -> Function:
        signature = inspect.signature(function)
        parameters = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        lines = [inspect.cleandoc(function.__doc__ or ""), "", "Keywords", "--------"]
        for group in (*groups, *INPUT_GROUPS):
            for name, (default, about) in declared_keywords(group).items():
                parameters.append(
                    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
                )
                choices = f" : {{{', '.join(map(repr, about.choices))}}}" if about.choices else ""
                lines += [name + choices, textwrap.indent(textwrap.fill(about.help, 90), "    ")]
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        function.__doc__ = "\n".join(lines)
        return function

    return document


@contextmanager
def running(keywords: RunKeywords) -> Iterator[None]:
    executor = getattr(keywords, "executor", None)
    with using_threads(keywords.n_jobs), showing_progress(keywords.progress), reading_on(executor):
        yield


def with_fold_column(keywords: DataKeywords, cv: Any) -> DataKeywords:
    return replace(keywords, fold_column=cv) if isinstance(cv, str) and cv != "loo" else keywords


def suited(table: Table, scoring: Scoring, meaning: DataKeywords) -> tuple[Table, Scoring]:
    """Folds that name single rows must match the table's, and need them in memory."""
    if meaning.fold_column is not None:
        scoring = replace(scoring, cv=fold_labels(table := table.loaded, meaning.fold_column))
    if isinstance(cv := scoring.cv, pd.Series):
        check_alignment(cv, "cv", table)
    by_groups = isinstance(cv, str) and meaning.groups is not None
    return table if by_groups or scheme_of(cv, 0) else table.loaded, scoring


@contextmanager
def call(
    function: str, formula: Any, data: Any, given: Mapping[str, Any], *groups: type[Keywords]
) -> Iterator[tuple[Dataset, list[Any]]]:
    """Check the keywords and read the input. The first group says how the call is run."""
    *own, data_keywords, file_keywords = sort_keywords(given, *groups, *INPUT_GROUPS)
    data_keywords = with_fold_column(data_keywords, own[0].cv)
    with running(own[0]):
        request = read_request(formula, data, data_keywords, file_keywords)
        table, choice = suited(request.table, own[0], data_keywords)
        resampled = function in _RESAMPLING and choice.executor is None
        request = replace(request, table=table.loaded if resampled else table)
        # Summarising by folds adds little to a pass over streamed rows, and may save another.
        may_validate = choice.cv is not None or choice.by in (None, *CROSS_VALIDATED)
        scheme = scheme_of(choice.cv, choice.seed) if may_validate else None
        dataset = build_dataset(request, scheme=scheme)
        if (current := current_call()) is not None:
            current.columns = dataset.problem.p
            current.rehearsal = partial(_rehearse, function, dataset.problem.family.name)
        index = table.frame.index if isinstance(table, FrameTable) else None
        text, profiles = call_text(function, formula, data, given), profiles_of(dataset, table)
        yield replace(dataset, call=text, index=index, profiles=profiles), [choice, *own[1:]]


def _rehearse(function: str, family: str) -> None:
    from leanfit.rehearsal import rehearse

    rehearse(function, family)
