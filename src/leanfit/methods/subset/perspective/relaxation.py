"""The perspective relaxation of a node, solved on an active set, and its dual bound.

Write the objective as Q(u) + |u|^2. Here u holds the coefficients in units that make the ridge term
and the spare diagonal together the identity, and Q, the deviance less that diagonal, is convex.
At any u, with g minus half of Q's gradient, the tangent plane shows that no model S fits below

    Q(u) + 2 g.u - (the sum of g_j^2 over S).

So one point bounds every size, and both children of every free term (Guyard, Herzet, Elvira and
Arslan 2024, "A new branch-and-bound pruning framework for l0-regularized problems"). For the models
that add `room` free columns to the fixed ones, the best point minimises

    Q(u) + the sum of u_j^2 / z_j,    with 0 <= z <= 1, summing to `room` over the free columns.

That is sparse, and so is solved by coordinate descent on an active set (Hazimeh, Mazumder and Saab
2022, "Sparse regression at scale"), within proximal Newton steps where Q is not quadratic. The
bound holds however roughly it is solved, and needs no limit on the coefficients. A column whose g_j
has a sign that its coefficient may not take gains nothing.
"""

from typing import NamedTuple

import numpy as np

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.methods.subset.perspective.kernel import Quadratic, descend
from leanfit.methods.subset.perspective.losses import Point, SubsetLoss

# A node that cannot be discarded is solved until its duality gap is this share of its shortfall.
_ROUGH = 0.5
_MOST_STEPS, _MOST_HALVINGS = 12, 30
# The active set may double in a step, and gain this many columns besides.
_NEWCOMERS = 60
# Limits on one descent, and nominal seconds for each of its multiplications.
_MOST_SWEEPS, _MOST_MULTIPLICATIONS, _MULTIPLICATION = 2000, 4e8, 3e-10


class Certificate(NamedTuple):
    """No model fits below `height` less the `gains` of its free columns."""

    height: float
    gains: Floats


class Relaxation:
    def __init__(self, loss: SubsetLoss, ridge: Floats, spare: Floats, signs: Floats) -> None:
        self.loss, self.ridge, self.spare, self.signs = loss, ridge, spare, signs
        self.unit = np.sqrt(np.where(ridge + spare > 0, ridge + spare, np.inf))

    def solve(
        self, fixed: Bools, free: Bools, room: int, cutoff: float, start: Point
    ) -> tuple[Certificate, Point]:
        """Go on until the bound passes the cutoff, or plainly cannot. Marks are on columns."""
        point, allowed = start, (fixed | free)[start.columns]
        allowed &= self.signs[start.columns] * start.coef >= 0
        if not allowed.all():
            point = self.loss.at(start.columns[allowed], start.coef[allowed])
        best, lower = Certificate(-np.inf, np.zeros(len(free))), -np.inf
        primal, threshold = self._primal(point, fixed, room)
        for _ in range(_MOST_STEPS):
            score = self._score(point)
            gains = np.square(score)
            gains[self.signs * score < 0] = 0.0
            tangent = self._smooth(point) + 2 * float(score[point.columns] @ self._scaled(point))
            height = tangent - float(gains @ fixed) - point.error
            if (dual := height - np.partition(gains[free], -room)[-room:].sum()) > lower:
                best, lower = Certificate(height, gains), dual
            if lower > cutoff or primal - lower <= max(_ROUGH * (cutoff - primal), 4 * point.error):
                break
            active = _active_set(point.columns, fixed, free & (gains > threshold**2), gains)
            target = self._descended(point, score, active, fixed, room, cutoff, threshold)
            origin = _spread(point, active)
            for _ in range(_MOST_HALVINGS):
                moved = self.loss.at(active[target != 0], target[target != 0])
                reached, threshold = self._primal(moved, fixed, room)
                if reached <= primal + point.error:
                    break
                target = (target + origin) / 2
            else:
                break
            point, primal = moved, reached
        return best, point

    def _descended(
        self,
        point: Point,
        score: Floats,
        active: Ints,
        fixed: Bools,
        room: int,
        cutoff: float,
        threshold: float,
    ) -> Floats:
        """The active columns' coefficients that minimise the quadratic model about the point."""
        unit = self.unit[active]
        hessian = self.loss.hessian(point, active)
        hessian[np.diag_indices(len(active))] -= self.spare[active]
        hessian /= unit
        hessian /= unit[:, None]
        coef = _spread(point, active) * unit
        capped = ~fixed[active] & (np.abs(coef) > threshold)
        capped[np.flatnonzero(capped)[room - 1 :]] = False
        limits = fixed[active], self.signs[active]
        work = Quadratic(np.ascontiguousarray(hessian), *limits, coef, score[active], capped)
        sweeps = int(min(_MOST_SWEEPS, 1 + _MOST_MULTIPLICATIONS / hessian.size))
        updates = descend(work, room, float(cutoff - self._smooth(point)), point.error, sweeps)
        self.loss.work += _MULTIPLICATION * updates * (len(active) + 40)
        return coef / unit

    def _scaled(self, point: Point) -> Floats:
        return point.coef * self.unit[point.columns]

    def _smooth(self, point: Point) -> float:
        return point.deviance - float(self.spare[point.columns] @ point.coef**2)

    def _score(self, point: Point) -> Floats:
        score = point.score.copy()
        score[point.columns] += self.spare[point.columns] * point.coef
        return score / self.unit

    def _primal(self, point: Point, fixed: Bools, room: int) -> tuple[float, float]:
        """The relaxed objective, and the size of u above which z is 1."""
        u, is_fixed = self._scaled(point), fixed[point.columns]
        value = self._smooth(point) + float(u[is_fixed] @ u[is_fixed])
        sizes = np.sort(np.append(np.abs(u[~is_fixed]), np.zeros(room)))[::-1]
        # With the largest k capped, the others would share the rest of the room at these rates.
        rates = sizes[::-1].cumsum()[::-1][:room] / np.arange(room, 0, -1)
        k = int(np.argmax(sizes[:room] <= rates))
        return value + float(sizes[:k] @ sizes[:k] + (room - k) * rates[k] ** 2), float(rates[k])


def _active_set(support: Ints, fixed: Bools, violating: Bools, gains: Floats) -> Ints:
    """The support, the fixed columns, and those that violate the KKT conditions most."""
    violating[support] = False
    newcomers, most = np.flatnonzero(violating), _NEWCOMERS + len(support)
    if len(newcomers) > most:
        newcomers = newcomers[np.argpartition(gains[newcomers], -most)[-most:]]
    active = fixed.copy()
    active[support] = active[newcomers] = True
    return np.flatnonzero(active)


def _spread(point: Point, active: Ints) -> Floats:
    coef = np.zeros(len(active))
    coef[np.searchsorted(active, point.columns)] = point.coef
    return coef
