"""What chooses by default, on the kinds of data that mislead plain BIC."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit

import leanfit as lf
from support.tables import hitters, savings, table

NMES = "visits ~ hospital + health + chronic + gender + school + insurance"


def draws(count, rows, columns):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        yield rng, rng.standard_normal((rows, columns))


def test_textbook_tables_keep_plain_bic():
    fits = lf.best_subset("sr ~ .", savings()), lf.best_subset("Salary ~ .", hitters())
    assert [(fit.by, len(fit.terms)) for fit in fits] == [("bic", 2), ("bic", 6)]
    assert lf.best_subset("mpg ~ .", table("datasets", "mtcars")).by == "bic"


@pytest.mark.parametrize("rows", [12, 30, 100, 400])
@pytest.mark.parametrize("share", [0.1, 0.25, 0.4, 0.6, 0.8, 0.95, 1.5, 10])
def test_noise_gives_at_most_two_terms_at_any_shape(rows, share):
    sizes = [
        len(lf.stepwise(x, rng.standard_normal(rows)).terms)
        for rng, x in draws(12, rows, max(int(share * rows), 1))
    ]
    assert np.mean(sizes) <= 2


@pytest.mark.parametrize("columns", [470, 530])
def test_nothing_changes_at_half_as_many_columns_as_rows(columns):
    ((rng, x),) = draws(1, 1000, columns)
    y = x[:, :10].sum(axis=1) / 3 + rng.standard_normal(1000)
    fit = lf.stepwise(x, y)
    assert fit.terms == tuple(f"x{k}" for k in range(10))
    assert "EBIC chooses" in fit.notes[0]
    plain = lf.stepwise(x, y, by="bic")
    assert len(plain.terms) > 10 and fit.choose("bic").terms == plain.terms
    assert not any("EBIC" in note for note in plain.notes)


def test_many_true_terms_are_not_cut_off():
    ((rng, x),) = draws(1, 200, 60)
    fit = lf.stepwise(x, x[:, :50].sum(axis=1) + rng.standard_normal(200))
    assert fit.by == "ebic" and {f"x{k}" for k in range(50)} <= set(fit.terms)


@pytest.mark.parametrize("columns", [6, 14, 15])
def test_a_few_events_among_noise_give_the_null_model(columns):
    y = np.arange(40) < 6
    sizes = [len(lf.best_subset(x, y).terms) for _, x in draws(30, 40, columns)]
    assert np.mean(np.equal(sizes, 0)) >= 0.8 and max(sizes) <= 2


@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
def test_every_direction_keeps_to_the_size_limit(direction):
    for rng, x in draws(5, 30, 27):
        assert len(lf.stepwise(x, rng.standard_normal(30), direction=direction).terms) <= 8


def overdispersed(rng, eta, family):
    if family == "poisson":
        return rng.poisson(20 * np.exp(eta) * rng.exponential(size=len(eta))), None
    trials = rng.integers(10, 40, len(eta))
    return rng.binomial(trials, rng.beta(3 * expit(eta), 3 * expit(-eta))) / trials, trials


@pytest.mark.parametrize("family", ["poisson", "binomial"])
@pytest.mark.parametrize("columns", [15, 600])
def test_overdispersion_admits_no_noise_and_costs_no_signal(family, columns):
    false_terms = []
    for rng, x in draws(6, 400, columns):
        y, weights = overdispersed(rng, 0.5 * x[:, 0], family)
        fit = lf.stepwise(x, y, family=family, weights=weights, max_size=8)
        assert fit.by.startswith("q") and fit.dispersion > 4 and "x0" in fit.terms
        false_terms.append(len(fit.terms) - 1)
    assert np.mean(false_terms) <= 1


def test_noise_terms_do_not_hide_a_dispersion_that_grows_with_the_mean():
    found = []
    for rng, x in draws(6, 400, 500):
        y, _ = overdispersed(rng, 0.5 * x[:, :3].sum(axis=1), "poisson")
        found.append(lf.stepwise(x, y, family="poisson").members)
    assert np.mean(found, axis=0)[:3].sum() >= 2.8 and np.mean(found, axis=0)[3:].sum() <= 0.5


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_the_scale_of_sampling_weights_changes_no_choice_among_counts(family, scale):
    ((rng, x),) = draws(1, 500, 8)
    y, weights = rng.poisson(np.exp(1 + 0.3 * x[:, 0])), scale * rng.uniform(0.8, 1.2, 500)
    assert lf.stepwise(x, y, family=family, weights=weights).terms == ("x0",)


def test_shares_without_their_trials_get_the_quasi_binomial_dispersion():
    ((rng, x),) = draws(1, 100, 6)
    y = rng.binomial(200, expit(0.3 * x[:, 0])) / 200
    fit = lf.best_subset(x, y, family="binomial")
    peer = sm.GLM(y, sm.add_constant(x), family=sm.families.Binomial()).fit(scale="X2")
    assert fit.terms == ("x0",) and fit.dispersion == pytest.approx(peer.scale)
    assert "underdispersed" in fit.notes[0]
    assert lf.best_subset(x, y, family="binomial", dispersion=1).terms == ()


def test_rates_with_their_exposures_and_rounded_shares_keep_the_textbook_dispersion():
    for rng, x in draws(10, 200, 4):
        years, trials = rng.uniform(0.01, 0.2, 200), rng.integers(20, 60, 200)
        rates = rng.poisson(years * np.exp(x[:, 0])) / years
        shares = np.round(rng.binomial(trials, expit(x[:, 0])) / trials, 3)
        assert lf.fit(x, rates, family="poisson", weights=years).dispersion == 1
        assert lf.fit(x, shares, family="binomial", weights=trials).dispersion == 1


def test_counts_that_follow_their_family_keep_its_numbers():
    for rng, x in draws(20, 200, 8):
        y = rng.poisson(np.exp(x[:, 0] + rng.choice([-4, 0, 3])))
        fit = lf.best_subset(x, y, family="poisson")
        assert fit.dispersion == 1 and "qbic" not in fit.path


def test_the_dispersion_is_pearsons_and_scales_only_the_quasi_criteria():
    data = table("AER", "NMES1988")
    peer = sm.formula.glm(NMES, data, family=sm.families.Poisson()).fit()
    dispersion = peer.pearson_chi2 / peer.df_resid
    fit = lf.best_subset(NMES, data, family="poisson")
    assert fit.by == "qbic" and fit.dispersion == pytest.approx(dispersion)
    assert "overdispersed" in fit.notes[0]
    full, count = fit.path.iloc[-1], len(peer.params)
    assert full["aic"] == pytest.approx(peer.aic)
    assert full["qaic"] == pytest.approx(-2 * peer.llf / dispersion + 2 * count)
    assert full["qbic"] == pytest.approx(-2 * peer.llf / dispersion + np.log(len(data)) * count)
    assert fit.optimal and fit.chosen == fit.path["qbic"].argmin()
    plain = lf.best_subset(NMES, data, family="poisson", dispersion=1)
    assert plain.by == "bic" and plain.terms == fit.choose("bic").terms
    compared = lf.compare_models([NMES, "visits ~ chronic"], data, family="poisson")
    assert compared["qbic"].iloc[0] == pytest.approx(full["qbic"])


def test_stepwise_tests_allow_for_the_dispersion():
    data = table("AER", "NMES1988")
    quasi, plain = (
        lf.stepwise(NMES, data, family="poisson", by="pvalue", dispersion=given)
        for given in (None, 1)
    )
    assert_allclose(quasi.steps["statistic"][0] * quasi.dispersion, plain.steps["statistic"][0])


def test_weights_that_count_rows_are_no_overdispersion():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.integers(0, 4, 3000)})
    rows["y"] = rng.poisson(np.exp(0.3 * rows.x))
    tallied = rows.value_counts().reset_index()
    assert lf.fit("y ~ x", tallied, family="poisson", weights="count").dispersion == 1


def test_least_squares_takes_no_dispersion():
    with pytest.raises(lf.LeanfitError, match="sigma2"):
        lf.fit("sr ~ .", savings(), dispersion=2)


def test_groups_choose_by_cross_validation():
    groups, false_terms = np.arange(400) // 10, {None: [], "bic": []}
    for rng, x in draws(12, 40, 8):
        y = (x[:, 0] + rng.standard_normal(40))[groups] + rng.standard_normal(400)
        for by, counts in false_terms.items():
            fit = lf.best_subset(x[groups], y, groups=groups, by=by)
            assert fit.by == (by or "cv") and "x0" in fit.terms
            counts.append(len(fit.terms) - 1)
    assert np.mean(false_terms[None]) <= 1.5 < np.mean(false_terms["bic"])
    assert lf.best_subset(x[groups], y, groups=np.arange(400)).by == "bic"
    assert lf.best_subset(x[groups], y, groups=groups, top=3).by == "bic"


def test_a_quasi_family_points_to_the_plain_one():
    with pytest.raises(lf.LeanfitError, match=r"called 'poisson'\. Overdispersion"):
        lf.fit("sr ~ .", savings(), family="quasipoisson")


def test_a_time_limit_scores_a_sample_of_very_many_folds():
    ((rng, x),) = draws(1, 300, 6)
    fit = lf.best_subset(x, x[:, 0] + rng.standard_normal(300), by="cv", cv="loo", time_limit=0)
    assert "of the 300 folds" in fit.notes[0] and not fit.optimal


def test_a_column_of_fold_labels_changes_neither_the_choice_nor_the_errors():
    data = savings().assign(fold=np.arange(50) % 5)
    named, given = (
        lf.best_subset("sr ~ . - fold", data, cv=cv) for cv in ("fold", data["fold"].to_numpy())
    )
    assert named.by == "bic" and named.path.equals(given.path)
    assert named.coef_table().equals(given.coef_table())


def test_a_short_path_is_shown_and_proven_beyond_the_trusted_sizes():
    ((_, x),) = draws(1, 40, 14)
    fit = lf.best_subset(x, np.arange(40) < 6)
    assert fit.path["size"].max() == 14 and fit.optimal and not fit.terms


@pytest.mark.parametrize("columns", [80, 600])
def test_overdispersion_that_grows_with_the_mean_admits_little_noise(columns):
    false_terms = []
    for rng, x in draws(5, 400, columns):
        y, _ = overdispersed(rng, 0.5 * x[:, :3].sum(axis=1), "poisson")
        fit = lf.stepwise(x, y, family="poisson")
        assert {"x0", "x1", "x2"} <= set(fit.terms)
        false_terms.append(len(fit.terms) - 3)
    assert np.mean(false_terms) <= 2
