"""The coordinates in which a penalty applies, and its weight on each of them."""

from dataclasses import dataclass

import numpy as np

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.errors import LeanfitError
from leanfit.core.lazy import lazy
from leanfit.core.problem import Problem
from leanfit.core.terms import Terms
from leanfit.methods.keywords import PenaltyKeywords
from leanfit.methods.shrinkage.grid import nonnegative
from leanfit.methods.shrinkage.spread import column_spread, second_moments

# An eigenvalue of a term's correlation matrix below this is rounding, not a direction.
_NO_DIRECTION = 1e-12


@dataclass(frozen=True, eq=False)
class Scaling:
    """The scaled design is `(x - mean) @ T`, for a block-diagonal T. Arrays are over columns.

    T is square: a constant column, or a group's redundant one, becomes a column of zeros.
    """

    mean: Floats  # zero without an intercept
    multiplier: Floats  # the diagonal of T, outside `rotations`
    rotations: dict[int, Floats]  # the blocks of T, by their first column
    mean_square: Floats  # of each scaled column
    factor: Floats  # multiplies the penalty

    def scaled(self, matrix: Floats, out: Floats | None = None) -> Floats:
        """`matrix @ T`: rows of the design, or gradients, when scaled. `out` may be `matrix`."""
        blocks = {
            first: matrix[..., first : first + len(rotation)] @ rotation
            for first, rotation in self.rotations.items()
        }
        result = np.multiply(matrix, self.multiplier, out=out)
        for first, block in blocks.items():
            result[..., first : first + block.shape[-1]] = block
        return result

    def scaled_gram(self, gram: Floats, out: Floats | None = None) -> Floats:
        """`T' @ gram @ T`, as a new array unless `out` is given."""
        result = self.scaled(gram, out)
        return self.scaled(result.T, result.T).T

    def unscaled(self, coef: Floats) -> Floats:
        """`coef @ T'`: coefficients of the scaled columns, in the data's own units."""
        result = coef * self.multiplier
        for first, rotation in self.rotations.items():
            span = slice(first, first + len(rotation))
            result[..., span] = coef[..., span] @ rotation.T
        return result

    @lazy
    def penalised(self) -> Bools:
        return (self.factor > 0) & (self.mean_square > 0)

    @lazy
    def free(self) -> Bools:
        return (self.factor == 0) & (self.mean_square > 0)

    @lazy
    def curvatures(self) -> Floats:
        """What `ridge_span` takes, for least squares."""
        return self.mean_square[self.penalised] / self.factor[self.penalised]

    @lazy
    def starts(self) -> Ints:
        """Group g is the columns `starts[g]:starts[g + 1]`. An ungrouped column is a group."""
        opens = np.ones(len(self.mean) + 1, dtype=bool)
        for first, rotation in self.rotations.items():
            opens[first + 1 : first + len(rotation)] = False
        return np.flatnonzero(opens)

    def on(self, columns: Ints) -> "Scaling":
        """The scaling of these ascending columns, which must be whole groups."""
        rotations = {
            int(place): self.rotations[first]
            for first, place in zip(
                self.rotations, np.searchsorted(columns, list(self.rotations)), strict=True
            )
            if place < len(columns) and columns[place] == first
        }
        return Scaling(
            self.mean[columns],
            self.multiplier[columns],
            rotations,
            self.mean_square[columns],
            self.factor[columns],
        )


def scaling_of(problem: Problem, keywords: PenaltyKeywords, grouped: bool) -> Scaling:
    """`grouped` is the method's default, which the keyword overrides."""
    terms = problem.terms
    factor = _term_factors(terms, keywords)
    mean, variance = column_spread(problem)
    mean_square = variance if problem.intercept else variance + mean**2
    multiplier = (mean_square > 0).astype(float)
    if keywords.standardize:
        # Without an intercept a constant column is of use, and has no deviation to scale by.
        multiplier /= np.sqrt(np.where(variance > 0, variance, mean_square + (mean_square == 0)))
    mean_square = mean_square * multiplier**2
    rotations = {}
    if grouped if keywords.grouped is None else keywords.grouped:
        for term in np.flatnonzero((terms.widths > 1) & (factor > 0)):
            columns = np.arange(terms.starts[term], terms.starts[term + 1])
            rotation = _orthonormaliser(second_moments(problem, columns))
            rotations[int(columns[0])] = rotation
            mean_square[columns] = rotation.any(axis=0)
    return Scaling(
        mean * problem.intercept, multiplier, rotations, mean_square, factor[terms.owner]
    )


def _orthonormaliser(moments: Floats) -> Floats:
    """R such that R' moments R is the identity, but for a zero at each redundant direction."""
    deviations = np.sqrt(np.maximum(moments.diagonal(), 0))
    inverse = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 0)
    values, vectors = np.linalg.eigh(moments * inverse * inverse[:, None])
    lengths = np.sqrt(np.where(values > _NO_DIRECTION, values, np.inf))
    return inverse[:, None] * vectors / lengths


def _term_factors(terms: Terms, keywords: PenaltyKeywords) -> Floats:
    given, factor = keywords.penalty_factor, np.ones(len(terms))
    if hasattr(given, "keys") and not _is_numbered_series(given):
        for name, value in given.items():
            numbers = nonnegative(value, f"penalty_factor of {str(name)!r}")
            if len(numbers) > 1:
                raise LeanfitError(f"penalty_factor takes one number for the term {str(name)!r}.")
            factor[terms.position(str(name), "penalty_factor")] = numbers[0]
    elif given is not None:
        factor = nonnegative(given, "penalty_factor")
        if len(factor) != len(terms):
            raise LeanfitError(
                f"penalty_factor has {len(factor):,} values for {len(terms):,} terms. Give one "
                "for each term in use, or a mapping from the names of some terms to their factors."
            )
    return np.where(terms.kept, 0.0, factor)


def _is_numbered_series(given: object) -> bool:
    index = getattr(given, "index", None)
    return index is not None and index.dtype.kind == "i"
