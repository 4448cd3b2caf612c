"""Penalised paths against glmnet and scikit-learn, by the conversions in docs/shrinkage.md."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import ElasticNet, LogisticRegression, PoissonRegressor, Ridge, lars_path

import leanfit as lf
from support.files import r_output
from support.tables import hitters, table

GLMNET = r_output("glmnet")
PLAYERS = hitters().dropna()
LOW = "low ~ age + lwt + smoke + ptl + ht + ui + ftv"
CLAIMS = "Claims ~ District + Group + Age"


def insurance():
    data = table("MASS", "Insurance")
    for name in ("Group", "Age"):  # the levels first appear in their own order
        data[name] = pd.factorize(data[name])[0] + 1
    return data.assign(exposure=np.log(data.Holders))


def salary(method, **keywords):
    return lambda **more: method("Salary ~ .", PLAYERS, **keywords, **more)


def low(method, **keywords):
    return lambda **more: method(LOW, table("MASS", "birthwt"), **keywords, **more)


def claims(method):
    return lambda **more: method(CLAIMS, insurance(), family="poisson", offset="exposure", **more)


CALLS = {
    "lasso": salary(lf.lasso),
    "elastic_net": salary(lf.elastic_net),
    "ridge": salary(lf.ridge),
    "unscaled": salary(lf.lasso, standardize=False),
    "weighted": salary(
        lf.elastic_net,
        l1_ratio=0.8,
        weights=PLAYERS.Years.to_numpy(),
        offset=PLAYERS.Hits.to_numpy(),
        keep="AtBat",
        penalty_factor={"Hits": 3, "HmRun": 0.5},
    ),
    "logistic_lasso": low(lf.lasso),
    "logistic_net": low(lf.elastic_net, l1_ratio=0.3),
    "logistic_ridge": low(lf.ridge),
    "poisson_lasso": claims(lf.lasso),
    "poisson_ridge": claims(lf.ridge),
    "signed_lasso": salary(lf.lasso, signs="+"),
    "signed_ridge": salary(lf.ridge, signs={"AtBat": "+", "Hits": "-"}),
    "signed_logistic_net": low(lf.elastic_net, l1_ratio=0.3, signs="+"),
    "signed_poisson": partial(claims(lf.lasso), signs="-"),
}


@pytest.mark.parametrize("name", CALLS)
def test_coefficients_and_deviances_equal_glmnets(name):
    expected = GLMNET[name]
    fit = CALLS[name](penalty=expected["penalty"], by="bic", tol=1e-11)
    np.testing.assert_allclose(fit.coef_path, expected["coef"], rtol=2e-5)
    np.testing.assert_allclose(fit.path.deviance, expected["deviance"], rtol=1e-7)


@pytest.mark.parametrize("name", ["logistic_lasso", "logistic_ridge", "poisson_lasso"])
def test_the_default_tolerance_gives_four_digits(name):
    fit = CALLS[name](penalty=GLMNET[name]["penalty"], by="bic")
    np.testing.assert_allclose(fit.coef_path, GLMNET[name]["coef"], rtol=1e-4, atol=1e-6)


def test_without_an_intercept_as_glmnet():
    x, expected = pd.get_dummies(PLAYERS, drop_first=True, dtype=float), GLMNET["no_intercept"]
    x = x[[next(c for c in x if c.split("_")[0] == name) for name in PLAYERS if name != "Salary"]]
    fit = lf.lasso(x, PLAYERS.Salary, intercept=False, penalty=expected["penalty"], by="bic")
    np.testing.assert_allclose(fit.coef_path[list(x)], np.array(expected["coef"])[:, 1:], rtol=1e-6)


def test_a_blend_is_one_less_glmnets_gamma():
    fit = salary(lf.lasso)(penalty=GLMNET["relaxed"]["penalty"], relax=True, by="bic")
    blended = fit.coef_path[fit.path.blend == 0.75]
    np.testing.assert_allclose(blended, GLMNET["relaxed"]["coef"], rtol=1e-5)


def test_leave_one_out_errors_equal_glmnets():
    fit = salary(lf.lasso)(penalty=GLMNET["left_out"]["penalty"], cv="loo")
    np.testing.assert_allclose(fit.path.cv_error, GLMNET["left_out"]["error"], rtol=1e-7)


def standardised(x):
    return ((x - x.mean()) / x.std(ddof=0)).to_numpy()


TIGHT = {"tol": 1e-13, "max_iter": 100_000}
SCIKIT = {
    ("gaussian", 1.0): lambda penalty, n: ElasticNet(penalty, l1_ratio=1, **TIGHT),
    ("gaussian", 0.3): lambda penalty, n: ElasticNet(penalty, l1_ratio=0.3, **TIGHT),
    ("gaussian", 0.0): lambda penalty, n: Ridge(n * penalty),
    ("binomial", 0.3): lambda penalty, n: LogisticRegression(
        C=1 / (n * penalty), l1_ratio=0.3, solver="saga", random_state=0, **TIGHT
    ),
    ("binomial", 0.0): lambda penalty, n: LogisticRegression(C=1 / (n * penalty), **TIGHT),
    ("poisson", 0.0): lambda penalty, n: PoissonRegressor(alpha=penalty, **TIGHT),
}


@pytest.mark.parametrize(("family", "l1_ratio"), SCIKIT)
def test_coefficients_equal_scikit_learns(family, l1_ratio):
    births = table("MASS", "birthwt")
    x = births[["age", "lwt", "smoke", "ptl", "ht", "ui"]]
    y = {"gaussian": births.bwt / 1000, "binomial": births.low, "poisson": births.ftv}[family]
    fit = lf.elastic_net(x, y, family=family, l1_ratio=l1_ratio, penalty=0.06, by="bic", tol=1e-11)
    expected = SCIKIT[family, l1_ratio](0.06, len(y)).fit(standardised(x), y).coef_.ravel()
    np.testing.assert_allclose(fit.coef_path.iloc[0, 1:] * x.std(ddof=0), expected, atol=1e-6)


def test_the_path_passes_through_every_knot_of_least_angle_regression():
    x, y = load_diabetes(return_X_y=True, as_frame=True)
    knots, _, expected = lars_path(standardised(x), (y - y.mean()).to_numpy(), method="lasso")
    fit = lf.lasso(x, y, penalty=knots, by="cp")
    np.testing.assert_allclose(fit.coef_path.iloc[:, 1:] * x.std(ddof=0), expected.T, atol=1e-8)
