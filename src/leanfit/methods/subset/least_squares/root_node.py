"""The node that a subtree starts from, in the two forms that kernels/nodes.py describes."""

import numpy as np

from leanfit.compiled.lanes import aligned, padded
from leanfit.core.arrays import Floats, Ints
from leanfit.core.model_space import Rules
from leanfit.core.tolerances import SUM_ROUNDING
from leanfit.methods.subset.least_squares.kernels import nodes as layout
from leanfit.methods.subset.least_squares.kernels.nodes import NodeStack
from leanfit.methods.subset.least_squares.reduction import Branch, Reduction
from leanfit.methods.subset.least_squares.subtrees import Subtree

# The numbers in a stack of matrices, until it has to grow.
_STACK_CELLS = 1 << 18
# The dominating diagonal is raised by this share, since the bound divides by what it has to spare.
_STRICTLY = 1e-6
_BALANCING_STEPS = 3


def subtree_of(branch: Branch, reduction: Reduction, rules: Rules, sizes: int) -> Subtree:
    """The subtree of a branch, for `sizes` sizes from 0. It is exhaustive unless factorised."""
    columns, inverse_root, free = reduction.columns, reduction.inverse_root, len(reduction.term)
    scale = float(np.linalg.norm(reduction.target)) or 1.0
    target, shift = reduction.target / scale, SUM_ROUNDING * (free + 8)
    term = (np.cumsum(branch.free) - 1)[reduction.term]
    widths = np.bincount(term)
    ruled = len(rules.signs) or len(rules.allowances)
    vectors = layout.TOLL + 1 if ruled else layout.SIGN
    nodes = _empty_nodes(free, len(widths), sizes - reduction.size + 2, vectors)
    if len(rules.signs):
        nodes.vectors[0, layout.SIGN, :free] = rules.signs[term]
    nodes.term[0, :free] = term
    nodes.counts[0] = free, 0, 0, len(rules.requirements) > 0, 0
    nodes.lower[0] = np.where(_reachable(widths, nodes.lower.shape[1]), 0.0, np.inf)
    nodes.lower[0, free - reduction.dependent + 1 :] = np.inf
    nodes.gram[0, :free, :free] = columns.T @ columns - shift * np.eye(free)
    nodes.vectors[0, layout.CROSS, :free] = target @ columns
    nodes.values[0, layout.FIXED_RSS] = target @ target - shift
    noise = reduction.noise
    if inverse_root is None:
        np.fill_diagonal(nodes.inverse[0], 1.0)
    else:
        inverse = inverse_root @ inverse_root.T
        np.fill_diagonal(inverse, inverse.diagonal() * (1 + shift))
        nodes.inverse[0, :free, :free] = inverse
        nodes.vectors[0, [layout.COEF, layout.RELAXED], :free] = inverse_root @ target[:free]
        nodes.vectors[0, layout.DIAGONAL, :free] = _tight_diagonal(inverse)
        nodes.values[0, layout.FULL_RSS] = target[free:] @ target[free:]
        noise += (noise + shift * scale) * np.sqrt(np.trace(inverse) / free)
    return Subtree(
        branch=branch,
        size=reduction.size,
        scale=scale,
        noise=noise,
        excess=reduction.excess,
        widths=widths,
        rules=rules,
        exhaustive=inverse_root is None,
        nodes=nodes,
        capacity=len(nodes.counts),
    )


def _empty_nodes(free: int, terms: int, sizes: int, vectors: int) -> NodeStack:
    width = padded(free)
    capacity = min(max(4, _STACK_CELLS // width**2), terms + 2, sizes + 1)
    nodes = NodeStack(
        inverse=aligned((capacity, width, width), float),
        gram=aligned((capacity, width, width), float),
        vectors=aligned((capacity, vectors, width), float),
        term=np.empty((capacity, width), dtype=np.int64),
        counts=np.empty((capacity, 5), dtype=np.int64),
        values=np.empty((capacity, 4)),
        fixed=np.empty((capacity, terms), dtype=bool),
        lower=np.empty((capacity, sizes)),
    )
    for array in nodes:
        array[0] = 0
    return nodes


def _reachable(widths: Ints, count: int) -> list[bool]:
    """Which of the sizes below `count` are sums of some of the widths."""
    sums = 1
    for width in widths.tolist():
        sums |= sums << width
    return [bool(sums >> size & 1) for size in range(count)]


def _tight_diagonal(matrix: Floats) -> Floats:
    """A small diagonal that only just exceeds a positive definite matrix."""
    weight = matrix.diagonal().copy()
    for _ in range(_BALANCING_STEPS):
        # Columns that load on the leading eigenvectors get more weight, so the rest need less.
        power = np.linalg.matrix_power(matrix / np.sqrt(np.outer(weight, weight)), 4)
        weight *= np.einsum("ij,ij->i", power, power) ** (1 / 6)
    largest = np.linalg.eigvalsh(matrix / np.sqrt(np.outer(weight, weight)))[-1]
    return weight * largest * (1 + _STRICTLY)
