"""Many models of one joint likelihood, and what one says about its neighbours.

These answer the same questions as batch.py and neighbours.py do for the other families.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import lapack

from leanfit.core.arrays import Floats, Ints
from leanfit.core.lazy import lazy
from leanfit.core.problem import Problem
from leanfit.core.tolerances import DEVIANCE_ERROR
from leanfit.fitting.batch import Margins
from leanfit.fitting.fit import Fit
from leanfit.fitting.joint.model import JointModel, sample_of
from leanfit.fitting.joint.newton import (
    Expansion,
    fit_at,
    inflation,
    model_at,
    null_position,
    tolerance_of,
)
from leanfit.fitting.neighbours import Forecast, Groups, by_width, solved_each, wald_moves
from leanfit.fitting.variances import means_and_variances

# Further columns whose Hessian is found together with a model's own.
_AT_ONCE = 32
# The latest fits keep their expansions, since a search asks next about their neighbours.
_REMEMBERED = 8
# A quicker step, in nominal seconds, is mostly Python, so that threads would wait for each other.
_THREAD_SECONDS = 3e-3
# Under this, the cost of a batch itself is worth spreading over more models.
_BRIEF_SECONDS = 4e-4


class JointFitter(Margins):
    """Holds a standardised copy of the design. Threads may share it."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.sample = problem, sample_of(problem)
        self.tolerance = tolerance_of(self.sample)
        self.center, variance = means_and_variances(problem)
        self.scale = (variance > 0) / np.sqrt(variance + (variance == 0))
        self.z = np.ascontiguousarray(problem.rows.block.x.T.take(self.sample.order, axis=1))
        self.z -= self.center[:, None]
        self.z *= self.scale[:, None]
        self.null = Expansion(self.sample, self.z[:0], self.sample.null_intercepts)
        self._intercepts = np.arange(len(self.sample.null_intercepts))
        self._latest: dict[bytes, Expansion] = {}

    def fits(
        self, models: Sequence[Ints], starts: Sequence[Fit | None], cutoffs: Floats | None = None
    ) -> list[Fit | None]:
        """The fit of each list of columns, or None once it is proven to exceed its cutoff."""
        fits: list[Fit | None] = []
        for k, (columns, start) in enumerate(zip(models, starts, strict=True)):
            cutoff = np.inf if cutoffs is None else cutoffs[k]
            point = self.settled(columns, self.position(start), self.tolerance, cutoff)
            fits.append(None if point.lower > cutoff else self.fit_of(columns, point))
        return fits

    def settled(self, columns: Ints, start: Floats, tolerance: float, cutoff: float) -> Expansion:
        """`start` is a position for all the columns."""
        sample, z = self.sample, self.z[columns]
        point = Expansion(sample, z, start[self.parameters(columns)])
        if not (point.deviance <= self.null.deviance and point.sound):
            point = Expansion(sample, z, null_position(sample, len(z)))
        return point.converged(tolerance, cutoff) if point.sound else point

    def fit_of(self, columns: Ints, point: Expansion) -> Fit:
        """Finish the fit, with care if its columns are dependent or nearly so."""
        # Steps begin only from a sound Hessian, which shows that the columns are independent.
        begun = point.sound or point.position[len(point.intercepts) :].any()
        if begun:
            point = point.converged(self.tolerance)
        if point.decrement > self.tolerance or not (point.sound or (begun and point.diverges)):
            return JointModel(self.problem, columns).fit()
        self._latest[columns.tobytes()] = point
        for old in list(self._latest)[:-_REMEMBERED]:
            self._latest.pop(old, None)
        return fit_at(point, columns, self.center[columns], self.scale[columns])

    def parameters(self, columns: Ints) -> Ints:
        """Where a model of these columns lies in a position for all of them."""
        return np.concatenate([self._intercepts, self.sample.places(columns)])

    def position(self, fit: Fit | None) -> Floats:
        """A fit's position for all the columns; without a fit, a cold start."""
        if fit is None or fit.diverges:
            return null_position(self.sample, self.problem.p)
        level = fit.intercept + self.center[fit.columns] @ fit.coef
        intercepts, own = self.sample.as_position(level, fit.coef)
        slopes = np.zeros((self.problem.p, self.sample.predictors))
        slopes[fit.columns] = own / self.scale[fit.columns, None]
        return np.append(intercepts, slopes)

    def neighbours(self, fit: Fit) -> "JointNeighbours":
        point = self._latest.get(fit.columns.tobytes())
        if point is None:
            point = self.settled(fit.columns, self.position(fit), 1e3 * self.tolerance, np.inf)
        return JointNeighbours(self, fit.columns, point, fit.deviance * (1 - DEVIANCE_ERROR))

    def seconds(self, width: Any) -> Any:
        """The nominal cost of one Newton step for so many columns."""
        m = self.sample.predictors
        return 1.5e-4 + self.problem.n * m * (3e-8 + width * (3e-9 + 4e-11 * m * width))

    def is_thread_worthy(self, models: int, width: int) -> bool:
        return bool(self.seconds(width) > _THREAD_SECONDS)

    def capacity(self, width: int) -> int:
        """How many models make a thread's share."""
        return 4 if self.seconds(width) > _BRIEF_SECONDS else 16


