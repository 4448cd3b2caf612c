"""Models that the swap search misses: for sizes it left empty, for ties, and with requirements."""

from collections.abc import Iterable

import numpy as np

from leanfit.core.arrays import Bools
from leanfit.fitting.least_squares import independent_factor
from leanfit.methods.subset.engine import Budget
from leanfit.methods.subset.incumbents import Incumbents

# Only up to this size is a path extended past where the search left it, by one of so many terms.
QUICK_FIT, _TRIED = 100, 5
# The most columns of a model that is fitted only for its bound, or to show a tie.
MOST_FITTED = 1000


def fill_sizes(incumbents: Incumbents, budget: Budget) -> None:
    """Turn to the earliest terms wherever a size has no model, or its models all tie."""
    for size in range(incumbents.min_size, incumbents.path_end):
        perfect = incumbents.deviance[size] <= incumbents.perfect
        if size >= QUICK_FIT:
            last = np.isinf(incumbents.deviance[size + 1 :]).all()
            enough = incumbents.max_size > MOST_FITTED if perfect else last
            if enough or budget.exhausted:
                break
        if size in incumbents.of_size and (perfect or size + 1 not in incumbents.of_size):
            _offer_grown(incumbents, incumbents.of_size[size].members)
    if incumbents.problem.family.quadratic and incumbents.deviance.min() <= incumbents.perfect:
        _offer_earliest_basis(incumbents)


def offer_bundles(incumbents: Incumbents, requiring: Iterable[str], budget: Budget) -> bool:
    """Add terms that cannot enter alone, or not with any gain. Say whether that helped.

    The winner tries each of the `requiring` terms with all that it requires. Every incumbent tries
    each cycle.
    """
    space, winner = incumbents.space, incumbents.best[0]
    for name in requiring:
        if not budget.exhausted:
            term = incumbents.problem.terms.marked([name], "requires")
            incumbents.offer(space.with_required(incumbents.best[0].members | term))
    improved = incumbents.best[0] is not winner
    for size in range(min(incumbents.path_end, QUICK_FIT)) if space.cycles else ():
        if size in incumbents.of_size and not budget.exhausted:
            members = incumbents.of_size[size].members
            for cycle in space.cycles:
                improved |= incumbents.offer(space.with_required(members | cycle))
    return improved


def _offer_grown(incumbents: Incumbents, members: Bools) -> None:
    """Offer this model with the earliest lone column that it can take."""
    for term in np.flatnonzero(~members & (incumbents.problem.terms.widths == 1))[:_TRIED]:
        grown = members.copy()
        grown[term] = True
        if incumbents.space.admits(grown) and incumbents.offer(grown):
            return


def _offer_earliest_basis(incumbents: Incumbents) -> None:
    """Where the columns span the rows, every basis is a perfect fit, and this one wins the tie."""
    problem, space = incumbents.problem, incumbents.space
    owner, members = problem.terms.owner, space.kept.copy()
    first = np.argsort(space.optional[owner], kind="stable")[: 2 * incumbents.max_size]
    members[owner[independent_factor(problem, first)[0]]] = True
    incumbents.offer(space.with_required(members))
