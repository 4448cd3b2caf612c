"""A problem's rows, and passes over them. Only this interface knows where the rows are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.core.block import Block
from leanfit.core.folds import STRATA, Fold, FoldAssignment, positions_by_label, strata_of
from leanfit.core.lazy import is_computed, lazy
from leanfit.core.likelihood import Likelihood
from leanfit.core.moments import Factor, Moments
from leanfit.core.runtime import THREAD_WORTHY, map_threads, slices

Result = TypeVar("Result")

# The cells that one thread takes at a time, and that are copied at a time to spare memory.
_THREAD_CELLS, COPIED_CELLS = 1 << 21, 1 << 18


class Rows(ABC):
    """Rows of positive weight. Code that uses only passes and summaries works at any height.

    The methods here serve rows in memory, and streamed rows override them. A set of rows, as `take`
    and `view` want it, is an array of positions in memory, and a `FoldRows` otherwise.
    """

    count: int
    width: int
    # Whether they are held sparsely though their blocks are dense, which makes a block dear.
    coded = False

    @property
    @abstractmethod
    def block(self) -> Block:
        """All rows at once. Streamed rows refuse with a LeanfitError."""

    @property
    def masked(self) -> Block:
        """Like `block` but never a copy: it may hold further rows, which have weight 0."""
        return self.block

    @property
    def held(self) -> Block | None:
        """`masked` where it is at hand, and None where each pass must read the rows again."""
        return self.masked

    @property
    def in_memory(self) -> bool:
        return self.compact.held is not None

    @property
    def has_cheap_block(self) -> bool:
        return not self.coded and self.held is not None

    @property
    def sparse(self) -> bool:
        return self.held is not None and self.held.sparse

    @property
    def compact(self) -> "Rows":
        """The same rows, for code that can work with sparse blocks."""
        return self

    @abstractmethod
    def with_columns(self, columns: Ints) -> "Rows":
        """The same rows with only these columns."""

    @lazy
    def response(self) -> "Rows":
        """The same rows without any column of the design."""
        return self.with_columns(np.empty(0, dtype=np.int64))

    def converted(self, convert: Callable[[Block], Block], width: int) -> "Rows":
        """The rows converted to `width` columns: once if they are held, else in each pass."""
        return MemoryRows(convert(self.block))

    def dense(self) -> "Rows":
        return self.converted(Block.dense, self.width) if self.sparse else self

    def take(self, rows: Any) -> "Rows":
        """A set of the rows, to be worked on at length."""
        return MemoryRows(self.block.take(rows))

    def view(self, rows: Any) -> "Rows":
        """Like `take`, but nothing is copied until it is needed."""
        return RowView(self.block, rows)

    def located(self, positions: Ints) -> Any:
        """The set of the rows at these positions."""
        return positions

    def map(self, function: Callable[[Block], Result], cut: bool = True) -> Iterable[Result]:
        """One pass: `function` of each piece, in order. Unless `cut`, in the fewest pieces."""
        block = self.block
        quick = self.count * max(self.width, 8) ** 2 < THREAD_WORTHY
        if quick or not cut or block.sparse or self.count < 4 * self.width:
            return [function(block)]
        # The cuts ignore the number of threads, so that rounding does too.
        pairs = -(-self.count * self.width // (2 * max(_THREAD_CELLS, 8 * self.width**2)))
        cuts = slices(self.count, 2 * max(pairs, 1))
        return map_threads(lambda rows: function(block.take(rows)), cuts)

    def reduce(
        self, function: Callable[[Block], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        """One pass that merges the pieces' results as it goes, and so holds few at a time."""
        return merge(list(self.map(function)))

    def likelihood_constant(self, family: Likelihood) -> float:
        return sum(self.response.map(family.likelihood_constant))

    @lazy
    def moments(self) -> Moments:
        return self._moments()

    @property
    def known_moments(self) -> Moments | None:
        """The moments, if they take no further pass."""
        return self.moments if is_computed(self, "moments") else None

    @lazy
    def factor(self) -> Factor:
        return self._factor()

    @lazy
    def column_means(self) -> Floats:
        if is_computed(self, "moments") or (block := self.held) is None:
            return self.moments.mean[:-1]
        return block.weights_or_ones @ block.x / block.weights_or_ones.sum()

    def _moments(self) -> Moments:
        return self.reduce(Moments.of, Moments.merged)

    def _factor(self) -> Factor:
        return self.reduce(Factor.of, Factor.merged)

    @property
    def group_count(self) -> int:
        """The groups' codes lie below this, though some may not occur. 0 without groups."""
        groups = self.compact.masked.groups
        return 0 if groups is None else int(groups.max()) + 1

    def with_groups(self) -> "Rows":
        """The same rows, whose blocks hold `groups` if there are any."""
        return self

    def group_totals(self) -> Floats:
        """By group, the number of rows and the sum of the responses."""
        totals = partial(_group_totals, self.group_count)
        return self.response.with_groups().reduce(totals, partial(np.sum, axis=0))

    def stratum_counts(self, stratified: bool) -> Ints:
        """Of rows, by the parts in which they are stored and then by stratum."""
        if not stratified:
            return np.array([[self.count]])
        return np.bincount(strata_of(self.response.block.y), minlength=STRATA)[None]

    def assigned(self, assignment: FoldAssignment) -> Sequence[Any]:
        """The set of rows that gets each label."""
        block = self.response.block
        return positions_by_label(assignment.labeller(0)(block.y, block.groups))

    def summarise_folds(self, folds: Sequence[Fold]) -> None:  # noqa: B027
        """Where passes are dear, find the moments of all folds in one."""

    def training_counts(self, folds: Sequence[Fold], other_than: float) -> list[int]:
        """For each fold, how many training rows have a response other than this."""
        other = self.response.block.y != other_than
        total = other.sum()
        return [
            total - other[fold.test].sum() if fold.train is None else other[fold.train].sum()
            for fold in folds
        ]


class MemoryRows(Rows):
    def __init__(self, block: Block) -> None:
        self._block = block
        self.count, self.width = block.x.shape

    @property
    def block(self) -> Block:
        return self._block

    def with_columns(self, columns: Ints) -> Rows:
        return MemoryRows(self._block.with_columns(columns))


class RowView(Rows):
    """Some rows of a block, copied only if they are asked for."""

    def __init__(self, source: Block, positions: Ints) -> None:
        self.source, self.positions = source, positions
        self.count, self.width = len(positions), source.x.shape[1]

    @lazy
    def block(self) -> Block:
        return self.source.take(self.positions)

    @lazy
    def masked(self) -> Block:
        uses = np.bincount(self.positions, minlength=len(self.source))
        return replace(self.source, weights=uses * self.source.weights_or_ones)

    def with_columns(self, columns: Ints) -> Rows:
        if (
            is_computed(self, "block")
            or 2 * len(columns) * len(self.source) > self.count * self.width
        ):
            return MemoryRows(self.block.with_columns(columns))
        return MemoryRows(self.source.with_columns(columns).take(self.positions))

    def _factor(self) -> Factor:
        """A piece at a time, so that the rows are never all copied."""
        height = max(3 * self.width, COPIED_CELLS // (self.width + 1))
        cuts = slices(self.count, self.count // height)
        factors = (Factor.of(self.source.take(self.positions[cut])) for cut in cuts)
        return reduce(lambda total, more: Factor.merged([total, more]), factors)


def _group_totals(count: int, block: Block) -> Floats:
    assert block.groups is not None
    return np.array([np.bincount(block.groups, each, count) for each in (None, block.y)])
