"""A progress bar on standard error for calls that run long."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Any

from leanfit.core.runtime import setting

QUIET_SECONDS = 2.0

# Seconds before the bar may appear; None where no bar is wanted, or an outer step owns it.
_delay: ContextVar[float | None] = ContextVar("progress_delay", default=None)


@contextmanager
def showing_progress(wanted: bool | None) -> Iterator[None]:
    """Apply the `progress` keyword to the block."""
    if wanted is None:
        watched = (sys.stderr is not None and sys.stderr.isatty()) or _is_in_notebook()
        delay = QUIET_SECONDS if watched else None
    else:
        delay = 0.0 if wanted else None
    with setting(_delay, delay):
        yield


def _is_in_notebook() -> bool:
    """Without ipywidgets, rich would show a warning in place of the bar."""
    return "ipykernel" in sys.modules and find_spec("ipywidgets") is not None


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """Give a function that reports the share done, from any thread. Nested steps stay silent."""
    with closing(_Bar(label, _delay.get())) as bar, setting(_delay, None):
        yield bar.update


class _Bar:
    """A timer opens it, since a step that is compiling its kernels reports nothing."""

    def __init__(self, label: str, delay: float | None) -> None:
        self.label = label
        self.share: float | None = None
        self.display: Any = None
        self.timer: threading.Timer | None = None
        if delay == 0:
            self._open()
        elif delay is not None:
            self.timer = threading.Timer(delay, self._open)
            self.timer.start()

    def update(self, share: float) -> None:
        self.share = share
        if self.display is not None:
            self.display.update(self.display.task_ids[0], completed=share, total=1.0)

    def _open(self) -> None:
        from rich.console import Console
        from rich.progress import Progress

        console = Console(stderr=True)
        display = Progress(
            console=console,
            transient=console.is_terminal or console.is_jupyter,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        display.add_task(self.label, total=None)
        display.start()
        self.display = display
        if self.share is not None:
            self.update(self.share)

    def close(self) -> None:
        if self.timer is not None:
            self.timer.cancel()
            self.timer.join()
        if self.display is not None:
            self.display.stop()
