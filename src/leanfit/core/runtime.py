"""Threads and cancellation for one call of the library.

BLAS is held to one thread and work is spread over Python threads instead. NumPy and SciPy each
ship a BLAS whose idle threads spin, so mixing them, or adding compiled kernels, otherwise starves
the threads that have work. No pool outlives a call, which keeps forking safe.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from leanfit.core.arrays import Floats
from leanfit.core.blas_threads import single_threaded_blas

Item = TypeVar("Item")
Result = TypeVar("Result")

# Below this many multiplications, starting a thread costs more than it saves.
THREAD_WORTHY = 2e7
# Sums are dealt to this many tasks whatever the number of threads, so that rounding is the same.
FIXED_TASKS = 4

_QUOTA_FILES = ("/sys/fs/cgroup/cpu.max", "/sys/fs/cgroup/cpu/cpu.cfs_quota_us")

_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_cancel_signals: ContextVar[tuple[Callable[[], bool], ...]] = ContextVar("cancel", default=())


class Cancelled(BaseException):
    """Unwinds a worker thread after Ctrl-C, or after another worker failed."""


class Call(ExitStack):
    """What the threads of one call share. It is closed when the call ends."""

    def __init__(self) -> None:
        super().__init__()
        self.threads = thread_count()
        self.process: int | None = os.getpid()
        self.columns = 0  # of the design
        # A small job that needs much the same kernels.
        self.rehearsal: Callable[[], object] | None = None
        self._resources: dict[object, Any] = {}
        self.callback(setattr, self, "process", None)

    def resource(self, key: object, make: Callable[[], Any]) -> Any:
        if key not in self._resources:
            self._resources.setdefault(key, self.enter_context(closing(make())))
        return self._resources[key]


_call: ContextVar[Call | None] = ContextVar("call", default=None)


def current_call() -> Call | None:
    call = _call.get()
    return call if call is not None and call.process == os.getpid() else None


def thread_count() -> int:
    """How many threads the calling code may use."""
    return _threads.get() or _cores()


def _cores() -> int:
    if _has_cpu_quota():
        import joblib  # a tenth of a second, which most processes can spare

        return joblib.cpu_count()
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _has_cpu_quota() -> bool:
    """Without one, the files say "max" or -1."""
    for file in _QUOTA_FILES:
        with suppress(OSError):
            return Path(file).read_text()[:1].isdigit()
    return False


@contextmanager
def using_threads(n_jobs: int | None) -> Iterator[None]:
    """Let the block use `n_jobs` threads: None for all at hand, -1 for every core."""
    if n_jobs is not None and n_jobs < 0:
        n_jobs = max(1, _cores() + 1 + n_jobs)
    with setting(_threads, n_jobs or thread_count()), single_threaded_blas():
        if current_call() is None:
            with Call() as call, setting(_call, call):
                yield
        else:
            yield


@contextmanager
def setting(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def checkpoint() -> None:
    """Long loops call this between slices, since only the main thread sees Ctrl-C."""
    if any(is_set() for is_set in _cancel_signals.get()):
        raise Cancelled


@contextmanager
def abandoned_when(is_late: Callable[[], bool]) -> Iterator[None]:
    """Leave the block at the first checkpoint at which `is_late` holds. It must then stay true."""
    try:
        with setting(_cancel_signals, (*_cancel_signals.get(), is_late)):
            yield
    except Cancelled:
        if not is_late():
            raise


def map_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map in order over the threads at hand, the caller's among them."""
    pending = list(enumerate(items))
    workers = min(thread_count(), len(pending))
    results: list[Any] = [None] * len(pending)
    queue = iter(pending)

    def drain() -> None:
        for position, item in queue:
            checkpoint()
            results[position] = function(item)

    if workers <= 1:
        drain()
        return results
    cancel = threading.Event()
    failures: list[BaseException] = []
    threads_each = thread_count() // workers

    def work() -> None:
        _threads.set(threads_each)
        _cancel_signals.set((*_cancel_signals.get(), cancel.is_set))
        try:
            drain()
        except BaseException as failure:
            failures.append(failure)
            cancel.set()

    def assist(done: threading.Event) -> None:
        try:
            with single_threaded_blas():
                work()
        finally:
            done.set()

    # An interrupted `join` can mark a running thread as ended, so events are waited for first.
    others: dict[threading.Thread, threading.Event] = {}
    try:
        for _ in range(workers - 1):
            done = threading.Event()
            thread = threading.Thread(target=copy_context().run, args=(assist, done))
            others[thread] = done
            thread.start()
        copy_context().run(work)
        for done in others.values():
            done.wait()
    finally:
        cancel.set()
        for thread in others:
            if thread.ident is not None:
                thread.join()
    if failures:
        raise failures[0]
    return results


def slices(length: int, count: int) -> list[slice]:
    """Cut range(length) into at most `count` nearly equal runs."""
    count = max(1, min(count, length))
    return [slice(length * k // count, length * (k + 1) // count) for k in range(count)]


def product(left: Floats, right: Floats) -> Floats:
    """`left @ right` for matrices, over the threads at hand when it is large."""
    (rows, inner), columns = left.shape, right.shape[1]
    # A thin product is bound by memory, and costs as much as one about eight wide.
    if max(rows, 8) * inner * max(columns, 8) < THREAD_WORTHY:
        return left @ right
    result = np.empty((rows, columns))
    cuts = slices(max(rows, columns), thread_count())
    if rows >= columns:
        map_threads(lambda cut: np.matmul(left[cut], right, out=result[cut]), cuts)
    else:
        map_threads(lambda cut: np.matmul(left, right[:, cut], out=result[:, cut]), cuts)
    return result
