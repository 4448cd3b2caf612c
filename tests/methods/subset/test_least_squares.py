"""The least-squares search against plain enumeration."""

from itertools import combinations

import numpy as np
import pytest

from leanfit.core.task import Task
from leanfit.fitting.models import fit_model
from leanfit.fitting.scoring import Scorer
from leanfit.methods.keywords import BestSubsetKeywords
from leanfit.methods.subset.engine import Budget
from leanfit.methods.subset.incumbents import Goal, Incumbents
from leanfit.methods.subset.least_squares import engine as least_squares
from leanfit.methods.subset.least_squares import root_node, subtrees, tree
from leanfit.methods.subset.search import best_subset
from oracles.enumeration import KINDS, all_subsets, best_of_each_size, problem_of, random_problem

CRITERIA = ("bic", "aic", "aicc", "ebic", "cp", "adj_r2")
NOISY = ("plain", "factors", "hierarchy", "dependent", "aliased")


def search(problem, by="bic", **keywords):
    return solve(problem, by, **keywords).path


def solve(problem, by="bic", **keywords):
    return best_subset(problem, BestSubsetKeywords(**keywords), Task(by=by))


def term_sets(path):
    return [tuple(np.flatnonzero(members).tolist()) for members in path.members]


def ranked(problem, subsets, by):
    """Best first. Rounding the ranks leaves ties to the size and the terms."""
    sizes, rss = np.array([(subset.size, subset.rss) for subset in subsets]).T
    ranks = Scorer(problem).ranks(by, rss, sizes)
    keys = zip(np.round(np.log(ranks), 10), sizes, subsets, strict=True)
    return [subset for *_, subset in sorted(keys)]


@pytest.mark.parametrize("kind", KINDS)
def test_every_size_equals_enumeration(kind, seeding):
    for seed in range(12):
        problem = random_problem(kind, seed)
        perfect = 1e-20 * problem.norms[-1] ** 2
        best = best_of_each_size(all_subsets(problem), tied=1e-11, perfect=perfect)
        solution = solve(problem, prove="all")
        path = solution.path
        assert path.size.tolist() == solution.proof.sizes.tolist() == list(best)
        assert solution.details["proven"].all()
        expected = [subset.rss for subset in best.values()]
        np.testing.assert_allclose(path.deviance, expected, rtol=1e-5, atol=perfect)
        assert term_sets(path) == [subset.terms for subset in best.values()]


@pytest.mark.parametrize("kind", NOISY)
def test_winner_and_runners_up_equal_enumeration(kind, seeding):
    for seed, by in enumerate(CRITERIA):
        problem = random_problem(kind, seed)
        max_size = [None, 7][seed % 2]
        subsets = [s for s in all_subsets(problem) if s.size <= (max_size or np.inf)]
        if not subsets:
            continue
        expected = [subset.terms for subset in ranked(problem, subsets, by)]
        path = search(problem, by, prove="winner", max_size=max_size)
        assert expected[0] in term_sets(path)
        solution = solve(problem, by, prove="winner", max_size=max_size, top=25)
        path = solution.path
        assert term_sets(solution.best_models) == expected[:25]


def test_without_hierarchy_an_interaction_may_stand_alone():
    for seed in range(4):
        problem = random_problem("hierarchy", seed)
        best = best_of_each_size(all_subsets(problem, hierarchy=False))
        assert term_sets(search(problem, hierarchy=False)) == [s.terms for s in best.values()]


@pytest.mark.parametrize("kind", KINDS)
def test_few_terms_equal_enumeration(kind):
    problem = random_problem(kind, 1, count=8)
    problem.terms.kept[:3] = True
    perfect = 1e-20 * problem.norms[-1] ** 2
    best = best_of_each_size(all_subsets(problem), tied=1e-11, perfect=perfect)
    assert term_sets(search(problem)) == [subset.terms for subset in best.values()]


