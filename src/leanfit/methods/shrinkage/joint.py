"""The path solver's view of a joint likelihood.

Its coordinates are a position: unpenalised intercepts, and then the scaled columns' slopes. Those
of one column form a group, as in glmnet's grouped multinomial (Simon, Friedman and Hastie 2013).
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.core.interruptible import interruptible
from leanfit.core.joint import JointLikelihood
from leanfit.core.path import Path
from leanfit.core.problem import Problem
from leanfit.core.runtime import checkpoint, slices
from leanfit.fitting.joint.model import sample_of
from leanfit.fitting.joint.newton import model_at, null_position
from leanfit.fitting.scaling import Scaling
from leanfit.fitting.variances import CACHED_CELLS
from leanfit.methods.keywords import PenaltyKeywords
from leanfit.methods.shrinkage.grid import elastic_span
from leanfit.methods.shrinkage.kernels.penalty import Penalty
from leanfit.methods.shrinkage.losses import Loss, Values
from leanfit.methods.shrinkage.objective import Objective, penalty_of
from leanfit.methods.shrinkage.path import Minima, solve_path
from leanfit.methods.shrinkage.solver import Solver

_MOST_CELLS_FILLED = 1 << 27
_MANY_SLOPES = 60
_FEW_CELLS = 20_000


def densified(problem: Problem, keywords: PenaltyKeywords) -> Problem:
    """The problem with dense rows, unless it cannot be solved."""
    family = problem.family
    assert isinstance(family, JointLikelihood)
    if keywords.relax:
        raise family.refusal("relax", "Pass the result's formula to fit for the unshrunken model.")
    if problem.rows.sparse and problem.n * problem.p > _MOST_CELLS_FILLED:
        raise family.refusal("A sparse X of this size", "Keep fewer columns.")
    return problem.on(problem.rows.dense()) if problem.rows.sparse else problem


class JointLoss(Loss):
    """Without intercepts, an idle coordinate takes the first place, which the solver reserves."""

    def __init__(self, problem: Problem, scaling: Scaling) -> None:
        self.family, self.n, self.weight = problem.family, problem.n, problem.weight
        self.sample = sample_of(problem, symmetric=True)
        x = problem.rows.block.x[self.sample.order] - scaling.mean
        self.z = np.ascontiguousarray(scaling.scaled(x, x).T)
        self.is_thin = self.z.size > _FEW_CELLS  # whether to look for columns out of use
        self.idle = int(not len(self.sample.null_intercepts))
        self.intercepts = len(self.sample.null_intercepts) + self.idle

    def values(self, coef: Floats, whole: bool = True) -> Values:
        sample, gradient, loss = self.sample, np.zeros_like(coef), np.empty(len(coef))
        z, positions = self._used(coef)
        cells = len(coef) * sample.predictors * self.n
        for some in slices(len(coef), cells // CACHED_CELLS):
            checkpoint()
            scores = sample.scores(*sample.predict(z, positions[some].astype(z.dtype)), whole)
            scores = scores._replace(rows=scores.rows.astype(z.dtype, copy=False))
            gradient[some, self.idle :], loss[some] = (
                sample.gradients(self.z, scores),
                scores.deviance,
            )
        unknown, ones = np.full(len(coef), np.inf), np.ones(len(coef))
        return Values(gradient / self.weight, loss / (2 * self.weight), unknown, ones)

    def hessian(self, coef: Floats, columns: Ints) -> Floats:
        m, first = self.sample.predictors, self.intercepts
        slopes = columns[columns >= first] - first
        own = np.unique(slopes // m)
        intercepts, eta = self.sample.predict(*self._used(coef[None]))
        work = self.n * len(columns) ** 2
        hessian = interruptible(work, self.sample.hessian, intercepts[0], eta[0], self.z[own])
        hessian /= self.weight
        if self.idle:
            slopes_only, hessian = hessian, np.eye(len(hessian) + 1)
            hessian[1:, 1:] = slopes_only
        if len(columns) == len(hessian):
            return hessian
        places = first + own.searchsorted(slopes // m) * m + slopes % m
        wanted = np.append(columns[columns < first], places)
        return hessian[np.ix_(wanted, wanted)]

    def has_many_groups(self, coef: Floats) -> bool:
        active = np.count_nonzero(coef)
        return bool(self.sample.predictors > 1 and active > max(_MANY_SLOPES, self.n / 8))

    def on(self, columns: Ints, is_rough: bool) -> Loss:
        part, m = copy(self), self.sample.predictors
        part.z = self.z[(columns[self.intercepts :: m] - self.intercepts) // m]
        part.z, part.is_thin = part.z.astype(np.float32) if is_rough else part.z, False
        return part

    def admitted(self, coef: Floats, fallback: Floats) -> Floats:
        sound = self.sample.admits(coef[:, self.idle : self.intercepts])
        return np.where(sound[:, None], coef, fallback)

    def _used(self, coef: Floats) -> tuple[Floats, Floats]:
        """The columns and positions, without the columns that all of them leave out if many."""
        if not self.is_thin:
            return self.z, coef[:, self.idle :]
        shape = len(self.z), self.sample.predictors
        used = np.flatnonzero(
            coef[:, self.intercepts :].any(axis=0).reshape(shape) @ np.ones(shape[1])
        )
        if 2 * len(used) > len(self.z):
            return self.z, coef[:, self.idle :]
        slopes = coef[:, self.intercepts :].reshape(len(coef), *shape)
        own = slopes[:, used].reshape(len(coef), -1)
        return self.z[used], np.hstack([coef[:, self.idle : self.intercepts], own])


class JointSolver(Solver):
    def _pose(self, scaling: Scaling, signs: Floats) -> Floats:
        problem, l1_ratio = self.problem, self.l1_ratio
        self.loss, self.column_scaling = JointLoss(problem, scaling), scaling
        self.screen, self.weight = None, problem.weight
        m, further = self.loss.sample.predictors, self.loss.intercepts - 1
        self.scaling = _by_coordinate(scaling, m, further)
        plain = penalty_of(scaling, signs, l1_ratio or (m > 1) * 1e-300, 1)
        starts = np.append(np.arange(1 + further), 1 + further + m * (plain.starts[1:] - 1))
        l1, *others = (np.pad(each, (further, 0), "edge") for each in plain[1:])
        self.penalty = Penalty(starts, l1 * (l1_ratio > 0), *others)
        self.null = np.pad(null_position(self.loss.sample, problem.p), (self.loss.idle, 0))
        self.null_loss = max(float(self.loss.values(self.null[None]).loss[0]), 1e-8)
        return self.null[: 1 + further]

    def objective_on(self, columns: Ints) -> tuple[Objective, Ints]:
        objective = Objective(self.loss, self.penalty, self.null_loss, self.goal, self.certified)
        return objective, np.arange(len(self.null))

    def span(self, curvatures: Floats) -> tuple[float, float]:
        """The curvature for each unit of a column's mean square is taken from a few columns."""
        squares = self.scaling.mean_square[self.loss.intercepts - 1 :]
        some = np.flatnonzero(squares)[:32]
        own = self.loss.hessian(self.null, some + self.loss.intercepts).diagonal() / squares[some]
        curvatures = curvatures * max(own.sum() / max(len(own), 1), 1e-12)
        return elastic_span(*self._entries, curvatures, self.problem.n, self.l1_ratio)

    def path_of(self, minima: Minima, df: Floats) -> Path:
        """`size` and `df` count columns, however many slopes each has."""
        loss, m = self.loss, self.loss.sample.predictors
        owners = (minima.columns[minima.columns >= loss.intercepts] - loss.intercepts) // m
        columns = np.unique(owners)
        places = np.append(np.arange(loss.intercepts), loss.idle + loss.sample.places(columns))
        positions, scaling = minima.on(places).coef, self.column_scaling.on(columns)
        slopes = positions[:, loss.intercepts :].reshape(len(positions), len(columns), m)
        size = slopes.any(axis=2).sum(axis=1)
        own = scaling.unscaled(slopes.mT).mT.reshape(len(positions), len(columns) * m)
        positions, ones = (
            np.hstack([positions[:, loss.idle : loss.intercepts], own]),
            np.ones(len(columns)),
        )
        # One further row gives the shapes, should there be no others.
        rows = [*positions, np.zeros(positions.shape[1])]
        models = [model_at(loss.sample, row, scaling.mean, ones) for row in rows]
        intercept, coef = (np.array(part)[:-1] for part in zip(*models, strict=True))
        df = np.maximum(df - (loss.intercepts - 1), 0) / m
        return Path(columns, coef, intercept, 2 * self.weight * minima.loss, size, df)

    def _path(self, lambdas: Floats) -> Iterator[Minima]:
        return solve_path(self.objective_on(self.start.columns)[0], lambdas, self.start)


def _by_coordinate(scaling: Scaling, m: int, further: int) -> Scaling:
    """As if each intercept after the first, and each slope, had a column of its own."""

    def spread(values: Floats, intercept: float) -> Floats:
        return np.append(np.full(further, intercept), values.repeat(m))

    return replace(
        scaling,
        mean=spread(scaling.mean, 0),
        multiplier=spread(scaling.multiplier, 1),
        rotations={},
        mean_square=spread(scaling.mean_square, 1),
        factor=spread(scaling.factor, 0),
    )