class JointNeighbours:
    """Forecasts are Rao's statistic for adding and Wald's for dropping. Bounds are newton.py's."""

    def __init__(self, fitter: JointFitter, columns: Ints, point: Expansion, lower: float) -> None:
        """`lower` bounds the deviance of the model of these ascending columns."""
        self.fitter, self.sample, self.columns = fitter, fitter.sample, columns
        self.point, self.lower, self.z = point, lower, point.z
        self.minimum = point.deviance - point.decrement
        root = point.root if point.sound else None
        self.inverse: Any = None if root is None else root.T @ root

    def adding(self, groups: Groups) -> Forecast:
        """Of the models with each group of further columns."""
        lower, change = np.zeros((2, len(groups)))
        if self.inverse is not None:
            rows = self.sample.scores(self.point.intercepts[None], self.point.eta[None], False)
            scores = self.sample.gradients(self.fitter.z, rows)[0]
            for which, columns in by_width(groups, max(_AT_ONCE, len(self.z))):
                gain, reach = self._additions(columns, scores[self.sample.places(columns)])
                excess = inflation(reach) * (gain + self.point.decrement + 1e-300)
                lower[which] = self.minimum * (1 - DEVIANCE_ERROR) - gain - excess
                change[which] = np.nan_to_num(gain)
        return Forecast(np.fmax(lower, 0.0), self.minimum - change)

    def dropping(self, groups: Groups) -> Forecast:
        """Of the models made of the columns less each group."""
        lower, change, point = np.zeros(len(groups)), np.zeros(len(groups)), self.point
        if self.inverse is not None:
            for which, columns in by_width(groups, 4 * _AT_ONCE):
                wald, moves = self._removals(columns)
                reach = point.reaches(moves, self.z)
                # Any share of a move satisfies the smaller model's score equations.
                share = np.minimum(max(1 - point.reach, 0) / (reach + 1e-9), 1 / (1 + 0.6 * reach))
                length = np.sqrt(max(point.decrement, 0)) + share * np.sqrt(np.abs(wald))
                excess = inflation(point.reach + share * reach) * (length**2 + 1e-300)
                rise = share * (2 - share) * wald - excess
                lower[which] = self.minimum * (1 - DEVIANCE_ERROR) + rise
                change[which] = np.where(np.isnan(wald), 0, wald)
        return Forecast(np.fmax(lower, self.lower), self.minimum + change)

    def start_without(self, dropped: Ints) -> Floats:
        """The forecast position, for all columns, of the model without these."""
        start = self.fitter.position(None)
        if self.inverse is not None and len(dropped):
            at = self.sample.places(self.columns.searchsorted(dropped))
            rows, position = self.inverse[at], self.point.position + self.point.step
            _, multipliers, failed = lapack.dposv(rows[:, at], position[at])
            start[self._parameters] = position if failed else position - multipliers @ rows
        return start

    def without(self, dropped: Ints) -> Fit:
        """The same as a fit."""
        fitter = self.fitter
        level, coef = model_at(
            self.sample, self.start_without(dropped), fitter.center, fitter.scale
        )
        return Fit(self.columns, coef[self.columns], level, self.minimum)

    @lazy
    def _parameters(self) -> Ints:
        return self.fitter.parameters(self.columns)

    def _removals(self, columns: Ints) -> tuple[Floats, Floats]:
        """Each group's Wald statistic, and the move that sets its slopes to 0. NaN if unsound."""
        at = self.sample.places(np.searchsorted(self.columns, columns))
        blocks, position = self.inverse[at[:, :, None], at[:, None, :]], self.point.position
        moves, wald = wald_moves(blocks, self.inverse[at], (position + self.point.step)[at])
        return wald, moves

    def _additions(self, columns: Ints, scores: Floats) -> tuple[Floats, Floats]:
        """Each group's score statistic, and the reach of the step that takes it in."""
        sample, point, own = self.sample, self.point, len(self.point.position)
        z = self.fitter.z[np.append(self.columns, columns)]
        hessian = sample.hessian(point.intercepts, point.eta, z)
        at = np.arange(own, len(hessian)).reshape(scores.shape)
        blocks, cross = hessian[at[:, :, None], at[:, None, :]], hessian[at, :own]
        leaning, scores = cross @ self.inverse, scores - cross @ point.step
        squares = np.maximum(np.einsum("gjj->gj", blocks), 1e-4 * sample.weights.mean())
        slopes = solved_each(blocks - leaning @ cross.mT, scores, squares)
        moves = np.zeros((len(at), len(hessian)))
        moves[:, :own] = point.step - np.einsum("gj,gjk->gk", slopes, leaning)
        np.put_along_axis(moves, at, slopes, axis=1)
        return np.vecdot(slopes, scores), point.reaches(moves, z)
