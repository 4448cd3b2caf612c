"""A generalised linear model for the walk, which fits only the moves that could win."""

import numpy as np

from leanfit.core.arrays import Ints
from leanfit.core.problem import Problem
from leanfit.core.runtime import checkpoint
from leanfit.fitting.fit import Fit
from leanfit.fitting.irls import fit_glm
from leanfit.methods.stepwise.model import Model, Moves


class GeneralisedModel(Model):
    """Sizes still come from the least-squares factorisation, as rank is the design's alone."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._fit: Fit | None = None
        self._neighbours: dict[int, Fit] = {}

    @property
    def deviance(self) -> float:
        return self.fit().deviance

    def move(self, term: int) -> None:
        super().move(term)
        self._fit, self._neighbours = self._neighbours.get(term), {}

    def moves(self, terms: Ints) -> Moves:
        return Moves(
            terms, self.sizes_after(terms), np.where(self.members[terms], self.deviance, 0)
        )

    def settle(self, moves: Moves, position: int) -> bool:
        term = int(moves.terms[position])
        if term in self._neighbours:
            return True
        checkpoint()
        members = self.members.copy()
        members[term] ^= True
        fit = fit_glm(self.problem, self.problem.terms.columns(members), self.fit())
        self._neighbours[term], moves.deviance[position] = fit, fit.deviance
        return False

    def fit(self) -> Fit:
        if self._fit is None:
            self._fit = fit_glm(self.problem, np.sort(self.basis))
        return self._fit
