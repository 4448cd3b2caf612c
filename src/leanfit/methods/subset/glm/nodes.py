"""Lists of the tree's nodes, and the batches of their own models."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leanfit.compiled.model_space import OUT
from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.fitting.batch import BatchFitter
from leanfit.fitting.fit import Fit
from leanfit.fitting.kernels.newton import Batch
from leanfit.methods.subset.glm.kernels.nodes import GlmNodes, TreeLimits


class Opened(NamedTuple):
    """What came of opening some nodes."""

    children: GlmNodes
    parents: Ints  # of each child
    models: list[tuple[Bools, Fit]]  # that may be incumbents
    seconds: Floats  # nominal, by node


def take(nodes: GlmNodes, which: Ints) -> GlmNodes:
    return GlmNodes._make(part[which] for part in nodes)


def joined(parts: Sequence[GlmNodes]) -> GlmNodes:
    if len(parts) == 1:
        return parts[0]
    return GlmNodes._make(map(np.concatenate, zip(*parts, strict=True)))


def room_for(count: int, like: GlmNodes) -> GlmNodes:
    nodes = GlmNodes._make(np.empty((count, *part.shape[1:]), part.dtype) for part in like)
    nodes.patience[:], nodes.hope[:] = 0, np.inf
    return nodes


def slack(nodes: GlmNodes, tree: TreeLimits) -> Floats:
    """How far each node's bounds must rise to rule it out. Negative if they already do."""
    return (np.where(nodes.lower < np.inf, tree.upper, -np.inf) - nodes.lower).max(axis=1)


def cutoffs(nodes: GlmNodes, tree: TreeLimits) -> tuple[Floats, Floats]:
    """The largest deviance of interest: for any model of each node, and for its own if new."""
    members, upper = nodes.state != OUT, np.where(nodes.lower < np.inf, tree.upper, -np.inf)
    own = (members @ tree.charges)[:, None] == np.arange(len(tree.upper))
    own[(members[:, None] == tree.incumbents).all(axis=2).any(axis=1)] = False
    return upper.max(axis=1), np.where(own, upper, -np.inf).max(axis=1)


def own_models(fitter: BatchFitter, nodes: GlmNodes) -> Batch:
    problem, present = fitter.problem, np.empty(nodes.position.shape, dtype=bool)
    present[:, 0], present[:, 1:] = problem.intercept, (nodes.state != OUT)[:, problem.terms.owner]
    count = present.sum(axis=1)
    places = np.argsort(~present, axis=1, kind="stable")[:, : max(count.max(), 1)]
    columns = (places - 1) % (problem.p + 1)
    return fitter.batch(columns, count, np.take_along_axis(nodes.position, columns, axis=1))
