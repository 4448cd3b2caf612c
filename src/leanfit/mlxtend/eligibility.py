"""Whether a call can take the fast path, and would gain by it."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.linear_model import LinearRegression, Ridge

from leanfit.core.block import Block
from leanfit.core.folds import Fold
from leanfit.mlxtend.pipelines import final_step
from leanfit.mlxtend.refitting import Refitter

_MOST_SUMMARY_CELLS = 1 << 26


def eligible_block(refitter: Refitter, counts: dict[int, int]) -> Block | None:
    """The data for LinearRegression's or Ridge's fast path, or None to refit.

    `counts` are the subsets to score, by size.
    """
    if not _is_plain(final_step(refitter.estimator)):
        return None
    block = as_block(refitter, refitter.y)
    if block is None or not _can_summarise(refitter.folds or [], *block.x.shape):
        return None
    return block if _saves_time(counts, *block.x.shape) else None


def _is_plain(estimator: Any) -> bool:
    """Whether it is exactly one of the two classes, with valid settings and a direct solver."""
    if type(estimator) is Ridge:
        direct = estimator.solver in ("auto", "cholesky", "svd")
        valid = direct and _within(estimator.alpha, np.inf)
    else:
        valid = type(estimator) is LinearRegression and _within(getattr(estimator, "tol", 0), 0.1)
    return valid and estimator.positive is False and type(estimator.fit_intercept) is bool


def _within(value: Any, limit: float) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < limit


def as_block(refitter: Refitter, y: Any) -> Block | None:
    """The data, if scikit-learn would fit them without complaint and in double precision."""
    x, estimator, keyword = refitter.x, refitter.estimator, "sample_weight"
    if final_step(estimator) is not estimator:
        keyword = f"{estimator.steps[-1][0]}__{keyword}"
    weights, routed = refitter.fit_params.get(keyword), get_config()["enable_metadata_routing"]
    if not isinstance(x, np.ndarray) or refitter.fit_params.keys() - {keyword} or routed:
        return None
    if x.dtype != np.float64 and x.dtype.kind not in "iubO":
        return None
    try:
        x, y = np.asarray(x, dtype=float), np.asarray(y)
        shares = np.ones(len(x)) if weights is None else np.asarray(weights, dtype=float)
    except (TypeError, ValueError):
        return None
    rows = (len(x),)
    if y.dtype.kind not in "fiub" or y.shape not in (rows, (*rows, 1)) or shares.shape != rows:
        return None
    y = y.astype(float).ravel()
    # This also turns away NaN, and values whose squares would overflow.
    moderate = all(v.size and v.min() > -1e70 and v.max() < 1e70 for v in (x, y, shares))
    if not moderate or shares.min() <= 0:
        return None
    return Block(x, y, None if weights is None else shares)


def _saves_time(counts: dict[int, int], rows: int, width: int) -> bool:
    """A few small subsets of thousands of columns are quicker to fit than all are to summarise.

    Costs are rough numbers of multiplications, and calling scikit-learn is worth millions.
    """
    short, long = sorted((rows, width))
    refits = sum(
        count * (3_000_000 + rows * size * (60 + min(rows, size))) for size, count in counts.items()
    )
    return short**2 * (long // 4 + short) < refits


def _can_summarise(folds: list[Fold], count: int, width: int) -> bool:
    filled = all(len(fold.test) and fold.training_count(count) for fold in folds)
    return filled and len(folds) * min(count, width) * width <= _MOST_SUMMARY_CELLS
