"""A Problem together with all that ties it to the user's table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.block import Block, checksums
from leanfit.core.errors import LeanfitError, counted, listing
from leanfit.core.lazy import lazy
from leanfit.core.problem import Problem
from leanfit.core.rows import MemoryRows
from leanfit.core.terms import Terms, term_key
from leanfit.data.column import as_levels, as_numbers
from leanfit.data.encoder import Encoder, code_terms
from leanfit.data.expression import Expression
from leanfit.data.formula import Formula
from leanfit.data.levels import FactorLayout, factor_layouts
from leanfit.data.missing import settle_rows
from leanfit.data.request import Request
from leanfit.data.response import Response, learn_response, single_column
from leanfit.data.table import Table
from leanfit.data.variable import Categorical, learn_variable

# A column whose values differ by no more than this share of their size differs only by rounding.
_CONSTANT = 1e-15


class Roles(NamedTuple):
    """What a model must know of the training table, its terms aside, to treat new rows alike."""

    response: Response
    offsets: tuple[Expression, ...]
    weights: Expression | None
    # The training table's columns, by which those of an array are named.
    input_names: Sequence[str]
    positional: bool


@dataclass(frozen=True, eq=False)
class Dataset:
    problem: Problem
    encoder: Encoder
    roles: Roles
    # Where the problem's rows stand among the `input_count` that the user gave.
    positions: Ints
    input_count: int
    groups: Ints | None = None
    notes: tuple[str, ...] = ()
    # Of a design that shares memory with the user's data.
    checksums: Floats | None = None
    # The user's call as Python text, for reports.
    call: str = ""

    @lazy
    def layouts(self) -> list[FactorLayout]:
        return factor_layouts(self.encoder)

    def take(self, rows: Ints) -> "Dataset":
        """Some rows as if they were all, with the design of all."""
        return replace(
            self,
            problem=self.problem.on(MemoryRows(self.problem.rows.block.take(rows))),
            positions=self.positions[rows],
            groups=None if self.groups is None else self.groups[rows],
            checksums=None,
        )

    def check_unchanged(self) -> None:
        """Called before going back to the rows after the call that fitted them has returned."""
        if self.checksums is not None:
            now = checksums(self.problem.rows.block.x)
            scale = np.abs(self.checksums) + np.abs(self.checksums).mean()
            if not (np.abs(now - self.checksums) <= 1e-9 * scale).all():
                raise LeanfitError(
                    "The data were changed in place after this fit, which holds no copy of "
                    "them. Fit again."
                )


def predictor_columns(formula: Formula) -> list[str]:
    names = [name for term in formula.terms for name in term]
    if formula.expressions:
        names = [column for name in names for column in formula.expression(name).columns]
    simple = len(names) == len(formula.terms) and not formula.expressions
    return names if simple else list(dict.fromkeys(names))


def build_dataset(request: Request, rows: Ints | None = None) -> Dataset:
    """`rows` are the positions to use, where they have already been settled."""
    formula, keywords = request.formula, request.keywords
    notes = list(request.table.notes)
    if rows is None:
        rows, row_notes = settle_rows(request, predictor_columns(formula))
        notes += row_notes
    table = request.table.take(rows)
    response = learn_response(formula.response, table, keywords.family, keywords.event)
    y, offset = response.values(table), offset_values(formula.offsets, table)
    _check_varies(response, y, offset)
    weights = None if request.weights is None else role_values(request.weights, table)
    candidates = _learn_encoder(formula, table, weights, keywords.missing == "fill")
    encoder, x = _without_constants(candidates, candidates.encode(table), formula.intercept)
    constants = [] if encoder is candidates else _absent(candidates.names, encoder.names)
    notes += _column_notes(request, encoder, constants)
    terms = _with_kept(encoder.structure(), keywords.keep, constants)
    rows_in_memory = MemoryRows(Block(x, y, weights, offset))
    groups = as_levels(single_column(request.groups, table, {})).codes if request.groups else None
    copied = encoder.coded or constants or table.rows is not None
    return Dataset(
        Problem(rows_in_memory, terms, response.family, formula.intercept),
        encoder,
        Roles(response, formula.offsets, request.weights, table.names, table.positional),
        rows,
        request.table.count,
        groups,
        tuple(notes),
        None if copied else table.checksums(encoder.names),
    )


def role_values(expression: Expression, table: Table) -> Floats:
    if expression.learns:
        raise LeanfitError(f"Weights and offsets cannot be fitted transforms: {expression.name}.")
    return as_numbers(single_column(expression, table, {}), expression.name).copy()


def offset_values(offsets: Sequence[Expression], table: Table) -> Floats | None:
    return np.sum([role_values(offset, table) for offset in offsets], axis=0) if offsets else None


def _check_varies(response: Response, y: Floats, offset: Floats | None) -> None:
    if len(y) < 2:
        raise LeanfitError("Only one row is left, and a model needs at least two.")
    if _is_constant(y.min(), y.max()) and (offset is None or y[0] in response.family.bounds):
        raise LeanfitError(
            f"The response {response.name!r} is constant ({y[0]:g} in every row used), "
            "so there is nothing to predict."
        )


def _learn_encoder(formula: Formula, table: Table, weights: Floats | None, fill: bool) -> Encoder:
    special = table.special | formula.expressions.keys()
    special.update(name for term in formula.terms if len(term) > 1 for name in term)
    used = (name for term in formula.terms for name in term) if special or fill else ()
    variables = {
        name: learn_variable(formula.expression(name), table, weights, fill)
        for name in dict.fromkeys(name for name in used if fill or name in special)
    }
    return code_terms(formula.terms, variables, formula.intercept)


def _without_constants(encoder: Encoder, x: Any, intercept: bool) -> tuple[Encoder, Any]:
    """Drop the terms that have no column which varies."""
    owner = np.repeat(np.arange(len(encoder.terms)), np.diff(encoder.starts))
    varies = np.zeros(len(encoder.terms), dtype=bool)
    varies[owner[~_constant_columns(x, intercept)]] = True
    if varies.all():
        return encoder, x
    return encoder.subset(varies), x[:, np.flatnonzero(varies[owner])]


def _constant_columns(x: Any, intercept: bool) -> Bools:
    """Without an intercept, only a column of zeros is of no use."""
    if isinstance(x, np.ndarray):
        sample = x[:: max(1, len(x) // 8)]
        low, high = sample.min(axis=0), sample.max(axis=0)
        suspects = np.flatnonzero(_is_constant(low, high))
        for some in np.array_split(suspects, 1 + len(suspects) * len(x) // (1 << 22)):
            columns = x[:, some]
            low[some], high[some] = columns.min(axis=0), columns.max(axis=0)
    else:
        low, high = x.min(axis=0).toarray().ravel(), x.max(axis=0).toarray().ravel()
    return _is_constant(low, high) & (intercept | (high == 0))


def _is_constant(low: Any, high: Any) -> Any:
    return high - low <= _CONSTANT * np.abs(high)


def _absent(names: Sequence[str], remaining: Sequence[str]) -> list[str]:
    present = set(remaining)
    return [name for name in names if name not in present]


def _with_kept(terms: Terms, keep: Sequence[str], constants: Sequence[str]) -> Terms:
    gone = set(map(term_key, constants)) if keep else set()
    return replace(terms, kept=terms.marked([n for n in keep if term_key(n) not in gone], "kept"))


def _column_notes(request: Request, encoder: Encoder, constants: Sequence[str]) -> list[str]:
    notes = [
        f"Left out {name!r} ({why})."
        for name, why in request.left_out.items()
        if name not in encoder.variables and name not in encoder.names
    ]
    if constants:
        notes.append(f"Left out as constant: {listing(constants, 12)}.")
    factors = [
        f"{name} ({counted(len(variable.levels), 'level')}, against {variable.levels[0]})"
        for name, variable in encoder.variables.items()
        if isinstance(variable, Categorical)
    ]
    if factors:
        notes.append(f"Factors: {', '.join(factors)}.")
    return notes
