"""Best subset: the engine that suits a problem, and what may be claimed of the models found."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from leanfit.core.path import Path
from leanfit.core.problem import Problem
from leanfit.core.progress import progress
from leanfit.core.runtime import abandoned_when
from leanfit.core.task import Task
from leanfit.fitting.absorption import absorbed
from leanfit.fitting.models import path_of_fits
from leanfit.methods.keywords import BestSubsetKeywords
from leanfit.methods.subset.effort import estimated_seconds
from leanfit.methods.subset.engine import Engine, now
from leanfit.methods.subset.filling import QUICK_FIT
from leanfit.methods.subset.incumbents import Goal, Incumbent, Incumbents
from leanfit.methods.subset.perspective.scope import suits_perspective
from leanfit.methods.subset.proving import Prover, needs_every_size
from leanfit.methods.subset.solution import Proof, SubsetSolution

# Up to this many optional terms, fitting every model is quicker than setting up a search.
_FEW_TERMS = 5


def best_subset(
    problem: Problem,
    keywords: BestSubsetKeywords,
    task: Task,
    earlier: SubsetSolution | None = None,
    cheap_sizes: bool = True,
) -> SubsetSolution:
    """`earlier` is work to build on. With `cheap_sizes`, more is proven than the task needs."""
    deadline = np.inf if keywords.time_limit is None else now() + keywords.time_limit / task.runs
    incumbents = Incumbents(absorbed(problem), keywords, task)
    with progress("Searching subsets") as report:
        prover = Prover(incumbents, task, report, deadline)
        with abandoned_when(prover.is_overdue):
            few = incumbents.space.optional_count <= _FEW_TERMS
            if few and not _is_absorbed_glm(incumbents.problem):
                prover.fit_every_model()
            else:
                prover.run(_engine(incumbents, keywords, task), keywords, earlier, cheap_sizes)
    return _solution(prover, keywords)


def estimate_proof(problem: Problem, solution: SubsetSolution, task: Task) -> float:
    """The seconds to prove what the task needs, starting from the solution's models."""
    keywords = replace(solution.keywords, top=1)
    incumbents, every_size = Incumbents(absorbed(problem), keywords, task), needs_every_size(task)
    assert solution.path.members is not None
    for members in solution.path.members:
        incumbents.offer(members)
    goal = Goal(True, np.full(len(incumbents.sizes), every_size), last_size=incumbents.last_size)
    seconds = estimated_seconds(_engine(incumbents, keywords, task), goal, keywords.time_limit)
    return seconds * (task.runs if every_size else 1)


def _is_absorbed_glm(problem: Problem) -> bool:
    return problem.stand_in is not None and not problem.family.quadratic


def _engine(incumbents: Incumbents, keywords: BestSubsetKeywords, task: Task) -> Engine:
    if suits_perspective(incumbents):
        from leanfit.methods.subset.perspective.engine import PerspectiveEngine

        return PerspectiveEngine(incumbents, task, keywords.max_size)
    if incumbents.problem.family.quadratic:
        from leanfit.methods.subset.least_squares.engine import LeastSquaresEngine

        return LeastSquaresEngine(incumbents, task)
    if incumbents.problem.family.joint:
        from leanfit.methods.subset.glm.joint import JointEngine

        return JointEngine(incumbents, task)
    if _is_absorbed_glm(incumbents.problem):
        from leanfit.methods.subset.glm.absorbed import AbsorbedEngine

        return AbsorbedEngine(incumbents)
    from leanfit.methods.subset.glm.engine import GlmEngine

    return GlmEngine(incumbents, task)


def _solution(prover: Prover, keywords: BestSubsetKeywords) -> SubsetSolution:
    incumbents, proven = prover.incumbents, prover.proven()
    problem, deviance = incumbents.problem, incumbents.deviance
    shown = np.isfinite(deviance) & (deviance == incumbents.to_beat)
    if not (sizes := np.flatnonzero(shown).tolist()):
        raise incumbents.space.unmet_signs(problem.terms)
    bound = np.where(proven, incumbents.to_beat, prover.lower)
    possible, best = np.isfinite(bound), incumbents.admissible(incumbents.best)
    best = [model for model in best if np.isfinite(model.rank)] or best
    return SubsetSolution(
        path=_path_of(problem, [incumbents.of_size[size] for size in sizes]),
        details={"proven": proven[sizes]},
        notes=tuple(_notes(prover, sizes[-1])),
        proof=Proof(problem.full_size(incumbents.sizes[possible]), bound[possible]),
        proof_seconds=prover.proof_seconds,
        best_models=_path_of(problem, best) if incumbents.top > 1 else None,
        ended_early=incumbents.ended_early,
        keywords=keywords,
        search=best_subset,
        time_proof=estimate_proof,
    )


def _notes(prover: Prover, largest: int) -> Iterator[str]:
    incumbents, end = prover.incumbents, prover.incumbents.problem.full_size(largest)
    if not prover.top_proven:
        yield "The runners-up are the best found, but not proven."
    if incumbents.ended_early:
        yield f"The path ends at size {end}, as larger fits are slow. Give max_size for more."
    elif incumbents.ends_at_best_fit and largest < incumbents.max_size:
        yield f"The path ends at size {end}: no larger model found with these signs fits as well."
    elif largest >= QUICK_FIT and not prover.proven()[largest + 1 :].all():
        yield f"The search found no model of a size above {end}."


def _path_of(problem: Problem, models: Sequence[Incumbent]) -> Path:
    members = np.array([model.members for model in models])
    return path_of_fits(problem, members, [model.fit for model in models])
