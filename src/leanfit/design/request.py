"""What a call's arguments mean: a table, a formula, and the columns with a special role."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from leanfit.core.errors import LeanfitError, unknown
from leanfit.core.terms import term_key
from leanfit.design.expression import Expression
from leanfit.design.formula import Formula, checked_expression, parse_formula, parse_response
from leanfit.design.keywords import DataKeywords
from leanfit.design.suitability import check_factors, unsuitable_columns, with_boolean_factors
from leanfit.design.survival import Surv
from leanfit.sources.column import Column, Levels, as_levels, column_of
from leanfit.sources.files.keywords import FileKeywords
from leanfit.sources.streaming.opening import open_table, with_series
from leanfit.sources.streaming.table import StreamedTable, needs_memory
from leanfit.sources.table import FrameTable, Table
from leanfit.sources.wrapping import is_dask


@dataclass(frozen=True)
class Request:
    """Values that were given as arrays are hidden columns of the table, such as '(weights)'."""

    table: Table
    formula: Formula
    keywords: DataKeywords
    weights: Expression | None
    groups: Expression | None
    # Why `.` passed over some columns.
    left_out: dict[str, str] = field(default_factory=dict)


def table_for(data: Any, keywords: DataKeywords, file_keywords: FileKeywords) -> Table:
    group_column = [keywords.groups] if isinstance(keywords.groups, str) else []
    return open_table(data, file_keywords, [*keywords.categorical, *group_column])


def read_request(
    first: Any, second: Any, keywords: DataKeywords, file_keywords: FileKeywords
) -> Request:
    """Understand `(formula, data)` or `(X, y)`, where y may also name a column of X."""
    by_formula = isinstance(first, str)
    if by_formula and "~" not in first and isinstance(second, str) and os.path.isfile(first):
        raise LeanfitError(
            f"A first string is a formula, as in ('{second} ~ .', {first!r}). "
            "To give a file as X, make it a pathlib.Path."
        )
    if is_dask(second if by_formula else first):
        first, second, keywords = _with_dask_series(first, second, keywords)
    table = table_for(second if by_formula else first, keywords, file_keywords)
    beside = (None if by_formula else second, keywords.weights, keywords.offset, keywords.groups)
    if not all(value is None or np.isscalar(value) for value in beside):
        table = table.loaded
    if table.count == 0:
        raise LeanfitError("The data have no rows.")
    for name in keywords.categorical:
        if name not in table:
            raise unknown("categorical column", name, table.names)
    weights, offset, groups = (
        given_column(getattr(keywords, role), role, table)
        for role in ("weights", "offset", "groups")
    )
    reserved = {name for role in (weights, offset, groups) if role for name in role.columns}
    left_out: dict[str, str] = {}

    def other_columns(used: Collection[str]) -> list[str]:
        spoken_for = {*used, *reserved, *keywords.exclude, *filter(None, [keywords.fold_column])}
        left_out.update(unsuitable_columns(table, {*spoken_for, *keywords.keep}))
        passed_over = spoken_for | left_out.keys()
        return [name for name in table.names if name not in passed_over]

    if by_formula:
        formula = parse_formula(first, table, other_columns)
    else:
        response = _response(second, table, keywords.family)
        formula = Formula(response, list(zip(other_columns(response.columns))))
    formula = replace(
        _without(formula, keywords.exclude, table),
        offsets=(*formula.offsets, *([offset] if offset else [])),
        # Risk sets absorb any constant, so factors are coded as if there were one.
        intercept=(formula.intercept and keywords.intercept) or isinstance(formula.response, Surv),
    )
    check_factors(formula, table)
    return Request(table, with_boolean_factors(formula, table), keywords, weights, groups, left_out)


def _with_dask_series(
    first: Any, second: Any, keywords: DataKeywords
) -> tuple[Any, Any, DataKeywords]:
    roles = {role: getattr(keywords, role) for role in ("weights", "offset", "groups")}
    if isinstance(first, str):
        second, roles = with_series(second, **roles)
    else:
        first, roles = with_series(first, y=second, **roles)
        second = roles.pop("y")
    return first, second, replace(keywords, **roles)


def given_column(value: Any, role: str, table: Table) -> Expression | None:
    """A keyword that holds a column's name, an expression of columns, or one value for each row."""
    if value is None:
        return None
    if isinstance(value, str):
        return checked_expression(value, table)
    if np.ndim(value) == 0 and str(value) in table:
        return Expression.of_column(str(value))
    values = row_values(value, role, table)
    table.attach(f"({role})", as_levels(values) if role == "groups" else values)
    return Expression.of_column(f"({role})")


