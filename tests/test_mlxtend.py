"""The replacements against the installed mlxtend."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mlxtend import feature_selection as theirs
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.cluster import KMeans
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import make_scorer, mean_squared_error, root_mean_squared_error
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from leanfit import mlxtend as ours
from support.selectors import EXHAUSTIVE, RESULTS, SEQUENTIAL, problem, same_as_mlxtend
from support.tables import savings

MSE = "neg_mean_squared_error"

pytestmark = pytest.mark.filterwarnings("ignore:One or more sample arguments is too small")


@pytest.fixture
def fits(monkeypatch):
    """The shapes that scikit-learn's linear models have been fitted to."""
    shapes = []
    for kind in (LinearRegression, Ridge):

        def fit(self, X, y, sample_weight=None, original=kind.fit):
            shapes.append(np.shape(X))
            return original(self, X, y, sample_weight)

        monkeypatch.setattr(kind, "fit", fit)
    return shapes


def negative_bic(estimator, x, y):
    rss = np.sum((y - estimator.predict(x)) ** 2)
    return -(len(y) * np.log(rss / len(y)) + x.shape[1] * np.log(len(y)))


def from_attributes(estimator, x, y):
    solved = getattr(estimator, "rank_", 0) + np.sum(getattr(estimator, "singular_", 0))
    return estimator.score(x, y) + (estimator.intercept_ + estimator.coef_[0] + solved) / 100


def savings_with_constant():
    x = savings()
    x.insert(0, "const", 1.0)
    return x, x.pop("sr")


@pytest.mark.parametrize(
    ("name", "options", "count", "names", "score"),
    [
        (EXHAUSTIVE, {"max_features": 4}, 15, "const pop15 pop75 dpi", -15.74132997),
        (
            EXHAUSTIVE,
            {"max_features": 5, "cv": 0, "scoring": negative_bic},
            16,
            "const pop15 ddpi",
            -143.72833937,
        ),
        (SEQUENTIAL, {"k_features": "best"}, 5, "const pop15 pop75 dpi", -15.74132997),
        (
            SEQUENTIAL,
            {"k_features": "best", "forward": False},
            5,
            "const pop15 pop75 dpi",
            -15.74132997,
        ),
    ],
)
def test_savings_without_a_refit(name, options, count, names, score, fits):
    options = {"scoring": MSE, "fixed_features": (0,), **options}
    fit = getattr(ours, name)(LinearRegression(), **options).fit(*savings_with_constant())
    assert len(fit.subsets_) == count
    assert getattr(fit, RESULTS[name][1]) == tuple(names.split())
    assert getattr(fit, RESULTS[name][2]) == pytest.approx(score, abs=1e-8)
    assert not fits


def test_pipeline_predicts_from_unselected_test_columns():
    x, y = savings_with_constant()
    errors = []
    for package in (ours, theirs):
        selector = package.SequentialFeatureSelector(
            LinearRegression(), "best", scoring=MSE, fixed_features=(0,)
        )
        pipeline = make_pipeline(selector, LinearRegression()).fit(x[:38], y[:38])
        pipeline = pickle.loads(pickle.dumps(pipeline))
        errors.append(root_mean_squared_error(y[38:], pipeline.predict(x[38:])))
    assert errors[0] == errors[1]


ESTIMATORS = [
    LinearRegression(),
    LinearRegression(fit_intercept=False),
    Ridge(5.0),
    Ridge(0.1, fit_intercept=False, solver="svd"),
    LinearRegression(positive=True),
    DecisionTreeRegressor(max_depth=2, random_state=0),
]
SCORINGS = [
    *(None, MSE, "neg_root_mean_squared_error", "neg_mean_absolute_error", "neg_max_error"),
    *("neg_median_absolute_error", "explained_variance", negative_bic),
    make_scorer(mean_squared_error, greater_is_better=False),
]
SPLITTERS = [
    *(0, 2, GroupKFold(2), KFold(2, shuffle=True, random_state=1), TimeSeriesSplit(2)),
    ShuffleSplit(1, test_size=0.3, random_state=0),
    [([0, 0, 1, 1, *range(2, 25)], [30, 30, 31, 35, 39])],
]


