"""The keywords that state rules on subsets."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import inf
from numbers import Real
from typing import Any, Self

from leanfit.core.errors import LeanfitError
from leanfit.core.keywords import Keywords, declared_keywords, keyword


@dataclass(frozen=True, eq=False, kw_only=True)
class RuleKeywords(Keywords):
    """Their form is checked here, and their names once there are terms (core/stated_rules.py)."""

    signs: Any = keyword(
        None, object, "'+' or '-' by the term's name, or for all: the signs that a fit must have."
    )
    exclusive: Any = keyword(None, object, "Lists of terms. A model holds at most one of each.")
    requires: Any = keyword(None, object, "By a term's name, the terms that it enters only with.")
    costs: Any = keyword(None, object, "Each term's cost by its name, or 0 if it is not named.")
    budget: float | None = keyword(None, float, "The most that a model's terms may cost.", least=0)
    max_terms: int | None = keyword(
        None, int, "The most terms in a model, whatever their widths.", least=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, read in (("exclusive", _lists), ("requires", _requirements), ("costs", _costs)):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, read(given))
        if self.budget is not None and self.costs is None:
            raise LeanfitError("budget needs the terms' costs, such as costs={'assay': 3}.")

    @property
    def rules(self) -> dict[str, Any]:
        """Those that were given."""
        given = {name: getattr(self, name) for name in _NAMES}
        return {k: v for k, v in given.items() if v is not None and not _is_empty(v)}

    def without_rules(self) -> Self:
        return replace(self, **dict.fromkeys(_NAMES))


_NAMES = tuple(declared_keywords(RuleKeywords))


def _is_empty(value: Any) -> bool:
    return hasattr(value, "__len__") and not len(value)


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | dict)


def _names(given: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(str, given))) if _is_list(given) else (str(given),)


def _lists(given: Any) -> tuple[tuple[str, ...], ...]:
    """One list may stand by itself."""
    items = list(given) if _is_list(given) else [given]
    lists = tuple(map(_names, items if any(map(_is_list, items)) or not items else [items]))
    if any(len(names) < 2 for names in lists):
        raise LeanfitError(
            f"exclusive takes lists of two or more terms, such as [['a', 'b']], not {given!r}."
        )
    return lists


def _items(name: str, given: Any, example: str) -> list[tuple[str, Any]]:
    if not hasattr(given, "items"):
        raise LeanfitError(f"{name} must be a mapping such as {example}, not {given!r}.")
    return [(str(term), value) for term, value in given.items()]


def _requirements(given: Any) -> dict[str, tuple[str, ...]]:
    return {term: _names(names) for term, names in _items("requires", given, "{'a': ['b']}")}


def _costs(given: Any) -> dict[str, float]:
    items = _items("costs", given, "{'a': 3}")
    for term, cost in items:
        if isinstance(cost, bool) or not (isinstance(cost, Real) and 0 <= float(cost) < inf):
            raise LeanfitError(f"The cost of {term!r} must be a number from 0 up, not {cost!r}.")
    return {term: float(cost) for term, cost in items}
