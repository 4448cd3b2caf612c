"""The coefficients that LinearRegression or Ridge would find, from one training set's summary.

A solver gives NaN for a subset whose answer in scikit-learn is decided by rounding.
"""

from functools import cache
from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.moments import triangular
from leanfit.core.problem import Problem
from leanfit.core.runtime import slices
from leanfit.fitting.subsets import solve_subsets
from leanfit.mlxtend.features import SUBSET_CELLS, by_size

# Singular values under this share of the largest are too inexact to keep or to compare.
_LEAST_CUTOFF = 1e-7
# Ridge solves the normal equations, whose condition number is the square of this.
_RIDGE_CONDITION = 3e4
_MOST_WEAK_DIRECTIONS = 8
_VECTOR_STEP = 16


class LeastSquaresSolver:
    """LinearRegression ignores the singular values of the unscaled columns that are under `tol`
    times the largest. Subsets that provably have none take the library's ordinary solver."""

    def __init__(self, problem: Problem, estimator: Any) -> None:
        self.root, self.tol = problem.root, getattr(estimator, "tol", 0.0)
        self.padded = _padded(self.root)
        self.varies = np.flatnonzero(problem.norms[:-1])
        self.weak: Floats | None = None
        if 0 < len(self.varies) <= len(self.root) + _MOST_WEAK_DIRECTIONS:
            self._find_weak_directions()

    def _find_weak_directions(self) -> None:
        design = self.root[:, self.varies]
        values = np.linalg.svd(design, compute_uv=False)
        self.least_kept = 2 * max(self.tol, _LEAST_CUTOFF) * values[0]
        if len(values) == len(self.varies) and values[-1] > self.least_kept:
            self.weak = np.empty((0, len(self.varies)))
            return
        strong = int((values > 100 * self.least_kept).sum())
        if strong and len(self.varies) - strong <= _MOST_WEAK_DIRECTIONS:
            self.weak, self.least_strong = np.linalg.svd(design)[2][strong:], values[strong - 1]

    def coef(self, used: Ints, chosen: Bools) -> Floats:
        """`used` lists the columns that `chosen` ranges over, and then the target."""
        root = self.padded.take(used, axis=1)
        if self.weak is not None and not len(self.weak):
            return solve_subsets(root, chosen).coef
        regular, coef = self._regular(used[:-1], chosen), np.empty(chosen.shape)
        coef[regular] = solve_subsets(root, chosen[regular]).coef
        coef[~regular] = self._truncated(root, chosen[~regular] & root[:, :-1].any(axis=0))
        return coef

    def attributes(self, columns: Ints) -> dict[str, Any]:
        values = np.linalg.svd(self.root[:, columns], compute_uv=False)
        return {"singular_": values, "rank_": int((values > self.tol * values[0]).sum())}

    def _regular(self, columns: Ints, chosen: Bools) -> Bools:
        """A unit vector within a subset lies outside the weak directions by at least the least
        eigenvalue of their Gram matrix over the absent columns. No eigenvalue of that exceeds 1,
        so its determinant is a lower bound too."""
        if self.weak is None:
            return np.zeros(len(chosen), dtype=bool)
        count = len(self.weak)
        weak = np.zeros((self.root.shape[1], count))
        weak[self.varies] = self.weak.T
        outer = (weak[columns, :, None] * weak[columns, None, :]).reshape(len(columns), -1)
        absent = np.eye(count) - (chosen @ outer).reshape(-1, count, count)
        return np.linalg.det(absent) > (self.least_kept / self.least_strong) ** 2

    def _truncated(self, root: Floats, chosen: Bools) -> Floats:
        coef = np.zeros(chosen.shape)
        for alike, columns in by_size(chosen):
            for some in slices(len(alike), 1 + columns.size * len(root) // SUBSET_CELLS):
                designs = root.T[columns[some]]
                coef[alike[some, None], columns[some]] = self._least_norm(designs, root[:, -1])
        return coef

    def _least_norm(self, designs: Floats, target: Floats) -> Floats:
        """`designs` is subsets by columns by rows."""
        left, values, right = np.linalg.svd(designs.mT, full_matrices=False)
        shares, cutoff = values / values[:, :1], max(self.tol, _LEAST_CUTOFF)
        weights = np.divide(target @ left, values, np.zeros_like(values), where=shares > cutoff)
        coef = np.einsum("sk,skc->sc", weights, right)
        unsure = shares < 1.001 * cutoff
        if unsure.any() and self.tol >= _LEAST_CUTOFF and _cuts_off_at_tol():
            unsure &= shares > 0.999 * cutoff
        coef[unsure.any(axis=1)] = np.nan
        return coef


def _padded(root: Floats) -> Floats:
    """Rows of zeros change no fit, and spare the kernel's vector loops their slow remainders."""
    return np.concatenate([root, np.zeros((-len(root) % _VECTOR_STEP, root.shape[1]))])


@cache
def _cuts_off_at_tol() -> bool:
    """Older versions of scikit-learn cut off near the rounding error instead."""
    return LinearRegression(fit_intercept=False).fit([[1, 0], [0, 1e-9]], [1, 1]).rank_ == 1


class RidgeSolver:
    """Ridge is least squares with one more row for each column."""

    def __init__(self, problem: Problem, estimator: Any) -> None:
        self.root, self.alpha = problem.root, float(estimator.alpha)
        self.name = "svd" if estimator.solver == "svd" else "cholesky"
        self.stable = self._is_stable(problem)
        # For wide data the added rows would far outnumber the rows, so each batch adds its own.
        self.whole = None if problem.wide else _padded(triangular(self._penalised(self.root)))

    def coef(self, used: Ints, chosen: Bools) -> Floats:
        """`used` lists the columns that `chosen` ranges over, and then the target."""
        if not self.stable:
            return np.full(chosen.shape, np.nan)
        if self.whole is None:
            return solve_subsets(self._penalised(self.root.take(used, axis=1)), chosen).coef
        return solve_subsets(self.whole.take(used, axis=1), chosen).coef

    def attributes(self, columns: Ints) -> dict[str, Any]:
        return {"n_iter_": None, "solver_": self.name}

    def _penalised(self, root: Floats) -> Floats:
        width = root.shape[1]
        return np.concatenate([root, np.sqrt(self.alpha) * np.eye(width - 1, width)])

    def _is_stable(self, problem: Problem) -> bool:
        squares = problem.norms[:-1] ** 2
        if squares.sum() < self.alpha * _RIDGE_CONDITION**2:
            return True
        if problem.wide or not (squares + self.alpha).all():
            return False
        scaled = self._penalised(self.root)[:, :-1] / np.sqrt(squares + self.alpha)
        values = np.linalg.svd(scaled, compute_uv=False)
        return bool(values[0] < _RIDGE_CONDITION * values[-1])
