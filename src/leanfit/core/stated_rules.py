"""The rules on subsets that a user states by name: their arrays, and their contradictions."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.errors import LeanfitError, counted, listing
from leanfit.core.terms import Terms
from leanfit.core.tolerances import WITHIN_BUDGET


class StatedRules(Protocol):
    @property
    def signs(self) -> Any: ...

    @property
    def exclusive(self) -> Sequence[Sequence[str]] | None: ...

    @property
    def requires(self) -> Mapping[str, Sequence[str]] | None: ...

    @property
    def costs(self) -> Mapping[str, float] | None: ...

    @property
    def budget(self) -> float | None: ...

    @property
    def max_terms(self) -> int | None: ...


class Limit(NamedTuple):
    """The amounts of a model's terms may sum to at most the allowance."""

    keyword: str
    amounts: Floats
    allowance: float


def requirements_of(terms: Terms, rules: StatedRules, hierarchy: bool) -> Ints:
    """Rows of (a term, another that it requires, directly or not)."""
    needs: Mapping[int, Any] = terms.parents if hierarchy else {}
    if rules.requires:
        direct = {term: set(each) for term, each in needs.items()}
        for name, names in rules.requires.items():
            own = direct.setdefault(terms.position(name, "requires"), set())
            own.update(terms.position(each, "requires") for each in names)
        needs = {term: sorted(_reached(direct, term) - {term}) for term in direct}
    pairs = [(term, required) for term, each in needs.items() for required in each]
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)


def _reached(direct: Mapping[int, set[int]], term: int) -> set[int]:
    reached: set[int] = set()
    latest = {term}
    while latest := {new for each in latest for new in direct.get(each, ())} - reached:
        reached |= latest
    return reached


def term_costs(terms: Terms, costs: Mapping[str, float]) -> Floats:
    by_term = np.full(len(terms), np.nan)
    for name, cost in costs.items():
        term = terms.position(name, "costs")
        if abs(by_term[term] - cost) > 0:
            raise LeanfitError(f"costs gives the term {terms.names[term]!r} two costs.")
        by_term[term] = cost
    return np.nan_to_num(by_term)


def limits_of(terms: Terms, rules: StatedRules) -> list[Limit]:
    """The broadest come first, which gives the strongest bounds."""
    limits = []
    if rules.costs is not None:
        costs = term_costs(terms, rules.costs)
        if rules.budget is not None:
            limits.append(Limit("budget", costs, rules.budget * (1 + WITHIN_BUDGET)))
    if rules.max_terms is not None:
        limits.append(Limit("max_terms", np.ones(len(terms)), rules.max_terms))
    for names in rules.exclusive or ():
        limits.append(Limit("exclusive", terms.marked(names, "exclusive").astype(float), 1))
    return limits


def check_kept(terms: Terms, limits: Sequence[Limit], kept: Bools) -> None:
    """`kept` marks the terms of `keep` and all that they require."""
    for keyword, amounts, allowance in limits:
        if (total := amounts @ kept) <= allowance:
            continue
        held = kept & (amounts > 0)
        names = listing(terms.named(held))
        source = "keep, with what its terms require," if (held & ~terms.kept).any() else "keep"
        breach = {
            "budget": f"they cost {total:g} and budget is {allowance:g}. Raise budget",
            "max_terms": f"max_terms allows {counted(int(allowance), 'term')}. Raise max_terms",
            "exclusive": "exclusive allows only one of them. Change that list",
        }[keyword]
        raise LeanfitError(
            f"{source} puts {names} in every model, but {breach}, or keep fewer terms."
        )


def check_exclusive(terms: Terms, rules: StatedRules, requirements: Ints) -> None:
    """A term that the rules name must be able to enter. Others may just be barred, as `a:b` is."""
    requiring = terms.marked(list(rules.requires or ()), "requires")
    for names in rules.exclusive or ():
        listed = terms.marked(names, "exclusive")
        pairs = requirements[listed[requirements[:, 1]]]
        needed = np.bincount(pairs[:, 0], minlength=len(terms)) + listed
        for term in np.flatnonzero((needed > 1) & (listed | requiring))[:1].tolist():
            name, others = (
                terms.names[term],
                [terms.names[t] for t in pairs[pairs[:, 0] == term, 1]],
            )
            source = "requires" if requiring[term] else "hierarchy"
            raise LeanfitError(
                f"{name!r} could never enter: {source} admits it only with {listing(others)}, but "
                f"exclusive allows only one of {listing(terms.named(listed))}. Change either rule."
            )
