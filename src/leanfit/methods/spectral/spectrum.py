"""The singular value decomposition of a reduced design, by the fastest route that is accurate."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from leanfit.core.arrays import Floats
from leanfit.core.interruptible import interruptible
from leanfit.core.runtime import product, slices
from leanfit.core.tolerances import DEPENDENT, SAFE_CONDITION, SQUARES_ROUNDING, SUM_ROUNDING
from leanfit.fitting.least_squares import column_rank
from leanfit.methods.spectral.reduced import Reduced

# Where column norms differ by more than this, an ordinary SVD may lose the small columns.
_GRADED = 1e4


class Spectrum(NamedTuple):
    """Z = U diag(values) V', largest values first, less the directions that are only rounding."""

    values: Floats
    effects: Floats  # U' target
    residual: float  # the target's sum of squares outside U
    total: float  # Z's sum of squares
    # From rows of coefficients for V's columns to fresh rows for Z's.
    expand: Callable[[Floats], Floats]
    left: Floats | None = None  # U, where it was formed


def spectrum_of(design: Reduced, most: int | None = None) -> Spectrum:
    """The decomposition, or its first `most` directions."""
    count = design.most_rank if most is None else min(most, design.most_rank)
    quick = _from_rows if design.problem.wide else _from_columns
    return (quick(design, count) if count else None) or _from_factor(design, count)


def lightened(design: Reduced, spectrum: Spectrum) -> Spectrum:
    """Without a V that is as large as the data. It is then made from U, with fewer digits."""
    if spectrum.left is None or not design.has_own_rows:
        return spectrum
    return spectrum._replace(expand=partial(_by_rows, design, spectrum.left / spectrum.values))


def is_safe(square: float, whole: float) -> bool:
    """Whether a sum of squares that came from a Gram matrix of size `whole` keeps ten digits."""
    return square * SAFE_CONDITION > whole


def _from_columns(design: Reduced, count: int) -> Spectrum | None:
    unscaled = design.unscaled_gram
    gram = design.scaling.scaled_gram(unscaled[:-1, :-1])
    if (leading := _leading(design, gram, count, design.column_lengths)) is None:
        return None
    values, right = leading
    effects = design.scaling.scaled(unscaled[-1, :-1]) @ right / values
    residual = unscaled[-1, -1] - effects @ effects
    if not is_safe(residual, unscaled[-1, -1]):
        return None
    return Spectrum(values, effects, residual, gram.trace(), partial(_along, right))


def _from_rows(design: Reduced, count: int) -> Spectrum | None:
    gram = design.row_gram()
    if (leading := _leading(design, gram, count, design.row_lengths)) is None:
        return None
    values, left = leading
    return _with_left(design, values, left, gram.trace(), partial(_by_rows, design, left / values))


def _leading(
    design: Reduced, gram: Floats, count: int, lengths: Callable[[Floats], Floats]
) -> tuple[Floats, Floats] | None:
    """Roots of the largest eigenvalues, and their vectors; None if they are not accurate.

    A Gram matrix cannot tell a weak direction from an exact dependency, but the rows can:
    `lengths` measures such directions on them.
    """
    squares, vectors = interruptible(4 * len(gram) ** 3, np.linalg.eigh, gram)
    squares, vectors = squares[::-1], vectors[:, ::-1]
    largest = max(squares[0], design.norms.max() ** 2)
    sound = np.count_nonzero(squares[:count] * SAFE_CONDITION > largest)
    if sound < count:
        if squares[sound] > SQUARES_ROUNDING * largest:
            return None
        # The eigenvectors without weight are mixed at random, so all of them are measured.
        if lengths(vectors[:, sound:].T).max() > DEPENDENT * design.smallest_norm:
            return None
    return np.sqrt(squares[:sound]), vectors[:, :sound].copy()


def _from_factor(design: Reduced, count: int) -> Spectrum:
    """The route that squares nothing."""
    norms = design.norms
    if not count:
        nothing = np.empty((len(design.target), 0))
        return _with_left(
            design, np.empty(0), nothing, 0, partial(_along, np.empty((len(norms), 0)))
        )
    smallest = design.smallest_norm
    decompose = _graded_svd if norms.max() > _GRADED * smallest else _svd
    whole = design.whole()
    left, values, right = interruptible(8 * whole.size * min(whole.shape), decompose, whole)
    # As for a column, dependence is judged against the size of what was combined.
    sizes = np.sqrt(np.einsum("jk,jk,j->k", right, right, norms**2))
    shares = values / np.maximum(sizes, smallest)
    rank = int(np.count_nonzero(shares > DEPENDENT))
    # A smaller share than SUM_ROUNDING is the decomposition's own rounding.
    if rank < (possible := int(np.count_nonzero(shares[:count] > SUM_ROUNDING))):
        # Columns that a fit tells apart can combine to a far weaker direction, as powers of x do.
        fitted = column_rank(design.problem, np.arange(len(norms))) - design.kept_rank
        rank = max(rank, min(fitted, possible))
    sound = np.sort(np.argsort(-shares)[:rank])[:count]
    # V may be as large as the data, so its sound columns are moved up and not copied out.
    for place in np.flatnonzero(sound != np.arange(len(sound))):
        right[:, place] = right[:, sound[place]]
    expand = partial(_along, right[:, : len(sound)])
    return _with_left(design, values[sound], left[:, sound], values.dot(values), expand)


def _with_left(
    design: Reduced, values: Floats, left: Floats, total: float, expand: Callable[[Floats], Floats]
) -> Spectrum:
    effects = design.target @ left
    outside = design.target - left @ effects
    return Spectrum(values, effects, float(outside @ outside), float(total), expand, left)


def _along(right: Floats, rows: Floats) -> Floats:
    return interruptible(len(rows) * right.size, product, rows, right.T)


def _by_rows(design: Reduced, multipliers: Floats, rows: Floats) -> Floats:
    """Like `_along`, where V is Z' multipliers and is never formed."""
    return design.combined(rows @ multipliers.T)


def _svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """U, the values and V. The V of a wide matrix takes over that matrix's memory."""
    if len(matrix) >= matrix.shape[1]:
        left, values, right = np.linalg.svd(matrix, full_matrices=False)
        return left, values, right.T
    basis, upper = linalg.qr(matrix.T, overwrite_a=True, mode="economic", check_finite=False)
    left, values, turn = _svd(upper.T)
    for cut in slices(len(basis), len(basis) // 2048):
        basis[cut] = product(basis[cut], turn)
    return left, values, basis


def _graded_svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """Like `_svd`, by Jacobi rotations, whose accuracy does not depend on the columns' scales."""
    if len(matrix) < matrix.shape[1]:
        return _graded_svd(matrix.T)[::-1]
    # joba=2 pivots both rows and columns; jobp=0 leaves tiny entries as they are.
    values, left, right, work, _, _ = linalg.lapack.dgejsv(matrix, joba=2, jobp=0, overwrite_a=True)
    return left, values * (work[0] / work[1]), right
