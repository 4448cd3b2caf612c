"""One accelerated proximal gradient step for each of several lambdas."""

import numpy as np

from leanfit.compiled.decorators import vector_kernel
from leanfit.compiled.rows import each, larger, summed
from leanfit.core.arrays import Floats, Ints
from leanfit.core.tolerances import TINY
from leanfit.methods.shrinkage.kernels.penalty import Penalty, pull

# A lambda's vectors: its coefficients, the point ahead, that point's last move, its last gradient.
COEF, AHEAD, CHANGE, GRADIENT = range(4)
# Its numbers.
LAMBDA, AGE, CURVATURE, PROMISE = range(4)


@vector_kernel
def step_each(
    penalty: Penalty, owner: Ints, gradients: Floats, vectors: Floats, numbers: Floats, kept: Floats
) -> None:
    """`gradients` are those ahead. A step's length follows the curvature that the last one met."""
    for row in range(len(gradients)):
        gradient, own = gradients[row], numbers[row]
        coef, ahead = vectors[row, COEF], vectors[row, AHEAD]
        change, earlier = vectors[row, CHANGE], vectors[row, GRADIENT]
        squares, along = 0.0, 0.0
        for j in each(len(coef)):
            fall = earlier[j] - gradient[j]
            squares, along = squares + summed(fall * fall), along + summed(fall * change[j])
        if along != 0:
            own[CURVATURE] = max(0.9 * own[CURVATURE], squares / abs(along))
        length, target = 1 / own[CURVATURE], change
        for j in each(len(coef)):
            earlier[j], target[j] = gradient[j], ahead[j] + length * gradient[j]
        shrink = length * own[LAMBDA]
        for group in each(len(kept)):
            share = 1 - shrink * penalty.l1[group] / (pull(penalty, group, target) + TINY)
            kept[group] = larger(share, 0.0) / (1 + shrink * penalty.l2[group])
        squares, along = 0.0, 0.0
        for j in each(len(coef)):
            target[j] *= kept[np.uint64(owner[j])]
            step = target[j] - ahead[j]
            squares += summed(step * step)
            along += summed(step * (target[j] - coef[j]))
        own[PROMISE], own[AGE] = squares / length, 1.0 if along < 0 else own[AGE] + 1
        momentum = (own[AGE] - 1) / (own[AGE] + 2)
        for j in each(len(coef)):
            further = target[j] + momentum * (target[j] - coef[j])
            coef[j] = target[j]
            change[j] = further - ahead[j]
            ahead[j] = further
