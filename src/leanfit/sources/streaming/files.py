"""A file or a folder of files as a streamed table."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from leanfit.core.arrays import Floats
from leanfit.core.errors import LeanfitError
from leanfit.sources import spelling
from leanfit.sources.files.cells import Cells, stacked
from leanfit.sources.files.formats import File, plain_errors
from leanfit.sources.files.table import ColumnReader, check_rows, stray_fault
from leanfit.sources.inference import (
    SAMPLE_CELLS,
    STORED_TEXT,
    WRITTEN,
    ColumnType,
    Values,
    convert,
    holds,
    is_written,
)
from leanfit.sources.streaming.counts import MOST_VALUES, TableCounts, ValueCounts
from leanfit.sources.streaming.parts import Part, file_parts, stamp
from leanfit.sources.streaming.passes import Merge, Result, merged, run_pass
from leanfit.sources.streaming.table import Job, StreamedTable, changed
from leanfit.sources.table import ArrowTable

# This many cells speak for a block of a column that holds nothing but numbers.
_NUMBERS_SEEN = 50


class Schema(NamedTuple):
    """By column, its header and its position. Files of a folder may order their columns apart."""

    headers: Mapping[str, tuple[str, int]]
    # The columns that some file holds as text, which the others then follow.
    texts: Mapping[str, pa.DataType]
    # What each column holds, once that is decided.
    types: Mapping[str, ColumnType]

    def cells(self, part: Part, names: Sequence[str]) -> Iterator[Cells]:
        """Blocks with just these columns, under their unique names."""
        headers = [self.headers[name] for name in names]
        for cells in part.blocks(list(dict.fromkeys(header for header, _ in headers))):
            places = {header: k for k, header in enumerate(cells.names)}
            repeats = len(places) < len(cells.names) == len(self.headers)
            columns = [cells.columns[k if repeats else places[header]] for header, k in headers]
            for k, name in enumerate(names):
                if name in self.texts:
                    columns[k] = spelling.as_text(columns[k]).cast(self.texts[name])
            yield cells._replace(names=list(names), columns=columns)


class FilesTable(StreamedTable):
    def __init__(self, files: Sequence[File], name: str, factors: Collection[str]) -> None:
        by_file = list(map(file_parts, files))
        self.name, self.keywords = name, files[0].keywords
        self.stamps = {file.path: stamp(file.path) for file in files}
        self.parts = [part for _, parts in by_file for part in parts]
        reader = ColumnReader(_head(by_file), self.keywords, factors)
        head = dict(zip(reader.names, reader.cells.columns, strict=True))
        self.schema = Schema(
            {name: (reader.cells.names[k], k) for k, name in enumerate(head)},
            {name: c.type for name, c in head.items() if c.type in (WRITTEN, STORED_TEXT)},
            {},
        )
        counted = self._count([n for n in head if _is_open(head[n])], factors, reader.decimal)
        check_rows(sum(counted.rows) * len(head), name)
        reader.cells = reader.cells._replace(notes=counted.notes)
        typed = [reader.typed(k, *counted.columns.get(n, ())[:2]) for k, n in enumerate(head)]
        kept = reader.kept(typed)
        self.schema = self.schema._replace(types={name: kept[name].type for name in kept})
        super().__init__(list(kept), np.array(counted.rows))
        reader.annotate(self, typed)
        for name, column in kept.items():
            counts = counted.columns.get(name)
            self.add_column(name, column.values, counts, pa.types.is_dictionary(head[name].type))

    def _reduce(self, job: Job[Result], merge: Merge[Result], columns: Sequence[str]) -> Result:
        for name in columns:
            self.check_usable(name)
        return self._each_part(partial(_on_blocks, job, self.schema, columns), merge)

    def _each_part(self, task: Callable[[int, Part], Result], merge: Merge[Result]) -> Result:
        with plain_errors(self.name, self.keywords):
            if any(stamp(file) != written for file, written in self.stamps.items()):
                raise changed()
        return run_pass([partial(task, *numbered) for numbered in enumerate(self.parts)], merge)

    def _count(
        self, names: Sequence[str], factors: Collection[str], decimal: str | None
    ) -> TableCounts:
        stated = [part.rows for part in self.parts if part.rows is not None]
        if not names and len(stated) == len(self.parts):
            return TableCounts(stated, {})
        task = partial(_count_part, self.schema, names, factors, decimal)
        return self._each_part(task, TableCounts.merged)


class FileBlock(ArrowTable):
    """Cells that are converted when asked for, by decisions that hold for the whole table."""

    def __init__(self, cells: Cells, types: Mapping[str, ColumnType]) -> None:
        super().__init__(cells.names, cells.columns, len(cells.lines))
        self.cells, self.types = cells, types

    def _not_numbers(self) -> Collection[str]:
        return [name for name in self.names if self.types[name].holds != "numbers"]

    def _values(self, position: int) -> Values:
        name, cells = self.names[position], self.columns[position]
        values, strays = convert(cells, self.types[name])
        if fault := stray_fault(self.cells, name, cells, self.types[name], strays):
            raise LeanfitError(fault)
        return values

    def numbers(self, names: Sequence[str]) -> Floats:
        """Straight from the file's columns, since one copy more would cost as much as the fit."""
        if not self.special.isdisjoint(names):
            return super().numbers(names)
        matrix = np.empty((len(names), self.count))
        for name, into in zip(names, matrix, strict=True):
            if self.rows is None:
                into[:] = self.whole_column(name)
            else:
                self.whole_column(name).take(self.rows, out=into, mode="wrap")
        return matrix.T

    def checksums(self, names: Sequence[str]) -> Floats:
        with np.errstate(all="ignore"):
            return np.sqrt([np.dot(column, column) for column in map(self.whole_column, names)])


