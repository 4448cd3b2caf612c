"""From a prediction of log(y) or sqrt(y) to the expected y, by smearing (Duan 1983).

Undoing the transform gives about the median. The mean is the average, over the training
residuals, of the prediction plus a residual with the transform undone. One number holds that.
"""

import ast
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leanfit.core.arrays import Floats
from leanfit.core.errors import LeanfitError
from leanfit.core.links import Log
from leanfit.design.expression import function_name
from leanfit.design.response import Response

_LOG_OF_BASE = {"log": 1.0, "log1p": 1.0, "log2": np.log(2), "log10": np.log(10)}


class Retransformation(NamedTuple):
    """The response is `function(y + shift)`."""

    function: str
    shift: float

    def smear(self, residuals: Floats) -> Floats:
        """The weighted mean of this is the model's smearing."""
        if self.function == "sqrt":
            return residuals**2
        return Log().inverse(_LOG_OF_BASE[self.function] * residuals)

    def undone(self, values: Floats, smearing: float | None = None) -> Floats:
        """With `smearing` for a mean, and without for a quantile."""
        if self.function == "sqrt":
            return np.maximum(values, 0) ** 2 + (smearing or 0.0) - self.shift
        return self.smear(values) * (smearing or 1.0) - self.shift


def undoing(
    response: Response, smearing: float | None, wanted: bool
) -> Callable[[Floats, bool], Floats]:
    """A function of values on the response's scale, and of whether they are means."""
    if not wanted or response.expression.source is None:
        return lambda values, mean: values
    if (transform := retransformation(response)) is None:
        raise LeanfitError(
            f"original_scale cannot undo {response.name}. It is for least squares on log, log2, "
            "log10, log1p or sqrt of a column, to which a number may be added."
        )
    if smearing is None:
        raise LeanfitError(
            "This model lacks the smearing that original_scale needs. Use the result's own "
            "predict, or save it again."
        )
    return lambda values, mean: transform.undone(values, smearing if mean else None)


def retransformation(response: Response) -> Retransformation | None:
    """None unless least squares fits a logarithm or a root, of columns plus perhaps a number."""
    if response.expression.source is None or not response.family.quadratic:
        return None
    if not isinstance(call := response.expression.tree, ast.Call):
        return None
    if (function := function_name(call)) not in (*_LOG_OF_BASE, "sqrt"):
        return None
    inner, shift = call.args[0], float(function == "log1p")
    match inner:
        case ast.BinOp(rest, ast.Add(), ast.Constant(int(number) | float(number))) | ast.BinOp(
            ast.Constant(int(number) | float(number)), ast.Add(), rest
        ):
            inner, shift = rest, shift + number
    transformed = any(
        isinstance(node, ast.Call) and ast.unparse(node.func) != "Q" for node in ast.walk(inner)
    ) or any(isinstance(getattr(node, "value", None), int | float) for node in ast.walk(inner))
    return None if transformed else Retransformation(function, shift)
