"""One model of a joint likelihood, at any conditioning: its fit and its covariance."""

import numpy as np
from scipy.linalg import lapack

from leanfit.core.arrays import Floats, Ints
from leanfit.core.joint import JointLikelihood, Sample
from leanfit.core.problem import Problem
from leanfit.core.tolerances import PROVEN, WEAK_PIVOT
from leanfit.fitting.basis import orthogonal_basis
from leanfit.fitting.fit import Fit
from leanfit.fitting.irls import warn_unconverged
from leanfit.fitting.joint.newton import (
    Expansion,
    fit_at,
    model_at,
    null_position,
    tolerance_of,
)


def sample_of(problem: Problem, symmetric: bool = False) -> Sample:
    assert isinstance(problem.family, JointLikelihood)
    return problem.family.sample(problem.rows.response.block, symmetric)


class JointModel:
    """The independent `columns`, and orthonormal combinations `z` of them: `(x - center) @ scale`.

    A column that the likelihood ignores, such as one that is constant within strata, is left out
    of the combinations. It keeps a coefficient of 0, and has no standard error.
    """

    center: Floats
    scale: Floats

    def __init__(self, problem: Problem, columns: Ints) -> None:
        self.problem, self.sample = problem, sample_of(problem)
        self.columns = self._use(columns)
        self.used = np.ones(len(self.columns), dtype=bool)
        while problem.family.partial and (flat := self._first_flat()) is not None:
            self.used[np.flatnonzero(self.used)[flat]] = False
            self._use(self.columns[self.used])
        selector = np.eye(len(self.columns))[:, self.used]
        self.center, self.scale = selector @ self.center, selector @ self.scale

    def fit(self) -> Fit:
        sample, z = self.sample, self.z
        point = Expansion(sample, z, null_position(sample, len(z))).converged(tolerance_of(sample))
        if not point.diverges and point.decrement > PROVEN * point.deviance + tolerance_of(sample):
            warn_unconverged(self.problem, self.columns)
        return fit_at(point, self.columns, self.center, self.scale)

    def covariance(self, fit: Fit, robust: bool) -> Floats:
        """Of the family's `parameters`: the inverse information, or the plain sandwich."""
        position = self._position(fit)
        if (root := self._root(position)) is None:
            root = np.full((len(position),) * 2, np.nan)
        family, groups = self.problem.family, self.problem.rows.response.block.groups
        mapped = (model_at(self.sample, row, self.center, self.scale) for row in root)
        jacobian = np.array([family.parameters(*model) for model in mapped])
        covariance = jacobian.T @ jacobian
        if robust:
            units = self.influences(fit)
            if groups is not None:
                units = np.array([np.bincount(groups, row) for row in units])
            classical, covariance = covariance.diagonal(), jacobian.T @ (units @ units.T) @ jacobian
            if fit.diverges:  # separated rows all agree, so their residuals understate the error
                covariance += np.diag(np.maximum(classical - covariance.diagonal(), 0))
        unknown = self.sample.places(np.flatnonzero(~self.used))
        covariance[unknown, unknown] = np.nan
        return covariance

    def influences(self, fit: Fit) -> Floats:
        """How far leaving out each row would move the position, to first order and whitened."""
        position, sample = self._position(fit), self.sample
        influences = np.full((len(position), self.problem.n), np.nan)
        if (root := self._root(position)) is not None:
            intercepts, eta = sample.predict(self.z, position[None])
            influences[:, sample.order] = root @ sample.score_residuals(
                intercepts[0], eta[0], self.z
            )
        return influences

    def _use(self, columns: Ints) -> Ints:
        columns, basis, _ = orthogonal_basis(self.problem, columns, self.problem.weight)
        self.center, self.scale = basis.center, basis.slopes[:, :-1]
        self.z = basis.rows.block.x.T[:-1].take(self.sample.order, axis=1)
        return columns

    def _first_flat(self) -> int | None:
        """What has no curvature at one position has none at any."""
        if not len(self.z):
            return None
        hessian = self.sample.hessian(np.empty(0), np.zeros((1, self.problem.n)), self.z)
        factor, failed = lapack.dpotrf(hessian)
        weak = factor.diagonal() ** 2 < WEAK_PIVOT * self.problem.weight / self.problem.n
        if failed:
            weak[failed - 1] = True
        return int(weak.argmax()) if weak.any() else None

    def _position(self, fit: Fit) -> Floats:
        intercepts, slopes = self.sample.as_position(
            fit.intercept + self.center @ fit.coef, fit.coef
        )
        return np.append(intercepts, np.linalg.solve(self.scale[self.used], slopes[self.used]))

    def _root(self, position: Floats) -> Floats | None:
        return Expansion(self.sample, self.z, position).root
