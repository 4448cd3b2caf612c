"""Expressions such as log(x), checked against a list and interpreted. Nothing is ever `eval`ed."""

import ast
import operator
import re
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

import numpy as np

from leanfit.core.errors import LeanfitError, unknown
from leanfit.design import transforms
from leanfit.design.transforms import Basis
from leanfit.sources.column import Column, Levels, as_numbers, is_missing, label_of, truth
from leanfit.sources.table import Table

# What each fitted transform of an expression has learnt, by the transform's place in it.
State = dict[str, dict[str, Any]]

_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.float_power,
    ast.BitAnd: np.minimum,
    ast.BitOr: np.maximum,
}
_COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FROM_R = {"^": "**", "as.factor(": "factor(", "TRUE": "True", "FALSE": "False"}
_QUOTED_OR_R = re.compile(
    r"""`([^`]*)`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
    r"|\^|\bas\.factor\(|\b(?:TRUE|FALSE)(?=\s*[,)])"
)
_MASK = re.compile(r"_leanfit_([0-9a-f]*)_")


def masked(text: str) -> str:
    """Turn back-quoted names into identifiers, and R's spellings into Python's."""

    def replacement(match: re.Match[str]) -> str:
        if match[1] is not None:
            return f"_leanfit_{match[1].encode(errors='surrogatepass').hex()}_"
        return _FROM_R.get(match[0], match[0])

    return _QUOTED_OR_R.sub(replacement, text)


def unmasked(text: str, quoted: bool = True) -> str:
    def replacement(match: re.Match[str]) -> str:
        name = bytes.fromhex(match[1]).decode(errors="surrogatepass")
        return f"`{name}`" if quoted and not name.isidentifier() else name

    return _MASK.sub(replacement, text)


@dataclass(frozen=True)
class Expression:
    """`source` is None where the expression is just the column `name`."""

    name: str
    columns: tuple[str, ...]
    source: str | None = None
    learns: bool = False

    @staticmethod
    def of_column(name: str) -> "Expression":
        return Expression(name, (name,))

    @staticmethod
    def parse(text: str, known: Container[str] = ()) -> "Expression":
        """`known` names are columns even if they do not look like it."""
        if text in known:
            return Expression.of_column(text)
        tree = _tree(text)
        if (column := _column_name(tree)) is not None:
            return Expression.of_column(column)
        columns: list[str] = []
        functions: list[str] = []
        try:
            _check(tree, text, columns, functions)
            name = unmasked(ast.unparse(tree))
        except RecursionError:
            raise LeanfitError(f"{text[:40]}... is too long. Compute it as a column.") from None
        if not columns:
            raise LeanfitError(f"{text!r} uses no column.")
        learns = any(function in transforms.FITTED for function in functions)
        return Expression(name, tuple(dict.fromkeys(columns)), text, learns)

    @property
    def tree(self) -> ast.expr:
        return _tree(self.source or "")

    def missing(self, table: Table) -> Any:
        return np.any([is_missing(table.column(name)) for name in self.columns], axis=0)

    def evaluate(self, table: Table, state: State, training: bool = False) -> Column | Basis:
        """Values for every row, missing where a column is. `state` is filled when training."""
        if self.source is None:
            return table.column(self.name)
        present = np.flatnonzero(~self.missing(table))
        if not len(present):
            return np.full(table.count, np.nan)
        complete = table.take(present)
        try:
            with np.errstate(all="ignore"):
                value = _Interpreter(complete, state, training).value(self.tree)
        except LeanfitError:
            raise
        except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError) as error:
            raise LeanfitError(f"Cannot compute {self.name}: {error}") from None
        if not isinstance(value, np.ndarray | Levels | Basis):
            raise LeanfitError(f"{self.name} does not give a value for each row.")
        if not isinstance(value, Levels):
            self._check_finite(value.values if isinstance(value, Basis) else value, complete)
        return _scattered(value, present, table.count)

    def _check_finite(self, values: Any, table: Table) -> None:
        bad = np.flatnonzero(~np.isfinite(values).reshape(len(values), -1).all(axis=1))
        if len(bad):
            cell = table.column(self.columns[0])
            held = (
                "" if isinstance(cell, Levels) else f", where {self.columns[0]} = {cell[bad[0]]:g}"
            )
            raise LeanfitError(
                f"{self.name} is undefined or infinite in {table.describe_row(bad[0])}{held}. "
                f"That holds for {len(bad):,} of the rows. Remove them, or change the transform."
            )


def _scattered(value: Any, rows: Any, count: int) -> Any:
    """Put values back among all rows, with missing ones between."""
    if len(rows) == count:
        return value
    if isinstance(value, Basis):
        return value._replace(values=_scattered(value.values, rows, count))
    if isinstance(value, Levels):
        codes = np.full(count, -1)
        codes[rows] = value.codes
        return value._replace(codes=codes)
    scattered = np.full((count, *value.shape[1:]), np.nan)
    scattered[rows] = value
    return scattered


def _tree(text: str) -> ast.expr:
    try:
        return ast.parse(masked(text).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        raise LeanfitError(
            f"Cannot read {text!r}. Put a name that holds spaces or signs in `back quotes`."
        ) from None


def _dotted_name(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute) and (start := _dotted_name(node.value)) is not None:
        return f"{start}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def _column_name(node: ast.expr) -> str | None:
    match node:
        case ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
            return name
    dotted = _dotted_name(node)
    return None if dotted is None else unmasked(dotted, quoted=False)


def function_name(call: ast.Call) -> str:
    name = _dotted_name(call.func) or ast.unparse(call.func)
    return unmasked(name).removeprefix("np.").removeprefix("numpy.")


def _check(node: ast.expr, text: str, columns: list[str], functions: list[str]) -> None:
    """Refuse all that is not listed, and collect the columns and functions used."""
    if (column := _column_name(node)) is not None:
        columns.append(column)
        return
    match node:
        case ast.Constant():
            parts = []
        case ast.List(items) | ast.Tuple(items):
            parts = items
        case ast.UnaryOp(ast.USub() | ast.UAdd(), operand):
            parts = [operand]
        case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
            parts = [left, right]
        case ast.Compare(left, [sign], [right]) if type(sign) in _COMPARISONS:
            parts = [left, right]
        case ast.Call(_, arguments, keywords) if all(k.arg and k.arg[0] != "_" for k in keywords):
            if function_name(node) == "cbind":
                raise LeanfitError("Write successes / trials as the response, with weights=trials.")
            if function_name(node) not in transforms.FUNCTIONS:
                raise unknown("function", function_name(node), transforms.FUNCTIONS)
            functions.append(function_name(node))
            parts = [*arguments, *(keyword.value for keyword in keywords)]
        case _:
            raise LeanfitError(
                f"{unmasked(ast.unparse(node))} is not allowed in {text!r}. A formula may hold "
                "columns, numbers, arithmetic, comparisons and functions such as log, C and bs."
            )
    for part in parts:
        _check(part, text, columns, functions)


class _Interpreter:
    """Evaluates a checked tree on rows that have no missing values."""

    def __init__(self, table: Table, state: State, training: bool) -> None:
        self.table, self.state, self.training = table, state, training
        self.fitted_calls = 0

    def value(self, node: ast.expr) -> Any:
        if (column := _column_name(node)) is not None:
            return self.table.column(column)
        match node:
            case ast.List(items) | ast.Tuple(items):
                return [self.value(item) for item in items]
            case ast.UnaryOp(sign, operand):
                number = self.number(operand)
                return -number if isinstance(sign, ast.USub) else number
            case ast.BinOp(left, sign, right):
                return _ARITHMETIC[type(sign)](self.number(left), self.number(right))
            case ast.Compare(left, [sign], [right]):
                return truth(self.compare(_COMPARISONS[type(sign)], left, right).astype(float))
            case ast.Call():
                return self.call(function_name(node), node)
        return ast.literal_eval(node)

    def number(self, node: ast.expr) -> Any:
        value = self.value(node)
        if isinstance(value, Basis | str | list):
            raise TypeError(f"{unmasked(ast.unparse(node))} is not a number or a single column")
        return as_numbers(value, unmasked(ast.unparse(node), quoted=False))

    def compare(self, holds: Callable[..., Any], left: ast.expr, right: ast.expr) -> Any:
        subject = self.value(left)
        textual = isinstance(subject, Levels) and not subject.boolean
        if textual and holds in (operator.eq, operator.ne) and isinstance(right, ast.Constant):
            label = label_of(right.value)
            if self.training and label not in subject.labels:
                raise unknown("level", label, subject.labels)
            return holds(subject.coded_as((label,), 1), 0)
        return holds(as_numbers(subject, unmasked(ast.unparse(left))), self.number(right))

    def call(self, name: str, node: ast.Call) -> Any:
        keywords = {str(keyword.arg): self.value(keyword.value) for keyword in node.keywords}
        if name in transforms.ELEMENTWISE:
            function: Any = transforms.ELEMENTWISE[name]
            # NumPy would take a further argument as the place to write its result.
            if keywords or len(node.args) != function.nin:
                raise TypeError(f"{name}() takes {function.nin} argument(s), and no keywords")
            return function(*map(self.number, node.args))
        if name in transforms.FITTED:
            values, rest = self.number(node.args[0]), map(self.value, node.args[1:])
            self.fitted_calls += 1
            state = self.state.setdefault(str(self.fitted_calls), {})
            return transforms.fitted(name, state, values, *rest, **keywords)
        arguments = [self.value(argument) for argument in node.args]
        if name in transforms.TREATMENT:
            return transforms.treatment(*arguments, **keywords)
        if name in transforms.FACTOR:
            if self.training:
                transforms.check_reference(*arguments, **keywords)
            return transforms.factor(*arguments, **keywords)
        (only,) = arguments
        return only