@st.composite
def calls(draw, width):
    """The arguments that both selectors take, and the sizes that they allow."""
    seed = draw(st.integers(0, 10_000))
    rng, (x, y) = np.random.default_rng(seed), problem(seed, width=width)

    def pick(choices):
        return choices[rng.integers(len(choices))]

    x[:, 1] = pick([x[:, 1], x[:, 1], 1.0, 14.62, x[:, 0], x[:, 0] - x[:, 2], 1e3 * x[:, 1] + 1e4])
    labels, options = list(range(width)), {"scoring": pick(SCORINGS), "cv": pick(SPLITTERS)}
    if pick([False, True]):
        x, y = pd.DataFrame(x).add_prefix("c"), pd.Series(y, rng.permutation(len(y)))
        labels = pick([labels, list(x.columns)])
    groups = [[label] for label in labels]
    if pick([False, False, True]):
        groups = [groups[k] for k in rng.permutation(width)]
        groups = options["feature_groups"] = [groups[0] + groups[1], *groups[2:]]
    if pick([False, False, True]):
        options["fixed_features"] = tuple(pick(groups))
    fit_params = pick([{}, {}, {"sample_weight": rng.uniform(0.5, 3, len(y))}])
    if isinstance(options["cv"], GroupKFold):
        fit_params["groups"] = np.arange(len(y)) % 7
    least, most = sorted(rng.integers(1, len(groups) + 1, 2).tolist())
    return (pick(ESTIMATORS), x, y, fit_params), options, (least, most), pick


@given(calls(4))
def test_exhaustive_search_is_mlxtends(call):
    data, options, (least, most), _ = call
    same_as_mlxtend(EXHAUSTIVE, *data, min_features=least, max_features=most, **options)


@given(calls(5))
def test_sequential_search_is_mlxtends(call):
    data, options, sizes, pick = call
    options["k_features"] = pick([sizes, sizes[0], "best", "parsimonious"])
    options |= {"forward": pick([True, False]), "floating": pick([True, False])}
    same_as_mlxtend(SEQUENTIAL, *data, tol=pick([None, None, 0, 0.02, -0.05]), **options)


class Lookup(RegressorMixin, BaseEstimator):
    """Costs nothing to fit, so that long searches can be compared."""

    def fit(self, X, y):
        return self


@settings(max_examples=25)
@given(st.integers(0, 10_000), st.integers(6, 20), st.booleans(), st.sampled_from([3, 8, 1000]))
def test_floating_breaks_ties_as_mlxtend_does(seed, width, forward, levels):
    def coarse(_, x, y):
        return float(hash((seed, *x[0].tolist())) % levels)

    x = np.tile(np.arange(width), (3, 1))
    fixed = (width - 1, width - 5)[: seed % 3] or None
    options = {"forward": forward, "floating": True, "scoring": coarse, "fixed_features": fixed}
    same_as_mlxtend(SEQUENTIAL, Lookup(), x, np.zeros(3), k_features="best", cv=0, **options)


