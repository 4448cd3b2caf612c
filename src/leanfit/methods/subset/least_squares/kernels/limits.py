"""What a budget, a most of terms and exclusive lists add to the bounds of a node."""

import numpy as np

from leanfit.compiled.decorators import vector_helper, vector_inline
from leanfit.compiled.model_space import FIXED, FREE, price_limits
from leanfit.core.arrays import Floats
from leanfit.methods.subset.least_squares.kernels.candidates import WORK, TreeState
from leanfit.methods.subset.least_squares.kernels.nodes import (
    MULTIPLIER,
    N_FIXED,
    N_FREE,
    TOLL,
    NodeStack,
)

# Operations for each term that a limit lists.
_ENTRY = 12


@vector_inline
def _clear_worth(nodes: NodeStack, at: int, search: TreeState) -> None:
    """It is the last row of `search.pricing`. Also put the fixed terms in `search.state`."""
    for term in range(len(search.state)):
        search.state[term] = FIXED if nodes.fixed[at, term] else FREE
        search.pricing[2, term] = 0.0
    search.counters[WORK] += _ENTRY * len(search.rules.limited)


@vector_helper
def close_sizes(nodes: NodeStack, at: int, search: TreeState) -> None:
    """Close the sizes that the limits leave no room for. Each column is worth 1 to the size."""
    _clear_worth(nodes, at, search)
    worth, term = search.pricing[2], nodes.term[at]
    for j in range(nodes.counts[at, N_FREE]):
        worth[term[j]] += 1
    most = price_limits(search.rules, search.state, worth, search.pricing)
    for each in range(len(worth)):
        most += max(worth[each], 0.0)
    for size in range(nodes.counts[at, N_FIXED] + int(most + 1e-6) + 1, nodes.lower.shape[1]):
        nodes.lower[at, size] = np.inf


@vector_helper
def levy_tolls(nodes: NodeStack, at: int, search: TreeState, costs: Floats) -> float:
    """Take the tolls off the costs of dropping, and return what that adds to their shared part."""
    _clear_worth(nodes, at, search)
    worth, term = search.pricing[2], nodes.term[at]
    free, multiplier = nodes.counts[at, N_FREE], nodes.values[at, MULTIPLIER]
    for j in range(free):
        worth[term[j]] += costs[j] - multiplier
    shared = -price_limits(search.rules, search.state, worth, search.pricing)
    for j in range(free):
        toll = max(costs[j] - multiplier - worth[term[j]] / search.widths[term[j]], 0.0)
        nodes.vectors[at, TOLL, j] = toll
        shared += min(toll, costs[j])
        costs[j] = max(costs[j] - toll, 0.0)
    return shared
