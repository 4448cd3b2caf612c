"""How a keyword is declared and checked.

Each keyword is one dataclass field with its default and its help. Signatures, command-line
options and checks all come from there. Nothing heavy is imported, so that `--help` is instant.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, NamedTuple

from leanfit.core.errors import LeanfitError, unknown


class About(NamedTuple):
    """`kind` is bool, int, float, str, tuple (of names) or object (checked where it is used)."""

    kind: type
    help: str
    choices: tuple[str, ...] = ()
    least: float | None = None
    most: float | None = None
    # Whether None is allowed although it is not the default.
    optional: bool = False


def keyword(default: Any, kind: type, help: str, **limits: Any) -> Any:
    return field(default=default, metadata={"about": About(kind, help, **limits)})


@dataclass(frozen=True, eq=False, kw_only=True)
class Keywords:
    def __post_init__(self) -> None:
        for declared in fields(self):
            value = getattr(self, declared.name)
            if value is not declared.default and "about" in declared.metadata:
                checked = _checked(declared.name, value, declared.metadata["about"])
                object.__setattr__(self, declared.name, checked)


def declared_keywords(group: type[Keywords]) -> dict[str, tuple[Any, About]]:
    """Default and description by name. Plain fields are internal, and not for users."""
    return {f.name: (f.default, f.metadata["about"]) for f in fields(group) if f.metadata}


def sort_keywords(given: Mapping[str, Any], *groups: type[Keywords]) -> list[Any]:
    """Build each group from the keywords that belong to it."""
    names = [declared_keywords(group).keys() for group in groups]
    for name in given:
        if not any(name in known for known in names):
            raise unknown("keyword", name, (known for group in names for known in group))
    return [
        group(**{name: value for name, value in given.items() if name in known})
        for group, known in zip(groups, names, strict=True)
    ]


def _checked(name: str, value: Any, about: About) -> Any:
    if about.kind is object or (value is None and about.optional):
        return value
    if about.kind is tuple:
        if value is None:
            return ()
        several = isinstance(value, Iterable) and not isinstance(value, str)
        return tuple(str(item) for item in value) if several else (str(value),)
    if about.kind is bool:
        if not (getattr(value, "shape", ()) == () and value in (True, False)):
            raise LeanfitError(f"{name} must be True or False, not {value!r}.")
        return bool(value)
    if about.kind is str:
        if about.choices and not (isinstance(value, str) and value in about.choices):
            raise unknown(name, value, about.choices)
        if not isinstance(value, str):
            raise LeanfitError(f"{name} must be text, not {value!r}.")
        return value
    return _checked_number(name, value, about)


def _checked_number(name: str, value: Any, about: About) -> Any:
    whole = about.kind is int
    if isinstance(value, bool) or not isinstance(value, Integral if whole else Real):
        raise LeanfitError(f"{name} must be a {'whole ' * whole}number, not {value!r}.")
    number = about.kind(value)
    if about.least is not None and not number >= about.least:
        raise LeanfitError(f"{name} must be at least {about.least:g}, not {value}.")
    if about.most is not None and not number <= about.most:
        raise LeanfitError(f"{name} must be at most {about.most:g}, not {value}.")
    return number
