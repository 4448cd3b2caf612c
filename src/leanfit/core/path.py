"""A sequence of fitted models."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.block import Block
from leanfit.core.terms import Terms


@dataclass(frozen=True, eq=False)
class Path:
    """Fitted models, one to a row, simplest first.

    Coefficients are in the data's own units, and are held only for `columns`, the ascending
    columns of the design that some row uses. With several classes, `intercept` has a further axis
    over them or their thresholds, and so has `coef` if each class has its own.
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

    @staticmethod
    def joined(paths: Sequence["Path"]) -> "Path":
        """The rows of these paths in turn, on the union of their columns."""
        columns = np.unique(np.concatenate([path.columns for path in paths]))
        rest = {
            name: np.concatenate([getattr(path, name) for path in paths])
            for name in ("intercept", "deviance", "size", "df", "members")
            if getattr(paths[0], name) is not None
        }
        return Path(columns, np.concatenate([path.coef_on(columns) for path in paths]), **rest)

    def __len__(self) -> int:
        return len(self.size)

    def take(self, rows: list[int]) -> "Path":
        """The models of these rows."""
        df = None if self.df is None else self.df[rows]
        members = None if self.members is None else self.members[rows]
        coef, intercept, deviance = self.coef[rows], self.intercept[rows], self.deviance[rows]
        return Path(self.columns, coef, intercept, deviance, self.size[rows], df, members)

    def term_members(self, terms: Terms) -> Bools:
        if self.members is not None:
            return self.members
        members = np.tile(terms.kept, (len(self), 1))
        rows, columns = np.nonzero(self.coef)[:2]
        members[rows, terms.owner[self.columns[columns]]] = True
        return members

    def row_members(self, row: int, terms: Terms) -> Bools:
        return self.take([row]).term_members(terms)[0]

    def coef_on(self, columns: Ints) -> Floats:
        """The coefficients for these ascending columns, which include the path's own."""
        coef = np.zeros((len(self), len(columns), *self.coef.shape[2:]))
        coef[:, np.searchsorted(columns, self.columns)] = self.coef
        return coef

    def row_coef(self, row: int, width: int) -> Floats:
        """One row's coefficients for all `width` columns of the design."""
        coef = np.zeros((width, *self.coef.shape[2:]))
        coef[self.columns] = self.coef[row]
        return coef


def linear_predictors(block: Block, intercept: Floats, coef: Floats) -> Floats:
    """Models by rows of the block, offset included. `coef` has one column for each of `x`."""
    if intercept.ndim > 1:
        return _by_class(block, intercept, coef)
    eta = (block.x @ coef.T).T if block.sparse else coef @ block.x.T
    eta += intercept[:, None]
    if block.offset is not None:
        eta += block.offset
    return eta


def _by_class(block: Block, intercept: Floats, coef: Floats) -> Floats:
    """The same with a last axis over the classes."""
    slopes = coef[:, None] if coef.ndim == 2 else coef.mT
    count = len(slopes) * slopes.shape[1]
    eta = linear_predictors(block, np.zeros(count), slopes.reshape(count, coef.shape[1]))
    return (eta.reshape(*slopes.shape[:2], -1) + intercept[:, :, None]).mT
