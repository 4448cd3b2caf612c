"""The minimum of a penalised quadratic by coordinate descent, for very many active columns."""

import numpy as np
from scipy import sparse

from leanfit.core.arrays import Floats
from leanfit.core.runtime import checkpoint, map_threads
from leanfit.kernels.coordinate_descent import Descent, restart, sweep, weigh
from leanfit.kernels.penalty import Points, certify
from leanfit.methods.shrinkage.losses import ColumnLoss
from leanfit.methods.shrinkage.objective import Objective

_CHAINS = 2
_SWEEPS = 5
# Each coordinate overshoots its minimum by a quarter, which correlated neighbours make good.
_STRIDE = 1.25
_MOST_CYCLES = 400
# A cycle of sweeps that leaves more than this share of the gap is followed by an extrapolation.
_SLOW = 0.1
# Where the quadratic is only a model, solving it beyond this share of the gap gains little.
_INEXACT = 0.01


class Implicit:
    """A quadratic whose Hessian is never formed."""

    def __init__(self, objective: Objective, loss: ColumnLoss, coef: Floats) -> None:
        self.objective, self.penalty = objective, objective.penalty
        z = sparse.csr_array(loss.z)
        self.state = Descent(
            z.indptr.astype(np.uint64),
            z.indices.astype(np.uint32),
            z.data.copy() if sparse.issparse(loss.z) else z.data,
            *np.zeros((5, len(coef))),
            moved=np.zeros(z.shape[1]),
            slope=np.zeros(len(coef)),
        )
        weigh(self.state, np.sqrt(loss.row_weights(coef)))

    def minima(self, points: Points) -> Floats:
        result = np.empty(points.coef.shape)
        # The number of chains ignores the number of threads, so that rounding does too.
        chains = [range(first, len(result), _CHAINS) for first in range(_CHAINS)[: len(result)]]
        map_threads(lambda rows: self._solve_chain(points, rows, result), chains)
        return result

    def _solve_chain(self, points: Points, rows: range, result: Floats) -> None:
        coef, slope = np.zeros((2, result.shape[1]))
        state = self.state._replace(coef=coef, slope=slope, moved=np.zeros_like(self.state.moved))
        exact = self.objective.loss.family.least_squares
        for row in rows:
            state = state._replace(anchor=points.coef[row], anchor_slope=points.slope[row])
            coef[:] = points.coef[row]
            if (earlier := row - rows.step) >= 0:  # neighbours need much the same correction
                coef += result[earlier] - points.coef[earlier]
                coef[result[earlier] == 0] = 0
            goal = max(self.objective.goal, 0 if exact else _INEXACT * points.gap[row])
            self._descend(state, Points(*[part[row : row + 1].copy() for part in points]), goal)
            result[row] = coef

    def _descend(self, state: Descent, point: Points, goal: float) -> None:
        """Sweep until the slopes that the last sweep saw give a gap within the goal."""
        penalty, level = self.penalty, point.level[0]
        seen = point._replace(coef=state.coef[None], slope=state.slope[None])
        trail = np.empty((_SWEEPS, len(state.coef)))
        restart(state, penalty, level)
        sweep(state, penalty, level, True, 1.0)
        before = np.inf
        for _ in range(_MOST_CYCLES):
            checkpoint()
            for turn in range(_SWEEPS):
                sweep(state, penalty, level, turn == _SWEEPS - 1, _STRIDE)
                trail[turn] = state.coef
            certify(penalty, seen, self.objective.null_loss)
            if seen.gap[0] <= goal or np.array_equal(trail[-1], trail[-2]):
                return
            if seen.gap[0] > _SLOW * before:
                self._extrapolate(state, trail, level)
            before = seen.gap[0]

    def _extrapolate(self, state: Descent, trail: Floats, level: float) -> None:
        """Anderson's method: move to the mix of iterates whose steps cancel best, if lower."""
        steps = np.diff(trail, axis=0)
        products = steps @ steps.T
        products.flat[:: len(steps) + 1] += 1e-12 * products.trace() + 1e-300
        mix = np.linalg.solve(products, np.ones(len(steps)))
        reached = restart(state, self.penalty, level)
        state.coef[:] = (mix / mix.sum()) @ trail[1:]
        state.coef[state.coef * trail[-1] <= 0] = 0
        if not restart(state, self.penalty, level) <= reached:
            state.coef[:] = trail[-1]
            restart(state, self.penalty, level)
