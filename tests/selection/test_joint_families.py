"""Classes and survival times through every public road."""

import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse

import leanfit as lf
from leanfit.cli.main import main
from leanfit.selection.defaults import MOST_FALSE_TERMS
from support.joint import RESPONSES, formula_for, joint_table

families = pytest.mark.parametrize("family", RESPONSES)
TABLE = joint_table(rows=200, columns=4, signal=1.0, levels=3)
METHODS = ("fit", "stepwise", "all_subsets", "best_subset", "ridge", "lasso", "elastic_net")


@families
@pytest.mark.parametrize("method", METHODS)
def test_a_method_predicts_scores_and_saves(family, method, tmp_path):
    result = getattr(lf, method)(formula_for(family, TABLE), TABLE, cv=3)
    assert result.family == family and {"x0", "x1"} <= set(result.terms)
    predicted = result.predict(TABLE)
    assert_allclose(predicted, result.fitted)
    if family != "cox":
        assert predicted.shape == (200, len(result.classes))
        assert_allclose(predicted.sum(axis=1), 1)
    chosen = result.path.iloc[result.chosen]
    assert result.score(TABLE)["deviance"] * 200 == pytest.approx(chosen["deviance"])
    assert chosen["cv_error"] < result.path["cv_error"].iloc[0] or method == "fit"
    parameters = result.coef_table()["estimate"]
    assert_allclose(result.coef_path.loc[result.chosen, parameters.index], parameters, atol=1e-7)
    assert "x0" in str(result.summary())
    result.save(tmp_path / "model.json")
    loaded = lf.load(tmp_path / "model.json")
    assert_allclose(loaded.predict(TABLE), predicted, rtol=1e-12)
    assert_allclose(loaded.score(TABLE), result.score(TABLE))
    assert "x0" in repr(loaded)
    assert set(lf.fit(result.formula, TABLE).terms) == set(result.terms)


@families
def test_the_model_without_terms(family, tmp_path):
    result = lf.best_subset(formula_for(family, TABLE), TABLE).at(0)
    predicted = result.predict(TABLE)
    if family == "cox":
        assert_allclose(predicted, 1)
        assert result.score(TABLE)["concordance"] == 0.5
    else:
        shares = TABLE[RESPONSES[family]].value_counts(normalize=True)[list(result.classes)]
        assert_allclose(predicted[0], shares)
    assert "no terms" in str(result.summary())
    assert_allclose(lf.lasso(f"{RESPONSES[family]} ~ 1", TABLE, cv=2).fitted, predicted)
    result.save(tmp_path / "model.json")
    assert_allclose(lf.load(tmp_path / "model.json").predict(TABLE), predicted)


@families
def test_assessments(family):
    formula = formula_for(family, TABLE)
    comparison = lf.compare(formula, TABLE, cv=3, inner_cv=3)
    assert set(comparison.skipped) == {"pcr", "pls"} and comparison.table.index[-1] == "null"
    stability = lf.stability(formula, TABLE, resamples=5)
    assert stability.frequency["x0"] == 1 and stability.frequency["f"] < 0.5
    inference = lf.infer(formula, TABLE)
    assert inference.table.filter(like="x0", axis=0)["p_value"].min() < 0.01
    for assessment in (comparison, stability, inference):
        assert "x0" in repr(assessment)
        assert assessment.plot(ax=Figure().subplots()).has_data()
    models = {"small": f"{RESPONSES[family]} ~ x0", "large": f"{RESPONSES[family]} ~ x0 + x1"}
    table = lf.compare_models(models, TABLE, test=TABLE, cv=3)
    assert table.loc["large", "added"] == (2 if family == "multinomial" else 1)
    assert table.loc["large", "statistic"] == pytest.approx(-table["deviance"].diff().iloc[1])


