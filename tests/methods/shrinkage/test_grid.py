"""The default grid reaches every column, whatever its units or its penalty factor."""

import numpy as np
import pandas as pd
import pytest

import leanfit as lf
from oracles.penalty_conditions import draw_response

pytestmark = pytest.mark.filterwarnings("error::leanfit.LeanfitWarning")


def sample(family="gaussian", shape=(300, 5)):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape)
    return x, draw_response(rng, x[:, :3].sum(axis=1), family)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("method", [lf.lasso, lf.elastic_net, lf.ridge])
def test_uneven_penalties_predict_as_well_as_even_ones(method, family):
    x, y = sample(family)
    even = method(x, y, family=family, cv=3).path.cv_error.min()
    for fit in (
        method(x * [50_000, 1, 1, 1, 1], y, family=family, cv=3, standardize=False),
        method(x * [1, 1e-7, 1, 1, 1], y, family=family, cv=3, standardize=False),
        method(x, y, family=family, cv=3, penalty_factor=[1e-4, 1, 1, 1, 1]),
    ):
        assert {"x0", "x1", "x2"} <= set(fit.terms)
        assert fit.path.cv_error.min() < 1.03 * even


def test_a_wide_design_is_reached_too():
    x, y = sample(shape=(100, 150))
    x[:, 0] *= 50_000
    assert {"x0", "x1", "x2"} <= set(lf.lasso(x, y, standardize=False, cv=3).terms)


@pytest.mark.parametrize(
    "keywords", [{}, {"standardize": False}, {"penalty_factor": {"x3": 2, "x4": 1e100}}]
)
def test_like_scales_keep_the_usual_grid(keywords):
    x, y = sample()
    penalties = lf.lasso(x * [1, 2, 0.5, 1, 3], y, by="bic", **keywords).path.penalty
    assert penalties[99] == pytest.approx(penalties[0] / 1000)


@pytest.mark.parametrize(("names", "free"), [([0, 1, 2], "2"), (["a", "b", "c"], "a")])
def test_a_numbered_series_of_factors_goes_by_label_if_the_columns_are_numbered(names, free):
    x, y = sample(shape=(100, 3))
    factors = pd.Series({2: 0, 0: 1, 1: 1})
    fit = lf.lasso(pd.DataFrame(x, columns=names), y, penalty=10, penalty_factor=factors, by="bic")
    assert list(fit.coef.index) == ["Intercept", free]
