"""The nodes of the exact search among generalised linear models.

A node stands for every model that holds its fixed terms and any of its free ones. Its own model
holds them all. Bounds go by a model's charge: the sum of what its terms must add to its size.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leanfit.compiled.decorators import vector_helper
from leanfit.compiled.model_space import FIXED, FREE, OUT, propagate
from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.model_space import Rules


class GlmNodes(NamedTuple):
    """Along the first axis. In a search with no relaxation, `anchor` and `damping` are empty."""

    state: NDArray[np.int8]  # of each term
    position: Floats  # where to start fitting: a coefficient for each column and the constant
    lower: Floats  # by charge, a bound on the deviance; infinite if no model can matter
    patience: Ints  # how often the relaxation may yet fail. At 0, own models give the bounds
    # The rest is the state of perspective.py.
    anchor: NDArray[np.float32]  # by row
    damping: NDArray[np.float32]  # by row; 0 for one that is left out as separated
    stale: Bools  # whether some of those rows may no longer be separated
    dual: Floats  # by column
    hope: Floats  # a guess at how far the bounds must yet rise, where `lower` lags behind


class TreeLimits(NamedTuple):
    starts: Ints  # term t owns the columns starts[t]:starts[t + 1]
    charges: Ints  # by term
    rules: Rules
    upper: Floats  # by charge: the largest deviance of interest
    price: float  # about what a column must gain to be worth its place
    favour: Floats  # by term: what is added to its Wald statistic when terms are ranked
    incumbents: Bools  # the terms of each


@vector_helper
def charge_from(tree: TreeLimits, state: NDArray[np.int8], least: int) -> int:
    """The charge of the FIXED terms, and if `least` is FREE, of the free ones too."""
    charge = 0
    for term in range(len(state)):
        charge += tree.charges[term] * (state[term] >= least)
    return charge


@vector_helper
def inherit_bounds(tree: TreeLimits, parent: Floats, nodes: GlmNodes, node: int) -> bool:
    """Complete a new node from its states, and say whether the rules leave it any model."""
    state = nodes.state[node]
    consistent = propagate(tree.rules, state)
    fewest, most = charge_from(tree, state, FIXED), charge_from(tree, state, FREE)
    for charge in range(len(parent)):
        nodes.lower[node, charge] = parent[charge] if fewest <= charge <= most else np.inf
    return consistent


@vector_helper
def prune(tree: TreeLimits, lower: Floats, least: float) -> int:
    """Raise a node's bounds to `least`; return the largest charge still of interest, or -1."""
    most = -1
    for charge in range(len(lower)):
        lower[charge] = max(lower[charge], least)
        if lower[charge] > tree.upper[charge]:
            lower[charge] = np.inf
        elif lower[charge] < np.inf:
            most = charge
    return most


@vector_helper
def drop_what_cannot_fit(tree: TreeLimits, state: NDArray[np.int8], most: int) -> None:
    """Drop the free terms that, with the fixed ones, would be charged more than `most`."""
    room = most - charge_from(tree, state, FIXED)
    for term in range(len(state)):
        if state[term] == FREE and tree.charges[term] > room:
            state[term] = OUT
    propagate(tree.rules, state)


@vector_helper
def insert(ascending: Floats, count: int, value: float, copies: int) -> int:
    """Insert copies of a value among the first `count` numbers, and return the new count."""
    place = count
    while place > 0 and ascending[place - 1] > value:
        ascending[place - 1 + copies] = ascending[place - 1]
        place -= 1
    for copy in range(copies):
        ascending[place + copy] = value
    return count + copies
