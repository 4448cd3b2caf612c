"""Which rows are used, settled once for all models."""

from collections.abc import Mapping, Sequence

import numpy as np

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.errors import LeanfitError, counted
from leanfit.data.column import Levels, as_numbers, is_missing
from leanfit.data.request import Request
from leanfit.data.response import single_column
from leanfit.data.table import Table

MOST_DROPPED = 1 / 3
# Squares of larger numbers, summed over rows, could overflow.
_LARGEST = 1e140


def missing_cells(table: Table, names: Sequence[str]) -> dict[str, Bools]:
    """The missing rows of those columns that have any. Infinite values are refused."""
    special = table.special
    plain = [name for name in names if name not in special] if special else names
    suspects = [name for name in names if name in special] if special else []
    if plain:
        sums = table.checksums(plain)
        suspects += [plain[k] for k in np.flatnonzero(~(np.abs(sums) < _LARGEST)).tolist()]
    found = {name: _missing_rows(table, name) for name in suspects}
    return {name: rows for name, rows in found.items() if rows.any()}


def _missing_rows(table: Table, name: str) -> Bools:
    column = table.column(name)
    if not isinstance(column, Levels) and len(bad := np.flatnonzero(np.abs(column) > _LARGEST)):
        fault = "infinite" if np.isinf(column[bad[0]]) else "too large to compute with"
        raise LeanfitError(
            f"Column {name!r} is {fault} ({column[bad[0]]:g}) in {table.describe_row(bad[0])}. "
            "Correct that cell, or mark it as missing."
        )
    return is_missing(column)


def settle_rows(request: Request, predictors: Sequence[str]) -> tuple[Ints, list[str]]:
    """The positions of the rows to use, and sentences on those left out."""
    table, formula = request.table, request.formula
    notes = []
    wanted = ~np.any([_missing_rows(table, name) for name in formula.response.columns], axis=0)
    if lacking := int((~wanted).sum()):
        notes.append(
            f"Left out {counted(lacking, 'row')} with no value of {formula.response.name}."
        )
    if request.weights is not None:
        weightless = wanted & (_weights(request) == 0)
        wanted &= ~weightless
        if weightless.any():
            notes.append(f"Left out {counted(int(weightless.sum()), 'row')} of weight 0.")
    if not wanted.any():
        raise LeanfitError(f"No rows are left. {' '.join(notes)}")
    gaps = {name: rows & wanted for name, rows in missing_cells(table, predictors).items()}
    if request.keywords.missing == "fill":
        if filled := _by_rows_lost(_counts(gaps)):
            notes.append(f"Filled in missing values: {filled}.")
        gaps = {}
    for role in (request.weights, request.groups, *formula.offsets):
        gaps |= {name: _missing_rows(table, name) & wanted for name in role.columns} if role else {}
    incomplete = np.any([np.zeros_like(wanted), *gaps.values()], axis=0)
    lost, total = int(incomplete.sum()), int(wanted.sum())
    if lost:
        notes.append(judge_loss(lost, total, _counts(gaps), request.keywords.missing))
    return np.flatnonzero(wanted & ~incomplete), notes


def judge_loss(lost: int, total: int, by_column: Mapping[str, int], mode: str) -> str:
    """A sentence on the incomplete rows, or an error if they are too many."""
    if lost == total or (mode == "auto" and lost > MOST_DROPPED * total):
        drop = "" if lost == total else ", or missing='drop' to go on with the rest"
        raise LeanfitError(
            f"Only {total - lost:,} of {total:,} rows are complete. Rows missing, by column: "
            f"{_by_rows_lost(by_column)}. Use exclude to leave out such columns, "
            f"missing='fill' to keep every row{drop}."
        )
    return f"Left out {counted(lost, 'row')} with missing values: {_by_rows_lost(by_column)}."


def _weights(request: Request) -> Floats:
    assert request.weights is not None
    name = request.weights.name
    weights = as_numbers(single_column(request.weights, request.table, {}), name)
    if len(bad := np.flatnonzero(weights < 0)):
        raise LeanfitError(
            f"The weights must not be negative, but {name} is {weights[bad[0]]:g} "
            f"in {request.table.describe_row(bad[0])}."
        )
    return weights


def _counts(gaps: Mapping[str, Bools]) -> dict[str, int]:
    return {name: int(rows.sum()) for name, rows in gaps.items()}


def _by_rows_lost(counts: Mapping[str, int], most: int = 12) -> str:
    ranked = sorted((name for name in counts if counts[name]), key=lambda name: -counts[name])
    shown = ", ".join(f"{name} ({counts[name]:,})" for name in ranked[:most])
    return f"{shown} and {len(ranked) - most:,} more" if ranked[most:] else shown