def awkward(kind):
    x, y = problem(3)
    if kind == "dependent in training only":
        x[:, 1] = x[:, 0]
        x[0, 1] += 2
    elif kind == "full set of dummies":
        x[:, :3] = np.eye(3)[np.minimum(np.arange(40) // 13, 2)]
    elif kind == "constant in training only":
        x[:, 1], x[:, 2] = np.arange(40) == 0, np.where(np.arange(40) == 1, 3, 14.62)
    elif kind == "nearly dependent":
        x[:, 1] = x[:, 0] + 1e-8 * x[:, 1]
    elif kind == "wide":
        x, y = x[:7], y[:7]
    elif kind == "mixed types":
        return pd.DataFrame(x).assign(flag=y > 3).drop(columns=0), y
    return {
        "scales far apart": (x * [1e5, 1, 1e-3, 1], y),
        "perfect fit": (x, 2 * x[:, 0] + 1),
        "float32": (x.astype(np.float32), y),
        "integers": ((10 * x).astype(int), y.astype(int)),
        "sparse": (sparse.csr_matrix(x), y),
        "y as a column": (x, y[:, None]),
        "two responses": (x, np.column_stack([y, y**2])),
        "y constant in a fold": (x, np.where(np.arange(len(y)) < 20, 1.0, y)),
    }.get(kind, (x, y))


@pytest.mark.parametrize(
    "kind",
    [
        *("dependent in training only", "full set of dummies", "constant in training only"),
        *("nearly dependent", "wide", "mixed types", "scales far apart", "perfect fit", "float32"),
        *("integers", "sparse", "y as a column", "two responses", "y constant in a fold"),
    ],
)
@pytest.mark.parametrize(
    "estimator",
    [
        *(LinearRegression(), Ridge(1e-3), make_pipeline(StandardScaler(), LinearRegression())),
        make_pipeline(MinMaxScaler((0.1, 0.9)), Ridge(1e-3)),
    ],
    ids=["ols", "ridge", "scaled ols", "scaled ridge"],
)
@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
def test_awkward_data(kind, estimator):
    if kind == "sparse" and hasattr(estimator, "steps"):
        estimator = make_pipeline(StandardScaler(with_mean=False), estimator[-1])
    same_as_mlxtend(EXHAUSTIVE, estimator, *awkward(kind), max_features=4, scoring="r2", cv=2)


@pytest.mark.parametrize("estimator", ESTIMATORS[:4], ids=repr)
def test_a_callable_scorer_sees_a_fitted_estimator(estimator, fits):
    options = {"max_features": 3, "scoring": from_attributes, "cv": 2}
    ours.ExhaustiveFeatureSelector(estimator, **options).fit(*problem())
    assert not fits
    same_as_mlxtend(EXHAUSTIVE, estimator, *problem(), **options)


def test_a_scorer_that_magnifies_rounding_after_a_perfect_fit():
    options = {"max_features": 3, "scoring": negative_bic, "cv": 0}
    x, _ = problem()
    same_as_mlxtend(EXHAUSTIVE, LinearRegression(), x, x[:, 0] / 3 - x[:, 1] / 7, **options)


def test_only_the_tied_subsets_are_refitted(fits):
    x, y = problem(width=8)
    x[:, 3] = 14.62
    ours.ExhaustiveFeatureSelector(LinearRegression(), max_features=8).fit(x, y)
    assert len(fits) == 2 * 5


@pytest.mark.parametrize("estimator", [LinearRegression(), Ridge(2.0)], ids=repr)
def test_wide_data_stay_on_the_fast_path(estimator, fits):
    x, y = problem(rows=12, width=25)
    ours.SequentialFeatureSelector(estimator, 2, cv=2).fit(x, y)
    assert not fits
    same_as_mlxtend(SEQUENTIAL, estimator, x, y, k_features=2, cv=2)


def test_a_subclass_is_really_fitted():
    class Halved(LinearRegression):
        def fit(self, X, y):
            return super().fit(X, y / 2)

    same_as_mlxtend(SEQUENTIAL, Halved(), *problem(), k_features=2, cv=2)


def test_classifier_has_stratified_folds():
    x, y = problem()
    order = np.argsort(y)
    labels = np.where(y[order] > np.median(y), "high", "low")
    same_as_mlxtend(EXHAUSTIVE, GaussianNB(), x[order], labels, max_features=2, cv=2)
    same_as_mlxtend(SEQUENTIAL, GaussianNB(), x[order], labels, k_features=(1, 3), cv=2)


def test_leave_one_out():
    x, y = problem(rows=12, width=2)
    same_as_mlxtend(EXHAUSTIVE, Ridge(), x, y, max_features=2, scoring=MSE, cv=LeaveOneOut())
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="two rows"):
        ours.ExhaustiveFeatureSelector(Ridge(), cv=LeaveOneOut()).fit(x, y)


def test_a_failed_fold_has_no_score():
    class Fussy(Ridge):
        def fit(self, X, y):
            if len(y) % 2:
                raise ArithmeticError
            return super().fit(X, y)

    with pytest.warns(FitFailedWarning):
        fit = same_as_mlxtend(SEQUENTIAL, Fussy(), *problem(), k_features=2, cv=3)
    assert np.isnan(fit.subsets_[2]["cv_scores"]).tolist() == [False, True, True]


def test_routed_weights_reach_the_scorer():
    x, y = problem()
    with config_context(enable_metadata_routing=True):
        estimator = Ridge().set_fit_request(sample_weight=True)
        scorer = make_scorer(mean_squared_error).set_score_request(sample_weight=True)
        weights = {"sample_weight": np.arange(40.0)}
        same_as_mlxtend(SEQUENTIAL, estimator, x, y, weights, scoring=scorer, cv=2)


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_parallel_jobs(backend):
    from joblib import parallel_config

    with parallel_config(backend=backend):
        same_as_mlxtend(SEQUENTIAL, ESTIMATORS[-1], *problem(), cv=2, n_jobs=2)


def test_an_estimator_that_cannot_be_cloned():
    class Plain:
        def fit(self, x, y):
            self.slopes = np.linalg.lstsq(x, y)[0]

        def predict(self, x):
            return x @ self.slopes

    options = {"cv": 0, "clone_estimator": False, "scoring": negative_bic}
    fit = same_as_mlxtend(SEQUENTIAL, Plain(), *problem(), k_features=2, **options)
    assert fit.est_ is fit.estimator


BAD_FOR_BOTH = [
    *({"fixed_features": f} for f in [(9,), (-1,), ("a", 1), ("typo",), (0, 0)]),
    *({"feature_groups": g} for g in [[[0, 1], []], [[0], [1]], [[0, 1], [1, 2]], [["a"], [1, 2]]]),
    {"feature_groups": [["a", "b"], ["typo"]]},
    {"feature_groups": [[0, 1], [2]], "fixed_features": (0,)},
    {"fixed_features": (0, 1)},
    *({"cv": cv} for cv in [1, 100, "five", (pair for pair in [])]),
    *({"scoring": scoring} for scoring in ["typo", mean_squared_error]),
    {"estimator": KMeans(), "scoring": None},
    *({"estimator": estimator} for estimator in [object(), Ridge(-1.0)]),
    {"x": np.ones(40)},
    {"x": np.full((40, 3), np.nan)},
    {"x": np.ones((40, 3)), "fixed_features": ("a",)},
    {"y": np.ones(39)},
]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, options) for name in RESULTS for options in BAD_FOR_BOTH),
        *((SEQUENTIAL, {"k_features": k}) for k in [0, 4, 1.0, [1, 2], (1,), (2, 1), (1, 4), "a"]),
        *((EXHAUSTIVE, {"min_features": k}) for k in [0, 2, 1.0]),
        *((EXHAUSTIVE, {"max_features": k}) for k in [0, 4, None]),
    ],
)
def test_errors_have_mlxtends_types(name, options):
    x, y = problem(width=3)
    data = {"x": pd.DataFrame(x, columns=list("abc")), "y": y}
    options = {"estimator": LinearRegression(), "scoring": MSE, **data, **options}
    x, y = options.pop("x"), options.pop("y")
    with pytest.raises((AttributeError, KeyError, TypeError, ValueError)) as expected:
        getattr(theirs, name)(**options).fit(x, y)
    with pytest.raises(next(k for k in expected.type.__mro__ if k.__module__ == "builtins")):
        getattr(ours, name)(**options).fit(x, y)


