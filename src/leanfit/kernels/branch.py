"""Depth-first branch and bound over the subsets of some well-conditioned columns.

It lists every model whose RSS might lie at or below the ceiling of its size. The caller fits those
accurately and lowers the ceilings; nothing is decided here.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from leanfit.kernels.bounds import (
    ascend,
    joint_costs,
    reweigh,
    single_costs,
    sort_into,
    spread_over_terms,
)
from leanfit.kernels.gram_schmidt import inner_kernel, vector_kernel
from leanfit.kernels.nodes import (
    ALL_IN,
    CROSS,
    DROP,
    FIX,
    FREE,
    NONE_IN,
    OPEN,
    PRICE,
    REST,
    SIZE,
    WEIGHED,
    Nodes,
    drop_last,
    fix_last,
    move_last,
)

if TYPE_CHECKING:
    from leanfit.core.arrays import Bools, Floats, Ints

# Below this RSS, on a unit target, the view from below has too few digits left to be of use.
_LEGIBLE = 1e-9
_NO_TERM = -1


class Search(NamedTuple):
    ceilings: Floats  # by size
    widths: Ints  # by term
    links: Ints  # rows of (interaction, one of its parents)
    grouped: bool  # whether some term has several columns
    blind: bool  # whether the nodes lack the view from above, so that all subsets are tried
    # The models found, with the lower estimates of their RSS and their sizes.
    found: Bools
    found_rss: Floats
    found_size: Ints
    tally: Ints  # the models found, and the operations done
    verdicts: Ints  # scratch, by term
    scratch: Floats
    spare: Floats
    knobs: Floats


FOUND, WORK = range(2)


@inner_kernel
def _list(search: Search, fixed: Bools, more: Ints, size: int, rss: float) -> None:
    """List the model of the fixed terms and some more, unless it breaks the hierarchy."""
    row = search.tally[FOUND]
    members = search.found[row]
    for term in range(len(fixed)):
        members[term] = fixed[term]
    for j in range(len(more)):
        members[more[j]] = True
    for link in range(len(search.links)):
        if members[search.links[link, 0]] and not members[search.links[link, 1]]:
            return
    search.found_rss[row], search.found_size[row] = rss, size
    search.tally[FOUND] += 1


@inner_kernel
def _close(nodes: Nodes, at: int, search: Search) -> bool:
    """Try all single columns and pairs from below. False if the list is too full to finish.

    Columns that are done are simply forgotten, which can only weaken the view from above.
    """
    gram, cross, term = nodes.gram[at], nodes.vectors[at, CROSS], nodes.term[at]
    size, floor, ceilings = nodes.counts[at, SIZE], nodes.floor[at], search.ceilings
    diagonal, excess = search.scratch[0], search.scratch[1]
    pair = search.verdicts[len(search.widths) :]
    for j in range(nodes.counts[at, FREE]):
        diagonal[j] = gram[j, j]
    for i in range(nodes.counts[at, FREE] - 1, -1, -1):
        if search.tally[FOUND] + i + 1 >= len(search.found):
            nodes.counts[at, FREE] = i + 1
            return False
        scale = 1 / diagonal[i] if diagonal[i] > 0 else 0.0
        rss = nodes.values[at, NONE_IN] - cross[i] ** 2 * scale if scale > 0 else -np.inf
        single = search.widths[term[i]] == 1
        if single and max(rss, floor[size + 1]) <= ceilings[size + 1]:
            _list(search, nodes.fixed[at], term[i : i + 1], size + 1, rss)
        if floor[size + 2] > ceilings[size + 2]:
            continue
        needed, row, slope, hits = max(rss - ceilings[size + 2], 0.0), gram[i], cross[i] * scale, 0
        for j in range(i):
            gain = (cross[j] - row[j] * slope) ** 2
            hits += gain >= needed * (diagonal[j] - row[j] * row[j] * scale)
        for j in range(i if hits else 0):
            gain, pivot = (cross[j] - row[j] * slope) ** 2, diagonal[j] - row[j] * row[j] * scale
            width = search.widths[term[j]]
            whole = width == 2 if term[i] == term[j] else single and width == 1
            if whole and gain >= needed * pivot:
                pair[0], pair[1] = term[i], term[j]
                lowest = rss - gain / pivot if pivot > 0 else -np.inf
                _list(search, nodes.fixed[at], pair, size + 2, lowest)
    return True


@inner_kernel
def _settle_ends(nodes: Nodes, at: int, search: Search) -> None:
    """The smallest and the largest size have one model each."""
    free, size, floor = nodes.counts[at, FREE], nodes.counts[at, SIZE], nodes.floor[at]
    for end in range(2):
        added = free * end
        rss = nodes.values[at, ALL_IN if end else NONE_IN]
        known = not search.blind if end else search.blind or rss > _LEGIBLE
        if known and size + added < len(floor):
            if max(rss, floor[size + added]) <= search.ceilings[size + added]:
                _list(search, nodes.fixed[at], nodes.term[at, :added], size + added, rss)
            floor[size + added] = np.inf


@inner_kernel
def _open_sizes(nodes: Nodes, at: int, search: Search, sizes: Ints) -> int:
    size, count = nodes.counts[at, SIZE], 0
    for k in range(size, min(size + nodes.counts[at, FREE] + 1, len(search.ceilings))):
        sizes[count] = k
        count += nodes.floor[at, k] <= search.ceilings[k]
    return count


@inner_kernel
def _bound(nodes: Nodes, at: int, search: Search, sizes: Ints, count: int) -> int:
    """Raise the floors and give verdicts on terms. Return how many `sizes` are still open."""
    free, floor, ceilings = nodes.counts[at, FREE], nodes.floor[at], search.ceilings
    full, rss, term = nodes.counts[at, SIZE] + free, nodes.values[at, ALL_IN], nodes.term[at]
    single, joint = search.scratch[0], search.scratch[1]
    ordered, sums = search.scratch[2], search.scratch[3]
    single_costs(nodes, at, single)
    sort_into(ordered, single, free)
    room = 0.0
    for i in range(count):
        k = sizes[i]
        floor[k] = max(floor[k], rss + ordered[full - k - 1])
        room = max(room, ceilings[k] - rss if floor[k] <= ceilings[k] else 0.0)
    fix_above, drop_below = np.inf, -np.inf
    for attempt in range(int(search.knobs[0])):
        count = _open_sizes(nodes, at, search, sizes)
        if count == 0:
            return 0
        # The dual point suits one size best. Aim at the middle one, and again if that closes it.
        aim = sizes[int((count - 1) * search.knobs[1] + 0.5)]
        price = (ordered[full - aim - 1] + ordered[min(full - aim, free - 1)]) / 2
        if attempt == 0 and nodes.values[at, PRICE] > 0:
            price = nodes.values[at, PRICE]
        ascend(nodes, at, min(price, room, 1.0), search.scratch)
        shared = joint_costs(nodes, at, joint)
        if search.grouped:
            spread_over_terms(joint, term, free, search.widths, sums)
        sort_into(ordered, joint, free)
        for j in range(free):
            shared += ordered[j]
            sums[j] = shared
        search.tally[WORK] += free * free
        fix_above, drop_below, closed = -np.inf, np.inf, 0
        for i in range(count):
            k = sizes[i]
            drops = full - k
            floor[k] = max(floor[k], sums[drops - 1])
            slack = ceilings[k] - sums[drops - 1]
            if slack >= 0:
                fix_above = max(fix_above, ordered[drops - 1] + slack)
                drop_below = min(drop_below, ordered[drops] - slack if drops < free else -np.inf)
            else:
                closed += 1
        nodes.values[at, PRICE] = (ordered[full - aim - 1] + ordered[min(full - aim, free - 1)]) / 2
        if (closed == 0 if search.knobs[2] else floor[aim] <= ceilings[aim]):
            break
    for j in range(free):
        if single[j] > room or joint[j] > fix_above:
            search.verdicts[term[j]] = FIX
        elif joint[j] < drop_below:
            search.verdicts[term[j]] = DROP
    return _open_sizes(nodes, at, search, sizes)


@inner_kernel
def _enforce(nodes: Nodes, at: int, search: Search) -> int:
    """Carry out and clear the verdicts, with all that hierarchy adds. Return the columns moved."""
    verdicts, links, term = search.verdicts, search.links, nodes.term[at]
    for link in range(len(links)):
        if verdicts[links[link, 0]] == FIX:
            verdicts[links[link, 1]] = FIX
    for link in range(len(links)):
        if verdicts[links[link, 1]] == DROP:
            verdicts[links[link, 0]] = DROP
    free = nodes.counts[at, FREE]
    for j in range(free - 1, -1, -1):
        verdict = verdicts[term[j]]
        if verdict != OPEN:
            move_last(nodes, at, j)
            search.tally[WORK] += nodes.counts[at, FREE] ** 2 // 4
            if verdict == FIX:
                fix_last(nodes, at, at)
            else:
                drop_last(nodes, at)
    for t in range(len(search.widths)):
        verdicts[t] = OPEN
    return free - nodes.counts[at, FREE]


@inner_kernel
def _weightiest(nodes: Nodes, at: int, search: Search) -> int:
    """The column that the relaxed model would miss most."""
    free, worth = nodes.counts[at, FREE], search.scratch[0]
    for j in range(free):
        worth[j] = (nodes.vectors[at, REST, j] ** 2 + search.knobs[3] * nodes.vectors[at, 0, j] ** 2) / nodes.inverse[at, j, j]
    best = free - 1
    for j in range(free):
        if worth[j] > worth[best]:
            best = j
    return best


@vector_kernel
def explore(nodes: Nodes, depth: int, search: Search, sizes: Ints, most_work: int) -> int:
    """Search the first `depth` nodes until work, list or stack run out. Return how many remain."""
    while 0 < depth < len(nodes.counts) and search.tally[WORK] < most_work:
        at = depth - 1
        if search.tally[FOUND] + nodes.counts[at, FREE] + 4 >= len(search.found):
            break
        _settle_ends(nodes, at, search)
        free, size = nodes.counts[at, FREE], nodes.counts[at, SIZE]
        search.tally[WORK] += 200 + free * free
        search.tally[2] += 1
        count = _open_sizes(nodes, at, search, sizes)
        closable = nodes.values[at, NONE_IN] > _LEGIBLE
        if count and not search.blind and not (closable and sizes[count - 1] <= size + search.knobs[5]):
            if 8 < free < search.knobs[4] * nodes.counts[at, WEIGHED] and sizes[count-1] > size + search.knobs[7]:
                reweigh(nodes, at, search.spare, search.scratch)
            count = _bound(nodes, at, search, sizes, count)
        finished = count == 0
        if count and closable and sizes[count - 1] <= size + 2:
            finished = True
            if not _close(nodes, at, search):
                break
        if finished:
            for t in range(len(search.widths)):
                search.verdicts[t] = OPEN
            depth -= 1
        elif _enforce(nodes, at, search) == 0 or (search.knobs[6] and nodes.counts[at, FREE] > 1 and sizes[count - 1] > nodes.counts[at, SIZE] + 2):
            move_last(nodes, at, _weightiest(nodes, at, search))
            term = nodes.term[at, nodes.counts[at, FREE] - 1]
            fix_last(nodes, at, depth)
            drop_last(nodes, at)
            for side in range(2 if search.grouped or len(search.links) else 0):
                search.verdicts[term] = FIX if side else DROP
                _enforce(nodes, at + side, search)
            depth += 1
    return depth
