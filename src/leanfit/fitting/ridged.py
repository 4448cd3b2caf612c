"""A problem whose deviance includes a ridge term, so that subset searches minimise the sum.

The term is one more Gaussian row for each penalised column (Marquardt 1970). Those rows make the
columns independent, so a model's size counts them all, but for any that are constant.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.linalg import lapack

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.block import Block
from leanfit.core.lazy import lazy
from leanfit.core.moments import triangular
from leanfit.core.problem import Problem
from leanfit.core.rows import MemoryRows
from leanfit.core.tolerances import DEPENDENT, TINY
from leanfit.fitting.basis import OrthogonalBasis, orthogonal_basis
from leanfit.fitting.fit import Fit
from leanfit.fitting.irls import Irls, ResponseFacts, Sums, response_facts, warn_unconverged
from leanfit.fitting.least_squares import fit_of_factor
from leanfit.fitting.scaling import Scaling

# A row's curvature is raised to this share of the mean, which keeps its working response finite.
_LEAST_CURVATURE = 1e-9
# Less than this would not make dependent columns independent.
_LEAST_PENALTY = (10 * DEPENDENT) ** 2


@dataclass(frozen=True, eq=False, kw_only=True)
class RidgedProblem(Problem):
    """`ridge @ coef**2` is added to the deviance of `plain`.

    `gram` and `root` include the ridge's rows, and take p * p cells. Fits need neither.
    """

    plain: Problem
    ridge: Floats
    scaling: Scaling
    ridged: ClassVar[bool] = True

    @staticmethod
    def of(plain: Problem, scaling: Scaling, penalty: float) -> "RidgedProblem":
        """With the objective of `ridge` at this penalty, times twice the rows' weight."""
        ridge, penalty = np.zeros(plain.p), max(penalty, _LEAST_PENALTY)
        ridge[scaling.penalised] = (
            plain.weight * penalty / scaling.multiplier[scaling.penalised] ** 2
        )
        parts = plain.rows, plain.terms, plain.family, plain.intercept
        return RidgedProblem(*parts, plain=plain, ridge=ridge, scaling=scaling)

    @property
    def wide(self) -> bool:
        return False

    @lazy
    def center(self) -> Floats:
        return self.plain.center

    @lazy
    def gram(self) -> Floats:
        return self.plain.gram + np.diag(np.append(self.ridge, 0.0))

    @lazy
    def root(self) -> Floats:
        if self.cholesky is not None:
            return self.cholesky
        return triangular(self.with_ridge_rows(self.plain.root, np.arange(self.p)))

    @lazy
    def norms(self) -> Floats:
        return np.sqrt(self.plain.norms**2 + np.append(self.ridge, 0.0))

    @lazy
    def facts(self) -> ResponseFacts:
        return response_facts(self.plain)

    @lazy
    def usable(self) -> Bools:
        """The penalised columns, and those of the others that do not depend on earlier ones."""
        usable = self.scaling.penalised.copy()
        if self.scaling.free.any():
            free = np.flatnonzero(self.scaling.free)
            usable[orthogonal_basis(self.plain, free, self.weight)[0]] = True
        return usable

    def with_ridge_rows(self, design: Floats, columns: Ints) -> Floats:
        """Stack them under a design that holds these columns and then the target."""
        height, width = design.shape
        stacked = np.zeros((height + len(columns), width), order="F")
        stacked[:height] = design
        np.fill_diagonal(stacked[height:], np.sqrt(self.ridge[columns]))
        return stacked

    def fit(self, columns: Ints, start: Fit | None = None) -> Fit:
        columns = columns[self.usable[columns]]
        if not self.family.quadratic:
            return self._fit_glm(columns, start)
        return fit_of_factor(self, columns, triangular(self.working_design(columns)))

    def working_design(self, columns: Ints, near: Fit | None = None) -> Floats:
        """These columns and a target, whose sum of squares is that of an IRLS step from `near`.

        For least squares it is the objective itself, and `near` is not needed.
        """
        if self.family.quadratic:
            return self.with_ridge_rows(self.plain.root[:, np.append(columns, self.p)], columns)
        assert near is not None
        block = self.rows.block
        linear = block.x[:, near.columns] @ near.coef + near.intercept
        eta = linear if block.offset is None else linear + block.offset
        score, curvature = self.family.derivatives(block.y, eta)
        curvature = np.maximum(curvature, _LEAST_CURVATURE * curvature.mean() + TINY)
        weights = block.weights_or_ones * curvature
        design = np.column_stack([block.x[:, columns], linear + score / curvature])
        if self.intercept:
            design -= weights @ design / weights.sum()
        return self.with_ridge_rows(design * np.sqrt(weights)[:, None], columns)

    def degrees_of_freedom(self, fit: Fit) -> float:
        """The trace of the hat matrix over the data's rows, the intercept aside."""
        columns = fit.columns[self.usable[fit.columns]]
        if not len(columns):
            return 0.0
        inverse = lapack.dtrtri(triangular(self.working_design(columns, fit)[:, :-1]))[0]
        return max(len(columns) - float(self.ridge[columns] @ np.square(inverse).sum(axis=1)), 0.0)

    def _fit_glm(self, columns: Ints, start: Fit | None) -> Fit:
        block, center = self.rows.block, self.scaling.mean[columns]
        width = len(columns) + self.intercept
        # Units in which no penalty makes the Hessian large.
        scale = (self.scaling.multiplier[columns] ** -2 + self.ridge[columns] / self.weight) ** -0.5
        x = np.ones((len(block), width), order="F")
        x[:, : len(columns)] = (block.x[:, columns] - center) * scale
        slopes, levels = (
            scale[:, None] * np.eye(len(columns), width),
            np.arange(width) == len(columns),
        )
        basis = OrthogonalBasis(MemoryRows(replace(block, x=x)), center, slopes, 1.0 * levels)
        irls = _RidgedIrls(self, basis, self.ridge[columns])
        if not width:
            return Fit(columns, np.empty(0), 0.0, irls.sums_at(np.empty(0)).deviance)
        if start is None or not irls.starts_at(
            self._position(start, columns, scale), start.deviance
        ):
            irls.start(levels * self._null_level(block))
        if (step := irls.converge()) is None:
            warn_unconverged(self, columns)
            step = np.zeros(width)
        objective = self.facts.cleaned(irls.sums.deviance - float(irls.sums.score @ step))
        return Fit(columns, *irls.basis.model(irls.position + step), objective)

    def _position(self, start: Fit, columns: Ints, scale: Floats) -> Floats:
        coef = np.zeros(self.p)
        coef[start.columns] = start.coef
        level = start.intercept + self.scaling.mean @ coef
        return np.append(coef[columns] / scale, [level] * self.intercept)

    def _null_level(self, block: Block) -> float:
        level = float(self.family.link(np.array([self.facts.mean]))[0])
        return level if block.offset is None else level - float(block.offset.mean())


class _RidgedIrls(Irls):
    def __init__(self, problem: RidgedProblem, basis: OrthogonalBasis, ridge: Floats) -> None:
        super().__init__(problem.family, basis, problem.facts.tolerance)
        self.root_ridge = np.sqrt(ridge)[:, None]

    def sums_at(self, position: Floats) -> Sums:
        sums, rows = super().sums_at(position), self.root_ridge * self.basis.slopes
        fitted = rows @ position
        return sums._replace(
            deviance=sums.deviance + float(fitted @ fitted),
            score=sums.score - fitted @ rows,
            hessian=sums.hessian + rows.T @ rows,
        )
