"""The replacement for mlxtend's SequentialFeatureSelector."""

import time
from typing import Any, Self

import numpy as np

from leanfit.mlxtend.features import Features
from leanfit.mlxtend.judge import Judge
from leanfit.mlxtend.selector import FeatureSelector, best_record, report, size_range
from leanfit.mlxtend.walk import SequentialSearch


class SequentialFeatureSelector(FeatureSelector):
    """Add or drop one column at a time, whichever gives the best score.

    Parameters
    ----------
    estimator : any scikit-learn estimator. LinearRegression, Ridge and LogisticRegression are
        fast, alone or after scalers in a Pipeline.
    k_features : the size to reach; `(least, most)` for the best size in that range; "best" for the
        best of all sizes; or "parsimonious" for a smaller subset that scores nearly as well.
    forward : start from no columns and add, or else from all and drop.
    floating : after each move, undo earlier ones while that improves the score.
    verbose : on standard error, 1 counts the steps, and 2 adds their times and scores.
    scoring : a scorer's name, or `scorer(estimator, X, y)`. By default accuracy or R².
    cv : a number of folds, a splitter or a list of splits. 0 or None scores the training rows.
    n_jobs, pre_dispatch : as in joblib.
    clone_estimator : False fits the estimator itself, which suits one that cannot be cloned.
    fixed_features : positions or names of the columns that are in every subset.
    feature_groups : lists of columns that are chosen together, and count as one.
    tol : stop after a move that gains less than this.

    Attributes
    ----------
    k_feature_idx_, k_feature_names_, k_score_ : the chosen columns and their mean score.
    subsets_ : by size, the best subset's `feature_idx`, `cv_scores`, `avg_score` and
        `feature_names`.
    interrupted_ : whether Ctrl-C cut the search short.
    """

    def __init__(
        self,
        estimator: Any,
        k_features: int | tuple[int, int] | str = 1,
        forward: bool = True,
        floating: bool = False,
        verbose: int = 0,
        scoring: Any = None,
        cv: Any = 5,
        n_jobs: int | None = 1,
        pre_dispatch: Any = "2*n_jobs",
        clone_estimator: bool = True,
        fixed_features: Any = None,
        feature_groups: Any = None,
        tol: float | None = None,
    ) -> None:
        self.estimator, self.clone_estimator = estimator, clone_estimator
        self.k_features, self.forward, self.floating, self.tol = k_features, forward, floating, tol
        self.fixed_features, self.feature_groups = fixed_features, feature_groups
        self.scoring, self.cv, self.verbose = scoring, cv, verbose
        self.n_jobs, self.pre_dispatch = n_jobs, pre_dispatch
        self._prepare()

    def get_metric_dict(self, confidence_interval: float = 0.95) -> dict[int, dict[str, Any]]:
        """`subsets_` with `ci_bound`, `std_dev` and `std_err`."""
        self._check_fitted()
        return self._metrics(self.subsets_, confidence_interval)

    @property
    def named_estimators(self) -> list[tuple[str, Any]]:
        """The estimator under its class's name, which parameters may use for `estimator`."""
        return [(type(self.estimator).__name__.lower(), self.estimator)]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        return (
            params | _renamed(params, "estimator", self.named_estimators[0][0]) if deep else params
        )

    def set_params(self, **params: Any) -> Self:
        self.estimator = params.pop("estimator", self.estimator)
        return super().set_params(**_renamed(params, self.named_estimators[0][0], "estimator"))

    def _checked_sizes(self, possible: range) -> range:
        wanted = self.k_features
        if isinstance(wanted, str) and wanted in ("best", "parsimonious"):
            wanted = (possible.start, possible.stop - 1)
        limits = wanted if isinstance(wanted, tuple) else (wanted, wanted)
        if isinstance(wanted, str | list) or len(limits) != 2:
            raise AttributeError(
                "k_features must be a number, a tuple (least, most), 'best' or 'parsimonious', "
                f"not {wanted!r}."
            )
        return size_range(*limits, possible, "k_features")

    def _counts(self, features: Features) -> dict[int, int]:
        total, fixed = features.group_count, len(features.fixed)
        if self.forward:
            return {size: total - size + 1 for size in range(fixed + 1, self._sizes.stop)}
        return {size: size + 1 - fixed for size in range(self._sizes.start, total)}

    def _search(self, features: Features, judge: Judge) -> None:
        last_size = self._sizes[-1 if self.forward else 0]
        walk = SequentialSearch(features, judge, self.forward, self.floating, self.tol, last_size)
        try:
            for visit in walk.steps():
                position = f"Features: {len(visit.members)}/{walk.last_size}"
                if self.verbose > 1:
                    report(f"\n[{time.strftime('%F %T')}] {position} -- score: {visit.average}")
                elif self.verbose:
                    report(f"\r{position}")
            walk.settle([walk.best[size] for size in self._eligible(walk.best)])
        finally:
            for size, visit in walk.best.items():
                entries = features.records(visit.columns[None], [visit.scores], [visit.average])
                self.subsets_[size] = entries[0]

    def _eligible(self, reached: dict[int, Any]) -> list[int]:
        """`tol` or Ctrl-C can end the search before any size that was asked for."""
        return [size for size in reached if size in self._sizes] or list(reached)

    def _winner(self) -> dict[str, Any]:
        records = self.subsets_
        winner = best_record(records[size] for size in self._eligible(records))
        winner = winner or next(iter(records.values()))
        if self.k_features == "parsimonious":
            winning_size = next(size for size, record in records.items() if record is winner)
            for size, record in records.items():
                # mlxtend's allowance, which divides by the number of folds and not by its root.
                allowance = np.std(record["cv_scores"]) / len(record["cv_scores"])
                if size < winning_size and record["avg_score"] >= winner["avg_score"] - allowance:
                    winning_size, winner = size, record
        return winner

    def _name_results(self, columns: Any, names: Any, score: Any) -> None:
        self.k_feature_idx_, self.k_feature_names_, self.k_score_ = columns, names, score


def _renamed(params: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    return {
        new + name.removeprefix(old) if name.partition("__")[0] == old else name: value
        for name, value in params.items()
    }