def test_full_sets_of_dummies_and_copies_equal_enumeration(seeding):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        dummies = [np.eye(levels)[rng.integers(levels, size=80)] for levels in (3, 4, 2)]
        numbers = rng.standard_normal((80, 1))
        x = rng.permutation(np.hstack([*dummies, numbers, 2 * numbers + 1]), axis=1)
        problem = problem_of(x, x @ rng.standard_normal(11) + rng.standard_normal(80))
        best = best_of_each_size(all_subsets(problem))
        assert term_sets(search(problem)) == [subset.terms for subset in best.values()]


def test_interactions_with_empty_cells_equal_enumeration(seeding):
    parents = {5: (0, 1), 6: (0, 2), 7: (1, 2), 8: (0, 3)}
    for seed in range(6):
        rng = np.random.default_rng(seed)
        blocks = [np.eye(levels)[rng.integers(levels, size=24), 1:] for levels in (3, 3, 2)]
        blocks += [rng.standard_normal((24, 1)), blocks[0] @ [[1], [2]]]
        for a, b in parents.values():
            blocks.append((blocks[a][:, :, None] * blocks[b][:, None, :]).reshape(24, -1))
        x, widths = np.hstack(blocks), [block.shape[1] for block in blocks]
        y = x @ rng.standard_normal(x.shape[1]) + rng.standard_normal(24)
        problem = problem_of(x, y, widths, parents=parents)
        best = best_of_each_size(all_subsets(problem))
        assert term_sets(search(problem)) == [subset.terms for subset in best.values()]


def test_a_signal_between_nearly_equal_columns_is_found(seeding):
    for seed, distance in enumerate((1e-3, 1e-5, 1e-6, 1e-7, 1e-8)):
        rng = np.random.default_rng(seed)
        x, hidden = rng.standard_normal((40, 9)), rng.standard_normal(40)
        x[:, 7] = x[:, 2] + distance * hidden
        y = 3 * hidden + x[:, 4] + rng.standard_normal(40)
        problem = problem_of(x * 10.0 ** rng.integers(-8, 9, 9), y)
        best = best_of_each_size(all_subsets(problem))
        assert best[2].terms == (2, 7)
        np.testing.assert_allclose(search(problem).deviance, [s.rss for s in best.values()], 1e-6)


def test_full_lists_and_stacks_lose_no_model(monkeypatch):
    monkeypatch.setattr(least_squares, "swap_search", lambda *_: None)
    monkeypatch.setattr(subtrees, "_LIST_LENGTH", 8)
    monkeypatch.setattr(root_node, "_STACK_CELLS", 1)
    for kind in NOISY:
        problem = random_problem(kind, 0, count=10)
        expected = [subset.terms for subset in ranked(problem, all_subsets(problem), "aic")]
        assert term_sets(solve(problem, "aic", top=200).best_models) == expected[:200]


def test_ties_go_to_the_earlier_columns(seeding):
    x = np.array([[(-1.0) ** (row >> bit) for bit in range(7)] for row in range(128)])
    y = x @ [0, 1, 1, 0, 2, 1, 0] + x.prod(axis=1)
    order = [4, 1, 2, 5, 0, 3, 6]
    expected = [tuple(sorted(order[:size])) for size in range(8)]
    assert term_sets(search(problem_of(x, y))) == expected


@pytest.mark.parametrize("kind", NOISY)
def test_a_stopped_search_leaves_valid_bounds(kind):
    stopped = 0
    for seed in range(3):
        problem = random_problem(kind, seed, count=22)
        optimum = search(problem, prove="all")
        for work in (5e-4, 1e-3, 3e-3):
            incumbents = Incumbents(problem, BestSubsetKeywords(), Task())
            engine = least_squares.LeastSquaresEngine(incumbents, Task())
            attempt = engine.attempt(Goal(True, incumbents.sizes >= 0))
            attempt.advance(Budget(work, np.inf))
            lower = attempt.lower_bounds()
            stopped += np.isfinite(lower).any()
            bound = np.minimum(lower, incumbents.deviance)[optimum.size]
            assert (bound <= optimum.deviance * (1 + 1e-9)).all()
    assert stopped


