"""Beam search for the least RSS at each size, by adding, dropping or exchanging one term.

The Gram matrix is kept swept on the current model (Goodnight 1979, "A tutorial on the SWEEP
operator"), so that a move of single columns is scored from a few entries. The search ends at local
optima: it proposes, and proves nothing.
"""

from typing import Any, NamedTuple

import numpy as np

from leanfit.compiled.decorators import vector_helper, vector_inline, vector_kernel
from leanfit.compiled.lanes import subtract_row
from leanfit.compiled.model_space import mark_movable, may_move
from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.model_space import Rules
from leanfit.core.tolerances import SQUARES_ROUNDING, WEAK_PIVOT

NO_TERM = -1
# A swap costs the cube of its columns. Wider ones are left to an add and then a drop.
_WIDEST_SWAP = 40


class Tableau(NamedTuple):
    """`matrix` is the Gram matrix of [unit columns, unit target], swept on `swept`.

    Its last entry is then the RSS of `members`, and its last row holds their coefficients.
    """

    matrix: Floats
    swept: Bools
    members: Bools
    starts: Ints  # term t owns the columns starts[t]:starts[t + 1]
    rules: Rules
    largest_swapped: int  # larger models only gain or lose a term
    # Scratch: which terms may move, and a small tableau with the columns that it stands for.
    movable: Bools
    small: Floats
    picked: Ints


class Beam(NamedTuple):
    """The best few models seen of each size, in slots along the second axis, in no order."""

    rss: Floats
    members: Bools
    coef: Floats
    unexplored: Bools  # whether its neighbours are yet to be scored
    worst_rss: Floats  # by size: the highest RSS in its slots, which a newcomer must beat


@vector_inline
def sweep(matrix: Floats, pivot: int) -> None:
    """Take a column into the model, or out of it."""
    count, row = len(matrix), matrix[pivot]
    inverse = 1 / row[pivot]
    for i in range(count):
        if i != pivot:
            subtract_row(matrix, i, row[i] * inverse, matrix, pivot, count)
    for i in range(count):
        row[i] *= abs(inverse)
        matrix[i, pivot] = row[i]
    row[pivot] = -inverse


@vector_inline
def move_to(tableau: Tableau, members: Bools) -> int:
    """Sweep until the tableau holds this model, and return the number of sweeps."""
    sweeps = 0
    for entering in range(2):  # columns leave first, as they may be in the way of others
        for term in range(len(members)):
            tableau.members[term] = members[term]
            if members[term] != entering:
                continue
            for j in range(tableau.starts[term], tableau.starts[term + 1]):
                if tableau.swept[j] != entering and (
                    not entering or tableau.matrix[j, j] > WEAK_PIVOT
                ):
                    sweep(tableau.matrix, j)
                    tableau.swept[j] = entering
                    sweeps += 1
    return sweeps


@vector_inline
def _record(
    tableau: Tableau, beam: Beam, leaving: int, entering: int, size: int, rss: float
) -> None:
    """Give a neighbour of the tableau's model the worst slot of its size, if it is better.

    It must gain more than rounding could, or the search might circle.
    """
    if size >= len(beam.worst_rss) or not rss < beam.worst_rss[size] - SQUARES_ROUNDING:
        return
    held, worst = beam.rss[size], 0
    for slot in range(len(held)):
        if abs(held[slot] - rss) <= SQUARES_ROUNDING:  # the same model, or one as good
            return
        worst = slot if held[slot] >= held[worst] else worst
    if not is_open(tableau, leaving, entering):
        return
    held[worst], beam.unexplored[size, worst] = rss, True
    for term in range(len(tableau.members)):
        beam.members[size, worst, term] = tableau.members[term] != (term in (leaving, entering))
    beam.worst_rss[size] = rss
    for slot in range(len(held)):
        beam.worst_rss[size] = max(beam.worst_rss[size], held[slot])


@vector_inline
def _pick(tableau: Tableau, count: int, term: int, swept: bool) -> int:
    """Append the term's swept, or unswept, columns to the first `count` picked ones."""
    if term != NO_TERM:
        for j in range(tableau.starts[term], tableau.starts[term + 1]):
            if tableau.swept[j] == swept:
                tableau.picked[count] = j
                count += 1
    return count


@vector_inline
def score_move(tableau: Tableau, leaving: int, entering: int, aliased: bool) -> tuple[int, float]:
    """The change in size and the RSS after a move, made on a copy of the entries that it touches.

    `aliased` says that the model has dependent columns. The RSS is infinite if a term enters
    that adds nothing.
    """
    small, picked = tableau.small, tableau.picked
    gone = count = _pick(tableau, np.int64(0), leaving, np.True_)
    # Dependent columns of the terms that stay may take the place of those that leave.
    for term in range(len(tableau.members) if aliased and gone else 0):
        if tableau.members[term] and term != leaving:
            count = _pick(tableau, count, term, np.False_)
    staying = count
    count = _pick(tableau, count, entering, np.False_)
    picked[count] = len(tableau.swept)
    for i in range(count + 1):
        for j in range(i, count + 1):
            small[i, j] = tableau.matrix[picked[i], picked[j]]
    adds, growth = entering == NO_TERM, 0
    for k in range(count):
        if k < gone or small[k, k] > WEAK_PIVOT:
            growth += -1 if k < gone else 1
            adds |= k >= staying
            for i in range(k + 1, count + 1):
                share = small[k, i] / small[k, k]
                for j in range(i, count + 1):
                    small[i, j] -= share * small[k, j]
    return growth, small[count, count] if adds else np.inf


