"""Least-squares searches under rules, against filtered enumeration."""

from functools import cache, partial

import numpy as np
import pytest

import leanfit as lf
from leanfit.core.task import Task
from leanfit.fitting.scoring import Scorer
from leanfit.methods import enumeration
from leanfit.methods.keywords import BestSubsetKeywords, SubsetKeywords
from leanfit.methods.subset import incumbents
from leanfit.methods.subset.search import best_subset
from oracles.enumeration import all_subsets, best_of_each_size, random_problem
from oracles.rules import KINDS, least_squares_by_name, obeys, random_rules

DESIGNS = ("plain", "factors", "hierarchy", "dependent", "aliased")
SEEDS = 3


@cache
def cases(kind):
    """Problems with their rules and admissible subsets, unless the rules are refused."""
    found = []
    for design in DESIGNS:
        for seed in range(SEEDS):
            problem = random_problem(design, seed + 7 * KINDS.index(kind), count=8)
            names = problem.terms.names
            lone = [name for name, w in zip(names, problem.terms.widths, strict=True) if w == 1]
            rules = random_rules(kind, np.random.default_rng([seed, len(found)]), names, lone)
            subsets = [
                subset
                for subset in all_subsets(problem, requires=rules.get("requires"))
                if obeys(
                    rules,
                    {names[term] for term in subset.terms},
                    partial(least_squares_by_name, problem, subset.terms),
                )
            ]
            try:
                solve(problem, rules)
                found.append((problem, rules, subsets))
            except lf.LeanfitError as error:
                assert not subsets or "could never enter" in str(error)
    assert len(found) > SEEDS * len(DESIGNS) / 2
    return found


def solve(problem, rules, task=None, **keywords):
    return best_subset(problem, BestSubsetKeywords(**rules, **keywords), task or Task())


def term_sets(path):
    return [tuple(np.flatnonzero(members).tolist()) for members in path.members]


@pytest.mark.parametrize("kind", KINDS)
def test_every_size_equals_filtered_enumeration(kind, seeding):
    for problem, rules, subsets in cases(kind):
        best, solution = best_of_each_size(subsets, tied=1e-11), solve(problem, rules, prove="all")
        assert solution.path.size.tolist() == solution.proof.sizes.tolist() == list(best), rules
        assert term_sets(solution.path) == [subset.terms for subset in best.values()], rules
        assert solution.proven


@pytest.mark.parametrize("kind", KINDS)
def test_the_top_models_and_a_named_size_equal_filtered_enumeration(kind, seeding):
    for problem, rules, subsets in cases(kind):
        sizes, rss = np.array([(subset.size, subset.rss) for subset in subsets]).T
        top = solve(problem, rules, top=6, prove="winner").best_models
        ranks = partial(Scorer(problem).ranks, "bic")
        np.testing.assert_allclose(ranks(top.deviance, top.size), np.sort(ranks(rss, sizes))[:6])
        assert set(term_sets(top)) <= {subset.terms for subset in subsets}
        size = int(np.median(np.unique(sizes)))
        path = solve(problem, rules, Task(size=size)).path
        expected = np.sort(rss[sizes == size])[:1]
        np.testing.assert_allclose(path.deviance[path.size == size], expected)


@pytest.mark.parametrize("kind", KINDS)
def test_all_subsets_lists_just_the_admissible(kind):
    for problem, rules, subsets in cases(kind):
        path = enumeration.all_subsets(problem, SubsetKeywords(**rules), Task()).path
        assert sorted(term_sets(path)) == sorted(subset.terms for subset in subsets), rules


@pytest.mark.parametrize("kind", KINDS)
def test_without_proof_the_models_are_admissible_and_the_winner_is_nearly_always_found(kind):
    found = []
    for problem, rules, subsets in cases(kind):
        path = solve(problem, rules, prove="none").path
        assert set(term_sets(path)) <= {subset.terms for subset in subsets}
        sizes, rss = np.array([(subset.size, subset.rss) for subset in subsets]).T
        ranks = partial(Scorer(problem).ranks, "bic")
        found.append(ranks(path.deviance, path.size).min() <= ranks(rss, sizes).min() * (1 + 1e-9))
    assert np.mean(found) > 0.8


def test_among_many_signed_terms_the_path_ends_at_the_best_fit(monkeypatch, seeding):
    signed = cases("all signs")
    monkeypatch.setattr(incumbents, "_ALWAYS_EVERY_SIZE", 0)
    for problem, rules, subsets in signed:
        best = list(best_of_each_size(subsets, tied=1e-11).values())
        best = best[: np.argmin([subset.rss for subset in best]) + 1]
        solution = solve(problem, rules, Task(by="cv"))
        assert term_sets(solution.path) == [subset.terms for subset in best]
        assert solution.proven


def test_among_many_columns_a_term_is_found_behind_a_useless_one_that_it_requires():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 1500))
    y = x[:, :3].sum(axis=1) + rng.normal(size=300)
    fit = lf.best_subset(x, y, requires={"x2": ["x98", "x99"]}, max_size=40, prove="none")
    assert fit.terms == ("x0", "x1", "x2", "x98", "x99")
    largest = fit.at(40)
    refit = lf.fit(x[:, [int(name[1:]) for name in largest.terms]], y)
    np.testing.assert_allclose(largest.coef, refit.coef, atol=1e-10)