@pytest.mark.parametrize("name", RESULTS)
def test_signatures_and_use_before_fit(name):
    selector = getattr(ours, name)(Ridge(), scoring=MSE)
    expected = getattr(theirs, name)(selector.estimator, scoring=MSE)
    assert selector.get_params() == expected.get_params()
    for use in (selector.get_metric_dict, selector.finalize_fit, lambda: selector.transform([[1]])):
        with pytest.raises(AttributeError, match="not fitted"):
            use()


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_other_tables(convert):
    x, y = savings_with_constant()
    selector = ours.SequentialFeatureSelector(Ridge(), 3, fixed_features=("dpi",))
    assert selector.fit(convert(x), y).k_feature_names_ == selector.fit(x, y).k_feature_names_


def test_top_k():
    found, expected = (
        package.ExhaustiveFeatureSelector(Ridge(), 1, 2, scoring=MSE, cv=2).fit(*problem())
        for package in (ours, theirs)
    )
    assert list(found.get_metric_dict(top_k=4)) == list(expected.get_metric_dict(top_k=4))
    with pytest.raises(ValueError, match="top_k"):
        found.get_metric_dict(top_k=0)


@pytest.mark.parametrize(
    "selector",
    [
        ours.SequentialFeatureSelector(Ridge(), "parsimonious"),
        ours.ExhaustiveFeatureSelector(Ridge(), feature_groups=[["c0", "c3"], ["c1"], ["c2"]]),
    ],
)
def test_fit_changes_no_parameter_and_set_params_takes_effect(selector):
    x, y = problem()
    x, before = pd.DataFrame(x).add_prefix("c"), repr(selector.get_params())
    first = selector.fit(x, y).subsets_[1]["avg_score"]
    assert repr(selector.get_params()) == before
    assert first == clone(selector).set_params(scoring="r2").fit(x, y).subsets_[1]["avg_score"]
    selector.set_params(estimator__alpha=500.0, scoring=MSE).fit(x, y)
    assert first != selector.subsets_[1]["avg_score"]
    assert repr(selector.subsets_) == repr(clone(selector).fit(x, y).subsets_)


