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
# A value that is this many times any other of its column may be a sum.
_TOWERING = 20
SUMMARY_LABEL = re.compile(
    r"(?i)((grand|overall) )?(total(s|e| général)?|totaal|sum|summe|suma|gesamt|итого|合计"
    r"|合計|합계|mean|average|avg|median|sd|se|std|st\.? ?dev|variance|min(imum)?|max(imum)?"
    r"|count)[.:]?"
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
        raise LeanfitError(
            f"There is nothing in {file}: it is empty{' below the skipped lines' * given}."
        )
    row = min(filled) if given else _header_row(head, filled)
    names = [tidy_name(cell) for cell in head[row]]
    if not given and _are_values(names):
        raise LeanfitError(
            f"There seems to be no header in {file}: line {row + 1} holds numbers. "
            f"Add a line of column names, or give {option('skip', row)} if these are the names."
            + f" For one column with decimal commas, give {option('delimiter', ';')}."
            * (row == 1)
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
    if width == 2:
        wide = _below_details(head, wide)
    for row, below in pairwise(wide):
        cells = [cell.strip() for cell in head[row]]
        # The first column may be an index, which has no name.
        names = {cells[column] for column in used if left < column < len(cells)} - {""}
        if len(names) < np.sum(used > left):
            continue
        if row == wide[0] or _heads_numbers(cells, head[below]):
            return row
        break
    fullest = max(filled, key=lambda row: len(filled[row]))
    return wide[0] if wide else fullest


def _below_details(head: Sequence[Row], rows: list[int]) -> list[int]:
    """Pairs such as "Exported, 2024" fill a table of two columns. Only a gap sets them apart."""
    for index, (above, row, below) in enumerate(zip(rows, rows[1:], rows[2:20], strict=False), 1):
        if is_number(head[above][0].strip()):
            break
        if row > above + 1 and _heads_numbers(head[row], head[below]):
            return rows[index:]
    return rows


def _heads_numbers(row: Row, below: Row) -> bool:
    cells = [cell.strip() for cell in row if cell.strip()]
    words = len(cells) > 1 and not any(is_number(cell) or cell in MISSING for cell in cells)
    return words and any(is_number(cell.strip()) for cell in below)


def _are_values(names: list[str]) -> bool:
    """Numbers can be names, as positions, years and wavelengths are, but then they are in order."""
    named = [name for name in names if name]
    if not all(is_number(name) for name in named):
        return False
    try:
        steps = np.diff([float(name) for name in named])
    except ValueError:
        return True
    ordered = len(steps) > 1 and ((steps > 0).all() or (steps < 0).all())
    return not (ordered or named == ["0", "1"])


def without_footer(cells: Cells, decimal: str | None) -> Cells:
    """Drop remarks that are set off below the table, and then rows of totals."""
    return _without_totals(without_remarks(cells), decimal)


def without_remarks(cells: Cells) -> Cells:
    end = len(cells.lines)
    while end > max(1, len(cells.lines) - 20) and is_remark(cells.row(end - 1)):
        end -= 1
    gaps = np.flatnonzero(np.diff(cells.lines[max(end - 1, 0) :]) > 1)
    if len(gaps) and sum(map(bool, cells.names)) > 1:
        end += int(gaps[0])
        cells = cells.first(end, f"Skipped the text below the table, from {cells.place(end)}.")
    return cells


def may_end_in_totals(cells: Cells, decimal: str | None) -> bool:
    """For the end of a long table, where the rows that totals would add up are not at hand."""
    last = len(cells.lines) - 1
    if last < 2:
        return False
    columns = _against(cells, last, last, decimal)
    towering = sum(abs(value) > _TOWERING * np.abs(above).max() > 0 for value, above in columns)
    return towering > 1 or _has_summary_label(cells, last)


def is_remark(row: Sequence[object]) -> bool:
    """Whether a row holds one piece of text and nothing else."""
    held = [cell for cell in row if cell is not None and str(cell).strip()]
    if len(held) != 1 or not isinstance(held[0], str):
        return False
    return not is_number(held[0].strip()) and held[0].strip() not in MISSING


def _without_totals(cells: Cells, decimal: str | None) -> Cells:
    """A row is taken for totals only if the arithmetic bears that out, whatever its label."""
    end = count = len(cells.lines)
    while end > 2 and _has_summary_label(cells, end - 1):
        end -= 1
    if end < count:
        found = any(_summarises(_against(cells, row, end, decimal)) for row in range(end, count))
    else:
        end -= 1
        found = end > 4 and _adds_up(_against(cells, end, end, decimal))
        if not found:
            return cells
    if found:
        return cells.first(end, f"Skipped the totals below the table, from {cells.place(end)}.")
    kept = f"Kept {cells.place(end)} as data: it is labelled like totals, but does not add up."
    return cells._replace(notes=(*cells.notes, kept))


def _has_summary_label(cells: Cells, row: int) -> bool:
    """A word that also stands further up, as "Average" may, is a level."""
    labels = (pair for pair in zip(cells.row(row), cells.columns, strict=True) if pair[0])
    cell, column = next(labels, (None, cells.columns[0]))
    if not (is_text(column) and SUMMARY_LABEL.fullmatch(str(cell).strip())):
        return False
    return bool(column.index(cell).as_py() == row)


def _summarises(columns: Iterator[tuple[float, np.ndarray]]) -> bool:
    """One sum is proof enough, but a value can be near its column's mean by chance."""
    near = np.array(
        [
            np.isclose(value, [above.sum(), above.mean()], rtol=5e-3, atol=0)
            for value, above in columns
        ]
    )
    return bool(len(near) and (near[:, 0].any() or near[:, 1].mean() > 0.5))


def _adds_up(columns: Iterator[tuple[float, np.ndarray]]) -> bool:
    agreeing = 0
    for value, above in columns:
        if not np.isclose(value, above.sum(), rtol=1e-9, atol=0):
            return False
        agreeing += int(np.count_nonzero(above)) > 4
    return agreeing > 1


def _against(
    cells: Cells, row: int, end: int, decimal: str | None
) -> Iterator[tuple[float, np.ndarray]]:
    """Each of a row's numbers other than 0, with its column's numbers above `end`."""
    for column in cells.columns:
        if not is_number(str(column[row].as_py()).strip()):
            continue
        if is_text(column):
            usual = decimal or file_decimal([column], cells.delimiter) or "."
            column = convert(column, decide(column[-HEAD_ROWS:], usual)).values
        if pa.types.is_floating(column.type):
            values = column.to_numpy()
            # This leaves out missing values, and any that could overflow a sum.
            above = values[:end][np.abs(values[:end]) < 1e290]
            if abs(values[row]) > 0 and len(above) > 1:
                yield values[row], above
