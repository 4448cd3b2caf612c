"""The parts of a file, which can be read at the same time, and give their cells in blocks."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from leanfit.sources.files.cells import Cells, stored_cells
from leanfit.sources.files.delimited import Layout, TextFile, find_layout, text_cells
from leanfit.sources.files.formats import File, plain_errors
from leanfit.sources.files.totals import data_rows, may_end_in_totals
from leanfit.sources.inference import WRITTEN
from leanfit.sources.streaming.table import block_rows, needs_memory

# Small row groups are joined into parts of about this many cells.
PART_CELLS = 1 << 23
PIECE_BYTES = 1 << 23
_PIECES_IN_PART = 4
# A cell in quotes that seems to run over more lines than this has a stray quote.
_MOST_LINES_IN_CELL = 1000


class Part(NamedTuple):
    file: File
    read: Callable[[File, Sequence[str] | None], Iterator[Cells]]
    # Where the file states it.
    rows: int | None = None

    def blocks(self, wanted: Sequence[str] | None = None) -> Iterator[Cells]:
        """They hold at least the columns with the headers `wanted`, or else all."""
        with plain_errors(self.file.name, self.file.keywords):
            yield from map(self.file.with_partitions, self.read(self.file, wanted))


class _Span(NamedTuple):
    """Of a text file's bytes, cut between rows."""

    start: int
    length: int
    lines_before: int
    ends: bool


def file_parts(file: File) -> tuple[Cells, list[Part]]:
    """Its columns with their types, in no more rows than must be read for that; and its parts."""
    if file.format not in ("parquet", "text"):
        return file.cells(), [Part(file, _one_block)]
    with plain_errors(file.name, file.keywords):
        header, parts = (_parquet_parts if file.format == "parquet" else _text_parts)(file)
    return file.with_partitions(header), parts


def stamp(path: Path) -> tuple[int, int]:
    """What changes when a file is written."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _one_block(file: File, wanted: Sequence[str] | None) -> Iterator[Cells]:
    yield file.cells()


@lru_cache(maxsize=2)
def _metadata(path: Path, written: tuple[int, int]) -> pq.FileMetaData:
    return pq.read_metadata(path)


def _parquet_parts(file: File) -> tuple[Cells, list[Part]]:
    metadata = _metadata(file.path, stamp(file.path))
    parts, first, before, rows = [], 0, 0, 0
    for end in range(1, metadata.num_row_groups + 1):
        rows += metadata.row_group(end - 1).num_rows
        if rows * metadata.num_columns >= PART_CELLS or before + rows == metadata.num_rows:
            if rows:
                parts.append(Part(file, partial(_row_groups, range(first, end), before), rows))
            first, before, rows = end, before + rows, 0
    header = stored_cells(metadata.schema.to_arrow_schema().empty_table(), file.name)
    return header, parts or [Part(file, _one_block, 0)]


def _row_groups(
    groups: range, before: int, file: File, wanted: Sequence[str] | None
) -> Iterator[Cells]:
    metadata = _metadata(file.path, stamp(file.path))
    size = block_rows(metadata.num_columns if wanted is None else len(wanted))
    # By default Arrow holds whole row groups, which may be of any size.
    with pq.ParquetFile(file.path, metadata=metadata, buffer_size=1 << 16, pre_buffer=False) as f:
        for batch in f.iter_batches(size, groups, wanted, use_threads=False):
            yield stored_cells(pa.Table.from_batches([batch]), file.name, before + 1)
            before += len(batch)


def _text_parts(file: File) -> tuple[Cells, list[Part]]:
    text = file.text()
    layout = find_layout(text, file.keywords)
    columns = [pa.chunked_array([], WRITTEN)] * len(layout.names)
    header = Cells(layout.names, columns, np.arange(0), str, layout.delimiter)
    with text.open() as stream:
        if not stream.seekable() or text.encoding.lower() not in ("utf-8", "utf8"):
            return header, [Part(file, partial(_text_blocks, layout, None))]
        spans = [span for span, _ in _cut(stream, layout.skip)]
    runs = (spans[k : k + _PIECES_IN_PART] for k in range(0, len(spans), _PIECES_IN_PART))
    return header, [Part(file, partial(_text_blocks, layout, run)) for run in runs]


def _text_blocks(
    layout: Layout, spans: Sequence[_Span] | None, file: File, wanted: Sequence[str] | None
) -> Iterator[Cells]:
    """`spans` is None for a file that can only be read from its start, as a compressed one is."""
    with file.text().open() as stream:
        pieces: Iterator[tuple[_Span, bytes]]
        if spans is None:
            as_utf8 = pa.transcoding_input_stream(stream, file.keywords.encoding, "utf-8")
            pieces = _cut(as_utf8, layout.skip)
        else:
            pieces = ((span, stream.read_at(span.length, span.start)) for span in spans)
        for span, content in pieces:
            opener = partial(pa.BufferReader, content)
            piece = TextFile(opener, file.name, "utf-8", span.lines_before, span.ends)
            cells, starts = text_cells(piece, layout), span.start == 0
            cells = data_rows(cells, file.keywords, piece.blank_lines(), starts, span.ends)
            if span.ends and not starts and (place := may_end_in_totals(cells, file.keywords)):
                raise needs_memory(
                    f"There seem to be totals on {place}. Delete or skip them: checking that"
                )
            yield cells


def _cut(stream: pa.NativeFile, skip: int) -> Iterator[tuple[_Span, bytes]]:
    """The first piece holds the header, and the last is long enough to hold any footer."""
    start = lines = 0
    content, ahead = stream.read(PIECE_BYTES), stream.read(PIECE_BYTES)
    while further := stream.read(PIECE_BYTES):
        end = _last_row_end(content)
        if (count := content.count(b"\n", 0, end)) > (0 if start else skip):
            yield _Span(start, end, lines, False), content[:end]
            start, lines, content = start + end, lines + count, content[end:]
        content, ahead = content + ahead, further
    yield _Span(start, len(content) + len(ahead), lines, True), content + ahead


def _last_row_end(content: bytes) -> int:
    """After the last line break that is not within quotes.

    A stray quote may mislead this, but a piece that ends within a cell fails when it is read.
    """
    last = end = content.rfind(b"\n") + 1
    quotes = content.count(b'"', 0, end) if b'"' in content else 0
    for _ in range(_MOST_LINES_IN_CELL):
        if quotes % 2 == 0:
            return end
        start = content.rfind(b"\n", 0, end - 1) + 1
        quotes, end = quotes - content.count(b'"', start, end), start
    return last
