"""A Dask DataFrame. Its partitions are read where they lie, and only results travel."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from leanfit.core.runtime import slices
from leanfit.sources.column import arrow_of, unusable
from leanfit.sources.inference import holds
from leanfit.sources.streaming.counts import MOST_VALUES, TableCounts, ValueCounts
from leanfit.sources.streaming.passes import MERGED_AT_ONCE, Merge, Result, on_worker
from leanfit.sources.streaming.table import Job, StreamedTable, block_rows
from leanfit.sources.table import FrameTable, Table


class DaskTable(StreamedTable):
    def __init__(self, frame: Any) -> None:
        empty = FrameTable(frame._meta)
        self.frame, self.headers = frame, dict(zip(empty.names, frame.columns, strict=True))
        unsure = [name for name in empty.names if name in empty.special - empty.left_out.keys()]
        counted = self._on_partitions(partial(_count, unsure), TableCounts.merged, unsure)
        super().__init__(empty.names, np.array(counted.rows))
        self.left_out = empty.left_out
        for name, header in self.headers.items():
            counts, series = counted.columns.get(name), empty.frame[header]
            values = arrow_of(series, name) if counts is None else counts.values
            self.add_column(name, values, counts, isinstance(series.dtype, pd.CategoricalDtype))
            if holds(values) == "dates":
                self.left_out[name] = "dates"
            elif holds(values) == "other":
                self.faults[name] = unusable(name)

    def _reduce(self, job: Job[Result], merge: Merge[Result], columns: Sequence[str]) -> Result:
        # A column of objects is a factor even in a partition where all of them are numbers.
        factors = [n for n in columns if (found := self.inventories.get(n)) and not found.boolean]
        return self._on_partitions(partial(_in_blocks, job, factors), merge, columns)

    def _on_partitions(
        self,
        function: Callable[[int, pd.DataFrame], Result],
        merge: Merge[Result],
        columns: Sequence[str],
    ) -> Result:
        from dask import delayed

        # Some readers give no rows when they are asked for no columns.
        headers = [self.headers[name] for name in columns] or list(self.headers.values())[:1]
        # As a task of its own, the function is sent once and not with every partition.
        shared = delayed(_Sealed(function), traverse=False)
        # Dask's full optimisation joins files by the share of their columns that is read, which
        # would give each pass other partitions.
        parts = enumerate(self.frame[headers].simplify().to_delayed(optimize_graph=False))
        results = [delayed(on_worker)(shared, number, part) for number, part in parts]
        while len(results) > 1:
            runs = slices(len(results), -(-len(results) // MERGED_AT_ONCE))
            results = [delayed(_Sealed(merge))(results[run]) for run in runs]
        return results[0].compute()


class _Sealed:
    """Keeps Dask from looking for tasks inside a function's arguments."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


def _count(names: Sequence[str], part: int, frame: pd.DataFrame) -> TableCounts:
    columns = {name: arrow_of(frame.iloc[:, k], name) for k, name in enumerate(names)}
    return TableCounts([len(frame)], {n: ValueCounts.of(columns[n], MOST_VALUES) for n in columns})


def _in_blocks(job: Job[Result], factors: Sequence[str], part: int, frame: pd.DataFrame) -> Result:
    def blocks() -> Iterator[Table]:
        size = block_rows(frame.shape[1])
        for start in range(0, max(len(frame), 1), size):
            block = FrameTable(frame.iloc[start : start + size])
            block.categorical = factors
            yield block

    return job(part, blocks())
