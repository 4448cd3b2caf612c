"""How people write numbers, dates and missing values. Functions take and give Arrow arrays."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

MISSING = {"", "NA", "N/A", "n/a", "N.A.", "n.a.", "#N/A", "#NA", "<NA>", "NaN", "nan", "NaT"}
MISSING |= {"NULL", "null", "#NULL!", "\\N", "?", ".", ".."}
# Among words these may well be levels: "None", "-" beside "+", "Na" beside "Cl".
MISSING_VALUE = MISSING | {"None", "Null", "na", "Na", "N/a", "NAN", "missing", "Missing"}
MISSING_VALUE |= {"MISSING", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "...", "…"}
_MISSING, _MISSING_VALUE = pa.array(MISSING), pa.array(MISSING_VALUE)

BOOLEAN = "(?i)^(true|false)$"
# As pandas and Python write one.
DURATION = r"^-?\d+ days?(,? \+?\d\d?:\d\d:\d\d(\.\d+)?)?$"
SPREADSHEET_ERROR = r"^#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|SPILL!|CALC!|#{3,})$"
UNIT = r"(?:%|(?:US|[RACS])?\p{Sc}|USD|EUR|GBP|CHF)"
MEASUREMENT = r"^[<>~≤≥]? ?[-+]?\d[\d.,]* ?[\pL°/²³]{0,8}$"

_MONTH = r"(?:jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:z|[a-z]{3,4}|[-+][\d:]{2,5}))?"
_DAYS = (
    r"\d{4}[-/.] ?\d\d?[-/.] ?\d\d?\.?",
    r"\d\d?[-/]\d\d?[-/](?:\d\d){1,2}",
    r"\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d",
    r"(?:19|20)\d\d(?:[-/](?:0[1-9]|1[0-2])|[- ]?[qwm]\d\d?)|(?:\d\d?/|q\d[- ])(?:19|20)\d\d",
    rf"(?:19|20)\d\d[- ]{_MONTH}(?:[- ]\d\d?)?",
    r"\d{4}[年년] ?\d\d?[月월](?: ?\d\d?[日일])?",
    rf"\d\d?(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}(?:,?[-/ ]?(?:\d\d){{1,2}})?",
    r"\d\d?\.? (?:de )?[a-zà-ž]{3,10}\.? (?:de )?(?:19|20)\d\d",
    rf"{_MONTH}(?: \d\d?(?:st|nd|rd|th)?,? \d{{4}}|[- ](?:\d\d){{1,2}})",
)
DATE = rf"(?i)^(?:(?:[a-z]{{3,9}},? )?(?:{'|'.join(_DAYS)})(?:(?:t|,? ){_TIME})?|{_TIME})$"


def _digits(decimal: str, thousands: str) -> str:
    """An unsigned number. Groups of two are the Indian lakh and crore."""
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"  # noqa: RUF001
    if decimal == ",":
        grouped = grouped.partition("|")[0]
    return rf"(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"


def _number(digits: str) -> str:
    amount = rf"(?:{UNIT} ?)?{digits}(?: ?{UNIT})?"
    signed = rf"[-+]? ?{amount}|{UNIT} ?[-+] ?{digits}|{amount} ?-"
    return rf"^(?:{signed}|(?:{UNIT} ?)?\({amount}\)(?: ?{UNIT})?|[-+]?(?i:inf|infinity))$"


NUMBER = {".": _number(_digits(".", ",")), ",": _number(_digits(",", "."))}
_ROUGH_NUMBER = re.compile(r"[-+(\N{MINUS SIGN}$€£ ]*[.,]?\d[\d.,' ]*(?:[eE][-+]?\d+)?[-%)$€£ ]*")


def looks_numeric(cell: str) -> bool:
    """Whether one cell is a number in any notation, judged roughly."""
    return _ROUGH_NUMBER.fullmatch(cell) is not None


def are_numbers(labels: Sequence[str]) -> bool:
    """Whether all are numbers in one notation."""
    if not all(map(looks_numeric, labels)):
        return False
    return any(matches(pa.array(labels, pa.string()), form).all() for form in NUMBER.values())


def are_dates(labels: Sequence[str]) -> bool:
    return all(re.match(DATE, label) for label in labels)


def rough_number(cell: object) -> float:
    """One cell's value, by a guess at its decimal mark, or 0."""
    if isinstance(cell, float | int):
        return cell if cell == cell else 0.0
    text = re.sub(r",(?=(\d{1,2}|\d{4,})\D*$)", ".", str(cell or ""))
    digits = re.sub(r"\.(?=.*\.)|[^0-9.]", "", text).rstrip(".")
    return min(float(digits or 0), 1e300) * (-1 if "-" in text[:2] else 1)


def tidy_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())


