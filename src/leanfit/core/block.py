"""Rows held in memory."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.core.runtime import map_threads, slices, thread_count

# A column whose values differ by no more than this share of their size differs only by rounding.
_CONSTANT = 1e-15
_WHOLE = 4 * _CONSTANT


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows of a design, without an intercept column.

    `x` is a float64 array in either memory order, or a SciPy CSC array. It may be the user's own
    array, so nothing may write to it.
    """

    x: Any
    y: Floats
    weights: Floats | None = None
    offset: Floats | None = None
    # The code of each row's group. Ask for it with `Rows.with_groups`.
    groups: Ints | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def sparse(self) -> bool:
        return not isinstance(self.x, np.ndarray)

    @property
    def target(self) -> Floats:
        """What least squares regresses on the columns."""
        return self.y if self.offset is None else self.y - self.offset

    @property
    def weights_or_ones(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def take(self, rows: Ints | slice) -> "Block":
        optional: Any = (
            v if v is None else v[rows] for v in (self.weights, self.offset, self.groups)
        )
        return Block(take_rows(self.x, rows), self.y[rows], *optional)

    def with_columns(self, columns: Ints) -> "Block":
        """The same rows with these columns; no copy is made when that is all of them."""
        if np.array_equal(columns, np.arange(self.x.shape[1])):
            return self
        return replace(self, x=self.x[:, columns])

    def dense(self) -> "Block":
        return replace(self, x=self.x.toarray()) if self.sparse else self


def take_rows(x: Any, rows: Ints | slice) -> Any:
    if isinstance(x, np.ndarray) and x.flags.f_contiguous and not isinstance(rows, slice):
        # Going down each column in turn reads memory in order.
        return x.T.take(rows, axis=1).T
    return x[rows]


def column_ranges(x: Any) -> tuple[Floats, Floats]:
    """Low and high values of each column: the lowest and highest, if it may be constant."""
    if not isinstance(x, np.ndarray):
        return x.min(axis=0).toarray().ravel(), x.max(axis=0).toarray().ravel()
    sample = x[:: max(1, len(x) // 8)]
    low, high = sample.min(axis=0), sample.max(axis=0)
    suspects = np.flatnonzero(is_constant(low, high))
    for some in np.array_split(suspects, 1 + len(suspects) * len(x) // (1 << 22)):
        columns = x[:, some]
        low[some], high[some] = columns.min(axis=0), columns.max(axis=0)
    return low, high


def is_constant(low: Any, high: Any) -> Any:
    return high - low <= _CONSTANT * np.abs(high)


def is_whole(values: Floats) -> bool:
    """But for rounding, as in a count that was worked out from a share."""
    return bool((np.abs(values - np.rint(values)) <= _WHOLE * np.abs(values)).all())


def shifted_sparse(block: Block) -> tuple[Any, Floats]:
    """A sparse x less an origin, and that origin. Rows without weight may come out wrong.

    Only a column without zeros can lie far from 0 for its variance, and a shift fills nothing in.
    """
    x, used = block.x, block.weights_or_ones > 0
    counts, origin = np.diff(x.indptr), np.zeros(x.shape[1])
    for column in np.flatnonzero(counts >= used.sum()):
        stored = slice(*x.indptr[column : column + 2])
        values = x.data[stored][used[x.indices[stored]]]
        origin[column] = np.median(values) if len(values) == used.sum() else 0.0
    if origin.any():
        x = type(x)((x.data - origin.repeat(counts), x.indices, x.indptr), shape=x.shape)
    return x, origin


def checksums(x: Any) -> Floats:
    """A number for each column that changes with any cell, and is NaN if one is."""
    ramp = 2 + np.arange(x.shape[0]) / max(x.shape[0], 1)

    def part(rows: slice) -> Floats:
        with np.errstate(all="ignore"):
            # Only `dot` lets go of the GIL here, but it would copy rows that are not contiguous.
            return np.dot(ramp[rows], x[rows]) if x.flags.c_contiguous else ramp[rows] @ x[rows]

    if not isinstance(x, np.ndarray):
        return ramp @ x
    parts = map_threads(part, slices(len(x), thread_count() if x.size > 1 << 20 else 1))
    with np.errstate(all="ignore"):
        return np.sum(parts, axis=0)
