"""Families with other links than the canonical one, which the solvers know only as likelihoods."""

import numpy as np
import pytest
from scipy import sparse

from leanfit.core.block import Block
from leanfit.core.canonical import Binomial
from leanfit.core.links import Log
from leanfit.core.problem import Problem
from leanfit.core.rows import MemoryRows
from leanfit.core.task import Task
from leanfit.core.terms import Terms
from leanfit.core.tweedie import Gamma
from leanfit.methods.components.pls import pls
from leanfit.methods.keywords import ComponentKeywords, ElasticNetKeywords
from leanfit.methods.shrinkage.elastic_net import elastic_net
from oracles.penalty_conditions import SCORES, correlated, draw_response, worst_violation
from support.probit import Probit

pytestmark = pytest.mark.filterwarnings("error::leanfit.LeanfitWarning")


FAMILIES = {"probit": Binomial(Probit()), "gamma": Gamma(Log())}
EACH_FAMILY = pytest.mark.parametrize("family", FAMILIES)


def case(family, shape, thin=False):
    rng = np.random.default_rng(0)
    x = correlated(rng, *shape) * (rng.random(shape) < (0.5 if thin else 1))
    y = draw_response(rng, x[:, 0] - x[:, 2], family)
    x = sparse.csc_array(x) if thin else x
    block = Block(x, y, rng.uniform(0.5, 2, len(y)), rng.normal(size=len(y)) / 3)
    return block, Problem(MemoryRows(block), Terms.plain([""] * shape[1]), FAMILIES[family])


@EACH_FAMILY
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("layout", [((200, 8), False), ((30, 70), False), ((90, 12), True)])
def test_paths_meet_the_kkt_conditions(family, l1_ratio, layout):
    block, problem = case(family, *layout)
    solution = elastic_net(problem, ElasticNetKeywords(l1_ratio=l1_ratio, tol=1e-11), Task())
    penalties, path = solution.penalties, solution.path
    table = np.column_stack([path.intercept, [path.row_coef(k, problem.p) for k in range(100)]])
    settings = (penalties, family, l1_ratio, block.weights, block.offset)
    assert worst_violation(block.x, block.y, table, *settings) < 3e-5
    assert path.df[0] < 0.05
    assert path.df[-1] > 7


@EACH_FAMILY
@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-7])
def test_tol_bounds_the_excess_of_the_objective(family, tol):
    block, problem = case(family, (60, 20))
    shares = block.weights / block.weights.sum()
    deviations = np.sqrt(shares @ (block.x - shares @ block.x) ** 2)

    def objectives(tol):
        solution = elastic_net(problem, ElasticNetKeywords(l1_ratio=1, tol=tol), Task())
        path = solution.path
        penalties = solution.penalties * (np.abs(path.coef) @ deviations[path.columns])
        return path.deviance / (2 * block.weights.sum()) + penalties

    least = objectives(1e-12)
    assert (objectives(tol) - least).max() <= tol * least[0]


@EACH_FAMILY
def test_the_first_pls_component_follows_the_gradient(family):
    block, problem = case(family, (200, 8))
    path = pls(problem, ComponentKeywords(max_size=1, standardize=False), Task()).path
    gradient = block.weights * SCORES[family](block.y, path.intercept[0] + block.offset) @ block.x
    found = path.coef[1] / np.linalg.norm(path.coef[1])
    np.testing.assert_allclose(found, gradient / np.linalg.norm(gradient), atol=1e-6)
