"""Depth-first branch and bound over the subsets of some well-conditioned columns.

It lists every model whose RSS might lie at or below the upper bound of its size. The caller fits
those accurately and lowers the upper bounds; nothing is decided here.
"""

import numpy as np

from leanfit.compiled.decorators import vector_inline, vector_kernel
from leanfit.compiled.model_space import FIXED, FREE, OUT, add_implied, propagate
from leanfit.core.arrays import Ints
from leanfit.core.tolerances import SQUARES_ROUNDING, TINY
from leanfit.methods.subset.least_squares.kernels.bounds import (
    ascend,
    average_over_terms,
    joint_costs,
    single_costs,
    sort_into,
)
from leanfit.methods.subset.least_squares.kernels.candidates import (
    FOUND,
    WORK,
    TreeState,
    ends_in_pairs,
    settle_ends,
    try_pairs,
)
from leanfit.methods.subset.least_squares.kernels.limits import close_sizes, levy_tolls
from leanfit.methods.subset.least_squares.kernels.nodes import (
    AGE,
    DIAGONAL,
    DUAL,
    FULL_RSS,
    LINKED,
    MULTIPLIER,
    N_FIXED,
    N_FREE,
    RELAXED,
    SHORTFALL,
    SIGN,
    NodeStack,
    backward_width,
    drop_last,
    fix_last,
    move_last,
)

# Operations that a node costs whatever its width.
_OVERHEAD = 600
# Operations slow down with every so many columns, as nodes outgrow the caches.
_CACHED = 150
# Passes of ascent at a node under signs, whose multipliers must be nearly exact to be of use.
_SIGNED_PASSES = 3


@vector_inline
def _open_sizes(nodes: NodeStack, at: int, search: TreeState) -> int:
    """Put the sizes at which the node may still matter in `search.sizes`, and count them."""
    size, count = nodes.counts[at, N_FIXED], 0
    for k in range(size, min(size + nodes.counts[at, N_FREE] + 1, len(search.upper))):
        search.sizes[count] = k
        count += nodes.lower[at, k] <= search.upper[k]
    return count


@vector_inline
def _bound_singly(nodes: NodeStack, at: int, search: TreeState, count: int) -> float:
    """Apply the bound from single drops. Return the most that any drop may still cost."""
    free, lower, upper = nodes.counts[at, N_FREE], nodes.lower[at], search.upper
    full, rss = nodes.counts[at, N_FIXED] + free, nodes.values[at, FULL_RSS]
    costs, ordered, room = search.scratch[0], search.scratch[1], 0.0
    single_costs(nodes, at, costs)
    sort_into(ordered, costs, free)
    for i in range(count):
        k = search.sizes[i]
        lower[k] = max(lower[k], rss + ordered[full - k - 1])
        room = max(room, upper[k] - rss if lower[k] <= upper[k] else 0.0)
    for j in range(free):
        if costs[j] > room:
            search.decisions[nodes.term[at, j]] = FIXED
    return room


