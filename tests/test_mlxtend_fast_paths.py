"""Pipelines and LogisticRegression against the installed mlxtend."""

import numpy as np
import pytest
from scipy.optimize import _lbfgsb
from sklearn import config_context
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from leanfit import mlxtend as ours
from leanfit.mlxtend import lbfgs
from leanfit.mlxtend.class_scores import CLASS_METRICS
from support.selectors import EXHAUSTIVE, SEQUENTIAL, problem, same_as_mlxtend
from support.tables import table

pytestmark = [
    pytest.mark.filterwarnings("ignore:One or more sample arguments is too small"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning"),
]
SCALERS = [
    *([StandardScaler()], [StandardScaler(with_mean=False, copy=False)], [MaxAbsScaler()]),
    *([MinMaxScaler(clip=True)], [RobustScaler(), "passthrough", MinMaxScaler()], []),
]


def classes(count, seed=0, width=4):
    x, y = problem(seed, 60, width)
    return x, np.digitize(y, np.quantile(y, np.arange(1, count) / (count + 0.5)))


def count_fits(monkeypatch, kind):
    calls, original = [], kind.fit
    monkeypatch.setattr(kind, "fit", lambda *a, **k: calls.append(1) or original(*a, **k))
    return calls


def from_all_attributes(pipeline, x, y):
    model = pipeline[-1]
    return pipeline.score(x, y) + np.sum(model.intercept_) + model.coef_.flat[0] + x.shape[1]


@pytest.mark.parametrize("seed", range(36))
def test_random_searches(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    settings = {"fit_intercept": pick(True, True, False)}
    if seed % 2:
        x, y = classes(count := pick(2, 2, 3), seed)
        y = pick(y, y, y + 1, np.array(["c", "a", "b"])[y])
        settings |= {"C": pick(1.0, 0.05, 30), "class_weight": pick(None, None, "balanced")}
        model, auc = LogisticRegression(**settings), "roc_auc" if count == 2 else "roc_auc_ovr"
        scoring = pick("accuracy", "f1_macro", auc, "neg_log_loss", from_all_attributes)
    else:
        x, y = problem(seed, 60)
        model = pick(LinearRegression(**settings), Ridge(5.0, **settings))
        scoring = pick("r2", "neg_mean_absolute_error", from_all_attributes)
    x[:, 1] = pick(1e3 * x[:, 1] + 1e4, x[:, 1] > 0, x[:, 0], 1.0, 14.62, np.arange(60) == 0)
    pipeline = make_pipeline(*SCALERS[seed // 2 % 6], model)
    weights = {f"{pipeline.steps[-1][0]}__sample_weight": rng.uniform(0.5, 3, 60)}
    options = {"scoring": scoring, "cv": pick(0, 2, ShuffleSplit(2, test_size=0.4, random_state=0))}
    options |= pick({}, {}, {"fixed_features": (2,)}, {"feature_groups": [[0, 3], [1], [2]]})
    name, search = pick(
        (EXHAUSTIVE, {"max_features": 2}),
        (SEQUENTIAL, {"k_features": "best", "forward": pick(True, False), "floating": True}),
    )
    same_as_mlxtend(name, pipeline, x, y, pick({}, weights), **options, **search)


@pytest.mark.parametrize(
    ("source", "response", "estimator"),
    [
        (("MASS", "Pima.tr"), "type", LogisticRegression()),
        (("MASS", "crabs"), "sex", LogisticRegression(max_iter=15)),
        (("datasets", "mtcars"), "gear", LogisticRegression()),
        (("datasets", "swiss"), "Fertility", make_pipeline(StandardScaler(), LinearRegression())),
    ],
)
def test_public_tables(source, response, estimator):
    x = table(*source)
    y, x = x.pop(response), x.select_dtypes("number").iloc[:, :6]
    same_as_mlxtend(SEQUENTIAL, estimator, x, y, k_features=3, forward=False, floating=True, cv=2)


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("settings", [{}, {"fit_intercept": False, "C": np.inf}, {"max_iter": 7}])
def test_fits_that_do_not_converge_are_the_same_to_the_last_bit(count, weighted, settings):
    x, y = classes(count, width=12)
    x = (x + 3) * np.geomspace(0.01, 1000, 12)
    model, weights = LogisticRegression(**settings), np.linspace(1, 2, 60) if weighted else None
    designs = np.array([np.delete(x, column, axis=1) for column in range(3)], order="C")
    fits = lbfgs.LogisticLoss(model, y, weights).minimise(designs)
    assert not fits.converged.all()
    for design, coef, iterations in zip(designs, fits.coef, fits.iterations, strict=True):
        model.fit(design, y, weights)
        assert np.array_equal(coef[:11].T, model.coef_)
        assert iterations == model.n_iter_[0]


@pytest.mark.parametrize("name", CLASS_METRICS)
def test_scores_are_scikit_learns(name):
    metric = CLASS_METRICS[name]
    for count in (2,) if metric.binary else (2, 3, 9):
        x, y = classes(count)
        x = x.round()
        models = [LogisticRegression(C=C).fit(x, y) for C in (1e-4, 0.05, 10)]
        linear = np.array([model.decision_function(x).reshape(60, -1) for model in models])
        expected = [get_scorer(name)(model, x, y) for model in models]
        error = 0 if metric.exact else 1e-13
        np.testing.assert_allclose(metric.score(linear, y), expected, rtol=error)


@pytest.mark.parametrize("scoring", ["accuracy", from_all_attributes])
def test_scalers_are_fitted_once_a_fold_and_the_model_once(scoring, monkeypatch):
    scaled, fitted = (count_fits(monkeypatch, k) for k in (StandardScaler, LogisticRegression))
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(class_weight={0: 2}))
    ours.SequentialFeatureSelector(pipeline, 3, scoring=scoring).fit(*load_iris(return_X_y=True))
    assert (len(scaled), len(fitted)) == (5, 1)


@pytest.mark.parametrize("steps", SCALERS, ids=repr)
def test_scaled_least_squares_is_not_refitted(steps, monkeypatch):
    fitted = count_fits(monkeypatch, Ridge)
    ours.SequentialFeatureSelector(make_pipeline(*steps, Ridge()), 3).fit(*problem())
    assert not fitted


@pytest.mark.parametrize("change", ["settings", "signature"])
def test_a_change_in_the_private_routines_leads_to_refits(change, monkeypatch):
    if change == "settings":
        monkeypatch.setattr(lbfgs, "_CORRECTIONS", 2)
    else:
        real = _lbfgsb.setulb
        monkeypatch.setattr(lbfgs, "_solver", lambda *_: real())
    options = {"k_features": 2, "scoring": "neg_log_loss", "cv": 2}
    same_as_mlxtend(SEQUENTIAL, LogisticRegression(), *classes(2), **options)


@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (make_pipeline(PCA(1), LogisticRegression()), {}),
        (make_pipeline(PCA(1), Ridge()), {}),
        (LogisticRegression(solver="liblinear"), {"scoring": "neg_log_loss"}),
        (LogisticRegression(warm_start=True, max_iter=2), {"scoring": "neg_log_loss", "cv": 0}),
        (LogisticRegression(), {"cv": LeaveOneOut()}),
        (LogisticRegression(), {"cv": KFold(6), "scoring": "f1_macro"}),
        (LogisticRegression(), {"scoring": "matthews_corrcoef"}),
    ],
)
def test_other_calls(estimator, options):
    x, y = classes(2, width=3)
    order = np.argsort(y)[::4]
    same_as_mlxtend(SEQUENTIAL, estimator, x[order], y[order], **{"cv": 2} | options)


def test_the_positive_label_is_1():
    x, y = classes(2)
    same_as_mlxtend(SEQUENTIAL, LogisticRegression(), x, y + 1, scoring="f1", cv=2)


def test_a_training_set_without_some_class():
    x, y = classes(2)
    same_as_mlxtend(SEQUENTIAL, LogisticRegression(), x, np.append(-1, y[1:]), cv=KFold(2))
    with pytest.warns(FitFailedWarning):
        same_as_mlxtend(SEQUENTIAL, LogisticRegression(), x, np.arange(60) == 0, cv=KFold(2))


@pytest.mark.parametrize("model", [Ridge(), LogisticRegression()], ids=repr)
def test_scalers_that_give_tables_or_fail(model):
    with config_context(transform_output="pandas"):
        same_as_mlxtend(SEQUENTIAL, make_pipeline(StandardScaler(), model), *classes(2), cv=2)
    with pytest.raises(ValueError, match="feature range"):
        ours.SequentialFeatureSelector(make_pipeline(MinMaxScaler((1, 0)), model)).fit(*classes(2))


def test_one_warning_for_all_fits_that_do_not_converge():
    with pytest.warns(ConvergenceWarning) as caught:
        ours.SequentialFeatureSelector(LogisticRegression(max_iter=2), 3).fit(*classes(2))
    assert len(caught) == 1


def test_parallel_jobs():
    same_as_mlxtend(SEQUENTIAL, LogisticRegression(), *classes(3), k_features=2, cv=2, n_jobs=2)
