"""Scores of any estimator on subsets of the columns, by fitting it again and again."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn import config_context, get_config
from sklearn.base import clone, is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv, cross_val_score
from sklearn.utils import _safe_indexing, check_consistent_length
from sklearn.utils.parallel import Parallel, delayed

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.errors import LeanfitError
from leanfit.core.folds import Fold

_standard_scorer = cache(get_scorer)


def split_once(cv: Any, estimator: Any, x: Any, y: Any, groups: Any) -> list[Fold] | None:
    """The folds that scikit-learn makes of `cv`, or None to score on the training rows."""
    if not cv:
        return None
    check_consistent_length(x, y, groups)
    rows = np.arange(x.shape[0])
    folds: list[Fold] = []
    for pair in check_cv(cv, y, classifier=is_classifier(estimator)).split(x, y, groups):
        train, test = (rows[np.asarray(part) if len(part) else []] for part in pair)
        # Leave-one-out would otherwise keep a list of all rows for every row.
        implied = len(train) + len(test) == len(rows) and np.array_equal(
            train, np.delete(rows, test)
        )
        folds.append(Fold(f"fold {len(folds) + 1}", test, None if implied else train))
    if not folds:
        raise LeanfitError("cv gives no folds.")
    return folds


@dataclass(eq=False)
class Refitter:
    estimator: Any
    scorer: Callable[..., Any]
    x: Any
    y: Any
    folds: list[Fold] | None
    fit_params: dict[str, Any]
    n_jobs: int | None
    pre_dispatch: Any
    # Once one subset has been scored, the same parameters need not be checked again.
    validated: bool = False

    @property
    def workers(self) -> int:
        return effective_n_jobs(self.n_jobs)

    def each(self, chosen: Bools) -> Iterable[Floats]:
        """The fold scores of each subset in turn, as soon as they are known."""
        return self.map(self.scores, list(map(np.flatnonzero, chosen)))

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterable[Any]:
        if self.n_jobs == 1 or len(items) == 1:
            return map(function, items)
        options = {"n_jobs": self.n_jobs, "pre_dispatch": self.pre_dispatch or "all"}
        try:
            parallel = Parallel(return_as="generator", **options)
        except ValueError:  # a backend that gives its results only at the end
            parallel = Parallel(**options)
        return parallel(map(delayed(function), items))

    def scores(self, columns: Ints) -> Floats:
        if self.folds is None:
            return self._directly(columns)
        if not get_config()["enable_metadata_routing"]:
            # A bare loop saves much of the time of a quick estimator. If anything goes wrong in
            # it, scikit-learn decides between an error and a warning with a missing score.
            with suppress(Exception):
                return self._directly(columns)
        return cross_val_score(
            self.estimator,
            self.x[:, columns],
            self.y,
            scoring=self.scorer,
            cv=list(self.pairs()),
            params=self.fit_params,
        )

    def scorer_among(self, names: Iterable[str]) -> str:
        """The name of scikit-learn's scorer that this one equals, or an empty one."""
        for name in names:
            standard = _standard_scorer(name)
            if type(self.scorer) is type(standard) and vars(self.scorer) == vars(standard):
                return name
        return ""

    def scores_of(self, fitted: Sequence[Any], columns: Ints) -> Floats:
        """Of each fold's estimator. NaN on a failure, which a refit meets too, and reports."""
        x = self.x[:, columns]
        with suppress(Exception):
            if self.folds is None:
                return np.array([self._held_out_score(fitted[0], x, np.arange(len(x)))])
            tests = zip(fitted, (fold.test for fold in self.folds), strict=True)
            return np.array([self._held_out_score(each, x[test], test) for each, test in tests])
        return np.full(len(fitted), np.nan)

    def pairs(self) -> Iterator[tuple[Ints, Ints]]:
        """The training and the scored rows of each fold."""
        count = self.x.shape[0]
        folds = self.folds or [Fold("", np.arange(count), np.arange(count))]
        return ((fold.training_rows(count), fold.test) for fold in folds)

    def _held_out_score(self, fitted: Any, x: Any, rows: Ints) -> float:
        score = self.scorer(fitted, x, self._response(rows))
        if not isinstance(score, Real):
            raise TypeError(f"The scorer returned {score!r}, which is not a number.")
        return float(score)

    def _directly(self, columns: Ints) -> Floats:
        x = self.x[:, columns]
        with config_context(skip_parameter_validation=self.validated or None):
            if self.folds is None:
                # The fit gets its own copy, which it may overwrite.
                self.estimator.fit(self.x[:, columns], self.y, **self.fit_params)
                scores = [self.scorer(self.estimator, x, self.y)]
            else:
                scores = [self._fold_score(x, *pair) for pair in self.pairs()]
        self.validated = True
        return np.array(scores)

    def _fold_score(self, x: Any, train: Ints, test: Ints) -> float:
        params = {
            name: _safe_indexing(value, train) if _has_rows(value, x.shape[0]) else value
            for name, value in self.fit_params.items()
        }
        fitted = clone(self.estimator)
        fitted.fit(x[train], self._response(train), **params)
        return self._held_out_score(fitted, x[test], test)

    def _response(self, rows: Ints) -> Any:
        if isinstance(self.y, np.ndarray):
            return self.y[rows]
        return None if self.y is None else _safe_indexing(self.y, rows)


def _has_rows(value: Any, count: int) -> bool:
    shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
    return shape[:1] == (count,)