@families
def test_validation_plots_and_report(family, tmp_path):
    result = lf.stepwise(formula_for(family, TABLE), TABLE, cv=3)
    validation = result.validate(cv=4)
    apparent, validated, _ = validation.table.loc["deviance"]
    assert apparent < validated < 1.2 * apparent
    assert validation.predictions.to_numpy().shape == result.fitted.shape
    assert ("concordance" if family == "cox" else "wrong class") in repr(validation)
    for kind in ("criteria", "cv", "terms", "coefficients", "effect", "spectrum"):
        assert result.plot(kind, Figure().subplots()).has_data()
    result.report(tmp_path / "report.html", test=TABLE, validate=validation)
    assert "How well it predicts" in (tmp_path / "report.html").read_text()
    assert result.diagnostics.notna().all().all()
    classical, robust = (result.term_table(errors=e).loc["x0"] for e in ("classical", "robust"))
    assert robust["statistic"] == pytest.approx(classical["statistic"], rel=0.6)
    assert robust["df"] == classical["df"] == (2 if family == "multinomial" else 1)


@families
def test_averaging_mixes_the_best_models(family):
    result = lf.best_subset(formula_for(family, TABLE), TABLE, top=3)
    each = [
        weight * lf.fit(f"{RESPONSES[family]} ~ {' + '.join(terms)}", TABLE).predict(TABLE)
        for terms, weight in zip(result.models["terms"], result.models["weight"], strict=True)
    ]
    assert_allclose(result.predict(TABLE, average=True), sum(each), rtol=1e-6)


@families
def test_what_cannot_work_is_refused(family):
    formula = formula_for(family, TABLE)
    for method in (lf.pcr, lf.pls):
        with pytest.raises(lf.LeanfitError, match=f"{family} family. Use ridge"):
            method(formula, TABLE)
    with pytest.raises(lf.LeanfitError, match="use elastic_net"):
        lf.best_subset(formula, TABLE, penalty=0.1)
    with pytest.raises(lf.LeanfitError, match="relax"):
        lf.lasso(formula, TABLE, relax=True)
    with pytest.raises(lf.LeanfitError, match="coef_table"):
        lf.fit(formula, TABLE).predict(TABLE, interval="confidence")
    with pytest.raises(lf.LeanfitError, match="two classes"):
        lf.lasso(formula, TABLE, by="auc")


@families
def test_streams_are_refused(family, tmp_path):
    TABLE.to_parquet(tmp_path / "rows.parquet")
    formula = formula_for(family, TABLE)
    assert lf.fit(formula, tmp_path / "rows.parquet").family == family
    with pytest.raises(lf.LeanfitError, match="stream=False"):
        lf.fit(formula, tmp_path / "rows.parquet", stream=True, family=family)


@families
def test_the_command(family, tmp_path, capsys):
    rows, model = str(tmp_path / "rows.csv"), str(tmp_path / "model.json")
    TABLE.assign(grade=TABLE["grade"].cat.codes).to_csv(rows, index=False)
    formula = formula_for(family, TABLE)
    main(["best-subset", rows, "--formula", formula, "--family", family, "--save", model, "--json"])
    assert "x0" in json.loads(capsys.readouterr().out)["terms"]
    main(["predict", model, rows, *["--times", "5", "20"] * (family == "cox")])
    header, *lines = capsys.readouterr().out.splitlines()
    names = {"cox": "survival_5,survival_20", "ordinal": "0,1,2,3", "multinomial": "ash,elm,oak"}
    assert header == names[family]
    expected = lf.load(model).predict(rows, **{"times": [5, 20]} if family == "cox" else {})
    assert_allclose([list(map(float, line.split(","))) for line in lines], expected)


@families
def test_arrays_dense_and_sparse(family):
    x, y = TABLE.filter(like="x").to_numpy(), TABLE[RESPONSES[family]] if family != "cox" else None
    y = TABLE[["time", "status"]].to_numpy() if y is None else y
    keywords = {"family": family, "penalty": 0.02, "by": "aic"}
    named = lf.lasso(f"{RESPONSES[family]} ~ x0 + x1 + x2 + x3", TABLE, **keywords)
    for design in (x, sparse.csr_array(x)):
        result = lf.lasso(design, y, **keywords)
        assert_allclose(result.coef, named.coef, atol=1e-8)
        assert_allclose(result.score(design, y), named.score(TABLE), atol=1e-8)


