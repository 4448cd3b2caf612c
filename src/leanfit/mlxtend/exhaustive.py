"""The replacement for mlxtend's ExhaustiveFeatureSelector."""

from collections.abc import Iterator
from itertools import combinations, islice
from math import comb
from numbers import Integral
from typing import Any

import numpy as np

from leanfit.core.arrays import Bools
from leanfit.core.errors import LeanfitError
from leanfit.mlxtend.features import Features
from leanfit.mlxtend.judge import Judge
from leanfit.mlxtend.selector import (
    FeatureSelector,
    best_record,
    estimator_kind,
    report,
    size_range,
)


class ExhaustiveFeatureSelector(FeatureSelector):
    """Score every subset of `min_features` to `max_features` columns, and keep the best.

    Parameters
    ----------
    estimator : any scikit-learn estimator. LinearRegression, Ridge and LogisticRegression are
        fast, alone or after scalers in a Pipeline.
    min_features, max_features : the sizes to try, fixed features included.
    print_progress : count the subsets on standard error.
    scoring : a scorer's name, or `scorer(estimator, X, y)`. For a regressor the default is R².
    cv : a number of folds, a splitter or a list of splits. 0 or None scores the training rows.
    n_jobs, pre_dispatch : as in joblib.
    clone_estimator : False fits the estimator itself, which suits one that cannot be cloned.
    fixed_features : positions or names of the columns that are in every subset.
    feature_groups : lists of columns that are chosen together, and count as one.

    Attributes
    ----------
    best_idx_, best_feature_names_, best_score_ : the chosen columns and their mean score.
    subsets_ : by running number, each subset's `feature_idx`, `cv_scores`, `avg_score` and
        `feature_names`.
    interrupted_ : whether Ctrl-C cut the search short.
    """

    def __init__(
        self,
        estimator: Any,
        min_features: int = 1,
        max_features: int = 1,
        print_progress: bool = True,
        scoring: Any = "accuracy",
        cv: Any = 5,
        n_jobs: int | None = 1,
        pre_dispatch: Any = "2*n_jobs",
        clone_estimator: bool = True,
        fixed_features: Any = None,
        feature_groups: Any = None,
    ) -> None:
        self.estimator, self.clone_estimator = estimator, clone_estimator
        self.min_features, self.max_features = min_features, max_features
        self.fixed_features, self.feature_groups = fixed_features, feature_groups
        self.scoring, self.cv, self.print_progress = scoring, cv, print_progress
        self.n_jobs, self.pre_dispatch = n_jobs, pre_dispatch
        self._prepare()

    def get_metric_dict(
        self, confidence_interval: float = 0.95, top_k: int | None = None
    ) -> dict[int, dict[str, Any]]:
        """`subsets_` with `ci_bound`, `std_dev` and `std_err`; or its `top_k` best, best first."""
        self._check_fitted()
        keys = list(self.subsets_)
        if top_k is not None:
            if not isinstance(top_k, Integral) or top_k < 1:
                raise LeanfitError(f"top_k must be None or a whole number above 0, not {top_k!r}.")
            keys = [keys[k] for k in np.argsort(-self._averages(), kind="stable")[:top_k]]
        return self._metrics(keys, confidence_interval)

    def _scoring(self) -> Any:
        if self.scoring == "accuracy" and estimator_kind(self.estimator) == "regressor":
            return "r2"
        return super()._scoring()

    def _checked_sizes(self, possible: range) -> range:
        keywords = "min_features and max_features"
        return size_range(self.min_features, self.max_features, possible, keywords)

    def _counts(self, features: Features) -> dict[int, int]:
        fixed = len(features.fixed)
        return {size: comb(features.group_count - fixed, size - fixed) for size in self._sizes}

    def _search(self, features: Features, judge: Judge) -> None:
        free = sorted(set(range(features.group_count)) - features.fixed)
        additions = [size - len(features.fixed) for size in self._sizes]
        total = sum(self._counts(features).values())
        for chosen in _listed(features, free, additions):
            for scores in judge.scores(chosen):
                scored, chosen = chosen[: len(scores)], chosen[len(scores) :]
                records = features.records(scored, scores, scores.mean(axis=1))
                self.subsets_.update(enumerate(records, len(self.subsets_)))
                if self.print_progress:
                    report(f"\rFeatures: {len(self.subsets_)}/{total}")
        for key in judge.tied_for_best(self._averages()).tolist():
            scores = judge.refitter.scores(np.array(self.subsets_[key]["feature_idx"]))
            self.subsets_[key].update(cv_scores=scores, avg_score=scores.mean())

    def _averages(self) -> Any:
        return np.array([record["avg_score"] for record in self.subsets_.values()], dtype=float)

    def _winner(self) -> dict[str, Any]:
        if (winner := best_record(self.subsets_.values())) is None:
            raise LeanfitError(
                "No subset has a score. Check that scoring suits the estimator and the folds: "
                "R², for one, needs at least two rows in each."
            )
        return winner

    def _name_results(self, columns: Any, names: Any, score: Any) -> None:
        self.best_idx_, self.best_feature_names_, self.best_score_ = columns, names, score


def _listed(features: Features, free: list[int], additions: list[int]) -> Iterator[Bools]:
    """Batches of subsets, by size and then in dictionary order."""
    for count in additions:
        remaining = combinations(free, count)
        while batch := list(islice(remaining, features.batch)):
            yield features.toggled(list(features.fixed), np.array(batch, dtype=np.int64))
