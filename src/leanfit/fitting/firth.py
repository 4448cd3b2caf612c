"""Finite estimates for a separated model, by Firth's penalised likelihood.

The objective is deviance - log det(information), whose penalty is Jeffreys' prior
(Firth 1993, "Bias reduction of maximum likelihood estimates"). The information vanishes along any
direction that separates, so the minimum is finite (Heinze and Schemper 2002). In a saturated model
it adds half an event, and half a non-event, to each cell. Where the deviance has the response's
units, the penalty is given them too.

The penalty's Hessian is dear. So steps are those of L-BFGS (Nocedal 1980), with the inverse
information as the first guess. Each takes two passes over the rows.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from leanfit.core.arrays import Floats
from leanfit.core.block import Block
from leanfit.core.joint import Sample
from leanfit.core.likelihood import Likelihood
from leanfit.core.problem import Problem
from leanfit.core.rows import Rows
from leanfit.core.runtime import checkpoint
from leanfit.core.tolerances import CONVERGED, DEVIANCE_ERROR, TINY
from leanfit.fitting.basis import linear_predictor, orthogonal_basis
from leanfit.fitting.fit import Fit
from leanfit.fitting.irls import cold_start, response_facts, warn_unconverged, weighted_gram
from leanfit.fitting.joint.model import JointModel
from leanfit.fitting.joint.newton import Expansion, model_at, null_position
from leanfit.fitting.within import Information, Within
from leanfit.fitting.within_glm import start_within

_MOST_STEPS = 500
# Of a step, to try in turn.
_SHARES = np.array([0.5**halvings for halvings in range(30)])
# The earlier steps from which the curvature is corrected.
_MEMORY = 20
# A central difference over this much of the linear predictor keeps ten digits.
_NUDGE = 1e-5
_NUDGES = np.array([[-_NUDGE], [_NUDGE]])


class _Point(NamedTuple):
    position: Floats
    objective: float
    score: Floats  # half its negative gradient
    solve: Callable[[Floats], Floats]  # multiplies by the inverse information


def finite_fit(problem: Problem, fit: Fit) -> Fit:
    """The fit itself, or Firth's estimates if it diverges. The deviance stays the limiting one."""
    if not fit.diverges:
        return fit
    if problem.family.joint:
        return _finite_joint_fit(JointModel(problem, fit.columns), fit)
    facts = response_facts(problem)
    family, columns = problem.family, fit.columns
    # The objective can have several minima, so the start does not depend on how the fit was found.
    if within := Within.of(problem, columns):
        start, model = start_within(family, within, facts.mean), within.model
        point_at = partial(_point_within, family, within)
    else:
        columns, basis, _ = orthogonal_basis(problem, columns, facts.weight)
        start, model = cold_start(family, basis, facts.mean), basis.model
        point_at = partial(_point_at, family, basis.rows)
    # In the orthogonal basis, a step's length is the root mean square of its effect on `eta`.
    position, converged = _minimise(family, point_at, start, np.inf if within else 1.0)
    if not converged:
        warn_unconverged(problem, columns)
    coef, intercept = model(position)
    return fit._replace(columns=columns, coef=coef, intercept=intercept)


def _finite_joint_fit(model: JointModel, fit: Fit) -> Fit:
    """With the observed information in the penalty."""
    sample, family = model.sample.for_firth(), model.problem.family
    start, point_at = null_position(sample, len(model.z)), partial(_joint_point, sample, model.z)
    position, converged = _minimise(family, point_at, start, family.predictors)
    if not converged:
        warn_unconverged(model.problem, fit.columns)
    intercept, coef = model_at(sample, position, model.center, model.scale)
    return fit._replace(coef=coef, intercept=intercept)


