"""The public function of each method."""

from typing import Any, Protocol

from leanfit.calls import call, takes
from leanfit.methods.table import METHODS, Method
from leanfit.selection.keywords import ChoiceKeywords
from leanfit.selection.result import Selection
from leanfit.selection.study import Study

_INPUT = """
Takes `(formula, data)` or `(X, y)`. `data` and `X` are tables or arrays, and `data` may be a file's
path. Returns a Selection."""


class MethodFunction(Protocol):
    def __call__(self, formula: Any, data: Any, **keywords: Any) -> Selection: ...


def select(method: Method, formula: Any, data: Any, keywords: dict[str, Any]) -> Selection:
    given = {**method.presets, **keywords}
    with call(method.name, formula, data, given, ChoiceKeywords, method.keywords) as (
        dataset,
        (choice, own),
    ):
        return Selection.of(Study(dataset, choice), method, own)


def _function_of(name: str) -> MethodFunction:
    method = METHODS[name]

    def function(formula: Any, data: Any, **keywords: Any) -> Selection:
        return select(method, formula, data, keywords)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{method.purpose}\n{_INPUT}"
    return takes(method.keywords, ChoiceKeywords)(function)


fit = _function_of("fit")
best_subset = _function_of("best_subset")
stepwise = _function_of("stepwise")
all_subsets = _function_of("all_subsets")
ridge = _function_of("ridge")
lasso = _function_of("lasso")
elastic_net = _function_of("elastic_net")
pcr = _function_of("pcr")
pls = _function_of("pls")
