"""What a column holds. Every source gives its values as Arrow arrays, and is judged here.

A stored type is believed. Only written cells, as in a CSV file, are judged by their spelling.
`infer` looks at a whole column or at its distinct values, and `convert` applies the answer to any
batch of it.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leanfit.sources import spelling
from leanfit.sources.spelling import matches

Values: TypeAlias = pa.Array | pa.ChunkedArray
Holds: TypeAlias = Literal["numbers", "booleans", "dates", "durations", "levels", "other"]

# Arrow has two types of text, which serve to tell written cells from text that was stored as such.
WRITTEN, STORED_TEXT = pa.string(), pa.large_string()
FLOAT = pa.float64()
# With more values than this, "12 kg" and the like are measurements rather than levels.
MOST_DOSES = 12
SAMPLE_CELLS = 20_000

_STORED: dict[Holds, tuple[Callable[[pa.DataType], bool], ...]] = {
    "numbers": (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_null),
    "booleans": (pa.types.is_boolean,),
    "durations": (pa.types.is_duration,),
    "dates": (pa.types.is_timestamp, pa.types.is_date, pa.types.is_time),
    "levels": (pa.types.is_large_string, pa.types.is_dictionary),
}


class ColumnType(NamedTuple):
    """All but `holds` is the notation of written cells."""

    holds: Holds
    decimal: str = "."
    unit: str = ""
    date_format: str | None = None
    # A cell that can be read in two ways, when nothing in the file tells which.
    ambiguous: str | None = None


class Converted(NamedTuple):
    """`strays` are the rows whose cells do not fit the column's type. Their values are null."""

    values: Values
    strays: np.ndarray = np.empty(0, dtype=int)


def is_written(values: Values) -> bool:
    return bool(values.type == WRITTEN)


def stored(values: Values) -> Values:
    """Values from a source that has types, where text is text whatever it spells."""
    return values.cast(STORED_TEXT) if values.type in (WRITTEN, pa.string_view()) else values


def holds(values: Values) -> Holds:
    """By their Arrow type alone, which for written cells says nothing."""
    if (stored_as := values.type) == FLOAT:
        return "numbers"
    return next((k for k, tests in _STORED.items() if any(t(stored_as) for t in tests)), "other")


def infer(
    values: Values, decimal: str | None, insist: bool = False, counts: np.ndarray | None = None
) -> ColumnType:
    """`decimal` settles only what the column leaves open, unless `insist`.

    With `counts`, the values are distinct and occur so often.
    """
    if not is_written(values):
        return ColumnType(holds(values))
    if counts is None:
        values, counts = values.value_counts().flatten()
    tidy = spelling.tidy(values)
    distinct = spelling.without_markers(tidy)
    shares = np.asarray(counts)[np.asarray(distinct.is_valid())]
    distinct = distinct.drop_null()

    def prevail(found: np.ndarray) -> bool:
        return bool(shares[found].sum() >= shares.sum() / 2 or found.mean() > 0.5)

    if not len(distinct):
        marked = spelling.without_markers(tidy, among_words=True)
        return ColumnType("levels" if len(marked.drop_null()) else "numbers", decimal or ".")
    # The patterns below take longer to compile than a column of plain words takes to read.
    if not matches(distinct, r"(?i)\d|inf|[^\x00-\x7f]").any():
        return ColumnType("booleans" if matches(distinct, spelling.BOOLEAN).all() else "levels")
    point, comma = _readable(distinct)
    # Beside other numbers "50-" is negative, but "50-", "55-" and "60-" alone are classes.
    if prevail(point | comma) and not matches(distinct.filter(point | comma), r"^\d+ ?-$").all():
        return _notation(distinct, shares, point, comma, decimal, insist)
    if prevail(dated := matches(distinct, spelling.DATE)):
        return _calendar(distinct.filter(dated))
    many = len(distinct) > MOST_DOSES
    if prevail(matches(distinct, spelling.DURATION)) and (many or matches(distinct, ":").any()):
        return ColumnType("durations")
    if many and matches(distinct, spelling.MEASUREMENT).mean() > 0.9:
        return ColumnType("numbers", decimal or ".")
    return ColumnType("levels")


def infer_factor(values: Values, decimal: str | None) -> ColumnType:
    """Written codes are numbers, and so sorted and labelled as such, only if that loses nothing."""
    if not is_written(values):
        return ColumnType(holds(values))
    labels = spelling.without_markers(spelling.tidy(values.unique()), among_words=True).drop_null()
    if len(labels) and matches(labels, spelling.BOOLEAN).all():
        return ColumnType("booleans")
    labels = pc.replace_substring_regex(labels, rf"[{decimal or '.'}]0+$", "").unique()
    numbers = spelling.plain_numbers(labels, decimal)
    if numbers is None or matches(labels, r"^0\d|\d{16}$|\d[eE]").any():
        return ColumnType("levels")
    distinct = len(numbers.drop_null().unique()) == len(labels)
    return ColumnType("numbers" if distinct else "levels", decimal or ".")


