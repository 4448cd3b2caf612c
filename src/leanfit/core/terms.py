"""Which columns of the design enter and leave a model together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from leanfit.core.arrays import Bools, Ints
from leanfit.core.errors import unknown
from leanfit.core.lazy import lazy


@dataclass(frozen=True, eq=False)
class Terms:
    """Term t owns the design's columns `starts[t]:starts[t + 1]`.

    `parents[t]` holds all the lower-order terms of interaction t, which come before it; terms
    that have none are absent. `kept` marks the terms that are in every model.
    """

    names: Sequence[str]
    column_names: Sequence[str]
    starts: Ints
    kept: Bools
    parents: Mapping[int, tuple[int, ...]] = field(default_factory=dict)

    @staticmethod
    def plain(names: Sequence[str]) -> "Terms":
        """One column for each term, and nothing kept."""
        return Terms(names, names, np.arange(len(names) + 1), np.zeros(len(names), dtype=bool))

    def __len__(self) -> int:
        return len(self.names)

    @lazy
    def widths(self) -> Ints:
        return np.diff(self.starts)

    @lazy
    def owner(self) -> Ints:
        """The term of each column."""
        return np.repeat(np.arange(len(self)), self.widths)

    def columns(self, members: Bools) -> Ints:
        """The columns of the marked terms."""
        return members[self.owner].nonzero()[0]

    def named(self, members: Bools) -> tuple[str, ...]:
        return tuple([self.names[term] for term in np.flatnonzero(members).tolist()])

    def owning(self, columns: Sequence[int]) -> list[str]:
        """The names of the terms that hold these columns."""
        return list(dict.fromkeys(self.names[term] for term in self.owner[list(columns)]))

    def marked(self, names: Sequence[str], keyword: str) -> Bools:
        """The terms that a user named in `keyword`. Spaces and an interaction's order are free."""
        members = np.zeros(len(self), dtype=bool)
        for name in names:
            members[self.position(name, keyword)] = True
        return members

    def position(self, name: str, keyword: str) -> int:
        if name in self._positions:
            return self._positions[name]
        for term, known in enumerate(self.names):
            if term_key(known) == term_key(name):
                return term
        raise unknown(f"{keyword} term", name, self.names)

    @lazy
    def _positions(self) -> dict[str, int]:
        return {name: term for term, name in enumerate(self.names)}


def term_key(name: str) -> frozenset[str]:
    """What two spellings of one term have in common."""
    return frozenset(name.replace(" ", "").replace("`", "").replace("^", "**").split(":"))
