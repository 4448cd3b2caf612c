"""The fast path for LinearRegression and Ridge: scores from one summary of each fold."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import Ridge

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.block import Block
from leanfit.core.families import FAMILIES
from leanfit.core.lazy import lazy
from leanfit.core.problem import Problem
from leanfit.core.rows import MemoryRows
from leanfit.core.runtime import using_threads
from leanfit.core.terms import Terms
from leanfit.core.tolerances import DEPENDENT
from leanfit.mlxtend.eligibility import eligible_block
from leanfit.mlxtend.pipelines import FoldScalers, final_step
from leanfit.mlxtend.refitting import Refitter
from leanfit.mlxtend.solvers import LeastSquaresSolver, RidgeSolver
from leanfit.selection.split import Split

_CELLS_AT_ONCE = 1 << 19
_NEARLY_PERFECT = 1e-14


class FoldSummary:
    """One fold's solver, and its held-out [x, y] about the training means."""

    def __init__(self, training: Problem, scaling: FoldScalers, block: Block, test: Ints) -> None:
        model = final_step(scaling.estimator)
        self.solver = (RidgeSolver if type(model) is Ridge else LeastSquaresSolver)(training, model)
        self.scaling, self.block, self.test, self.center = scaling, block, test, training.center
        # Where a column is all but constant, scikit-learn fits the rounding error of its mean.
        deviation = training.norms[:-1] / np.sqrt(training.weight)
        mean = self.center[:-1]
        exact = (deviation == 0) & (mean == np.round(mean)) & (block.weights is None)
        flat = np.flatnonzero((deviation < DEPENDENT * np.abs(mean)) & ~exact)
        self.erratic = np.append(flat[np.ptp(block.x[:, flat], axis=0) > 0], scaling.erratic)

    @lazy
    def variance(self) -> float:
        y = self.block.y[self.test]
        return float(np.var(y - y[0]))

    @lazy
    def rows(self) -> Floats:
        """Columns by rows."""
        held_out = self._held_out()
        return (np.column_stack([held_out.x, held_out.y]) - self.center).T

    @lazy
    def short_rows(self) -> Floats:
        """Like `rows`, with the same cross product."""
        factor = MemoryRows(self._held_out()).factor
        shift = np.sqrt(factor.weight) * (factor.mean - self.center)
        return np.column_stack([factor.root.T, shift])

    def scores(self, metric: "Metric", used: Ints, coef: Floats) -> Floats:
        rows = (self.short_rows if metric.squared else self.rows).take(used, axis=0)
        return metric.score(coef @ rows[:-1] - rows[-1], self)

    def fitted(self, columns: Ints, coef: Floats) -> Any:
        learnt = {"coef_": coef, "intercept_": self.center[-1] - self.center[columns] @ coef}
        return self.scaling.fitted(columns, learnt | self.solver.attributes(columns))

    def _held_out(self) -> Block:
        return Block(self.scaling.transform(self.block.x[self.test]), self.block.y[self.test])


class Metric(NamedTuple):
    """`score` takes the residuals of several models, a row each, and the fold.

    If `squared`, any rows with the same sums of squares will do. The score is in the response's
    units to this `power`.
    """

    score: Callable[[Floats, FoldSummary], Floats]
    squared: bool
    power: int


def _mse(residuals: Floats, fold: FoldSummary) -> Floats:
    return np.vecdot(residuals, residuals) / len(fold.test)


_MSE = Metric(lambda r, fold: -_mse(r, fold), True, 2)
_METRICS = {
    "r2": Metric(lambda r, fold: 1 - _mse(r, fold) / fold.variance, True, 0),
    "neg_mean_squared_error": _MSE,
    "neg_root_mean_squared_error": Metric(lambda r, fold: -np.sqrt(_mse(r, fold)), True, 1),
    "neg_mean_absolute_error": Metric(lambda r, _: -np.abs(r).mean(axis=1), False, 1),
    "neg_median_absolute_error": Metric(lambda r, _: -np.median(np.abs(r), axis=1), False, 1),
    "neg_max_error": Metric(lambda r, _: -np.abs(r).max(axis=1), False, 1),
}


