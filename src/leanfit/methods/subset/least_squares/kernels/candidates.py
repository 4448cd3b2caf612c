"""The list of models that the least-squares branch and bound hands back, and how nodes fill it."""

from typing import NamedTuple

import numpy as np

from leanfit.compiled.decorators import vector_inline
from leanfit.compiled.model_space import admits
from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.model_space import Rules
from leanfit.methods.subset.least_squares.kernels.nodes import (
    COEF,
    CROSS,
    FIXED_RSS,
    FULL_RSS,
    N_FIXED,
    N_FREE,
    SIGN,
    NodeStack,
    backward_width,
)

# Below this RSS, on a unit target, the forward form has too few digits left to be of use.
_LEAST_FORWARD_RSS = 1e-9
# A unit column's product with a residual shows its sign once it is this far from zero.
_CLEAR_PRODUCT = 1e-6


class TreeState(NamedTuple):
    """What one call of the kernel reads and writes, besides its nodes."""

    upper: Floats  # by size: the RSS above which a model is of no interest
    multipliers: Floats  # by size: the best multiplier if it is known, else 0
    widths: Ints  # by term
    rules: Rules
    grouped: bool  # whether some term has several columns
    exhaustive: bool  # whether the nodes lack the backward form, so that all subsets are tried
    # A node needs a new diagonal after this many branchings, if this many multipliers short.
    stale: int
    far_short: float
    # The models found, with the lower estimates of their RSS and their sizes.
    found: Bools
    found_rss: Floats
    found_size: Ints
    counters: Ints  # the models found, and the operations done
    # Scratch: FREE, FIXED or OUT by term; the open sizes; two terms; four rows by column.
    decisions: Ints
    sizes: Ints
    pair: Ints
    scratch: Floats
    # Scratch for limits.py: FREE or FIXED by term, and three rows by term.
    state: Ints
    pricing: Floats


# The entries of `counters`.
FOUND, WORK = range(2)


@vector_inline
def _list(search: TreeState, fixed: Bools, more: Ints, size: int, rss: float) -> None:
    """List the model of the fixed terms and some more, if it is admissible."""
    row = search.counters[FOUND]
    members = search.found[row]
    for term in range(len(fixed)):
        members[term] = fixed[term]
    for j in range(len(more)):
        members[more[j]] = True
    if admits(search.rules, members):
        search.found_rss[row], search.found_size[row] = rss, size
        search.counters[FOUND] += 1


@vector_inline
def _has_wrong_sign(vectors: Floats, column: int, product: float) -> bool:
    return len(vectors) > SIGN and vectors[SIGN, column] * product < -_CLEAR_PRODUCT


@vector_inline
def ends_in_pairs(nodes: NodeStack, at: int, search: TreeState, count: int) -> bool:
    """Whether no open size needs more than two further columns, so that `try_pairs` ends it."""
    room = search.sizes[count - 1] - nodes.counts[at, N_FIXED]
    return room <= 2 and nodes.values[at, FIXED_RSS] > _LEAST_FORWARD_RSS


@vector_inline
def try_pairs(nodes: NodeStack, at: int, search: TreeState) -> bool:
    """Try adding each column and each pair. False if the list is too full to finish.

    Columns that are done are simply forgotten, which can only weaken the backward bounds.
    """
    gram, cross, term = nodes.gram[at], nodes.vectors[at, CROSS], nodes.term[at]
    size, lower, upper = nodes.counts[at, N_FIXED], nodes.lower[at], search.upper
    diagonal, pair, vectors = search.scratch[0], search.pair, nodes.vectors[at]
    for j in range(nodes.counts[at, N_FREE]):
        diagonal[j] = gram[j, j]
    for i in range(nodes.counts[at, N_FREE] - 1, -1, -1):
        if search.counters[FOUND] + i + 1 >= len(search.found):
            nodes.counts[at, N_FREE] = i + 1
            return False
        scale = 1 / diagonal[i] if diagonal[i] > 0 else 0.0
        rss = nodes.values[at, FIXED_RSS] - cross[i] ** 2 * scale if scale > 0 else -np.inf
        single = search.widths[term[i]] == 1
        hopeful = single and max(rss, lower[size + 1]) <= upper[size + 1]
        if hopeful and not _has_wrong_sign(vectors, i, cross[i]):
            _list(search, nodes.fixed[at], term[i : i + 1], size + 1, rss)
        if lower[size + 2] > upper[size + 2]:
            continue
        needed, row, slope, hits = max(rss - upper[size + 2], 0.0), gram[i], cross[i] * scale, 0
        # A first pass, which vectorises, nearly always shows that no pair is worth listing.
        for j in range(i):
            gain = (cross[j] - row[j] * slope) ** 2
            hits += gain >= needed * (diagonal[j] - row[j] * row[j] * scale)
        for j in range(i if hits else 0):
            gain, pivot = (cross[j] - row[j] * slope) ** 2, diagonal[j] - row[j] * row[j] * scale
            width = search.widths[term[j]]
            whole = width == 2 if term[i] == term[j] else single and width == 1
            if whole and gain >= needed * pivot:
                if _has_wrong_sign(vectors, j, cross[j] - row[j] * slope) or _has_wrong_sign(
                    vectors, i, cross[i] * diagonal[j] - row[j] * cross[j]
                ):
                    continue
                pair[0], pair[1] = term[i], term[j]
                lowest = rss - gain / pivot if pivot > 0 else -np.inf
                _list(search, nodes.fixed[at], pair, size + 2, lowest)
    return True


@vector_inline
def settle_ends(nodes: NodeStack, at: int, search: TreeState) -> None:
    """The smallest and the largest size have one model each."""
    free, size, lower = nodes.counts[at, N_FREE], nodes.counts[at, N_FIXED], nodes.lower[at]
    for end in range(2):
        added = free * end
        rss = nodes.values[at, FULL_RSS if end else FIXED_RSS]
        known = not search.exhaustive if end else search.exhaustive or rss > _LEAST_FORWARD_RSS
        if known and size + added < len(lower):
            hopeful = max(rss, lower[size + added]) <= search.upper[size + added]
            # With two free columns or fewer, `try_pairs` may have forgotten others.
            for j in range(backward_width(nodes, at) if hopeful and added > 2 else 0):
                product = nodes.vectors[at, COEF, j] / nodes.inverse[at, j, j]
                hopeful &= not _has_wrong_sign(nodes.vectors[at], j, product)
            if hopeful:
                _list(search, nodes.fixed[at], nodes.term[at, :added], size + added, rss)
            lower[size + added] = np.inf
