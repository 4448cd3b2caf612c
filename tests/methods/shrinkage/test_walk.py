"""The compiled path of a small GLM, and its table of the likelihood."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

import leanfit as lf
from leanfit.core.block import Block
from leanfit.core.families import FAMILIES, Binomial, NegativeBinomial, Poisson
from leanfit.core.links import Identity, Link, Log
from leanfit.core.problem import Problem
from leanfit.core.rows import MemoryRows
from leanfit.core.task import Task
from leanfit.core.terms import Terms
from leanfit.methods.keywords import PenaltyKeywords
from leanfit.methods.shrinkage import path, solver
from leanfit.methods.shrinkage.elastic_net import lasso
from oracles.penalty_conditions import correlated, draw_response, violation_of

pytestmark = pytest.mark.filterwarnings("error::leanfit.LeanfitWarning")


class Probit(Link):
    __call__, inverse = staticmethod(special.ndtri), staticmethod(special.ndtr)
    inverse_derivative = staticmethod(stats.norm.pdf)


class Curt(Poisson):
    """Its score is not linear in the response, so no table can hold it."""

    def derivatives(self, y, eta):
        return super().derivatives(np.sqrt(y), eta)

    def unit_deviance(self, y, eta):
        return super().unit_deviance(np.sqrt(y), eta)


def problem_of(family, drawn, scale=1.0):
    rng = np.random.default_rng(0)
    x = correlated(rng, 150, 6)
    y = scale * draw_response(rng, (x[:, 0] - x[:, 2]) / 2, drawn)
    block = Block(x, y + 20 * isinstance(family.link, Identity), rng.uniform(0.5, 2, 150))
    return Problem(MemoryRows(block), Terms.plain([""] * 6), family)


def in_fold(problem, penalties):
    keywords = PenaltyKeywords(penalty=penalties, described=False, tol=1e-12)
    return lasso(problem, keywords, Task()).path


TABULATED = [
    (FAMILIES["binomial"], "binomial", 1),
    (Binomial(Probit()), "binomial", 1),
    (FAMILIES["poisson"], "poisson", 1e9),
    (Poisson(Identity()), "poisson", 1),
    (NegativeBinomial(Log(), theta=2.0), "poisson", 1),
    (FAMILIES["gamma"], "gamma", 1e-70),
    (FAMILIES["tweedie"], "poisson", 1),
]


@pytest.mark.parametrize(("family", "drawn", "scale"), TABULATED)
def test_the_table_alone_gives_the_exact_likelihoods_path(family, drawn, scale, monkeypatch):
    problem = problem_of(family, drawn, scale)
    with monkeypatch.context() as exactly:
        exactly.setattr(solver, "WALKED_CELLS", 0)
        exact = lasso(problem, PenaltyKeywords(tol=1e-10), Task())
    monkeypatch.delattr(path, "minimised")
    walked = in_fold(problem, exact.penalties[1::4])
    np.testing.assert_allclose(walked.coef, exact.path.coef[1::4], atol=1e-6)


def test_a_likelihood_that_no_table_holds_is_solved_exactly():
    squared = replace(problem_of(Curt(Log()), "poisson"), intercept=False)
    block = squared.rows.block
    rows = MemoryRows(Block(block.x, np.sqrt(block.y), block.weights))
    plain = Problem(rows, squared.terms, FAMILIES["poisson"], intercept=False)
    found, expected = (in_fold(each, [0.05, 0.01]).coef for each in (squared, plain))
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_rows_far_beyond_the_table(family):
    rng = np.random.default_rng(0)
    x = correlated(rng, 100, 4)
    y, offset = draw_response(rng, x[:, 0], family), -500.0 * (np.arange(100) % 25 == 1)
    shared = {"family": family, "offset": offset}
    assert violation_of(lf.lasso(x, y, by="bic", **shared), x, y, **shared) < 1e-6


def test_a_path_that_outgrows_the_walk():
    rng = np.random.default_rng(0)
    x = correlated(rng, 40, 700)
    y = draw_response(rng, x[:, 0], "binomial")
    fit = lf.elastic_net(x, y, l1_ratio=0.005, penalty=[30, 10, 3, 1], by="ebic", tol=1e-11)
    assert fit.path["size"].min() < 300 < 550 < fit.path["size"].max()
    assert violation_of(fit, x, y, family="binomial", l1_ratio=0.005) < 3e-5