@families
def test_folds_share_out_the_rare_rows(family):
    table = TABLE.assign(status=1 * (TABLE.index < 10))
    rare = TABLE.index < 10
    table["kind"] = np.where(rare, "yew", table["kind"])
    table["grade"] = np.where(rare, 9, table["grade"].cat.codes)
    result = lf.lasso(formula_for(family, table), table, family=family, cv=5)
    assert [rare[fold.test].sum() for fold in result.study.split.folds] == [2] * 5
    assert np.isfinite(result.path["cv_error"]).all()


@families
def test_a_level_that_a_fold_lacks(family):
    table = TABLE.assign(f=np.where(TABLE.index == 0, "A", TABLE["f"]))
    result = lf.ridge(formula_for(family, table), table, cv=4, penalty=0.1)
    fold = next(fold for fold in result.study.split.folds if 0 in fold.test)
    without = lf.ridge(
        formula_for(family, table), table.drop(index=fold.test), penalty=0.1, by="aic"
    )
    with pytest.warns(lf.LeanfitWarning, match="average effect"):
        expected = without.predict(table.iloc[[0]])
    held_out = result.validate(cv=4).predictions.to_numpy()
    assert_allclose(held_out[:1], expected, rtol=0.1)


@families
def test_the_default_admits_few_terms_of_noise(family):
    sizes = []
    for seed in range(6):
        table = joint_table(seed, rows=60, columns=14, signal=0)
        sizes.append(len(lf.stepwise(formula_for(family, table), table).terms))
    assert np.mean(sizes) <= MOST_FALSE_TERMS


def test_a_class_of_one_row_is_named():
    table = TABLE.assign(kind=np.where(TABLE.index == 7, "yew", TABLE["kind"]))
    assert "x0" in lf.best_subset(formula_for("multinomial", table), table).terms
    with pytest.raises(lf.LeanfitError, match=r"training rows of fold \d+: The class 'yew'"):
        lf.lasso(formula_for("multinomial", table), table)


def test_the_order_of_ordinal_classes_is_never_guessed():
    text, expected = TABLE.astype({"grade": str}), lf.fit("grade ~ x0", TABLE)
    assert lf.fit("grade ~ x0", text).family == "multinomial"
    with pytest.raises(lf.LeanfitError, match="no order but the alphabet's"):
        lf.fit("grade ~ x0", text, family="ordinal")
    listed = "C(grade, levels=['poor', 'fair', 'good', 'best']) ~ x0"
    assert_allclose(lf.fit(listed, text, family="ordinal").coef, expected.coef)
    numbers = TABLE.assign(grade=np.array([2, 9, 10, 100])[TABLE["grade"].cat.codes])
    assert_allclose(lf.fit("grade ~ x0", numbers, family="ordinal").coef, expected.coef)


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_two_classes_give_logistic_regression(family):
    logistic, joint = (lf.fit("status ~ x0 + f", TABLE, family=f) for f in ("binomial", family))
    assert_allclose(joint.predict(TABLE)[:, 1], logistic.predict(TABLE))
    assert_allclose(joint.coef_table()["std_error"], logistic.coef_table()["std_error"], rtol=1e-6)


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_separation_gets_firths_estimates(family):
    table = TABLE.assign(
        flag=1 * (TABLE.index < 6), status=TABLE["status"].mask(TABLE.index < 6, 1)
    )
    logistic, joint = (lf.fit("status ~ x0 + flag", table, family=f) for f in ("binomial", family))
    assert_allclose(joint.predict(table)[:, 1], logistic.predict(table), atol=1e-5)
    assert joint.path["deviance"].item() == pytest.approx(logistic.path["deviance"].item())
    assert any("Separation by 'flag':" in note for note in joint.notes)


