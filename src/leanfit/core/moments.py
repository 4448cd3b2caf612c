"""The small summaries of rows that least squares needs. They merge across blocks of rows.

Both describe the columns [x, target] about their weighted means, in the data's own units. In
both, a constant column comes out as exactly zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from leanfit.core.arrays import Floats, Ints
from leanfit.core.block import Block, shifted_sparse
from leanfit.core.runtime import slices

# Subtracting rows may shrink a sum of squares to this share before too many digits are lost.
_CANCELLATION = 1e-2

# A strip of rows with this many cells stays in cache from its copy to its product.
_STRIP_CELLS = 110_000
# Adding up the cross products of shorter strips costs more than the cache saves.
_LEAST_STRIP_HEIGHT = 384


@dataclass(frozen=True, eq=False)
class Moments:
    """Means and the centred Gram matrix: the fast summary."""

    weight: float
    mean: Floats
    gram: Floats

    @staticmethod
    def of(block: Block) -> "Moments":
        is_narrow = block.x.shape[1] * _LEAST_STRIP_HEIGHT <= _STRIP_CELLS and not block.sparse
        weight, origin, sums, squares = (_by_strips if is_narrow else _all_at_once)(block)
        mean = sums / weight
        return Moments(weight, origin + mean, _add_outer(squares, -weight, mean))

    @staticmethod
    def merged(parts: Sequence["Moments"]) -> "Moments":
        if len(parts) == 1:
            return parts[0]
        weight, mean, between = _pool(parts)
        gram = between.T @ between
        for part in parts:
            gram += part.gram
        return Moments(weight, mean, gram)

    def with_columns(self, columns: Ints) -> "Moments":
        kept = np.append(columns, len(self.mean) - 1)
        return Moments(self.weight, self.mean[kept], self.gram[np.ix_(kept, kept)])

    def without(self, part: "Moments") -> "Moments | None":
        """The summary of the other rows, or None where subtraction would be inaccurate."""
        weight = self.weight - part.weight
        if weight < _CANCELLATION * self.weight:
            return None
        step = self.mean - part.mean
        gram = _add_outer(self.gram - part.gram, -part.weight * self.weight / weight, step)
        if (gram.diagonal() < _CANCELLATION * self.gram.diagonal()).any():
            return None
        return Moments(weight, self.mean + step * (part.weight / weight), gram)


@dataclass(frozen=True, eq=False)
class Factor:
    """Means and a matrix whose cross product is the centred Gram matrix: the accurate summary.

    `root` is triangular unless it has fewer rows than columns.
    """

    weight: float
    mean: Floats
    root: Floats

    @staticmethod
    def of(block: Block) -> "Factor":
        weights = block.weights_or_ones
        x, target = block.dense().x, block.target
        # QR wants columns in order. Wide rows get no QR, and so are spared a transposing copy.
        wide_by_rows = len(block) <= x.shape[1] and x.flags.c_contiguous
        rows = np.empty((len(block), x.shape[1] + 1), order="C" if wide_by_rows else "F")
        origin = np.append(_typical(x)[0], _typical(target)[0])
        np.subtract(x, origin[:-1], out=rows[:, :-1])
        rows[:, -1] = target - origin[-1]
        weight = float(weights.sum())
        mean = weights @ rows / weight
        rows -= mean
        if block.weights is not None:
            rows *= np.sqrt(weights)[:, None]
        return Factor(weight, origin + mean, _shortened(rows))

    @staticmethod
    def merged(parts: Sequence["Factor"]) -> "Factor":
        if len(parts) == 1:
            return parts[0]
        weight, mean, between = _pool(parts)
        return Factor(weight, mean, _shortened(np.vstack([*(p.root for p in parts), between])))

    def with_columns(self, columns: Ints) -> "Factor":
        kept = np.append(columns, len(self.mean) - 1)
        return Factor(self.weight, self.mean[kept], _shortened(self.root[:, kept]))


def triangular(matrix: Floats) -> Floats:
    """R of a QR decomposition without pivoting. `matrix` may be overwritten."""
    rank = min(matrix.shape)
    if rank == 0:
        return matrix[:0]
    packed = lapack.dgeqrt(min(32, rank), matrix, overwrite_a=True)[0]
    return np.triu(packed[:rank])


def _shortened(rows: Floats) -> Floats:
    return rows if len(rows) < rows.shape[1] else triangular(rows)


def _typical(values: Floats) -> tuple[Floats, Floats]:
    """A middling value that really occurs in each column, and a rough range, from a few rows."""
    sample = np.sort(values[:: max(1, len(values) // 9)], axis=0)
    return sample[len(sample) // 2], sample[-1] - sample[0]


def _origin(x: Floats) -> Floats:
    """What to subtract before multiplying: nothing, which is quicker, if all columns lie near 0."""
    middle, spread = _typical(x)
    return middle if (np.abs(middle) > 4 * spread).any() else np.zeros(len(middle))


class _Sums(NamedTuple):
    """The weighted sums and cross products of [x, target], as measured from an origin."""

    weight: float
    origin: Floats
    sums: Floats
    squares: Floats


def _by_strips(block: Block) -> _Sums:
    """Each strip is copied beside its target and a column of ones, so one product gives all."""
    x, target, (count, width) = block.x, block.target, block.x.shape
    origin, level = _origin(x), _typical(target)[0]
    cuts, is_shifted = slices(count, 1 + count * (width + 2) // _STRIP_CELLS), origin.any()
    shape = (count // len(cuts) + 1, width + 2)
    room = np.empty(shape, order="F" if x.strides[0] <= x.strides[1] else "C")
    total = np.zeros((width + 2, width + 2))
    for rows in cuts:
        strip = room[: rows.stop - rows.start]
        if is_shifted:
            np.subtract(x[rows], origin, out=strip[:, :width])
        else:
            strip[:, :width] = x[rows]
        strip[:, width], strip[:, -1] = target[rows] - level, 1.0
        if block.weights is not None:
            strip *= np.sqrt(block.weights[rows])[:, None]
        total += strip.T @ strip
    weight = float(count if block.weights is None else block.weights.sum())
    return _Sums(weight, np.append(origin, level), total[-1, :-1], total[:-1, :-1].copy())


def _all_at_once(block: Block) -> _Sums:
    """For wide or sparse rows, which are copied only if they must be shifted or weighted."""
    if block.sparse:
        x, origin = shifted_sparse(block)
    else:
        origin = _origin(block.x)
        x = block.x - origin if origin.any() else block.x
    weights, level = block.weights_or_ones, _typical(block.target)[0]
    target, squares = block.target - level, np.empty((len(origin) + 1, len(origin) + 1))
    sums, squares[-1] = (np.append(v @ x, v @ target) for v in (weights, weights * target))
    squares[:, -1] = squares[-1]
    if block.weights is not None:
        x = x * np.sqrt(weights)[:, None]
    if block.sparse:
        squares[:-1, :-1] = (x.T @ x).toarray()
    else:
        np.matmul(x.T, x, out=squares[:-1, :-1])
    return _Sums(float(weights.sum()), np.append(origin, level), sums, squares)


def _add_outer(gram: Floats, factor: float, vector: Floats) -> Floats:
    """gram + factor * outer(vector, vector), in place."""
    return blas.dger(factor, vector, vector, a=gram.T, overwrite_a=True).T


def _pool(parts: Sequence[Moments] | Sequence[Factor]) -> tuple[float, Floats, Floats]:
    """Total weight, overall mean, and rows whose cross product is the scatter between parts."""
    weights = np.array([part.weight for part in parts])
    steps = np.array([part.mean for part in parts]) - parts[0].mean
    shift = weights @ steps / weights.sum()
    return float(weights.sum()), parts[0].mean + shift, np.sqrt(weights)[:, None] * (steps - shift)
