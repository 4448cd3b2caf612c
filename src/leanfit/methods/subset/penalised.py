"""Best subset with shrinkage (Mazumder, Radchenko and Dedieu 2023).

At each penalty, the best model of a size is the one of least `ridge` objective. The usual search
finds it, on a problem whose deviance includes the ridge term. Criteria then judge those models by
their own deviance and effective degrees of freedom, so any size might win.
"""

from dataclasses import dataclass, replace

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.core.criteria import CRITERIA
from leanfit.core.joint import JointLikelihood
from leanfit.core.path import Path
from leanfit.core.problem import Problem
from leanfit.core.task import Task
from leanfit.fitting.fit import Fit
from leanfit.fitting.irls import response_facts
from leanfit.fitting.ridged import RidgedProblem
from leanfit.fitting.scaling import scaling_of
from leanfit.fitting.scoring import Scorer, first_best
from leanfit.methods.keywords import BestSubsetKeywords
from leanfit.methods.solution import Solution
from leanfit.methods.subset.engine import now
from leanfit.methods.subset.search import best_subset
from leanfit.methods.subset.solution import SubsetSolution

# What "cv" tries, as multiples of a row's curvature in the null model. Least squares has 1.
_GRID = np.array([10, 3, 1, 0.3, 0.1, 0.03, 0.01, 0])
# With several penalties there are some hundred searches, so prove="auto" proves them only up to
# this many optional terms: for least squares, and for other families.
_PROVEN_TERMS, _PROVEN_GLM_TERMS = 30, 7


@dataclass(frozen=True, eq=False, kw_only=True)
class PenalisedSolution(Solution):
    """Rows are in order of size, and within a size from the largest penalty down."""

    # The search at each penalty, in whose path the deviance is the objective.
    searches: dict[float, SubsetSolution]
    # The `top` best models of the chosen size, by the objective.
    best_models: Path | None
    keywords: BestSubsetKeywords

    @property
    def proven(self) -> bool:
        return bool(self.details["proven"].all())

    @property
    def proof_seconds(self) -> float:
        return sum(search.proof_seconds for search in self.searches.values())

    def in_fold(self, problem: Problem, task: Task) -> Solution:
        keywords = replace(self.keywords, top=1, penalty=tuple(self.searches))
        if keywords.prove == "auto" and task.size is None and not self.proven:
            keywords = replace(keywords, prove="none")
        fold = penalised_subsets(problem, keywords, task, described=False)
        rows = np.empty(len(self.path), dtype=np.int64)
        for penalty, search in self.searches.items():
            ours, theirs = (np.flatnonzero(s.details["penalty"] == penalty) for s in (self, fold))
            rows[ours] = theirs[search.matching_rows(fold.searches[penalty].path)]
        details = {name: values[rows] for name, values in fold.details.items()}
        return replace(fold, path=fold.path.take(rows.tolist()), details=details)

    def matching_rows(self, fold: Path) -> Ints:
        return np.arange(len(fold))

    def revised(self, scorer: Scorer, task: Task) -> "PenalisedSolution | None":
        return penalised_subsets(scorer.problem, self.keywords, task) if self.best_models else None

    def estimate_proof(self, problem: Problem, task: Task, row: int | None = None) -> float:
        """Of one row, or else of every size. The least penalty, the hardest, stands for all."""
        if row is None:
            unproven = [penalty for penalty, search in self.searches.items() if not search.proven]
            penalties, task = unproven or list(self.searches), replace(task, by="cv")
        else:
            penalties = [float(self.details["penalty"][row])]
            task = replace(task, size=int(self.path.size[row]))
        if penalty := min(penalties):
            problem = RidgedProblem.of(problem, scaling_of(problem, standardize=True), penalty)
        return len(penalties) * self.searches[penalty].estimate_proof(problem, task)

    def gap(self, scorer: Scorer, by: str, row: int | None = None) -> float:
        """Of one row, that of its objective. An objective does not bound the rows' criteria."""
        if row is None:
            return 0.0 if self.proven else np.nan
        search = self.searches[self.details["penalty"][row]]
        return search.gap(scorer, by, int(np.searchsorted(search.path.size, self.path.size[row])))


