"""What one Hessian says about the models that differ from a fitted one by a group of columns."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.core.lazy import lazy
from leanfit.core.runtime import map_threads, slices
from leanfit.core.tolerances import DEVIANCE_ERROR, WEAK_PIVOT
from leanfit.fitting.batch import BATCH_CELLS, BatchFitter
from leanfit.fitting.fit import Fit
from leanfit.fitting.kernels.duality import bound_neighbours
from leanfit.fitting.kernels.newton import SETTLED

Groups = Sequence[Ints | range]


class Forecast(NamedTuple):
    """For each neighbour, a deviance that it cannot go below, and a guess to order them by."""

    lower: Floats
    estimate: Floats


class Neighbours:
    """Forecasts are Rao's score statistic for adding and Wald's for dropping.

    The bounds are those of kernels/duality.py. Where the Hessian is unsound, or the likelihood is
    not self-concordant, they are 0 for a larger model and the fit's deviance for a smaller one.
    """

    def __init__(self, fitter: BatchFitter, fit: Fit) -> None:
        self.fitter, self.fit = fitter, fit
        self.sound = False
        if fitter.compiled and fit.full is None:
            batch = fitter.expansion(fit)
            self.sound = batch.status[0] == SETTLED
        if self.sound:
            count = batch.width[0]
            self.columns = batch.columns[0, :count]
            self.z = fitter.data.z[self.columns]
            self.weights, self.shift = batch.weights[0], batch.shift[0]
            self.inverse, self.aliased = batch.inverse[0, :count, :count], batch.aliased[0]
            self.coef = (batch.coef + batch.step)[0, :count]
            self.minimum = (
                batch.deviance[0] - max(batch.separated_deviance[0], 0) - batch.decrement[0]
            )
            self.position = batch.coef[0, :count]

    @lazy
    def scores(self) -> Floats:
        data, family = self.fitter.data, self.fitter.problem.family
        score = family.derivatives(data.y, self.position @ self.z + data.offset).score
        return np.where(self.weights > 0, data.prior * score, 0.0)

    def without(self, dropped: Ints) -> Fit:
        """A start for the model without these columns."""
        if not self.sound or self.aliased.any() or self.fit.diverges:
            return self.fit
        coef = self.coef + np.nan_to_num(self._coefficient_moves(dropped[None])[0][0])
        return self.fitter.fit_at(self.columns, coef, self.fit.deviance)

    def adding(self, groups: Groups) -> Forecast:
        """Of the models with each group of further columns."""
        return self._forecast(groups, self._additions, 0.0)

    def dropping(self, groups: Groups) -> Forecast:
        """Of the models made of the fit's columns less each group."""
        return self._forecast(groups, self._removals, self.fit.deviance * (1 - DEVIANCE_ERROR))

    def _forecast(
        self,
        groups: Groups,
        moves_of: Callable[[Ints], tuple[Floats, Floats]],
        trivial: float,
    ) -> Forecast:
        lower, change = np.full(len(groups), -np.inf), np.zeros(len(groups))
        concordance = float(self.fitter.problem.family.self_concordance)

        def fill(job: tuple[Ints, Ints]) -> None:
            which, columns = job
            moves, forecast = moves_of(columns)
            bounds = np.empty(len(which))
            bound_neighbours(self.weights, self.shift, moves, forecast, concordance, bounds)
            lower[which], change[which] = self.minimum * (1 - DEVIANCE_ERROR) + bounds, forecast

        if self.sound and len(groups):
            map_threads(fill, by_width(groups, 4 * BATCH_CELLS // self.fitter.problem.n))
        return Forecast(np.fmax(lower, trivial), self.fit.deviance + np.nan_to_num(change))

    def _additions(self, columns: Ints) -> tuple[Floats, Floats]:
        """Each group's shift of the linear predictor and forecast change, NaN if it is unsound."""
        rest = self.fitter.data.z[columns.ravel()]
        squares = (np.square(rest) @ self.weights).reshape(columns.shape)
        rest -= (rest * self.weights) @ self.z.T @ self.inverse @ self.z
        score = (rest @ self.scores).reshape(columns.shape)
        rest = rest.reshape(*columns.shape, -1)
        coef = solved_each((rest * self.weights) @ rest.mT, score, squares)
        return np.einsum("gj,gji->gi", coef, rest), -(coef * score).sum(axis=1)

    def _removals(self, columns: Ints) -> tuple[Floats, Floats]:
        """The same for dropping."""
        moves, wald = self._coefficient_moves(columns)
        return moves @ self.z, wald

    def _coefficient_moves(self, columns: Ints) -> tuple[Floats, Floats]:
        """Of a group, only columns that no other can replace count."""
        places = np.full(self.fitter.problem.p + 1, -1)
        places[self.columns] = np.where(self.aliased[: len(self.z)], -1, np.arange(len(self.z)))
        at = places[columns]
        counts = at >= 0
        if not counts.any():
            return np.zeros((len(at), len(self.z))), np.zeros(len(at))
        pairs = counts[:, :, None] & counts[:, None, :]
        blocks = np.where(pairs, self.inverse[at[:, :, None], at[:, None, :]], np.eye(at.shape[1]))
        return wald_moves(blocks, self.inverse[at], self.coef[at] * counts)


def wald_moves(blocks: Floats, rows: Floats, coef: Floats) -> tuple[Floats, Floats]:
    """The move that sets each group's coefficients to 0, and its Wald statistic.

    `rows` are each group's rows of the inverse Hessian, and `blocks` their own columns of those.
    """
    multipliers = solved_each(blocks, coef, np.einsum("gjj->gj", blocks))
    return -np.einsum("gj,gjk->gk", multipliers, rows), np.vecdot(multipliers, coef)


def by_width(groups: Groups, most: int) -> list[tuple[Ints, Ints]]:
    """Runs of equally wide groups, of about `most` columns: their positions and their columns."""
    widths = np.fromiter(map(len, groups), np.int64, len(groups))
    jobs = []
    for width in np.unique(widths[widths > 0]):
        which = np.flatnonzero(widths == width)
        columns = np.array([groups[group] for group in which.tolist()])
        cuts = slices(len(which), -(-columns.size // max(most, 8)))
        jobs += [(which[cut], columns[cut]) for cut in cuts]
    return jobs


def solved_each(matrices: Floats, vectors: Floats, squares: Floats) -> Floats:
    """Solve each symmetric system, giving NaN for one that is nearly singular beside `squares`."""
    least = 10 * WEAK_PIVOT  # it inherits the inverse's error
    if vectors.shape[1] == 1:
        return vectors / np.where(matrices[:, 0] > least * np.abs(squares), matrices[:, 0], np.nan)
    scale = 1 / np.sqrt(np.where(squares > 0, squares, 1.0))
    scaled = matrices * scale[:, :, None] * scale[:, None, :]
    weak = np.linalg.eigvalsh(scaled)[:, 0] < least
    scaled[weak] = np.eye(vectors.shape[1])
    solutions = np.linalg.solve(scaled, (vectors * scale)[:, :, None])[:, :, 0] * scale
    solutions[weak] = np.nan
    return solutions
