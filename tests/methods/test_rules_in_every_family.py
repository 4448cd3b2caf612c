"""Searches under rules, against plain refits of every subset and every move."""

from functools import cache
from itertools import combinations

import numpy as np
import pytest

import leanfit as lf
from leanfit.methods.subset import search
from leanfit.methods.subset.glm.engine import GlmEngine
from leanfit.methods.subset.glm.joint import JointEngine
from leanfit.methods.subset.least_squares import engine as least_squares_engine
from leanfit.methods.subset.perspective.engine import PerspectiveEngine
from oracles.rules import KINDS, obeys, random_rules
from support.joint import RESPONSES, joint_table

NAMES = ["x0", "x1", "x2", "x3", "x4", "f", "x0:x1"]
LONE = [name for name in NAMES if name != "f"]
FAMILIES = {"gaussian": "log(time)", "binomial": "event", "poisson": "count", "gamma": "time"}
FAMILIES |= RESPONSES


@cache
def table():
    rows = joint_table(3, rows=160, columns=5, levels=3)
    return rows.assign(event=1 * (rows["grade"] > "fair"), count=rows["grade"].cat.codes)


def formula(family, terms):
    return f"{FAMILIES[family]} ~ {' + '.join(name for name in NAMES if name in terms) or 1}"


@cache
def every_model(family):
    """By its set of terms: the size, deviance and coefficients of a plain fit."""
    fits = {}
    for count in range(len(NAMES) + 1):
        for terms in map(frozenset, combinations(NAMES, count)):
            if "x0:x1" not in terms or terms >= {"x0", "x1"}:
                fit = lf.fit(formula(family, terms), table(), family=family)
                path = fit.outcome.path
                fits[terms] = path.size[0], path.deviance[0], fit.coef
    return fits


def cases(family, seeds=1):
    """Keywords with their admissible models, for the rules that allow any."""
    for seed in range(seeds * len(KINDS)):
        rng = np.random.default_rng([seed, list(FAMILIES).index(family)])
        rules = random_rules(KINDS[seed % len(KINDS)], rng, NAMES, LONE)
        if family == "multinomial":
            rules.pop("signs", None)
        keep = ["x2"] * (rng.random() < 0.3)
        models = {
            terms: (size, deviance)
            for terms, (size, deviance, coef) in every_model(family).items()
            if terms >= set(keep) and obeys(rules, terms, coef.to_dict)
        }
        named = set(rules.get("requires", ())).union(*rules.get("exclusive", ()))
        if models and ("exclusive" not in rules or named <= set().union(*models)):
            yield {**rules, "keep": keep, "family": family}, models


def run(method, keywords, **more):
    return method(formula(keywords["family"], NAMES), table(), **keywords, **more)


def best_by_size(models):
    ordered = sorted(models, key=models.get, reverse=True)
    return sorted({models[terms][0]: terms for terms in ordered}.values(), key=models.get)


def term_sets(fit):
    return list(map(frozenset, fit.path["terms"]))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("route", ["seeded", "unseeded", "by growth"])
def test_best_subset_equals_filtered_enumeration(family, route, monkeypatch):
    for engine in (GlmEngine, JointEngine) if route != "seeded" else ():
        monkeypatch.setattr(engine, "seed", lambda *_: None)
        if route == "by growth":
            monkeypatch.setattr(
                engine, "has_tree", property(lambda _: False, lambda *_: None), False
            )
    for keywords, models in cases(family):
        fit = run(lf.best_subset, keywords, prove="all")
        assert term_sets(fit) == best_by_size(models), keywords
        assert fit.optimal


@pytest.mark.parametrize("family", FAMILIES)
def test_all_subsets_and_the_top_models_equal_filtered_enumeration(family):
    for keywords, models in cases(family):
        listed = run(lf.all_subsets, keywords, by="aic")
        assert set(term_sets(listed)) == set(models), keywords
        top = run(lf.best_subset, keywords, by="aic", top=4).models
        assert top["terms"].tolist() == listed.path.nsmallest(4, "aic")["terms"].tolist()


