"""A loss with its penalty."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.fitting.scaling import Scaling
from leanfit.methods.shrinkage.kernels.penalty import Penalty, Points, certify
from leanfit.methods.shrinkage.losses import Loss

# An l1 weight that keeps a column out.
BARRED = 1e100
# Single precision serves while the excess is above this share of the null model's objective.
ROUGH_UNTIL = 1e-9


@dataclass(frozen=True, eq=False)
class Objective:
    loss: Loss
    penalty: Penalty
    null_loss: float
    goal: float  # the largest duality gap of a solution
    # If not, as in a fold, a Newton decrement may stand in for the gap, and the loss is not wanted.
    certified: bool = True
    # A quicker stand-in for the loss, with more rounding.
    rough: Loss | None = None

    def gradients_at(self, lambdas: Floats, coef: Floats) -> Points:
        unknown = np.full((2, len(lambdas)), np.inf)
        return Points(lambdas, coef, *self.loss.values(coef, whole=False), *unknown)

    def at(self, lambdas: Floats, coef: Floats) -> Points:
        points = Points(lambdas, coef, *self.loss.values(coef), *np.empty((2, len(lambdas))))
        certify(self.penalty, points, self.null_loss)
        return points


def penalty_of(scaling: Scaling, signs: Floats, l1_ratio: float, effect: float) -> Penalty:
    """The penalty in the solver's coordinates. `effect` is a large change of linear predictor."""
    starts = scaling.starts if l1_ratio else np.arange(len(scaling.mean) + 1)
    starts = np.append(0, starts + 1)
    factor = np.append(0.0, scaling.factor)[starts[:-1]]
    mean_square = np.append(1.0, scaling.mean_square)
    rank = np.maximum(np.add.reduceat(mean_square > 0, starts[:-1], dtype=float), 1)
    largest = np.maximum.reduceat(mean_square, starts[:-1])
    reach = effect / np.sqrt(np.where(largest > 0, largest, 1.0))
    l1, l2 = l1_ratio * factor * np.sqrt(rank), (1 - l1_ratio) * factor
    return Penalty(starts, l1, l2, reach, np.append(0.0, signs)[starts[:-1]])


def restricted(penalty: Penalty, groups: Bools) -> tuple[Penalty, Ints]:
    """The penalty on the marked groups, and their columns."""
    widths = penalty.starts[1:] - penalty.starts[:-1]
    starts = np.zeros(np.count_nonzero(groups) + 1, dtype=np.int64)
    widths[groups].cumsum(out=starts[1:])
    part = Penalty(starts, *[each[groups] for each in penalty[1:]])
    return part, groups.repeat(widths).nonzero()[0]


def group_norms(penalty: Penalty, vectors: Floats) -> Floats:
    if len(penalty.l1) == vectors.shape[-1]:
        return np.abs(vectors)
    return np.sqrt(np.add.reduceat(vectors**2, penalty.starts[:-1], axis=-1))


def pulls(penalty: Penalty, gradients: Floats) -> Floats:
    """Each group's `pull`."""
    norms = group_norms(penalty, gradients)
    if penalty.sign.any():
        norms *= penalty.sign * gradients[..., penalty.starts[:-1]] >= 0
    return norms


def by_column(penalty: Penalty, values: NDArray[Any]) -> NDArray[Any]:
    """Each group's value, repeated for its columns."""
    return values.repeat(penalty.starts[1:] - penalty.starts[:-1], axis=-1)