def penalised_subsets(
    problem: Problem, keywords: BestSubsetKeywords, task: Task, described: bool = True
) -> PenalisedSolution:
    """Folds are not `described`: they need no degrees of freedom, and choose nothing."""
    # The fits and bounds need a deviance that is a sum over rows, of one linear predictor.
    if isinstance(problem.family, JointLikelihood):
        raise problem.family.refusal("best_subset's penalty", "Leave it out, or use elastic_net.")
    penalties, scaling = _penalties(problem, keywords), scaling_of(problem, standardize=True)
    own = replace(keywords.sharing_time(len(penalties)), penalty=0.0)
    most = _PROVEN_TERMS if problem.family.quadratic else _PROVEN_GLM_TERMS
    if len(penalties) > 1 and own.prove == "auto" and np.count_nonzero(~problem.terms.kept) > most:
        own = replace(own, prove="none")
    searches, paths, best_models = {}, [], None
    for penalty in penalties.tolist():
        ridged = RidgedProblem.of(problem, scaling, penalty) if penalty else problem
        if described and len(penalties) == 1 and isinstance(ridged, RidgedProblem):
            search = _with_choice_proven(ridged, own, task)
        else:
            each_size = replace(task, by="cv")
            search = best_subset(ridged, replace(own, top=1), each_size, cheap_sizes=False)
        searches[penalty] = search
        paths.append(_shrunken(ridged, search.path, described))
        best_models = search.best_models and _shrunken(ridged, search.best_models, described)
    path = Path.joined(paths)
    order = np.argsort(path.size, kind="stable")
    proven = np.concatenate([search.details["proven"] for search in searches.values()])
    return PenalisedSolution(
        path=path.take(order.tolist()),
        details={
            "penalty": penalties.repeat(list(map(len, paths)))[order],
            "proven": proven[order],
        },
        notes=tuple(note for search in searches.values() for note in search.notes),
        searches=searches,
        best_models=best_models,
        keywords=keywords,
    )


def _penalties(problem: Problem, keywords: BestSubsetKeywords) -> Floats:
    if keywords.penalty != "cv":
        return np.array(keywords.penalty)
    if problem.family.quadratic:
        return _GRID
    null = problem.family.link(np.array([response_facts(problem).mean]))
    return _GRID * float(f"{problem.family.information(null)[0]:.1g}")


def _with_choice_proven(
    ridged: RidgedProblem, keywords: BestSubsetKeywords, task: Task
) -> SubsetSolution:
    """Search every size. Then the size that the criterion picks gets a proof of its own."""
    if task.size is not None:
        return best_subset(ridged, keywords, task)
    start = now()
    search = best_subset(ridged, replace(keywords, top=1), replace(task, by="cv"))
    if task.by not in CRITERIA:
        return search
    scorer, last = Scorer(ridged.plain, task.sigma2).trusting(keywords.trusted_size), None
    # A proof may find a better model, and so move the choice to another size.
    while True:
        path = _shrunken(ridged, search.path, described=True)
        row = first_best(scorer.ranks(task.by, path.deviance, path.size, path.df))
        size = int(path.size[row])
        if size == last or (search.details["proven"][row] and keywords.top == 1):
            return search
        last, limit = size, keywords.time_limit
        left = limit and max(limit - task.runs * (now() - start), 0.0)
        hurried = replace(keywords, time_limit=left)
        further = best_subset(ridged, hurried, replace(task, size=size), earlier=search)
        search = replace(further, proof_seconds=search.proof_seconds)


def _shrunken(ridged: Problem, path: Path, described: bool) -> Path:
    """The path with the ridge term taken out of its deviances, and with degrees of freedom."""
    df = path.size.astype(float)
    if not isinstance(ridged, RidgedProblem):
        return replace(path, df=df)
    deviance = np.maximum(path.deviance - path.coef**2 @ ridged.ridge[path.columns], 0.0)
    for row, members in enumerate(path.term_members(ridged.terms) if described else ()):
        used = members[ridged.terms.owner[path.columns]]
        fit = Fit(path.columns[used], path.coef[row, used], path.intercept[row], deviance[row])
        df[row] = ridged.degrees_of_freedom(fit)
    return replace(path, deviance=deviance, df=df)