def tidy(cells: pa.Array) -> pa.Array:
    """Remove the differences that nobody sees: padding, kinds of space, forms of an accent."""
    plain = _is_ascii(cells)  # Unicode's classes take longer to compile than short columns to read
    spaces = r"\s{2,}|[\t\r\n]" if plain else r"[\s\pZ]{2,}|[\t\r\n\x{a0}\x{2009}\x{202f}]"
    cells = pc.replace_substring_regex(cells, spaces, " ")
    cells = pc.utf8_trim(cells, " \0\x1a\u200b\u3000\ufeff")
    if plain:
        return cells
    composed = [cell and unicodedata.normalize("NFC", cell) for cell in cells.to_pylist()]
    return pa.array(composed, cells.type)


def _is_ascii(cells: pa.Array) -> bool:
    return bool(pc.all(pc.string_is_ascii(cells), min_count=0).as_py())


def without_markers(cells: pa.Array, among_words: bool = False) -> pa.Array:
    return pc.if_else(pc.is_in(cells, _MISSING if among_words else _MISSING_VALUE), None, cells)


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False), dtype=bool)


def as_text(values: pa.Array) -> pa.Array:
    """Typed values as people write them, without a time of midnight or a fraction of zeros."""
    if not pa.types.is_temporal(values.type):
        return values if values.type == pa.string() else values.cast(pa.large_string())
    zeros = r"( 00:00:00)?(\.0+)?Z?$"
    return pc.replace_substring_regex(values.cast(pa.large_string()), zeros, "")


def plain_numbers(cells: pa.ChunkedArray, decimal: str | None) -> pa.ChunkedArray | None:
    """The quick way, for bare numbers and missing values. None if there is anything else."""
    # A cast that fails is slow, so text is turned away on its first cells.
    if len(cells) > 2000 and plain_numbers(cells[:100], decimal) is None:
        return None
    if decimal == ".":
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.float64())
    cells = without_markers(pc.ascii_trim_whitespace(cells))
    if decimal != "." and pc.any(pc.match_substring(cells, ".")).as_py():
        return None
    with suppress(pa.ArrowInvalid):
        return (pc.replace_substring(cells, ",", ".") if decimal == "," else cells).cast("float64")
    return None


def narrowed(cells: pa.Array) -> pa.Array:
    """Full-width digits and typographic minus signs as a keyboard has them."""
    if _is_ascii(cells):
        return cells
    return pc.replace_substring_regex(pc.utf8_normalize(cells, "NFKC"), r"[\x{2212}\x{2013}]", "-")


def units(cells: pa.Array) -> pa.Array:
    """The percent or currency sign of each cell, or ""."""
    return pc.struct_field(pc.extract_regex(cells, f"(?P<unit>{UNIT})"), 0).fill_null("")


def written_numbers(cells: pa.Array, decimal: str, unit: str) -> pa.Array:
    """Tidy cells as numbers, with null for those that are not numbers in this notation."""
    cells = narrowed(cells)
    signs = units(cells)
    # A bare 0.5 among percentages could be half of one percent, or fifty.
    bare = matches(cells, r"^0([.,]0+)?$") if unit == "%" else pc.equal(signs, "")
    valid = pc.and_(matches(cells, NUMBER[decimal]), pc.or_(pc.equal(signs, unit), bare))
    cells = pc.if_else(valid, cells, None)
    negative = matches(cells, r"^[^\d]*[-(]|-$")
    thousands = "," if decimal == "." else "."
    digits = pc.replace_substring_regex(cells, rf"{UNIT}|[{thousands} '\x{{2019}}()]", "")
    sizes = pc.replace_substring(pc.utf8_trim(digits, "+-"), ",", ".").cast(pa.float64())
    return pc.if_else(negative, pc.negate(sizes), sizes)


def written_durations(cells: pa.Array) -> pa.Array:
    spans = pc.if_else(matches(cells, DURATION), cells, None).to_pandas()
    return pa.array(pd.to_timedelta(spans, errors="coerce"))


def date_formats(cell: str) -> list[str]:
    """The formats that this date may be written in."""
    if re.match(r"\d{4}-\d\d", cell):
        return ["ISO8601"]
    # pandas makes no guess for a year of two digits.
    if short := re.fullmatch(r"\d\d?([-/.])\d\d?\1\d\d( \d\d?:\d\d)?", cell):
        time = " %H:%M" if short[2] else ""
        return [short[1].join([*order, "%y"]) + time for order in (("%m", "%d"), ("%d", "%m"))]
    with warnings.catch_warnings(action="ignore"):
        guesses = [guess_datetime_format(cell, dayfirst=first) for first in (False, True)]
    usable = (guess for guess in guesses if guess and not guess.startswith(("%Y/%d", "%Y.%d")))
    return list(dict.fromkeys(usable))


def written_dates(cells: pa.Array, date_format: str) -> pa.Array:
    """Tidy cells as times without a zone, with null for those that are not in this format."""
    times = pd.to_datetime(cells.to_pandas(), format=date_format, errors="coerce", utc=True)
    return pa.array(times.dt.tz_localize(None).dt.as_unit("us"))
