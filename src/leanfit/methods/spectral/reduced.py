"""The design as ridge, PCR and PLS see it: rescaled, with the kept columns regressed out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.core.block import Block
from leanfit.core.interruptible import interruptible
from leanfit.core.lazy import lazy
from leanfit.core.problem import Problem
from leanfit.core.runtime import FIXED_TASKS, checkpoint, map_threads, product
from leanfit.fitting.least_squares import independent_factor
from leanfit.fitting.scaling import Scaling

# A tile of this many cells stays in cache between being rescaled and being multiplied.
_TILE_CELLS = 1 << 17
_LEAST_TILE_WIDTH = 256


class CentredRows(NamedTuple):
    """Rows with the cross product `problem.gram`: `(x[rows] - center) * roots`, and `target`."""

    x: Floats
    target: Floats
    center: Floats
    rows: Ints | slice = slice(None)
    roots: Floats | None = None

    def columns(self, which: Ints | slice) -> Floats:
        """A fresh array of these columns."""
        taken = self.x[:, which][self.rows]
        is_view = isinstance(self.rows, slice) and isinstance(which, slice)
        taken = np.subtract(taken, self.center[which], out=None if is_view else taken)
        if self.roots is not None:
            taken *= self.roots[:, None]
        return taken


class Kept(NamedTuple):
    """The unpenalised columns that are independent. Times `inverse`, they are `basis`."""

    columns: Ints
    inverse: Floats
    basis: Floats  # orthonormal
    overlap: Floats  # basis.T @ [x, target]


class Reduced:
    """Z: what the unpenalised columns leave of the others, scaled so that all weigh alike.

    Z has all p columns; those that are unpenalised or constant are zero. A wide Z is not held
    whole, but is made again in each pass, a tile of columns at a time.
    """

    def __init__(self, problem: Problem, scaling: Scaling) -> None:
        self.problem = problem
        self.free_columns = np.flatnonzero(scaling.free)
        self.scaling = _with_even_factors(scaling)
        # Whether Z's rows are the problem's own, and not those of its root.
        self.has_own_rows = problem.wide and problem.rows.in_memory
        if self.has_own_rows:
            block = problem.rows.masked
            self.weight = float(block.weights_or_ones.sum())
            self.target_mean = (
                problem.intercept * block.weights_or_ones @ block.target / self.weight
            )
        else:
            self.weight, self.target_mean = problem.rows.moments.weight, problem.center[-1]
        # Of Z's columns, before the unpenalised ones are regressed out.
        self.norms = np.sqrt(self.weight * self.scaling.mean_square)

    @lazy
    def source(self) -> CentredRows:
        problem = self.problem
        if not self.has_own_rows:
            return CentredRows(problem.root[:, :-1], problem.root[:, -1], np.zeros(problem.p))
        block = problem.rows.masked
        weights = block.weights_or_ones
        rows = slice(None) if weights.all() else np.flatnonzero(weights)
        roots = np.sqrt(weights[rows])
        target = (block.target[rows] - self.target_mean) * roots
        return CentredRows(
            block.x, target, self.scaling.mean, rows, roots if (roots != 1).any() else None
        )

    @lazy
    def kept(self) -> Kept | None:
        if not len(self.free_columns):
            return None
        columns, source = self._independent(self.free_columns), self.source
        basis, upper = np.linalg.qr(source.columns(columns))
        overlaps = [basis.T @ source.columns(cut) for cut in self._cuts]
        overlap = np.column_stack([*overlaps, basis.T @ source.target])
        return Kept(columns, np.linalg.inv(upper), basis, overlap)

    @property
    def kept_rank(self) -> int:
        return 0 if self.kept is None else len(self.kept.columns)

    @property
    def smallest_norm(self) -> float:
        return self.norms[self.norms > 0].min()

    @lazy
    def most_rank(self) -> int:
        """The rank of Z, unless its columns or rows happen to depend on each other."""
        # A row that a fold repeats is only one of Z's.
        height = len(self.target) if self.has_own_rows else self.problem.n
        spare_rows = height - self.problem.intercept - self.kept_rank
        return max(0, min(int(np.count_nonzero(self.norms)), spare_rows))

    @lazy
    def target(self) -> Floats:
        """What the unpenalised columns leave of the target, for Z's rows."""
        target, kept = self.source.target, self.kept
        return target if kept is None else target - kept.basis @ kept.overlap[:, -1]

    @lazy
    def unscaled_gram(self) -> Floats:
        """The cross product of [Z, target] before scaling. It may be shared."""
        if self.kept is None:
            return self.problem.gram
        left = self.problem.root - self.kept.basis @ self.kept.overlap
        return interruptible(left.size * len(left.T), np.matmul, left.T, left)

    def row_gram(self) -> Floats:
        """Z Z'."""
        height, cuts = len(self.target), self._cuts

        def total(share: Sequence[slice]) -> Floats:
            gram, term = np.zeros((2, height, height))
            for cut in share:
                checkpoint()
                tile = self._tile(cut)
                gram += np.matmul(tile, tile.T, out=term)
            return gram

        return np.sum(
            map_threads(total, [cuts[k::FIXED_TASKS] for k in range(len(cuts))[:FIXED_TASKS]]), 0
        )

    def combined(self, multipliers: Floats) -> Floats:
        """`multipliers @ Z`."""
        return self._by_tiles(len(multipliers), lambda tile: multipliers @ tile)

    def row_lengths(self, multipliers: Floats) -> Floats:
        """The norms of the rows of `multipliers @ Z`."""

        def squares(cut: slice) -> Floats:
            return np.square(multipliers @ self._tile(cut)).sum(axis=1)

        return np.sqrt(np.sum(map_threads(squares, self._cuts), axis=0))

    def column_lengths(self, directions: Floats) -> Floats:
        """The norms of the columns of `Z @ directions.T`, from one pass over the rows."""
        directions = self.in_data_units(directions)
        squares = partial(_sums_of_squares, directions, directions @ self.scaling.mean)
        return np.sqrt(self.problem.rows.reduce(squares, partial(np.sum, axis=0)))

    def whole(self) -> Floats:
        """A fresh copy of Z."""
        return self._by_tiles(len(self.target), lambda tile: tile)

    def in_data_units(self, directions: Floats) -> Floats:
        """From rows of coefficients for Z to rows that give the same values from the centred x."""
        directions = self.scaling.unscaled(directions)
        if (kept := self.kept) is not None:
            directions[:, kept.columns] = -(directions @ kept.overlap[:, :-1].T) @ kept.inverse.T
        return directions

    def completed(self, coef: Floats) -> tuple[Floats, Floats]:
        """Add, in place, the unpenalised fit to rows from `in_data_units`; give intercepts too."""
        if (kept := self.kept) is not None:
            coef[:, kept.columns] += kept.inverse @ kept.overlap[:, -1]
        return coef, self.target_mean - coef @ self.scaling.mean

    def _independent(self, columns: Ints) -> Ints:
        if not self.has_own_rows:
            return independent_factor(self.problem, columns)[0]
        narrow = self.problem.on(self.problem.rows.with_columns(columns))
        return columns[independent_factor(narrow, np.arange(len(columns)))[0]]

    def _by_tiles(self, height: int, function: Callable[[Floats], Floats]) -> Floats:
        result = np.empty((height, self.problem.p))
        map_threads(lambda cut: np.copyto(result[:, cut], function(self._tile(cut))), self._cuts)
        return result

    def _tile(self, cut: slice) -> Floats:
        tile = self.source.columns(cut)
        if self.kept is not None:
            tile -= self.kept.basis @ self.kept.overlap[:, cut]
        if self.scaling.rotations:
            return self.scaling.on(np.arange(cut.start, cut.stop)).scaled(tile)
        return np.multiply(tile, self.scaling.multiplier[cut], out=tile)

    @lazy
    def _cuts(self) -> list[slice]:
        """Runs of columns that split no group."""
        width = max(_TILE_CELLS // len(self.source.target), _LEAST_TILE_WIDTH)
        starts = self.scaling.starts
        edges = starts[np.searchsorted(starts, np.arange(0, self.problem.p, width))]
        return [slice(*pair) for pair in pairwise(sorted({*edges.tolist(), self.problem.p}))]


def _sums_of_squares(directions: Floats, centers: Floats, block: Block) -> Floats:
    values = interruptible(block.x.size * len(directions), product, block.x, directions.T)
    values -= centers
    return block.weights_or_ones @ np.square(values, out=values)


def _with_even_factors(scaling: Scaling) -> Scaling:
    """The same penalty with the factors moved into the columns, and unpenalised columns zeroed."""
    gain = np.where(scaling.factor > 0, scaling.factor, np.inf) ** -0.5
    return replace(
        scaling,
        multiplier=scaling.multiplier * gain,
        rotations={first: block * gain[first] for first, block in scaling.rotations.items()},
        mean_square=scaling.mean_square * gain**2,
        factor=np.sign(gain),
    )
