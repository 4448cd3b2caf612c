"""The sign-constrained fit of a node's own model, as kernels/signs.py describes it."""

from copy import copy

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.fitting.batch import BatchFitter
from leanfit.fitting.joint.fitter import JointFitter
from leanfit.fitting.joint.newton import Expansion
from leanfit.fitting.kernels.newton import OPEN, Batch
from leanfit.methods.subset.glm.kernels.signs import find_multipliers, hold_signs

# A model that is not settled after this many steps makes do with the bounds that ignore signs.
_MOST_STEPS = 10
# A step of a joint likelihood is held to this reach, and the model is settled under the second.
_LONGEST_REACH, _SETTLED_REACH = 3.0, 0.3


def settle_with_signs(fitter: BatchFitter, batch: Batch, signs: Floats, reach: float) -> Ints:
    """Like `fitter.settle`. A settled model's deviance includes the multipliers' term."""
    steps, scratch = np.zeros_like(batch.width), np.empty((3, batch.columns.shape[1]))
    for _ in range(_MOST_STEPS):
        if not (waiting := batch.status == OPEN).any():
            break
        steps += fitter.settle(batch, np.inf, np.inf)
        hold_signs(fitter.data, batch, np.append(signs, 0.0), waiting, reach, scratch)
        batch.deviance[batch.status == OPEN] = np.inf
    return steps + fitter.settle(batch, np.inf, reach)


def point_with_signs(
    fitter: JointFitter, columns: Ints, start: Floats, signs: Floats, cutoff: float
) -> tuple[Expansion | None, int]:
    """The expansion with the multipliers' term, if it settles, and the steps that were taken."""
    sample, z, position = fitter.sample, fitter.z[columns], start[fitter.parameters(columns)]
    own = np.append(np.zeros(len(sample.null_intercepts)), signs[columns])
    for step in range(1, _MOST_STEPS + 1):
        point = Expansion(sample, z, position)
        if not (np.isfinite(point.deviance) and point.sound and point.root is not None):
            break
        multipliers = np.empty(len(own))
        find_multipliers(point.root.T @ point.root, own, position + point.step, multipliers)
        point = _with_linear_term(point, multipliers)
        if point.reach <= _SETTLED_REACH or point.lower > cutoff:
            return point, step
        position = position + point.step * min(1.0, _LONGEST_REACH / point.reach)
    return None, step


def _with_linear_term(point: Expansion, multipliers: Floats) -> Expansion:
    tilted = copy(point)
    del tilted._solution  # the step depends on the score, as do bounds, which nobody has read yet
    tilted.deviance = point.deviance + 2 * float(multipliers @ point.position)
    tilted.score = point.score - multipliers
    return tilted
