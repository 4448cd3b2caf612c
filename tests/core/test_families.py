"""Negative binomial, gamma and Tweedie models, against MASS, statsmodels and enumeration."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import leanfit as lf
from leanfit.core.block import Block
from leanfit.core.families import FAMILIES
from support.files import r_output
from support.tables import table

LOG = sm.families.links.Log()
NAMES = ["negative_binomial", "gamma", "tweedie"]
each_family = pytest.mark.parametrize("family", NAMES)


def sample(family, seed=0, rows=150, columns=6):
    """Columns, response, and keywords with weights and an offset."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, columns)) + 0.5 * rng.standard_normal((rows, 1))
    offset, weights = rng.uniform(-0.5, 0.5, rows), rng.uniform(0.5, 2, rows)
    mean = np.exp(0.5 + 0.6 * x[:, 0] - 0.4 * x[:, 2] + offset)
    y = {
        "negative_binomial": rng.poisson(mean * rng.gamma(2, 0.5, rows)),
        "gamma": mean * rng.gamma(1.5, 1 / 1.5, rows),
        "tweedie": rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean)),
    }[family]
    return x, y, {"family": family, "weights": weights, "offset": offset}


def peer_family(fit):
    if fit.family == "negative_binomial":
        return sm.families.NegativeBinomial(alpha=1 / fit.theta)
    return sm.families.Gamma(LOG) if fit.family == "gamma" else sm.families.Tweedie(LOG, 1.5)


def peer_fit(fit, x, y, keywords):
    design = np.column_stack([np.ones(len(y)), x])
    given = {"offset": keywords["offset"], "var_weights": keywords["weights"]}
    start = np.log(y.mean()) * (np.arange(design.shape[1]) == 0)
    model = sm.GLM(y, design, peer_family(fit), **given)
    # Its IRLS can diverge from afar, and its Newton gives errors from the observed information.
    return model.fit(model.fit(start, method="newton").params, maxiter=2)


@pytest.mark.parametrize("case", ["plain", "weighted"])
def test_the_negative_binomial_equals_mass(case):
    quine = table("MASS", "quine")
    quine["w"], quine["terms"] = (np.resize(cycle, len(quine)) for cycle in ([1, 2, 3], [1, 2]))
    formula, keywords = "Days ~ Eth + Sex + Age + Lrn", {}
    if case == "weighted":
        formula, keywords = "Days ~ Eth + Age + offset(log(terms))", {"weights": "w"}
    fit, expected = (
        lf.fit(formula, quine, family="negative_binomial", **keywords),
        r_output("negative_binomial")[case],
    )
    assert fit.theta == pytest.approx(expected["theta"], rel=1e-6)
    assert_allclose(fit.coef, expected["coef"], atol=1e-6)
    assert_allclose(fit.coef_table()["std_error"], expected["std_error"], rtol=1e-5)
    assert fit.path["deviance"][0] == pytest.approx(expected["deviance"], rel=1e-6)
    assert fit.path["aic"][0] + 2 == pytest.approx(expected["aic"], rel=1e-8)


@each_family
def test_fits_equal_statsmodels(family):
    x, y, keywords = sample(family)
    fit = lf.fit(x, y, **keywords)
    peer = peer_fit(fit, x, y, keywords)
    assert_allclose(fit.coef, peer.params, atol=1e-6)
    assert_allclose(fit.coef_table()["std_error"], peer.bse, rtol=1e-5)
    assert fit.dispersion == pytest.approx(peer.scale)
    assert fit.path["deviance"][0] == pytest.approx(peer.deviance)
    assert fit.path["aic"][0] == pytest.approx(peer.aic)


@pytest.mark.parametrize("name", ["binomial", "poisson", *NAMES])
def test_curvature_fades_no_faster_than_declared(name):
    family = FAMILIES[name]
    family = replace(family, theta=2.0) if name == "negative_binomial" else family
    y, eta = np.array([1.0, 1.0, 1.0]), np.array([-2.0, 0.3, 1.5])
    score, curvature, deviance = family.evaluator(Block(np.empty((3, 0)), y))(eta)
    assert_allclose([score, curvature], family.derivatives(y, eta))
    assert_allclose(deviance, family.unit_deviance(y, eta))
    rate, tilt = family.fading(y, score)
    for move in (-3, -0.2, 0.2, 3):
        moved = family.derivatives(y, eta + move)
        shift = (score - moved.score) / curvature
        assert (moved.curvature >= curvature * (1 - rate * abs(shift) - tilt * shift) - 1e-12).all()


@each_family
@pytest.mark.parametrize("seed", range(3))
def test_subsets_equal_enumeration(family, seed):
    x, y, keywords = sample(family, seed, rows=60)
    fit = lf.best_subset(x, y, **keywords)
    best = [
        min(peer_fit(fit, x[:, s], y, keywords).deviance for s in combinations(range(6), size))
        for size in range(7)
    ]
    assert_allclose(fit.path["deviance"], best, rtol=1e-7)
    scores = np.array(best) / fit.dispersion + np.log(60) * np.arange(7)
    assert fit.optimal and fit.chosen == scores.argmin() == fit.choose("bic").chosen


