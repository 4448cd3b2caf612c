"""The walk: add or drop one term at a time, and remember the best model of each size."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leanfit.core.arrays import Bools
from leanfit.core.errors import LeanfitError, counted
from leanfit.core.path import Path, Step
from leanfit.core.problem import Problem
from leanfit.core.progress import progress
from leanfit.core.runtime import checkpoint
from leanfit.core.task import Task
from leanfit.core.tolerances import TIED
from leanfit.fitting.fit import Fit
from leanfit.fitting.models import path_of_fits
from leanfit.fitting.scoring import Scorer
from leanfit.methods.keywords import StepwiseKeywords
from leanfit.methods.scope import Scope
from leanfit.methods.stepwise.generalised import GeneralisedModel
from leanfit.methods.stepwise.model import Model
from leanfit.methods.stepwise.rules import CriterionRule, Rule, SignificanceRule


def stepwise(problem: Problem, keywords: StepwiseKeywords, task: Task) -> Path:
    scope = Scope(problem, keywords)
    model = _first_model(problem, keywords, scope)
    walk = Walk(model, _rule(problem, keywords, task), scope, keywords.direction)
    best: dict[int, tuple[Bools, Fit]] = {}
    with progress("Stepwise search") as report:
        for _ in walk.visits():
            rival = best.get(model.size)
            improves = rival is None or model.deviance < rival[1].deviance * (1 - TIED)
            if improves and model.size <= scope.max_size:
                best[model.size] = model.members.copy(), model.fit()
            report(len(walk.steps) / (len(problem.terms) + 1))
    if not best and not task.in_fold:
        scope.check_smallest(model.size)
    if task.by == "pvalue" or not best:
        best[model.size] = model.members, model.fit()
    sizes = sorted(best)
    members, fits = zip(*(best[size] for size in sizes), strict=True)
    return replace(
        path_of_fits(problem, np.array(members), fits),
        steps=tuple(walk.steps),
        final_row=sizes.index(model.size) if task.by == "pvalue" else None,
    )


class Walk:
    def __init__(self, model: Model, rule: Rule, scope: Scope, direction: str) -> None:
        self.model, self.rule, self.scope, self.direction = model, rule, scope, direction
        self.steps: list[Step] = []

    def visits(self) -> Iterator[None]:
        """Pause at each model on the way. Tests can lead in a circle, so a second visit ends it."""
        seen: set[bytes] = set()
        while True:
            checkpoint()
            self._drop_redundant()
            key = self.model.members.tobytes()
            if key in seen:
                return
            seen.add(key)
            yield
            if not self._advance():
                return

    def _drop_redundant(self) -> None:
        """Drop, last first, the terms that the model's other terms explain in full."""
        model = self.model
        while model.size < model.width:
            terms = self.scope.droppable(model.members).nonzero()[0]
            redundant = terms[model.sizes_after(terms) == model.size]
            if not len(redundant):
                return
            self._step(redundant.item(-1))

    def _advance(self) -> bool:
        model = self.model
        moves = model.moves(self._movable().nonzero()[0])
        possible = (moves.size != model.size) & (moves.size <= max(self.scope.largest, model.size))
        if np.count_nonzero(possible) < len(possible):
            moves = moves.take(possible.nonzero()[0])
        if not len(moves.terms):
            return False
        forced = model.size > self.scope.max_size
        while (position := self.rule.best(model, moves, forced)) is not None:
            if model.settle(moves, position):
                self._step(moves.terms.item(position), *self.rule.test(model, moves, position))
                return True
        return False

    def _movable(self) -> Bools:
        members = self.model.members
        if self.direction == "forward":
            return self.scope.addable(members)
        if self.direction == "backward":
            return self.scope.droppable(members)
        return self.scope.addable(members) | self.scope.droppable(members)

    def _step(self, term: int, *test: float) -> None:
        model = self.model
        model.move(term)
        action = "add" if model.members[term] else "drop"
        self.steps.append(Step(action, term, model.size, model.deviance, *test))


def _rule(problem: Problem, keywords: StepwiseKeywords, task: Task) -> Rule:
    scorer, both = Scorer(problem, task.sigma2), keywords.direction == "both"
    if task.by != "pvalue":
        return CriterionRule(scorer, task.guide, keywords.stop or both)
    if both and keywords.enter > keywords.remove:
        raise LeanfitError(
            f"enter={keywords.enter:g} is above remove={keywords.remove:g}, so a term could enter "
            "and leave without end. Set remove to at least enter."
        )
    return SignificanceRule(scorer, keywords.enter, keywords.remove)


def _first_model(problem: Problem, keywords: StepwiseKeywords, scope: Scope) -> Model:
    model = Model(problem) if problem.family.least_squares else GeneralisedModel(problem)
    for term in _first_terms(problem, keywords).nonzero()[0].tolist():
        model.move(term)
    if model.size > scope.unsaturated and keywords.direction != "forward":
        raise LeanfitError(
            "A backward step needs more rows than coefficients, but the first model has "
            f"{counted(model.width + problem.intercept, 'coefficient')} and there are only "
            f"{counted(problem.n, 'row')}. Use direction='forward', or name fewer terms in start."
        )
    return model


def _first_terms(problem: Problem, keywords: StepwiseKeywords) -> Bools:
    terms, start = problem.terms, keywords.start
    if start == (".",) or (start is None and keywords.direction == "backward"):
        return np.ones(len(terms), dtype=bool)
    members = terms.kept | terms.marked(start or (), "start")
    return terms.with_parents(members) if keywords.hierarchy else members
