"""What best subset returns: its models, and how far they are proven."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.core.criteria import CRITERIA
from leanfit.core.path import Path
from leanfit.core.problem import Problem
from leanfit.core.task import Task
from leanfit.core.tolerances import PROVEN
from leanfit.fitting.scoring import Scorer, first_best
from leanfit.methods.keywords import BestSubsetKeywords
from leanfit.methods.solution import Solution


class Proof(NamedTuple):
    """No model of size `sizes[k]` has a deviance below `bound[k]`. Every size is listed."""

    sizes: Ints
    bound: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class SubsetSolution(Solution):
    proof: Proof
    # An estimate for the proof that the task needed: 0 if it was finished, NaN if none was made.
    proof_seconds: float
    # Whether the path leaves out large sizes that were slow to fit.
    ended_early: bool
    # The `top` best models by the criterion, best first, if more than one was asked for.
    best_models: Path | None
    keywords: BestSubsetKeywords
    # The search that made it, to be run again for a fold or for another criterion.
    search: Callable[..., "SubsetSolution"]
    time_proof: Callable[[Problem, "SubsetSolution", Task], float]

    @property
    def proven(self) -> bool:
        return bool(self.details["proven"].all())

    def in_fold(self, problem: Problem, task: Task) -> Solution:
        keywords = replace(self.keywords, top=1)
        if keywords.prove == "auto" and task.by == "cv" and not self.proven:
            # No proof in a fold could make the choice optimal now.
            keywords = replace(keywords, prove="none")
        # A fold must prove every size, as any of them may be asked for.
        return self.search(problem, keywords, replace(task, by="cv"), cheap_sizes=False)

    def revised(self, scorer: Scorer, task: Task) -> "SubsetSolution | None":
        if self.keywords.top == 1 and self.gap(scorer, task.by) == 0:
            return None
        return self.search(scorer.problem, self.keywords, task, earlier=self)

    def estimate_proof(self, problem: Problem, task: Task, row: int | None = None) -> float:
        """The seconds to prove the task's winner, or `row` at its own size. Always positive."""
        sized = task if row is None else replace(task, size=int(self.path.size[row]))
        return self.time_proof(problem, self, sized)

    def gap(self, scorer: Scorer, by: str, row: int | None = None) -> float:
        """How much better by `by` an unfound model could be. NaN where that is unknown.

        It is measured from the best row, or from `row` at its own size.
        """
        path, proof = self.path, self.proof
        if by not in CRITERIA:
            return 0.0 if (self.proven if row is None else self.details["proven"][row]) else np.nan
        rivals = proof.sizes == path.size[row] if row is not None else np.isfinite(proof.bound)
        if row is None:
            row = first_best(scorer.ranks(by, path.deviance, path.size))
        deviance = np.append(proof.bound[rivals], path.deviance[row])
        sizes = np.append(proof.sizes[rivals], path.size[row])
        ranks = scorer.ranks(by, deviance, sizes)
        if ranks.min() >= ranks[-1] * (1 - PROVEN):
            return 0.0
        values = scorer.values(by, deviance, sizes)
        return float(abs(values[-1] - values[ranks.argmin()]))
