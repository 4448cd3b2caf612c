"""Signs in the bounds of a likelihood, by Lagrangian relaxation.

Give each signed column a multiplier x_j of the opposite sign. Then the deviance plus 2 x'b is at
most the deviance, for any coefficients b with the right signs. It has the same curvature, so every
dual bound holds for it, and at the best x its minimum is the sign-constrained fit. Each step takes
the x that is best for the quadratic expansion, as in sequential quadratic programming.
"""

from leanfit.compiled.decorators import vector_kernel
from leanfit.compiled.vectors import subtract
from leanfit.core.arrays import Bools, Floats
from leanfit.fitting.kernels.duality import FORECAST_ERROR, excess, largest
from leanfit.fitting.kernels.newton import ABOVE, OPEN, SETTLED, Batch, Observations, remaining
from leanfit.fitting.kernels.products import combine

# Any multipliers are valid. Ascent ends after so many passes, or one that gains this share.
_MOST_PASSES, _LEAST_GAIN = 100, 1e-9
# A step is not damped in any other way, so its reach is held to this.
_LONGEST_REACH = 2.0


@vector_kernel
def find_multipliers(inverse: Floats, signs: Floats, optimum: Floats, multipliers: Floats) -> None:
    """Move the optimum of a quadratic to its signs, by coordinate ascent on the dual."""
    for j in range(len(signs)):
        multipliers[j] = 0.0
    total = 0.0
    for _ in range(_MOST_PASSES):
        gain = 0.0
        for j in range(len(signs)):
            if signs[j] != 0:
                new = multipliers[j] + optimum[j] / inverse[j, j]
                change = (new if signs[j] * new < 0 else 0.0) - multipliers[j]
                if change != 0:
                    multipliers[j] += change
                    subtract(optimum, change, inverse[j])
                    gain += change * change * inverse[j, j]
        total += gain
        if gain <= _LEAST_GAIN * total:
            return


@vector_kernel
def hold_signs(
    data: Observations, batch: Batch, signs: Floats, waiting: Bools, reach: float, scratch: Floats
) -> None:
    """Add the multipliers' term to the fresh expansions of the `waiting` models.

    A model whose step then exceeds `reach` takes it, and is open again. `signs` is by the design's
    columns, and `scratch` has three rows.
    """
    concordance = data.self_concordance
    for m in range(len(batch.width)):
        if not waiting[m] or batch.status[m] != SETTLED:
            continue
        width, coef, step = batch.width[m], batch.coef[m], batch.step[m]
        own, optimum, multipliers = scratch[0, :width], scratch[1, :width], scratch[2, :width]
        for j in range(width):
            own[j] = 0.0 if batch.aliased[m, j] else signs[batch.columns[m, j]]
            optimum[j] = coef[j] + step[j]
        find_multipliers(batch.inverse[m], own, optimum, multipliers)
        for j in range(width):
            batch.decrement[m] -= multipliers[j] * (step[j] + optimum[j] - coef[j])
            batch.deviance[m] += 2 * multipliers[j] * coef[j]
            step[j] = optimum[j] - coef[j]
        batch.decrement[m] = max(batch.decrement[m], 0.0)
        weights, shift = batch.weights[m], batch.shift[m]
        combine(data.z, batch.columns[m, :width], step, shift)
        gap = (1 + FORECAST_ERROR) * batch.decrement[m]
        gap += excess(weights, shift, 0.0, shift, concordance)
        batch.lower[m] = max(batch.lower[m], remaining(batch, m) - gap)
        length = concordance * largest(weights, shift)
        if batch.lower[m] > batch.cutoff[m]:
            batch.status[m] = ABOVE
        elif length > reach:
            batch.status[m] = OPEN
            for j in range(width):
                coef[j] += step[j] * min(1.0, _LONGEST_REACH / length)
