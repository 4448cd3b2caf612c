"""Minima of `deviance / 2n + lambda * penalty`, from the null model down to any lambda."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.block import Block
from leanfit.core.lazy import lazy
from leanfit.core.path import Path
from leanfit.core.problem import Problem
from leanfit.core.progress import progress
from leanfit.core.tolerances import LOSS_ROUNDING, SAFE_CONDITION, TINY
from leanfit.fitting.scaling import Scaling
from leanfit.fitting.scoring import Scorer
from leanfit.fitting.variances import is_summarised
from leanfit.methods.shrinkage.anchoring import with_deviances
from leanfit.methods.shrinkage.grid import elastic_span
from leanfit.methods.shrinkage.kernels.penalty import Penalty
from leanfit.methods.shrinkage.losses import (
    WALKED_CELLS,
    ColumnLoss,
    GramLoss,
    Loss,
    columns_of,
)
from leanfit.methods.shrinkage.newton import unpenalised
from leanfit.methods.shrinkage.objective import (
    Objective,
    group_norms,
    penalty_of,
    pulls,
    restricted,
)
from leanfit.methods.shrinkage.path import Minima, joined, solve_path
from leanfit.methods.shrinkage.row_loss import RowLoss
from leanfit.methods.shrinkage.single_precision import SingleLoss, is_worth_a_copy
from leanfit.methods.shrinkage.working_sets import Screen, screened_path

# Steps are inserted where the penalty would fall to less than this share of the one before,
_LONGEST_STEP = 0.7
# until it is this share of the largest that matters.
_DEEPEST_STEP = 1e-6
# With more columns, working sets save more than they cost.
_MOST_UNSCREENED = 1500


class Solver:
    """Works in the coordinates of `losses`. Tall problems use all columns, others working sets."""

    def __init__(
        self,
        problem: Problem,
        scaling: Scaling,
        signs: Floats,
        l1_ratio: float,
        tol: float,
        certified: bool,
    ) -> None:
        self.problem, self.l1_ratio, self.certified = problem, l1_ratio, certified
        intercepts = self._pose(scaling, signs)
        self.goal = tol * self.null_loss
        self.start, self.gradients = self._free_fit(intercepts)

    def _pose(self, scaling: Scaling, signs: Floats) -> float | Floats:
        """Set up the coordinates, the penalty and the null loss, and give the first intercepts."""
        problem = self.problem
        least_squares = problem.family.quadratic
        from_gram = least_squares and is_summarised(problem)
        screened = not is_summarised(problem) and not _is_small(problem)
        null_deviance, intercept = _null_model(problem, from_gram)
        self.shift = intercept if least_squares else 0.0
        self.screen = Screen(problem, scaling, self.shift) if screened else None
        self.scaling = self.screen.scaling if self.screen else scaling

        self.weight = problem.rows.moments.weight if from_gram else problem.weight
        self.null_loss: float = max(
            null_deviance / (2 * self.weight),
            TINY if least_squares else 1e-8 * problem.family.deviance_unit,
        )
        effect = np.sqrt(2 * self.null_loss) if least_squares else 1
        self.penalty = penalty_of(scaling, signs, self.l1_ratio, effect)
        return intercept - self.shift

    def objective_on(self, columns: Ints) -> tuple[Objective, Ints]:
        """An objective over at least these coordinates and the intercept, and its coordinates."""
        if self.screen is None:
            loss, penalty, columns = self._whole_loss, self.penalty, np.arange(self.problem.p + 1)
        else:
            penalty, columns = self._whole_groups(columns)
            loss = self.screen.loss_on(columns)
        return Objective(loss, penalty, self.null_loss, self.goal, self.certified), columns

    def span(self, curvatures: Floats) -> tuple[float, float]:
        """The largest and smallest penalty of the default grid, given `Scaling.curvatures`."""
        family = self.problem.family
        if not family.quadratic:
            mean = np.array([sum(self.problem.rows.response.map(_response_total)) / self.weight])
            with np.errstate(divide="ignore"):
                null_curvature = family.derivatives(mean, family.link(mean)).curvature
            curvatures = curvatures * np.maximum(
                null_curvature, 1e-12 * self.problem.family.deviance_unit
            )
        return elastic_span(*self._entries, curvatures, self.problem.n, self.l1_ratio)

    def solve(self, lambdas: Floats) -> Minima:
        """The minima at these descending penalties, over the coordinates that some use."""
        top = self._entries[0].max(initial=0) / (self.l1_ratio or 1)
        is_null = (lambdas >= top) & (self.l1_ratio > 0)
        nulls = self.start.rows(np.zeros(is_null.sum(), dtype=np.int64))
        found = [nulls._replace(lambdas=lambdas[is_null]).trimmed()]
        steps, wanted = _with_steps(lambdas[~is_null], top)
        done = 0
        with progress("Penalties") as report:
            for part in self._path(steps):
                rows = np.flatnonzero(wanted[done : done + len(part.lambdas)])
                found.append(part.rows(rows).trimmed())
                done += len(part.lambdas)
                report(done / len(steps))
        columns = self._whole_groups(np.concatenate([part.columns for part in found]))[1]
        return joined([part.on(columns) for part in found])

    def path_of(self, minima: Minima, df: Floats) -> Path:
        """The fits in the data's own units."""
        columns, slopes = minima.columns[1:] - 1, minima.coef[:, 1:]
        scaling = self.scaling.on(columns)
        coef = scaling.unscaled(slopes)
        intercept = self.shift + minima.coef[:, 0] - coef @ scaling.mean
        deviance = 2 * self.weight * minima.loss
        path = Path(columns, coef, intercept, deviance, np.count_nonzero(slopes, axis=1), df)
        close = np.flatnonzero(minima.loss * SAFE_CONDITION < self.null_loss).tolist()
        if self.problem.family.quadratic and close and self.certified:
            # A nearly perfect fit cancels in the Gram matrix.
            path.deviance[close] = with_deviances(self.problem, path.take(close)).deviance
        return path

    def _whole_groups(self, columns: Ints) -> tuple[Penalty, Ints]:
        """The penalty and the coordinates of the intercept and these coordinates' groups."""
        marks = np.zeros(self.penalty.starts[-1])
        marks[0] = marks[columns] = 1
        return restricted(self.penalty, group_norms(self.penalty, marks) > 0)

    def _path(self, lambdas: Floats) -> Iterator[Minima]:
        objective = self.objective_on(self.start.columns)[0]
        if self.screen is None:
            if isinstance(objective.loss, RowLoss) and is_worth_a_copy(self.problem, self.scaling):
                objective = replace(objective, rough=SingleLoss(self.problem, self.scaling))
            return solve_path(objective, lambdas, self.start)
        whole = replace(objective, penalty=self.penalty)
        return screened_path(self.screen, whole, lambdas, self.start, self.gradients)

    @lazy
    def _whole_loss(self) -> Loss:
        if _is_small(self.problem):
            return columns_of(self.problem, self.scaling, self.problem.rows.block)
        if self.problem.family.quadratic:
            return GramLoss(self.problem, self.scaling)
        return RowLoss(self.problem, self.scaling)

    @lazy
    def _entries(self) -> tuple[Floats, Floats]:
        """What `elastic_span` takes, for the groups that vary and have an l1 penalty."""
        penalty, norms = self.penalty, pulls(self.penalty, self.gradients[0])
        norms *= norms * penalty.reach > LOSS_ROUNDING * self.null_loss
        lengths = group_norms(penalty, np.append(0, np.sqrt(self.scaling.mean_square)))
        used = (penalty.l1 > 0) & (lengths > 0)
        weights = penalty.l1[used] / self.l1_ratio
        return norms[used] / weights, lengths[used] / weights

    def _free_fit(self, intercept: float | Floats) -> tuple[Minima, Floats]:
        """The fit of the unpenalised columns alone, and the gradients of all coordinates there."""
        free = np.append(True, self.scaling.free)
        objective, columns = self.objective_on(np.flatnonzero(free))
        coef = np.zeros((1, len(columns)))
        coef[0, : objective.loss.intercepts] = intercept
        # A joint family's first intercepts ignore the offset.
        if self.scaling.free.any() or self.problem.family.joint:
            points = unpenalised(objective, free[columns], coef[0])
        else:
            points = objective.at(np.zeros(1), coef)._replace(gap=np.zeros(1))
        start = Minima(columns, np.zeros(1), points.coef, points.loss, points.gap)
        if self.screen is None:
            return start, points.gradient
        assert isinstance(objective.loss, ColumnLoss)
        return start, self.screen.gradients(objective.loss.scores(points.coef))


