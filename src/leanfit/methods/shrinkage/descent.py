"""The minimum of a penalised quadratic by coordinate descent, for very many active columns."""

import numpy as np
from scipy import sparse

from leanfit.core.arrays import Floats
from leanfit.core.runtime import checkpoint, map_threads
from leanfit.kernels.coordinate_descent import Descent, measure, refresh_slopes, restart, sweep
from leanfit.kernels.penalty import Points, certify
from leanfit.methods.shrinkage.losses import ColumnLoss
from leanfit.methods.shrinkage.objective import Objective

_CHAINS = 2
_SWEEPS = 5
# Each coordinate overshoots its minimum by a quarter, which correlated neighbours make good.
_STRIDE = 1.25
# A cycle of sweeps that leaves more than this share of the gap is followed by an extrapolation.
_SLOW = 0.1
# If the second leaves more than this, the groups are shuffled.
_STALLED = 0.3
# Where the quadratic is only a model, solving it beyond this share of the gap gains little.
_INEXACT = 0.01


class Sweeps:
    """A quadratic whose Hessian is never formed."""

    def __init__(self, objective: Objective, loss: ColumnLoss, coef: Floats) -> None:
        self.objective, self.penalty = objective, objective.penalty
        z, weights = loss.z, loss.row_weights(coef)
        roots = np.sqrt(weights)
        if sparse.issparse(z):
            starts, places, values = z.indptr, z.indices, z.data * roots[z.indices]
        else:
            starts, places, values = np.arange(len(z) + 1) * len(roots), np.empty(0), z * roots
        # Groups are orthonormal under the prior weights.
        ceiling = float((weights / (loss.response.weights_or_ones + 1e-300)).max())
        rows = (
            starts.astype(np.uint64),
            places.astype(np.int32, copy=False).view(np.uint32),
            values.ravel(),
        )
        self.state = Descent(*rows, ceiling, np.zeros(len(roots)), *np.zeros((6, len(coef))))
        measure(self.state, roots * z[0, 0])

    def minima(self, points: Points, cycles: int, gives_up: bool) -> tuple[Floats, bool]:
        """Coefficients after at most this many cycles for each point, and whether all settled.

        With `gives_up`, the first that does not settle leaves the later ones as they were.
        """
        result = points.coef.copy()

        def solve_chain(first: int) -> bool:
            state = self.state._replace(moved=np.zeros_like(self.state.moved))
            rows = range(first, len(result), _CHAINS)
            settled = (self._solve(state, points, row, result, cycles) for row in rows)
            return all(settled if gives_up else list(settled))

        # The number of chains ignores the number of threads, so that rounding does too.
        return result, all(map_threads(solve_chain, range(min(_CHAINS, len(result)))))

    def _solve(self, state: Descent, points: Points, row: int, result: Floats, cycles: int) -> bool:
        point, coef = Points(*[part[row : row + 1].copy() for part in points]), result[row]
        if (earlier := row - _CHAINS) >= 0:  # neighbours need much the same correction
            coef += result[earlier] - points.coef[earlier]
            coef[result[earlier] == 0] = 0
        state = state._replace(
            anchor=point.coef[0], anchor_slope=point.slope[0], coef=coef, slope=np.zeros_like(coef)
        )
        # A point that only just missed the goal aims well beyond it.
        gap, goal = point.gap[0], self.objective.goal
        goal = min(goal, max(gap, goal) / 10)
        if not self.objective.loss.family.least_squares:
            goal = max(goal, _INEXACT * gap)
        return self._descend(state, point, goal, cycles)

    def _descend(self, state: Descent, point: Points, goal: float, cycles: int) -> bool:
        """Sweep until the quadratic's gap is within the goal, and say whether it got there."""
        penalty, level = self.penalty, point.level[0]
        reached = point._replace(coef=state.coef[None], slope=state.slope[None])
        trail = np.empty((_SWEEPS, len(state.coef)))
        restart(state, penalty, level)
        order, before = np.arange(1, len(penalty.l1)), np.inf
        sweep(state, penalty, level, order, True, 1.0)
        for cycle in range(cycles):
            checkpoint()
            for turn in range(_SWEEPS):
                sweep(state, penalty, level, order, turn == _SWEEPS - 1, _STRIDE)
                trail[turn] = state.coef
            refresh_slopes(state)
            certify(penalty, reached, self.objective.null_loss)
            if reached.gap[0] <= goal or np.array_equal(trail[-1], trail[-2]):
                return True
            if reached.gap[0] > _SLOW * before:
                self._extrapolate(state, trail, level)
            if cycle == 1 and reached.gap[0] > _STALLED * before:
                # In their own order, sweeps can circle for long among correlated neighbours.
                np.random.default_rng(0).shuffle(order)
            before = reached.gap[0]
        return False

    def _extrapolate(self, state: Descent, trail: Floats, level: float) -> None:
        """Anderson's method: move to the mix of iterates whose steps cancel best, if lower."""
        steps = np.diff(trail, axis=0)
        products = steps @ steps.T
        products.flat[:: len(steps) + 1] += 1e-12 * products.trace() + 1e-300
        mix = np.linalg.solve(products, np.ones(len(steps)))
        lowest = restart(state, self.penalty, level)
        state.coef[:] = (mix / mix.sum()) @ trail[1:]
        state.coef[state.coef * trail[-1] <= 0] = 0
        if not restart(state, self.penalty, level) <= lowest:
            state.coef[:] = trail[-1]
            restart(state, self.penalty, level)