def neighbours(model, models, rules):
    """The admissible models that are one term away, or one pair that require each other."""
    requires = rules.get("requires", {})
    pairs = [{a, b} for a in requires for b in requires[a] if a in requires.get(b, ())]
    return [other for other in models if len(other ^ model) == 1 or other ^ model in pairs]


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
def test_stepwise_makes_the_best_admissible_moves(family, direction):
    every = lf.all_subsets(formula(family, NAMES), table(), family=family)
    aic = dict(zip(term_sets(every), every.path["aic"], strict=True))
    for keywords, models in cases(family, seeds=2):
        fit = run(lf.stepwise, keywords, direction=direction, by="aic")
        path = term_sets(fit)
        assert set(path) <= set(models), keywords
        if direction == "both":
            near = neighbours(frozenset(fit.terms), models, keywords)
            assert all(aic[other] >= aic[frozenset(fit.terms)] for other in near), keywords
            continue
        path = path if direction == "forward" else path[::-1]
        for model, following in zip(path, [*path[1:], None], strict=True):
            near = neighbours(model, models, keywords)
            onward = [other for other in near if (other > model) == (direction == "forward")]
            if onward or direction == "forward":
                assert following == min(onward, key=aic.get, default=None), keywords


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_penalised_search_equals_filtered_ridge_fits(family):
    fits = {
        terms: lf.ridge(formula(family, terms), table(), family=family, penalty=0.1, by="bic")
        for terms in every_model(family)
        if len(terms) in (2, 3) and every_model(family)[terms][0] == 3
    }
    spread = fits[frozenset(NAMES[:3])].study.problem.n * 0.1
    every = lf.fit(formula(family, NAMES), table(), family=family).study.problem
    variance = dict(zip(every.terms.column_names, every.rows.block.x.var(axis=0), strict=True))
    objective = {
        terms: fit.path["deviance"][0]
        + spread * sum(variance[name] * value**2 for name, value in fit.coef[1:].items())
        for terms, fit in fits.items()
    }
    for keywords, _ in cases(family):
        allowed = [
            terms
            for terms, fit in fits.items()
            if terms >= set(keywords["keep"]) and obeys(keywords, terms, fit.coef.to_dict)
        ]
        if allowed and not keywords["keep"]:
            fit = run(lf.best_subset, keywords, penalty=0.1, size=3)
            assert set(fit.terms) == min(allowed, key=objective.get), keywords
            assert fit.optimal


@pytest.mark.parametrize(
    ("family", "count", "engine"),
    [
        ("gaussian", 14, "plain"),
        ("gaussian", 14, "tuned"),
        ("gaussian", 10, "perspective"),
        ("binomial", 10, "plain"),
        ("binomial", 10, "relaxed"),
        ("poisson", 10, "relaxed"),
        ("ordinal", 7, "plain"),
    ],
)
def test_deep_trees_on_collinear_columns_agree_with_all_subsets(family, count, engine, monkeypatch):
    """Here a term's sign often turns as others come and go."""
    monkeypatch.setattr(least_squares_engine, "swap_search", lambda *_: None)
    for each in (GlmEngine, JointEngine, PerspectiveEngine):
        monkeypatch.setattr(each, "seed", lambda *_: None)
    if engine == "tuned":
        for name in ("tree._TUNING_AFTER", "subtrees._FAR_SHORT", "subtrees._STALE"):
            value = 1 if "STALE" in name else -1.0
            monkeypatch.setattr(f"leanfit.methods.subset.least_squares.{name}", value)
    monkeypatch.setattr(search, "suits_perspective", lambda _: engine == "perspective")
    monkeypatch.setattr(GlmEngine, "_relaxation_pays", lambda *_: engine == "relaxed")
    names = [f"x{column}" for column in range(count)]
    for seed, kind in enumerate(["all signs"] * 3 + ["signs", "budget", "exclusive"]):
        rng = np.random.default_rng([seed, count])
        x = rng.normal(size=(300, count)).cumsum(axis=1) / 2 + 0.3 * rng.normal(size=(300, count))
        eta = x @ rng.normal(0, 0.5, count)
        eta /= eta.std()
        y = {
            "gaussian": eta + rng.normal(size=300),
            "binomial": 2 * eta > rng.logistic(size=300),
            "poisson": rng.poisson(np.exp(eta / 2)),
            "ordinal": np.digitize(2 * eta + rng.logistic(size=300), [-1, 1]),
        }[family]
        keywords = random_rules(kind, rng, names, names) | {"family": family, "by": "aic"}
        listed = lf.all_subsets(x, y, **keywords).path
        top = lf.best_subset(x, y, top=3, prove="winner", **keywords).models
        assert top["terms"].tolist() == listed.nsmallest(3, "aic")["terms"].tolist(), keywords
        if engine == "plain":
            path = lf.best_subset(x, y, prove="all", **keywords).path
            np.testing.assert_allclose(path["deviance"], listed.groupby("size")["deviance"].min())
