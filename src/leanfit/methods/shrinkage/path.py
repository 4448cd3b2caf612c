"""The regularisation path on a fixed set of columns, with warm starts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.methods.shrinkage.newton import minimised
from leanfit.methods.shrinkage.objective import Objective
from leanfit.methods.shrinkage.proximal import fista
from leanfit.methods.shrinkage.quadratic import QuadraticModel
from leanfit.methods.shrinkage.undamped import full_newton
from leanfit.methods.shrinkage.walk import WIDEST, predictor_corrector

# Up to this many cells a step takes longer to call than to compute, so all lambdas share each step.
_SMALL = 30_000
# A duality gap is of first order in the error, and so needs an excess this far below its goal.
_HEAD_START = 1e-8


class Minima(NamedTuple):
    """One row for each lambda. Coordinates other than `columns` are zero."""

    columns: Ints
    lambdas: Floats
    coef: Floats
    loss: Floats
    gap: Floats

    def rows(self, rows: slice | Ints) -> "Minima":
        return Minima(self.columns, *[values[rows] for values in self[1:]])

    def trimmed(self) -> "Minima":
        """Without the coordinates that are zero in all rows."""
        used = self.coef.any(axis=0)
        return self._replace(columns=self.columns[used], coef=self.coef.compress(used, axis=1))

    def on(self, columns: Ints) -> "Minima":
        """The same minima over these ascending columns, less whatever lies outside them."""
        if np.array_equal(columns, self.columns):
            return self
        places = np.minimum(np.searchsorted(columns, self.columns), len(columns) - 1)
        shared = columns[places] == self.columns
        coef = np.zeros((len(self.lambdas), len(columns)))
        coef[:, places[shared]] = self.coef if shared.all() else self.coef[:, shared]
        return self._replace(columns=columns, coef=coef)


def joined(parts: list[Minima]) -> Minima:
    """The rows of minima over the same columns."""
    return Minima(parts[0].columns, *map(np.concatenate, list(zip(*parts, strict=True))[1:]))


def solve_path(objective: Objective, lambdas: Floats, known: Minima) -> Iterator[Minima]:
    """Minima for runs of the lambdas, in order. `known` ends with the nearest to the first.

    A quick solver goes first, and the safe one ends its work.
    """
    while len(lambdas):
        coef, excess = _quickly(objective, lambdas, known)
        batch, lambdas = lambdas[: len(coef)], lambdas[len(coef) :]
        loss, gap = np.full(len(coef), np.nan), excess + (np.inf if objective.certified else 0)
        if (rest := ~(gap <= objective.goal)).any():
            points = minimised(objective, batch[rest], coef[rest])
            coef[rest], loss[rest], gap[rest] = points.coef, points.loss, points.gap
        found = Minima(known.columns, batch, coef, loss, gap)
        known = joined([known.rows(slice(-1, None)), found.rows(slice(-2, None))])
        yield found


def _quickly(objective: Objective, lambdas: Floats, known: Minima) -> tuple[Floats, Floats]:
    """Coefficients for some first lambdas, and estimates of their objective's excess."""
    loss, last = objective.loss, known.coef[-1]
    goal = objective.goal * (_HEAD_START if objective.certified else 1)
    if walks := loss.is_walked and np.count_nonzero(last) < 0.8 * WIDEST:
        coef, excess = predictor_corrector(
            objective, np.append(known.lambdas[-1], lambdas), last, goal
        )
        if len(coef):
            return coef, excess
    lambdas = lambdas[: _batch_length(objective, last)]
    coef = loss.admitted(_predicted(known, lambdas, loss.intercepts), last)
    excess = np.full(len(lambdas), np.inf)
    if loss.family.quadratic:
        if not loss.is_too_wide(len(last), len(objective.penalty.l1) < len(last)):
            start = objective.gradients_at(lambdas, last[None])
            coef = QuadraticModel(objective, start).minima(start)
    elif not walks and not loss.is_too_wide(int(np.count_nonzero(coef[-1]))):
        many = objective.penalty.l1.any() and loss.has_many_groups(coef[-1])
        coef, excess = (fista if many else full_newton)(objective, lambdas, coef, goal)
    return loss.admitted(coef, last), excess


def _batch_length(objective: Objective, coef: Floats) -> int:
    if objective.loss.family.quadratic:
        # As many as keep one compiled call short.
        return max(8, 50_000_000 // len(coef) ** 2)
    loss, size = objective.loss, int(np.count_nonzero(coef))
    if loss.dear_passes:
        return 25  # the fewest passes
    if loss.family.joint and len(coef) > loss.n and not loss.has_many_groups(coef):
        return 3  # a long step would bring far too many columns into the Hessian
    if loss.n * (len(coef) + 20) < _SMALL:
        return 100
    if loss.is_too_wide(size):
        return 2  # sweeps have no Hessian to share, and gain from a close start
    # The more rows there are to a coefficient, the less the Hessian changes along the path.
    return int(np.clip(loss.n // (2 * size + 2), 8, 12)) if size > 1 else 5


def _predicted(known: Minima, lambdas: Floats, intercepts: int) -> Floats:
    """Continue the line through the last two minima, stopping each coefficient at zero."""
    last = known.coef[-1]
    if len(known.lambdas) < 2 or known.lambdas[-2] <= known.lambdas[-1]:
        return np.tile(last, (len(lambdas), 1))
    ahead = (known.lambdas[-1] - lambdas) / (known.lambdas[-2] - known.lambdas[-1])
    coef = last + np.minimum(ahead, 2 * len(lambdas))[:, None] * (last - known.coef[-2])
    coef[:, intercepts:] *= coef[:, intercepts:] * last[intercepts:] > 0
    return coef
