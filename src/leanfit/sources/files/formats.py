"""One file of a table: its format, and its cells."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from leanfit.core.errors import LeanfitError
from leanfit.sources.files.cells import Cells, stored_cells
from leanfit.sources.files.delimited import TextFile, find_layout, not_text, text_cells
from leanfit.sources.files.delimiter import MalformedRow
from leanfit.sources.files.keywords import FileKeywords
from leanfit.sources.files.totals import data_rows

_FORMATS = dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook")
_FORMATS |= {".parquet": "parquet", ".pq": "parquet", ".csv": "text", ".tsv": "text"}
_FORMATS |= dict.fromkeys((".dta", ".sav", ".zsav", ".sas7bdat"), "statistical")
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
TABLE_SUFFIXES = {*_FORMATS, *_CODECS, ".txt", ".dat"}


def format_of(path: Path) -> str | None:
    """By its name in any case, or else by Parquet's signature, as its parts may have any name."""
    if found := _FORMATS.get(path.suffix.lower()):
        return found
    if path.name.lower().endswith((".csv.gz", ".tsv.gz")):
        return "text"
    if path.is_file():
        with path.open("rb") as file:
            return "parquet" if file.read(4) == b"PAR1" else None
    return None


class File(NamedTuple):
    """`name` is for messages."""

    path: Path
    name: str
    format: str
    keywords: FileKeywords
    # The columns that the names of its folders hold, as in year=2024.
    partitions: Mapping[str, pa.Scalar]
    # Of a pipe, which can be read only once.
    content: bytes | None = None

    def cells(self) -> Cells:
        with plain_errors(self.name, self.keywords):
            return self.with_partitions(self._own_cells())

    def _own_cells(self) -> Cells:
        if self.format == "text":
            text = self.text()
            cells = text_cells(text, find_layout(text, self.keywords))
            return data_rows(cells, self.keywords, text.blank_lines())
        if self.format == "workbook":
            from leanfit.sources.files.workbook import workbook_cells

            return data_rows(workbook_cells(self.path, self.name, self.keywords), self.keywords)
        if self.format == "statistical":
            from leanfit.sources.files.statistical import statistical_cells

            return statistical_cells(self.path, self.name, self.keywords)
        from pyarrow.parquet import ParquetFile

        with ParquetFile(self.path) as file:
            return stored_cells(file.read(), self.name)

    def text(self) -> TextFile:
        opener = partial(pa.input_stream, self.path, _CODECS.get(self.path.suffix.lower()))
        if self.content is not None:
            opener = partial(pa.BufferReader, self.content)
        return TextFile(opener, self.name, self.keywords.encoding)

    def with_partitions(self, cells: Cells) -> Cells:
        added = {name: cell for name, cell in self.partitions.items() if name not in cells.names}
        columns = [pa.chunked_array([pa.repeat(cell, len(cells.lines))]) for cell in added.values()]
        return cells._replace(names=[*cells.names, *added], columns=[*cells.columns, *columns])


@contextmanager
def plain_errors(name: str, keywords: FileKeywords) -> Iterator[None]:
    """Word the failures of the system and of the parsers for the user."""
    try:
        yield
    except FileNotFoundError:
        path = Path(name)
        nearest = get_close_matches(path.name, [file.name for file in path.parent.glob("*")], n=1)
        advice = f" Did you mean {path.with_name(nearest[0])}?" if nearest else ""
        raise LeanfitError(f"There is no file {path}.{advice}") from None
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 15, 0) : error.end + 15]
        raise not_text(name, keywords.encoding, f"it holds {repr(near)[1:]}") from None
    except UnicodeEncodeError:
        raise LeanfitError(f"The name {name!a} is not valid Unicode. Rename it.") from None
    except UnicodeError as error:
        raise not_text(name, keywords.encoding, str(error)) from None
    except (OSError, pa.ArrowException, MalformedRow, json.JSONDecodeError) as error:
        cause = getattr(error, "strerror", None) or str(error).strip().rstrip(".")
        raise LeanfitError(f"{name} cannot be read: {cause}.") from None
