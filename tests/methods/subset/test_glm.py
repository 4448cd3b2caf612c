from dataclasses import replace
from functools import partial
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import leanfit as lf
from leanfit.compiled.model_space import FIXED, FREE
from leanfit.core.canonical import Binomial, Poisson
from leanfit.core.families import FAMILIES
from leanfit.core.links import Link, Log
from leanfit.core.runtime import using_threads
from leanfit.core.task import Task
from leanfit.core.terms import Terms
from leanfit.fitting.batch import BatchFitter
from leanfit.fitting.irls import fit_glm
from leanfit.methods.keywords import BestSubsetKeywords
from leanfit.methods.subset.engine import Budget
from leanfit.methods.subset.glm.engine import GlmEngine, batched_tree
from leanfit.methods.subset.glm.fitted import open_fitted
from leanfit.methods.subset.glm.relaxed import open_relaxed
from leanfit.methods.subset.glm.small_sizes import SmallSizes
from leanfit.methods.subset.incumbents import Goal, Incumbents
from leanfit.methods.subset.search import best_subset
from oracles.enumeration import all_subsets
from oracles.glm_cases import (
    AWKWARD_PROBLEMS,
    FLAWS,
    awkward_problem,
    peer_deviance,
    random_problem,
)
from support.tables import table

SEEDS = st.integers(0, 10**6)
RELAXED = partial(batched_tree, relaxed=True)


def own_deviance(problem, columns):
    return fit_glm(problem, columns).deviance


def enumerated(problem, deviance_of):
    """Size and deviance of every hierarchical model that has no redundant term."""
    subsets, terms = all_subsets(problem), problem.terms
    models = [np.flatnonzero(np.isin(terms.owner, subset.terms)) for subset in subsets]
    deviances = [deviance_of(problem, columns) for columns in models]
    return np.array([subset.size for subset in subsets]), np.array(deviances)


def best_by_size(sizes, deviances, count):
    best = np.full(count, np.inf)
    np.minimum.at(best, sizes[sizes < count], deviances[sizes < count])
    return best


def unseeded(problem, prover, sizes, work=np.inf, **keywords):
    """A search that starts with no good model, so that every one must survive its bounds."""
    with using_threads(None):
        incumbents = Incumbents(problem, BestSubsetKeywords(**keywords), Task(by="aic"))
        goal = Goal(True, np.full(len(incumbents.sizes), sizes))
        attempt = prover(incumbents, BatchFitter(problem), goal)
        attempt.advance(Budget(work, np.inf))
        return incumbents, attempt.lower_bounds()


def assert_best_of_each_size(found, expected):
    # Nothing is sought beyond the first perfect fit.
    sought = np.append(True, np.minimum.accumulate(expected)[:-1] > 1e-6)
    assert_allclose(found[sought], expected[sought], atol=1e-5)


@settings(max_examples=12)
@given(SEEDS, st.sampled_from(["binomial", "poisson"]), st.sampled_from([25, 80]), st.booleans())
def test_equals_enumeration_by_statsmodels(seed, family, n, extras):
    signal, level = [(0.5, 0), (1, -2.5), (3, 0)][seed % 3]
    problem = random_problem(seed, n, 6, family, signal, level, extras)
    block = problem.rows.block
    fit = lf.best_subset(
        block.x,
        block.y,
        family=family,
        weights=block.weights,
        offset=block.offset,
        intercept=problem.intercept,
        prove="all",
    )
    expected = best_by_size(*enumerated(problem, peer_deviance), 7)
    assert_allclose(fit.path["deviance"], expected, atol=1e-5)
    assert fit.optimal and fit.path["proven"].all()


@settings(max_examples=25)
@given(AWKWARD_PROBLEMS)
def test_bounds_never_lose_a_model(problem):
    sizes, deviances = enumerated(problem, own_deviance)
    expected = best_by_size(sizes, deviances, problem.p + 1)
    for prover in (batched_tree, RELAXED, SmallSizes):
        incumbents, lower = unseeded(problem, prover, sizes=True)
        assert np.isinf(lower).all()
        assert_best_of_each_size(incumbents.deviance, expected)
    incumbents, _ = unseeded(problem, batched_tree, sizes=False, top=4)
    found = [model.fit.deviance + 2 * model.size for model in incumbents.best]
    assert_allclose(found, np.sort(deviances + 2 * sizes)[:4], atol=1e-5)


