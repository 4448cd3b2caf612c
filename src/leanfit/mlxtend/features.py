"""The columns of X, and the groups in which they enter and leave a subset."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from leanfit.core.arrays import Bools, Ints
from leanfit.core.errors import LeanfitError, listing, unknown

# The cells of the arrays that one batch of subsets fills.
SUBSET_CELLS = 1 << 20


def as_matrix(table: Any) -> Any:
    """An array or a sparse matrix from which columns can be taken."""
    if sparse.issparse(table):
        matrix = table if table.format in ("csr", "csc") else table.tocsr()
    else:
        matrix = np.asarray(table)
    if matrix.ndim != 2:
        raise LeanfitError(f"X must have 2 dimensions, rows and columns, but has {matrix.ndim}.")
    return matrix


def column_names(table: Any) -> list[Any] | None:
    if hasattr(type(table), "column_names"):  # Arrow, whose `columns` are the values
        return list(table.column_names)
    return list(table.columns) if hasattr(table, "columns") else None


def by_size(chosen: Bools) -> Iterator[tuple[Ints, Ints]]:
    """For each size above 0: which of the subsets have it, and a row of columns for each."""
    sizes = chosen.sum(axis=1)
    for size in np.unique(sizes[sizes > 0]):
        alike = np.flatnonzero(sizes == size)
        yield alike, np.nonzero(chosen[alike])[1].reshape(-1, size)


@dataclass(frozen=True, eq=False)
class Features:
    """Searches count in groups. Without `feature_groups`, each column is its own."""

    names: Sequence[Any]
    group_of_column: Ints
    group_count: int
    fixed: set[int]

    @staticmethod
    def of(names: Sequence[Any] | None, width: int, groups: Any, fixed: Any) -> "Features":
        owner = np.arange(width) if groups is None else _owners(groups, names, width)
        columns = _positions([] if fixed is None else list(fixed), "fixed_features", names, width)
        fixed_groups = set(owner[columns].tolist())
        if sorted(columns) != np.flatnonzero(np.isin(owner, list(fixed_groups))).tolist():
            raise LeanfitError(
                "fixed_features must list each column once, with the rest of its feature group."
            )
        labels = [str(column) for column in range(width)] if names is None else names
        return Features(labels, owner, int(owner.max(initial=-1)) + 1, fixed_groups)

    @property
    def sizes(self) -> range:
        """The numbers of groups that a subset can have."""
        return range(max(1, len(self.fixed)), self.group_count + 1)

    @property
    def batch(self) -> int:
        """How many subsets to list at a time."""
        return max(64, SUBSET_CELLS // len(self.names))

    def toggled(self, members: Sequence[int], changes: Ints) -> Bools:
        """Subsets by columns: `members`, with the groups in each row of `changes` switched."""
        marks = np.zeros((len(changes), self.group_count), dtype=bool)
        marks[:, list(members)] = True
        marks[np.arange(len(changes))[:, None], changes] ^= True
        return marks.take(self.group_of_column, axis=1)

    def records(self, chosen: Bools, scores: Any, averages: Any) -> list[dict[str, Any]]:
        """The entries of `subsets_` for these subsets."""
        columns = tuple(np.nonzero(chosen)[1].tolist())
        names = tuple([self.names[column] for column in columns])
        spans = pairwise([0, *np.cumsum(chosen.sum(axis=1)).tolist()])
        return [
            {
                "feature_idx": columns[start:end],
                "cv_scores": row,
                "avg_score": average,
                "feature_names": names[start:end],
            }
            for (start, end), row, average in zip(spans, scores, averages, strict=True)
        ]


def _owners(groups: Any, names: Sequence[Any] | None, width: int) -> Ints:
    lengths = [len(group) for group in groups]
    if not all(lengths):
        raise LeanfitError("feature_groups holds an empty group.")
    columns = _positions([c for group in groups for c in group], "feature_groups", names, width)
    uses = np.bincount(columns, minlength=width)
    if (uses != 1).any():
        raise LeanfitError(
            "feature_groups must hold each column of X exactly once. "
            f"Look at the columns in positions {listing(np.flatnonzero(uses != 1))}."
        )
    return np.repeat(np.arange(len(lengths)), lengths)[np.argsort(columns)]


def _positions(
    given: list[Any], keyword: str, names: Sequence[Any] | None, width: int
) -> list[int]:
    named = [isinstance(column, str) for column in given]
    if not any(named):
        if outside := [column for column in given if column not in range(width)]:
            raise LeanfitError(
                f"{keyword} holds {listing(outside)}, but X has columns 0 to {width - 1}."
            )
        return [int(column) for column in given]
    if not all(named):
        raise LeanfitError(f"{keyword} mixes names with positions. Use one or the other.")
    if names is None:
        raise LeanfitError(f"{keyword} holds names, but X has none. Pass a table, or positions.")
    position = {name: column for column, name in enumerate(names)}
    for name in given:
        if name not in position:
            raise KeyError(str(unknown(f"column in {keyword}:", name, map(str, names))))
    return [position[name] for name in given]
