"""Each method's own keywords."""

from dataclasses import dataclass, replace
from math import inf
from numbers import Real
from typing import Any, Self

from leanfit.core.errors import LeanfitError
from leanfit.core.keywords import Keywords, keyword
from leanfit.core.task import HELD_OUT
from leanfit.methods.rule_keywords import RuleKeywords


@dataclass(frozen=True, eq=False, kw_only=True)
class MethodKeywords(Keywords):
    """With what the caller may ask of any method's keywords before it runs."""

    # Internal: the size past which the default asks for twice the evidence.
    trusted_size: int | None = None

    @property
    def size_limit(self) -> int | None:
        return None

    @property
    def rules(self) -> dict[str, Any]:
        """The rules on terms and signs that were given, by keyword."""
        return {}

    @property
    def needs_criterion(self) -> bool:
        return False

    @property
    def adds_penalty(self) -> bool:
        """Whether they make a search of subsets shrink its coefficients."""
        return False

    @property
    def needs_folds(self) -> bool:
        """Whether cross-validation is to choose, unless the user says otherwise."""
        return False

    def limited_to(self, size: int | None, trusted_size: int | None = None) -> Self:
        """With these limits on the size, unless the user set one."""
        return self

    def reaching(self, size: int) -> Self:
        """For a path that is wanted up to this size."""
        return self.limited_to(size)

    @property
    def seconds_allowed(self) -> float | None:
        return None

    def sharing_time(self, runs: int) -> Self:
        """For one of several runs, since a time limit holds for the whole call."""
        return self

    def check_chooser(self, by: str, method: str) -> None:
        if by == "pvalue":
            raise LeanfitError(f"by='pvalue' is for stepwise, not for {method}.")


@dataclass(frozen=True, eq=False, kw_only=True)
class SubsetKeywords(RuleKeywords, MethodKeywords):
    max_size: int | None = keyword(
        None, int, "The most coefficients in a model, the intercept aside.", least=0
    )
    hierarchy: bool = keyword(
        True, bool, "Admit an interaction only together with its lower-order terms."
    )
    # Internal: the default's limit on the size, which unlike `max_size` yields to kept terms.
    default_size: int | None = None

    @property
    def size_limit(self) -> int | None:
        return self.default_size if self.max_size is None else self.max_size

    def limited_to(self, size: int | None, trusted_size: int | None = None) -> Self:
        if self.max_size is not None:
            return self
        return replace(self, default_size=size, trusted_size=trusted_size)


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
    # How many resamples or outer folds share the effort of prove="auto".
    repeats: int = 1
    penalty: Any = keyword(
        0,
        object,
        "A ridge penalty, under which subsets are ranked and fitted. With several, or with 'cv', "
        "cross-validation chooses the penalty and the size together.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.penalty, str) and self.penalty == "cv"):
            object.__setattr__(self, "penalty", _penalties(self.penalty))
        if self.needs_criterion and self.needs_folds:
            raise LeanfitError("top ranks models at one penalty. Give penalty as a single number.")

    @property
    def adds_penalty(self) -> bool:
        return self.penalty != (0.0,)

    @property
    def needs_folds(self) -> bool:
        return self.penalty == "cv" or len(self.penalty) > 1

    @property
    def needs_criterion(self) -> bool:
        return self.top > 1

    @property
    def seconds_allowed(self) -> float | None:
        return self.time_limit

    def sharing_time(self, runs: int) -> Self:
        limit = None if self.time_limit is None else self.time_limit / runs
        return replace(self, time_limit=limit, repeats=self.repeats * runs)

    def check_chooser(self, by: str, method: str) -> None:
        if self.needs_criterion and by in (*HELD_OUT, "pvalue"):
            raise LeanfitError(f"top ranks models by a criterion such as 'bic', not by={by!r}.")
        super().check_chooser(by, method)


def _penalties(given: Any) -> tuple[float, ...]:
    """The distinct ones, largest first."""
    try:
        values = list(given)
    except TypeError:
        values = [0 if given is None else given]
    numbers = all(isinstance(value, Real) and not isinstance(value, bool) for value in values)
    if not (values and numbers and all(0 <= value < inf for value in values)):
        raise LeanfitError(f"penalty must be 'cv', or finite numbers from 0 up, not {given!r}.")
    return tuple(sorted(set(map(float, values)), reverse=True))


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

    def limited_to(self, size: int | None, trusted_size: int | None = None) -> Self:
        """Backward search passes every size anyway, and so shows them all."""
        return super().limited_to(None if self.direction == "backward" else size, trusted_size)

    def check_chooser(self, by: str, method: str) -> None:
        """P-values can steer it too."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PenaltyKeywords(MethodKeywords):
    penalty: Any = keyword(
        None, object, "A penalty, or several. By default a grid of 100 that suits the data."
    )
    standardize: bool = keyword(True, bool, "Penalise columns scaled to unit standard deviation.")
    penalty_factor: Any = keyword(
        None, object, "Multipliers of the penalty: one for each term, or some by the term's name."
    )
    signs: Any = keyword(
        None, object, "'+' or '-' by the term's name, or for all: a bound at zero on coefficients."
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
    # Internal: folds need no degrees of freedom, exact deviances or notes.
    described: bool = True

    @property
    def rules(self) -> dict[str, Any]:
        return RuleKeywords(signs=self.signs).rules


@dataclass(frozen=True, eq=False, kw_only=True)
class ElasticNetKeywords(PenaltyKeywords):
    l1_ratio: float = keyword(
        0.5, float, "The lasso's share of the penalty; the rest is ridge.", least=0, most=1
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class ComponentKeywords(MethodKeywords):
    max_size: int | None = keyword(None, int, "The most components in a model.", least=0)
    standardize: bool = keyword(True, bool, "Scale columns to unit standard deviation first.")
    # Internal: folds need no loadings or importances.
    described: bool = True

    def reaching(self, size: int) -> Self:
        return self if self.max_size is not None else replace(self, max_size=size)
