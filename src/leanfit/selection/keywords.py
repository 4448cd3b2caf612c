"""The keywords that say how a model is chosen, and how the work is run."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from leanfit.core.errors import LeanfitError
from leanfit.core.keywords import Keywords, keyword
from leanfit.core.task import HELD_OUT

DEFAULT_FOLDS = 10
ERRORS = ("classical", "robust")
CHOOSERS = (
    *("bic", "aic", "aicc", "ebic", "adj_r2", "cp", "mallows_cp", "aic_scaled", "bic_scaled"),
    *("qbic", "qaic", "qebic", *HELD_OUT, "pvalue"),
)


@dataclass(frozen=True, eq=False, kw_only=True)
class RunKeywords(Keywords):
    seed: int = keyword(0, int, "Fixes the folds and every other random draw.", least=0)
    n_jobs: int | None = keyword(None, int, "How many threads to use. By default, all cores.")
    progress: bool | None = keyword(
        None, bool, "Show a progress bar. By default on a terminal or in a notebook, after 2 s."
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoreKeywords(RunKeywords):
    cv: Any = keyword(
        None,
        object,
        f"The folds: a number of them ({DEFAULT_FOLDS} by default), 'loo', a share to hold out "
        "once, or fold labels or their column. Giving it adds cross-validation whatever chooses.",
    )
    sigma2: float | None = keyword(
        None, float, "The error variance for Cp. By default the full model's.", least=1e-300
    )
    dispersion: float | None = keyword(
        None,
        float,
        "The response's variance over its family's. By default the full model's estimate for "
        "gamma, tweedie and evidently overdispersed counts or proportions, and else 1.",
        least=1e-300,
    )
    theta: float | None = keyword(
        None, float, "The negative binomial's shape. By default the full model's.", least=1e-300
    )
    power: float | None = keyword(
        None, float, "The Tweedie variance's power of the mean, between 1 and 2. By default 1.5."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.power is not None and not 1 < self.power < 2:
            raise LeanfitError(
                f"power must lie between 1 and 2, not {self.power:g}. At the ends, use "
                "family='poisson' or family='gamma'."
            )
        if isinstance(self.cv, Iterator):  # it can be read only once, and cannot be pickled
            object.__setattr__(self, "cv", list(self.cv))


@dataclass(frozen=True, eq=False, kw_only=True)
class ChoiceKeywords(ScoreKeywords):
    by: str | None = keyword(
        None,
        str,
        "What chooses the model. For subset methods by default bic, or what the data call for: "
        "ebic among many columns, qbic under overdispersion, cv with groups. For the others, cv. "
        "For classes, auc and error_rate are cross-validated too.",
        choices=CHOOSERS,
    )
    size: int | None = keyword(
        None,
        int,
        "Choose the model with this many coefficients or components, the intercept aside. "
        "On a penalty path, the last with at most this many.",
        least=0,
    )
    rule: str = keyword(
        "min",
        str,
        "In folds, '1se' takes the simplest model within one standard error of the best.",
        choices=("min", "1se"),
    )
    errors: str | None = keyword(
        None,
        str,
        "The standard errors. Robust ones allow unequal variances, and are clustered by groups. "
        "They are the default with groups, and in infer.",
        choices=ERRORS,
    )
    executor: Any = keyword(
        None, object, "A concurrent.futures.Executor over which to spread long work."
    )
