"""Branching on all of a node's free terms at once, given the fit of its own model.

With the free terms sorted by the cost of dropping them, child g fixes those before g and drops
term g, so each other model of the node belongs to exactly one child. Sorting puts the dearest
drops at the head of the largest subtrees, as in Gatu and Kontoghiorghes (2006).
"""

import numpy as np

from leanfit.compiled.decorators import vector_helper, vector_kernel
from leanfit.compiled.model_space import FIXED, FREE, OUT
from leanfit.core.arrays import Floats, Ints
from leanfit.fitting.kernels.duality import least_rise
from leanfit.fitting.kernels.newton import ABOVE, SETTLED, Batch, Observations, remaining
from leanfit.methods.subset.glm.kernels.drops import (
    Drops,
    admit_later,
    couple,
    find_moves,
    joint_rise,
    wald_statistic,
)
from leanfit.methods.subset.glm.kernels.nodes import (
    GlmNodes,
    TreeLimits,
    charge_from,
    drop_what_cannot_fit,
    inherit_bounds,
    insert,
    prune,
)


@vector_kernel
def branch(
    data: Observations,
    batch: Batch,
    tree: TreeLimits,
    nodes: GlmNodes,
    drops: Drops,
    children: GlmNodes,
    parents: Ints,
) -> int:
    """Write the children that cannot be ruled out, and return their number."""
    born = np.int64(0)
    for m in range(len(batch.width)):
        if batch.status[m] == ABOVE:
            continue
        count = _rank_terms(data, batch, tree, nodes, m, drops)
        charge = charge_from(tree, nodes.state[m], FREE)
        settled = batch.status[m] == SETTLED
        dual = settled and data.self_concordance < np.inf
        if settled and count:
            couple(batch, m, count, drops)
        if dual and count:
            find_moves(data.z, batch, m, count, drops)
        terms, bounds = drops.term[:count], drops.single_bound
        for g in range(count - 1, -1, -1):
            drops.single_bound[g] = batch.lower[m]
            if dual:
                _bound_singly(data, batch, m, g, drops)
            most = _make_child(tree, nodes, m, terms, bounds, g, drops.ascending, children, born)
            if dual and most >= 0:
                _bound_jointly(data, batch, m, g, count, drops, charge, children.lower[born])
                most = prune(tree, children.lower[born], drops.single_bound[g])
            if most >= 0:
                _start_child(data, batch, m, g, drops, children.position[born])
                drop_what_cannot_fit(tree, children.state[born], most)
                parents[born] = m
                born += 1
            if dual:
                admit_later(drops, g, count)
    return int(born)


@vector_kernel
def branch_on_bounds(
    tree: TreeLimits,
    node: GlmNodes,
    terms: Ints,
    bounds: Floats,
    scratch: Floats,
    children: GlmNodes,
) -> int:
    """The same for one node, given its free terms in order and a bound for dropping each."""
    born = np.int64(0)
    for g in range(len(terms) - 1, -1, -1):
        most = _make_child(tree, node, np.int64(0), terms, bounds, g, scratch, children, born)
        if most >= 0:
            drop_what_cannot_fit(tree, children.state[born], most)
            born += 1
    return int(born)


@vector_helper
def _rank_terms(
    data: Observations, batch: Batch, tree: TreeLimits, nodes: GlmNodes, m: int, drops: Drops
) -> int:
    """List the free terms, dearest first, and return their number."""
    count, place = 0, int(batch.columns[m, 0] == len(data.z) - 1)
    for term in range(len(tree.starts) - 1):
        width, charge = tree.starts[term + 1] - tree.starts[term], tree.charges[term]
        if nodes.state[m, term] == FREE:
            priority = batch.coef[m, place] ** 2
            if batch.status[m] == SETTLED:
                priority = wald_statistic(batch, m, place, width, drops) / max(charge, 1)
            priority += tree.favour[term]
            g = count
            while g > 0 and drops.priority[g - 1] < priority:
                drops.term[g], drops.first[g] = drops.term[g - 1], drops.first[g - 1]
                drops.width[g], drops.priority[g] = drops.width[g - 1], drops.priority[g - 1]
                drops.charge[g] = drops.charge[g - 1]
                g -= 1
            drops.term[g], drops.first[g] = term, place
            drops.width[g], drops.priority[g], drops.charge[g] = width, priority, charge
            count += 1
        place += width * (nodes.state[m, term] != OUT)
    return count


@vector_helper
def _forecast_minimum(batch: Batch, m: int) -> float:
    return remaining(batch, m) - batch.decrement[m]


@vector_helper
def _bound_singly(data: Observations, batch: Batch, m: int, g: int, drops: Drops) -> None:
    concordance = data.self_concordance
    rise = least_rise(batch.weights[m], batch.shift[m], drops.moves[g], drops.wald[g], concordance)
    drops.single_bound[g] = max(drops.single_bound[g], _forecast_minimum(batch, m) + rise)


@vector_helper
def _bound_jointly(
    data: Observations,
    batch: Batch,
    m: int,
    g: int,
    count: int,
    drops: Drops,
    charge: int,
    lower: Floats,
) -> None:
    """Dropping r later columns too costs the r smallest gains."""
    base = _forecast_minimum(batch, m)
    base += joint_rise(batch, m, g, count, data.self_concordance, drops)
    left = charge - drops.charge[g] - 1  # when one more column goes
    for share in (0.0, 0.5, 1.0):
        total, later = base, np.int64(0)
        for h in range(count - 1, g, -1):
            total -= share * drops.coupling_gain[h] / 2
            gain, copies = drops.gain[h] + share * drops.coupling_gain[h], drops.charge[h]
            total += min(gain, 0.0) if copies == 0 else 0.0
            later = insert(drops.ascending, later, gain / max(copies, 1), copies)
        for r in range(later):
            total += drops.ascending[r]
            if left - r < len(lower):
                lower[left - r] = max(lower[left - r], total)


@vector_helper
def _make_child(
    tree: TreeLimits,
    nodes: GlmNodes,
    m: int,
    terms: Ints,
    bounds: Floats,
    g: int,
    ascending: Floats,
    children: GlmNodes,
    child: int,
) -> int:
    """Write child g, and return the most columns that a model of interest has there, or -1."""
    state, lower = children.state[child], children.lower[child]
    for term in range(len(state)):
        state[term] = nodes.state[m, term]
    for earlier in range(g):
        state[terms[earlier]] = FIXED
    state[terms[g]] = OUT
    left = charge_from(tree, state, FREE) - 1  # when one more column goes
    if not inherit_bounds(tree, nodes.lower[m], children, child):
        return -1
    if prune(tree, lower, bounds[g]) < 0:
        return -1
    # Dropping r later columns too costs the r-th smallest lone cost. The cheapest terms come
    # first, so that little is left to sort.
    later = np.int64(0)
    for h in range(len(terms) - 1, g, -1):
        later = insert(ascending, later, bounds[h], tree.charges[terms[h]])
    for r in range(max(0, left + 1 - len(lower)), later):
        lower[left - r] = max(lower[left - r], ascending[r])
    return prune(tree, lower, bounds[g])


@vector_helper
def _start_child(
    data: Observations, batch: Batch, m: int, g: int, drops: Drops, position: Floats
) -> None:
    """The forecast optimum without term g, or a cold start if there is no forecast."""
    for j in range(len(position)):
        position[j] = 0.0
    position[-1] = data.null_intercept
    if batch.status[m] == SETTLED:
        for j in range(batch.width[m]):
            forecast = batch.coef[m, j] + batch.step[m, j] + drops.direction[g, j]
            position[batch.columns[m, j]] = forecast
