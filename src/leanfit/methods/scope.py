"""Which models a search of the terms may visit."""

import numpy as np

from leanfit.core.arrays import Bools
from leanfit.core.errors import LeanfitError, counted
from leanfit.core.problem import Problem
from leanfit.methods.keywords import SubsetKeywords


class Scope:
    """Models hold the kept terms, respect hierarchy, and leave a degree of freedom to judge by."""

    def __init__(self, problem: Problem, keywords: SubsetKeywords) -> None:
        terms = problem.terms
        self.free = ~terms.kept
        needs = terms.parents if keywords.hierarchy else {}
        pairs = [(child, parent) for child, parents in needs.items() for parent in parents]
        # Term `children[k]` needs term `parents[k]`.
        self.children, self.parents = np.array(pairs, dtype=np.int64).reshape(-1, 2).T.copy()
        self.max_size = problem.p if keywords.max_size is None else keywords.max_size
        self.unsaturated = problem.n - problem.intercept - 1
        self.largest = min(self.max_size, self.unsaturated)

    def droppable(self, members: Bools) -> Bools:
        """Of one model, or of one in each row."""
        droppable = members & self.free
        *rows, pairs = members[..., self.children].nonzero()
        droppable[*rows, self.parents[pairs]] = False
        return droppable

    def check_smallest(self, size: int) -> None:
        if size > self.max_size:
            raise LeanfitError(
                f"max_size is {self.max_size}, but the terms that must be in every model already "
                f"have {counted(size, 'coefficient')}. Raise max_size, or require fewer terms."
            )
