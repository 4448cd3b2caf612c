"""The quick steps of folds, in single precision on tall data, end where certified ones do."""

from dataclasses import replace

import numpy as np
import pytest

import leanfit as lf
from leanfit.core.block import Block
from leanfit.core.families import FAMILIES
from leanfit.core.problem import Problem
from leanfit.core.rows import MemoryRows
from leanfit.core.runtime import using_threads
from leanfit.core.task import Task
from leanfit.core.terms import Terms
from leanfit.methods.keywords import ElasticNetKeywords
from leanfit.methods.shrinkage import losses, solver
from leanfit.methods.shrinkage.elastic_net import elastic_net
from oracles.penalty_conditions import correlated, draw_response, violation_of

pytestmark = pytest.mark.filterwarnings("error")


def take_as_large(monkeypatch):
    for module in (losses, solver):
        monkeypatch.setattr(module, "WALKED_CELLS", 0)


def hard_case(name, family):
    rng = np.random.default_rng(0)
    shape = {"wide": (60, 300), "many": (1200, 50)}.get(name, (1200, 6))
    x = correlated(rng, *shape, rho=0.99999 if name == "collinear" else 0.5)
    y = draw_response(rng, x[:, 0] - x[:, 2] - 4 * (name == "rare"), family)
    if name == "extreme":
        y = (x[:, 0] > 0) * 1.0 if family == "binomial" else y * 1e9
    if name == "outliers":
        x[:5] *= 300
    return x + 1e7 * (name == "far"), y


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
@pytest.mark.parametrize(
    "name", ["wide", "many", "collinear", "rare", "extreme", "outliers", "far"]
)
@pytest.mark.parametrize("walked", [True, False])
@using_threads(1)
def test_a_fold_is_within_tol_of_the_least_objective(walked, name, l1_ratio, family, monkeypatch):
    if not walked:
        take_as_large(monkeypatch)
    x, y = hard_case(name, family)
    problem = Problem(MemoryRows(Block(x, y)), Terms.plain([""] * x.shape[1]), FAMILIES[family])
    keywords = ElasticNetKeywords(l1_ratio=l1_ratio)
    certified = elastic_net(problem, keywords, Task())
    in_fold = replace(keywords, penalty=certified.penalties, described=False)

    def objectives(path):
        eta = path.intercept[:, None] + path.coef @ x[:, path.columns].T
        scaled = np.abs(path.coef) * x.std(axis=0)[path.columns]
        penalty = (l1_ratio * scaled + (1 - l1_ratio) / 2 * scaled**2).sum(axis=1)
        return (
            FAMILIES[family].unit_deviance(y, eta).mean(axis=1) / 2 + certified.penalties * penalty
        )

    least = objectives(certified.path)
    excess = objectives(elastic_net(problem, in_fold, Task()).path) - least
    assert excess.max() < keywords.tol * least[0]


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("walked", [True, False])
def test_tall_paths_meet_the_kkt_conditions_and_keep_the_first_copy(walked, family, monkeypatch):
    if not walked:
        take_as_large(monkeypatch)
    rng = np.random.default_rng(0)
    x = correlated(rng, 1500, 11)
    x[:, 10], x[:, 7] = 3 * x[:, 0] + 1, -x[:, 2]
    y = draw_response(rng, x[:, 0] - x[:, 2], family)
    shared = {"family": family, "weights": rng.integers(1, 4, 1500), "offset": x[:, 4] / 5}
    fit = lf.lasso(x, y, by="bic", **shared)
    assert violation_of(fit, x, y, **shared) < 1e-6
    assert not fit.coef_path[["x7", "x10"]].any(axis=None)
