"""The swap search: good least-squares models of every size, at any width, without proof."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.runtime import product
from leanfit.core.terms import Terms
from leanfit.kernels.lanes import aligned, padded
from leanfit.kernels.swaps import Records, Tableau, improve
from leanfit.methods.subset.engine import Budget
from leanfit.methods.subset.leaders import Leaders
from leanfit.methods.subset.nested import offer_all

# With more columns than this, moves are scored among a working set, which is renewed in rounds.
_NARROW = 300
_ROUNDS = 8
# Among very many columns, swaps in larger models than this take long and gain little.
_LARGEST_SWAPPED = 100
# Runners-up of each size lead out of local optima. Collinear columns, of which one has less than
# this share of its sum of squares to itself, have many more of those.
_BEAM, _COLLINEAR_BEAM, _COLLINEAR = 3, 32, 0.1
# Past this many columns the beam narrows, so that time grows little faster than the columns.
_FULL_BEAM_WIDTH = 72
# Columns that enter the working set in a round, and the most sizes that nominate them.
_NEWCOMERS, _NOMINATING_SIZES = 120, 16
# Multiplications between two looks at the clock.
_SLICE = 2e8


class Best(NamedTuple):
    """By size, the best model found in a working set. `rss` is infinite where there is none."""

    rss: Floats
    members: Bools
    coef: Floats


def swap_search(leaders: Leaders, budget: Budget) -> None:
    """Offer the best models that moves lead to from the present leaders."""
    problem = leaders.problem
    models = {size: model.members for size, model in leaders.of_size.items()}
    if problem.p <= max(_NARROW, 2 * leaders.max_size):
        working = WorkingSet(leaders, np.ones(len(problem.terms), dtype=bool), problem.root)
        records = working.search(models, budget, backward=True)
    else:
        working, records = _search_in_rounds(leaders, models, budget)
    offer_all(leaders, list(working.models(records).values()))


def _search_in_rounds(
    leaders: Leaders, models: dict[int, Bools], budget: Budget
) -> tuple["WorkingSet", Best]:
    problem, terms = leaders.problem, leaders.problem.terms
    residuals, reached = problem.root[None, :, -1], np.inf
    scale = _reciprocal(problem.norms[:-1])
    for _ in range(_ROUNDS):
        chosen = np.any(list(models.values()), axis=0)
        scores = product(residuals, problem.root)[:, :-1]
        scores *= scale
        scores *= scores
        chosen[nominees(terms, scores, chosen, max(_NEWCOMERS, leaders.max_size))] = True
        if leaders.parents:
            chosen = terms.with_parents(chosen)
        design = problem.root[:, np.append(terms.columns(chosen), problem.p)]
        working = WorkingSet(leaders, chosen, design)
        records = working.search(models, budget, backward=False)
        models = working.models(records)
        rss = np.where(np.isfinite(records.rss), records.rss, 1.0).sum()
        if rss > reached * (1 - 1e-9) or budget.exhausted:
            break
        sizes = np.array(list(models))
        sizes = sizes[np.unique(np.linspace(0, len(sizes) - 1, _NOMINATING_SIZES).astype(int))]
        residuals, reached = working.residuals(records.coef[sizes]), rss
    return working, records


def nominees(terms: Terms, scores: Floats, chosen: Bools, wanted: int) -> Ints:
    """Further terms, which the rows of `scores` pick in turn by the scores of their columns.

    `scores` may be overwritten.
    """
    if len(terms) < scores.shape[1]:
        scores = np.add.reduceat(scores, terms.starts[:-1], axis=1) / np.sqrt(terms.widths)
    scores[:, chosen] = -1
    wanted = min(wanted, len(terms))
    best = np.argpartition(scores, -wanted, axis=1)[:, -wanted:]
    order = np.argsort(-np.take_along_axis(scores, best, axis=1), axis=1)
    by_turns = np.take_along_axis(best, order, axis=1).T.ravel()
    return by_turns[np.sort(np.unique(by_turns, return_index=True)[1])][:wanted]


def _reciprocal(norms: Floats) -> Floats:
    return np.divide(1, norms, out=np.zeros(len(norms)), where=norms > 0)


class WorkingSet:
    """Some terms, with all their parents, among which every move is scored exactly."""

    def __init__(self, leaders: Leaders, chosen: Bools, design: Floats) -> None:
        """`design` holds the chosen terms' columns and then the target, at any scale."""
        problem = leaders.problem
        self.leaders, self.chosen = leaders, chosen
        self.design = design * _reciprocal(np.sqrt(np.einsum("ij,ij->j", design, design)))
        self.gram = self.design.T @ self.design
        self.starts = np.append(0, np.cumsum(problem.terms.widths[chosen]))
        position = np.cumsum(chosen) - 1
        links = [(t, u) for t, parents in leaders.parents.items() if chosen[t] for u in parents]
        self.links = position[np.array(links, dtype=np.int64).reshape(-1, 2)]

    def search(self, models: dict[int, Bools], budget: Budget, backward: bool) -> Best:
        """The better, at each size, of what is reached from these models and from the full one."""
        leaders, width = self.leaders, len(self.gram) - 1
        starts = ((size, members[self.chosen]) for size, members in models.items())
        beam = self._beam() if backward else 1
        # A step beyond the largest size lets that size, too, be reached from above.
        records = self.improved(starts, min(width, leaders.max_size + 2), budget, beam=beam)
        if backward and not leaders.problem.wide and not budget.exhausted:
            other = self.improved(
                [(width, np.ones(len(self.starts) - 1, bool))], width, budget, beam=beam
            )
            better = np.flatnonzero(other.rss[: len(records.rss)] < records.rss - 1e-12)
            for ours, theirs in zip(records, other, strict=True):
                ours[better] = theirs[better]
        return records

    def _beam(self) -> int:
        width = len(self.gram) - 1
        factor, singular = lapack.dpotrf(self.gram[:-1, :-1])
        collinear = singular or factor.diagonal().min() ** 2 < _COLLINEAR
        beam = min(_COLLINEAR_BEAM, width // 2) if collinear else _BEAM
        return max(1, round(beam * min(1, _FULL_BEAM_WIDTH / width) ** 2))

    def models(self, records: Best) -> dict[int, Bools]:
        """The recorded models by size, as marks on all of the problem's terms."""
        sizes = np.flatnonzero(np.isfinite(records.rss[: self.leaders.max_size + 1]))
        members = np.zeros((len(sizes), len(self.chosen)), dtype=bool)
        members[:, self.chosen] = records.members[sizes]
        return dict(zip(sizes.tolist(), members, strict=True))

    def residuals(self, coef: Floats) -> Floats:
        return self.design[:, -1] - coef @ self.design[:, :-1].T

    def improved(
        self,
        starts: Iterable[tuple[int, Bools]],
        most: int,
        budget: Budget,
        least: int = 0,
        beam: int = 1,
    ) -> Best:
        """Search the sizes from `least` to `most`, given pairs of a size and a first model.

        The `beam` best models of each size have their neighbours scored.
        """
        width, count = len(self.gram) - 1, len(self.starts) - 1
        slots = (most + 1, beam)
        records = Records(
            rss=np.full(slots, np.inf),
            members=np.zeros((*slots, count), dtype=bool),
            coef=np.zeros((*slots, width)),
            fresh=np.zeros(slots, dtype=bool),
            bar=np.full(most + 1, np.inf),
        )
        records.rss[:least] = records.bar[:least] = -np.inf
        for size, members in starts:
            records.members[size, 0], records.fresh[size, 0] = members, True
        matrix = aligned((width + 1, padded(width + 1)), float)
        matrix[:, : width + 1], matrix[:, width + 1 :] = self.gram, 0
        tableau = Tableau(
            matrix=matrix,
            swept=np.zeros(width, dtype=bool),
            members=np.zeros(count, dtype=bool),
            starts=self.starts,
            kept=self.leaders.problem.terms.kept[self.chosen],
            links=self.links,
            largest_swapped=width if width <= 2 * _NARROW else _LARGEST_SWAPPED,
            movable=np.empty(count, dtype=bool),
            small=np.empty_like(self.gram),
            picked=np.empty(width + 1, dtype=np.int64),
        )
        # Rounding could in theory keep records fresh for ever; no real search comes near this.
        sweeps_left = 200 * beam * (width + 1)
        sweeps = int(min(sweeps_left, 1 + _SLICE / self.gram.size))
        while records.fresh.any() and sweeps_left > 0:
            improve(tableau, records, sweeps)
            sweeps_left -= sweeps
            if budget.exhausted:
                break
        best = np.arange(most + 1), records.rss.argmin(axis=1)
        return Best(records.rss[best], records.members[best], records.coef[best])
