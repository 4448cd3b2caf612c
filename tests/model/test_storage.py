import copy
import json
import os
import pickle
import stat
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, sparse

import leanfit as lf
from leanfit.methods.table import METHODS
from leanfit.model import storage
from leanfit.report.output import write_atomically
from support.files import FIXTURES

FIXTURE = FIXTURES / "model_version_2.json"
FIRST_FIXTURE = FIXTURES / "model_version_1.json"
RESPONSES = {"gaussian": "y", "binomial": "sick", "poisson": "count"}


def rows(count=200, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.uniform(1, 5, (count, 4)), columns=["a", "b", "c", "hours"])
    frame["g"] = pd.Categorical(random.choice(list("zyx"), count), list("zyx"))
    frame["h"] = random.choice(["None", "北", "01"], count)
    frame["k"] = random.integers(1, 4, count)
    frame["flag"] = random.random(count) < 0.5
    signal = frame.a / 2 - np.log(frame.b) + (frame.g == "x")
    frame["y"] = signal + random.normal(size=count)
    frame["sick"] = np.where(signal + random.logistic(size=count) > 1, "yes", "no")
    frame["count"] = random.poisson(frame.hours * np.exp(signal / 2))
    return frame


def reloaded(fit, folder):
    fit.save(folder / "model.json")
    return lf.load(folder / "model.json")


def test_every_method_and_family_predicts_the_same_in_a_new_process(tmp_path):
    train, new, expected = rows(), rows(30, seed=1), {}
    for method in METHODS:
        for family, response in RESPONSES.items():
            formula = f"{response} ~ a + poly(b, 2) + g + offset(log(hours))"
            fit = getattr(lf, method)(formula, train, family=family, by="aic")
            assert fit.terms
            fit.save(tmp_path / f"{method}-{family}.json")
            expected[f"{method}-{family}"] = fit.predict(new).tolist()
    new.to_pickle(tmp_path / "new.pickle")
    script = (
        "import json, pathlib, pandas, leanfit; new = pandas.read_pickle('new.pickle');"
        "files = pathlib.Path().glob('*.json');"
        "print(json.dumps({f.stem: leanfit.load(f).predict(new).tolist() for f in files}))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert json.loads(output) == expected


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 1",
        "y ~ g * h * a + flag",
        "y ~ g:h + g:a - 1",
        "y ~ g / C(k) + C(h, Treatment('北'))",
        "y ~ bs(a, df=5) * g + bs(b, knots=[2, 3], degree=1, lower_bound=0)",
        "y ~ cr(a, df=4, constraints='center') + cc(b, df=3, constraints='center')",
        "y ~ cs(a, df=3) + cc(b, df=4) - 1",
        "y ~ poly(scale(a), 3) + poly(b, 2, raw=True) + standardize(c, center=False)",
        "y ~ I(center(a) * scale(np.log(b), 1, 2)) + I(h == '01') + C(center(c) > 0) + I(a^2)",
        "scale(y) ~ a + offset(b) + offset(log(c))",
        "(count > 3) ~ a + flag:g",
    ],
)
@pytest.mark.parametrize("missing", ["drop", "fill"])
def test_a_loaded_model_is_the_saved_one(formula, missing, tmp_path):
    train, new = rows(), rows(40, seed=1)
    new["a"] *= 1.5
    for frame in (train, new):
        frame.loc[::7, "a"] = frame.loc[::9, "g"] = np.nan
    fit = lf.fit(formula, train, missing=missing, weights="hours")
    model = reloaded(fit, tmp_path)
    np.testing.assert_array_equal(model.predict(new), fit.predict(new))
    pd.testing.assert_series_equal(model.score(new), fit.score(new), check_exact=True)
    pd.testing.assert_series_equal(model.coef, fit.coef, check_exact=True)
    assert (model.terms, model.n_rows, model.family) == (fit.terms, fit.n_rows, fit.family)
    model.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == (tmp_path / "model.json").read_bytes()


def test_unseen_levels_and_the_event_survive(tmp_path):
    fit = lf.fit("sick ~ a + h + k", rows(), event="no", categorical=["k"])
    model, new = reloaded(fit, tmp_path), rows(20, seed=1).assign(h="other")
    with pytest.warns(lf.LeanfitWarning, match="'other'"):
        np.testing.assert_array_equal(model.predict(new), fit.predict(new))
    assert "chance that sick is no" in repr(model)
    assert "k[T.2]" in repr(model)
    assert model.method == "fit"
    assert pickle.loads(pickle.dumps(model)).coef.equals(fit.coef)


