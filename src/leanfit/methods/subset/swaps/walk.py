"""A random walk among models, which prefers those of low rank: the kernel of annealing.py.

A step picks a term. If it is absent, it may enter. If it is present, it may stay, leave, or give
its place to any absent term. Each outcome is drawn with a weight of exp(-rank / temperature),
which is the heat-bath rule. One row of the tableau scores all the exchanges, so that few steps
are wasted on a refusal.
"""

from typing import NamedTuple

import numpy as np

from leanfit.compiled.decorators import vector_inline, vector_kernel
from leanfit.compiled.model_space import mark_movable
from leanfit.core.arrays import Bools, Floats
from leanfit.core.tolerances import WEAK_PIVOT
from leanfit.methods.subset.swaps.kernel import (
    NO_TERM,
    Tableau,
    is_open,
    move_to,
    score_exchange,
    score_move,
    sizes_of,
)

# An outcome this many temperatures worse than staying is never drawn.
_OUT_OF_REACH = 10.0
# The operations in a step, in scoring an exchange of columns, and in scoring any other move.
_STEP, _EXCHANGE, _MOVE = 200, 16, 300


class Walk(NamedTuple):
    # By size: a model's rank is slope * RSS + shift.
    slope: Floats
    shift: Floats
    # By step: the temperature, and two uniform numbers.
    temperature: Floats
    draws: Floats
    members: Bools  # where the walk starts, and afterwards where it ended
    best: Bools  # the best model on the way
    weights: Floats  # scratch, by term


@vector_inline
def _weight(walk: Walk, size: int, rss: float, rank: float, temperature: float) -> float:
    """The odds of a model against the present one, whose rank is given."""
    if size >= len(walk.slope):
        return 0.0
    gain = (rank - walk.slope[size] * rss - walk.shift[size]) / temperature
    return np.exp(min(gain, 100.0)) if gain > -_OUT_OF_REACH else 0.0


@vector_inline
def _weigh_exchanges(
    tableau: Tableau, walk: Walk, leaving: int, size: int, aliased: bool, rank: float, step: int
) -> tuple[float, int]:
    """Weigh each term as the successor of this one. Return the total and the operations."""
    matrix, starts, temperature = tableau.matrix, tableau.starts, walk.temperature[step]
    last, i = len(tableau.swept), starts[leaving]
    simple, inverse = starts[leaving + 1] - i == 1 and not aliased, -1 / matrix[i, i]
    without = matrix[last, last] + matrix[last, i] ** 2 * inverse
    needed = without - matrix[last, last] - _OUT_OF_REACH * temperature / walk.slope[size]
    total, work = 0.0, _EXCHANGE * len(walk.weights)
    for entering in range(len(walk.weights)):
        walk.weights[entering] = 0.0
        if tableau.members[entering] or not tableau.movable[entering]:
            continue
        if simple and starts[entering + 1] - starts[entering] == 1:
            gain, pivot = score_exchange(matrix, i, starts[entering], inverse)
            if gain < needed * pivot or pivot <= WEAK_PIVOT:
                continue
            growth, rss = np.int64(0), without - gain / pivot
        else:
            growth, rss = score_move(tableau, leaving, entering, aliased)
            work += _MOVE + (starts[leaving + 1] - i + starts[entering + 1] - starts[entering]) ** 3
        weight = _weight(walk, size + growth, rss, rank, temperature)
        if weight > 0 and is_open(tableau, leaving, entering):
            walk.weights[entering] = weight
            total += weight
    return total, work


@vector_kernel
def wander(tableau: Tableau, walk: Walk) -> tuple[float, np.int64]:
    """Take every step. Return the rank of the best model, and the operations done."""
    members, last = walk.members, len(tableau.swept)
    least, rank, moved, aliased = np.inf, np.inf, True, False
    size = work = np.int64(0)
    for step in range(len(walk.draws)):
        if moved:
            work += move_to(tableau, members) * last * last
            size, aliased = sizes_of(tableau)
            if size >= len(walk.slope):  # rounding has let a dependent column in
                break
            mark_movable(tableau.rules, members, tableau.movable)
            rank = walk.slope[size] * tableau.matrix[last, last] + walk.shift[size]
            for term in range(len(members) if rank < least else 0):
                walk.best[term] = members[term]
            least, moved = min(least, rank), False
        term = int(walk.draws[step, 0] * len(members))
        work += _STEP
        if not tableau.movable[term]:
            continue
        leaving, entering = (term, NO_TERM) if members[term] else (NO_TERM, term)
        growth, rss = score_move(tableau, leaving, entering, aliased)
        flip, exchanges = _weight(walk, size + growth, rss, rank, walk.temperature[step]), 0.0
        if flip > 0 and not is_open(tableau, leaving, entering):
            flip = 0.0
        if members[term]:
            exchanges, done = _weigh_exchanges(tableau, walk, term, size, aliased, rank, step)
            work += done
        drawn = walk.draws[step, 1] * (1 + flip + exchanges)
        moved = drawn < flip + exchanges
        members[term] = members[term] != moved
        for other in range(len(members) if drawn < exchanges else 0):
            drawn -= walk.weights[other]
            if drawn < 0:
                members[other] = True
                break
    return least, work