def _head(by_file: Sequence[tuple[Cells, list[Part]]]) -> Cells:
    """The first rows, with the columns' types as all files together give them."""
    heads, rows = [], 0
    for header, parts in by_file:
        cells = next(parts[0].blocks()) if rows < SAMPLE_CELLS else header
        heads.append(cells.where(np.arange(len(cells.lines)) < SAMPLE_CELLS - rows))
        rows += len(heads[-1].lines)
    return stacked(heads, [parts[0].file.name for _, parts in by_file])


def _is_open(head: pa.ChunkedArray) -> bool:
    """Whether a column's type and first rows leave open what it holds."""
    blank = holds(head) in ("numbers", "booleans") and head.null_count == len(head)
    return is_written(head) or holds(head) == "levels" or blank


def _count_part(
    schema: Schema,
    names: Sequence[str],
    factors: Collection[str],
    decimal: str | None,
    number: int,
    part: Part,
) -> TableCounts:
    def of_block(cells: Cells) -> TableCounts:
        each = zip(names, cells.columns, strict=True)
        columns = {name: _counts(column, name in factors, decimal) for name, column in each}
        return TableCounts([len(cells.lines)], columns, cells.notes)

    counted = merged(map(of_block, schema.cells(part, names)), TableCounts.merged)
    return counted._replace(rows=[sum(counted.rows)])


def _counts(column: pa.ChunkedArray, factor: bool, decimal: str | None) -> ValueCounts:
    plain = is_written(column) and not factor
    numbers, weights = spelling.plain_numbers(column, decimal) if plain else column, None
    if numbers is not None and holds(numbers) == "numbers" and numbers.null_count < len(numbers):
        column = column.filter(numbers.is_valid()) if numbers.null_count else column
        column, share = column[:_NUMBERS_SEEN], max(len(column) / _NUMBERS_SEEN, 1)
        weights = np.full(len(column), share)
    return ValueCounts.of(column, None if factor else MOST_VALUES, weights)


def _on_blocks(
    job: Job[Result], schema: Schema, names: Sequence[str], number: int, part: Part
) -> Result:
    return job(number, (FileBlock(cells, schema.types) for cells in schema.cells(part, names)))
