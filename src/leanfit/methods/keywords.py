"""Each method's own keywords."""

from dataclasses import dataclass
from typing import Any

from leanfit.core.keywords import Keywords, keyword


@dataclass(frozen=True, eq=False, kw_only=True)
class SubsetKeywords(Keywords):
    max_size: int | None = keyword(
        None, int, "The most coefficients in a model, the intercept aside.", least=0
    )
    hierarchy: bool = keyword(
        True, bool, "Admit an interaction only together with its lower-order terms."
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class BestSubsetKeywords(SubsetKeywords):
    prove: str = keyword(
        "auto",
        str,
        "Prove the best model of 'all' sizes, only the 'winner', or 'none'. "
        "'auto' proves the winner, then the sizes that are cheap.",
        choices=("auto", "all", "winner", "none"),
    )
    time_limit: float | None = keyword(
        60.0,
        float,
        "Seconds after which the search returns the best that it has.",
        least=0,
        optional=True,
    )
    top: int = keyword(
        1, int, "Also find this many best models, with their weights.", least=1, most=10_000
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class StepwiseKeywords(SubsetKeywords):
    direction: str = keyword(
        "forward", str, "Which moves to make.", choices=("forward", "backward", "both")
    )
    stop: bool = keyword(False, bool, "Halt when no move improves the criterion.")
    start: tuple[str, ...] | None = keyword(None, tuple, "The terms of the first model.")
    enter: float = keyword(
        0.05, float, "With by='pvalue', a term enters below this p-value.", least=0, most=1
    )
    remove: float = keyword(
        0.10, float, "With by='pvalue', a term leaves above this p-value.", least=0, most=1
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class PenaltyKeywords(Keywords):
    penalty: Any = keyword(
        None, object, "A penalty, or several. By default a grid of 100 that suits the data."
    )
    standardize: bool = keyword(True, bool, "Penalise columns scaled to unit standard deviation.")
    penalty_factor: Any = keyword(
        None, object, "Multipliers of the penalty: one for each term, or some by the term's name."
    )
    grouped: bool | None = keyword(
        None, bool, "Penalise a term's columns as one group. On by default, except for ridge."
    )
    relax: bool = keyword(False, bool, "Blend in unpenalised refits, and choose the blend too.")
    tol: float = keyword(
        1e-7, float, "The largest duality gap, relative to the null model's objective.", least=0
    )
    # Internal: how often the default grid has been extended at its small end.
    extensions: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class ElasticNetKeywords(PenaltyKeywords):
    l1_ratio: float = keyword(
        0.5, float, "The lasso's share of the penalty; the rest is ridge.", least=0, most=1
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class ComponentKeywords(Keywords):
    max_size: int | None = keyword(None, int, "The most components in a model.", least=0)
    standardize: bool = keyword(True, bool, "Scale columns to unit standard deviation first.")
