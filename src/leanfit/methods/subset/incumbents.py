"""The incumbents: the best models found so far, and the upper bounds that they set.

Searches only propose. Each model is fitted accurately here before it counts, and ties are settled
here alone.
"""

from bisect import insort
from collections.abc import Iterable
from functools import cmp_to_key
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.criteria import CRITERIA
from leanfit.core.model_space import ModelSpace
from leanfit.core.moments import triangular
from leanfit.core.problem import Problem
from leanfit.core.task import Task
from leanfit.core.tolerances import BETTER_FIT, DEPENDENT, PERFECT, SUM_ROUNDING, TIED
from leanfit.fitting.fit import Fit
from leanfit.fitting.least_squares import column_rank
from leanfit.fitting.models import fit_model
from leanfit.fitting.scoring import Scorer
from leanfit.methods.keywords import BestSubsetKeywords
from leanfit.methods.signed_fits import wrong_in_fit

# After this many perfect fits of one size, no more are sought for the sake of earlier columns.
_MOST_PERFECT_FITS = 500
# Under signs, a model that is larger than the best-fitting one fits worse, so that no bound helps
# to find it. Such sizes are searched only among this many optional terms.
_ALWAYS_EVERY_SIZE = 16


class Incumbent(NamedTuple):
    members: Bools
    fit: Fit
    rank: float  # by the criterion; smaller is better

    @property
    def size(self) -> int:
        return len(self.fit.columns)


class Goal(NamedTuple):
    """What to prove: the `top` best models by the criterion, and the best of each marked size."""

    winner: bool
    sizes: Bools
    # Under 1, only the models that would beat an incumbent by this factor are sought.
    share: float = 1.0
    # A marked size above this one is searched only for a model that fits better than all others.
    last_size: int | None = None


