"""What is done at a node: its bound, the terms that the bound settles, and its split."""

from typing import NamedTuple

import numpy as np

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.methods.subset.incumbents import Goal, Incumbents
from leanfit.methods.subset.perspective.losses import Point, SquaredLoss
from leanfit.methods.subset.perspective.relaxation import Certificate, Relaxation

# Nominal seconds for a node, for each of the problem's terms there, and for fitting a model.
_NODE, _TERM, _FIT = 2e-4, 5e-8, 5e-4


class Node(NamedTuple):
    """The models of one size that hold the `fixed` terms and some of the `free`."""

    size: int
    fixed: Bools
    free: Bools
    lower: float
    start: Point
    is_root: bool = False


class Brancher:
    """Opens nodes. What it learns at the roots, `root_lower`, holds for every goal."""

    def __init__(self, incumbents: Incumbents, relaxation: Relaxation) -> None:
        self.incumbents, self.relaxation, self.loss = incumbents, relaxation, relaxation.loss
        self.space, self.terms = incumbents.space, incumbents.problem.terms
        self.counted = np.isfinite(relaxation.unit)
        # What each term adds to a model's size.
        self.widths: Ints = self._by_term(self.counted).astype(np.int64) * self.space.optional
        self.root_lower = np.zeros(len(incumbents.sizes))

    def root(self, size: int) -> Node:
        incumbents = self.incumbents
        fit = incumbents.of_size[max(k for k in incumbents.of_size if k <= size)].fit
        counted = self.counted[fit.columns]
        start = self.loss.at(fit.columns[counted], fit.coef[counted])
        return Node(size, self.space.kept, self.widths > 0, self.root_lower[size], start, True)

    def open(self, node: Node, goal: Goal) -> list[Node]:
        """The nodes that replace this one, the one to be opened first coming last."""
        self.loss.work += _NODE + _TERM * len(self.terms)
        size = node.size
        cutoff = float(self.incumbents.upper_bounds(goal)[size])
        room = size - self.incumbents.min_size - int(self.widths @ node.fixed)
        if node.lower > cutoff or room < 0 or not self.space.within_limits(node.fixed):
            return []
        free = node.free & ~self.space.with_requiring(node.free & (self.widths > room))
        free = self.space.still_free(node.fixed, free)
        available = int(self.widths @ free)
        if room in (0, available):
            self._offer(node.fixed | free)
            return []
        if available < room or room % np.gcd.reduce(self.widths[free]):
            return []
        fixed_columns, free_columns = self._columns(node.fixed), self._columns(free)
        if room == 1 and isinstance(self.loss, SquaredLoss):
            lower = self.loss.with_one_more(np.flatnonzero(fixed_columns), self.relaxation.ridge)
            self._complete(node.fixed, np.flatnonzero(free_columns), lower, size, goal)
            return []
        found, point = self.relaxation.solve(fixed_columns, free_columns, room, cutoff, node.start)
        gains = self._by_term(found.gains * free_columns)
        most = self._most_gained(gains, free)
        if node.is_root and (free == node.free).all():
            lower = self.root_lower[self.incumbents.min_size :][: len(most)]
            np.maximum(lower, found.height - most[: len(lower)], out=lower)
        node = node._replace(
            free=free, lower=max(node.lower, found.height - most[room]), start=point
        )
        if node.lower > cutoff:
            return []
        return self._branch(node, found, gains, most, room, cutoff)

    def _branch(
        self, node: Node, found: Certificate, gains: Floats, most: Floats, room: int, cutoff: float
    ) -> list[Node]:
        """Settle every term of which one child is ruled out, and if there is none, split on one."""
        widths, last = np.minimum(self.widths, room), len(most) - 1
        with_term = found.height - gains - most[room - widths]
        without = found.height + gains - most[np.minimum(room + widths, last)]
        dropped = self.space.with_requiring(node.free & (with_term > cutoff))
        fixed = self.space.with_required(node.fixed | (node.free & (without > cutoff)))
        if (dropped & fixed).any():
            return []
        free = node.free & ~dropped & ~fixed
        if (fixed != node.fixed).any() or not free.any():
            return [node._replace(fixed=fixed, free=free, is_root=False)]
        # Dropping the strongest term raises the bound most, and fixing it changes the least.
        strength, point = np.zeros(len(self.counted)), node.start
        strength[point.columns] = np.square(point.coef * self.relaxation.unit[point.columns])
        strength = self._by_term(strength)
        term = int(np.argmax(np.where(free, strength if strength[free].any() else gains, -1)))
        marked = np.arange(len(free)) == term
        grown, shrunk = self.space.with_required(fixed | marked), self.space.with_requiring(marked)
        return [
            Node(node.size, fixed, free & ~shrunk, max(node.lower, without[term]), point),
            Node(node.size, grown, free & ~grown, max(node.lower, with_term[term]), point),
        ]

    def _most_gained(self, gains: Floats, free: Bools) -> Floats:
        """By their number, the most that free columns can gain, if terms could enter in part."""
        widths = self.widths[free]
        return np.append(0.0, np.sort((gains[free] / widths).repeat(widths))[::-1].cumsum())

    def _complete(self, fixed: Bools, columns: Ints, lower: Floats, size: int, goal: Goal) -> None:
        """Offer the models with one of these columns more, for as long as they might count."""
        columns = columns[lower[columns] <= self.incumbents.upper_bounds(goal)[size]]
        for column in columns[np.argsort(lower[columns], kind="stable")]:
            if lower[column] > self.incumbents.upper_bounds(goal)[size]:
                return
            self._offer(fixed | (np.arange(len(fixed)) == self.terms.owner[column]))

    def _offer(self, members: Bools) -> None:
        self.loss.work += _FIT
        if self.space.admits(members := self.space.with_required(members)):
            self.incumbents.offer(members)

    def _columns(self, members: Bools) -> Bools:
        return members[self.terms.owner] & self.counted

    def _by_term(self, values: Floats | Bools) -> Floats:
        return np.bincount(self.terms.owner, values, len(self.terms)).astype(float)
