"""Families that the package has never heard of work in every solver."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import leanfit as lf
from leanfit.core.canonical import Binomial
from leanfit.core.families import FAMILIES
from leanfit.core.likelihood import Derivatives, Likelihood
from leanfit.core.links import Log
from leanfit.fitting.batch import BatchFitter
from leanfit.fitting.irls import fit_glm
from leanfit.fitting.neighbours import Neighbours
from oracles.glm_cases import problem_of, separable_rows
from support.probit import Probit


class LogGamma(Likelihood):
    """Not canonical either, but with the observed curvature, and so with dual bounds."""

    name = title = "log_gamma"
    self_concordance = 1.0

    def variance(self, mu):
        return mu**2

    def unit_deviance(self, y, eta):
        return 2 * (y / self.mean(eta) - 1 + eta - np.log(y))

    def derivatives(self, y, eta):
        ratio = y / self.mean(eta)
        return Derivatives(ratio - 1, ratio)

    def likelihood_constant(self, block):
        return 0.0


PEERS = {
    "probit": sm.families.Binomial(sm.families.links.Probit()),
    "log_gamma": sm.families.Gamma(sm.families.links.Log()),
}
each_family = pytest.mark.parametrize("family", PEERS)


@pytest.fixture(autouse=True)
def new_families(monkeypatch):
    monkeypatch.setitem(FAMILIES, "probit", Binomial(Probit()))
    monkeypatch.setitem(FAMILIES, "log_gamma", LogGamma(Log()))


def draw(family, seed=0, n=150, p=6):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p)) + rng.standard_normal((n, 1))
    eta = 0.3 + x[:, :3] @ [0.9, -0.6, 0.3]
    if family == "probit":
        return x, (eta + rng.standard_normal(n) > 0).astype(float)
    return x, np.exp(eta) * rng.exponential(size=n)


def peer(family, x, y, columns):
    design = np.c_[np.ones(len(y)), x[:, list(columns)]]
    return sm.GLM(y, design, PEERS[family]).fit(scale=1.0, tol=1e-13, tol_criterion="params")


@each_family
def test_fit_equals_statsmodels_to_full_accuracy(family):
    x, y = draw(family)
    fit, expected = lf.fit(x, y, family=family), peer(family, x, y, range(6))
    assert fit.path["deviance"].item() == pytest.approx(expected.deviance, rel=1e-12)
    assert_allclose(fit.coef, expected.params, atol=1e-9)
    assert_allclose(fit.predict(x), expected.fittedvalues, rtol=1e-8)
    assert_allclose(fit.coef_table()["std_error"], expected.bse, rtol=1e-8)


@each_family
@pytest.mark.parametrize("seed", range(2))
def test_best_subset_equals_enumeration(family, seed):
    x, y = draw(family, seed)
    fit = lf.best_subset(x, y, family=family, prove="all", by="bic")
    assert fit.optimal
    for size in range(7):
        fits = {subset: peer(family, x, y, subset) for subset in combinations(range(6), size)}
        subset, best = min(fits.items(), key=lambda item: item[1].deviance)
        assert fit.path["deviance"].iloc[size] == pytest.approx(best.deviance, rel=1e-11)
        coef = fit.coef_path.iloc[size].to_numpy()
        assert_allclose(coef[[0, *(1 + j for j in subset)]], best.params, atol=1e-9)


@each_family
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_each_step_is_the_best_one(family, direction):
    x, y = draw(family, 2)
    model, moves = set(range(6 * (direction == "backward"))), set(range(6))
    expected = [peer(family, x, y, model).deviance]
    while moves:
        deviance, move = min((peer(family, x, y, model ^ {j}).deviance, j) for j in moves)
        model, moves = model ^ {move}, moves - {move}
        expected.append(deviance)
    fit = lf.stepwise(x, y, family=family, direction=direction)
    assert_allclose(fit.path["deviance"], sorted(expected, reverse=True), rtol=1e-11)


@each_family
@pytest.mark.parametrize("method", [lf.lasso, lf.ridge])
def test_penalised_paths_meet_the_optimality_conditions(family, method):
    x, y = draw(family, 3)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    fit = method(x, y, family=family, cv=3, tol=1e-12)
    model = sm.GLM(y, sm.add_constant(x), PEERS[family])
    for penalty, coef in zip(fit.path["penalty"], fit.coef_path.to_numpy(), strict=True):
        score = model.score(coef, scale=1.0) / len(y)
        if method is lf.ridge:
            violation = np.abs(score[1:] - penalty * coef[1:])
        else:
            violation = np.abs(score[1:] - penalty * np.sign(coef[1:])) - penalty * (coef[1:] == 0)
        assert max(abs(score[0]), violation.max()) < 1e-6


@each_family
@pytest.mark.parametrize("seed", range(5))
def test_bounds_are_valid(family, seed):
    problem = problem_of(*draw(family, seed, n=40), family)
    fitter, fit = BatchFitter(problem), fit_glm(problem, np.arange(4))
    groups = [np.array(group) for group in ([0], [1], [3], [1, 2], [4], [5], [4, 5])]
    models = [np.setxor1d(fit.columns, group) for group in groups]
    exact = np.array([fit_glm(problem, model).deviance for model in models])
    near = Neighbours(fitter, fit)
    lower = np.r_[near.dropping(groups[:4]).lower, near.adding(groups[4:]).lower]
    assert near.sound
    assert (lower <= exact + 1e-9).all()
    assert lower[:4].min() >= fit.deviance - 1e-6
    assert (lower[0] > fit.deviance + 1) == (family == "log_gamma")
    assert None not in fitter.fits(models, [fit] * 7, exact + 1e-7)
    assert fitter.fits(models, [fit] * 7, exact - 0.01) == [None] * 7


def test_separation_under_another_link():
    x, y = draw("probit", p=3)
    x[:, 2] = y * (np.arange(150) < 20)
    problem = problem_of(x, y, "probit")
    rest = ~separable_rows(problem, np.arange(3))
    expected = peer("probit", x[rest], y[rest], range(2)).deviance
    for fit in fit_glm(problem, np.arange(3)), *BatchFitter(problem).fits([np.arange(3)], [None]):
        assert fit.separated == (2,)
        assert fit.deviance == pytest.approx(expected, rel=1e-10)
    complete = replace(problem, rows=problem_of(x, x[:, 0] > 0).rows)
    assert fit_glm(complete, np.arange(3)).deviance == 0