class LinearFolds:
    """Gives the scores that its Refitter would, up to rounding, or NaN where it cannot tell."""

    exact = False

    def __init__(self, refitter: Refitter, block: Block) -> None:
        self.refitter = refitter
        with using_threads(refitter.n_jobs):
            self.folds = list(_summaries(refitter, block))
        self.erratic = np.unique(np.concatenate([fold.erratic for fold in self.folds]))
        name = refitter.scorer_among(_METRICS)
        undefined = name == "r2" and not all(fold.variance for fold in self.folds)
        self.metric = None if undefined else _METRICS.get(name)
        self.response_sd = float(np.std(block.y))
        # The size of a poor model's score, against which rounding is measured.
        self.unit = self.response_sd ** (self.metric.power if self.metric else 0)

    @staticmethod
    def of(refitter: Refitter, counts: dict[int, int]) -> "LinearFolds | None":
        """None unless the fast path suits the call, which scores `counts` subsets by size."""
        if (block := eligible_block(refitter, counts)) is None:
            return None
        try:
            linear = LinearFolds(refitter, block)
        except (TypeError, ValueError):  # from a scaler, whose faults the refits report
            return None
        # A response given as a column changes the shapes that a scorer would see.
        return linear if linear.metric or np.ndim(refitter.y) == 1 else None

    def scores(self, chosen: Bools) -> Iterator[Floats]:
        """Blocks of subsets by folds, in order."""
        at_once = max(32, _CELLS_AT_ONCE // (chosen.shape[1] * len(self.folds)))
        if self.metric and not self.metric.squared:
            longest = max(len(fold.test) for fold in self.folds)
            at_once = min(at_once, 1 + _CELLS_AT_ONCE // longest)
        for start in range(0, len(chosen), at_once):
            some = chosen[start : start + at_once]
            # Columns that all subsets share come first, so that they are factorised only once.
            shared = some.all(axis=0)
            columns = np.append(np.flatnonzero(shared), np.flatnonzero(some.any(axis=0) ^ shared))
            used, marks = np.append(columns, some.shape[1]), some.take(columns, axis=1)
            with using_threads(self.refitter.n_jobs):
                coefs = [fold.solver.coef(used, marks) for fold in self.folds]
                if len(self.erratic):
                    coefs[0][some[:, self.erratic].any(axis=1)] = np.nan
                metric, pairs = self.metric or _MSE, zip(self.folds, coefs, strict=True)
                scores = np.column_stack([fold.scores(metric, used, coef) for fold, coef in pairs])
            if self.metric:
                yield scores
            else:
                # A scorer such as log(RSS) magnifies the rounding errors left by a perfect fit.
                coefs[0][(-scores <= _NEARLY_PERFECT * self.response_sd**2).any(axis=1)] = np.nan
                yield from self._through_scorer(columns, marks, np.stack(coefs, axis=1))

    def _through_scorer(self, columns: Ints, marks: Bools, coefs: Floats) -> Iterator[Floats]:
        order = np.argsort(columns)
        for subset, coef in zip(marks, coefs, strict=True):
            places, scores = order[subset[order]], np.full((1, len(self.folds)), np.nan)
            if not np.isnan(coef).any():
                used, each = columns[places], zip(self.folds, coef[:, places], strict=True)
                scores[0] = self.refitter.scores_of([f.fitted(used, c) for f, c in each], used)
            yield scores


def _summaries(refitter: Refitter, block: Block) -> Iterator[FoldSummary]:
    estimator, rows = refitter.estimator, MemoryRows(block)
    intercept = final_step(estimator).fit_intercept
    whole = Problem(rows, Terms.plain([""] * rows.width), FAMILIES["gaussian"], intercept)
    split = Split(rows, refitter.folds or [])
    for k, (train, test) in enumerate(refitter.pairs()):
        scaling, training = FoldScalers(estimator), split.training(k) if refitter.folds else rows
        if scaling.steps:
            taken = block.take(train)
            training = MemoryRows(replace(taken, x=scaling.fit_transform(taken.x)))
        yield FoldSummary(whole.on(training), scaling, block, test)
