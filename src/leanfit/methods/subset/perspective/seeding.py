"""The swap search in spans of sizes, each among the terms that an incumbent's score calls for."""

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.core.tolerances import PROVEN
from leanfit.fitting.fit import Fit
from leanfit.fitting.ridged import RidgedProblem
from leanfit.methods.subset.engine import Budget
from leanfit.methods.subset.incumbents import Incumbents
from leanfit.methods.subset.perspective.losses import SubsetLoss
from leanfit.methods.subset.swaps.nested import offer_all
from leanfit.methods.subset.swaps.working_set import WorkingSet, reciprocal, screen

# A span ends this share beyond its start, and this many columns further.
_GROWTH, _STRIDE = 0.5, 4
# The most searches of one span, and the terms that join each, beyond as many as its largest size.
_ROUNDS, _NEWCOMERS = 4, 80


def seed(
    incumbents: Incumbents, loss: SubsetLoss, profiled: Ints, least: int, budget: Budget
) -> None:
    """Offer models of every size up to `least`, and on to twice the winner's."""
    first = incumbents.min_size
    while first < min(max(least, 2 * incumbents.best[0].size), incumbents.max_size):
        last = min(first + int(_GROWTH * first) + _STRIDE, incumbents.max_size)
        for _ in range(_ROUNDS):
            improved = _search(incumbents, loss, profiled, first // 2, last, budget)
            if budget.exhausted:
                return
            if not improved:
                break
        first = last


def _search(
    incumbents: Incumbents, loss: SubsetLoss, profiled: Ints, first: int, last: int, budget: Budget
) -> bool:
    """Move from the incumbents of these sizes, and say whether any was beaten."""
    problem, terms = incumbents.problem, incumbents.problem.terms
    anchor = incumbents.of_size[max(size for size in incumbents.of_size if size <= last)]
    first = min(first, anchor.size)
    starts = {k: model.members for k, model in incumbents.of_size.items() if first <= k <= last}
    chosen = np.any(list(starts.values()), axis=0)
    if len(terms) <= _NEWCOMERS + last:
        chosen[:] = True
    else:
        moving = ~np.isin(anchor.fit.columns, profiled)
        score = loss.at(anchor.fit.columns[moving], anchor.fit.coef[moving]).score
        gains = np.square(score * reciprocal(problem.norms[:-1]))
        chosen[screen(terms, gains[None], chosen, _NEWCOMERS + last)] = True
        chosen = incumbents.space.with_required(chosen)
    working = WorkingSet(incumbents, chosen, _design(incumbents, terms.columns(chosen), anchor.fit))
    narrowed = [(size, members[chosen]) for size, members in starts.items()]
    # A step beyond the last size lets that size, too, be reached from above.
    best = working.improved(narrowed, last + 2, budget, first)
    models = [members for size, members in working.models(best).items() if size <= last]
    before = incumbents.deviance.copy()
    if problem.ridged:
        for members in models:
            incumbents.offer(members)
    else:
        offer_all(incumbents, models)
    return bool((incumbents.deviance < before * (1 - PROVEN)).any())


def _design(incumbents: Incumbents, columns: Ints, near: Fit) -> Floats:
    problem = incumbents.problem
    if isinstance(problem, RidgedProblem):
        return problem.working_design(columns, near)
    return problem.root[:, np.append(columns, problem.p)]
