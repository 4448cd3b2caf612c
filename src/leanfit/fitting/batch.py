"""Many generalised linear models of one problem, fitted together.

Compiled IRLS steps settle the ordinary ones. Any that is separated or ill conditioned, or that
converges only linearly, is finished by `fit_glm`, so the answers are always that function's.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.core.block import Block
from leanfit.core.problem import Problem
from leanfit.core.runtime import checkpoint, map_threads, slices, thread_count
from leanfit.core.tolerances import DEVIANCE_ERROR, PROVEN, SEPARATED
from leanfit.fitting.fit import Fit
from leanfit.fitting.irls import fit_glm, response_facts
from leanfit.fitting.kernels.newton import (
    ABOVE,
    OPEN,
    SETTLED,
    Batch,
    Observations,
    iterate,
    predict,
)

_MOST_STEPS = 30
# Steps that take longer than this, in nominal seconds, are shared among threads.
THREAD_SECONDS = 3e-4
# The numbers in each of a batch's arrays: enough to hide Python's overhead, within the cache.
BATCH_CELLS = 1 << 15


class Margins:
    """Of a fitter whose fits end within `tolerance`."""

    tolerance: float

    def raised(self, deviance: Floats) -> Floats:
        """These deviances plus what rounding, or a row that is all but separated, could hide."""
        return deviance * (1 + DEVIANCE_ERROR) + 1e3 * self.tolerance

    def lowered(self, deviance: Floats) -> Floats:
        return np.maximum(deviance * (1 - DEVIANCE_ERROR) - 1e3 * self.tolerance, 0.0)


class BatchFitter(Margins):
    """Holds a standardised copy of the design, if the rows are in memory. Threads may share it."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.compiled = problem.rows.in_memory
        if self.compiled:
            facts = response_facts(problem)
            self.tolerance = facts.tolerance
            block = problem.rows.block.dense()
            z, self.center, self.scale = _standardised(block, problem.intercept)
            self.data = _observations(problem, block, z, facts.mean, 1e8 * facts.tolerance)
            # The latest lone fit with its batch, since a walk asks next about its neighbours.
            self.latest: tuple[Fit | None, Batch] | None = None
            self.evaluate = problem.family.evaluator(block)

    def fits(
        self,
        models: Sequence[Ints],
        starts: Sequence[Fit | None],
        cutoffs: Floats | None = None,
    ) -> list[Fit | None]:
        """The fit of each list of columns, or None once it is proven to exceed its cutoff."""
        if not self.compiled or any(map(self.problem.absorbs, models)):
            return [fit_glm(self.problem, *job) for job in zip(models, starts, strict=True)]
        starts = [None if start is None or start.full else start for start in starts]
        if not len(models):
            return []
        limits = np.full(len(models), np.inf) if cutoffs is None else cutoffs
        width = max(map(len, models)) + 1
        threads = thread_count() if self.is_thread_worthy(len(models), width) else 1
        rounds = -(-len(models) // (threads * self.capacity(width)))

        def fit_some(cut: slice) -> list[Fit | None]:
            batch = self.batch_of(models[cut], starts[cut])
            batch.cutoff[:] = limits[cut]
            self.settle(batch, self.tolerance)
            fits = [
                None if s == ABOVE else self.fit_of(batch, m) for m, s in enumerate(batch.status)
            ]
            if len(models) == 1:
                self.latest = fits[0], batch
            return fits

        # Models often come in order of size, so dealing them out evens the threads' work.
        count, fits = min(threads * rounds, len(models)), list[Fit | None]([None]) * len(models)
        cuts = [slice(first, None, count) for first in range(count)]
        for cut, part in zip(cuts, map_threads(fit_some, cuts), strict=True):
            fits[cut] = part
        return fits

    def seconds(self, width: Any) -> Any:
        """The nominal cost of one Newton step for so many columns."""
        return 3e-11 * (self.problem.n + 6 * width + 50) * (width * (width + 12) // 2 + 300)

    def is_thread_worthy(self, models: int, width: int) -> bool:
        return bool(models * self.seconds(width) > THREAD_SECONDS)

    @property
    def careful_seconds(self) -> float:
        """The nominal cost of a model that is handed to `fit_glm`."""
        return 1e-3 + 20 * self.seconds(min(self.problem.p, self.problem.n))

    def capacity(self, width: int) -> int:
        """How many models of so many columns make a batch."""
        return max(2, BATCH_CELLS // max(self.problem.n, width**2 // 4, 64))

    def batch_of(self, models: Sequence[Ints], starts: Sequence[Fit | None]) -> Batch:
        """These models, each with the constant first if there is one, ready for `settle`."""
        first = int(self.problem.intercept)
        count = np.array([first + len(model) for model in models])
        columns = np.full((len(models), max(count.max(), 1)), self.problem.p)
        coef = np.zeros(columns.shape)
        standardised = {id(start): start for start in starts}
        positions = {key: self.position(start) for key, start in standardised.items()}
        for m, (model, start) in enumerate(zip(models, starts, strict=True)):
            columns[m, first : count[m]] = model
            coef[m] = positions[id(start)][columns[m]]
        return self.batch(columns, count, coef)

    def position(self, fit: Fit | None) -> Floats:
        """A fit's coefficients for all the standardised columns; without a fit, a cold start."""
        position = np.zeros(self.problem.p + 1)
        if fit is None:
            position[-1] = self.data.null_intercept
        else:
            position[fit.columns] = fit.coef * self.scale[fit.columns]
            position[-1] = fit.intercept + fit.coef @ self.center[fit.columns]
        return position

    def batch(self, columns: Ints, count: Ints, coef: Floats) -> Batch:
        (models, width), n = columns.shape, self.problem.n
        return Batch(
            columns,
            count,
            coef,
            cutoff=np.full(models, np.inf),
            status=np.full(models, OPEN),
            deviance=np.full(models, np.inf),
            lower=np.zeros(models),
            weights=np.empty((models, n)),
            inverse=np.empty((models, width, width)),
            aliased=np.zeros((models, width), dtype=bool),
            step=np.zeros((models, width)),
            shift=np.empty((models, n)),
            decrement=np.full(models, np.inf),
            separated_deviance=np.zeros(models),
            scratch=np.empty(max(n, width)),
        )

    def settle(self, batch: Batch, tolerance: float, reach: float = 0.5) -> Ints:
        """Iterate on the open models, and count the steps of each. Slow ones stay open."""
        data = self.data
        if data.self_concordance == np.inf:
            tolerance = min(tolerance, self.tolerance)
        steps = np.zeros(len(batch.width), dtype=np.int64)
        for _ in range(_MOST_STEPS):
            active = np.flatnonzero(batch.status == OPEN)
            if not len(active):
                break
            checkpoint()
            eta = np.empty((len(active), self.problem.n))
            predict(data, batch, active, eta)
            iterate(data, batch, active, self.evaluate(eta), tolerance, reach)
            steps[active] += 1
        return steps

    def expansion(self, fit: Fit) -> Batch:
        """A batch of this one model, taken as far as it can be."""
        if (latest := self.latest) and latest[0] is fit and not latest[1].aliased.any():
            return latest[1]
        batch = self.batch_of([fit.columns], [fit])
        self.settle(batch, 1e3 * self.tolerance)
        return batch

    def fit_at(self, columns: Ints, position: Floats, deviance: float) -> Fit:
        """From a batch's columns and their coefficients."""
        first = int(self.problem.intercept)
        columns = columns[first:].copy()
        coef = position[first:] / self.scale[columns]
        intercept = float(position[0] - coef @ self.center[columns]) if first else 0.0
        return Fit(columns, coef, intercept, deviance)

    def fit_of(self, batch: Batch, m: int) -> Fit:
        """The fit of a model that `settle` has taken as far as it could."""
        first, count = int(self.problem.intercept), batch.width[m]
        settled = batch.status[m] == SETTLED
        position = batch.coef[m, :count] + (batch.step[m, :count] if settled else 0)
        fit = self.fit_at(batch.columns[m, :count], position, float(batch.deviance[m]))
        columns, coef = fit.columns, fit.coef
        exact = self.problem.family.exact_curvature
        if settled and exact and batch.separated_deviance[m] < 1e3 * self.tolerance:
            fit = fit._replace(deviance=fit.deviance - float(batch.decrement[m]))
            if not batch.aliased[m].any():
                return fit
            aside = batch.inverse[m].diagonal()[first:count] == 0
            if batch.separated_deviance[m] < 0 and not coef[aside].any():
                return fit._replace(columns=columns[~aside], coef=coef[~aside])
        return fit_glm(self.problem, columns, fit if fit.deviance < np.inf else None)


def _standardised(block: Block, centred: bool) -> tuple[Floats, Floats, Floats]:
    """The columns as rows with a last row of ones, and the centre and scale that were removed."""
    n, p = block.x.shape
    share = block.weights_or_ones / block.weights_or_ones.sum()
    z, center, scale = np.empty((p + 1, n)), np.zeros(p), np.ones(p)
    z[p] = 1.0

    def fill(cut: slice) -> None:
        part = z[cut]
        part[:] = block.x[:, cut].T
        if centred:
            # A value that occurs goes first, so that a constant column becomes exactly zero.
            origin = part[:, 0].copy()
            part -= origin[:, None]
            mean = part @ share
            part -= mean[:, None]
            center[cut] = origin + mean
        deviation = np.sqrt(np.square(part) @ share)
        scale[cut] = np.where(deviation > 0, deviation, 1.0)
        part *= 1 / scale[cut, None]

    map_threads(fill, slices(p, min(n * p // (4 * BATCH_CELLS), p // 8)))
    return z, center, scale


def _observations(
    problem: Problem, block: Block, z: Floats, mean: float, least: float
) -> Observations:
    family = problem.family
    y, prior = np.array(block.y, dtype=float), np.array(block.weights_or_ones, dtype=float)
    offset = np.zeros(len(y)) if block.offset is None else np.array(block.offset, dtype=float)
    level = family.link(np.array([mean]))[0] - prior @ offset / prior.sum()
    level = float(level) if problem.intercept else 0.0
    deviance = float(prior @ family.unit_deviance(y, offset + level)) * (1 + PROVEN)
    limits = np.where(family.on_edge(y), SEPARATED * family.deviance_unit, 0.0)
    concordance = float(family.self_concordance)
    return Observations(z, y, prior, offset, limits, concordance, level, deviance, least)