@families
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", [lf.best_subset, lf.stepwise])
def test_a_column_that_decides_the_response_fits_perfectly(family, method):
    classes = np.digitize(TABLE["x0"], [-0.5, 0.5])
    table = TABLE.assign(kind=classes, grade=classes, time=9 + classes, status=classes < 1)
    result = method(f"{RESPONSES[family]} ~ x0 + x1", table, family=family)
    assert result.terms == ("x0",) and np.isfinite(result.coef).all(axis=None)
    assert family == "cox" or result.path["deviance"][result.chosen] == 0


@pytest.mark.parametrize(
    ("family", "further"),
    [("multinomial", ""), ("ordinal", ""), ("cox", ""), ("cox", " + strata(pair)")],
)
def test_memory_is_linear_in_the_rows(family, further):
    def peak(rows):
        table = joint_table(rows=rows, columns=3).assign(pair=np.arange(rows) // 2)
        # Two times leave huge sets of ties, and pairs leave very many strata.
        table["time"] = np.arange(rows) if further else 1 + (table["time"] > 10)
        formula = formula_for(family, table, further)
        tracemalloc.start()
        try:
            lf.ridge(formula, table, cv=2, penalty=0.1, n_jobs=1)
            result = lf.best_subset(formula, table, n_jobs=1)
            result.coef_table(errors="robust"), result.score(table)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(100)  # imports what it needs
    assert peak(4000) < 5 * peak(1000)


@pytest.mark.filterwarnings("error")
def test_a_separated_class_of_one_row_keeps_a_chance():
    table = pd.DataFrame({"x": np.linspace(-2, 2, 21), "y": np.repeat([0, 1, 2], [10, 1, 10])})
    chances = lf.fit("y ~ x", table, family="ordinal").predict(table)
    assert chances[10, 1] > 0.2 and chances[0, 0] > 0.99
    assert_allclose(chances, chances[::-1, ::-1], atol=1e-5)


@families
def test_a_kept_term_that_separates_under_a_penalty_is_refused(family):
    flag = (TABLE["status"] == 0) & (TABLE["grade"] == "best") & (TABLE["kind"] == "elm")
    table = TABLE.assign(flag=1 * flag)
    with pytest.raises(lf.LeanfitError, match="Separation by 'flag': without a penalty"):
        lf.lasso(formula_for(family, table, " + flag"), table, keep=["flag"])


def test_a_monotone_partial_likelihood_gets_finite_estimates():
    table = TABLE.assign(flag=1 * ((TABLE["status"] == 0) & (TABLE.index < 30)))
    result = lf.fit("Surv(time, status) ~ x0 + flag", table)
    without = lf.fit("Surv(time, status) ~ x0", table[table["flag"] == 0])
    assert result.path["deviance"].item() == pytest.approx(without.path["deviance"].item())
    assert -5 < result.coef["flag"] < -1 and result.coef_table()["std_error"].max() < 2
    assert any("Separation by 'flag':" in note for note in result.notes)


def test_a_column_that_orders_all_times():
    table = TABLE.assign(time=np.arange(200.0), clock=np.arange(200.0))
    result = lf.best_subset("Surv(time, status) ~ x0 + clock", table)
    assert result.terms == ("clock",) and np.isfinite(result.coef).all()
    assert result.score(table)["concordance"] == 1


@pytest.mark.parametrize(
    ("status", "keywords"),
    [
        (lambda s: s + 1, {}),
        (lambda s: s == 1, {}),
        (lambda s: s.map({0: "alive", 1: "dead"}), {"event": "dead"}),
    ],
)
def test_codings_of_the_status(status, keywords):
    table, formula = TABLE.assign(status=status(TABLE["status"])), "Surv(time, status) ~ x0"
    result, expected = lf.fit(formula, table, **keywords), lf.fit(formula, TABLE)
    assert_allclose(result.coef, expected.coef)
    # Rows that happen to hold one value keep its meaning.
    censored = TABLE["status"] == 0
    assert np.isnan(result.score(table[censored])["concordance"])
    assert_allclose(result.score(table[~censored]), expected.score(TABLE[~censored]))


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("Surv(time, status) ~ x0", {"status": np.arange(200) % 3}, "Say which value is the event"),
        ("Surv(time, status) ~ x0", {"status": 0}, "shows no event"),
        ("Surv(time, status) ~ x0", {"time": -TABLE["time"]}, "0 or more"),
        ("Surv(x1, time, status) ~ x0", {}, "right-censored"),
        ("Surv(time, status) ~ x0 + time", {}, "cannot also be a predictor"),
        ("Surv(time, status) ~ x0 * strata(f)", {}, "cannot be crossed"),
        ("time ~ x0 + strata(f)", {}, "strata are for survival"),
        ("kind ~ x0", {"kind": ["yse", *["yes", "no"] * 99, "no"]}, "one row of 'yse'"),
        ("kind ~ 0 + x0", {}, "without an intercept"),
        ("kind ~ x0 + offset(x1)", {}, "An offset"),
    ],
)
def test_bad_input_is_named(formula, change, message):
    with pytest.raises(lf.LeanfitError, match=message):
        lf.fit(formula, TABLE.assign(**change))


