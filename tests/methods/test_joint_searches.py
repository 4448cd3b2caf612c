"""Searches and paths under a joint likelihood, against enumeration and optimality conditions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import leanfit as lf
from leanfit.fitting.joint.fitter import JointFitter
from leanfit.fitting.models import fit_model
from support.joint import RESPONSES, formula_for, joint_table

families = pytest.mark.parametrize("family", RESPONSES)


def case(family, seed):
    """Plain; with a factor and strata; with dependent columns; with hierarchy; nearly separated."""
    rows = 40 if seed == 4 else 120
    table = joint_table(
        seed, rows, 6 if seed % 2 else 7, 2.5 if seed == 4 else 0.5, 3 * (seed == 1)
    )
    further = {1: " + strata(s)" * (family == "cox"), 3: " + x0:x1 + x1:x4"}.get(seed, "")
    table["s"] = np.arange(rows) % 7
    if seed == 2:
        table["x6"] = table["x0"] - table["x1"]
    return formula_for(family, table, further), table


@families
@pytest.mark.parametrize("seed", range(5))
def test_best_subsets_equal_enumeration(family, seed):
    formula, table = case(family, seed)
    listed = lf.all_subsets(formula, table, by="aic").path
    every_size = lf.best_subset(formula, table, by="aic", prove="all").path
    assert every_size["proven"].all()
    assert_allclose(every_size["deviance"], listed.groupby("size")["deviance"].min(), atol=1e-5)
    best = lf.best_subset(formula, table, by="aic", prove="winner", top=4)
    assert best.optimal
    assert_allclose(best.models["aic"], listed["aic"].nsmallest(4), atol=1e-5)


@families
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_each_step_is_the_best_move(family, direction):
    formula, table = case(family, 0)
    listed = lf.all_subsets(formula, table, by="aic").path
    path = lf.stepwise(formula, table, direction=direction, by="aic").path
    path = path if direction == "forward" else path[::-1]
    for before, (_, after) in zip(path["terms"], path[1:].iterrows(), strict=False):
        moves = listed[[len(set(before) ^ set(terms)) == 1 for terms in listed["terms"]]]
        best = moves.loc[moves["size"] == after["size"], "deviance"].min()
        assert after["deviance"] == pytest.approx(best)


@families
@pytest.mark.parametrize("seed", range(4))
def test_bounds_hold_and_say_something(family, seed):
    table = joint_table(seed, rows=[30, 80, 300, 1000][seed], columns=8, signal=0.4)
    weights = np.random.default_rng(seed).integers(1, 4, len(table))
    problem = lf.fit(formula_for(family, table), table, weights=weights).study.problem
    held, others = np.array([0, 2, 4, 5]), [[1], [3], [6, 7]]
    fitter, dropped = JointFitter(problem), [[0], [2], [4, 5]]
    near = fitter.neighbours(fit := fit_model(problem, held))
    larger = [fit_model(problem, np.union1d(held, group)).deviance for group in others]
    smaller = [fit_model(problem, np.setdiff1d(held, group)).deviance for group in dropped]
    adding, dropping = (
        near.adding(list(map(np.array, others))),
        near.dropping(list(map(np.array, dropped))),
    )
    assert (adding.lower <= larger).all() and (dropping.lower <= smaller).all()
    if seed == 3:
        assert (dropping.lower - fit.deviance > 0.3 * (np.array(smaller) - fit.deviance)).all()
        assert fit.deviance - adding.lower[1] < 1.5 * (fit.deviance - larger[1]) + 1e-3


def test_the_ordinal_lasso_meets_its_optimality_conditions():
    table = joint_table(5, rows=300, columns=8)
    result = lf.lasso(formula_for("ordinal", table), table, by="aic", tol=1e-11)
    x, y = table.filter(like="x").to_numpy(), table["grade"].cat.codes.to_numpy()
    for row in (10, 40, 80):
        model, penalty = result.at(row), result.path["penalty"][row]
        coef = model.coef.reindex(table.filter(like="x").columns, fill_value=0.0).to_numpy()
        edges = np.r_[-np.inf, model.thresholds, np.inf]
        low, high = (1 / (1 + np.exp(x @ coef - edges[y + k])) for k in (0, 1))
        gradient = (low + high - 1) @ x / len(x) / x.std(axis=0)
        assert_allclose(gradient[coef != 0], penalty * np.sign(coef[coef != 0]), atol=1e-7)
        assert (np.abs(gradient) <= penalty + 1e-7).all()


@families
def test_more_columns_than_rows(family):
    table = joint_table(1, rows=60, columns=90, signal=2)
    formula = formula_for(family, table)
    assert "x0" in lf.best_subset(formula, table, max_size=4).terms
    assert "x0" in lf.lasso(formula, table, cv=3).terms
    keywords = {"penalty": 0.5, "by": "aic", "tol": 1e-11}
    nearly_ridge = lf.elastic_net(formula, table, l1_ratio=1e-9, **keywords)
    assert_allclose(
        lf.ridge(formula, table, **keywords).predict(table), nearly_ridge.fitted, rtol=1e-4
    )


@families
def test_no_penalty_is_the_plain_fit_and_kept_terms_have_none(family):
    table = joint_table(2, levels=3)
    formula = formula_for(family, table)
    result = lf.lasso(formula, table, penalty=[10, 0], keep=["x1", "f"], by="aic")
    assert_allclose(result.at(1).fitted, lf.fit(formula, table).fitted, rtol=1e-7)
    assert_allclose(
        result.at(0).fitted, lf.fit(f"{RESPONSES[family]} ~ x1 + f", table).fitted, rtol=1e-5
    )
    assert_allclose(result.path["df"], [3, 8], atol=1e-6)


def test_the_wide_multinomial_lasso_meets_its_optimality_conditions():
    table = joint_table(3, rows=80, columns=120, signal=1)
    x, formula = table.filter(like="x"), formula_for("multinomial", table)
    result = lf.lasso(formula, table, penalty=np.geomspace(0.2, 0.01, 20), by="aic", tol=1e-10).at(
        -1
    )
    slopes = result.coef.reindex(x.columns, fill_value=0.0).to_numpy()
    gradient = (x / x.std(ddof=0)).to_numpy().T @ result.residuals / len(x)
    lengths = np.linalg.norm(slopes, axis=1, keepdims=True)
    active = lengths[:, 0] > 0
    assert active.sum() > 40
    assert_allclose(gradient[active], 0.01 * slopes[active] / lengths[active], atol=1e-6)
    assert np.linalg.norm(gradient, axis=1).max() < 0.01 + 1e-6


def test_the_ordinal_lasso_of_two_classes_is_the_binomial_one_with_an_offset():
    rng = np.random.default_rng(0)
    x, offset = rng.normal(size=(200, 3)), 2 + rng.normal(size=200)
    y = 1 * (x[:, 0] + offset + rng.logistic(size=200) > 1)
    ordinal, binomial = (
        lf.lasso(x, y, offset=offset, family=family, penalty=[10, 0.3, 0.05], by="bic").path
        for family in ("ordinal", "binomial")
    )
    assert list(ordinal["size"]) == list(binomial["size"]) == [0, 0, 1]
    np.testing.assert_allclose(ordinal.deviance, binomial.deviance, rtol=1e-5)
