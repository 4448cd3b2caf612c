"""Picks a walk's moves one at a time, so that they lead to admissible models.

From a model that breaks a limit or a sign, as the full model may, the walk first mends it. Such
models are on the way, but not on the path.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leanfit.core.arrays import Bools
from leanfit.core.model_space import ModelSpace
from leanfit.core.problem import Problem
from leanfit.fitting.fit import Fit
from leanfit.methods.signed_fits import wrong_in_fit
from leanfit.methods.stepwise.kernels.walk import NO_MOVE, MoveLimits, Moves


class Picker(NamedTuple):
    """Each gives the position of the best move from a model of a size and deviance, or NO_MOVE."""

    # Given the model's terms too, and the moves with their RSS. It leaves its pick's true deviance.
    by_rss: Callable[[Bools, int, float, Moves], int]
    by_deviance: Callable[[int, float, Moves], int]


class Place(NamedTuple):
    """The model that a walk stands on, and the moves that its requirements and sizes leave open."""

    members: Bools
    size: int
    rss: float
    moves: Moves


class Steering(NamedTuple):
    problem: Problem
    space: ModelSpace
    limits: MoveLimits
    fit: Callable[[Bools], Fit]
    usual: Picker
    # Picks the best move even if it is worse than staying.
    insistent: Picker
    # Whether the walk is to pass every size on its way down.
    descends: bool

    def admits(self, members: Bools) -> bool:
        return self.space.within_limits(members) and not self._wrong_signs(members).any()

    def next_model(self, place: Place) -> Bools | None:
        members, space = place.members, self.space
        if self.admits(members):
            model = self._best(self.usual, place, members | space.addable(members), self.admits)
            if model is None and self.descends and space.has_signs:
                return self._best(self.insistent, place, members)
            return model
        # Wrong signs go first, lest a good term give way to one that must leave anyway.
        faulty = self._wrong_signs(members)
        if not (faulty & space.optional).any():
            faulty |= space.over_limits(members)
        if self.limits.drops and (faulty & space.optional).any():
            return self._best(self.insistent, place, space.with_requiring(faulty & space.optional))
        # Terms that cannot leave have the wrong sign, which other terms may turn.
        model = self._best(self.insistent, place, space.optional, self.admits)
        if model is not None:
            return model
        return self._best(
            self.insistent,
            place,
            ~members if self.limits.adds else members,
            lambda new: space.within_limits(new) and not (self._wrong_signs(new) & ~faulty).any(),
        )

    def _wrong_signs(self, members: Bools) -> Bools:
        if not self.space.signs[members].any():
            return np.zeros_like(members)
        return wrong_in_fit(self.space, self.problem, self.fit(members))

    def _best(
        self,
        picker: Picker,
        place: Place,
        among: Bools,
        wanted: Callable[[Bools], bool] | None = None,
    ) -> Bools | None:
        """The model after the best move of the marked terms, of those that are `wanted`."""
        members, size, rss, moves = place
        left, options = among[moves.terms], []
        if wanted is None:  # a mending move only drops
            left &= members[moves.terms]
        while left.any():
            some = Moves._make(values[left] for values in moves)
            if (best := picker.by_rss(members, size, rss, some)) == NO_MOVE:
                break
            model = members ^ (np.arange(len(members)) == some.terms[best])
            if wanted is None or wanted(model):
                options.append((model, some.size[best], some.deviance[best]))
                break
            left &= moves.terms != some.terms[best]
        if not (cycled := self._with_cycles_moved(place, among, wanted)):
            return options[0][0] if options else None
        models, sizes, deviances = zip(*options, *cycled, strict=True)
        final = Moves(np.arange(len(models)), np.array(sizes), np.array(deviances))
        best = picker.by_deviance(size, self.fit(members).deviance, final)
        return None if best == NO_MOVE else models[best]

    def _with_cycles_moved(
        self, place: Place, among: Bools, wanted: Callable[[Bools], bool] | None
    ) -> list[tuple[Bools, int, float]]:
        """Terms that enter and leave only together are no moves of the kernel's."""
        found, limits = [], self.limits
        for cycle in self.space.cycles:
            model, dropping = place.members ^ cycle, place.members[cycle].any()
            allowed = limits.drops and among[cycle].any() if dropping else limits.adds and wanted
            if allowed and (self.space.with_required(model) == model).all():
                size = len((fit := self.fit(model)).columns)
                has_room = size < place.size if dropping else place.size < size <= limits.largest
                if has_room and (wanted is None or wanted(model)):
                    found.append((model, size, fit.deviance))
        return found
