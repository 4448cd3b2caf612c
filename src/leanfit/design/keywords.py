"""The keywords that say what the data mean."""

from dataclasses import dataclass
from typing import Any

from leanfit.core.keywords import Keywords, keyword


@dataclass(frozen=True, eq=False, kw_only=True)
class DataKeywords(Keywords):
    family: str | None = keyword(
        None,
        str,
        "The response's distribution: gaussian, binomial, poisson, negative_binomial, gamma, "
        "tweedie, multinomial, ordinal or cox. By default it follows the kind of response.",
    )
    event: Any = keyword(
        None, object, "The level that binomial or cox models. By default the later one."
    )
    missing: str = keyword(
        "auto",
        str,
        "'drop' incomplete rows, or 'fill' them in. 'auto' drops up to a third of the rows.",
        choices=("auto", "drop", "fill"),
    )
    exclude: tuple[str, ...] = keyword((), tuple, "Columns or terms that no model may use.")
    keep: tuple[str, ...] = keyword((), tuple, "Terms that are in every model, unpenalised.")
    categorical: tuple[str, ...] = keyword((), tuple, "Columns to treat as factors.")
    weights: Any = keyword(None, object, "Prior weights of the rows; for binomial, the trials.")
    rescale_weights: bool = keyword(
        True,
        bool,
        "Keep weights on classes or survival times that cannot be counts from adding evidence.",
    )
    offset: Any = keyword(None, object, "A known part of the linear predictor.")
    groups: Any = keyword(None, object, "Labels of rows that must stay in one fold.")
    intercept: bool = keyword(True, bool, "Fit an intercept.")
    # Internal: the column that `cv` names, which `.` passes over.
    fold_column: str | None = None