def row_values(value: Any, role: str, table: Table) -> Column:
    if isinstance(table, StreamedTable):
        raise needs_memory(f"Giving {role} as values, and not as the name of a column,")
    if isinstance(value, pd.DataFrame) and value.shape[1] == 1:
        value = value.iloc[:, 0]
    if isinstance(value, pd.Series):
        check_alignment(value, role, table)
    elif not isinstance(value, pd.api.extensions.ExtensionArray):
        array = np.asarray(value, dtype=object if isinstance(value, list | tuple) else None)
        if array.ndim != 1 and array.shape[1:] != (1,):
            raise LeanfitError(
                f"{role} must be a column's name or one value for each row, "
                f"but it has the shape {array.shape}."
            )
        value = array.ravel()
    if len(value) != table.count:
        raise LeanfitError(f"{role} has {len(value):,} values for {table.count:,} rows.")
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiu":
        return value.astype(float)
    return column_of(pd.Series(value), role)


def check_alignment(values: pd.Series, role: str, table: Table) -> None:
    if isinstance(table, FrameTable) and len(values) == table.count:
        ours, theirs = table.frame.index, values.index
        # A fresh 0, 1, 2, ... index makes no claim about which row is which.
        claims = not isinstance(theirs, pd.RangeIndex) and not ours.equals(theirs)
        if claims and ours.isin(theirs).all() and not theirs.equals(pd.RangeIndex(len(theirs))):
            raise LeanfitError(
                f"{role} has the same row index as the table, in another order. "
                "Reindex it to match, or pass an array to pair rows by position."
            )


def attach_survival(y: Any, names: Sequence[str], table: Table) -> None:
    """Put the two columns of `y`, the times and the status, in the table under these names."""
    pair = pd.DataFrame(y) if np.ndim(y) == 2 else None
    if pair is None or pair.shape[1] != 2:
        raise LeanfitError("For the cox family, y needs two columns: the times and the status.")
    for name, (_, values) in zip(names, pair.infer_objects().items(), strict=True):
        table.attach(name, row_values(values, "y", table))


def _response(y: Any, table: Table, family: str | None) -> Expression:
    if family == "cox" and not isinstance(y, str):
        names = [str(name) for name in getattr(y, "columns", ())]
        if not (len(names) == 2 and all(name in table for name in names)):
            attach_survival(y, names := ["(time)", "(status)"], table)
        return Surv.of(Expression.of_column(names[0]), Expression.of_column(names[1]))
    if isinstance(y, str):
        if y.startswith("Surv(") and "~" not in y:
            return parse_response(y, table)
        if y not in table and "~" in y:
            raise LeanfitError("The formula comes first, and then the data.")
        if y not in table:
            raise unknown("response column", y, table.names)
        return Expression.of_column(y)
    values = row_values(y, "y", table)
    given = getattr(y, "name", None)
    name = "y" if given in (None, "") else str(given)
    if name in table.position:
        if _same(table.column(name), values):
            return Expression.of_column(name)
        name = f"({name})"
    table.attach(name, values)
    return Expression.of_column(name)


def _same(first: Column, second: Column) -> bool:
    if isinstance(first, Levels) and isinstance(second, Levels):
        return np.array_equal(first.coded_as(second.labels, -2), second.codes)
    if isinstance(first, Levels) or isinstance(second, Levels):
        return False
    return np.array_equal(first, second, equal_nan=True)


def _without(formula: Formula, exclude: Collection[str], table: Table) -> Formula:
    """Drop the named terms, and every term that uses a named column."""
    if not exclude:
        return formula
    columns = {name for name in exclude if name in table}
    keys = {term_key(name): name for name in exclude if name not in columns}
    names = [":".join(term) for term in formula.terms]
    named = [term_key(name) if keys else None for name in names]
    for key in keys.keys() - set(named):
        raise unknown("column or term to exclude:", keys[key], [*table.names, *names])
    barred = columns | {
        name for name, used in formula.expressions.items() if not columns.isdisjoint(used.columns)
    }
    terms = [
        term
        for term, key in zip(formula.terms, named, strict=True)
        if key not in keys and barred.isdisjoint(term)
    ]
    return replace(formula, terms=terms)
