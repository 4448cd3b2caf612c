"""What the two selectors share: their set-up, Ctrl-C, and the use of a fitted one."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable
from numbers import Integral
from types import GeneratorType
from typing import Any, Self

import numpy as np
from scipy.special import stdtrit
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import check_scoring, get_scorer
from sklearn.utils import get_tags

from leanfit.mlxtend.features import Features, as_matrix, column_names
from leanfit.mlxtend.judge import Judge
from leanfit.mlxtend.linear import LinearFolds
from leanfit.mlxtend.logistic import LogisticFolds
from leanfit.mlxtend.refitting import Refitter, split_once

_DEFAULT_SCORING = {"classifier": "accuracy", "regressor": "r2"}


class FeatureSelector(MetaEstimatorMixin, BaseEstimator, ABC):
    estimator: Any
    scoring: Any
    cv: Any
    n_jobs: int | None
    pre_dispatch: Any
    clone_estimator: bool
    fixed_features: Any
    feature_groups: Any
    _columns: Any

    def fit(self, X: Any, y: Any, groups: Any = None, **fit_params: Any) -> Self:
        """Search the subsets of X's columns. Ctrl-C stops the search and keeps what it found.

        `groups` goes to the splitter, and `fit_params` to the estimator's `fit`.
        """
        self._prepare()
        self.subsets_: dict[int, dict[str, Any]] = {}
        self._publish(None)
        x = as_matrix(X)
        self.feature_names = column_names(X)
        self.n_features = self.n_features_in_ = x.shape[1]
        features = Features.of(
            self.feature_names, x.shape[1], self.feature_groups, self.fixed_features
        )
        self._sizes = self._checked_sizes(features.sizes)
        try:
            self._search(features, self._judge(features, x, y, groups, fit_params))
        except KeyboardInterrupt:
            self.interrupted_ = True
            report(f"\nInterrupted. Keeping the {len(self.subsets_):,} subsets found so far.\n")
        if self.subsets_:
            self.finalize_fit()
        return self

    def finalize_fit(self) -> None:
        """Choose among `subsets_`. `fit` does so itself, after Ctrl-C too."""
        self._check_fitted("subsets_")
        self._publish(self._winner())
        self.fitted = True

    def transform(self, X: Any) -> Any:
        """The chosen columns of X, as an array or a sparse matrix."""
        self._check_fitted()
        return as_matrix(X)[:, list(self._columns)]

    def fit_transform(self, X: Any, y: Any, groups: Any = None, **fit_params: Any) -> Any:
        return self.fit(X, y, groups, **fit_params).transform(X)

    def __sklearn_is_fitted__(self) -> bool:
        return self.fitted

    @abstractmethod
    def _checked_sizes(self, possible: range) -> range:
        """The sizes among which to choose."""

    @abstractmethod
    def _counts(self, features: Features) -> dict[int, int]:
        """How many subsets of each size the search expects to score."""

    @abstractmethod
    def _search(self, features: Features, judge: Judge) -> None:
        """Fill `subsets_`, in such a way that it is usable if this is interrupted."""

    @abstractmethod
    def _winner(self) -> dict[str, Any]: ...

    @abstractmethod
    def _name_results(self, columns: Any, names: Any, score: Any) -> None: ...

    def _publish(self, winner: dict[str, Any] | None) -> None:
        keys = ("feature_idx", "feature_names", "avg_score")
        self._columns, names, score = ((winner or {}).get(key) for key in keys)
        self._name_results(self._columns, names, score)

    def _prepare(self) -> None:
        """Run by the constructor, where mlxtend raises these errors, and again by `fit`."""
        if isinstance(self.cv, GeneratorType):
            raise TypeError("cv is a generator, which one fit would use up. Pass list(cv).")
        self.est_ = clone(self.estimator) if self.clone_estimator else self.estimator
        scoring = self._scoring()
        self.scorer = get_scorer(scoring) if isinstance(scoring, str) else scoring
        self.fitted = self.interrupted_ = False

    def _scoring(self) -> Any:
        if self.scoring is not None:
            return self.scoring
        if (kind := estimator_kind(self.estimator)) not in _DEFAULT_SCORING:
            raise AttributeError(
                "The estimator is neither a classifier nor a regressor, so scoring must be given."
            )
        return _DEFAULT_SCORING[kind]

    def _judge(
        self, features: Features, x: Any, y: Any, groups: Any, fit_params: dict[str, Any]
    ) -> Judge:
        folds = split_once(self.cv, self.est_, x, y, groups)
        if folds:
            check_scoring(self.est_, self.scorer)
        refitter = Refitter(
            self.est_, self.scorer, x, y, folds, fit_params, self.n_jobs, self.pre_dispatch
        )
        # Without folds or a clone, the user's own estimator is to be left fitted.
        fast = None
        if folds or self.clone_estimator:
            fast = LinearFolds.of(refitter, self._counts(features)) or LogisticFolds.of(refitter)
        return Judge(refitter, fast)

    def _metrics(self, keys: Iterable[int], confidence: float) -> dict[int, dict[str, Any]]:
        records = {key: self.subsets_[key] for key in keys}
        scores = np.array([record["cv_scores"] for record in records.values()])
        count, deviations = scores.shape[1], scores.std(axis=1)
        errors = deviations / (np.sqrt(count - 1) or np.nan)
        # As in mlxtend, the degrees of freedom are the number of folds, not one less.
        bounds = errors * stdtrit(count, (1 + confidence) / 2)
        columns = zip(records.items(), scores, bounds, deviations, errors, strict=True)
        return {
            key: {**record, "cv_scores": row, "ci_bound": bound, "std_dev": sd, "std_err": error}
            for (key, record), row, bound, sd, error in columns
        }

    def _check_fitted(self, attribute: str = "fitted") -> None:
        if not getattr(self, attribute, None):
            raise NotFittedError(f"This {type(self).__name__} is not fitted. Call fit first.")


def estimator_kind(estimator: Any) -> Any:
    declared = getattr(estimator, "_estimator_type", None)
    try:
        return get_tags(estimator).estimator_type or declared
    except AttributeError:
        return declared


def size_range(least: Any, most: Any, possible: range, keywords: str) -> range:
    """The errors are AttributeErrors, as they are in mlxtend."""
    for size in (least, most):
        if not isinstance(size, Integral) or size not in possible:
            raise AttributeError(
                f"{keywords} must be whole and from {possible.start} to {possible.stop - 1}, "
                f"not {size!r}. Fixed features count, and a feature group counts once."
            )
    if least > most:
        raise AttributeError(f"In {keywords}, the minimum {least} exceeds the maximum {most}.")
    return range(least, most + 1)


def best_record(records: Iterable[dict[str, Any]]) -> dict[str, Any] | None:
    """None if no score is above minus infinity."""
    usable = (record for record in records if record["avg_score"] > -np.inf)
    return max(usable, key=lambda record: record["avg_score"], default=None)


def report(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)