def _is_small(problem: Problem) -> bool:
    """Whether a GLM is best walked on a scaled copy of all its columns."""
    is_dense = problem.rows.in_memory and not problem.rows.sparse
    fits = problem.n * (problem.p + 1) <= WALKED_CELLS and problem.p <= _MOST_UNSCREENED
    return is_dense and fits and not problem.family.quadratic


def _null_model(problem: Problem, from_gram: bool) -> tuple[float, float]:
    """The null model's deviance and intercept."""
    if from_gram:
        return problem.gram[-1, -1], problem.center[-1]
    family, response = problem.family, problem.rows.response
    if problem.intercept and response.in_memory and (block := response.block).offset is None:
        mean = np.array([_response_total(block) / problem.weight])
        if not family.on_edge(mean)[0]:  # then it is the fit, in any family
            eta = family.link(mean)
            deviances = family.unit_deviance(block.y, eta.repeat(len(block)))
            return float(deviances @ block.weights_or_ones), float(eta[0])
    null = Scorer(problem).null
    return null.deviance, null.intercept


def _response_total(block: Block) -> float:
    return float(block.weights_or_ones @ block.y)


def _with_steps(lambdas: Floats, top: float) -> tuple[Floats, Bools]:
    """The lambdas with others between any that lie far apart, and which of them are the given."""
    if top == 0 or not len(lambdas):
        return lambdas, np.ones(len(lambdas), dtype=bool)
    depths = np.log(np.maximum(np.append(1, lambdas / top), _DEEPEST_STEP))
    counts = np.maximum(np.ceil(np.diff(depths) / np.log(_LONGEST_STEP)), 1).astype(np.int64)
    ends = np.append(0, counts.cumsum())
    steps = top * np.exp(np.interp(np.arange(1, ends[-1] + 1), ends, depths))
    wanted = np.zeros(len(steps), dtype=bool)
    steps[ends[1:] - 1], wanted[ends[1:] - 1] = lambdas, True
    return steps, wanted