@pytest.mark.parametrize("matrix", [np.asarray, sparse.csr_array])
def test_arrays_are_matched_by_position_and_need_their_offset(matrix, tmp_path):
    frame = rows()
    x, offset = matrix(frame[["c", "a", "b"]].to_numpy()), frame.hours.to_numpy() / 10
    fit = lf.lasso(x, frame.y.to_numpy(), offset=offset, weights=offset, by="bic")
    model = reloaded(fit, tmp_path)
    np.testing.assert_array_equal(model.predict(x, offset=offset), fit.predict(x, offset=offset))
    with pytest.raises(lf.LeanfitError, match="Pass offset"):
        model.predict(x)


def test_odd_names_stay_names(tmp_path):
    names = ["Intercept", "log(a)", '价格 "$" <b>\n', "__import__('os')"]
    frame = rows()[["a", "b", "h", "c", "y"]].set_axis([*names, "y"], axis=1)
    fit = lf.fit("y ~ . + sqrt(`log(a)`)", frame)
    model = reloaded(fit, tmp_path)
    assert model.terms == fit.terms
    np.testing.assert_array_equal(model.predict(frame), fit.predict(frame))


def test_the_file_holds_no_training_rows(tmp_path):
    sizes = []
    for count in (100, 10_000):
        lf.fit("y ~ bs(a, df=4) + g", rows(count)).save(tmp_path / "model.json")
        sizes.append((tmp_path / "model.json").stat().st_size)
    assert abs(sizes[0] - sizes[1]) < 60
    with pytest.raises(lf.LeanfitError, match="not columns"):
        lf.fit("y ~ scale(a, center=b)", rows()).save(tmp_path / "model.json")


def fixture_rows():
    return pd.read_csv(FIRST_FIXTURE.with_suffix(".csv"), keep_default_na=False, na_values=[""])


@pytest.mark.parametrize("fixture", [FIRST_FIXTURE, FIXTURE])
def test_the_fixtures_predict_as_they_did_when_written(fixture):
    kept, model = fixture_rows(), lf.load(fixture)
    np.testing.assert_allclose(model.predict(kept), kept["prediction"], rtol=1e-12)
    assert (model.method, model.family, model.n_rows) == ("fit", "poisson", 200)


def test_every_family_of_version_2_predicts_as_it_did_when_written():
    folder = FIXTURES / "version_2"
    kept = json.loads((folder / "predictions.json").read_text())
    assert len(kept["cases"]) == 8
    for name, case in kept["cases"].items():
        values = lf.load(folder / f"{name}.json").predict(kept["rows"], **case["keywords"])
        np.testing.assert_allclose(values, case["values"], rtol=1e-10, err_msg=name)


def test_splines_of_version_1_go_on_extending_and_those_of_version_2_hold(tmp_path):
    far = fixture_rows().dropna().head(2).assign(a=[-3.0, 9.0], b=[-3.0, 9.0])
    first = lf.load(FIRST_FIXTURE)
    by_first_release = [8.103632941459753e-07, 8.174579045021403]
    for model in (first, reloaded(first, tmp_path)):
        np.testing.assert_allclose(model.predict(far), by_first_release, rtol=1e-12)
    with pytest.warns(lf.LeanfitWarning, match="beyond its training range in 2 rows"):
        held = lf.load(FIXTURE).predict(far)
    edges = [1.0012027604276916, 4.980386020941296]
    np.testing.assert_allclose(held, first.predict(far.assign(b=edges)), rtol=1e-12)


def test_the_documented_recipe_predicts_without_leanfit(tmp_path):
    fit, new = lf.fit("sick ~ c + bs(a, df=5) * g + poly(b, 2)", rows()), rows(20, seed=1)
    fit.save(tmp_path / "model.json")
    document = json.loads((tmp_path / "model.json").read_text())
    learnt = {v["name"]: v["transforms"][0] for v in document["variables"] if "transforms" in v}
    knots, poly = learnt["bs(a, df=5)"]["knots"], learnt["poly(b, 2)"]
    alpha, norms, b = poly["alpha"], poly["squared_norms"], new.b.to_numpy()
    powers = [b - alpha[0], (b - alpha[1]) * (b - alpha[0]) - norms[1] / norms[0]]
    a = new.a.clip(*learnt["bs(a, df=5)"]["edges"])
    values = {
        "g": {level: new.g == level for level in "xyz"},
        "bs(a, df=5)": interpolate.BSpline.design_matrix(a, knots, 3, True).toarray().T[1:],
        "poly(b, 2)": powers / np.sqrt(norms[1:])[:, None],
    }
    eta = document["intercept"]
    for term in document["terms"]:
        if "column" in term:
            eta += term["coefficient"] * new[term["column"]]
        for each in term.get("coefficients", []):
            eta += each["value"] * np.prod([values[v][k] for v, k in each["product"].items()], 0)
    np.testing.assert_allclose(1 / (1 + np.exp(-eta)), fit.predict(new), rtol=1e-10)


