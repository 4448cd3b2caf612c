"""The library's methods as scikit-learn estimators."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, _safe_indexing, assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from leanfit.api import select
from leanfit.core.arrays import Bools, Floats
from leanfit.core.errors import LeanfitError, counted, listing
from leanfit.core.tolerances import TINY
from leanfit.methods.table import METHODS, NAMED_METHODS, method_named
from leanfit.selection.keywords import ChoiceKeywords
from leanfit.selection.without_rows import without_rows

__all__ = ["SelectionClassifier", "SelectionRegressor", "SubsetSelector"]

_ALLOW_MISSING = "Impute them, or pass keywords={'missing': 'fill'}."


class _SelectionEstimator(BaseEstimator):
    """
    Parameters
    ----------
    method : "best_subset", "forward", "backward", "both", "ridge", "lasso", "elastic_net", "pcr",
        "pls", "full" or "null".
    by, cv, rule, size : what chooses the model, as in the function of that method.
    keywords : a dict of the function's other keywords, such as `{"max_size": 5}`.

    Attributes
    ----------
    selection_ : the `leanfit.Selection`, with the path and the chosen model. A pickle keeps it
        without the training rows.
    """

    def __init__(
        self,
        method: str = "best_subset",
        *,
        by: str | None = ChoiceKeywords.by,
        cv: Any = ChoiceKeywords.cv,
        rule: str = ChoiceKeywords.rule,
        size: int | None = ChoiceKeywords.size,
        keywords: Mapping[str, Any] | None = None,
    ) -> None:
        self.method, self.by, self.cv, self.rule, self.size = method, by, cv, rule, size
        self.keywords = keywords

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__ == __name__:
            cls.__doc__ = f"{cls.__doc__}\n{_SelectionEstimator.__doc__}"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Run the method. Rows with the same label in `groups` stay in one fold."""
        method, keywords = method_named(self.method), self._keywords()
        if y is None:
            raise LeanfitError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        X = self._checked(X, reset=True)
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        if sample_weight is not None:
            sample_weight = _checked_weights(sample_weight, len(y))
        own = {"by": self.by, "cv": self.cv, "rule": self.rule}
        given = {"weights": sample_weight, "groups": groups, "size": self.size}
        own |= {name: value for name, value in given.items() if value is not None}
        if repeated := sorted(own.keys() & keywords.keys()):
            raise LeanfitError(
                f"Take {listing(repeated)} out of keywords: it has its own argument."
            )
        response, implied = self._response(y, sample_weight)
        selection = select(method, X, response, {**implied, **keywords, **own})
        wanted = len(y) if sample_weight is None else int(np.count_nonzero(sample_weight))
        if selection.n_rows < wanted and not keywords.keys() & {"missing", "weights"}:
            lacking = counted(wanted - selection.n_rows, "row")
            raise LeanfitError(f"X has missing values (NaN) in {lacking}. {_ALLOW_MISSING}")
        self.selection_ = selection
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "selection_" in state:
            state["selection_"] = without_rows(self.selection_)
        return state

    # Copies stay in this process, so unlike pickles they keep the rows.

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__dict__.update(deepcopy(vars(self), memo))
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "selection_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        method = (NAMED_METHODS | METHODS).get(str(self.method))
        tags.input_tags.sparse = method is not None and method.takes_sparse
        tags.input_tags.allow_nan = (
            isinstance(self.keywords, Mapping) and "missing" in self.keywords
        )
        tags.target_tags.required = True
        return tags

    def _keywords(self) -> Mapping[str, Any]:
        if not isinstance(self.keywords, Mapping | None):
            raise LeanfitError(f"keywords must be a dict, not {self.keywords!r}.")
        return self.keywords or {}

    def _response(self, y: Any, weights: Floats | None) -> tuple[Any, dict[str, Any]]:
        """The response to pass on, and the keywords that it implies."""
        return y, {}

    def _checked(self, X: Any, reset: bool) -> Any:
        """A table stays as it is, since its types say which columns are factors."""
        if hasattr(X, "columns"):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        accepts = self.__sklearn_tags__().input_tags
        has_text = isinstance(X, np.ndarray) and X.dtype.kind in "OU"
        has_text = has_text and any(isinstance(cell, str) for cell in X.flat)
        return validate_data(
            self,
            X,
            reset=reset,
            dtype=None if has_text else "numeric",
            accept_sparse=["csc", "csr"] if accepts.sparse or not reset else False,
            ensure_all_finite="allow-nan" if accepts.allow_nan else True,
            ensure_min_samples=2 if reset else 1,
        )


def _checked_weights(weights: Any, count: int) -> Floats:
    weights = np.full(count, weights) if np.isscalar(weights) else weights
    weights = check_array(
        weights, ensure_2d=False, dtype=float, ensure_non_negative=True, input_name="sample_weight"
    )
    if weights.shape != (count,) or not weights.any():
        raise LeanfitError(f"sample_weight needs {count:,} values, one for each row, not all zero.")
    return weights


