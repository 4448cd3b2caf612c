"""Random generalised linear problems, and statsmodels' answers to them."""

import warnings

import numpy as np
import statsmodels.api as sm
from hypothesis import strategies as st

from leanfit.core.block import Block
from leanfit.core.family import FAMILIES
from leanfit.core.problem import Problem
from leanfit.core.rows import MemoryRows
from leanfit.core.terms import Terms

PEERS = {"binomial": sm.families.Binomial, "poisson": sm.families.Poisson}


def problem_of(x, y, family="binomial", weights=None, offset=None, intercept=True):
    block = Block(np.asarray(x, float), np.asarray(y, float), weights, offset)
    terms = Terms.plain([f"x{j}" for j in range(block.x.shape[1])])
    return Problem(MemoryRows(block), terms, FAMILIES[family], intercept)


def random_problem(seed, n, p, family="binomial", signal=1.0, level=0.0, extras=False):
    """Correlated columns; `extras` adds weights and an offset, and may take the intercept."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p)) + rng.uniform(0, 1.5) * rng.standard_normal((n, 1))
    eta = x @ (rng.standard_normal(p) * (rng.random(p) < 0.6))
    eta = level + signal * eta / max(eta.std(), 0.1)
    if family == "binomial":
        y = eta + rng.logistic(size=n) > 0
    else:
        y = rng.poisson(np.exp(np.minimum(eta, 6)))
    y[:2] = 0, 1
    if not extras:
        return problem_of(x, y, family)
    weights, offset = rng.integers(1, 5, n).astype(float), rng.normal(0, 0.5, n)
    return problem_of(x, y, family, weights, offset, intercept=bool(seed % 3))


def awkward_problem(seed, n, family, signal, level, extras, flaw, p=6):
    """Small samples, rare events and near separation, with one more flaw in the columns."""
    problem = random_problem(seed, n, p, family, signal, level, extras)
    x, y = problem.rows.block.x, problem.rows.block.y
    rng = np.random.default_rng(seed)
    a, b, c = rng.permutation(p)[:3]
    if flaw == "sum":
        x[:, a] = x[:, b] + x[:, c]
    elif flaw == "constant":
        x[:, a] = 14.62
    elif flaw == "nearly equal":
        x[:, a] = x[:, b] + 1e-6 * x[:, a]
    elif flaw == "separating":
        x[:, a] = (y == 0) & (rng.random(n) < 0.3)
    elif flaw == "heavy tails":
        x[:, [a, b]] **= 5
    elif flaw == "rare dummies":
        x[:, [a, b, c]] = x[:, [a, b, c]] > 1.5
    return problem


FLAWS = ["none", "sum", "constant", "nearly equal", "separating", "heavy tails", "rare dummies"]
AWKWARD_PROBLEMS = st.builds(
    awkward_problem,
    st.integers(0, 10**6),
    st.sampled_from([15, 40, 150]),
    st.sampled_from(list(PEERS)),
    st.sampled_from([0.3, 1.0, 4.0]),
    st.sampled_from([0.0, -2.5]),
    st.booleans(),
    st.sampled_from(FLAWS),
)


def peer_fit(problem, columns):
    """statsmodels' fit of these columns, the intercept first."""
    block = problem.rows.block
    x = np.column_stack([np.ones((problem.n, int(problem.intercept))), block.x[:, columns]])
    family = PEERS[problem.family.name]()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = sm.GLM(block.y, x, family, offset=block.offset, var_weights=block.weights)
        return model.fit(tol=1e-11, maxiter=60)


def peer_deviance(problem, columns):
    if len(columns) or problem.intercept:
        # The least on its way, since statsmodels can wander off again under separation.
        return np.nanmin(peer_fit(problem, columns).fit_history["deviance"][2:])
    block, family = problem.rows.block, PEERS[problem.family.name]()
    eta = np.zeros(problem.n) if block.offset is None else block.offset
    return family.deviance(block.y, family.fitted(eta), block.weights_or_ones)
