"""Branching on one term at a time, in or out, under the bound of perspective.py.

A node's expansion serves a few levels below it. Those cost little, since the rows are looked at
only when a bound would rule a node out.
"""

import numpy as np

from leanfit.compiled.decorators import vector_helper, vector_kernel
from leanfit.compiled.model_space import FIXED, FREE, OUT
from leanfit.compiled.vectors import assign
from leanfit.core.arrays import Ints
from leanfit.fitting.kernels.newton import SETTLED, Batch, Observations
from leanfit.methods.subset.glm.kernels.anchors import pass_on_coefficients, pass_on_rows
from leanfit.methods.subset.glm.kernels.nodes import (
    GlmNodes,
    TreeLimits,
    charge_from,
    drop_what_cannot_fit,
    inherit_bounds,
    insert,
    prune,
)
from leanfit.methods.subset.glm.kernels.perspective import (
    Quadratics,
    Relaxed,
    ascend,
    find_costs,
    find_excess,
    find_moves,
)

# A node's bound may fail on its rows this often in succession before own models take over.
PATIENCE = 5


@vector_kernel
def split(
    data: Observations,
    batch: Batch,
    tree: TreeLimits,
    nodes: GlmNodes,
    forms: Quadratics,
    work: Relaxed,
    stack: GlmNodes,
    depths: Ints,
    children: GlmNodes,
    parents: Ints,
) -> int:
    """Write the descendants that cannot be ruled out, and return their number.

    On the stack, `dual` goes by the columns of `forms`.
    """
    born = np.int64(0)
    for m in range(len(batch.width)):
        if batch.status[m] != SETTLED:
            continue
        find_moves(data.z, batch, forms, m, nodes.damping[m], work)
        at = np.int64(0)
        _copy(nodes, m, stack, at)
        depths[0] = 0
        for j in range(forms.width[m]):
            stack.dual[0, j] = nodes.dual[m, batch.columns[m, forms.place[m, j]]]
        while at >= 0:
            patience = stack.patience[at]
            if not _bound(batch, tree, nodes, forms, m, work, stack, at, depths[at] == 0):
                at -= 1
                continue
            failed = stack.patience[at] < patience
            term = _branching_term(batch, tree, nodes.state[m], forms, m, work, stack, at)
            if term < 0 or failed or depths[at] >= forms.levels[m]:
                _copy(stack, at, children, born)
                pass_on_coefficients(batch, forms, m, stack.dual[at], children, born)
                pass_on_rows(batch, nodes, forms, m, stack.dual[at], failed, work, children, born)
                lost = _aliased_term(batch, tree, nodes.state[m], m, stack.state[at], OUT)
                children.stale[born] = lost >= 0
                children.patience[born] *= term >= 0
                parents[born] = m
                born, at = born + 1, at - 1
                continue
            depths[at] = depths[at + 1] = depths[at] + 1
            _copy(stack, at, stack, at + 1)
            stack.state[at, term], stack.state[at + 1, term] = OUT, FIXED
            at += 1
    return int(born)


@vector_helper
def _copy(source: GlmNodes, node: int, target: GlmNodes, to: int) -> None:
    for term in range(source.state.shape[1]):
        target.state[to, term] = source.state[node, term]
    assign(target.lower[to], 1.0, source.lower[node])
    assign(target.dual[to], 1.0, source.dual[node])
    target.patience[to], target.hope[to] = source.patience[node], source.hope[node]


@vector_helper
def _bound(
    batch: Batch,
    tree: TreeLimits,
    nodes: GlmNodes,
    forms: Quadratics,
    m: int,
    work: Relaxed,
    stack: GlmNodes,
    at: int,
    first: bool,
) -> bool:
    """Raise the bounds of a node on the stack, and say whether it may still matter."""
    state, lower, price = stack.state[at], stack.lower[at], tree.price
    most = prune(tree, lower, 0.0) if inherit_bounds(tree, lower, stack, at) else -1
    if most < 0:
        return False
    drop_what_cannot_fit(tree, state, most)
    inherit_bounds(tree, lower, stack, at)
    ascend(forms, m, state, stack.dual[at], price, work)
    work.sums[0] = find_costs(forms, m, state, stack.dual[at], price, work)
    free, full = np.int64(0), charge_from(tree, state, FREE)
    for term in range(len(state)):
        if state[term] == FREE and tree.charges[term]:
            cost = work.costs[term] / tree.charges[term]
            free = insert(work.ascending, free, cost, tree.charges[term])
    for r in range(free):
        work.sums[r + 1] = work.sums[r] + work.ascending[r]
    stack.hope[at] = -1.0
    for r in range(max(full - most, 0), free + 1):
        if lower[full - r] < np.inf:
            room = tree.upper[full - r] - max(lower[full - r], work.sums[r])
            stack.hope[at] = max(stack.hope[at], room)
    hopeful = stack.hope[at] >= 0
    if hopeful and not first:
        return True
    excess = find_excess(batch, forms, m, nodes.damping[m], work)
    if first:
        assign(work.usual_reach, 1.0, work.reach)
    for r in range(max(full - most, 0), free + 1):
        lower[full - r] = max(lower[full - r], work.sums[r] - excess)
    if not hopeful:
        stack.patience[at] = max(stack.patience[at] - 1, 0)
    elif excess < np.inf:
        stack.patience[at] = PATIENCE
    return prune(tree, lower, 0.0) >= 0


@vector_helper
def _aliased_term(
    batch: Batch, tree: TreeLimits, parent: np.ndarray, m: int, state: np.ndarray, wanted: int
) -> int:
    """Of the terms in this state, the aliased one with the largest coefficient, or -1."""
    best, most, place = -1, -1.0, batch.width[m]
    for term in range(len(state) - 1, -1, -1):
        for _ in range((tree.starts[term + 1] - tree.starts[term]) * (parent[term] != OUT)):
            place -= 1
            size = abs(batch.coef[m, place])
            if state[term] == wanted and batch.aliased[m, place] and size > most:
                best, most = term, size
    return best


@vector_helper
def _branching_term(
    batch: Batch,
    tree: TreeLimits,
    parent: np.ndarray,
    forms: Quadratics,
    m: int,
    work: Relaxed,
    stack: GlmNodes,
    at: int,
) -> int:
    """The free term that the relaxed model would miss most, or -1 if none is free.

    Aliased terms go first, since they weaken the bound for as long as they are free.
    """
    state = stack.state[at]
    best, most = _aliased_term(batch, tree, parent, m, state, FREE), -1.0
    for j in range(forms.width[m] if best < 0 else 0):
        own, weight = forms.inverse[m, j, j], forms.diagonal[m, j]
        undecided = 0.4 * np.sqrt(tree.price) + abs(stack.dual[at, j]) * np.sqrt(weight)
        worth = 0.0 if work.certain[j] else work.relaxed[j] ** 2 / own * undecided
        if state[forms.term[m, j]] == FREE and not worth <= most:
            best, most = forms.term[m, j], worth
    return best
