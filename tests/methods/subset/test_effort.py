"""How the effort of a search is shared: estimates, gaps and annealing."""

import json

import numpy as np
import pandas as pd
import pytest

import leanfit as lf
from leanfit.cli.output import print_result
from leanfit.core.lazy import is_computed
from leanfit.core.runtime import using_threads
from leanfit.core.task import Task
from leanfit.methods.keywords import BestSubsetKeywords
from leanfit.methods.subset import effort, proving, search
from leanfit.methods.subset.engine import Budget
from leanfit.methods.subset.incumbents import Goal, Incumbents
from leanfit.methods.subset.least_squares.engine import LeastSquaresEngine
from oracles.enumeration import all_subsets, problem_of, random_problem

KINDS = ("plain", "factors", "hierarchy", "dependent", "aliased")


def engine_of(problem, seed=0, **keywords):
    task = Task(seed=seed)
    incumbents = Incumbents(problem, BestSubsetKeywords(**keywords), task)
    return incumbents, LeastSquaresEngine(incumbents, task), Goal(True, incumbents.sizes < 0)


def weak_signals(columns, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((3 * columns, columns)).cumsum(axis=1)
    return x, x @ rng.standard_normal(columns) + 6 * rng.standard_normal(len(x))


@pytest.mark.parametrize("kind", KINDS)
def test_annealing_alone_finds_the_admissible_winner(kind):
    for seed in range(4):
        problem, most = random_problem(kind, seed, count=10), [None, 7][seed % 2]
        incumbents, engine, _ = engine_of(problem, max_size=most)
        engine.improve(Budget(0.02, np.inf))
        subsets = [each for each in all_subsets(problem) if each.size <= incumbents.max_size]
        ranks = [incumbents.slope[s.size] * s.rss + incumbents.shift[s.size] for s in subsets]
        assert incumbents.best[0].rank == pytest.approx(min(ranks), rel=1e-9)
        assert all(incumbents.space.admits(m.members) for m in incumbents.of_size.values())


def test_annealing_does_not_depend_on_the_threads():
    problem, found = problem_of(*weak_signals(60)), []
    for threads in (1, 2):
        with using_threads(threads):
            incumbents, engine, _ = engine_of(problem)
            engine.improve(Budget(0.01, np.inf))
        found.append(incumbents.deviance)
    assert np.isfinite(found[0]).sum() > 2
    np.testing.assert_allclose(*found, rtol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_the_ladder_raises_only_valid_bounds(kind):
    for seed in range(3):
        problem = random_problem(kind, seed, count=22)
        optimum = search.best_subset(problem, BestSubsetKeywords(prove="all"), Task()).path
        incumbents, engine, goal = engine_of(problem)
        ladder = engine.attempt(goal).ladder
        for work in (1e-3, 3e-3, 1e-2):
            ladder.climb(np.full(len(incumbents.sizes), optimum.deviance[-1]), Budget(work, np.inf))
            bound = np.minimum(ladder.lower, incumbents.deviance)[optimum.size]
            assert (bound <= optimum.deviance * (1 + 1e-9)).all()
        assert ladder.rungs


def test_the_estimate_is_near_the_work_that_is_left():
    _, engine, goal = engine_of(problem_of(*weak_signals(75)))
    engine.seed(Budget(np.inf, np.inf))
    attempt, budget = engine.attempt(goal), Budget(10.0, np.inf)
    attempt.advance(Budget(0.005, np.inf))
    estimate = attempt.remaining_work(Budget(0.03, np.inf))
    attempt.advance(budget)
    assert np.isinf(attempt.lower_bounds()).all() and attempt.remaining_work(budget) == 0
    assert 0.1 < estimate / (10.0 - budget.work) < 10


def words(fit):
    return " ".join(str(fit).split())


def allow(monkeypatch, work):
    for module in (effort, proving):
        monkeypatch.setattr(module, "AFFORDABLE", work)


def test_the_gap_falls_with_work_and_starts_within_the_full_models(monkeypatch):
    x, y = weak_signals(130)
    gaps = [lf.best_subset(x, y, by="bic", max_size=60, prove="none").gap]
    for work in (0.2, 2.0):
        allow(monkeypatch, work)
        fit = lf.best_subset(x, y, by="bic", max_size=60)
        gaps.append(fit.gap)
    deviance, size = fit.path.loc[fit.chosen, ["deviance", "size"]]
    full = lf.fit(x, y).path["deviance"][0]
    assert gaps[0] < len(y) * np.log(deviance / full) + (size + 1) * np.log(len(y))
    assert gaps[0] > gaps[1] > gaps[2] > 0


def test_the_cost_of_a_proof_is_reported(monkeypatch, capsys):
    allow(monkeypatch, 0.5)
    x, y = weak_signals(130)
    fit, again = (lf.best_subset(x, y, by="bic") for _ in range(2))
    assert 0 < fit.proof_seconds < np.inf and "A proof would take about" in words(fit)
    assert (again.terms, again.gap, again.proof_seconds) == (fit.terms, fit.gap, fit.proof_seconds)
    print_result(fit, None, as_json=True)
    assert json.loads(capsys.readouterr().out)["proof_seconds"] == fit.proof_seconds
    assert lf.best_subset(x[:, :12], y).proof_seconds == 0
    untried = lf.best_subset(x, y, by="bic", prove="none")
    assert 0.1 < untried.proof_seconds / fit.proof_seconds < 10


@pytest.mark.parametrize(
    "keywords",
    [
        {"prove": "none"},
        {"prove": "none", "size": 4},
        {"prove": "none", "by": "cv", "cv": 3},
        {"prove": "none", "family": "binomial"},
        {"prove": "none", "penalty": 0.01},
        {"prove": "none", "penalty": [0.01, 0], "by": "cv", "cv": 3},
        {"time_limit": 1e-9},
    ],
    ids=str,
)
def test_a_proof_that_was_not_tried_is_estimated_only_when_asked(keywords):
    x, y = weak_signals(130)
    fit = lf.best_subset(x[:, :12], y > 0 if "family" in keywords else y, **keywords)
    assert not fit.optimal and "Try prove='winner'" in words(fit)
    assert not is_computed(fit, "proof_seconds")
    assert 0 < fit.proof_seconds < 10 and 0 < fit.at(3).proof_seconds < 10
    assert not fit.optimal


def test_a_proof_among_more_columns_than_rows_is_out_of_reach():
    x = pd.DataFrame(np.random.default_rng(0).standard_normal((100, 1200))).add_prefix("x")
    fit = lf.best_subset(x, x.iloc[:, :4].sum(axis=1) + x.pop("x9") / 3)
    assert fit.proof_seconds == np.inf and "out of reach" in words(fit)
