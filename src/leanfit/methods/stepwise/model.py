"""The model that a walk stands on, and the moves that lead away from it."""

from typing import NamedTuple

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.core.problem import Problem
from leanfit.core.tolerances import DEPENDENT
from leanfit.fitting.fit import Fit
from leanfit.kernels.updating import back_substitute, empty_factorisation, move, try_moves


class Moves(NamedTuple):
    """Terms in ascending order, and the model that adding or dropping each one leads to."""

    terms: Ints
    size: Ints
    deviance: Floats

    def take(self, positions: Ints) -> "Moves":
        return Moves(self.terms[positions], self.size[positions], self.deviance[positions])


class Model:
    """A least-squares model, which moves by updating its factorisation. It starts without terms."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.members = np.zeros(len(problem.terms), dtype=bool)
        self.size = 0
        self.width = 0  # its columns, dependent ones included
        self._qr = empty_factorisation(
            problem.root, DEPENDENT * problem.norms, problem.terms.starts
        )
        self._rss = float(problem.norms[-1]) ** 2

    @property
    def deviance(self) -> float:
        return self._rss

    @property
    def basis(self) -> Ints:
        """Its independent columns, in no particular order."""
        return self._qr.basis[: self.size].copy()

    def move(self, term: int) -> None:
        self._rss = move(self._qr, term)
        self.size = self._qr.rank.item()
        self.members[term] = added = not self.members[term]
        self.width += (1 if added else -1) * self.problem.terms.widths.item(term)

    def moves(self, terms: Ints) -> Moves:
        """Sizes are exact. A deviance may be only a lower bound until `settle` has seen it."""
        moves = Moves(terms, np.empty(len(terms), dtype=np.int64), np.empty(len(terms)))
        try_moves(self._qr, terms, moves.deviance, moves.size)
        return moves

    def sizes_after(self, terms: Ints) -> Ints:
        return Model.moves(self, terms).size

    def settle(self, moves: Moves, position: int) -> bool:
        """Whether that move's deviance was exact. If not, it is raised towards the exact one."""
        return True

    def fit(self) -> Fit:
        basis, coef, center = self.basis, np.empty(self.size), self.problem.center
        back_substitute(self._qr.columns, basis, coef)
        return Fit(basis, coef, float(center[-1] - center[basis].dot(coef)), self._rss)
