"""A table as finished cells, with each column's numbers rounded alike."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from leanfit.core.arrays import Floats
from leanfit.core.criteria import CRITERIA

# Columns, by name or its ending, whose precision does not depend on the data's units.
_SHARES = ("r2", "x_variance", "weight", "frequency", "_rate", "auc", "p_value", "seconds")
_PLAIN_NUMBERS = {"statistic", "size", "df", "blend", "mallows_cp"}
_PLAIN_NUMBERS |= {name for name, criterion in CRITERIA.items() if criterion.likelihood_based}
MOST_COEFFICIENTS = 40
# Where a table is too long, a term of more than this many columns shows only its first few.
_MANY_LEVELS, _FEW_LEVELS = 10, 5


class Grid(NamedTuple):
    """A titled table of finished cells. `marked` is the row to stand out, if any."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    # Which columns hold words, and so align to the left.
    words: Sequence[bool]
    marked: int | None = None
    footer: str = ""


def grid_of(title: str, table: pd.DataFrame, marked: int | None = None, total: int = 0) -> Grid:
    """`total` is the length of the table that these rows were picked from."""
    footer = f"{len(table)} of {total:,} rows" if total > len(table) else ""
    columns = [_cells(str(name), table[name]) for name in table.columns]
    words = [dtype.kind not in "fiu" for dtype in table.dtypes]
    return Grid(title, list(table.columns), list(zip(*columns, strict=True)), words, marked, footer)


def coefficient_grid(
    title: str, table: pd.DataFrame, widths: Mapping[str, int], most: int = MOST_COEFFICIENTS
) -> Grid:
    """`table` has a row for the intercept, if any, and then `widths` rows for each term."""
    rows, rests = abridged(len(table), widths, most)
    grid = grid_of(title, table.iloc[rows].rename_axis(index="").reset_index(), total=len(table))
    lines = []
    for row, cells in zip(rows, grid.rows, strict=True):
        lines.append(cells)
        if row in rests:
            lines.append([rests[row], *[""] * table.shape[1]])
    return grid._replace(rows=lines)


def abridged(count: int, widths: Mapping[str, int], most: int) -> tuple[list[int], dict[int, str]]:
    """Which of `count` coefficients to show, and what is left out after some of them.

    The limit counts terms, so that a factor's levels take no other coefficient's place.
    """
    if count <= most:
        return list(range(count)), {}
    start = count - sum(widths.values())
    rows, rests = list(range(start)), {}
    for term, width in islice(widths.items(), most - start):
        shown = _FEW_LEVELS if width > _MANY_LEVELS else width
        rows += range(start, start + shown)
        if shown < width:
            rests[rows[-1]] = f"({width - shown:,} more of {term})"
        start += width
    return rows, rests


def _cells(name: str, column: pd.Series) -> list[str]:
    if column.dtype.kind == "b":
        return ["yes" if value else "no" for value in column]
    if column.dtype.kind != "f":
        return [str(value) for value in column]
    values = column.to_numpy()
    decimals = _decimals(name, np.abs(values[np.isfinite(values) & (values != 0)]))
    return ["" if np.isnan(value) else _number(name, value, decimals) for value in values]


def _decimals(name: str, sizes: Floats) -> int | None:
    """One number of decimals down a column, unless its values differ by orders of magnitude."""
    if name.endswith(_SHARES):
        return 4
    if name in _PLAIN_NUMBERS:
        return 2
    if not len(sizes) or sizes.min() < max(0.02 * sizes.max(), 1e-4) or name == "estimate":
        return None
    return max(0, 4 - int(np.floor(np.log10(sizes.max()))))


def _number(name: str, value: float, decimals: int | None) -> str:
    if name == "p_value" and value < 1e-4:
        return "<0.0001"
    if abs(value) >= 1e10 or (decimals is None and abs(value) < 1e4):
        return format(value, "z.6g" if name == "estimate" else "z.4g")
    return format(value, f"z.{decimals or 0}f")
