"""LogisticRegression's own L-BFGS iterations, for many subsets side by side.

Its answer is not the optimum. On unscaled columns it often stops at `max_iter`, at a point that
depends on the last bit of every sum. So this drives the same compiled routines of SciPy and
scikit-learn, and spares only the Python around them. The order of the operations and the layout of
the arrays must stay as they are. The routines are private, so callers check a fit before relying
on them.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from leanfit.core.arrays import Floats, Ints

# The settings with which scikit-learn calls SciPy.
_CORRECTIONS, _LINE_STEPS, _LEAST_GAIN, _MOST_EVALUATIONS = 10, 50, 64.0, 15_000
# What SciPy's routine asks for or reports.
_NEW_ITERATION, _EVALUATE, _CONVERGED = 1, 3, 4


class Fits(NamedTuple):
    """`coef` is by subset, by column with any intercept last, and by linear predictor."""

    coef: Floats
    iterations: Ints
    converged: Ints


class LogisticLoss:
    """The mean loss of one training set, with the ridge term."""

    def __init__(self, model: Any, codes: Ints, weights: Floats | None) -> None:
        from sklearn._loss import HalfBinomialLoss, HalfMultinomialLoss

        classes = int(codes.max()) + 1
        self.model, self.y, self.weights = model, codes.astype(float), weights
        self.predictors = 1 if classes == 2 else classes
        self.loss = HalfBinomialLoss() if classes == 2 else HalfMultinomialLoss(n_classes=classes)
        self.total = len(codes) if weights is None else float(weights.sum())
        penalised = getattr(model, "penalty", "l2") is not None
        self.ridge = 1.0 / (model.C * self.total) if penalised else 0.0

    def minimise(self, x: Floats) -> Fits:
        """`x` is by subset, row and column."""
        count, width = len(x), x.shape[2] + self.model.fit_intercept
        coef, gradient = np.zeros((2, count, width, self.predictors))
        values, outcomes = np.zeros(count), np.zeros((count, 2), dtype=np.int64)
        each = zip(coef, values[:, None], gradient, outcomes, strict=True)
        solvers = [_solver(self.model, *arrays) for arrays in each]
        active, y = np.arange(count), np.tile(self.y, count)
        weights = None if self.weights is None else np.tile(self.weights, count)
        while any(going := [next(solver, False) for solver in solvers]):
            if not all(going):
                solvers = [solver for solver, goes in zip(solvers, going, strict=True) if goes]
                active, x = active[going], x[going]
            values[active], gradient[active] = self._evaluate(x, coef[active], y, weights)
        return Fits(coef, *outcomes.T)

    def _evaluate(
        self, x: Floats, coef: Floats, y: Floats, weights: Floats | None
    ) -> tuple[Floats, Floats]:
        count, rows, width = x.shape
        linear, cells = decision_function(x, coef), count * rows
        losses, scores = self.loss.loss_gradient(
            y[:cells], linear.reshape(cells, -1), None if weights is None else weights[:cells]
        )
        scores = scores.reshape(linear.shape)
        scores /= self.total
        gradient, slopes = self.ridge * coef, coef[:, :width].reshape(count, -1)
        gradient[:, :width] += (scores.mT @ x).mT
        if self.model.fit_intercept:
            gradient[:, width] = scores.sum(axis=1)
        mean = losses.reshape(count, rows).sum(axis=1) / self.total
        return mean + 0.5 * self.ridge * np.vecdot(slopes, slopes), gradient


def decision_function(x: Floats, coef: Floats) -> Floats:
    """By subset, row and predictor."""
    width = x.shape[2]
    linear = x @ coef[:, :width]
    if coef.shape[1] > width:
        linear += coef[:, width:]
    return linear


def _solver(
    model: Any, coef: Floats, value: Floats, gradient: Floats, outcome: Ints
) -> Iterator[bool]:
    """Moves `coef`, and pauses whenever it needs `value` and `gradient` to be filled in."""
    from scipy.optimize._lbfgsb import setulb

    size, m, tol, most = coef.size, _CORRECTIONS, model.tol, model.max_iter
    unbounded = coef.ravel(), np.zeros(size), np.zeros(size), np.zeros(size, dtype=np.int32)
    indices, task, flags, counters, search = (
        np.zeros(length, dtype=np.int32) for length in (3 * size, 2, 4, 44, 2)
    )
    work = np.zeros((2 * m + 5) * size + 11 * m * m + 8 * m), indices, task, flags, counters
    rest = gradient.ravel(), _LEAST_GAIN, tol, *work, np.zeros(29), _LINE_STEPS, search
    iterations = evaluations = 0
    while True:
        setulb(m, *unbounded, value.item(), *rest)
        if (request := task.item(0)) == _EVALUATE:
            evaluations += 1
            yield True
            continue
        iterations += request == _NEW_ITERATION
        if request != _NEW_ITERATION or iterations >= most or evaluations > _MOST_EVALUATIONS:
            outcome[:] = min(iterations, most), request == _CONVERGED
            return
