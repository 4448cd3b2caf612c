"""Rules as a user meets them: refusals, folds, the summary, and the other interfaces."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import leanfit as lf
from leanfit.cli.main import main
from leanfit.estimators import SubsetSelector

RULES = {
    "signs": {"b": "+"},
    "exclusive": [["a", "c"]],
    "requires": {"d": ["e"]},
    "costs": {"a": 3, "d": 2, "e": 1, "g": 4},
    "budget": 7,
    "max_terms": 4,
}
SEARCHES = [lf.best_subset, lf.stepwise, lf.all_subsets]


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(120, 6)), columns=list("abcdef"))
    y = frame @ [2, -1.5, 1, 1, 0, 0] + rng.normal(size=120)
    return frame.assign(g=rng.choice(list("pqr"), 120), y=y)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"exclusive": [["a", "z"]]}, "Unknown exclusive term 'z'"),
        ({"requires": {"a": "z"}}, "Unknown requires term 'z'"),
        ({"costs": {"z": 1}}, "Unknown costs term 'z'"),
        ({"exclusive": [["a"], ["b"]]}, "lists of two or more terms"),
        ({"requires": ["a", "b"]}, "requires must be a mapping"),
        ({"costs": {"a": -1}}, "The cost of 'a' must be a number from 0 up"),
        ({"costs": {"a:b": 1, "b:a": 2}}, "two costs"),
        ({"budget": 3}, "budget needs the terms' costs"),
        ({"keep": ["a", "b"], "exclusive": ["a", "b"]}, "keep puts 'a', 'b' .* exclusive allows"),
        ({"keep": "a:b", "max_terms": 2}, "with what its terms require, .* allows 2 terms"),
        (
            {"keep": "c", "requires": {"c": "d"}, "costs": {"d": 2}, "budget": 1},
            "cost 2 and budget",
        ),
        (
            {"requires": {"c": "d", "d": "e"}, "exclusive": ["c", "e"]},
            "'c' could never enter: requires admits it only with 'e'",
        ),
        ({"exclusive": ["a", "a:b"]}, "'a:b' could never enter: hierarchy"),
        ({"keep": "b", "signs": {"b": "+"}}, "keep holds 'b', but the search found no such model"),
        ({"signs": {"g": "+"}}, "'g', which has 2 coefficients"),
    ],
)
@pytest.mark.parametrize("search", SEARCHES)
def test_slips_and_contradictions_are_named(search, keywords, message, rows):
    with pytest.raises(lf.LeanfitError, match=message):
        search("y ~ . + a:b", rows, **keywords)


def test_a_budget_allows_for_rounding(rows):
    fit = lf.best_subset("y ~ a + b", rows, costs={"a": 0.1, "b": 0.2}, budget=0.3)
    assert fit.terms == ("a", "b")


@pytest.mark.parametrize("search", SEARCHES)
def test_other_terms_may_give_a_kept_term_its_sign(search, rows):
    turned = rows.assign(k=rows["a"] - 0.3 * rows["c"])
    turned = turned[["k", "a", "d", "e", "f", "g", "y"]].assign(y=rows["y"] + 3 * rows["c"])
    assert lf.fit("y ~ k", turned).coef["k"] > 0
    fit = search("y ~ .", turned, keep="k", signs={"k": "-"})
    assert (fit.coef_path["k"] < 0).all()
    assert fit.path["terms"][0] == ("k", "a")


@pytest.mark.parametrize("search", [lf.best_subset, lf.stepwise])
def test_every_fold_obeys_the_rules(search, rows):
    rules, folds = RULES | {"signs": {"b": "+", "f": "+", "e": "-"}}, np.arange(120) % 3
    fit, errors = search("y ~ .", rows, by="cv", cv=folds, **rules), []
    for fold in range(3):
        own, test = search("y ~ .", rows[folds != fold], **rules), rows[folds == fold]
        at = np.searchsorted(own.path["size"], fit.path["size"], side="right") - 1
        errors.append([own.at(row).score(test)["mse"] for row in at])
    np.testing.assert_allclose(fit.path["cv_error"], np.mean(errors, axis=0))


def test_all_subsets_holds_a_wrong_sign_at_zero_in_a_fold(rows):
    folds = 1 * (rows["y"] * rows["f"] > 0)
    sign = np.sign(lf.fit("y ~ f", rows).coef["f"])
    fit = lf.all_subsets("y ~ f", rows, signs={"f": int(sign)}, cv=folds.to_numpy())
    errors = []
    for fold in range(2):
        own = lf.fit("y ~ f", training := rows[folds != fold])
        own = own if own.coef["f"] * sign > 0 else lf.fit("y ~ 1", training)
        errors.append((len(own.terms), own.score(rows[folds == fold])["mse"]))
    assert sorted(count for count, _ in errors) == [0, 1]
    assert fit.path["cv_error"][1] == pytest.approx(np.mean(errors, axis=0)[1])


def test_sizes_without_a_model_are_left_out_everywhere(rows):
    pyplot.switch_backend("agg")
    together = {"a": "b", "b": ["a", "c"], "c": "a"}
    fit = lf.best_subset("y ~ a + b + c + d", rows, requires=together, by="cv")
    assert fit.path["size"].tolist() == [0, 1, 3, 4]
    assert fit.optimal
    for kind in ("criteria", "cv", "terms", "coefficients"):
        fit.plot(kind)
    pyplot.close("all")
    with pytest.raises(lf.LeanfitError, match=r"The rules may allow none.* Try size=1"):
        lf.best_subset("y ~ a + b + c + d", rows, requires=together, size=2)
    steps = lf.stepwise("y ~ a + b + c + d", rows, requires=together).steps
    assert steps[["term", "size"]].to_numpy().tolist() == [["a", 3], ["b", 3], ["c", 3], ["d", 4]]


def test_the_summary_states_the_rules_and_their_price(rows, tmp_path):
    fit, free = lf.best_subset("y ~ .", rows, top=3, **RULES), lf.best_subset("y ~ .", rows)
    assert fit.terms == ("a", "d", "e")
    for table in (fit.path, fit.models):
        costs = [sum(RULES["costs"].get(term, 0) for term in terms) for terms in table["terms"]]
        assert table["cost"].tolist() == costs
    text = " ".join(fit.summary().split())
    assert (
        "Rules: no negative coefficient for 'b'; at most one of 'a', 'c'; 'd' only with 'e'; at "
        "most 4 terms; a budget of 7. Its terms cost 6."
    ) in text
    price = fit.path["bic"].min() - free.path["bic"].min()
    assert f"the choice is a + b + c + d, whose BIC is better by {price:.3g}." in text
    assert "The rules cost nothing" in lf.stepwise("y ~ .", rows, max_terms=5).notes[0]
    assert eval(fit.record().call, {"lf": lf, "data": rows}).terms == fit.terms
    fit.report(tmp_path / "report.html", validate=False)
    assert "a budget of 7" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_assessments_and_estimators_obey_the_rules(rows):
    stable = lf.stability("y ~ .", rows, resamples=6, **RULES)
    assert stable.frequency["b"] == stable.frequency["c"] == 0
    assert "b" not in lf.infer("y ~ .", rows, method="backward", **RULES).table.index
    ruled = lf.best_subset("y ~ .", rows, **RULES).validate(cv=3).table["validated"]
    assert ruled["rmse"] > 1.5
    selector = SubsetSelector(keywords=RULES).fit(rows.drop(columns="y"), rows["y"])
    assert selector.get_feature_names_out().tolist() == ["a", "d", "e"]


def test_compare_skips_the_methods_that_cannot_obey(rows):
    methods = ["null", "full", "forward", "lasso", "pls"]
    signed = lf.compare("y ~ .", rows, cv=3, methods=methods, signs={"b": "+"})
    assert signed.skipped == dict.fromkeys(["full", "pls"], "It cannot obey 'signs'.")
    assert signed.best.coef.get("b", 0) >= 0
    assert set(lf.compare("y ~ .", rows, cv=3, methods=methods, **RULES).table.index) == {
        "null",
        "forward",
    }
    with pytest.raises(lf.LeanfitError, match=r"^Unknown exclusive term"):
        lf.compare("y ~ .", rows, exclusive=["a", "z"])


def test_the_command_takes_the_rules(rows, tmp_path, capsys):
    rows.to_csv(file := tmp_path / "rows.csv", index=False)
    options = "--signs b=+ --exclusive a,c --exclusive f g --requires d=e,f --costs a=3,d=2 e=1"
    line = ["best-subset", str(file), "--target", "y", "--budget", "7", *shlex.split(options)]
    assert main([*line, "--max-terms", "4"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "one of 'a', 'c'; at most one of 'f', 'g'; 'd' only with 'e', 'f'; at most 4" in text
    assert main([*line, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["terms"] == ["a", "d", "e", "f"]
    assert main([*line, "--requires", "a="]) != 0


def test_a_search_that_stops_short_of_a_size_says_so(rows):
    with pytest.raises(lf.LeanfitError, match=r"stopped before it.* direction='forward'"):
        lf.stepwise("y ~ .", rows, direction="both", size=6)


def test_a_backward_search_mends_signs_before_limits(rows):
    fit = lf.stepwise("y ~ a + b + c", rows, direction="backward", signs={"b": "+"}, max_terms=2)
    assert fit.terms == ("a", "c")
