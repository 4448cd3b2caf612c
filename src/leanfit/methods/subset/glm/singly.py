"""Opening nodes one at a time, for models that the compiled batches cannot fit.

The caller brings the fit of a node's own model, and a bound for each term that it might drop.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leanfit.compiled.model_space import FREE, OUT
from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.fitting.fit import Fit
from leanfit.fitting.neighbours import Forecast
from leanfit.methods.subset.glm.kernels.branch import branch_on_bounds
from leanfit.methods.subset.glm.kernels.nodes import GlmNodes, TreeLimits
from leanfit.methods.subset.glm.nodes import Opened, cutoffs, joined, room_for, take


class Node(NamedTuple):
    members: Bools
    free: Ints
    position: Floats
    # The largest deviance of interest: for any model of the node, and for its own.
    cutoff: float
    own_cutoff: float


class Examined(NamedTuple):
    seconds: float
    fit: Fit | None = None  # if it may be an incumbent
    drops: Forecast | None = None  # of the free terms; None if the whole node is ruled out
    start: Callable[[Bools], Floats] | None = None  # the position for a child's terms


def open_singly(examine: Callable[[Node], Examined], tree: TreeLimits, nodes: GlmNodes) -> Opened:
    families, parents, models, seconds = [room_for(0, nodes)], [], [], []
    for m, (state, *limits) in enumerate(zip(nodes.state, *cutoffs(nodes, tree), strict=True)):
        members, free = state != OUT, np.flatnonzero(state == FREE)
        found = examine(Node(members, free, nodes.position[m], *limits))
        seconds.append(found.seconds)
        models += [(members, found.fit)] if found.fit else []
        if found.drops is not None and len(free):
            node = GlmNodes._make(part[m : m + 1] for part in nodes)
            families.append(_children(tree, node, free, found))
            parents += [m] * len(families[-1].state)
    return Opened(joined(families), np.array(parents, np.int64), models, np.array(seconds))


def _children(tree: TreeLimits, node: GlmNodes, free: Ints, found: Examined) -> GlmNodes:
    assert found.drops is not None
    lower, estimate = found.drops
    order, children = np.argsort(-estimate, kind="stable"), room_for(len(free), node)
    scratch = np.empty(tree.charges.sum())
    born = branch_on_bounds(tree, node, free[order], lower[order], scratch, children)
    # The cheapest drop goes last, to be opened first, since good models are found there.
    children = take(children, np.arange(born)[::-1])
    for state, position in zip(children.state, children.position, strict=True):
        position[:] = found.start(state != OUT) if found.start else node.position[0]
    return children
