"""A progress bar on standard error for calls that run long."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

QUIET_SECONDS = 2.0

# Seconds before the bar may appear; None where no bar is wanted, or an outer step owns it.
_delay: ContextVar[float | None] = ContextVar("progress_delay", default=None)


@contextmanager
def showing_progress(wanted: bool | None) -> Iterator[None]:
    """Apply the `progress` keyword to the block."""
    if wanted is None:
        watched = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
        delay = QUIET_SECONDS if watched else None
    else:
        delay = 0.0 if wanted else None
    token = _delay.set(delay)
    try:
        yield
    finally:
        _delay.reset(token)


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """Give a function that reports the share done, from any thread. Nested steps stay silent."""
    bar = _Bar(label, _delay.get())
    token = _delay.set(None)
    try:
        yield bar.update
    finally:
        _delay.reset(token)
        bar.close()


class _Bar:
    def __init__(self, label: str, delay: float | None) -> None:
        self.label = label
        self.due = None if delay is None else time.monotonic() + delay
        self.display: Any = None
        self.lock = threading.Lock()

    def update(self, share: float) -> None:
        if self.due is None or time.monotonic() < self.due:
            return
        with self.lock:
            if self.display is None:
                self._open()
            self.display.update(self.display.task_ids[0], completed=share)

    def _open(self) -> None:
        from rich.console import Console
        from rich.progress import Progress

        console = Console(stderr=True)
        self.display = Progress(
            console=console,
            transient=console.is_terminal or console.is_jupyter,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self.display.add_task(self.label, total=1.0)
        self.display.start()

    def close(self) -> None:
        if self.display is not None:
            self.display.stop()