class SubsetSelector(SelectorMixin, _SelectionEstimator):
    """Keep the columns that a method chooses. A factor is kept or dropped as a whole."""

    def transform(self, X: Any) -> Any:
        """The chosen columns. A table's keep their types if `set_output` asks for a table."""
        if not hasattr(X, "columns"):
            return super().transform(X)
        # The inherited method converts the whole table first, which fails on some mixes of types.
        columns = self.get_support(indices=True)
        chosen = _safe_indexing(self._checked(X, reset=False), columns, axis=1)
        # What it makes of one row of zeros shows what `set_output` has asked for.
        names = getattr(self, "feature_names_in_", None)
        probe = super().transform(pd.DataFrame(np.zeros((1, self.n_features_in_)), columns=names))
        return np.asarray(chosen) if isinstance(probe, np.ndarray) else chosen

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        model = self.selection_.model
        return np.isin(model.roles.input_names, model.encoder.needed_columns)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class _Predictor(_SelectionEstimator):
    def _slopes(self) -> Floats:
        check_is_fitted(self)
        model = self.selection_.model
        if len(model.slopes) > len(model.terms):
            raise AttributeError("A term has several coefficients. Read selection_.coef instead.")
        slopes = pd.DataFrame(model.slopes, list(model.terms))
        return slopes.reindex(model.roles.input_names, fill_value=0.0).to_numpy(float, copy=True).T

    def _intercept(self) -> Any:
        check_is_fitted(self)
        intercept = self.selection_.model.intercept
        return 0.0 if intercept is None else intercept

    def _linear_predictor(self, X: Any) -> Floats:
        check_is_fitted(self)
        model = self.selection_.model
        table = model.table(self._checked(X, reset=False), {})
        eta = model.linear_predictor(table, None, "warn")
        if lacking := int(np.isnan(eta).reshape(len(eta), -1).any(axis=1).sum()):
            raise LeanfitError(
                f"X lacks values (NaN) that the model needs in {counted(lacking, 'row')}. "
                f"{_ALLOW_MISSING}"
            )
        return eta


class SelectionRegressor(RegressorMixin, _Predictor):
    """Predict a number with the model that a method chooses: by least squares, unless `keywords`
    names another family."""

    def predict(self, X: Any) -> Floats:
        eta = self._linear_predictor(X)
        return self.selection_.model.roles.response.family.mean(eta)

    @property
    def coef_(self) -> Floats:
        """One for each column of X, and 0 for those not chosen."""
        return self._slopes()[0]

    @property
    def intercept_(self) -> float:
        return self._intercept()

    def _response(self, y: Any, weights: Floats | None) -> tuple[Any, dict[str, Any]]:
        # Left to itself, the library takes a response of 0 and 1 for two classes.
        return y, {"family": "gaussian"}


class SelectionClassifier(ClassifierMixin, _Predictor):
    """Tell classes apart with the logistic or multinomial model that a method chooses."""

    def decision_function(self, X: Any) -> Floats:
        """The log odds of `classes_[1]`, or with more classes the log-probability of each."""
        eta = self._linear_predictor(X)
        if eta.ndim == 1:
            return eta
        return np.log(np.maximum(self.selection_.model.roles.response.family.mean(eta), TINY))

    def predict_proba(self, X: Any) -> Floats:
        scores = self.decision_function(X)
        return expit(np.outer(scores, [-1, 1])) if scores.ndim == 1 else softmax(scores, axis=1)

    def predict(self, X: Any) -> Any:
        scores = self.decision_function(X)
        return self.classes_[
            (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        ]

    @property
    def coef_(self) -> Floats:
        """By column of X, with 0 for those not chosen: one row, or one for each class."""
        return self._slopes()

    @property
    def intercept_(self) -> Floats:
        return np.atleast_1d(self._intercept())

    def _response(self, y: Any, weights: Floats | None) -> tuple[Any, dict[str, Any]]:
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if np.count_nonzero(np.bincount(codes, weights)) == 1:
            raise LeanfitError(
                "y has one class in the rows of positive weight, and two are needed."
            )
        # A class that has no weight takes no part, and its rows may stand in any other.
        seen = np.bincount(codes, weights) > 0
        classes, codes = classes[seen], np.maximum(np.cumsum(seen) - 1, 0)[codes]
        families = ("binomial",) if len(classes) == 2 else ("multinomial", "ordinal")
        if (
            "event" in self._keywords()
            or self._keywords().get("family", families[0]) not in families
        ):
            raise LeanfitError(
                f"For {len(classes):,} classes the classifier is a {' or '.join(families)} model "
                "of classes_. Take event and family out of keywords."
            )
        self.classes_ = classes
        labels = pd.Categorical.from_codes(codes, classes.astype(str), ordered=True)
        return labels, {"family": families[0]}
