"""Pipelines that scale each column by itself, so that one fit of the scalers serves all subsets."""

from copy import copy
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from leanfit.core.arrays import Floats, Ints
from leanfit.core.tolerances import DEPENDENT

_SCALERS = (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler)


def final_step(estimator: Any) -> Any:
    """The model after the scalers of a pipeline, or else the estimator itself."""
    if type(estimator) is Pipeline and all(type(step) in _SCALERS for step in scalers(estimator)):
        return estimator[-1]
    return estimator


def scalers(estimator: Any) -> list[Any]:
    steps = estimator.steps[:-1] if type(estimator) is Pipeline else []
    return [step for _, step in steps if step not in (None, "passthrough")]


class FoldScalers:
    """An estimator's scalers, if it has any, fitted to all the columns of one training set."""

    def __init__(self, estimator: Any) -> None:
        self.estimator, self.steps = estimator, list(map(clone, scalers(estimator)))
        # The columns that are all but constant, of which scaling leaves only the rounding error.
        self.erratic = np.empty(0, dtype=np.int64)

    def fit_transform(self, x: Floats) -> Floats:
        """`x` may be overwritten, here and in `transform`."""
        if self.steps:
            spread, first = np.ptp(x, axis=0), x[0]
            exact = (spread == 0) & (first == np.round(first))
            self.erratic = np.flatnonzero((spread < DEPENDENT * np.abs(first)) & ~exact)
        for step in self.steps:
            x = step.fit_transform(x)
            if not isinstance(x, np.ndarray):
                raise TypeError("The scaler is set to give a table.")
        return x

    def transform(self, x: Floats) -> Floats:
        for step in self.steps:
            x = step.transform(x)
        return x

    def fitted(self, columns: Ints, learnt: dict[str, Any]) -> Any:
        """The estimator as if fitted to these columns, of which its model has `learnt` this."""
        model = copy(final_step(self.estimator))
        vars(model).pop("feature_names_in_", None)
        vars(model).update(learnt, n_features_in_=len(columns))
        if type(self.estimator) is not Pipeline:
            return model
        steps = [*(_narrowed(step, columns) for step in self.steps), model]
        pipeline = copy(self.estimator)
        pipeline.steps = [
            (name, step if step in (None, "passthrough") else steps.pop(0))
            for name, step in pipeline.steps
        ]
        return pipeline


def _narrowed(scaler: Any, columns: Ints) -> Any:
    narrow = copy(scaler)
    for name, value in vars(scaler).items():
        if name.endswith("_") and np.ndim(value):
            setattr(narrow, name, value[columns])
    narrow.n_features_in_ = len(columns)
    return narrow
