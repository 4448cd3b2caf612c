"""The search of long proofs, which refits the diagonal W of bounds.py to the node at hand.

A node may keep its parent's W, but as columns are fixed or dropped a much smaller one will do. The
bound falls by a multiple of z_j (1 - z_j) as log W_j rises, where z_j is the share of column j
that the relaxation keeps. So each W_j in turn is set to a little above the least value that leaves
M = W - H positive definite, and closest where z_j is undecided. This is coordinate descent with a
log-determinant barrier, as in Dong (2016), "Relaxing nonconvex quadratic functions by multiple
adaptive diagonal perturbations". Its margins are far wider than rounding.
"""

from leanfit.compiled.decorators import vector_inline, vector_kernel
from leanfit.compiled.lanes import subtract_row
from leanfit.core.arrays import Floats
from leanfit.core.tolerances import TINY
from leanfit.methods.subset.least_squares.kernels.bounds import ascend
from leanfit.methods.subset.least_squares.kernels.branch import explore, needs_tuning
from leanfit.methods.subset.least_squares.kernels.candidates import WORK, TreeState
from leanfit.methods.subset.least_squares.kernels.nodes import (
    AGE,
    DIAGONAL,
    DUAL,
    MULTIPLIER,
    RELAXED,
    NodeStack,
    backward_width,
)

# The factor by which W first grows, which makes M safe to invert; the weight of the barrier.
_INSIDE, _BARRIER = 1.02, 0.4
_PASSES = 2


@vector_inline
def _subtract_square(matrix: Floats, count: int, pivot: int, scale: float) -> None:
    """Subtract a multiple of the pivot row's outer product. That row is saved as row `count`."""
    for k in range(count):
        matrix[count, k] = matrix[pivot, k]
    for i in range(count):
        subtract_row(matrix, i, scale * matrix[count, i], matrix, count, count)


@vector_inline
def _invert_margin(nodes: NodeStack, at: int, swept: Floats) -> bool:
    """Fill in -inv(M), by sweeping. False if rounding has left M without an inverse."""
    free, inverse = backward_width(nodes, at), nodes.inverse[at]
    for i in range(free):
        for j in range(free):
            swept[i, j] = -inverse[i, j]
        swept[i, i] += nodes.vectors[at, DIAGONAL, i]
    for j in range(free):
        if not swept[j, j] > 0:
            return False
        scale = 1 / swept[j, j]
        _subtract_square(swept, free, j, scale)
        for i in range(free):
            swept[i, j] = swept[j, i] = swept[free, i] * scale
        swept[j, j] = -scale
    return True


@vector_inline
def tune(nodes: NodeStack, at: int, swept: Floats) -> None:
    """`swept` is scratch, with one row more than the node's matrices."""
    free, vectors = backward_width(nodes, at), nodes.vectors[at]
    for j in range(free):
        vectors[DIAGONAL, j] *= _INSIDE
    for _ in range(_PASSES if _invert_margin(nodes, at, swept) else 0):
        for j in range(free):
            old, own = vectors[DIAGONAL, j], -swept[j, j]
            kept = abs(vectors[RELAXED, j])
            kept /= kept + abs(vectors[DUAL, j]) * old + TINY
            vectors[DIAGONAL, j] = (old - 1 / own) * (1 + _BARRIER / (1 + kept * (1 - kept)))
            change = vectors[DIAGONAL, j] - old
            _subtract_square(swept, free, j, -change / (1 + change * own))
        ascend(nodes, at, nodes.values[at, MULTIPLIER])
    nodes.counts[at, AGE] = 0


@vector_kernel
def explore_and_tune(
    nodes: NodeStack, depth: int, search: TreeState, most_work: int, swept: Floats
) -> int:
    """Like `explore`, which is a kernel of its own so that short proofs need no more compiled."""
    while True:
        depth = explore(nodes, depth, search, most_work)
        if depth == 0 or not needs_tuning(nodes, depth - 1, search):
            return depth
        tune(nodes, depth - 1, swept)
        search.counters[WORK] += (1 + _PASSES) * backward_width(nodes, depth - 1) ** 3 // 4
