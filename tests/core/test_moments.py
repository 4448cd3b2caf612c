"""Summaries that are made a piece at a time equal those of all rows, and spare memory."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import leanfit as lf
from leanfit.core.block import Block
from leanfit.core.folds import Fold
from leanfit.core.moments import Moments
from leanfit.core.rows import MemoryRows
from leanfit.selection.split import Split


def scatter(x, y, weights):
    both = np.column_stack([x, y])
    mean = np.average(both, axis=0, weights=weights)
    return mean, np.cov(both.T, aweights=weights, ddof=0) * np.sum(weights)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shift", [0, 1e6])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(9001, 50), (400, 300)], ids=["many strips", "wide"])
def test_moments_of_dense_rows(order, shift, weighted, shape):
    rng = np.random.default_rng(0)
    x, y = np.array(rng.normal(shift, size=shape), order=order), rng.normal(size=shape[0])
    x[:, 7] = 0.1
    weights = rng.uniform(0.1, 3, len(y)) if weighted else np.ones(len(y))
    moments = Moments.of(Block(x, y, weights if weighted else None))
    mean, gram = scatter(x, y, weights)
    np.testing.assert_allclose(moments.mean, mean, rtol=1e-12, atol=1e-13)
    np.testing.assert_allclose(moments.gram, gram, atol=1e-9)
    assert not moments.gram[7].any()


def test_a_fold_is_factored_in_pieces():
    rng = np.random.default_rng(0)
    x, y, weights = rng.normal(5, size=(30_000, 40)), rng.normal(size=30_000), rng.random(30_000)
    train = np.arange(3000, 30_000)
    fold = Fold(name="the fold", test=np.arange(3000), train=train)
    rows = Split(MemoryRows(Block(x, y, weights)), [fold]).training(0)
    factor, peak = traced(lambda: rows.factor)
    mean, gram = scatter(x[train], y[train], weights[train])
    np.testing.assert_allclose(factor.mean, mean, atol=1e-12)
    np.testing.assert_allclose(factor.root.T @ factor.root, gram, atol=1e-8)
    assert peak < 0.75 * x.nbytes


def test_wide_ridge_keeps_no_copy_of_a_nearly_collinear_design():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(60, 20_000)), rng.normal(size=60)
    x[1] = x[0] + 1e-6 * rng.normal(size=20_000)
    folds = np.arange(60) % 6
    _, peak = traced(lambda: lf.ridge(x, y, penalty=[1.0, 0.1], cv=folds, n_jobs=1))
    assert peak < 2 * x.nbytes


def traced(call):
    """The call's value, and the most that it had allocated."""
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("weighted", [False, True])
def test_a_sparse_column_far_from_zero_keeps_its_spread(weighted):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200, 4)) * (rng.random((200, 4)) < 0.2)
    x[:, 1], x[:, 3] = 1.7e9 + 100 * rng.standard_normal(200), 14.62
    y, weights = rng.standard_normal(200), rng.uniform(1, 2, 200) if weighted else None
    moments = Moments.of(Block(sparse.csc_array(x), y, weights))
    expected = np.cov(np.column_stack([x - x[0], y]).T, aweights=weights, ddof=0)
    np.testing.assert_allclose(moments.gram / moments.weight, expected, rtol=1e-9, atol=0)


@pytest.mark.parametrize("method", [lf.lasso, lf.ridge])
def test_least_squares_on_such_a_column_is_as_on_a_dense_one(method):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200, 5)) * (rng.random((200, 5)) < 0.3)
    x[:, 0] = rng.standard_normal(200)
    y = x[:, 0] + x[:, 1] + rng.standard_normal(200)
    x[:, 0] = 1.7e9 + 100 * x[:, 0]
    dense, thin = (method(each, y, penalty=[0.1, 0.01], cv=3) for each in (x, sparse.csr_array(x)))
    assert dense.coef["x0"] == pytest.approx(0.01, rel=0.2)
    np.testing.assert_allclose(thin.coef, dense.coef, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(thin.path.cv_error, dense.path.cv_error, rtol=1e-4)