def usual_decimal(columns: Sequence[pa.ChunkedArray], delimiter: str | None) -> str | None:
    """The decimal mark that the first rows bear out, or None if they leave it open."""
    texts = [column for column in columns if is_written(column)][: SAMPLE_CELLS // 20]
    rows = SAMPLE_CELLS // max(len(texts), 1)
    sample = pa.chunked_array([part for text in texts for part in text[:rows].chunks], WRITTEN)
    sample = spelling.tidy(sample.combine_chunks())
    point, comma = _readable(sample)
    has_point = delimiter == "," or (point & ~comma).any()
    has_comma = (comma & ~point).any()
    if has_point or has_comma:
        return None if has_point and has_comma else "." if has_point else ","
    commas = (comma & matches(sample, ",")).any()
    return None if commas or delimiter == ";" else "."


def convert(values: Values, kind: ColumnType) -> Converted:
    """Give written cells their type. Levels become a dictionary of this batch's, in order."""
    if not is_written(values):
        return Converted(values)
    bare = kind.holds == "numbers" and not kind.unit
    if bare and (numbers := spelling.plain_numbers(values, kind.decimal)) is not None:
        return Converted(numbers)
    encoded = dictionary_of(values)
    distinct = spelling.without_markers(spelling.tidy(encoded.dictionary), kind.holds == "levels")
    typed = _typed(distinct, kind)
    stray = pc.and_(distinct.is_valid(), typed.is_null()).take(encoded.indices).fill_null(False)
    return Converted(typed.take(encoded.indices), np.flatnonzero(np.asarray(stray)))


def dictionary_of(values: Values) -> pa.DictionaryArray:
    encoded = values.dictionary_encode()
    return encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded


def level_counts(values: pa.DictionaryArray, weights: np.ndarray | None) -> np.ndarray:
    codes = np.asarray(values.indices.cast(pa.int64()).fill_null(-1))
    return np.bincount(codes + 1, weights, len(values.dictionary) + 1)[1:]


def joined(pieces: Sequence[Values]) -> pa.ChunkedArray:
    """One column from parts whose types may differ. Written cells, then text, prevail."""
    for text in (WRITTEN, STORED_TEXT):
        if any(piece.type == text for piece in pieces):
            pieces = [spelling.as_text(piece).cast(text) for piece in pieces]
            break
    tables = [pa.table([piece], names=["piece"]) for piece in pieces]
    return pa.concat_tables(tables, promote_options="permissive").column(0)


def _typed(distinct: pa.Array, kind: ColumnType) -> pa.Array:
    if kind.holds == "numbers":
        return spelling.written_numbers(distinct, kind.decimal, kind.unit)
    if kind.holds == "booleans":
        return pc.equal(pc.index_in(pc.ascii_lower(distinct), pa.array(["false", "true"])), 1)
    if kind.holds == "durations":
        return spelling.written_durations(distinct)
    if kind.date_format:
        return spelling.written_dates(distinct, kind.date_format)
    distinct = pc.if_else(matches(distinct, spelling.SPREADSHEET_ERROR), None, distinct)
    levels = distinct.drop_null().unique().sort()
    return pa.DictionaryArray.from_arrays(pc.index_in(distinct, levels), levels)


def _notation(
    distinct: pa.Array,
    counts: np.ndarray,
    point: np.ndarray,
    comma: np.ndarray,
    decimal: str | None,
    insist: bool,
) -> ColumnType:
    numeric = point | comma
    signs = spelling.units(spelling.narrowed(distinct.filter(numeric))).dictionary_encode()
    unit = signs.dictionary[np.bincount(signs.indices, counts[numeric]).argmax()].as_py()
    only_point, only_comma = counts[point & ~comma].sum(), counts[comma & ~point].sum()
    if not (insist and decimal) and only_point + only_comma:
        return ColumnType("numbers", "." if only_point >= only_comma else ",", unit)
    marked = distinct.filter(numeric & matches(distinct, "[.,]"))
    ambiguous = marked[0].as_py() if len(marked) and not decimal else None
    return ColumnType("numbers", decimal or ".", unit, ambiguous=ambiguous)


def _calendar(dates: pa.Array) -> ColumnType:
    """Dates in a form that is not understood keep their text."""
    first = dates[0].as_py()
    readings = {form: spelling.written_dates(dates, form) for form in spelling.date_formats(first)}
    fitting = [form for form, times in readings.items() if not times.null_count]
    if len(fitting) == 2:
        differing = dates.filter(pc.not_equal(*readings.values()))
        if len(differing):
            return ColumnType("dates", ambiguous=differing[0].as_py())
    return ColumnType("dates", date_format=fitting[0] if fitting else None)


def _readable(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Which cells are numbers with a decimal point, and which with a decimal comma."""
    cells = spelling.narrowed(cells)
    return matches(cells, spelling.NUMBER["."]), matches(cells, spelling.NUMBER[","])
