"""What the lasso and the elastic net promise beyond optimality."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse

import leanfit as lf
from leanfit.core.block import Block
from leanfit.core.families import FAMILIES
from leanfit.core.problem import Problem
from leanfit.core.rows import MemoryRows
from leanfit.core.task import Task
from leanfit.core.terms import Terms
from leanfit.methods.keywords import ElasticNetKeywords
from leanfit.methods.shrinkage import degrees_of_freedom
from leanfit.methods.shrinkage.elastic_net import elastic_net
from oracles.penalty_conditions import correlated, draw_response
from support.tables import hitters, table

pytestmark = pytest.mark.filterwarnings("error::leanfit.LeanfitWarning")

BOTH_SHAPES = pytest.mark.parametrize("shape", [(80, 6), (30, 70)])
TWO_FAMILIES = pytest.mark.parametrize("family", ["gaussian", "binomial"])
PENALTIES = {"penalty": [0.2, 0.05, 0.01], "by": "bic", "tol": 1e-10}


def sample(shape=(80, 6), family="gaussian", seed=0):
    rng = np.random.default_rng(seed)
    x = correlated(rng, *shape)
    return x, draw_response(rng, 2 * x[:, 0] - x[:, 2], family)


def path_of(x, y, family="gaussian", starts=None, **keywords):
    starts = np.arange(x.shape[1] + 1) if starts is None else np.array(starts)
    terms = Terms([""] * (len(starts) - 1), [""] * x.shape[1], starts, starts[1:] < 0)
    problem = Problem(MemoryRows(Block(x, y)), terms, FAMILIES[family])
    return elastic_net(problem, ElasticNetKeywords(**keywords), Task()).path


@TWO_FAMILIES
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_the_grid_starts_where_the_first_term_enters(family, l1_ratio):
    x, y = sample(family=family)
    path = lf.elastic_net(x, y, l1_ratio=l1_ratio, keep="x1", by="bic").path
    assert list(path.terms[0]) == ["x1"]
    just_below = path.penalty[0] * (1 - 1e-5)
    assert len(lf.elastic_net(x, y, l1_ratio=l1_ratio, keep="x1", penalty=just_below).terms) == 2


@TWO_FAMILIES
@pytest.mark.parametrize("l1_ratio", [0.5, 1e-4, 0.0])
def test_the_grid_runs_from_nearly_null_to_nearly_unpenalised_in_any_units(family, l1_ratio):
    x, y = sample(family=family)
    y = y * 1e6 if family == "gaussian" else y
    df = path_of(x, y, family, l1_ratio=l1_ratio).df
    assert df[0] < 0.02
    assert df[-1] > 5.8


def test_the_grid_is_extended_at_most_twice():
    x, _ = sample()
    penalties = lf.lasso(x, x @ np.arange(1, 7)).path.penalty
    assert len(penalties) == 200
    np.testing.assert_allclose(np.diff(np.log(penalties)), np.log(1e-3) / 99)


@TWO_FAMILIES
def test_each_given_penalty_has_a_row_and_zero_is_the_ordinary_fit(family):
    x, y = sample(family=family)
    fit = lf.lasso(x, y, penalty=[0.01, 0, 50, 0.01], by="aic")
    assert fit.path.penalty.tolist() == [50, 0.01, 0.01, 0]
    model = sm.OLS if family == "gaussian" else sm.GLM
    extra = {} if family == "gaussian" else {"family": sm.families.Binomial()}
    ordinary = model(y, sm.add_constant(x), **extra).fit()
    np.testing.assert_allclose(fit.coef_path.iloc[-1], ordinary.params, rtol=1e-7)
    assert fit.path.aic.iloc[-1] == pytest.approx(ordinary.aic)
    for alone in (x, sparse.csc_array(x)):
        np.testing.assert_allclose(lf.lasso(alone, y, penalty=0).coef, ordinary.params, rtol=1e-5)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"penalty": -1}, "penalty must be finite and at least 0"),
        ({"penalty": [1, np.nan]}, "penalty must be finite"),
        ({"penalty": []}, "penalty must be a number"),
        ({"penalty": "large"}, "penalty must be a number"),
        ({"penalty_factor": [1, 2]}, "2 values for 6 terms"),
        ({"penalty_factor": {"x9": 1}}, "Unknown penalty_factor term 'x9'"),
        ({"penalty_factor": {"x1": -2}}, "penalty_factor of 'x1'"),
    ],
)
def test_bad_penalties_are_refused(keywords, words):
    with pytest.raises(lf.LeanfitError, match=words):
        lf.lasso(*sample(), **keywords)


def test_a_factor_of_zero_keeps_a_term_and_all_terms_may_be_kept():
    x, y = sample()
    by_name = lf.lasso(x, y, penalty_factor=pd.Series({"x4": 0.0}), **PENALTIES)
    np.testing.assert_allclose(by_name.coef_path, lf.lasso(x, y, keep="x4", **PENALTIES).coef_path)
    np.testing.assert_allclose(lf.lasso(x, y, penalty_factor=[0] * 6).coef, lf.fit(x, y).coef)


@TWO_FAMILIES
@BOTH_SHAPES
def test_no_lasso_model_holds_redundant_columns(shape, family):
    x, y = sample(shape, family)
    x[:, 3], x[:, 4], x[:, 5] = x[:, 0] + 2, x[:, 0] - x[:, 2], -x[:, 2]
    fit = lf.lasso(x, y, by="bic")
    for row in fit.coef_path.to_numpy()[1:, 1:] != 0:
        assert np.linalg.matrix_rank(x[:, row] - x[:, row].mean(axis=0)) == row.sum()
    assert not fit.coef_path[["x3", "x5"]].any(axis=None)


def test_the_elastic_net_shares_a_coefficient_between_copies():
    x, y = sample()
    x[:, 3] = x[:, 0]
    coef = lf.elastic_net(x, y, **PENALTIES).coef_path
    np.testing.assert_allclose(coef.x0, coef.x3)


@TWO_FAMILIES
@BOTH_SHAPES
@pytest.mark.parametrize("thin", [False, True])
def test_a_column_that_is_constant_in_a_fold_is_ignored(shape, family, thin):
    x, y = sample(shape, family)
    padded = np.column_stack([x, np.full(len(y), 14.62)])
    found = path_of(sparse.csc_array(padded) if thin else padded, y, family, penalty=[0.1, 0.01])
    expected = path_of(x, y, family, penalty=[0.1, 0.01])
    assert found.columns.tolist() == expected.columns.tolist()
    np.testing.assert_allclose(found.coef, expected.coef, atol=1e-3)


@TWO_FAMILIES
@BOTH_SHAPES
def test_units_and_origins_do_not_matter(shape, family):
    x, y = sample(shape, family)
    moved = x * np.resize([1e-8, 1e8, 1], shape[1]) + np.resize([0, 0, 1e8], shape[1])
    plain, other = (lf.lasso(each, y, penalty=0.03, by="bic") for each in (x, moved))
    assert plain.terms == other.terms
    np.testing.assert_allclose(plain.predict(x), other.predict(moved), atol=1e-5)


@TWO_FAMILIES
@BOTH_SHAPES
def test_weights_act_as_repeated_rows(shape, family):
    x, y = sample(shape, family)
    weights = np.arange(len(y)) % 5
    weighted = lf.lasso(x, y, weights=weights, **PENALTIES)
    repeated = lf.lasso(x.repeat(weights, axis=0), y.repeat(weights), **PENALTIES)
    np.testing.assert_allclose(weighted.coef_path, repeated.coef_path, atol=1e-6)


@TWO_FAMILIES
@BOTH_SHAPES
@pytest.mark.parametrize("method", [lf.lasso, lf.ridge])
def test_folds_are_scaled_and_solved_on_their_own_rows(shape, family, method):
    x, y = sample(shape, family)
    folds, errors = np.arange(len(y)) % 3, []
    for fold in range(3):
        alone = method(x[folds != fold], y[folds != fold], **PENALTIES)
        scores = [alone.at(row).score(x[folds == fold], y[folds == fold]) for row in range(3)]
        errors.append([score["mse" if family == "gaussian" else "deviance"] for score in scores])
    for design in (x, sparse.csc_array(x)):
        fit = method(design, y, cv=folds, **PENALTIES)
        np.testing.assert_allclose(fit.path.cv_error, np.mean(errors, axis=0), rtol=1e-4)


@pytest.mark.parametrize("response", ["bwt", "low"])
def test_a_reference_level_does_not_matter(response):
    births = table("MASS", "birthwt")
    fits = []
    for order in ([1, 2, 3], [3, 1, 2]):
        data = births.assign(race=pd.Categorical(births.race, order))
        fit = lf.lasso(f"{response} ~ age + lwt + race + smoke + ui", data)
        assert (fit.coef_path.filter(like="race") != 0).sum(axis=1).isin([0, 2]).all()
        fits.append((fit.path.cv_error, fit.path.bic, fit.predict(data)))
    for first, second in zip(*fits, strict=True):
        np.testing.assert_allclose(first, second, rtol=1e-5)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("starts", [None, [0, 3, 4, 6]])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_df_is_the_divergence_of_the_fit(family, starts, l1_ratio):
    x, y = sample((25, 6), family)

    def fitted(response):
        path = path_of(x, response, family, starts, l1_ratio=l1_ratio, penalty=0.1, tol=1e-12)
        return path, FAMILIES[family].mean(x[:, path.columns] @ path.coef[0] + path.intercept[0])

    path, base = fitted(y)
    divergence = sum((fitted(y + step)[1] - base) @ step for step in 1e-4 * np.eye(25)) / 1e-8
    assert path.df[0] + 1 == pytest.approx(divergence, abs=1e-2)


def test_df_of_a_large_sparse_fit_is_estimated_closely():
    rng = np.random.default_rng(0)
    x = sparse.random_array((300, 2100), density=0.02, rng=rng, format="csc")
    y, penalties = rng.normal(size=300), np.geomspace(30, 3, 8)
    exact = path_of(x.toarray(), y, l1_ratio=0, penalty=penalties).df
    np.testing.assert_allclose(path_of(x, y, l1_ratio=0, penalty=penalties).df, exact, rtol=0.05)


def test_df_of_a_tall_sparse_fit_is_estimated_without_bias(monkeypatch):
    rng = np.random.default_rng(0)
    x = sparse.random_array((4000, 600), density=0.01, rng=rng, format="csc")
    y, penalties = rng.normal(size=4000), np.exp([1.0, -0.5, -2.0])
    exact = path_of(x.toarray(), y, l1_ratio=0, penalty=penalties).df
    for name in ("_MOST_EXACT", "_MOST_AT_EVERY_LAMBDA", "_PROBES"):
        monkeypatch.setattr(degrees_of_freedom, name, 200)
    np.testing.assert_allclose(path_of(x, y, l1_ratio=0, penalty=penalties).df, exact, atol=0.5)


@pytest.mark.parametrize("by", ["aic", "bic"])
@pytest.mark.parametrize("shortcut", ["_MOST_AT_EVERY_LAMBDA", "_CHEAP_HESSIAN"])
def test_approximate_df_leave_the_choice_and_its_criterion_exact(shortcut, by, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 40))
    y = x @ rng.normal(size=40) + 3 * rng.normal(size=400) > 0
    exact = lf.elastic_net(x, y, l1_ratio=0.05, by=by)
    monkeypatch.setattr(degrees_of_freedom, shortcut, 5)
    quick = lf.elastic_net(x, y, l1_ratio=0.05, by=by)
    assert (quick.path.df - exact.path.df).abs().max() > 0.01
    assert quick.chosen == exact.chosen
    assert quick.path[by][quick.chosen] == pytest.approx(exact.path[by][exact.chosen], abs=1e-6)
    validated = lf.elastic_net(x, y, l1_ratio=0.05)
    later = validated.choose(by)
    assert later.chosen == exact.chosen
    assert later.path[by][later.chosen] == pytest.approx(exact.path[by][exact.chosen], abs=1e-6)
    assert later.path.cv_error.equals(validated.path.cv_error)


@TWO_FAMILIES
@BOTH_SHAPES
def test_relaxed_rows_run_from_the_lasso_to_its_refit(shape, family):
    x, y = sample(shape, family)
    keywords = {"penalty": [0.3, 0.2], "by": "bic", "tol": 1e-10}
    fit, plain = lf.lasso(x, y, relax=True, **keywords), lf.lasso(x, y, **keywords)
    assert fit.path.blend.tolist() == [0, 0.25, 0.5, 0.75, 1] * 2
    np.testing.assert_allclose(fit.coef_path[::5], plain.coef_path)
    used = plain.coef_path.to_numpy()[-1, 1:] != 0
    refit = lf.fit(x[:, used], y)
    np.testing.assert_allclose(fit.at(9).coef, refit.coef, rtol=1e-6)
    assert fit.path.bic[9] == pytest.approx(refit.path.bic[0])


def test_relaxing_finds_the_smallest_perfect_fit():
    x, _ = sample()
    assert lf.lasso(x, 3 * x[:, 0] + x[:, 4], relax=True, by="bic").terms == ("x0", "x4")


def test_separation_is_fitted_and_named_where_nothing_penalises_it():
    x, _ = sample()
    y = (x[:, 0] > 0).astype(int)
    assert "x0" in lf.lasso(x, y).terms
    assert "x0" in lf.lasso(x, y, relax=True, cv=3).terms
    for keywords, others in (
        ({"keep": "x0"}, [f"x{j}" for j in range(1, 6)]),
        ({"penalty": 0}, []),
    ):
        firth = lf.fit(x, y, exclude=others)
        fit = lf.lasso(x, y, by="bic", **keywords)
        assert "Separation by 'x0'" in str(fit)
        np.testing.assert_allclose(fit.at(0).predict(x), firth.predict(x), atol=1e-3)


@TWO_FAMILIES
def test_failure_to_converge_is_reported(family):
    with pytest.warns(lf.LeanfitWarning, match="did not converge"):
        fit = lf.lasso(*sample(family=family), tol=0, penalty=np.geomspace(0.1, 0.01, 9), by="bic")
    assert "did not converge" in str(fit)


def test_sparse_input_is_never_made_dense():
    rng = np.random.default_rng(0)
    x = sparse.random_array((3000, 3000), density=0.002, rng=rng, format="csr")
    y = draw_response(rng, 9 * x[:, [0, 1]].sum(axis=1), "gaussian")
    for method in (lf.lasso, lf.ridge):
        method(x, y, penalty=[0.1, 0.03], cv=2)
        tracemalloc.start()
        method(x, y, penalty=[0.1, 0.03], cv=2)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 3000 * 3000 * 8 / 8


def test_the_one_standard_error_rule_takes_a_larger_penalty():
    fit = lf.lasso("Salary ~ .", hitters())
    assert fit.choose("cv", rule="1se").chosen < fit.chosen


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@BOTH_SHAPES
@pytest.mark.parametrize("method", [lf.lasso, lf.ridge])
def test_a_sparse_column_far_from_zero_is_fitted_as_a_dense_one(method, shape, family):
    x, y = sample(shape, family)
    x[:, 1:] *= np.abs(x[:, 1:]) > 0.7
    x[:, 0] = 1.7e9 + 100 * x[:, 0]
    dense, thin = (
        method(each, y, family=family, penalty=[0.1, 0.03], cv=3, tol=1e-11)
        for each in (x, sparse.csc_array(x))
    )
    assert dense.coef["x0"] > 0
    np.testing.assert_allclose(thin.predict(x), dense.predict(x), atol=1e-4)
    np.testing.assert_allclose(thin.path.cv_error, dense.path.cv_error, rtol=1e-4)