def places(value, place=()):
    members = enumerate(value) if isinstance(value, list) else ()
    for key, member in value.items() if isinstance(value, dict) else members:
        yield (*place, key)
        yield from places(member, (*place, key))


def load_changed(folder, place, *replacement):
    """Load the fixture with one value replaced, or else removed."""
    document = holder = json.loads(FIXTURE.read_text(encoding="utf-8"))
    for key in place[:-1]:
        holder = holder[key]
    if replacement:
        (holder[place[-1]],) = copy.deepcopy(replacement)
    else:
        del holder[place[-1]]
    (folder / "changed.json").write_text(json.dumps(document))
    return lf.load(folder / "changed.json")


def test_every_value_that_matters_is_required_and_checked(tmp_path):
    for place in places(json.loads(FIXTURE.read_text(encoding="utf-8"))):
        if place == ("written_by",) or (place[0], place[-1]) == ("terms", "name"):
            continue
        for change in [([{}],), ()] if isinstance(place[-1], str) else [([{}],)]:
            with pytest.raises(lf.LeanfitError, match=r"changed\.json' is damaged"):
                load_changed(tmp_path, place, *change)


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (["version"], 3, "version 3 of the model format.*Upgrade"),
        (["format"], "other", "not a leanfit model"),
        (["family"], "other", "family` is not one of this release: 'other'"),
        (["intercept"], float("nan"), r"Expected `float` .* at `\$.intercept`"),
        (["intercept"], float("inf"), r"Expected `float` .* at `\$.intercept`"),
        (["intercept"], 10**400, r"out of range - at `\$.intercept`"),
        (["terms", 0, "coefficients", 0, "value"], "1", r"`str` .*coefficients\[0\].value`"),
        (["terms", 0, "coefficients", 0, "product"], {}, r"terms\[0\]` do not match the levels"),
        (["terms", 0, "variables"], ["other"], r"terms\[0\]` uses 'other'"),
        (["offsets", 0, "expression"], "hours.mean()", r"Unknown function.*offsets\[0\]"),
        (["offsets", 0, "expression"], "scale(hours)", r"state of scale - at `\$.offsets\[0\]"),
    ],
)
def test_the_error_says_what_is_wrong(place, value, message, tmp_path):
    with pytest.raises(lf.LeanfitError, match=message):
        load_changed(tmp_path, place, value)


def test_code_in_a_file_is_refused_and_not_run(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w').write(hours)"
    with pytest.raises(lf.LeanfitError, match="Unknown function"):
        load_changed(tmp_path, ["offsets", 0, "expression"], code)
    assert not (tmp_path / "ran").exists()


def test_an_older_version_is_migrated_step_by_step(tmp_path, monkeypatch):
    steps = (lambda old: old | {"n_rows": 1}, lambda old: old | {"n_rows": old["n_rows"] + 1})
    monkeypatch.setattr(storage, "_MIGRATIONS", steps)
    monkeypatch.setattr(storage, "VERSION", 3)
    loaded = [load_changed(tmp_path, ["version"], version).n_rows for version in (1, 2, 3)]
    assert loaded == [2, 201, 200]


def test_members_added_later_are_ignored(tmp_path):
    assert load_changed(tmp_path, ["comment"], "new").coef.equals(lf.load(FIXTURE).coef)


@pytest.mark.parametrize("content", [b"", b"[]", b"a,b\n1,2", b"\x80\x04\x95", b'{"format": "le'])
def test_other_files_are_refused(content, tmp_path):
    with pytest.raises(lf.LeanfitError, match="Cannot read"):
        lf.load(tmp_path / "other")
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(lf.LeanfitError, match="not a leanfit model"):
        lf.load(tmp_path / "other")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "file").write_text("old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(lf.LeanfitError, match="No space left"):
        write_atomically(tmp_path / "file", "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_places_that_cannot_be_written_are_named(tmp_path):
    with pytest.raises(lf.LeanfitError, match="folder does not exist"):
        write_atomically(tmp_path / "absent" / "file", "")
    with pytest.raises(lf.LeanfitError, match="Cannot write"):
        write_atomically(tmp_path, "")


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_writing_keeps_links_and_permissions(tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    file.touch(0o600)
    link.symlink_to(file)
    write_atomically(link, "new")
    assert link.is_symlink()
    assert (file.read_text(), stat.S_IMODE(file.stat().st_mode)) == ("new", 0o600)
