"""Which subsets of the terms are admissible. Every search asks here, and nowhere else.

Python code asks a `ModelSpace`. Kernels get its `Rules`, and ask compiled/model_space.py.
"""

from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.errors import LeanfitError, counted, listing
from leanfit.core.lazy import lazy
from leanfit.core.signs import column_signs
from leanfit.core.stated_rules import (
    StatedRules,
    check_exclusive,
    check_kept,
    limits_of,
    requirements_of,
)
from leanfit.core.terms import Terms

if TYPE_CHECKING:  # a process that compiles kernels would otherwise import SciPy
    from leanfit.core.problem import Problem


class Constraints(StatedRules, Protocol):
    """The keywords that shape a model space."""

    @property
    def hierarchy(self) -> bool: ...

    @property
    def max_size(self) -> int | None: ...

    @property
    def default_size(self) -> int | None:
        """A limit that takes the place of `max_size`, but yields to the kept terms."""


class Rules(NamedTuple):
    """A model space as arrays. Kernels pass it along whole, so a new rule is a new field."""

    optional: Bools  # the terms that are not kept
    requirements: Ints  # rows of (a term, a term that it requires)
    signs: NDArray[np.int8]  # by term: 1, -1 or 0. Empty if no term has one
    # Limit k lists the terms limited[starts[k]:starts[k + 1]], each with its amount.
    starts: Ints
    limited: Ints
    amounts: Floats
    allowances: Floats


