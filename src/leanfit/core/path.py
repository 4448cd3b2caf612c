"""What a method returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.block import Block
from leanfit.core.keywords import Keywords
from leanfit.core.terms import Terms


class Step(NamedTuple):
    """One move of a stepwise search, and the model that it led to."""

    action: str  # "add" or "drop"
    term: int
    size: int
    deviance: float
    statistic: float = np.nan  # of the test, when p-values steer the search
    p_value: float = np.nan


class Proof(NamedTuple):
    """No model of size `sizes[k]` has a deviance below `bound[k]`. Every size is listed."""

    sizes: Ints
    bound: Floats


class Components(NamedTuple):
    """The components of PCR or PLS, one to a column. Scores are `(x - center) @ rotation`."""

    center: Floats
    rotation: Floats
    loadings: Floats  # of the standardised columns
    vip: Floats | None = None  # column k - 1 holds the importances with k components


@dataclass(frozen=True, eq=False)
class Path:
    """Fitted models, one to a row, simplest first.

    Coefficients are in the data's own units, and are held only for `columns`, the ascending
    columns of the design that some row uses.
    """

    columns: Ints
    coef: Floats
    intercept: Floats
    deviance: Floats
    size: Ints
    # Effective degrees of freedom, the intercept aside, where they are not `size`.
    df: Floats | None = None
    # Rows by terms. None where a row's terms are those with a coefficient other than zero.
    members: Bools | None = None
    # Further columns of the path's table, such as penalty, proven and x_variance.
    details: Mapping[str, Any] = field(default_factory=dict)
    # Sentences for the summary.
    notes: tuple[str, ...] = ()

    # A fold's rows are matched to these by size if True, and else by position.
    matched_by_size: bool = True
    # The keywords that make a fold's path comparable with this one, if they are not the call's.
    fold_keywords: Keywords | None = None
    # If set, and `at_edge` marks the chosen row, the method is run again with these keywords.
    extended_keywords: Keywords | None = None
    at_edge: Bools | None = None

    # PRESS of each row, where that is not the least-squares formula on the row's terms.
    press: Callable[[], Floats] | None = None
    # The row that the search itself ended on, where its own rule chooses.
    final_row: int | None = None
    steps: tuple[Step, ...] | None = None
    proof: Proof | None = None
    # The `top` best models by the criterion, best first.
    best_models: "Path | None" = None
    components: Components | None = None

    def __len__(self) -> int:
        return len(self.size)

    def take(self, rows: list[int]) -> "Path":
        """The models of these rows, without what describes the path as a whole."""
        df = None if self.df is None else self.df[rows]
        members = None if self.members is None else self.members[rows]
        coef, intercept, deviance = self.coef[rows], self.intercept[rows], self.deviance[rows]
        return Path(self.columns, coef, intercept, deviance, self.size[rows], df, members)

    def term_members(self, terms: Terms) -> Bools:
        if self.members is not None:
            return self.members
        members = np.tile(terms.kept, (len(self), 1))
        rows, columns = np.nonzero(self.coef)
        members[rows, terms.owner[self.columns[columns]]] = True
        return members

    def row_members(self, row: int, terms: Terms) -> Bools:
        return self.take([row]).term_members(terms)[0]

    def row_coef(self, row: int, width: int) -> Floats:
        """One row's coefficients for all `width` columns of the design."""
        coef = np.zeros(width)
        coef[self.columns] = self.coef[row]
        return coef


def linear_predictors(block: Block, intercept: Floats, coef: Floats) -> Floats:
    """Models by rows of the block, offset included. `coef` has one column for each of `x`."""
    eta = (block.x @ coef.T).T if block.sparse else coef @ block.x.T
    eta += intercept[:, None]
    if block.offset is not None:
        eta += block.offset
    return eta
