"""The perspective search against enumeration, with a ridge term or only the spare diagonal."""

import numpy as np
import pytest

import leanfit as lf
from leanfit.methods.subset import proving
from leanfit.methods.subset.perspective import engine, scope
from leanfit.methods.subset.perspective.diagonal import spare_diagonal
from oracles.enumeration import problem_of
from oracles.ridge_subsets import RidgeCase


@pytest.fixture
def unaided(monkeypatch):
    """Give this search every problem, and no incumbents, so that its tree must find the best."""
    monkeypatch.setattr(scope, "_FEW_COLUMNS", 0)
    monkeypatch.setattr(scope, "_MOST_COLUMNS", 0)
    monkeypatch.setattr(engine, "seed", lambda *arguments: None)


def sample(n, p, seed=0, rho=0.3, signals=4):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    x[:, 1:] += rho * x[:, :-1]
    true = np.sort(rng.choice(p, signals, replace=False))
    return x, x[:, true].sum(axis=1) + rng.normal(size=n), tuple(f"x{j}" for j in true)


CASES = [
    *[(seed, "gaussian", False, penalty) for seed in range(8) for penalty in (None, 0.0)],
    *[(seed, "gaussian", True, None) for seed in range(8, 14)],
    *[(seed, "binomial", seed % 3 == 0, None) for seed in range(14, 20)],
    *[(seed, "poisson", seed % 3 == 0, None) for seed in range(20, 23)],
]


@pytest.mark.parametrize("settings", CASES)
def test_equals_enumeration(unaided, settings):
    case = RidgeCase(*settings)
    expected = case.by_size()
    fit = lf.best_subset(case.formula, case.table, prove="all", **case.keywords)
    assert fit.optimal
    assert list(fit.path["terms"]) == [models[0].terms for models in expected.values()]
    size = list(expected)[len(expected) // 2]
    fit = lf.best_subset(case.formula, case.table, size=size, top=4, **case.keywords)
    assert list(fit.models["terms"]) == [model.terms for model in expected[size][:4]]


@pytest.mark.parametrize("penalty", [0, 0.01, 1.0])
@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_the_other_search_among_more_columns(request, seed, penalty):
    x, y, _ = sample(40 if penalty == 1 else 300, 60, seed)
    expected = lf.best_subset(x, y, size=6, top=3, penalty=penalty)
    request.getfixturevalue("unaided")
    fit = lf.best_subset(x, y, size=6, top=3, penalty=penalty)
    assert fit.optimal
    assert expected.optimal
    assert list(fit.models["terms"]) == list(expected.models["terms"])


@pytest.mark.parametrize("by", ["bic", "aic"])
def test_finds_the_best_models_of_any_size(request, by):
    x, y, _ = sample(400, 14)
    expected = lf.all_subsets(x, y).path.nsmallest(5, by)
    request.getfixturevalue("unaided")
    fit = lf.best_subset(x, y, by=by, top=5, prove="winner")
    assert fit.optimal
    assert list(fit.models["terms"]) == list(expected["terms"])


def test_a_search_cut_short_keeps_a_true_bound(unaided, monkeypatch):
    x, y, _ = sample(100, 30, rho=0.9)
    best = lf.best_subset(x, y, size=10, prove="winner")
    monkeypatch.setattr(proving, "AFFORDABLE", 0.01)
    cut = lf.best_subset(x, y, size=10)
    assert not cut.optimal
    assert cut.proof_seconds > 0
    assert cut.gap >= cut.path["bic"].iloc[-1] - best.path["bic"].iloc[-1]


def test_dependent_columns_leave_the_proof_to_the_other_search(unaided):
    x, y, true = sample(80, 12)
    fit = lf.best_subset(np.c_[x, x[:, 0] - x[:, 5]], y)
    assert fit.optimal
    assert set(true) <= set(fit.terms)


@pytest.mark.parametrize("closeness", [1.0, 1e-2])
def test_the_spare_diagonal_is_safe_and_nearly_all_there_is(closeness):
    x, y, _ = sample(400, 80)
    least = np.linalg.eigvalsh(np.corrcoef(x.T))[0]
    x[:, 7] = x[:, 3] * (closeness < 1) + closeness * x[:, 7]
    problem = problem_of(np.c_[np.ones(400), x] * np.arange(1, 82), y)
    spare = spare_diagonal(problem, np.array([1, 2]), np.arange(3, 81))
    assert not spare[:3].any()
    assert np.linalg.eigvalsh((problem.gram[:-1, :-1] - np.diag(spare))[1:, 1:])[0] > 0
    assert np.median(spare[3:] / problem.norms[3:-1] ** 2) > 0.3 * least


def test_proves_a_size_among_far_more_columns_than_rows():
    x, y, true = sample(300, 3000)
    fit = lf.best_subset(x, y, size=4, penalty=0.1)
    assert (fit.terms, fit.optimal) == (true, True)


def test_the_default_call_proves_its_winner_past_a_thousand_columns():
    x, y, true = sample(12_000, 1010, rho=0)
    fit = lf.best_subset(x, y)
    assert (fit.terms, fit.optimal) == (true, True)
    perfect = lf.best_subset(x, x[:, 3] - x[:, 700])
    assert (perfect.terms, perfect.optimal) == (("x3", "x700"), True)
    assert len(perfect.path) < 200
