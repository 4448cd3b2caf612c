"""All subsets: one fitted model for each admissible set of terms."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leanfit.core.arrays import Bools, Ints
from leanfit.core.errors import LeanfitError, counted
from leanfit.core.model_space import ModelSpace
from leanfit.core.path import Path
from leanfit.core.problem import Problem
from leanfit.core.progress import progress
from leanfit.core.task import Task
from leanfit.fitting.absorption import absorbed, restored
from leanfit.fitting.least_squares import column_rank, intercept_of
from leanfit.fitting.models import path_of_fits
from leanfit.fitting.subsets import solve_subsets
from leanfit.methods.keywords import SubsetKeywords
from leanfit.methods.signed_fits import wrong_signs
from leanfit.methods.solution import Solution

# Memory limits least squares: this allows all subsets of 22 columns. Time limits other families.
MOST_COEFFICIENTS = 100_000_000
MOST_ITERATIVE_FITS = 1 << 16


@dataclass(frozen=True, eq=False, kw_only=True)
class EnumeratedSolution(Solution):
    space: ModelSpace

    def in_fold(self, problem: Problem, task: Task) -> Solution:
        """The same subsets as for all rows, whatever is dependent or constant in the fold.

        A term that has the wrong sign there is held at zero.
        """
        members = self.path.members
        assert members is not None
        path = _fitted(problem, members)
        while self.space.has_signs and (wrong := _wrong(problem, self.space, path)).any():
            members = members & ~self.space.with_requiring(wrong)
            path = _fitted(problem, members)
        return replace(self, path=path)

    def matching_rows(self, fold: Path) -> Ints:
        return np.arange(len(fold))


def all_subsets(problem: Problem, keywords: SubsetKeywords, task: Task) -> Solution:
    narrow = absorbed(problem)
    space = ModelSpace(narrow, keywords)
    path = _fitted(problem, _admissible(narrow, space))
    if space.has_signs:
        path = path.take(np.flatnonzero(~_wrong(problem, space, path).any(axis=1)).tolist())
        if not len(path):
            raise space.unmet_signs(problem.terms)
    return EnumeratedSolution(path=path, space=space)


def _wrong(problem: Problem, space: ModelSpace, path: Path) -> Bools:
    return wrong_signs(space, problem.terms, path.columns, path.coef)


def _fitted(problem: Problem, members: Bools) -> Path:
    fit = _fit_least_squares if problem.family.quadratic else _fit_iteratively
    return fit(absorbed(problem), members)


def _admissible(problem: Problem, space: ModelSpace) -> Bools:
    """Subsets by terms, in order of size and then of columns."""
    terms = problem.terms
    smallest = column_rank(problem, terms.columns(space.kept))
    space.check_smallest(smallest)
    room = max(space.max_unsaturated - smallest, 0)
    deficiency = problem.p - column_rank(problem, np.arange(problem.p))
    # The least that a term adds to the size. One that others require may be redundant itself.
    least = np.maximum(terms.widths - deficiency, space.droppable(np.ones_like(space.kept)))
    members, added = _list_subsets(problem, space, least, room)
    if deficiency:
        added = _sizes(problem, members) - smallest
        redundant = _holds_redundant(problem, space, members, added + smallest)
        admissible = (added <= room) & ~redundant
        members, added = members[admissible], added[admissible]
    absent = ~np.packbits(members, axis=1)
    return members[np.lexsort((*absent.T[::-1], added.astype(np.min_scalar_type(room))))]


def _list_subsets(
    problem: Problem, space: ModelSpace, widths: Ints, room: int
) -> tuple[Bools, Ints]:
    """The admissible subsets whose optional terms' widths sum to at most `room`, and the sums."""
    most = MOST_COEFFICIENTS // max(problem.full.p, 1)
    if not problem.family.quadratic:
        most = min(most, MOST_ITERATIVE_FITS)
    capacity = min(most, 2 ** int(space.optional.sum()))
    members, totals = np.empty((capacity, len(widths)), dtype=bool), np.zeros(capacity, dtype=int)
    members[0], count = space.kept, 1
    for unit in space.units():
        width = widths[unit].sum()
        has_room = totals[:count] <= room - width
        bases = np.flatnonzero(has_room & space.may_add(members[:count], unit))
        new = slice(count, count + len(bases))
        if new.stop > most:
            raise LeanfitError(
                f"all_subsets lists at most {most:,} subsets of this problem, and its "
                f"{counted(len(widths), 'term')} give more. Use best_subset, which finds the best "
                "models without listing the rest, or set a lower max_size."
            )
        members[new], totals[new] = members.take(bases, axis=0), totals[bases] + width
        for term in unit.tolist():
            members[new, term] = True
        count = new.stop
    return members[:count], totals[:count]


def _holds_redundant(problem: Problem, space: ModelSpace, members: Bools, sizes: Ints) -> Bools:
    """Whether a subset could drop a term and keep its size."""
    redundant = np.zeros(len(members), dtype=bool)
    suspects = np.flatnonzero(sizes < _columns(problem, members).sum(axis=1))
    droppable = space.droppable(members[suspects])
    for term in np.flatnonzero(droppable.any(axis=0))[::-1]:
        rows = suspects[droppable[:, term] & ~redundant[suspects]]
        without = members[rows]
        without[:, term] = False
        redundant[rows] = _sizes(problem, without) == sizes[rows]
    return redundant


def _sizes(problem: Problem, members: Bools) -> Ints:
    return solve_subsets(problem.root, _columns(problem, members)).size


def _columns(problem: Problem, members: Bools) -> Bools:
    return members if members.shape[1] == problem.p else members.take(problem.terms.owner, axis=1)


def _fit_least_squares(problem: Problem, members: Bools) -> Path:
    coef, rss, size = solve_subsets(problem.root, _columns(problem, members))
    columns = np.arange(problem.p)
    intercept = intercept_of(problem, columns, coef)
    return restored(problem, Path(columns, coef, intercept, rss, size, members=members))


def _fit_iteratively(problem: Problem, members: Bools) -> Path:
    """Fit subsets in order of their number of terms, each from the fit without its last term."""
    from leanfit.fitting.fitters import fitter_of

    fitter, counts = fitter_of(problem), members.sum(axis=1)
    fits: dict[bytes, Any] = {}
    with progress("All subsets") as report:
        for count in np.unique(counts):
            models = members[counts == count]
            free = models & ~members[0]  # the first model holds the kept terms alone
            smaller = models & ~(free & (free.cumsum(axis=1) == free.sum(axis=1, keepdims=True)))
            starts = [fits.get(model.tobytes()) for model in smaller]
            fitted = fitter.fits(list(map(problem.terms.columns, models)), starts)
            fits.update(zip(map(np.ndarray.tobytes, models), fitted, strict=True))
            report(len(fits) / len(members))
    return path_of_fits(problem, members, [fits[model.tobytes()] for model in members])
