"""Bounds at zero on the coefficients of penalised paths."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse
from sklearn.linear_model import ElasticNet

import leanfit as lf
from oracles.penalty_conditions import correlated, draw_response, violation_of
from support.files import r_output
from support.tables import hitters

pytestmark = pytest.mark.filterwarnings("error::leanfit.LeanfitWarning")


def named(signs):
    return {f"x{j}": int(sign) for j, sign in enumerate(signs)}


@settings(max_examples=30)
@given(
    seed=st.integers(0, 2**32 - 1),
    shape=st.sampled_from([(30, 1), (60, 8), (120, 50), (20, 60), (30, 300)]),
    family=st.sampled_from(["gaussian", "binomial", "poisson"]),
    l1_ratio=st.sampled_from([1.0, 0.5, 0.0]),
    thin=st.booleans(),
)
def test_paths_meet_the_kkt_conditions(seed, shape, family, l1_ratio, thin):
    rng = np.random.default_rng(seed)
    x, signs = correlated(rng, *shape, 0.7), rng.integers(-1, 2, shape[1])
    y = draw_response(rng, x[:, :3].sum(axis=1) / 2, family)
    x = sparse.csr_array(x * (rng.random(shape) < 0.5)) if thin else x
    factors = (np.arange(shape[1]) != 1) * 1.0
    shared = {"family": family, "l1_ratio": l1_ratio}
    fit = lf.elastic_net(
        x, y, signs=named(signs), penalty_factor=factors, by="ebic", tol=1e-11, **shared
    )
    assert violation_of(fit, x, y, signs=signs, factors=factors, **shared) < 3e-5


def test_coordinate_descent_keeps_the_signs():
    rng = np.random.default_rng(1)
    x = sparse.random_array((900, 1500), density=0.006, rng=rng, format="csc")
    x = x[:, np.diff(x.indptr) > 0]
    y = draw_response(rng, x @ rng.normal(size=x.shape[1]), "gaussian")
    fit = lf.lasso(x, y, signs="+", penalty=[0.02, 0.002], by="ebic", tol=1e-11)
    assert fit.path["size"].max() > 450
    assert violation_of(fit, x, y, signs=np.ones(x.shape[1])) < 3e-5


def test_the_elastic_net_equals_scikit_learns():
    rng = np.random.default_rng(0)
    x = correlated(rng, 80, 10)
    y = x @ rng.normal(size=10)
    fit = lf.elastic_net(x, y, signs="+", penalty=0.05, standardize=False, by="bic")
    peer = ElasticNet(alpha=0.05, positive=True, tol=1e-12).fit(x, y)
    np.testing.assert_allclose(fit.coef_path.iloc[0, 1:], peer.coef_, atol=1e-7)


def test_folds_keep_the_signs_as_in_glmnet():
    expected = r_output("glmnet")["signed_left_out"]
    fit = lf.lasso(
        "Salary ~ .", hitters().dropna(), signs="+", penalty=expected["penalty"], cv="loo"
    )
    np.testing.assert_allclose(fit.path.cv_error, expected["error"], rtol=1e-6)


def test_the_grid_starts_where_an_allowed_term_enters():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 2))
    fit = lf.lasso(x, x @ [-5, 1], signs="+", by="bic")
    assert fit.path["size"].tolist()[:2] == [0, 1]
    assert lf.lasso(x, x @ [-5, -4], signs="+").terms == ()


def test_relaxed_refits_are_nonnegative_least_squares():
    rng = np.random.default_rng(0)
    x = correlated(rng, 40, 12, 0.95)
    y = x[:, 0] - x[:, 3] + 2 * x[:, 5] + rng.normal(size=40)
    fit = lf.elastic_net(x, y, l1_ratio=0.1, signs="+", relax=True, by="bic")
    coef, dropped = fit.coef_path.to_numpy()[:, 1:], 0
    for shrunk, refit in zip(coef[5::5], coef[9::5], strict=True):
        used = shrunk != 0
        expected = optimize.nnls((x - x.mean(axis=0))[:, used], y - y.mean())[0]
        np.testing.assert_allclose(refit[used], expected, atol=1e-7)
        dropped += not expected.all()
    assert dropped
    assert coef.min() >= 0


@pytest.mark.parametrize(
    ("family", "response"), [("cox", "Surv(time, event)"), ("ordinal", "grade"), ("gamma", "time")]
)
def test_the_path_ends_at_the_best_fit_that_has_the_signs(family, response):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(correlated(rng, 150, 3), columns=list("abc"))
    latent = data.a - data.b + data.c / 2 + rng.normal(size=150)
    data = data.assign(time=np.exp(latent), event=1, grade=np.digitize(latent, [-1, 1]))
    fit = lf.lasso(
        f"{response} ~ a + b + c", data, family=family, signs="+", penalty=[1e-7, 0], by="bic"
    )
    subsets = [list(each) for size in (1, 2, 3) for each in combinations("abc", size)]
    fits = [(lf.fit(f"{response} ~ {'+'.join(s)}", data, family=family), s) for s in subsets]
    best, terms = min(
        ((each, s) for each, s in fits if (each.coef[s] > 0).all()),
        key=lambda pair: pair[0].path.deviance.iloc[0],
    )
    expected = best.coef[terms].reindex(list("abc"), fill_value=0)
    np.testing.assert_allclose(fit.coef_path[list("abc")], [expected] * 2, atol=1e-4)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_kept_term_that_separates_obeys_its_sign(sign):
    rng = np.random.default_rng(0)
    x = np.column_stack([np.arange(80) < 12, rng.normal(size=(80, 2))])
    y = np.maximum(draw_response(rng, x[:, 1], "binomial"), x[:, 0])
    shared = {"penalty": [0.05, 0.01, 0], "relax": True, "by": "bic"}
    table = lf.lasso(x, y, keep="x0", signs={"x0": sign}, **shared).coef_path
    if sign > 0:
        np.testing.assert_allclose(table, lf.lasso(x, y, keep="x0", **shared).coef_path, atol=1e-4)
    else:
        assert not table.pop("x0").any()
        np.testing.assert_allclose(table, lf.lasso(x[:, 1:], y, **shared).coef_path, atol=1e-4)