class Incumbents:
    """The best model of each size, and the `top` best of any size. Not for several threads.

    Every array here has one entry for each size from 0 to `max_size`. Searches start from the
    model of the kept terms, so it is here even if its signs are wrong, with an infinite rank and
    no entry in `deviance`.
    """

    def __init__(self, problem: Problem, keywords: BestSubsetKeywords, task: Task) -> None:
        self.problem = problem
        self.space = ModelSpace(problem, keywords)
        self.top = keywords.top
        self.scorer = Scorer(problem, task.sigma2).trusting(keywords.trusted_size)
        self.perfect = self.scorer.perfect
        kept = self.space.kept
        smallest = fit_model(problem, problem.terms.columns(kept))
        self.min_size = len(smallest.columns)
        self.max_size = max(self.min_size, min(self.space.max_size, problem.n - problem.intercept))
        self.sizes = np.arange(self.max_size + 1)
        # A search may lower this, where larger models are dear and only a criterion's winner is
        # wanted. The proof still covers them.
        self.path_end = self.max_size
        winner_only = task.by in CRITERIA and task.size is None and keywords.prove != "all"
        self.may_end_early = winner_only and keywords.max_size is None
        self.slope, self.shift = self.scorer.ranking_lines(self.scorer.guide(task.by), self.sizes)
        if task.size is not None:
            asked = problem.full_size(self.sizes) == task.size
            self.slope[:], self.shift = 1.0, np.where(asked, 0.0, np.inf)
        self.deviance = np.full(len(self.sizes), np.inf)
        self._tying = self.deviance.copy()  # the highest deviance that ties with each
        self.of_size: dict[int, Incumbent] = {}
        self.best: list[Incumbent] = []
        self._perfect_fits = np.zeros(len(self.sizes), dtype=np.int64)
        self._offered: set[bytes] = set()
        many = self.space.optional_count > _ALWAYS_EVERY_SIZE
        self.ends_at_best_fit = self.space.has_signs and many and task.size is None
        if not self.offer(kept, smallest):
            self.of_size[self.min_size] = Incumbent(kept, smallest, np.inf)
            self.best.append(self.of_size[self.min_size])

    def admissible(self, models: Iterable[Incumbent]) -> list[Incumbent]:
        """Those of the incumbents that are more than a place to start."""
        return [model for model in models if self.deviance[model.size] < np.inf]

    @property
    def ended_early(self) -> bool:
        return self.path_end < self.max_size

    @property
    def last_size(self) -> int | None:
        """Where the path ends because no larger incumbent fits as well, if it does."""
        if not self.ends_at_best_fit or self.deviance.min() == np.inf:
            return None
        return int(self.deviance.argmin())

    @property
    def to_beat(self) -> Floats:
        """The deviance that a model of each size must improve on, to have a place on the path."""
        if (last := self.last_size) is None:
            return self.deviance
        return np.where(self.sizes > last, self.deviance[last] * (1 - BETTER_FIT), self.deviance)

    @property
    def largest(self) -> Incumbent:
        return self.of_size[max(self.of_size)]

    def offer(self, members: Bools, fit: Fit | None = None) -> bool:
        """Record the model of these terms if it beats an incumbent, and say whether it does.

        It must hold the kept terms and all that its terms require, and is fitted unless `fit` is
        given. A model that breaks another rule, is too large or was offered before is ignored, and
        redundant terms leave.
        """
        key = np.flatnonzero(members).tobytes()
        if key in self._offered or not self.space.within_limits(members):
            return False
        self._offered.add(key)
        columns = self.problem.terms.columns(members)
        smaller = self.of_size.get(len(columns) - 1)
        fit = fit or fit_model(self.problem, columns, smaller.fit if smaller else None)
        size = len(fit.columns)
        if size > self.max_size:
            return False
        self._perfect_fits[size] += fit.deviance <= self.perfect
        rank = self.slope[size] * max(fit.deviance, self.perfect) + self.shift[size]
        model = Incumbent(members.copy(), fit, float(rank))
        best_of_size = self.deviance[size] == np.inf or self._beats(model, self.of_size[size])
        among_top = len(self.best) < self.top or self._by_rank(model, self.best[-1]) < 0
        if not (best_of_size or among_top):
            return False
        if size < len(columns) and (redundant := self._redundant_term(model)) is not None:
            return self.offer(members & (np.arange(len(members)) != redundant))
        if self.space.has_signs and wrong_in_fit(self.space, self.problem, fit).any():
            return False
        if best_of_size:
            self.of_size[size], self.deviance[size] = model, fit.deviance
            self._tying[size] = max(fit.deviance, self.perfect) * (1 + self._tied(fit.deviance))
        if among_top:
            insort(self.best, model, key=cmp_to_key(self._by_rank))
            del self.best[self.top :]
        return True

    def upper_bounds(self, goal: Goal) -> Floats:
        """For each size, the deviance above which a model is of no interest. These only fall.

        Ties lie below the bound, since earlier columns may win them. A size that needs no
        search has -inf.
        """
        own = self._tying.copy()
        # All supersets of a perfect fit are perfect, and so may all bases be: too many to list.
        perfect = np.flatnonzero(self.deviance <= self.perfect)
        own[perfect[1:]] = -np.inf
        own[perfect[self._perfect_fits[perfect] > _MOST_PERFECT_FITS]] = -np.inf
        upper = np.where(goal.sizes, own, -np.inf)
        if goal.last_size is not None:
            beyond = upper[goal.last_size + 1 :]
            np.minimum(beyond, self.deviance.min() * (1 - BETTER_FIT), out=beyond)
        if goal.winner:
            winning = self._winning_deviance()
            upper = np.maximum(upper, winning if self.top > 1 else np.minimum(winning, own))
        upper[: self.min_size] = -np.inf
        return upper * goal.share

    def room(self, goal: Goal) -> int:
        """How far the largest size of interest lies above the smallest possible."""
        wanted = np.flatnonzero(self.upper_bounds(goal) >= 0)
        return int(wanted.max(initial=self.min_size)) - self.min_size

    def _winning_deviance(self) -> Floats:
        worst = self.best[-1]
        last = worst.rank * (1 + self._tied(worst.fit.deviance))
        last = last if len(self.best) == self.top else np.inf
        usable = np.isfinite(self.shift)
        winning = (last - np.where(usable, self.shift, 0)) / self.slope
        return np.where(usable & (winning >= self.perfect), winning, -np.inf)

    def _beats(self, model: Incumbent, rival: Incumbent) -> bool:
        ours, theirs = (max(each.fit.deviance, self.perfect) for each in (model, rival))
        return self._compare(model, rival, ours, theirs) < 0

    def _by_rank(self, model: Incumbent, rival: Incumbent) -> int:
        return self._compare(model, rival, model.rank, rival.rank)

    def _compare(self, model: Incumbent, rival: Incumbent, ours: float, theirs: float) -> int:
        """Negative if `model` wins: by its value, then by smaller size, then by earlier terms."""
        tied = self._tied(max(model.fit.deviance, rival.fit.deviance))
        if ours != theirs and abs(ours - theirs) > tied * min(ours, theirs):
            return -1 if ours < theirs else 1
        if model.size != rival.size:
            return model.size - rival.size
        return -1 if model.members.tobytes() > rival.members.tobytes() else 1

    def _tied(self, deviance: float) -> float:
        """The share within which deviances tie. Residuals are rounded at the response's scale."""
        return max(TIED, SUM_ROUNDING / sqrt(PERFECT * max(deviance / self.perfect, 1.0)))

    def _redundant_term(self, model: Incumbent) -> int | None:
        """The last term that could leave without changing the fit."""
        problem, terms = self.problem, self.problem.terms
        columns = terms.columns(model.members)
        suspects = self.space.droppable(model.members)
        if problem.ridged:  # every penalised column that it fits adds to the rank
            suspects[terms.owner[model.fit.columns]] = False
            return int(np.flatnonzero(suspects)[-1]) if suspects.any() else None
        suspects[terms.owner[_irreplaceable(problem, model.fit.columns, columns)]] = False
        for term in np.flatnonzero(suspects)[::-1].tolist():
            others = columns[terms.owner[columns] != term]
            if column_rank(problem, others) == model.size:
                return term
        return None


def _irreplaceable(problem: Problem, basis: Ints, columns: Ints) -> Ints:
    """The columns of a basis on which no other term's column, among `columns`, leans."""
    others, rank = np.setdiff1d(columns[problem.norms[columns] > 0], basis), len(basis)
    if rank == 0 or len(others) == 0:
        return basis
    both = np.append(basis, others)
    factor = triangular(problem.root[:, both] / problem.norms[both])
    leaning = lapack.dtrtrs(factor[:rank, :rank], factor[:rank, rank:])[0]
    leaning[problem.terms.owner[basis, None] == problem.terms.owner[others]] = 0
    return basis[np.abs(leaning).max(axis=1) < DEPENDENT]