@each_family
def test_lasso_paths_meet_their_optimality_conditions(family):
    x, y, keywords = sample(family)
    fit = lf.lasso(x, y, standardize=False, tol=1e-12, by="aic", **keywords)
    coef, weights = fit.coef_path.to_numpy(), keywords["weights"]
    mu = np.exp(coef[:, :1] + coef[:, 1:] @ x.T + keywords["offset"])
    gradient = (y - mu) * mu / peer_family(fit).variance(mu) * weights @ x / weights.sum()
    ratio, active = gradient / fit.path[["penalty"]].to_numpy(), coef[:, 1:] != 0
    assert_allclose(ratio[active], np.sign(coef[:, 1:][active]), atol=1e-3)
    assert (np.abs(ratio[~active]) <= 1 + 1e-3).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("family", ["gamma", "tweedie"])
@pytest.mark.parametrize("method", ["best_subset", "stepwise", "lasso", "ridge", "pls"])
def test_the_choice_does_not_depend_on_the_currency(family, method):
    x, y, keywords = sample(family)
    keywords |= {"power": 1.1} if family == "tweedie" else {}
    plain, *others = (getattr(lf, method)(x, y * c, cv=3, **keywords) for c in (1, 1e-9, 1e9))
    for other in others:
        assert other.chosen == plain.chosen
        assert_allclose(other.coef[1:], plain.coef[1:], atol=1e-4)


def test_counts_that_are_not_overdispersed_give_the_poisson_limit(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200, 2))
    y = rng.binomial(10, 0.4 + 0.1 * np.tanh(x[:, 0]))
    fit, poisson = (lf.fit(x, y, family=name) for name in ("negative_binomial", "poisson"))
    assert fit.theta == np.inf
    assert_allclose(fit.coef_table(), poisson.coef_table(), atol=1e-8)
    assert_allclose(fit.path[["deviance", "aic"]], poisson.path[["deviance", "aic"]])
    fit.save(tmp_path / "model.json")
    assert_allclose(lf.load(tmp_path / "model.json").score(x, y), poisson.score(x, y), atol=1e-8)


@each_family
def test_crowded_data_take_the_shape_from_a_preliminary_fit(family):
    x, y, keywords = sample(family, rows=400, columns=500)
    fit = lf.best_subset(x, y, **keywords)
    assert "x0" in fit.terms and len(fit.terms) <= 3
    assert 0.5 < (fit.theta if family == "negative_binomial" else fit.dispersion) < 6


@pytest.mark.parametrize(
    "keywords", [{"family": "negative_binomial", "theta": 3}, {"family": "tweedie", "power": 1.2}]
)
def test_a_given_shape_is_held_and_saved(keywords, tmp_path):
    x, y, _ = sample(keywords["family"])
    peer = (
        sm.families.NegativeBinomial(alpha=1 / 3)
        if "theta" in keywords
        else sm.families.Tweedie(LOG, 1.2)
    )
    fit = lf.stepwise(x, y, **keywords)
    fit.save(tmp_path / "model.json")
    deviance = peer.deviance(y, fit.predict(x)) / len(y)
    assert lf.load(tmp_path / "model.json").score(x, y)["deviance"] == pytest.approx(deviance)


@each_family
def test_assessments_take_the_family(family):
    x, y, keywords = sample(family, rows=400)
    assert lf.compare(x, y, methods=["null", "forward"], cv=3, **keywords).table.index[0] != "null"
    assert lf.stability(x, y, resamples=5, **keywords).frequency["x0"] == 1
    bounds = lf.infer(x, y, level=0.99, **keywords).table.loc["x0"]
    assert bounds["lower"] < 0.6 < bounds["upper"]
    data = pd.DataFrame({"y": y, "a": x[:, 0], "b": x[:, 1]})
    assert lf.compare_models(["y ~ b", "y ~ a"], data, family=family)["bic"].argmin() == 1


@pytest.mark.parametrize(
    ("family", "y", "suited"),
    [
        ("gamma", [2, 0, 1, 5], "tweedie"),
        ("tweedie", [2.5, -1, 1, 5], "gaussian"),
        ("negative_binomial", [2, -1, 1, 5], "gaussian"),
        ("binomial", [0, 3, 1, 5], "negative_binomial"),
    ],
)
def test_a_response_out_of_range_names_its_row_and_a_family(family, y, suited):
    with pytest.raises(lf.LeanfitError, match=f"row .*family='{suited}'"):
        lf.fit("y ~ x", pd.DataFrame({"y": y, "x": range(4)}), family=family)


def test_a_shape_of_another_family_is_refused():
    x, y, _ = sample("gamma")
    with pytest.raises(lf.LeanfitError, match="theta is for family='negative_binomial'"):
        lf.fit(x, y, family="gamma", theta=2)
    with pytest.raises(lf.LeanfitError, match="between 1 and 2"):
        lf.fit(x, y, family="tweedie", power=2)