class ModelSpace:
    """A model holds the kept terms and all that its terms require, within the limits.

    Under hierarchy (the marginality principle; Nelder 1977) an interaction requires its
    lower-order terms. Requirements are transitively closed, so one pass over them reaches all.
    Terms that require each other form a cycle, and none of them can move by itself.

    A budget, a most of terms and an exclusive list are all limits: each term has an amount, and a
    model's amounts may sum to at most an allowance. Dropping a term never breaks one.

    `members` marks a model's terms. Only a fit can tell its size, which is the rank of their
    columns, and the signs of its coefficients. So each search holds its fits to those rules.
    """

    def __init__(self, problem: "Problem", constraints: Constraints) -> None:
        terms, asked = problem.terms, constraints.max_size
        self._requirements = requirements_of(terms, constraints, constraints.hierarchy)
        self._requiring, self._required = self._requirements.T
        self.kept = self.with_required(terms.kept)
        self.optional = ~self.kept
        self.optional_count = int(np.count_nonzero(self.optional))
        self.has_requirements, self.is_required = np.zeros((2, len(terms)), dtype=bool)
        self.has_requirements[self._requiring] = self.is_required[self._required] = True
        self.signs = column_signs(problem, constraints.signs)[terms.starts[:-1]]
        self.has_signs = bool(self.signs.any())
        limits = limits_of(terms, constraints)
        if limits:
            check_kept(terms, limits, self.kept)
            check_exclusive(terms, constraints, self._requirements)
        self.has_limits = bool(limits)
        self._amounts = np.reshape([limit.amounts for limit in limits], (len(limits), len(terms)))
        self._allowances = np.array([limit.allowance for limit in limits], dtype=float)
        if constraints.default_size is not None:
            asked = max(constraints.default_size, int(problem.full.terms.widths[self.kept].sum()))
        self._asked = problem.full.p if asked is None else min(asked, problem.full.p)
        self._full_size = problem.full_size
        self.max_size = min(int(problem.narrow_size(self._asked)), problem.p)
        if limits:
            self.max_size = min(self.max_size, self._most_columns(terms.widths))
        # The largest size that also leaves a residual degree of freedom.
        self.max_unsaturated = min(
            self.max_size, int(problem.narrow_size(problem.n - problem.intercept - 1))
        )

    @lazy
    def cycles(self) -> list[Bools]:
        """The sets of optional terms that enter and leave together."""
        return [unit for unit in self._linked_units if np.count_nonzero(unit) > 1]

    @lazy
    def is_singled_out(self) -> Bools:
        """The terms that a sign or a limit treats unlike others, which so cannot stand in."""
        uneven = (self._amounts != self._amounts[:, :1]).any(axis=1)
        return (self.signs != 0) | self._amounts[uneven].any(axis=0)

    def units(self) -> list[Ints]:
        """The optional terms, alone or in their cycles, each after all that it requires."""
        first = np.flatnonzero(self.optional & ~self.has_requirements)[:, None]
        return [*first, *map(np.flatnonzero, self._linked_units)]

    @lazy
    def _linked_units(self) -> list[Bools]:
        counts, units = np.bincount(self._requiring, minlength=len(self.kept)), []
        waiting = self.optional & self.has_requirements
        for term in np.flatnonzero(waiting)[np.argsort(counts[waiting], kind="stable")]:
            if waiting[term]:
                own = np.arange(len(waiting)) == term
                units.append(self.with_required(own) & self.with_requiring(own))
                waiting &= ~units[-1]
        return units

    def admits(self, members: Bools) -> bool:
        """Whether these terms obey every rule but those on size and signs."""
        closed = not (self.with_required(members | self.kept) & ~members).any()
        return closed and self.within_limits(members)

    def within_limits(self, members: Bools) -> bool:
        return not self.has_limits or bool((self._amounts @ members <= self._allowances).all())

    def over_limits(self, members: Bools) -> Bools:
        """The model's terms that count towards a limit which it breaks."""
        return members & self._amounts[self._amounts @ members > self._allowances].any(axis=0)

    def still_free(self, fixed: Bools, free: Bools) -> Bools:
        """Those of the free terms for which the fixed ones leave room under the limits."""
        if not self.has_limits:
            return free
        left = self._allowances - self._amounts @ fixed
        return free & ~self.with_requiring(~fixed & (self._amounts > left[:, None]).any(axis=0))

    def with_required(self, marked: Bools) -> Bools:
        """These terms, and those that must enter with them."""
        closed = marked.copy()
        closed[self._required[marked[self._requiring]]] = True
        return closed

    def grown(self, members: Bools, term: int) -> Bools:
        return self.with_required(members | (np.arange(len(members)) == term))

    def with_requiring(self, marked: Bools) -> Bools:
        """These terms, and those that must leave with them: of one model, or of one in each row."""
        closed = marked.copy()
        *rows, pairs = marked[..., self._required].nonzero()
        closed[*rows, self._requiring[pairs]] = True
        return closed

    def addable(self, members: Bools) -> Bools:
        """The terms that may enter an admissible model by themselves."""
        addable = ~members
        addable[self._requiring[~members[self._required]]] = False
        return self.still_free(members, addable)

    def following(self, members: Bools, last: int | None) -> Bools:
        """The terms that may come after `last`, when each model is built in the order of `units`.

        A cycle's terms then come one at a time, so not every model on the way is admissible.
        """
        place = self._places
        following = ~members if last is None else ~members & (place > place[last])
        lacking = ~members[self._required] & (place[self._required] < place[self._requiring])
        following[self._requiring[lacking]] = False
        return self.still_free(members, following)

    @lazy
    def _places(self) -> Ints:
        places = np.arange(len(self.kept))
        if (self._required > self._requiring).any() and self.optional.any():
            order = np.concatenate(self.units())
            places[order] = np.arange(len(order))
        return places

    def may_add(self, models: Bools, unit: Ints) -> Bools:
        """Whether this absent term, or cycle, may enter the model of each row by itself."""
        required = self._required[self._requiring == unit[0]]
        required = np.setdiff1d(required, unit) if len(unit) > 1 else required
        allowed = np.logical_and.reduce(models[:, required], axis=1)
        for amounts, allowance in zip(self._amounts, self._allowances, strict=True):
            if amount := amounts[unit].sum():
                allowed &= np.einsum("ij,j->i", models, amounts) + amount <= allowance
        return allowed

    def droppable(self, members: Bools) -> Bools:
        """The terms that may leave by themselves: of one model, or of one in each row."""
        droppable = members & self.optional
        *rows, pairs = members[..., self._requiring].nonzero()
        droppable[*rows, self._required[pairs]] = False
        return droppable

    def rules(self, among: Bools | None = None, held: Bools | None = None) -> Rules:
        """For all terms, or for the marked ones, which are numbered as if there were no others.

        Any other term that they require is taken to be in the model. The `held` terms, which are
        not among them, count towards the limits.
        """
        pairs, among = self._requirements, np.ones_like(self.kept) if among is None else among
        if len(pairs):
            pairs = np.ascontiguousarray((np.cumsum(among) - 1)[pairs[among[pairs].all(axis=1)]])
        signs = self.signs[among] if self.has_signs else self.signs[:0]
        return Rules(self.optional[among], pairs, signs, *self._listed_limits(among, held))

    def _listed_limits(self, among: Bools, held: Bools | None) -> tuple[Ints, Ints, Floats, Floats]:
        """Those that the marked terms could break."""
        if not self.has_limits:
            return np.zeros(1, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0)
        left = self._allowances if held is None else self._allowances - self._amounts @ held
        binding = self._amounts @ among > left
        amounts = self._amounts[binding][:, among]
        limit, terms = amounts.nonzero()
        starts = np.searchsorted(limit, np.arange(len(amounts) + 1))
        return starts, terms.copy(), amounts[limit, terms], left[binding]

    def _most_columns(self, widths: Ints) -> int:
        """No model within the limits has more, even if terms could enter in part."""
        most = float(widths.sum())
        for amounts, allowance in zip(self._amounts, self._allowances, strict=True):
            order = np.flatnonzero(self.optional & (amounts > 0))
            order = order[np.argsort(amounts[order] / widths[order])]
            spent, gained = (np.append(0, each[order].cumsum()) for each in (amounts, widths))
            lost = gained[-1] - np.interp(allowance - amounts @ self.kept, spent, gained)
            most = min(most, widths.sum() - lost)
        return int(most + 1e-6)

    def unmet_signs(self, terms: Terms, first: Bools | None = None) -> LeanfitError:
        """For a search that found no admissible model, as terms that cannot leave have signs."""
        source, signed = "keep", self.kept & (self.signs != 0)
        if first is not None and not signed.any():
            source, signed = "start", first & (self.signs != 0)
        return LeanfitError(
            f"{source} holds {listing(terms.named(signed))}, but the search found no such model "
            f"whose fit has the signs asked for. Change {source} or signs."
        )

    def check_smallest(self, size: int) -> None:
        if size > self.max_size:
            raise LeanfitError(
                f"max_size is {self._asked}, but the terms that must be in every model already "
                f"have {counted(self._full_size(size), 'coefficient')}. Raise max_size, or "
                "require fewer terms."
            )
