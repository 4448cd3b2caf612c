"""A user's table or matrix, behind one interface."""

import copy
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd

from leanfit.core.arrays import Floats, Ints
from leanfit.core.block import checksums, take_rows
from leanfit.core.errors import LeanfitError, listing, unknown
from leanfit.core.lazy import lazy
from leanfit.sources.column import (
    Column,
    Inventory,
    arrow_of,
    as_levels,
    as_numbers,
    column_of,
    inventory_of,
    take,
)
from leanfit.sources.inference import Values, holds
from leanfit.sources.spelling import as_text

_SURROGATE = re.compile(r"[\ud800-\udfff]")


class Table(ABC):
    """Named columns, converted when first asked for, and possibly narrowed to some rows."""

    # Whether the user gave no names, so that columns are known by position.
    positional = False
    # Of a block of a streamed table, how many rows come before it.
    rows_before = 0
    # Whether the rows are for a fitted model, which matches their levels to its own.
    predicting = False

    def __init__(self, names: Sequence[str], count: int) -> None:
        self.names = names
        self.count = count
        self.rows: Ints | None = None
        self.categorical: Collection[str] = ()
        # Sentences on how the table was read.
        self.notes: list[str] = []
        # Errors to raise if a column is used, and reasons why `.` passes a column over.
        self.faults: dict[str, str] = {}
        self.left_out: dict[str, str] = {}
        # The percent or currency sign that a file's column bore.
        self.units: dict[str, str] = {}
        self._checksums: dict[tuple[str, ...], Floats] = {}
        self._converted: dict[str, Column] = {}

    @abstractmethod
    def _convert(self, position: int) -> Column: ...

    @abstractmethod
    def _numbers(self, positions: list[int] | None) -> Any:
        """These columns, or all, as one float64 matrix."""

    def _not_numbers(self) -> Collection[str]:
        """The columns whose type does not already say that they hold numbers."""
        return ()

    @lazy
    def position(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    @property
    def special(self) -> set[str]:
        """The columns that must be looked at one by one."""
        return {*self._not_numbers(), *self.faults, *filter(self.__contains__, self.categorical)}

    def __contains__(self, name: object) -> bool:
        return name in self._converted or name in self.position

    def attach(self, name: str, column: Column) -> None:
        """Hold values given beside the table, such as the response, as a hidden column."""
        self._converted[name] = column

    @property
    def loaded(self) -> "Table":
        """The table in memory, if it may be held there."""
        return self

    def column(self, name: str) -> Column:
        column = self.whole_column(name)
        return column if self.rows is None else take(column, self.rows)

    def whole_column(self, name: str) -> Any:
        """Over all of the table's rows."""
        if name not in self._converted:
            self.check_usable(name)
            column = self._convert(self._locate(name))
            self._converted[name] = as_levels(column) if name in self.categorical else column
        return self._converted[name]

    def check_usable(self, name: str) -> None:
        if name in self.faults:
            raise LeanfitError(self.faults[name])

    def inventory(self, name: str) -> Inventory | None:
        """None unless the column holds levels."""
        return inventory_of(self.column(name))

    def numbers(self, names: Sequence[str]) -> Any:
        """These columns as one matrix, which is the user's own where that is possible."""
        if not self.special.isdisjoint(names):
            return np.array([as_numbers(self.column(name), name) for name in names]).T
        matrix = self._all_rows(names)
        return matrix if self.rows is None else take_rows(matrix, self.rows)

    def checksums(self, names: Sequence[str]) -> Floats:
        """Of these numeric columns, over all of the table's rows."""
        if (key := tuple(names)) not in self._checksums:
            self._checksums[key] = checksums(self._all_rows(names))
        return self._checksums[key]

    def take(self, rows: Ints) -> Self:
        """These rows, which are in order."""
        return self if len(rows) == self.count else self.picked(rows)

    def picked(self, rows: Ints) -> Self:
        narrowed = copy.copy(self)
        narrowed.rows, narrowed.count = rows if self.rows is None else self.rows[rows], len(rows)
        return narrowed

    def renamed(self, names: Sequence[str]) -> Self:
        if names == self.names:
            return self
        twin = copy.copy(self)
        twin.names, twin._converted, twin._checksums = names, {}, {}
        twin.__dict__.pop("position", None)
        return twin

    def describe_row(self, row: int) -> str:
        return f"row {1 + self.places(row):,} (counting from 1)"

    def places(self, rows: Any) -> Any:
        """Where these rows stand among all that the user gave."""
        return self.rows_before + (rows if self.rows is None else self.rows[rows])

    def describe_label(self, name: str, label: str) -> str:
        """Where this level first stands."""
        column = as_levels(self.column(name))
        return self.describe_row(int(np.argmax(column.codes == column.labels.index(label))))

    def _all_rows(self, names: Sequence[str]) -> Any:
        return self._numbers(None if names == self.names else list(map(self._locate, names)))

    def _locate(self, name: str) -> int:
        if name not in self.position:
            raise unknown("column", name, self.names)
        return self.position[name]


class ArrowTable(Table):
    """Typed columns, as a file gives them."""

    def __init__(self, names: Sequence[str], columns: Sequence[Values], count: int) -> None:
        super().__init__(names, count)
        if _SURROGATE.search("".join(names)):
            name = next(filter(_SURROGATE.search, names))
            raise LeanfitError(f"The column name {name!a} is not valid Unicode. Rename it.")
        self.columns = columns
        self._last_numbers: dict[Any, Floats] = {}

    def _not_numbers(self) -> Collection[str]:
        return [self.names[position] for position in self._other_types]

    @lazy
    def _other_types(self) -> list[int]:
        return [k for k, values in enumerate(self.columns) if holds(values) != "numbers"]

    def _values(self, position: int) -> Values:
        return self.columns[position]

    def _convert(self, position: int) -> Column:
        name, values = self.names[position], self._values(position)
        if name in self.categorical and holds(values) == "dates":
            values = as_text(values)
        return column_of(values, name, self.predicting)

    def _numbers(self, positions: list[int] | None) -> Any:
        if (key := None if positions is None else tuple(positions)) not in self._last_numbers:
            self._last_numbers.clear()
            self._last_numbers[key] = self._matrix(positions)
        return self._last_numbers[key]

    def _matrix(self, positions: list[int] | None) -> Floats:
        wanted = range(len(self.names)) if positions is None else positions
        matrix = np.empty((len(wanted), len(self.columns[0]) if self.columns else 0))
        for position, into in zip(wanted, matrix, strict=True):
            into[:] = self._convert(position)
        return matrix.T


class FrameTable(ArrowTable):
    """Only the columns that are not plain numbers go by way of Arrow."""

    def __init__(self, frame: pd.DataFrame) -> None:
        super().__init__([str(name) for name in frame.columns.tolist()], (), len(frame))
        self.frame = frame
        if len(self.position) < len(self.names):
            repeated = (name for name, count in Counter(self.names).items() if count > 1)
            raise LeanfitError(f"Several columns are named {listing(repeated)}. Rename them.")
        self._dtypes = frame.dtypes.tolist()
        self._other_types = [k for k, dtype in enumerate(self._dtypes) if dtype.kind not in "fiu"]
        for position in self._other_types:
            if self._may_hold_dates(position) and holds(self._values(position)) == "dates":
                self.left_out[self.names[position]] = "dates"
        if self.names and self.names[0].strip() in ("", "Unnamed: 0"):
            self.left_out[self.names[0]] = "row labels"

    def _values(self, position: int) -> Values:
        return arrow_of(self.frame.iloc[:, position], self.names[position])

    def _convert(self, position: int) -> Column:
        if self._dtypes[position].kind in "fiu":
            return column_of(self.frame.iloc[:, position], self.names[position])
        return super()._convert(position)

    def _matrix(self, positions: list[int] | None) -> Floats:
        frame = self.frame if positions is None else self.frame.iloc[:, positions]
        dtypes = self._dtypes if positions is None else [self._dtypes[k] for k in positions]
        plain = all(isinstance(dtype, np.dtype) for dtype in set(dtypes))
        matrix = frame.to_numpy(float) if plain else frame.to_numpy(float, na_value=np.nan)
        return matrix if matrix.flags.forc else np.asfortranarray(matrix)

    def _may_hold_dates(self, position: int) -> bool:
        """Spares text a conversion that may never be needed."""
        if (dtype := self._dtypes[position]).kind not in "MO" or isinstance(dtype, pd.StringDtype):
            return False
        return not (len(self.frame) and isinstance(self.frame.iat[0, position], str))


@lru_cache(maxsize=2)
def numbered_names(count: int) -> list[str]:
    return [f"x{position}" for position in range(count)]