def _minimise(
    family: Likelihood,
    point_at: Callable[[Floats, float], _Point | None],
    start: Floats,
    longest: float,
) -> tuple[Floats, bool]:
    point = point_at(start, np.inf)
    steps: list[Floats] = []
    falls: list[Floats] = []
    if point is None:
        return start, False
    for _ in range(_MOST_STEPS):
        step = _direction(point, steps[-_MEMORY:], falls[-_MEMORY:])
        promised = float(step @ point.score)
        # With no last step to square the error, go well past where IRLS would end.
        if promised <= 1e-3 * CONVERGED * family.deviance_unit:
            return point.position + step, True
        # The objective is not convex, and a long step can leave the start's basin for a poor one.
        for share in _SHARES * min(1.0, longest / np.linalg.norm(step)):
            cutoff = point.objective - share * promised / 10 + DEVIANCE_ERROR * abs(point.objective)
            if moved := point_at(point.position + share * step, cutoff):
                break
        else:
            break
        if step @ (fall := point.score - moved.score) > 0:
            steps.append(share * step)
            falls.append(fall)
        point = moved
    # Rounding in the determinant may hide a gain that is far below any standard error.
    return point.position, promised <= 1e3 * CONVERGED * (family.dispersion or 1.0)


def _direction(point: _Point, steps: list[Floats], falls: list[Floats]) -> Floats:
    """From earlier steps and the score's fall along each, in compact form (Byrd et al. 1994)."""
    if not steps:
        return point.solve(point.score)
    s, y = np.array(steps), np.array(falls)
    products = s @ y.T
    shares = lapack.dtrtrs(products, s @ point.score)[0]
    direction = point.solve(point.score - shares @ y)
    lacking = products.diagonal() * shares - y @ direction
    return direction + lapack.dtrtrs(products, lacking, trans=1)[0] @ s


def _point_at(family: Likelihood, rows: Rows, position: Floats, cutoff: float) -> _Point | None:
    """None if the objective there is above the cutoff."""
    checkpoint()
    parts = rows.map(partial(_deviance_and_information, family, position))
    deviance, information = map(sum, zip(*parts, strict=True))
    factor, failed = lapack.dpotrf(information, lower=True)
    if failed:
        return None
    objective = deviance - 2 * family.deviance_unit * np.log(factor.diagonal()).sum()
    if not objective <= cutoff:
        return None
    root = lapack.dtrtri(factor, lower=True)[0]
    score = reduce(np.add, rows.map(partial(_modified_score, family, position, root)))
    return _Point(position, objective, score, lambda vector: root @ vector @ root)


def _point_within(
    family: Likelihood, within: Within, position: Floats, cutoff: float
) -> _Point | None:
    """The same with a factor of many levels."""
    eta, y, weights = within.predictor(position), within.block.y, within.block.weights_or_ones
    information = Information(within, weights * np.maximum(family.information(eta), TINY))
    objective = float(weights @ family.unit_deviance(y, eta))
    objective -= family.deviance_unit * information.log_determinant
    if not objective <= cutoff:
        return None
    score = within.products(weights * _row_scores(family, y, eta, information.variances()))
    return _Point(position, objective, score, information.solve)


def _joint_point(sample: Sample, z: Floats, position: Floats, cutoff: float) -> _Point | None:
    """Third derivatives are symmetric, so the determinant's gradient is a sum of the score's
    second derivatives along directions that whiten the information."""
    point = Expansion(sample, z, position)
    if not point.deviance < np.inf or (root := point.root) is None:
        return None
    if not (objective := point.deviance + 2 * np.log(root.diagonal()).sum()) <= cutoff:
        return None
    score = point.score - sample.bend(z, position, root) / 2
    return _Point(position, objective, score, lambda vector: root @ vector @ root)


def _deviance_and_information(
    family: Likelihood, position: Floats, block: Block
) -> tuple[float, Floats]:
    eta, weights = linear_predictor(block, position), block.weights_or_ones
    deviance = float(weights @ family.unit_deviance(block.y, eta))
    return deviance, weighted_gram(block.x, weights * family.information(eta))


def _modified_score(family: Likelihood, position: Floats, root: Floats, block: Block) -> Floats:
    eta, whitened = linear_predictor(block, position), root @ block.x.T
    variance = np.einsum("ji,ji->i", whitened, whitened)
    return (block.weights_or_ones * _row_scores(family, block.y, eta, variance)) @ block.x


def _row_scores(family: Likelihood, y: Floats, eta: Floats, variance: Floats) -> Floats:
    """Each row adds half the variance of its linear predictor times its information's slope."""
    slope = family.deviance_unit * information_slope(family, eta)
    return family.derivatives(y, eta).score + variance * slope / 2


def information_slope(family: Likelihood, eta: Floats) -> Floats:
    below, above = family.information(eta + _NUDGES)
    return (above - below) / (2 * _NUDGE)
