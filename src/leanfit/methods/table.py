"""The one table of methods, which drives the functions, the command and the estimators."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from leanfit.core.errors import unknown
from leanfit.methods.keywords import (
    BestSubsetKeywords,
    ComponentKeywords,
    ElasticNetKeywords,
    MethodKeywords,
    PenaltyKeywords,
    StepwiseKeywords,
    SubsetKeywords,
)

if TYPE_CHECKING:
    from leanfit.core.problem import Problem
    from leanfit.core.task import Task
    from leanfit.methods.solution import Solution


@dataclass(frozen=True)
class Method:
    name: str
    title: str
    purpose: str
    # Named, not imported, so that only the method in use is loaded.
    function: str
    keywords: type[MethodKeywords]
    # Whether each of its models is the ordinary fit of that model's terms.
    unpenalised: bool = False
    # Whether it searches among subsets of the terms.
    searches: bool = False
    takes_sparse: bool = False
    takes_size: bool = True
    presets: Mapping[str, Any] = field(default_factory=dict)

    def run(self, problem: "Problem", keywords: MethodKeywords, task: "Task") -> "Solution":
        return resolve_name(f"leanfit.methods.{self.function}")(problem, keywords, task)

    def under(self, keywords: MethodKeywords) -> "Method":
        """What the method becomes with these keywords."""
        if not keywords.adds_penalty:
            return self
        return replace(self, function="subset.penalised:penalised_subsets", unpenalised=False)

    @property
    def has_components(self) -> bool:
        return self.keywords is ComponentKeywords

    @property
    def single(self) -> bool:
        """Whether it fits one model, so that there is nothing to choose."""
        return self.unpenalised and not self.searches


# The methods that are public functions and commands.
METHODS = {
    method.name: method
    for method in (
        Method(
            "best_subset",
            "Best subset",
            "Find the best model of every size by an exact search, and choose among them.",
            "subset.search:best_subset",
            BestSubsetKeywords,
            unpenalised=True,
            searches=True,
        ),
        Method(
            "stepwise",
            "Stepwise search",
            "Add or drop one term at a time, and choose among the models on the way.",
            "stepwise.search:stepwise",
            StepwiseKeywords,
            unpenalised=True,
            searches=True,
        ),
        Method(
            "all_subsets",
            "All subsets",
            "Fit every subset of the terms, and list them all.",
            "enumeration:all_subsets",
            SubsetKeywords,
            unpenalised=True,
            searches=True,
        ),
        Method(
            "ridge",
            "Ridge",
            "Shrink all coefficients by a squared penalty, and choose its strength.",
            "shrinkage.ridge:ridge",
            PenaltyKeywords,
            takes_sparse=True,
        ),
        Method(
            "lasso",
            "Lasso",
            "Shrink coefficients, some to zero, by an absolute penalty, and choose its strength.",
            "shrinkage.elastic_net:lasso",
            PenaltyKeywords,
            takes_sparse=True,
        ),
        Method(
            "elastic_net",
            "Elastic net",
            "Mix the lasso and ridge penalties, and choose their strength.",
            "shrinkage.elastic_net:elastic_net",
            ElasticNetKeywords,
            takes_sparse=True,
        ),
        Method(
            "pcr",
            "Principal components regression",
            "Regress on the leading principal components, and choose how many.",
            "components.pcr:pcr",
            ComponentKeywords,
        ),
        Method(
            "pls",
            "Partial least squares",
            "Regress on the components that covary most with the response, and choose how many.",
            "components.pls:pls",
            ComponentKeywords,
        ),
        Method(
            "fit",
            "Fitted model",
            "Fit the one model that the formula names.",
            "single:full_model",
            MethodKeywords,
            unpenalised=True,
            takes_size=False,
        ),
    )
}


def _stepwise(direction: str) -> Method:
    return replace(METHODS["stepwise"], name=direction, presets={"direction": direction})


# Beside other methods, a single model ignores the size that they are given.
_BASELINE = replace(METHODS["fit"], takes_size=True)

# The names that `method=` and `methods=` take.
NAMED_METHODS = {
    method.name: method
    for method in (
        replace(_BASELINE, name="null", title="Null model", function="single:null_model"),
        replace(_BASELINE, name="full", title="Full model"),
        METHODS["best_subset"],
        *map(_stepwise, ("forward", "backward", "both")),
        *(METHODS[name] for name in ("ridge", "lasso", "elastic_net", "pcr", "pls")),
    )
}


def method_named(name: str) -> Method:
    known = NAMED_METHODS | METHODS
    if not isinstance(name, str) or name not in known:
        raise unknown("method", name, NAMED_METHODS)
    return known[name]
