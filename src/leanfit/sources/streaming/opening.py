"""From whatever a user may pass as `data` or `X` to a table, streamed or in memory."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from leanfit.core.errors import unknown
from leanfit.sources.files.cells import Cells
from leanfit.sources.files.folders import files_at
from leanfit.sources.files.formats import File, plain_errors
from leanfit.sources.files.keywords import STREAMED_MEGABYTES, FileKeywords
from leanfit.sources.files.table import read_files
from leanfit.sources.spelling import as_text
from leanfit.sources.table import Table
from leanfit.sources.wrapping import is_dask, wrap

# Reading and fitting in memory hold a cell several times over: as text, as a table, as a design.
_BYTES_PER_CELL = 40
_ASSUMED_MEMORY = 8 << 30


def open_table(data: Any, keywords: FileKeywords, categorical: Collection[str] = ()) -> Table:
    """Large files and Dask DataFrames are streamed. `categorical` columns are factors."""
    table: Table
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        table = _open_files(data, keywords, categorical)
    elif is_dask(data) and hasattr(data, "columns") and keywords.stream is not False:
        from leanfit.sources.streaming.partitions import DaskTable

        table = DaskTable(data)
    else:
        table = wrap(data)
    table.categorical, table.predicting = categorical, keywords.predicting
    return table


def with_series(data: Any, **beside: Any) -> tuple[Any, dict[str, Any]]:
    """Make Dask Series columns of their Dask DataFrame, and give their names in their place."""
    if not (is_dask(data) and hasattr(data, "columns")):
        return data, beside
    for role, series in beside.items():
        if is_dask(series):
            name = f"({role})" if role != "y" or series.name is None else str(series.name)
            if name in data.columns and data[name].expr._name != series.expr._name:
                name = f"({name})"
            data, beside[role] = data.assign(**{name: series}), name
    return data, beside


def written_rows(
    source: str | os.PathLike[str], keywords: FileKeywords, headers: Sequence[str]
) -> Iterator[tuple[str | None, ...]]:
    """The cells below these headers as they are written, for each row of `open_table`."""
    from leanfit.sources.streaming.parts import file_parts

    files = files_at(source, keywords)
    blocks: Iterator[Cells] = (file.cells() for file in files)
    if _are_streamed(files, keywords.stream):
        parts = (part for file in files for part in file_parts(file)[1])
        blocks = (cells for part in parts for cells in part.blocks())

    def rows(cells: Cells) -> Iterator[tuple[str | None, ...]]:
        for header in headers:
            if header not in cells.names:
                raise unknown("column", header, cells.names)
        with plain_errors(str(source), keywords):
            texts = [as_text(cells.columns[cells.names.index(header)]) for header in headers]
        return zip(*(text.to_pylist() for text in texts), strict=True)

    # The first block is read at once, so that a wrong name stops the work before it starts.
    return chain(rows(next(blocks)), chain.from_iterable(map(rows, blocks)))


def _open_files(
    source: str | os.PathLike[str], keywords: FileKeywords, factors: Collection[str]
) -> Table:
    files = files_at(source, keywords)
    name = files[0].name if len(files) == 1 else str(source)
    if not _are_streamed(files, keywords.stream):
        return read_files(files, name, factors)
    from leanfit.sources.streaming.files import FilesTable

    table = FilesTable(files, name, factors)
    if keywords.stream is None and table.count * len(table.names) * _BYTES_PER_CELL < _memory() / 2:
        table.load = partial(open_table, source, replace(keywords, stream=False), factors)
    return table


def _are_streamed(files: Sequence[File], stream: bool | None) -> bool:
    if files[0].content is not None or stream is not None:
        return bool(stream)
    return sum(map(_size, files)) > STREAMED_MEGABYTES * 10**6


def _size(file: File) -> int:
    """Parquet may pack its values so tightly that their number says more than the file's size."""
    with plain_errors(file.name, file.keywords):
        size = file.path.stat().st_size
        if file.format != "parquet":
            return size
        from pyarrow.parquet import read_metadata

        metadata = read_metadata(file.path)
    return int(max(size, 8 * metadata.num_rows * metadata.num_columns))


def _memory() -> int:
    """Of this machine, or of the container that this process is held to."""
    if not hasattr(os, "sysconf"):
        return _ASSUMED_MEMORY
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    try:
        return min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return memory