def test_a_stratum_without_events(tmp_path):
    table = TABLE.assign(status=TABLE["status"] * (TABLE["f"] != "b"))
    formula, quiet = "Surv(time, status) ~ x0 + x1 + strata(f)", table["f"] == "b"
    result, without = lf.fit(formula, table), lf.fit(formula, table[~quiet])
    assert_allclose(result.coef, without.coef)
    result.save(tmp_path / "model.json")
    curves = lf.load(tmp_path / "model.json").predict(table, times=[3, 30])
    assert (curves[quiet] == 1).all()
    assert_allclose(curves[~quiet], without.predict(table[~quiet], times=[3, 30]))
    with pytest.raises(lf.LeanfitError, match="Unknown stratum 'b'"):
        without.predict(table, times=3)


def test_a_column_that_is_constant_within_strata_has_no_estimate():
    result = lf.fit("Surv(time, status) ~ f + x0 + strata(f)", TABLE)
    expected = lf.fit("Surv(time, status) ~ x0 + strata(f)", TABLE).coef_table()
    assert_allclose(result.coef_table().loc[["x0"]], expected)
    assert result.coef_table()["std_error"].isna().tolist() == [True, True, False]


def test_the_held_out_score_is_the_cross_validated_partial_likelihood():
    formula, labels = "Surv(time, status) ~ x0 + x1 + strata(f)", np.arange(200) % 4
    errors = []
    for label in range(4):
        training = TABLE[labels != label]
        fit = lf.fit(formula, training)
        errors.append((200 * fit.score(TABLE)["deviance"] - fit.path["deviance"].item()) / 50)
    assert lf.fit(formula, TABLE, cv=labels).path["cv_error"].item() == pytest.approx(
        np.mean(errors)
    )


def test_the_classifier_takes_several_classes():
    from sklearn.linear_model import LogisticRegression

    from leanfit.estimators import SelectionClassifier

    x, y = TABLE.filter(like="x"), TABLE["kind"]
    ours = pickle.loads(pickle.dumps(SelectionClassifier("full").fit(x, y)))
    theirs = LogisticRegression(C=1e10, tol=1e-10).fit(x, y)
    assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=1e-5)
    assert (ours.predict(x) == theirs.predict(x)).all()
    assert_allclose(ours.coef_, theirs.coef_ - theirs.coef_[0], atol=1e-4)
    assert isinstance(ours.selection_.coef, pd.DataFrame)


@pytest.mark.parametrize(
    ("family", "change"),
    [
        ("cox", {"survival": None}),
        ("ordinal", {"intercept": [0.0, 1.0, 2.0]}),
        ("ordinal", {"classes": None}),
        ("multinomial", {"classes": ["ash", "elm"]}),
        ("multinomial", {"intercept": 0.0}),
        ("multinomial", {"family": "gaussian", "classes": None}),
    ],
)
def test_a_damaged_file_is_refused(family, change, tmp_path):
    path = tmp_path / "model.json"
    lf.fit(formula_for(family, TABLE), TABLE).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(lf.LeanfitError, match="damaged"):
        lf.load(path)
