"""One generalised linear model, at any conditioning and any height.

The deviance is minimised by iteratively reweighted least squares, or IRLS (Nelder and Wedderburn
1972, "Generalized linear models"), with step halving. That is Newton's method where the
likelihood's curvature is exact, and else Fisher scoring. Each step is one pass over the rows.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from leanfit.core.arrays import Floats, Ints
from leanfit.core.block import Block
from leanfit.core.coded_rows import MANY_LEVELS
from leanfit.core.errors import LeanfitWarning, listing
from leanfit.core.likelihood import Likelihood
from leanfit.core.problem import Problem
from leanfit.core.runtime import checkpoint
from leanfit.core.tolerances import CONVERGED, LEAST_CURVATURE
from leanfit.fitting.basis import OrthogonalBasis, linear_predictor, orthogonal_basis
from leanfit.fitting.fit import Fit
from leanfit.fitting.least_squares import independent_columns
from leanfit.fitting.newton import LONG_STEP, MOST_STEPS, Newton, least_deviance, near_responses
from leanfit.fitting.separation import find_separation, separated_rows
from leanfit.fitting.within import Within
from leanfit.fitting.within_glm import fit_within

# The basis is renewed when the pivots of the Hessian's factor differ by more than this.
_PIVOT_RATIO = 1e-4


class ResponseFacts(NamedTuple):
    weight: float
    mean: float  # strictly inside the family's range
    tolerance: float  # a step that promises less deviance than this is the last

    def cleaned(self, deviance: float) -> float:
        """Zero for a deviance too small to resolve, so that all perfect fits tie."""
        return float(deviance) if deviance > self.tolerance else 0.0


class Sums(NamedTuple):
    """The deviance at a position, with half its negative gradient and half its Hessian."""

    deviance: float
    score: Floats
    hessian: Floats
    separated_rows: int


def fit_glm(problem: Problem, columns: Ints, start: Fit | None = None) -> Fit:
    """Fit these columns. `start`, a fit of a similar model, only saves time."""
    if problem.absorbs(columns):
        return _fit_for_stand_in(problem, columns)
    facts = response_facts(problem)
    if problem.rows.coded and len(columns) >= MANY_LEVELS:
        sound = independent_columns(problem, columns)
        within = Within.of(problem, sound)
        if within and (
            fit := fit_within(problem.family, within, sound, facts.mean, facts.tolerance)
        ):
            return fit._replace(deviance=facts.cleaned(fit.deviance))
    columns, basis, triangle = orthogonal_basis(problem, columns, facts.weight)
    irls = Irls(problem.family, basis, facts.tolerance)
    if not len(basis.levels):
        return Fit(columns, np.empty(0), 0.0, irls.sums_at(np.empty(0)).deviance)
    warm = (
        start is not None
        and start.full is None
        and irls.starts_at(_position_of(problem, start, columns, basis, triangle), start.deviance)
    )
    if not warm:
        irls.start(cold_start(problem.family, basis, facts.mean))
    last_step = irls.converge()
    if last_step is None:
        if warm:
            return fit_glm(problem, columns)
        warn_unconverged(problem, columns)
        last_step = np.zeros_like(irls.position)
    if irls.sums.separated_rows:
        coef, intercept = irls.basis.model(irls.position)
        if separation := find_separation(problem, Fit(columns, coef, intercept, np.nan)):
            limit = least_deviance(irls.sums.deviance, float(irls.sums.score @ last_step), True)
            limit = limit if facts.cleaned(separation.deviance) else 0.0
            return Fit(columns, coef, intercept, limit, tuple(separation.columns.tolist()), True)
    if not problem.family.exact_curvature:
        last_step = irls.polish(last_step)
    deviance = facts.cleaned(irls.sums.deviance - float(irls.sums.score @ last_step))
    return Fit(columns, *irls.basis.model(irls.position + last_step), deviance)


def _fit_for_stand_in(problem: Problem, columns: Ints) -> Fit:
    """Level means stand in for a factor only under fixed weights, so the factor is fitted."""
    assert problem.stand_in is not None
    full = fit_glm(problem.full, problem.stand_in.full_columns(np.sort(columns)))
    columns = independent_columns(problem, np.sort(columns))
    return Fit(columns, np.zeros(len(columns)), 0.0, full.deviance, (), full.diverges, full)


def cold_start(family: Likelihood, basis: OrthogonalBasis, mean_response: float) -> Floats:
    """Regress shrunken responses on the columns, which is a sound start with any offset."""
    sums = _total(basis, partial(_sums_near_responses, family, mean_response))
    step = _solved(sums)
    return np.linalg.lstsq(sums.hessian, sums.score)[0].astype(float) if step is None else step


def warn_unconverged(problem: Problem, columns: Ints) -> None:
    names = listing(problem.terms.column_names[column] for column in columns)
    warnings.warn(f"The fit of {names} did not converge.", LeanfitWarning, stacklevel=3)


class Irls(Newton[Sums]):
    """Positions are in a basis, which turns where the Hessian is ill conditioned."""

    def __init__(self, family: Likelihood, basis: OrthogonalBasis, tolerance: float) -> None:
        self.family, self.basis, self.tolerance = family, basis, tolerance
        # Back to the first basis, in which a length is the linear predictor's root mean square.
        self.unturn = np.eye(len(basis.levels))

    def sums_at(self, position: Floats) -> Sums:
        return _total(self.basis, partial(_sums_at, self.family, position))

    def starts_at(self, position: Floats, expected: float) -> bool:
        """Start here if the deviance is as expected, or if a modest full step lowers it."""
        self.start(position)
        if self.sums.deviance <= expected + 1e6 * self.tolerance:
            return True
        step = _solved(self.sums)
        return step is not None and float(step @ step) <= 4 * len(step) and self._moves(step)

    def polish(self, step: Floats) -> Floats:
        """Take Fisher scoring on to the accuracy that the last step gives Newton's method."""
        for _ in range(MOST_STEPS):
            promised = self.sums.score @ step
            if promised <= self.tolerance * CONVERGED:
                break
            # The deviance can no longer judge a step, so a secant on the slope scales it.
            fall = promised - self.sums_at(self.position + step).score @ step
            if not fall > promised / MOST_STEPS:
                break
            self.start(self.position + step * (promised / fall))
            step = self._step()
        return step

    def _step(self) -> Floats:
        # Separation flattens some directions. Stretching them keeps their curvature accurate.
        while (step := _solved(self.sums)) is None:
            values, vectors = np.linalg.eigh(self.sums.hessian)
            stretch = np.maximum(values / values[-1], _PIVOT_RATIO**3) ** -0.5
            self.basis = self.basis.turned(vectors * stretch)
            self.position = self.position @ vectors / stretch
            self.unturn = self.unturn @ vectors * stretch
            self.sums = self.sums_at(self.position)
        return step

    def _longest(self, step: Floats) -> float:
        here, length = np.linalg.norm([self.position, step] @ self.unturn.T, axis=1)
        return float((LONG_STEP + here) / length)


