"""A tall problem's loss in single precision, for the Newton steps that are still far from the end.

Products take half the time. NumPy's exponential takes a fifth, on processors without AVX-512.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.core.block import Block
from leanfit.core.problem import Problem
from leanfit.core.runtime import FIXED_TASKS, map_threads, slices
from leanfit.fitting.scaling import Scaling
from leanfit.methods.shrinkage.losses import ColumnLoss, Loss, Values
from leanfit.methods.shrinkage.row_loss import piece_cuts, total_of

# With more cells, the copy costs too much memory.
_MOST_CELLS = 1 << 27
# Mean squares whose products stay well within the range of single precision.
_LEAST_SQUARE, _MOST_SQUARE = 1e-18, 1e18


def is_worth_a_copy(problem: Problem, scaling: Scaling) -> bool:
    squares = scaling.mean_square[scaling.mean_square > 0]
    fits = ((squares > _LEAST_SQUARE) & (squares < _MOST_SQUARE)).all()
    return bool(fits) and problem.n * problem.p <= _MOST_CELLS and problem.rows.in_memory


class SingleLoss(Loss):
    """A scaled copy of the rows, in pieces that stay in cache."""

    rounding = 1e-6

    def __init__(self, problem: Problem, scaling: Scaling) -> None:
        self.family, self.n, block = problem.family, problem.n, problem.rows.masked
        shares = block.weights_or_ones / block.weights_or_ones.sum()
        used = np.flatnonzero(shares)

        def piece(cut: slice) -> ColumnLoss:
            rows = block.take(used[cut])
            z: Any = np.empty((problem.p + 1, len(rows)), dtype=np.float32)
            z[0] = problem.intercept
            scaling.scaled(np.subtract(rows.x, scaling.mean, out=rows.x), z[1:].T)
            vectors = rows.y, shares[used[cut]], rows.offset
            singles: Any = [each if each is None else each.astype(np.float32) for each in vectors]
            return ColumnLoss(self.family, self.n, z, Block(z[:0].T, *singles))

        self.pieces = map_threads(piece, piece_cuts(len(used), problem.p))

    def values(self, coef: Floats, whole: bool = True) -> Values:
        single: Any = coef.astype(np.float32)
        sums = self._sum(lambda piece: np.vstack([(v := piece.values(single, whole))[0].T, *v[1:]]))
        return Values(sums[:-3].T.copy(), *sums[-3:])

    def hessian(self, coef: Floats, columns: Ints) -> Floats:
        return self._sum(partial(ColumnLoss.hessian, coef=coef.astype(np.float32), columns=columns))

    def _sum(self, function: Callable[[ColumnLoss], Floats]) -> Floats:
        def share(cut: slice) -> Floats:
            with np.errstate(all="ignore"):
                return total_of(map(function, self.pieces[cut]))

        cuts = slices(len(self.pieces), min(FIXED_TASKS, len(self.pieces) // 2))
        return total_of(map_threads(share, cuts)) if len(cuts) > 1 else share(cuts[0])