def test_grid_search_reaches_the_inner_estimator():
    pipeline = make_pipeline(ours.SequentialFeatureSelector(Ridge()), LinearRegression())
    grid = {
        "sequentialfeatureselector__k_features": [1, 3],
        "sequentialfeatureselector__ridge__alpha": [7.0],
    }
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(*problem())
    assert search.best_estimator_[0].est_.alpha == 7


@pytest.mark.parametrize("estimator", [LinearRegression(), ESTIMATORS[-1]])
@pytest.mark.parametrize(("name", "count"), [(EXHAUSTIVE, 8), (SEQUENTIAL, 2)])
def test_ctrl_c_keeps_what_was_found(name, count, estimator):
    calls_left = iter(range(8))

    def scorer(fitted, x, y):
        if next(calls_left, None) is None:
            raise KeyboardInterrupt
        return fitted.score(x, y)

    x, y = problem()
    sizes = {"max_features": 4} if name == EXHAUSTIVE else {"k_features": 4}
    fit = getattr(ours, name)(estimator, scoring=scorer, cv=0, **sizes).fit(x, y)
    fit.finalize_fit()
    best = max(fit.subsets_.values(), key=lambda record: record["avg_score"])
    assert fit.interrupted_
    assert len(fit.subsets_) == count
    assert np.array_equal(fit.transform(x), x[:, best["feature_idx"]])


def test_progress(capsys):
    ours.ExhaustiveFeatureSelector(Ridge(), 1, 2).fit(*problem())
    assert capsys.readouterr().err.endswith("\rFeatures: 10/10")
    ours.SequentialFeatureSelector(Ridge(), 2, verbose=2).fit(*problem())
    assert "Features: 2/2 -- score: 0." in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["std_dev", "ci", None])
def test_plot_draws_what_mlxtend_draws(kind):
    from matplotlib import pyplot
    from mlxtend.plotting import plot_sequential_feature_selection

    metrics = ours.SequentialFeatureSelector(Ridge(), 3).fit(*problem()).get_metric_dict()
    drawn = []
    for plot in (ours.plot_sequential_feature_selection, plot_sequential_feature_selection):
        figure, axes = plot(metrics, kind=kind)
        bands = [set(map(tuple, band.get_paths()[0].vertices)) for band in axes.collections]
        drawn.append((axes.lines[0].get_xydata().tolist(), bands, list(axes.get_xticks())))
        pyplot.close(figure)
        with pytest.raises(AttributeError):
            plot(metrics, kind="bars")
    assert drawn[0] == drawn[1]


def test_importing_leanfit_does_not_import_scikit_learn():
    code = "import sys, leanfit; leanfit.best_subset; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