def structured_problem(seed):
    """Two factors, a number and their interactions, often with empty cells, and two more terms."""
    rng = np.random.default_rng(seed)
    n, family = rng.choice([30, 200]), rng.choice(["binomial", "poisson"])
    plain = random_problem(seed, n, 3, family, extras=bool(seed % 2))
    u, v, w = plain.rows.block.x.T
    a = np.digitize(u, [0, 1])[:, None] == [1, 2]
    b = np.digitize(v, [-1, 0.5])[:, None] == [1, 2]
    both = (a[:, :, None] & b[:, None, :]).reshape(n, 4)
    x = np.c_[a, b, w, both, a * w[:, None], rng.standard_normal(n), a[:, 0] + 2.0]
    kept = np.arange(7) == rng.choice([0, 5, -1, -1])
    starts = np.array([0, 2, 4, 5, 9, 11, 12, 13])
    terms = Terms(list("abwABcd"), [""] * 13, starts, kept, {3: (0, 1), 4: (0, 2)})
    rows = type(plain.rows)(replace(plain.rows.block, x=x))
    return replace(plain, rows=rows, terms=terms)


@settings(max_examples=20)
@given(SEEDS, st.sampled_from([3, 6, 13]))
def test_factors_hierarchy_keep_and_max_size(seed, max_size):
    problem = structured_problem(seed)
    expected = best_by_size(*enumerated(problem, own_deviance), max_size + 1)
    for prover in (batched_tree, RELAXED, SmallSizes):
        incumbents, _ = unseeded(problem, prover, sizes=True, max_size=max_size)
        assert_best_of_each_size(incumbents.deviance, expected)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("seed", range(2))
def test_joint_bounds_and_stopped_searches_on_many_rows(family, seed):
    problem = awkward_problem(seed, 600, family, 0.3, 0, bool(seed), "none", p=10)
    models = [np.flatnonzero(choice) for choice in product((0, 1), repeat=10)]
    fits = BatchFitter(problem).fits(models, [None] * len(models))
    deviances = np.array([fit.deviance for fit in fits])
    expected = best_by_size(np.array(list(map(len, models))), deviances, 11)
    for work in (1e-4, 1e-3, 3e-3):
        incumbents, lower = unseeded(problem, batched_tree, sizes=True, work=work)
        assert (np.minimum(lower, incumbents.deviance) <= expected + 1e-8).all()
    assert_allclose(unseeded(problem, batched_tree, sizes=True)[0].deviance, expected)


def with_family(problem, name, seed):
    """Amounts or overdispersed counts in place of a Poisson response."""
    if name in ("binomial", "poisson"):
        return problem
    y = problem.rows.block.y
    noise = np.random.default_rng(seed).gamma(3, 1 / 3, len(y))
    y = {"gamma": (y + 0.5) * noise, "tweedie": y * noise}.get(name, np.round(y * noise))
    family = FAMILIES[name]
    family = replace(family, theta=2.0) if name == "negative_binomial" else family
    family = replace(family, dispersion=1.0)
    return replace(
        problem, rows=type(problem.rows)(replace(problem.rows.block, y=y)), family=family
    )


@pytest.mark.parametrize("name", ["binomial", "poisson", "negative_binomial", "gamma", "tweedie"])
@given(SEEDS, st.sampled_from([60, 400, 1500]), st.sampled_from(FLAWS))
@settings(max_examples=7)
def test_each_node_bounds_all_of_its_models(name, seed, n, flaw):
    family = "binomial" if name == "binomial" else "poisson"
    problem = awkward_problem(seed, n, family, 0.6, -(seed % 2), seed % 4 > 1, flaw, p=8)
    terms = replace(Terms.plain(list("abcdefg")), starts=np.r_[0, 2:9])
    problem = with_family(replace(problem, terms=terms), name, seed)
    incumbents, fitter = Incumbents(problem, BestSubsetKeywords(), Task()), BatchFitter(problem)
    members = np.array(list(product((False, True), repeat=7)))[1:]
    fits = fitter.fits([terms.columns(row) for row in members], [None] * len(members))
    deviances = np.array([fit.deviance for fit in fits])
    for relaxed, opener in ((False, open_fitted), (True, open_relaxed)):
        search = batched_tree(incumbents, fitter, Goal(True, incumbents.sizes >= 0), relaxed)
        tree, nodes = search._limits(), search.stack[0]
        tree.upper[:], charges = np.finfo(float).max, members @ search.charges
        for _ in range(3):
            nodes = opener(fitter, tree, nodes).children
            for state, bound in zip(nodes.state, nodes.lower, strict=True):
                inside = ((state == FREE) | (members == (state == FIXED))).all(axis=1)
                assert (bound[charges[inside]] <= deviances[inside] + 1e-5).all()


