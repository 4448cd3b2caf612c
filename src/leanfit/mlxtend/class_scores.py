"""The usual scores of classifiers, for many models at once.

Those that count rows take scikit-learn's steps in its order, so that ties fall as they do there.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import rankdata

from leanfit.core.arrays import Floats, Ints


class ClassMetric(NamedTuple):
    """`score` takes linear predictors by model, row and predictor, and the rows' classes."""

    score: Callable[[Floats, Ints], Floats]
    # Whether it equals scikit-learn's to the last bit.
    exact: bool = True
    # Whether it needs the classes 0 and 1.
    binary: bool = False


def _predicted(linear: Floats) -> Ints:
    return linear.argmax(axis=2) if linear.shape[2] > 1 else 1 * (linear[..., 0] > 0)


def _accuracy(linear: Floats, y: Ints) -> Floats:
    return (_predicted(linear) == y).mean(axis=1)


def _from_counts(rate: str, average: str, linear: Floats, y: Ints) -> Floats:
    classes = np.arange(max(linear.shape[2], 2))[:, None]
    said, true = _predicted(linear)[:, None] == classes, y == classes
    hits, claims, support = (said & true).sum(axis=2), said.sum(axis=2), true.sum(axis=1)
    possible = {"precision": claims, "recall": support, "f1": (claims + support) / 2}[rate]
    rates = hits / np.maximum(possible, 0.5)
    if not average:
        return rates[:, 1]
    return np.average(rates, axis=1, weights=support if average == "_weighted" else None)


def _area_under_curve(linear: Floats, y: Ints) -> Floats:
    events, ranks = int(y.sum()), rankdata(linear[..., 0], axis=1)
    return (ranks @ y - events * (events + 1) / 2) / (events * (len(y) - events))


def _log_likelihood(linear: Floats, y: Ints) -> Floats:
    if linear.shape[2] > 1:
        chances = softmax(linear, axis=2)[:, np.arange(len(y)), y]
    else:
        chances = np.abs(1 - y - expit(linear[..., 0]))
    least = np.finfo(float).eps
    return np.log(chances.clip(least, 1 - least)).mean(axis=1)


CLASS_METRICS = {
    "accuracy": ClassMetric(_accuracy),
    "balanced_accuracy": ClassMetric(partial(_from_counts, "recall", "_macro")),
    "roc_auc": ClassMetric(_area_under_curve, exact=False, binary=True),
    "neg_log_loss": ClassMetric(_log_likelihood, exact=False),
} | {
    rate + average: ClassMetric(partial(_from_counts, rate, average), binary=not average)
    for rate in ("precision", "recall", "f1")
    for average in ("", "_macro", "_weighted")
}
