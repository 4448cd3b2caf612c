"""Coordinate descent on a quadratic plus the perspective penalty of relaxation.py.

A free coefficient is either capped, at z = 1, or one of those that share what the capped leave of
the room. With `shared` the sum of the latter's absolute values and `left` that room, the penalty is
the capped and fixed squares plus `shared**2 / left`, so each coordinate has a closed-form minimum.
"""

from typing import NamedTuple

from leanfit.compiled.decorators import vector_kernel
from leanfit.compiled.vectors import subtract
from leanfit.core.arrays import Bools, Floats

# Descent ends when the duality gap is this share of the objective's distance from the cutoff.
_DECISIVE = 0.05


class Quadratic(NamedTuple):
    """A working set of columns. Descent updates the last three."""

    hessian: Floats
    fixed: Bools
    signs: Floats
    coef: Floats
    score: Floats
    capped: Bools


@vector_kernel
def descend(work: Quadratic, room: int, slack: float, tolerance: float, most_sweeps: int) -> int:
    """Return the number of updates. `slack` is the cutoff less the quadratic's present value."""
    hessian, fixed, signs, coef, score, capped = work
    shared, left, updates = 0.0, float(room), 0
    for j in range(len(coef)):
        if capped[j]:
            left -= 1.0
        elif not fixed[j]:
            shared += abs(coef[j])
    for _ in range(most_sweeps):
        for j in range(len(coef)):
            curvature = hessian[j, j]
            pull = score[j] + curvature * coef[j]
            pull = 0.0 if signs[j] * pull < 0 else pull
            size = abs(pull) / (curvature + 1.0)
            if not fixed[j]:
                if capped[j]:
                    left += 1.0
                else:
                    shared = max(shared - abs(coef[j]), 0.0)
                capped[j] = size * (left - 1.0) > shared
                if capped[j]:
                    left -= 1.0
                else:
                    size = max(abs(pull) - shared / left, 0.0) / (curvature + 1.0 / left)
                    shared += size
            step = (size if pull > 0 else -size) - coef[j]
            if step != 0.0:
                slack += step * (2.0 * score[j] - curvature * step)
                coef[j] += step
                subtract(score, step, hessian[j])
                updates += 1
        threshold = (shared / left) ** 2
        penalty, conjugate = left * threshold, room * threshold
        for j in range(len(coef)):
            if fixed[j] or capped[j]:
                penalty += coef[j] ** 2
            gain = 0.0 if signs[j] * score[j] < 0 else score[j] ** 2
            conjugate += gain if fixed[j] else max(gain - threshold, 0.0)
            conjugate -= 2.0 * score[j] * coef[j]
        if abs(penalty + conjugate) <= max(_DECISIVE * abs(slack - penalty), tolerance):
            break
    return updates