@vector_inline
def is_open(tableau: Tableau, leaving: int, entering: int) -> bool:
    """Whether a move of movable terms leads to an admissible model."""
    if not may_move(tableau.rules, tableau.members, leaving, entering):
        return False
    return not len(tableau.rules.signs) or _keeps_signs(
        tableau, np.int64(leaving), np.int64(entering)
    )


@vector_helper
def _keeps_signs(tableau: Tableau, leaving: int, entering: int) -> bool:
    """Back substitution in the small tableau of the move gives the change in each coefficient."""
    matrix, small, picked = tableau.matrix, tableau.small, tableau.picked
    score_move(tableau, leaving, entering, np.False_)
    last, count = len(tableau.swept), 0
    while picked[count] != last:
        count += 1
    for k in range(count - 1, -1, -1):
        for later in range(k + 1, count):
            small[k, count] -= small[k, later] * small[later, count]
        moves = tableau.swept[picked[k]] or small[k, k] > WEAK_PIVOT
        small[k, count] = small[k, count] / small[k, k] if moves else 0.0
    signs = tableau.rules.signs
    if entering != NO_TERM and count and signs[entering] * small[count - 1, count] < 0:
        return False
    for term in range(len(signs)):
        j = tableau.starts[term]
        if signs[term] != 0 and tableau.swept[j] and term != leaving:
            coef = matrix[last, j]
            for k in range(count):
                coef -= matrix[picked[k], j] * small[k, count]
            if signs[term] * coef < 0:
                return False
    return True


@vector_inline
def score_exchange(matrix: Floats, i: int, j: int, inverse: float) -> tuple[float, float]:
    """What column j gains once column i has left, as a numerator and its pivot.

    `inverse` is -1 / matrix[i, i].
    """
    last = len(matrix) - 1
    gain = (matrix[last, j] + matrix[i, j] * matrix[last, i] * inverse) ** 2
    return gain, matrix[j, j] + matrix[i, j] ** 2 * inverse


@vector_inline
def sizes_of(tableau: Tableau) -> tuple[Any, Any]:
    """The size of the tableau's model, and whether it has dependent columns."""
    size = width = np.int64(0)
    for term in range(len(tableau.members)):
        width += tableau.members[term] * (tableau.starts[term + 1] - tableau.starts[term])
    for j in range(len(tableau.swept)):
        size += tableau.swept[j]
    return size, width > size


@vector_inline
def _is_cheap(starts: Ints, leaving: int, entering: int) -> bool:
    if leaving == NO_TERM or entering == NO_TERM:
        return True
    width = starts[leaving + 1] - starts[leaving] + starts[entering + 1] - starts[entering]
    return bool(width <= _WIDEST_SWAP)


@vector_inline
def _score_neighbours(tableau: Tableau, beam: Beam, size: int, aliased: bool) -> None:
    """Try every add, drop and swap."""
    matrix, starts, members = tableau.matrix, tableau.starts, tableau.members
    last = len(tableau.swept)
    for leaving in range(NO_TERM, len(members)):
        if leaving != NO_TERM and not (members[leaving] and tableau.movable[leaving]):
            continue
        simple = leaving != NO_TERM and starts[leaving + 1] - starts[leaving] == 1 and not aliased
        i = starts[max(leaving, 0)]
        inverse, coef = -1 / matrix[i, i], matrix[last, i]
        without = matrix[last, last] + coef * coef * inverse
        may_enter = leaving == NO_TERM or size <= tableau.largest_swapped
        for entering in range(NO_TERM, len(members) if may_enter else 0):
            if entering != NO_TERM and (members[entering] or not tableau.movable[entering]):
                continue
            if simple and entering != NO_TERM and starts[entering + 1] - starts[entering] == 1:
                gain, pivot = score_exchange(matrix, i, starts[entering], inverse)
                if gain > (without - beam.worst_rss[size]) * pivot and pivot > WEAK_PIVOT:
                    _record(tableau, beam, leaving, entering, size, without - gain / pivot)
            elif leaving != entering and _is_cheap(starts, leaving, entering):
                growth, rss = score_move(tableau, leaving, entering, aliased)
                _record(tableau, beam, leaving, entering, size + growth, rss)


@vector_inline
def _next_unexplored(beam: Beam, size: int) -> tuple[int, int]:
    """The size and slot of the best unexplored model, at the nearest size with one; or -1."""
    nearest = best = -1
    for other in range(len(beam.unexplored)):
        for slot in range(beam.unexplored.shape[1]):
            if beam.unexplored[other, slot] and (
                nearest < 0
                or abs(other - size) < abs(nearest - size)
                or (other == nearest and beam.rss[other, slot] < beam.rss[other, best])
            ):
                nearest, best = other, slot
    return nearest, best


@vector_kernel
def improve(tableau: Tableau, beam: Beam, most_sweeps: int) -> None:
    """Score the neighbours of unexplored models until none is left or the sweeps are used up.

    The one nearest in size to the last comes next, so a lone small model grows as in
    forward search and a lone large one shrinks as in backward search, with swaps at every size.
    """
    last, size = len(tableau.swept), np.int64(0)
    while most_sweeps > 0:
        row, slot = _next_unexplored(beam, size)
        if row < 0:
            return
        most_sweeps -= 1 + move_to(tableau, beam.members[row, slot])
        size, aliased = sizes_of(tableau)
        for j in range(last):
            beam.coef[row, slot, j] = tableau.matrix[last, j] * tableau.swept[j]
        beam.unexplored[row, slot] = False
        beam.rss[row, slot] = min(beam.rss[row, slot], tableau.matrix[last, last])
        if size < len(beam.rss):
            mark_movable(tableau.rules, tableau.members, tableau.movable)
            _score_neighbours(tableau, beam, size, aliased)
