"""Well-conditioned parts of the least-squares search, packed for the compiled branch and bound."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leanfit.compiled.lanes import aligned
from leanfit.compiled.model_space import FREE
from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.model_space import Rules
from leanfit.methods.subset.least_squares.kernels import nodes as layout
from leanfit.methods.subset.least_squares.kernels.branch import explore
from leanfit.methods.subset.least_squares.kernels.candidates import FOUND, WORK, TreeState
from leanfit.methods.subset.least_squares.kernels.nodes import NodeStack
from leanfit.methods.subset.least_squares.kernels.tuning import explore_and_tune
from leanfit.methods.subset.least_squares.reduction import Branch

# A generous bound on the relative rounding of a whole descent.
_DESCENT_ROUNDING = 1e-10
# Nominal seconds for one of the kernel's operations, and for a call of it.
_OPERATION, _CALL = 4e-10, 5e-5
_LIST_LENGTH = 256
# Only a node this stale and this far short has a subtree that repays tuning; see TreeState.
_STALE, _FAR_SHORT = 8, 3.0
# The most numbers in a stack of matrices.
_MOST_CELLS = 1 << 24


class RoundBounds(NamedTuple):
    """What all the subtrees of a round are searched with."""

    upper: Floats  # by size
    # By size: where a criterion sets `upper`, the deviance that it charges for a column; else 0.
    charges: Floats
    tuning: bool  # whether the proof is long enough for kernels/tuning.py


class Candidates(NamedTuple):
    """Models that may lie below their upper bounds. Their deviances are at least `lowest`."""

    members: Bools
    size: Ints
    lowest: Floats


@dataclass(frozen=True, eq=False)
class Subtree:
    """Nodes that wait to be searched. Terms and sizes count from the branch that they came from."""

    branch: Branch
    size: int
    scale: float  # the length of the target
    noise: float  # these two as in Reduction
    excess: float
    widths: Ints
    rules: Rules
    exhaustive: bool
    nodes: NodeStack
    capacity: int
    depth: int = 1
    # Sets of terms of which all but any one span the same space.
    circuits: Sequence[Ints] = ()

    @property
    def stack_is_full(self) -> bool:
        return self.depth == self.capacity

    def with_longer_stack(self) -> "Subtree":
        """A longer stack if this one is full, unless that would take too much memory."""
        capacity = min(2 * self.capacity, _MOST_CELLS // self.nodes.gram[0].size)
        if not self.stack_is_full or capacity <= self.capacity:
            return self
        return replace(self, capacity=capacity)._with_nodes(slice(self.depth))

    def halves(self) -> list["Subtree"]:
        """Alternate nodes go to each, which shares the work about evenly."""
        return [self._with_nodes(slice(first, self.depth, 2)) for first in range(2)]

    def _with_nodes(self, cut: slice) -> "Subtree":
        nodes = NodeStack(*(aligned((self.capacity, *a.shape[1:]), a.dtype) for a in self.nodes))
        depth = len(self.nodes.counts[cut])
        for ours, theirs in zip(self.nodes, nodes, strict=True):
            theirs[:depth] = ours[cut]
        return replace(self, nodes=nodes, depth=depth)

    def packed(self) -> "Subtree":
        """Without the unused part of the stack, for a journey to another process."""
        return replace(self, nodes=NodeStack._make(array[: self.depth] for array in self.nodes))

    def unpacked(self) -> "Subtree":
        """A copy to work on. What an executor delivers may be read-only, or be sent again."""
        own = replace(self, widths=self.widths.copy(), rules=Rules._make(map(np.array, self.rules)))
        return own._with_nodes(slice(self.depth))

    def lower_bounds(self, count: int) -> Floats:
        """A lower bound on what is left, for each of `count` sizes from 0."""
        nodes, lower = self.nodes, np.full(count, np.inf)
        counts, sizes = nodes.counts[: self.depth], np.arange(count - self.size)
        least = counts[:, layout.N_FIXED, None]
        within = (least <= sizes) & (sizes <= least + counts[:, layout.N_FREE, None])
        lowest = np.where(within, nodes.lower[: self.depth, : len(sizes)], np.inf).min(axis=0)
        lower[self.size :] = np.maximum(self._deviance(lowest), self.branch.lower)
        return lower

    def _deviance(self, rss: Floats) -> Floats:
        length = np.sqrt(np.maximum(rss - self.excess, 0) / (1 + _DESCENT_ROUNDING)) * self.scale
        return np.maximum(length - self.noise, 0) ** 2

    def _rss(self, deviance: Floats) -> Floats:
        length = (np.sqrt(np.maximum(deviance, 0)) + self.noise) / self.scale
        # No model is worse than the fixed terms alone, whose RSS is 1.
        rss = np.minimum(length**2 * (1 + _DESCENT_ROUNDING) + self.excess, 2.0)
        return np.where(deviance < 0, -1.0, rss)

    def advance(self, limits: RoundBounds, work: float) -> tuple["Subtree", Candidates, float]:
        """Search for about this much work. Return what is left, what was found, and the work."""
        terms, width = len(self.widths), self.nodes.term.shape[1]
        length, tuning = _LIST_LENGTH + 2 * width, limits.tuning and not self.exhaustive
        search = TreeState(
            upper=np.append(self._rss(limits.upper[self.size :]), [-1.0, -1.0]),
            multipliers=limits.charges[self.size :] / self.scale**2,
            widths=self.widths,
            rules=self.rules,
            grouped=bool((self.widths > 1).any()),
            exhaustive=self.exhaustive,
            stale=_STALE,
            far_short=_FAR_SHORT if tuning else np.inf,
            found=np.empty((length, terms), dtype=bool),
            found_rss=np.empty(length),
            found_size=np.empty(length, dtype=np.int64),
            counters=np.zeros(2, dtype=np.int64),
            decisions=np.full(terms, FREE),
            sizes=np.empty(width + 2, dtype=np.int64),
            pair=np.empty(2, dtype=np.int64),
            scratch=np.empty((4, width)),
            state=np.empty(terms, dtype=np.int64),
            pricing=np.empty((3, terms)),
        )
        arguments = self.nodes, self.depth, search, int(work / _OPERATION) + 1
        if tuning:
            depth = explore_and_tune(*arguments, aligned((width + 1, width), float))
        else:
            depth = explore(*arguments)
        work = _CALL + search.counters[WORK] * _OPERATION
        return replace(self, depth=depth), self._candidates(search), work

    def _candidates(self, search: TreeState) -> Candidates:
        count = search.counters[FOUND]
        members = np.tile(self.branch.fixed, (count, 1))
        members[:, self.branch.free] = search.found[:count]
        rows = np.arange(count)
        for circuit in self.circuits:
            # With its last term, a model of all but one loses the tie; one of all is redundant.
            held = members[np.ix_(rows, circuit)]
            rows = rows[~held[:, -1] | (held.sum(axis=1) < len(circuit) - 1)]
        lowest = self._deviance(search.found_rss[rows])
        return Candidates(members[rows], self.size + search.found_size[rows], lowest)
