"""Where in a file the table starts and ends."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median_high
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from leanfit.core.errors import LeanfitError, counted
from leanfit.data.files.cells import Cells, is_text
from leanfit.data.files.columns import convert, decide, file_decimal
from leanfit.data.files.keywords import option
from leanfit.data.files.spelling import MISSING, is_number, tidy_name

# The header is looked for among this many rows.
HEAD_ROWS = 200
TOTAL = re.compile(
    r"(?i)((grand|overall) )?(totals?|totale|totaal|sum|summe|suma|gesamt|итого|合计|合計|합계"
    r"|mean|average)( général)?:?"
)

Row = Sequence[str]


class Header(NamedTuple):
    """`row` counts from 0. A column with no header has the name ""."""

    row: int
    names: list[str]
    notes: tuple[str, ...]


def find_header(head: Sequence[Row], file: str, given: bool = False) -> Header:
    """The header among a file's first rows; if `given`, the first row that is not empty."""
    filled = {
        index: positions
        for index, row in enumerate(head)
        if (positions := [position for position, cell in enumerate(row) if cell.strip()])
    }
    if not filled:
        raise LeanfitError(f"{file} is empty{' below the skipped lines' * given}.")
    row = min(filled) if given else _header_row(head, filled)
    names = [tidy_name(cell) for cell in head[row]]
    if not given and _are_values(names):
        raise LeanfitError(
            f"{file} seems to have no header: line {row + 1} holds numbers. Add a line of column "
            f"names, or give {option('skip', row)} if these are the names."
        )
    skipped = f"Skipped {counted(row, 'line')} above the header of {file}."
    return Header(row, names, (skipped,) if row > min(filled) else ())


def _header_row(head: Sequence[Row], filled: dict[int, list[int]]) -> int:
    """The first row as wide as the table, unless it is a caption over a better header."""
    body = list(filled.values())[len(filled) // 2 :]
    left = min(positions[0] for positions in body)
    width = median_high(positions[-1] + 1 - left for positions in body)
    used = np.flatnonzero(np.bincount(np.concatenate(body)) > len(body) / 2)
    wide = [row for row, positions in filled.items() if len({left, *positions}) > width / 2]
    for row, below in pairwise(wide):
        cells = [cell.strip() for cell in head[row]]
        # The first column may be an index, which has no name.
        names = {cells[column] for column in used if left < column < len(cells)} - {""}
        if len(names) < np.sum(used > left):
            continue
        words = not any(cell and (is_number(cell) or cell in MISSING) for cell in cells)
        if row == wide[0] or (words and any(is_number(cell.strip()) for cell in head[below])):
            return row
        break
    fullest = max(filled, key=lambda row: len(filled[row]))
    return wide[0] if wide else fullest


def _are_values(names: list[str]) -> bool:
    """Numbers can be names, as positions, years and wavelengths are, but then they are in order."""
    named = [name for name in names if name]
    if not all(is_number(name) for name in named):
        return False
    try:
        steps = np.diff([float(name) for name in named])
    except ValueError:
        return True
    return not (len(steps) and steps[0] and np.allclose(steps, steps[0], rtol=0.1))


def without_footer(cells: Cells, decimal: str | None) -> Cells:
    """Drop remarks that are set off below the table, and then rows of totals."""
    end = len(cells.lines)
    while end > max(1, len(cells.lines) - 20) and is_remark(cells.row(end - 1)):
        end -= 1
    gaps = np.flatnonzero(np.diff(cells.lines[max(end - 1, 0) :]) > 1)
    if len(gaps) and sum(map(bool, cells.names)) > 1:
        end += int(gaps[0])
        cells = cells.first(end, f"Skipped the text below the table, from {cells.place(end)}.")
    while len(cells.lines) > 3 and _ends_in_totals(cells, decimal):
        last = len(cells.lines) - 1
        cells = cells.first(last, f"Skipped the totals on {cells.place(last)}.")
    return cells


def is_remark(row: Sequence[object]) -> bool:
    """Whether a row holds one piece of text and nothing else."""
    held = [cell for cell in row if cell is not None and str(cell).strip()]
    if len(held) != 1 or not isinstance(held[0], str):
        return False
    return not is_number(held[0].strip()) and held[0].strip() not in MISSING


def _ends_in_totals(cells: Cells, decimal: str | None) -> bool:
    """A label needs the arithmetic of one column to bear it out, and no label that of all."""
    last = cells.row(-1)
    labelled = any(
        isinstance(cell, str) and TOTAL.fullmatch(cell.strip()) and _once(column, cell)
        for cell, column in zip(last, cells.columns, strict=True)
    )
    agreeing = 0
    for values in _numbers_ending_in_one(cells, last, decimal):
        above, bottom = values[:-1], values[-1]
        if labelled and np.isclose(bottom, [above.sum(), above.mean()], rtol=5e-3, atol=0).any():
            return True
        if not labelled and not np.isclose(bottom, above.sum(), rtol=1e-9, atol=0):
            return False
        agreeing += not labelled and np.count_nonzero(above) > 4
    return agreeing > 1


def _once(column: pa.ChunkedArray, cell: str) -> bool:
    return bool(column.index(cell).as_py() == len(column) - 1)


def _numbers_ending_in_one(
    cells: Cells, last: list[object], decimal: str | None
) -> Iterator[np.ndarray]:
    """The finite values of each numeric column that has one in the last row."""
    for cell, column in zip(last, cells.columns, strict=True):
        if not is_number(str(cell).strip()):
            continue
        if is_text(column):
            usual = decimal or file_decimal([column], cells.delimiter) or "."
            column = convert(column, decide(column[-HEAD_ROWS:], usual)).values
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            values = column.to_numpy()
            if np.isfinite(values[-1]) and len(values := values[np.isfinite(values)]) > 1:
                yield values
