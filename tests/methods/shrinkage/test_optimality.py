"""The optimality conditions hold along whole paths, on every road through the solver."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import leanfit as lf
from leanfit.core.block import Block
from leanfit.core.families import FAMILIES
from leanfit.core.problem import Problem
from leanfit.core.rows import MemoryRows
from leanfit.core.task import Task
from leanfit.core.terms import Terms
from leanfit.methods.keywords import ElasticNetKeywords
from leanfit.methods.shrinkage.elastic_net import elastic_net
from oracles.penalty_conditions import correlated, draw_response, violation_of, worst_violation
from support.streams import streamed

pytestmark = pytest.mark.filterwarnings("error::leanfit.LeanfitWarning")

FAMILY_NAMES = ["gaussian", "binomial", "poisson"]
# A gap is the square of a violation wherever the objective is smooth.
TOL, ALLOWED = 1e-11, 3e-5
SEEDS = st.integers(0, 2**32 - 1)


def table_of(fit, intercept=True):
    coef = fit.coef_path.drop(columns="Intercept", errors="ignore").to_numpy()
    return np.column_stack([fit.coef_path.Intercept if intercept else np.zeros(len(coef)), coef])


@settings(max_examples=40)
@given(
    seed=SEEDS,
    shape=st.sampled_from([(30, 1), (60, 8), (120, 50), (25, 24), (20, 60), (30, 300)]),
    family=st.sampled_from(FAMILY_NAMES),
    l1_ratio=st.sampled_from([1.0, 1.0, 0.5, 0.05, 0.0]),
    rho=st.sampled_from([0.0, 0.7, 0.999]),
    switches=st.tuples(*[st.booleans()] * 6),
)
def test_plain_columns(seed, shape, family, l1_ratio, rho, switches):
    weighted, offset, factored, no_intercept, unscaled, thin = switches
    rng, (n, p) = np.random.default_rng(seed), shape
    x = correlated(rng, n, p, rho) + 0.5
    y = draw_response(rng, x[:, :3].sum(axis=1) - 1, family)
    x *= rng.uniform(0.2, 5, p)
    if thin:
        x = sparse.csr_array(x * (rng.random(shape) < 0.5))
    shared = {
        "family": family,
        "l1_ratio": l1_ratio,
        "weights": rng.uniform(0.2, 3, n) if weighted else None,
        "offset": rng.normal(size=n) if offset else None,
        "standardize": not unscaled,
        "intercept": not no_intercept,
    }
    factors = rng.uniform(0.3, 3, p) * (np.arange(p) != 1) if factored else None
    fit = lf.elastic_net(x, y, penalty_factor=factors, by="ebic", tol=TOL, **shared)
    table = table_of(fit, not no_intercept)
    assert worst_violation(x, y, table, fit.path.penalty, factors=factors, **shared) < ALLOWED


@given(
    seed=SEEDS,
    shape=st.sampled_from([(80, 3), (200, 16), (30, 20)]),
    family=st.sampled_from(FAMILY_NAMES),
    l1_ratio=st.sampled_from([1.0, 1.0, 0.4, 0.0]),
)
@settings(max_examples=20)
def test_factors_as_groups(seed, shape, family, l1_ratio):
    rng, (n, count) = np.random.default_rng(seed), shape
    levels = rng.integers(2, 6, count)
    hidden = correlated(rng, n, count, 0.8)
    codes = hidden.argsort(axis=0).argsort(axis=0) * levels // n
    data = pd.DataFrame(codes).add_prefix("f").astype("category")
    y, weights = draw_response(rng, hidden[:, 0], family), rng.uniform(0.5, 2, n)
    shared = {"family": family, "l1_ratio": l1_ratio, "weights": weights}
    fit = lf.elastic_net(data, y, by="ebic", tol=TOL, **shared)
    x = pd.get_dummies(data, drop_first=True, dtype=float).to_numpy()
    assert violation_of(fit, x, y, widths=levels - 1, **shared) < ALLOWED


@pytest.mark.parametrize(
    ("family", "l1_ratio"), [("gaussian", 1), ("gaussian", 0), ("binomial", 0.5), ("poisson", 1)]
)
def test_large_sparse_active_sets(family, l1_ratio):
    rng = np.random.default_rng(1)
    x = sparse.random_array((900, 1100), density=0.006, rng=rng, format="csc")
    x = x[:, np.diff(x.indptr) > 0]
    y = draw_response(rng, x @ rng.normal(size=x.shape[1]), family)
    shared = {"family": family, "l1_ratio": l1_ratio, "weights": rng.uniform(0.5, 2, 900)}
    fit = lf.elastic_net(x, y, penalty=[0.05, 0.02, 0.005], by="ebic", tol=TOL, **shared)
    assert fit.path["size"].max() > 450
    assert violation_of(fit, x, y, **shared) < ALLOWED


def test_sparse_columns_that_are_nearly_copies():
    rng = np.random.default_rng(1)
    x = sparse.csc_array(correlated(rng, 40, 500, 0.9999) * (rng.random((40, 500)) < 0.3))
    y = draw_response(rng, 9 * x[:, [0, 1, 2]].sum(axis=1), "poisson")
    fit = lf.ridge(x, y, family="poisson", penalty=[1, 0.1, 1e-4], by="ebic", tol=TOL)
    assert violation_of(fit, x, y, family="poisson", l1_ratio=0) < ALLOWED


def test_far_more_active_columns_than_rows():
    rng = np.random.default_rng(2)
    x = correlated(rng, 30, 2600)
    y = draw_response(rng, x[:, 0], "gaussian")
    fit = lf.elastic_net(x, y, l1_ratio=0.001, penalty=[30, 3], by="ebic", tol=TOL)
    assert fit.path["size"].max() > 2000
    assert violation_of(fit, x, y, l1_ratio=0.001) < ALLOWED


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_far_more_active_groups_than_rows(family):
    rng = np.random.default_rng(2)
    x = correlated(rng, 30, 2400)
    y = draw_response(rng, x[:, 0], family)
    terms = Terms([""] * 600, [""] * 2400, np.arange(0, 2401, 4), np.zeros(600, dtype=bool))
    problem = Problem(MemoryRows(Block(x, y)), terms, FAMILIES[family])
    path = elastic_net(problem, ElasticNetKeywords(l1_ratio=0.001, penalty=3, tol=TOL), Task()).path
    assert path.size[0] > 2000
    table = np.append(path.intercept, path.row_coef(0, 2400))[None]
    assert worst_violation(x, y, table, [3], family, 0.001, widths=[4] * 600) < ALLOWED


@pytest.mark.parametrize("order", "CF")
def test_rows_in_several_pieces_give_one_answer_on_any_number_of_threads(order):
    rng = np.random.default_rng(3)
    x = np.asarray(correlated(rng, 11_000, 50), order=order)
    y = draw_response(rng, x[:, 0] - x[:, 9], "binomial")
    one, two = (lf.lasso(x, y, penalty=[0.1, 0.03, 0.004], by="bic", n_jobs=k) for k in (1, 2))
    assert one.coef_path.equals(two.coef_path)
    assert violation_of(one, x, y, family="binomial") < ALLOWED


@pytest.mark.parametrize("family", FAMILY_NAMES)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_rows_that_are_not_in_memory(family, l1_ratio):
    rng = np.random.default_rng(4)
    x = correlated(rng, 90, 6) + 2
    block = Block(x, draw_response(rng, x[:, 0] - 2, family), rng.uniform(1, 2, 90), x[:, 1] / 9)
    terms = Terms(list("abcd"), list("abbbcd"), np.array([0, 1, 4, 5, 6]), np.arange(4) == 3)
    keywords = ElasticNetKeywords(l1_ratio=l1_ratio, relax=True, tol=TOL, penalty=[0.1, 0.01, 0])
    held, passed = (
        elastic_net(Problem(rows, terms, FAMILIES[family]), keywords, Task()).path
        for rows in (MemoryRows(block), streamed(block))
    )
    for name in ("coef", "intercept", "deviance", "df"):
        np.testing.assert_allclose(getattr(passed, name), getattr(held, name), atol=1e-6)


@pytest.mark.parametrize("standardize", [True, False])
def test_wide_discrete_columns_with_many_copies(standardize):
    rng = np.random.default_rng(5)
    distinct = 1.0 * (rng.random((40, 150)) < 0.2)
    x = np.hstack([distinct, 1 - distinct[:, :90], 3 * distinct[:, 60:]])
    y, weights = np.round(distinct[:, ::9].sum(axis=1)), rng.integers(1, 3, 40)
    shared = {"standardize": standardize, "weights": weights, "family": "gaussian"}
    fit = lf.lasso(x, y, by="ebic", tol=TOL, **shared)
    assert violation_of(fit, x, y, **shared) < ALLOWED
    later = fit.coef_path.to_numpy()[:, 151:]
    assert not later[:, :90].any()
    assert later[:, 90:].any() != standardize
