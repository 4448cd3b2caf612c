"""The rule that a model holds an interaction only with all of its parents."""

import numpy as np

from leanfit.core.arrays import Bools, Ints
from leanfit.core.terms import Terms


class Hierarchy:
    """Term `children[k]` needs term `parents[k]`, and `links` holds the same pairs as rows.

    A term is linked to all its lower-order terms, so one pass over the links reaches them all.
    Where the rule is not enforced, there are no links.
    """

    def __init__(self, terms: Terms, enforced: bool) -> None:
        needs = terms.parents if enforced else {}
        pairs = [(child, parent) for child, parents in needs.items() for parent in parents]
        self.links = np.array(pairs, dtype=np.int64).reshape(-1, 2)
        self.children, self.parents = self.links.T
        self.free = ~terms.kept

    def allows(self, members: Bools) -> bool:
        return not len(self.links) or bool(members[self.parents[members[self.children]]].all())

    def with_parents(self, marked: Bools) -> Bools:
        closed = marked.copy()
        closed[self.parents[marked[self.children]]] = True
        return closed

    def with_children(self, marked: Bools) -> Bools:
        closed = marked.copy()
        closed[self.children[marked[self.parents]]] = True
        return closed

    def addable(self, members: Bools) -> Bools:
        """The absent terms whose parents are all in the model."""
        addable = ~members
        addable[self.children[~members[self.parents]]] = False
        return addable

    def droppable(self, members: Bools) -> Bools:
        """The terms that are neither kept nor needed: of one model, or of one in each row."""
        droppable = members & self.free
        *rows, links = members[..., self.children].nonzero()
        droppable[*rows, self.parents[links]] = False
        return droppable

    def links_among(self, chosen: Bools) -> Ints:
        """The links between chosen terms, which are numbered as if there were no others."""
        links = self.links[chosen[self.links].all(axis=1)]
        return np.ascontiguousarray((np.cumsum(chosen) - 1)[links])