@pytest.mark.parametrize("flaw", FLAWS)
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_the_relaxation_finds_the_same_best_models(family, flaw):
    problem = awkward_problem(FLAWS.index(flaw), 300, family, 1.0, -1, False, flaw, p=16)
    plain, relaxed = (
        unseeded(problem, by, sizes=False, top=5)[0] for by in (batched_tree, RELAXED)
    )
    assert_allclose([model.rank for model in relaxed.best], [model.rank for model in plain.best])


@pytest.mark.parametrize("prover", [batched_tree, RELAXED])
def test_bounds_rise_and_the_estimate_is_near_the_work_that_is_left(prover):
    problem = random_problem(2, 400, 30, signal=1.5)
    with using_threads(1):
        incumbents = Incumbents(problem, BestSubsetKeywords(), Task(by="aic"))
        engine = GlmEngine(incumbents, Task(by="aic"))
        engine.seed(Budget(np.inf, np.inf))
        attempt = prover(incumbents, engine.fitter, Goal(True, incumbents.sizes < 0))
        attempt.advance(Budget(1e-3, np.inf))
        estimate, before = attempt.remaining_work(Budget(0.01, np.inf)), attempt.spent
        bounds = [attempt.lower_bounds()]
        while np.isfinite(bounds[-1]).any():
            attempt.advance(Budget(estimate / 10, np.inf))
            bounds.append(attempt.lower_bounds())
    assert 1 / 5 < estimate / (attempt.spent - before) < 5
    assert all((later >= earlier).all() for earlier, later in pairwise(bounds))
    assert bounds[0].min() > 0.99 * own_deviance(problem, np.arange(30))
    assert bounds[-2].min() > bounds[0].min()


def test_dependent_factors_do_not_weaken_the_bounds():
    rows = table("medicaldata", "indo_rct").drop(columns=["id", "bleed"])
    fit = lf.best_subset("outcome ~ .", rows, by="bic")
    assert fit.optimal
    assert fit.path["deviance"][fit.chosen] == pytest.approx(427.8, abs=0.05)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("thread_seconds", [0, np.inf])
def test_the_walk_reaches_the_winner_from_the_smallest_model(seed, thread_seconds, monkeypatch):
    monkeypatch.setattr("leanfit.methods.subset.glm.tabu.THREAD_SECONDS", thread_seconds)
    problem = structured_problem(seed) if seed else random_problem(seed, 200, 20, signal=2)
    exact = unseeded(problem, batched_tree, sizes=False)[0]
    incumbents = Incumbents(problem, BestSubsetKeywords(), Task(by="aic"))
    GlmEngine(incumbents, Task(by="aic")).improve(Budget(0.1, np.inf))
    assert incumbents.best[0].rank == pytest.approx(exact.best[0].rank)