@vector_inline
def _bound_jointly(nodes: NodeStack, at: int, search: TreeState, count: int, room: float) -> None:
    """Apply the bound from joint drops, and rule on the terms that it leaves no choice about."""
    free, lower, term = nodes.counts[at, N_FREE], nodes.lower[at], nodes.term[at]
    costs, ordered, sums = search.scratch[0], search.scratch[1], search.scratch[2]
    known = search.multipliers[search.sizes[count // 2]]
    if known > 0:
        nodes.values[at, MULTIPLIER] = known
    for _ in range(_SIGNED_PASSES if len(search.rules.signs) else 1):
        ascend(nodes, at, min(nodes.values[at, MULTIPLIER], room))
    total = joint_costs(nodes, at, costs)
    if search.grouped:
        average_over_terms(costs, term, free, search.widths, sums)
    if len(search.rules.allowances):
        total += levy_tolls(nodes, at, search, costs)
    sort_into(ordered, costs, free)
    for j in range(free):
        total += ordered[j]
        sums[j] = total
    fix_above, drop_below, shortfall = -np.inf, np.inf, 0.0
    for i in range(count):
        k = search.sizes[i]
        drops = nodes.counts[at, N_FIXED] + free - k
        lower[k] = max(lower[k], sums[drops - 1])
        slack = search.upper[k] - sums[drops - 1]
        if slack >= 0:
            shortfall = max(shortfall, slack)
            fix_above = max(fix_above, ordered[drops - 1] + slack)
            drop_below = min(drop_below, ordered[drops] - slack if drops < free else -np.inf)
        if i == count // 2 and known <= 0:  # a multiplier suits one size; the middle prunes most
            nodes.values[at, MULTIPLIER] = (ordered[drops - 1] + ordered[min(drops, free - 1)]) / 2
    nodes.values[at, SHORTFALL] = shortfall
    for j in range(free):
        if costs[j] > fix_above:
            search.decisions[term[j]] = FIXED
        elif costs[j] < drop_below:
            search.decisions[term[j]] = OUT


@vector_inline
def _enforce(nodes: NodeStack, at: int, search: TreeState) -> int:
    """Carry out and clear the decisions, with all that they imply. Return the columns moved."""
    decisions, term = search.decisions, nodes.term[at]
    free, decided = nodes.counts[at, N_FREE], False
    limited = len(search.rules.allowances) > 0
    for each in range(len(decisions) if limited or nodes.counts[at, LINKED] else 0):
        decided |= decisions[each] != FREE
        decisions[each] = FIXED if limited and nodes.fixed[at, each] else decisions[each]
    if decided and not propagate(search.rules, decisions):
        for size in range(nodes.lower.shape[1]):
            nodes.lower[at, size] = np.inf
    for j in range(free - 1, -1, -1):
        decision = decisions[term[j]]
        if decision != FREE:
            move_last(nodes, at, j)
            search.counters[WORK] += nodes.counts[at, N_FREE] ** 2 // 4
            if decision == FIXED:
                fix_last(nodes, at, at)
            else:
                drop_last(nodes, at)
    _clear(decisions)
    return free - nodes.counts[at, N_FREE]


@vector_inline
def _clear(decisions: Ints) -> None:
    for term in range(len(decisions)):
        decisions[term] = FREE


@vector_inline
def _branching_column(nodes: NodeStack, at: int, search: TreeState) -> int:
    """The column whose two branches promise the largest product of gains in the bound.

    A drop gains what the relaxed model would miss, and a fixing gains where the dual is large, as
    the relaxation is then undecided. Each also gains what it forces on other terms. Where variance
    is inflated, a drop raises the costs of other columns. The constants come from counts of nodes.
    """
    vectors, inverse, gram = nodes.vectors[at], nodes.inverse[at], nodes.gram[at]
    free, term, multiplier = nodes.counts[at, N_FREE], nodes.term[at], nodes.values[at, MULTIPLIER]
    fixing, dropping, implied = search.scratch[0], search.scratch[1], search.scratch[2:]
    least = 0.4 * np.sqrt(multiplier) + SQUARES_ROUNDING
    linked = nodes.counts[at, LINKED]
    for each in range(len(search.widths) if linked else 0):
        fixing[each] = implied[0, each] = implied[1, each] = 0.0
    for j in range(free if linked else 0):
        fixing[term[j]] = least + abs(vectors[DUAL, j]) * np.sqrt(vectors[DIAGONAL, j])
        dropping[term[j]] = vectors[RELAXED, j] ** 2 / inverse[j, j] + 0.2 * multiplier
    if linked:
        nodes.counts[at, LINKED] = add_implied(search.rules, fixing, dropping, implied)
    best, most = free - 1, 0.0
    for j in range(free):
        fixed = least + abs(vectors[DUAL, j]) * np.sqrt(vectors[DIAGONAL, j])
        dropped = vectors[RELAXED, j] ** 2 / inverse[j, j]
        if linked:
            fixed, dropped = fixed + implied[0, term[j]], dropped + implied[1, term[j]]
        worth = (fixed * dropped) ** 2 * inverse[j, j] * gram[j, j]
        if len(vectors) > SIGN and vectors[SIGN, j] * vectors[DUAL, j] < 0:
            worth = TINY  # the bound already holds it at zero, and so would both branches
        if worth > most:
            best, most = j, worth
    return best


@vector_inline
def _branch(nodes: NodeStack, at: int, search: TreeState) -> None:
    """Drop a term from this node, and make the next node the one with that term fixed in."""
    best = _branching_column(nodes, at, search)
    term = nodes.term[at, best]
    nodes.counts[at, AGE] += 1
    move_last(nodes, at, best)
    fix_last(nodes, at, at + 1)
    drop_last(nodes, at)
    implies = search.grouped + nodes.counts[at, LINKED] + len(search.rules.allowances)
    for side in range(2 if implies else 0):
        search.decisions[term] = FIXED if side else OUT
        _enforce(nodes, at + side, search)


@vector_inline
def needs_tuning(nodes: NodeStack, at: int, search: TreeState) -> bool:
    far_short = nodes.values[at, SHORTFALL] > search.far_short * nodes.values[at, MULTIPLIER]
    return far_short and nodes.counts[at, AGE] >= search.stale


@vector_kernel
def explore(nodes: NodeStack, depth: int, search: TreeState, most_work: int) -> int:
    """Search the first `depth` nodes until work, list or stack run out. Return how many remain."""
    while 0 < depth < len(nodes.counts) and search.counters[WORK] < most_work:
        at = depth - 1
        free, width = nodes.counts[at, N_FREE], backward_width(nodes, at)
        if search.counters[FOUND] + free + 4 >= len(search.found) or needs_tuning(
            nodes, at, search
        ):
            break
        search.counters[WORK] += _OVERHEAD + width * width * (1 + width // _CACHED)
        if len(search.rules.allowances):
            close_sizes(nodes, at, search)
        settle_ends(nodes, at, search)
        count, room = _open_sizes(nodes, at, search), 0.0
        for stage in range(0 if search.exhaustive else 2):
            if count == 0 or ends_in_pairs(nodes, at, search, count):
                break
            if stage == 0:
                room = _bound_singly(nodes, at, search, count)
            else:
                _bound_jointly(nodes, at, search, count, room)
            count = _open_sizes(nodes, at, search)
        if count == 0 or ends_in_pairs(nodes, at, search, count):
            _clear(search.decisions)
            if count and not try_pairs(nodes, at, search):
                break
            depth -= 1
        elif _enforce(nodes, at, search) == 0:
            _branch(nodes, at, search)
            search.counters[WORK] += width * width
            depth += 1
    return depth
