"""Stepwise search: walk from a first model, and keep the best model visited at each size."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from leanfit.core.arrays import Bools, Ints
from leanfit.core.errors import LeanfitError, listing
from leanfit.core.model_space import ModelSpace
from leanfit.core.path import Path
from leanfit.core.problem import Problem
from leanfit.core.task import Task
from leanfit.fitting.absorption import absorbed, restored
from leanfit.fitting.least_squares import intercept_of
from leanfit.fitting.models import fit_model, path_of_fits
from leanfit.fitting.scoring import Scorer
from leanfit.methods.keywords import StepwiseKeywords
from leanfit.methods.solution import Solution
from leanfit.methods.stepwise.kernels.walk import MoveLimits, Ranking, WalkLog, best_move
from leanfit.methods.stepwise.rules import Significance, criterion_ranking
from leanfit.methods.stepwise.steering import Picker, Steering
from leanfit.methods.stepwise.walk import walk_from


class Step(NamedTuple):
    """One term's move, and the model that it led to. The terms of a cycle share one."""

    action: str  # "add" or "drop"
    term: int
    size: int
    deviance: float
    statistic: float = np.nan  # of the test, when p-values steer the search
    p_value: float = np.nan


@dataclass(frozen=True, eq=False, kw_only=True)
class StepwiseSolution(Solution):
    steps: tuple[Step, ...]
    keywords: StepwiseKeywords
    # Where p-values steer the search, the row that it ended on.
    final_row: int | None

    def in_fold(self, problem: Problem, task: Task) -> Solution:
        return stepwise(problem, self.keywords, task, with_steps=False)

    def own_choice(self) -> int | None:
        return self.final_row

    def why_lacking(self, size: int) -> str:
        keywords, sizes = self.keywords, self.path.size
        stops = keywords.stop or keywords.direction == "both" or self.final_row is not None
        grew = keywords.direction != "backward" and sizes[-1] < size <= (keywords.size_limit or 0)
        shrank = keywords.direction != "forward" and size < sizes[0]
        if not (stops and (grew or shrank)):
            return super().why_lacking(size)
        direction = "forward" if grew else "backward"
        return (
            f"The search stopped before it, where no move was worth making. With direction="
            f"{direction!r} it goes on, unless stop=True or by='pvalue'."
        )


def stepwise(
    problem: Problem, keywords: StepwiseKeywords, task: Task, with_steps: bool = True
) -> StepwiseSolution:
    problem = absorbed(problem)
    space, scorer = ModelSpace(problem, keywords), Scorer(problem, task.sigma2)
    adds, drops = keywords.direction != "backward", keywords.direction != "forward"
    limits = MoveLimits(space.rules(), adds, drops, space.max_unsaturated)
    stops = keywords.stop or (adds and drops)
    ranking = criterion_ranking(scorer, scorer.guide(task.by), space.max_size if stops else -1)
    significance = Significance(scorer, keywords, space.max_size) if task.by == "pvalue" else None

    first = space.with_required(space.kept | _first_terms(problem, keywords))
    if not (drops or space.within_limits(first)):
        raise LeanfitError(
            f"start holds {listing(problem.terms.named(space.over_limits(first)))}, which the "
            "rules do not allow together. Start from fewer terms, or use direction='both'."
        )
    steering = None
    if significance or keywords.rules or not problem.family.quadratic:
        descends = not (adds or stops or significance)
        steering = _steering(problem, space, limits, ranking, significance, descends)
    log = walk_from(problem, first, limits, ranking, steering)
    models, visited = _models_of(problem, log, steering), log.visited
    if steering and keywords.rules:
        visited = visited & list(map(steering.admits, log.members))
        if not visited.any():
            raise space.unmet_signs(problem.terms, first)
    sizes = problem.narrow_size(models.size)
    space.check_smallest(int(sizes[visited].min()))
    eligible = visited & (sizes <= space.max_size)
    rows, last, final_row = _best_of_each_size(models, eligible), eligible.nonzero()[0][-1], None
    if significance:
        final_row = int(np.searchsorted(models.size[rows], models.size[last]))
        rows[final_row] = last
    steps = _steps(models, significance) if with_steps else ()
    path = models.take(rows.tolist())
    return StepwiseSolution(path=path, steps=steps, keywords=keywords, final_row=final_row)


def _first_terms(problem: Problem, keywords: StepwiseKeywords) -> Bools:
    terms, start = problem.terms, keywords.start
    if start == (".",) or (start is None and keywords.direction == "backward"):
        return np.ones(len(terms), dtype=bool)
    return terms.marked(start or (), "start")


def _steering(
    problem: Problem,
    space: ModelSpace,
    limits: MoveLimits,
    ranking: Ranking,
    tests: Significance | None,
    descends: bool,
) -> Steering:
    insistent = ranking._replace(must_improve_up_to=-1)
    judges = (
        tests.best_move if tests else partial(best_move, ranking),
        partial(best_move, insistent),
    )
    if problem.family.quadratic:
        fits = cache(
            lambda key: fit_model(problem, problem.terms.columns(np.frombuffer(key, bool)))
        )
        pickers = [Picker(partial(_without_terms, judge), judge) for judge in judges]
        fit = lambda members: fits(members.tobytes())  # noqa: E731
        return Steering(problem, space, limits, fit, pickers[0], pickers[1], descends)
    from leanfit.methods.stepwise.glm import GlmMoves

    moves = GlmMoves(problem, ranking, tests)
    forced = copy(moves)  # which shares its fits
    forced.ranking, forced.tests = insistent, None
    usual, mending = Picker(moves.best_move, judges[0]), Picker(forced.best_move, judges[1])
    return Steering(problem, space, limits, moves.fit, usual, mending, descends)


def _without_terms(judge: Callable[..., int], _members: Bools, *model: Any) -> int:
    return judge(*model)


def _models_of(problem: Problem, log: WalkLog, steering: Steering | None) -> Path:
    """Every model on the way."""
    if steering and not problem.family.quadratic:
        path = path_of_fits(problem, log.members, list(map(steering.fit, log.members)))
        return replace(path, size=problem.full_size(log.size))
    columns = problem.terms.columns(np.any(log.members, axis=0))
    coef = log.coef if len(columns) == problem.p else log.coef[:, columns]
    intercept = intercept_of(problem, columns, coef)
    path = Path(columns, coef, intercept, log.deviance, log.size, members=log.members)
    return restored(problem, path)


def _best_of_each_size(models: Path, eligible: Bools) -> Ints:
    rows = np.lexsort((models.deviance, models.size))
    rows = rows[eligible[rows]]
    sizes = models.size[rows]
    return rows[np.append(True, sizes[1:] > sizes[:-1])]


def _steps(models: Path, significance: Significance | None) -> tuple[Step, ...]:
    assert models.members is not None
    members, size, deviance = models.members, models.size, models.deviance
    rows, terms = np.nonzero(members[1:] != members[:-1])
    after = size[rows + 1], deviance[rows + 1]
    fields = [np.where(members[rows, terms], "drop", "add"), terms, *after]
    if significance:
        fields += significance.tests(size[rows], deviance[rows], *after)
    return tuple(map(Step, *(field.tolist() for field in fields)))