@pytest.mark.parametrize("seed", range(2))
def test_large_counts_among_many_columns(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((100, 1000))
    y = rng.poisson(np.exp(x[:, :10].sum(axis=1)))
    planted = lf.fit(x[:, :10], y, family="poisson").path["deviance"][0]
    fit = lf.best_subset(x, y, family="poisson")
    assert fit.path.set_index("size")["deviance"][10] <= planted + 1e-6
    assert {f"x{j}" for j in range(10)} <= set(fit.terms) and len(fit.terms) <= 12


def test_swap_search_finds_nearly_every_optimum():
    hits = []
    for seed in range(8):
        problem = random_problem(seed, 300, 16, ["binomial", "poisson"][seed % 2], signal=1.5)
        with using_threads(None):
            rough, exact = (
                best_subset(problem, BestSubsetKeywords(prove=prove), Task()).path.deviance
                for prove in ("none", "all")
            )
        hits += list(rough <= exact + 1e-7)
    assert np.mean(hits) >= 0.95


def test_a_new_family_needs_no_bound_on_its_variance(monkeypatch):
    class Counts(Poisson):
        name, self_concordance = "counts", np.inf

    monkeypatch.setitem(FAMILIES, "counts", Counts(Log()))
    block = random_problem(0, 80, 7, "poisson").rows.block
    new, known = (lf.best_subset(block.x, block.y, family=name) for name in ("counts", "poisson"))
    assert_allclose(new.path["bic"], known.path["bic"])
    assert new.path["proven"].all()


class ComplementaryLogLog(Link):
    def __call__(self, mu):
        return np.log(-np.log1p(-mu))

    def inverse(self, eta):
        return -np.expm1(-Log().inverse(eta))

    def inverse_derivative(self, eta):
        return np.exp(eta - Log().inverse(eta))


@pytest.mark.parametrize("seed", range(1, 4))
def test_another_link_with_factors_hierarchy_and_empty_cells(seed):
    problem = structured_problem(seed)
    y = np.minimum(problem.rows.block.y, 1)
    rows = type(problem.rows)(replace(problem.rows.block, y=y))
    problem = replace(problem, rows=rows, family=Binomial(ComplementaryLogLog()))
    expected = best_by_size(*enumerated(problem, own_deviance), 14)
    for prover in (batched_tree, SmallSizes):
        assert_best_of_each_size(unseeded(problem, prover, sizes=True)[0].deviance, expected)


def test_time_limit_leaves_a_valid_gap():
    block = random_problem(4, 300, 25).rows.block
    stopped, exact = (lf.best_subset(block.x, block.y, time_limit=limit) for limit in (0, 60))
    assert exact.optimal and not stopped.optimal
    assert stopped.path["bic"].min() - stopped.gap <= exact.path["bic"].min()


def test_cross_validation_and_threads_agree():
    block = random_problem(6, 200, 9).rows.block
    one, two = (lf.best_subset(block.x, block.y, by="cv", cv=4, n_jobs=jobs) for jobs in (1, 2))
    assert_allclose(one.path["cv_error"], two.path["cv_error"])
    assert one.optimal and one.terms == two.terms


def test_default():
    fit = lf.best_subset("default ~ .", table("ISLR", "Default"))
    assert list(fit.coef.index) == ["Intercept", "student[T.Yes]", "balance"]
    assert_allclose(fit.coef, [-10.749496, -0.714878, 0.00573810], rtol=2e-6)
    assert fit.path["deviance"][fit.chosen] == pytest.approx(1571.682, abs=1e-3)


def test_birthwt():
    formula = "low ~ age + lwt + C(race) + smoke + ptl + ht + ui + ftv"
    fit = lf.best_subset(formula, table("MASS", "birthwt"), by="aic")
    assert fit.terms == ("lwt", "C(race)", "smoke", "ptl", "ht", "ui")
    assert fit.path["aic"].min() == pytest.approx(217.9856, abs=1e-4)
    assert fit.path["proven"].all()


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_more_columns_than_rows(family):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200, 1500))
    eta = x[:, [3, 700, 1400]] @ [1.0, -1.0, 1.0]
    y = (
        2 * eta + rng.logistic(size=200) > 0
        if family == "binomial"
        else rng.poisson(np.exp(eta / 2))
    )
    fit = lf.best_subset(x, y.astype(float), family=family, keep=["x9"], max_size=8)
    assert fit.terms == ("x3", "x9", "x700", "x1400")
    assert not fit.optimal and fit.gap > 0
    assert fit.path["proven"][:2].all()


def test_a_path_of_dear_separated_models_ends_early(monkeypatch):
    monkeypatch.setattr(BatchFitter, "careful_seconds", 0.1)
    rng = np.random.default_rng(0)
    x = rng.standard_normal((700, 64))
    y = x[:, :3].sum(axis=1) + rng.logistic(size=700) > 0
    x[:, 3] = y & (np.arange(700) < 20)
    search = partial(lf.best_subset, x, y, by="bic", prove="none")
    short, whole = search(), search(max_size=64)
    assert 25 <= short.path["size"].max() < 40 and "Give max_size" in str(short)
    assert short.terms == whole.terms and short.gap == pytest.approx(whole.gap)
    assert len(whole.path) == 65 and short.choose("aic").terms == whole.choose("aic").terms
    assert len(search(size=50).path) > 50
