"""Comparing the replacements with the installed mlxtend."""

import numpy as np
import pytest
from mlxtend import feature_selection as theirs

from leanfit import mlxtend as ours

EXHAUSTIVE, SEQUENTIAL = "ExhaustiveFeatureSelector", "SequentialFeatureSelector"
RESULTS = {
    EXHAUSTIVE: ("best_idx_", "best_feature_names_", "best_score_"),
    SEQUENTIAL: ("k_feature_idx_", "k_feature_names_", "k_score_"),
}


def problem(seed=0, rows=40, width=4):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, width)) + rng.standard_normal((rows, 1))
    return x, x @ (rng.standard_normal(width) * (rng.random(width) < 0.7)) + rng.normal(3, 1, rows)


def same_as_mlxtend(name, estimator, x, y, fit_params=None, **options):
    found, expected = (
        getattr(package, name)(estimator, **options).fit(x, y, **fit_params or {})
        for package in (ours, theirs)
    )
    assert list(found.subsets_) == list(expected.subsets_)
    metrics = found.get_metric_dict(0.9)
    for key, record in expected.get_metric_dict(0.9).items():
        assert list(found.subsets_[key]) == list(expected.subsets_[key])
        assert list(metrics[key]) == list(record)
        for field, value in record.items():
            exact = field.startswith("feature")
            close = value if exact else pytest.approx(value, rel=1e-6, abs=1e-9, nan_ok=True)
            assert metrics[key][field] == close, (key, field)
    columns, names, score = RESULTS[name]
    assert getattr(found, columns) == getattr(expected, columns)
    assert getattr(found, names) == getattr(expected, names)
    assert getattr(found, score) == pytest.approx(getattr(expected, score), nan_ok=True)
    return found
