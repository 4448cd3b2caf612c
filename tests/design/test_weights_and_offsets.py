"""Weights that are no counts, and offsets that lack their logarithm."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import leanfit as lf
from support.tables import table


def rare_events(count=1500, width=2, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((count, width))).add_prefix("x")
    return frame.assign(y=(rng.random(count) < 0.08).astype(int))


def peer(frame, weights, **options):
    x = sm.add_constant(frame.filter(like="x"))
    return sm.GLM(frame.y, x, sm.families.Binomial(), var_weights=weights).fit(**options)


def deviance(fit):
    return fit.path["deviance"].iloc[0]


@pytest.mark.parametrize("weigh", [lambda y: 1 + 17 * y, lambda y: 1 + 2 * y, lambda y: 0.5 + y])
def test_class_weights_carry_the_evidence_that_the_sandwich_finds(weigh, given):
    frame = rare_events()
    frame["w"] = weigh(frame.y)
    fit, robust = lf.fit("y ~ .", **given(frame), weights="w"), peer(frame, frame.w, cov_type="HC0")
    assert_allclose(fit.coef, robust.params, atol=1e-7)
    scale = deviance(fit) / robust.deviance
    assert_allclose(peer(frame, frame.w * scale).bse[1:], robust.bse[1:], rtol=0.15)
    assert "one value for each outcome" in fit.study.dataset.alerts[0]


def test_class_weights_bring_in_no_noise():
    frame = rare_events(width=12)
    weights = 1 + 17 * frame.y
    assert lf.stepwise("y ~ .", frame, weights=weights, by="bic").terms == ()
    assert lf.stepwise("y ~ .", frame, weights=weights, by="bic", rescale_weights=False).terms


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_the_scale_of_sampling_weights_does_not_matter(unit, given):
    frame = rare_events(400).assign(w=np.random.default_rng(1).lognormal(size=400))
    scaled = lf.fit("y ~ .", **given(frame.assign(w=frame.w * unit)), weights="w")
    assert_allclose(deviance(scaled), deviance(lf.fit("y ~ .", frame, weights="w")))


def test_counts_trials_and_weights_that_are_to_be_kept_stay_as_they_are(given):
    frame = rare_events(300).assign(w=np.arange(300) % 4 + 1)
    shares = frame.assign(y=np.arange(300) % 5 / 4, w=frame.w + 0.5)
    kept = frame.assign(w=1 + 17 * frame.y)
    for rows, keywords in ((frame, {}), (shares, {}), (kept, {"rescale_weights": False})):
        fit = lf.fit("y ~ .", **given(rows), weights="w", family="binomial", **keywords)
        assert_allclose(deviance(fit), peer(rows, rows.w).deviance)
        assert not fit.study.dataset.alerts


def test_holders_need_their_logarithm(given):
    claims = given(table("MASS", "Insurance"))
    with pytest.raises(lf.LeanfitError, match=r"offset='log\(Holders\)'"):
        lf.fit("Claims ~ Age", **claims, family="poisson", offset="Holders")
    assert lf.fit("Claims ~ Age + offset(log(Holders))", **claims, family="poisson").terms


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("longest", [10, 40, 5000])
def test_an_exposure_is_told_from_its_logarithm(whole, longest, given):
    rng = np.random.default_rng(longest)
    time, x = rng.uniform(1, longest, 300), rng.standard_normal(300)
    time = time.round() if whole else time
    frame = pd.DataFrame({"x": x, "time": time, "known": np.log(time)})
    frame["y"] = rng.poisson(time * np.exp(0.3 * x - 1))
    with pytest.raises(lf.LeanfitError, match="looks like an exposure"):
        lf.fit("y ~ x + offset(time)", **given(frame), family="poisson")
    fit = lf.fit("y ~ x", **given(frame), family="poisson", offset="known")
    assert_allclose(fit.coef, [-1, 0.3], atol=0.1)


def test_true_offsets_pass_when_they_are_whole_or_confounded():
    rng = np.random.default_rng(0)
    steps, age = rng.integers(0, 4, 200), rng.uniform(0, 4, 200)
    for offset in (steps, 6 - age + rng.normal(0, 0.1, 200)):
        y = rng.poisson(np.exp(offset + 1.2 * age - 3))
        fit = lf.fit(age[:, None], y, family="poisson", offset=offset)
        assert_allclose(fit.coef, [-3, 1.2], atol=0.25)


@pytest.mark.parametrize("scale", [1 / 400, 1234.5])
def test_sampling_weights_add_no_evidence_about_survival(scale):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.standard_normal((400, 8)), columns=list("abcdefgh"))
    data["time"], data["died"] = rng.exponential(np.exp(0.5 * data.a)), rng.random(400) < 0.7
    weights = scale * rng.uniform(0.5, 1.5, 400)
    fit = lf.stepwise("Surv(time, died) ~ .", data, weights=weights)
    assert fit.terms == ("a",) and "rescaled" in fit.alerts[0]
    plain = lf.fit(fit.formula, data, weights=weights, rescale_weights=False)
    np.testing.assert_allclose(fit.coef, plain.coef, rtol=1e-6)
    robust = plain.coef_table(errors="robust")["std_error"]
    np.testing.assert_allclose(fit.coef_table()["std_error"], robust, rtol=0.15)