@pytest.mark.parametrize("kind", [*NOISY, "conditioned", "nearly perfect"])
def test_deeper_trees_do_not_depend_on_the_seeds(kind, monkeypatch):
    problems = [random_problem(kind, seed, count=18) for seed in range(3)]
    seeded = [term_sets(search(problem, prove="all")) for problem in problems]
    monkeypatch.setattr(least_squares, "swap_search", lambda *_: None)
    assert [term_sets(search(problem, prove="all")) for problem in problems] == seeded


@pytest.fixture
def always_tuning(monkeypatch):
    monkeypatch.setattr(least_squares, "swap_search", lambda *_: None)
    monkeypatch.setattr(tree, "_TUNING_AFTER", -1.0)
    monkeypatch.setattr(subtrees, "_STALE", 1)
    monkeypatch.setattr(subtrees, "_FAR_SHORT", 0.0)


@pytest.mark.parametrize("kind", [*NOISY, "conditioned"])
def test_tuned_diagonals_lose_no_model(kind, always_tuning):
    for seed, by in enumerate(CRITERIA):
        problem = random_problem(kind, seed, count=10)
        expected = [subset.terms for subset in ranked(problem, all_subsets(problem), by)]
        assert term_sets(solve(problem, by, prove="winner", top=5).best_models) == expected[:5]


def raw_products(seed, copy):
    """Four columns far from zero, with their products up to three at a time."""
    rng = np.random.default_rng(seed)
    mains = 5 + rng.standard_normal((60, 4))
    mains[:, 3] = mains[:, 0] + mains[:, 1] if copy else mains[:, 3]
    terms = [each for order in (1, 2, 3) for each in combinations(range(4), order)]
    parents = {
        k: tuple(j for j, part in enumerate(terms) if set(part) < set(whole))
        for k, whole in enumerate(terms)
        if len(whole) > 1
    }
    x = np.column_stack([mains[:, each].prod(axis=1) for each in terms])
    y = (mains[:, :3] - 5).prod(axis=1) * (seed % 2) + x[:, 5] / 3 + rng.standard_normal(60)
    return problem_of(x, y, parents=parents)


@pytest.mark.parametrize("copy", [False, True])
def test_raw_products_under_hierarchy_equal_enumeration(copy, always_tuning):
    for seed in range(3):
        problem = raw_products(seed, copy)
        subsets = all_subsets(problem)
        expected = [subset.terms for subset in ranked(problem, subsets, "aic")]
        assert term_sets(solve(problem, "aic", prove="winner", top=8).best_models) == expected[:8]
        best = best_of_each_size(subsets)
        assert term_sets(search(problem, prove="all")) == [s.terms for s in best.values()]


def test_a_copy_loses_the_tie_in_a_nearly_perfect_fit(seeding):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((50, 8))
        x[:, 6] = 3 * x[:, 1]
        y = x[:, [1, 3, 7]] @ [1, 2, 3] + 1e-8 * rng.standard_normal(50)
        assert not any(6 in terms for terms in term_sets(search(problem_of(x, y), prove="all")))


def test_swaps_find_nearly_all_optima():
    for kind in ("plain", "factors", "hierarchy"):
        hits = []
        for seed in range(10):
            problem = random_problem(kind, seed, count=20)
            found, best = search(problem, prove="none"), search(problem, prove="all")
            deviance = dict(zip(found.size, found.deviance, strict=True))
            rows = zip(best.size, best.deviance, strict=True)
            hits += [deviance.get(size, np.inf) <= least * (1 + 1e-9) for size, least in rows]
        assert np.mean(hits) >= 0.95, kind


def test_large_models_have_the_coefficients_of_their_own_fits():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200, 60)).cumsum(axis=1)
    problem = problem_of(x, x[:, 7] + 5 * rng.standard_normal(200))
    path = search(problem, prove="none")
    for row, members in enumerate(path.members):
        fit = fit_model(problem, np.flatnonzero(members))
        np.testing.assert_allclose(path.row_coef(row, 60)[fit.columns], fit.coef, atol=1e-9)
        assert (path.intercept[row], path.deviance[row]) == pytest.approx(
            (fit.intercept, fit.deviance)
        )
