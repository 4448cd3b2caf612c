"""Repeats a whole selection on several sets of rows."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import TypeVar

from leanfit.core.problem import Problem
from leanfit.core.progress import progress
from leanfit.core.runtime import checkpoint, map_threads, using_threads

Item = TypeVar("Item")
Result = TypeVar("Result")

# The data travel once with each batch of items sent to an executor.
_MOST_BATCHES = 32


def repeat(
    job: Callable[[Item], Result],
    items: Sequence[Item],
    problem: Problem,
    executor: Executor | None,
    label: str,
) -> list[Result]:
    """Run `job`, which works on rows of this problem, for each item."""
    results: list[Result] = []
    with progress(label) as report:

        def note(result: Result) -> Result:
            checkpoint()
            results.append(result)
            report(len(results) / len(items))
            return result

        # With streamed rows, the executor has the passes over them to do.
        if executor is not None and problem.rows.in_memory:
            batches = [items[k::_MOST_BATCHES] for k in range(min(_MOST_BATCHES, len(items)))]
            done = executor.map(partial(_run_batch, job), batches)
            noted = [[note(result) for result in batch] for batch in done]
            return [noted[k % _MOST_BATCHES][k // _MOST_BATCHES] for k in range(len(items))]
        if problem.small:
            return [note(job(item)) for item in items]
        return map_threads(lambda item: note(job(item)), items)


def _run_batch(job: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    with using_threads(1):
        return [job(item) for item in items]
