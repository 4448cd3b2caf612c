"""Best subset for a joint likelihood: greedy walks and swaps, and the bounds for its tree."""

from functools import partial
from math import comb

import numpy as np

from leanfit.core.arrays import Bools, Ints
from leanfit.core.criteria import CRITERIA
from leanfit.core.task import Task
from leanfit.fitting.fit import Fit
from leanfit.fitting.joint.fitter import JointFitter, JointNeighbours
from leanfit.methods.signed_fits import wrong_in_fit
from leanfit.methods.subset.engine import Attempt, Budget
from leanfit.methods.subset.glm.signed import point_with_signs
from leanfit.methods.subset.glm.singly import Examined, Node, open_singly
from leanfit.methods.subset.glm.small_sizes import SmallSizes
from leanfit.methods.subset.glm.tree import GlmTree
from leanfit.methods.subset.incumbents import Goal, Incumbents

# The tree needs the model of all terms, which is too dear with more parameters than this.
_MOST_PARAMETERS = 400
# Without a tree, the most subsets worth enumerating.
_MOST_ENUMERATED = 1e4
# With more optional terms than this, all sizes are not worth proving unasked.
_FEW_TERMS = 16
# A node's own model is fitted until a step promises no more deviance than this, for each unit of
# a row's weight, unless it may be an incumbent.
_ROUGH = 0.5
# That shrinks to this share if it leaves the model without a bound.
_CLOSER = 0.02
# Nominal seconds of a node's branching, and the rounds of swaps about the best model.
_BRANCHING, _ROUNDS = 6e-4, 20


class JointEngine:
    def __init__(self, incumbents: Incumbents, task: Task) -> None:
        self.incumbents, self.task, self.problem = incumbents, task, incumbents.problem
        self.fitter, self.terms = JointFitter(self.problem), self.problem.terms
        parameters = self.problem.p * self.problem.family.predictors
        self.has_tree = parameters <= _MOST_PARAMETERS and not self.problem.wide
        self.signs = incumbents.space.signs[self.terms.owner].astype(float)
        # Terms that once brought a wrong sign, which the walks do not try again.
        self.refused = np.zeros(len(self.terms), dtype=bool)

    def seed(self, budget: Budget) -> None:
        incumbents = self.incumbents
        model: tuple[Bools, Fit] | None = incumbents.largest[:2]
        while model and len(model[1].columns) < incumbents.max_size and model[1].deviance:
            model = None if budget.exhausted else self._moved(*model, True, budget)
        if self.has_tree and incumbents.largest.members.all() and incumbents.largest.fit.deviance:
            model = incumbents.largest[:2]
            while model and not budget.exhausted:
                model = self._moved(*model, False, budget)
        if not self.has_tree:
            self.improve(budget)

    def improve(self, budget: Budget) -> None:
        """Drop each term of the best model in turn and add another, until that finds no better."""
        for _ in range(_ROUNDS):
            best = self.incumbents.best[0]
            self._moved(best.members, best.fit, True, budget)
            for term in np.flatnonzero(self.incumbents.space.droppable(best.members)):
                if budget.exhausted:
                    return
                smaller = best.members & (np.arange(len(self.terms)) != term)
                self._moved(*self._offered(smaller, best.fit, budget), True, budget)
            if self.incumbents.best[0] is best:
                return

    def hopeless(self, goal: Goal) -> bool:
        free = self.incumbents.space.optional_count
        if not self.has_tree:
            return comb(free, min(self.incumbents.room(goal), free // 2)) > _MOST_ENUMERATED
        return bool(
            goal.winner and goal.sizes.any() and self.task.by in CRITERIA and free > _FEW_TERMS
        )

    def attempt(self, goal: Goal) -> Attempt:
        if self.has_tree and self.incumbents.room(goal) > 1:
            return GlmTree(self.incumbents, self.fitter, goal, partial(open_singly, self._examine))
        return SmallSizes(self.incumbents, self.fitter, goal)

    def _examine(self, node: Node) -> Examined:
        """Bound the node's own model and its drops, and fit it if it may be an incumbent."""
        fitter, columns, fit = self.fitter, self.terms.columns(node.members), None
        rough, seconds = _ROUGH * fitter.sample.weights.mean(), 2 * fitter.seconds(len(columns))
        signed = None
        if self.signs[columns].any():
            signed, steps = point_with_signs(
                fitter, columns, node.position, self.signs, node.cutoff
            )
            seconds *= steps
        point = signed or fitter.settled(columns, node.position, rough, node.cutoff)
        if not signed and point.sound and point.reach > 1:  # as yet there is no bound
            point = point.converged(_CLOSER * rough, node.cutoff)
        if (lower := point.lower) > node.cutoff:
            return Examined(seconds)
        if lower <= max(node.own_cutoff, 0):
            ordinary = fitter.settled(columns, node.position, rough, np.inf) if signed else point
            fit = fitter.fit_of(columns, ordinary)
            lower = max(lower, float(fitter.lowered(np.array(fit.deviance))))
            seconds *= 12 if fit.diverges or not point.sound else 2
        if not len(node.free):
            return Examined(seconds + _BRANCHING, fit)
        near = JointNeighbours(fitter, columns, point, lower)
        drops = near.dropping(_grouped(columns, self.terms.owner, node.free))
        owners = self.terms.owner[columns]
        return Examined(
            seconds + _BRANCHING,
            fit,
            drops,
            lambda left: near.start_without(columns[~left[owners]]),
        )

    def _moved(
        self, members: Bools, fit: Fit, adding: bool, budget: Budget
    ) -> tuple[Bools, Fit] | None:
        """Take the move with the best forecast for each column, of those that keep the signs."""
        space, near = self.incumbents.space, self.fitter.neighbours(fit)
        terms = np.flatnonzero(
            space.addable(members) & ~self.refused if adding else space.droppable(members)
        )
        if not len(terms):
            return None
        starts = self.terms.starts
        if adding:
            forecast = near.adding([range(starts[term], starts[term + 1]) for term in terms])
        else:
            forecast = near.dropping(_grouped(fit.columns, self.terms.owner, terms))
        budget.spend((1 + len(terms) / 16) * self.fitter.seconds(len(fit.columns) + 16))
        changes = (forecast.estimate - fit.deviance) / self.terms.widths[terms]
        for term in terms[np.argsort(changes, kind="stable")]:
            own = fit.columns[self.terms.owner[fit.columns] == term]
            start = fit if adding else near.without(own)
            model = self._offered(members ^ (np.arange(len(members)) == term), start, budget)
            if not (adding and wrong_in_fit(space, self.problem, model[1]).any()):
                return model
            self.refused[term] = True
            if budget.exhausted:
                break
        return None

    def _offered(self, members: Bools, start: Fit, budget: Budget) -> tuple[Bools, Fit]:
        known = self.incumbents.of_size.get(len(columns := self.terms.columns(members)))
        if known is not None and np.array_equal(known.members, members):
            return members, known.fit
        (fit,) = self.fitter.fits([columns], [start])
        assert fit is not None
        budget.spend(4 * self.fitter.seconds(len(columns)))
        self.incumbents.offer(members, fit)
        return members, fit


def _grouped(columns: Ints, owner: Ints, terms: Ints) -> list[Ints]:
    """Each term's part of these ascending columns."""
    firsts, ends = owner[columns].searchsorted([terms, terms + 1]).tolist()
    return [columns[first:end] for first, end in zip(firsts, ends, strict=True)]