def _total(basis: OrthogonalBasis, function: Callable[[Block], Sums]) -> Sums:
    checkpoint()
    return Sums._make(map(sum, zip(*basis.rows.map(function), strict=True)))


def _solved(sums: Sums) -> Floats | None:
    """Newton's step, or None if the Hessian is too ill conditioned to give it."""
    factor, step, failed = lapack.dposv(sums.hessian, sums.score)
    smallest = _PIVOT_RATIO * np.sqrt(sums.hessian.diagonal().max())
    return None if failed or factor.diagonal().min() < smallest else step


def _sums_at(family: Likelihood, position: Floats, block: Block) -> Sums:
    eta = linear_predictor(block, position)
    weights, unit_deviance = block.weights_or_ones, family.unit_deviance(block.y, eta)
    score, curvature = family.derivatives(block.y, eta)
    return Sums(
        float(weights @ unit_deviance),
        (weights * score) @ block.x,
        weighted_gram(block.x, weights * np.maximum(curvature, LEAST_CURVATURE)),
        int(np.count_nonzero(separated_rows(family, block.y, unit_deviance))),
    )


def _sums_near_responses(family: Likelihood, mean_response: float, block: Block) -> Sums:
    weights, weighted = near_responses(family, mean_response, block)
    return Sums(np.nan, weighted @ block.x, weighted_gram(block.x, weights), 0)


def weighted_gram(x: Floats, weights: Floats) -> Floats:
    scaled = x.T * np.sqrt(weights)
    return scaled @ scaled.T


def response_facts(problem: Problem) -> ResponseFacts:
    parts = np.array(list(problem.rows.response.map(_response_sums)))
    weight, total = parts[:, :2].sum(axis=0)
    mean = np.array([total / weight])
    if problem.family.on_edge(mean)[0]:
        mean = problem.family.mean(np.zeros(1))
    light_row = max(parts[:, 2].min(), 1e-8 * weight / problem.n)
    return ResponseFacts(
        weight, float(mean[0]), CONVERGED * light_row * problem.family.deviance_unit
    )


def _response_sums(block: Block) -> tuple[float, float, float]:
    weights = block.weights_or_ones
    return weights.sum(), (weights * block.y).sum(), weights.min(initial=np.inf)


def _position_of(
    problem: Problem, start: Fit, columns: Ints, basis: OrthogonalBasis, triangle: Floats
) -> Floats:
    """The start's coordinates, with the columns that it loses held at their means."""
    coef = np.zeros(problem.p)
    coef[start.columns] = start.coef
    position = triangle @ coef[columns]
    if not problem.intercept:
        return position
    level = start.intercept + basis.center @ coef[columns]
    coef[columns] = 0
    if len(lost := np.flatnonzero(coef)):
        level += problem.rows.with_columns(lost).moments.mean[:-1] @ coef[lost]
    return np.append(position, level)
