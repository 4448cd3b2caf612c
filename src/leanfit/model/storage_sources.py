"""Columns and expressions in a model file, with what their transforms learnt in training.

formulaic keeps that state in shapes of its own. It is translated in both directions here, so that
the file format does not change when formulaic does.
"""

import ast
import sys
from collections.abc import Iterator, Sized
from dataclasses import replace
from typing import Annotated, Any, Self, get_args

import numpy as np
from msgspec import Meta, Struct

from leanfit.core.errors import LeanfitError
from leanfit.design.expression import Expression, State, function_name
from leanfit.design.transforms import FITTED

Number = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
Numbers = tuple[Number, ...]


def require(condition: object, fault: str) -> None:
    """Within a record's `__post_init__`, msgspec adds the record's place to the message."""
    if not condition:
        raise LeanfitError(fault)


def require_distinct(values: Any, name: str) -> None:
    require(len(set(values)) == len(values), f"`{name}` holds a value twice")


def require_count(values: Sized, count: int, name: str) -> None:
    require(len(values) == count, f"`{name}` has {len(values):,} values where {count:,} are needed")


class Scale(Struct, tag_field="function", tag=str.lower):
    center: Number
    scale: Number

    @classmethod
    def of(cls, state: dict[str, Any]) -> Self:
        center, scale = state["center"], state["scale"]
        return cls(0.0 if center is None else float(center), 1.0 if scale is None else float(scale))

    def state(self) -> dict[str, Any]:
        return {"center": self.center, "scale": self.scale}


class Center(Scale): ...


class Standardize(Scale): ...


class Poly(Struct, tag_field="function", tag="poly"):
    alpha: Numbers
    squared_norms: Numbers

    def __post_init__(self) -> None:
        require_count(self.squared_norms, len(self.alpha) + bool(self.alpha), "squared_norms")

    @classmethod
    def of(cls, state: dict[str, Any]) -> Self:
        by_degree = state.get("alpha", {}), state.get("norms2", {})
        return cls(*(tuple(float(values[k]) for k in sorted(values)) for values in by_degree))

    def state(self) -> dict[str, Any]:
        return {"alpha": dict(enumerate(self.alpha)), "norms2": dict(enumerate(self.squared_norms))}


class Spline(Struct, tag_field="function"):
    knots: Annotated[list[Number], Meta(min_length=2)]
    bounds: tuple[Number, Number]

    @classmethod
    def of(cls, state: dict[str, Any], *further: Any) -> Self:
        bounds = float(state["lower_bound"]), float(state["upper_bound"])
        return cls(list(map(float, state["knots"])), bounds, *further)

    def state(self) -> dict[str, Any]:
        return {"knots": self.knots, "lower_bound": self.bounds[0], "upper_bound": self.bounds[1]}


class BSpline(Spline, tag="bs"):
    edges: tuple[Number, Number] | None

    @classmethod
    def of(cls, state: dict[str, Any], *further: Any) -> Self:
        return super().of(state, state.get("edges"))

    def state(self) -> dict[str, Any]:
        return super().state() | {"edges": self.edges}


class QuantileSpline(Struct, tag_field="function", tag="ns"):
    knots: Annotated[list[Number], Meta(min_length=2)]

    @classmethod
    def of(cls, state: dict[str, Any]) -> Self:
        return cls(state["knots"])

    def state(self) -> dict[str, Any]:
        return {"knots": self.knots}


class NaturalSpline(Spline, tag="cr"):
    constraints: list[Numbers]

    def __post_init__(self) -> None:
        for row in self.constraints:
            require_count(row, len(self.knots) - isinstance(self, CyclicSpline), "constraints")

    @classmethod
    def of(cls, state: dict[str, Any], *further: Any) -> Self:
        rows = state["constraints"]
        return super().of(state, [] if rows is None else np.asarray(rows, dtype=float).tolist())

    def state(self) -> dict[str, Any]:
        rows = np.array(self.constraints) if self.constraints else None
        return super().state() | {"constraints": rows}


class CubicSpline(NaturalSpline, tag="cs"): ...


class CyclicSpline(NaturalSpline, tag="cc"): ...


Transform = (
    Center
    | Scale
    | Standardize
    | Poly
    | BSpline
    | QuantileSpline
    | NaturalSpline
    | CubicSpline
    | CyclicSpline
)
_TRANSFORMS = {record.__struct_config__.tag: record for record in get_args(Transform)}


class SourceRecord(Struct, kw_only=True, omit_defaults=True):
    """Either a `column`, or an `expression` with its `name`."""

    column: str | None = None
    name: str | None = None
    expression: str | None = None
    transforms: list[Transform] = []

    def __post_init__(self) -> None:
        self.restored()

    @classmethod
    def of(cls, expression: Expression, state: State, **further: Any) -> Self:
        if expression.source is None:
            return cls(column=expression.name, **further)
        try:
            learnt = [_TRANSFORMS[name].of(state[key]) for key, name in _calls(expression).items()]
        except (TypeError, KeyError):
            raise LeanfitError(
                f"Cannot save {expression.name}: a transform's settings must be numbers, "
                "not columns."
            ) from None
        return cls(name=expression.name, expression=expression.source, transforms=learnt, **further)

    def restored(self) -> tuple[Expression, State]:
        if self.column is not None:
            return Expression.of_column(self.column), {}
        if self.name is None or self.expression is None:
            raise LeanfitError("Expected `column`, or `name` and `expression`")
        expression = replace(Expression.parse(self.expression), name=self.name)
        require(expression.source, "`expression` is only a column")
        # A transform without its state would learn it afresh from the new rows.
        calls = _calls(expression)
        require(
            list(map(type, self.transforms)) == [_TRANSFORMS[name] for name in calls.values()],
            f"`transforms` must hold the state of {', '.join(calls.values()) or 'no function'}",
        )
        states = (transform.state() for transform in self.transforms)
        return expression, dict(zip(calls, states, strict=True))


def _calls(expression: Expression) -> dict[str, str]:
    """The functions that learn, by their keys in the expression's state."""
    return {str(place): name for place, name in enumerate(_learning_calls(expression.tree), 1)}


def _learning_calls(node: ast.AST) -> Iterator[str]:
    for child in ast.iter_child_nodes(node):
        yield from _learning_calls(child)
    if isinstance(node, ast.Call) and (name := function_name(node)) in FITTED:
        yield name
