"""Timing of leanfit and of its peers in Python and R."""

import json
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path
from shutil import which
from typing import NamedTuple

import numpy as np

# A job is repeated until it has run this often or this long, and its fastest run counts.
REPEATS, PATIENCE_SECONDS = 5, 1.5


class Result(NamedTuple):
    """One row of the table. `peer_seconds` is None where the peer is not installed."""

    job: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    goal: float | None = None
    # Whether the answers were equal, or ours better; None if they were not compared.
    agrees: bool | None = None
    remark: str = ""

    @property
    def ratio(self):
        return None if self.peer_seconds is None else self.peer_seconds / self.seconds


def once(call):
    """Seconds of one run, and its value."""
    start = time.perf_counter()
    value = call()
    return time.perf_counter() - start, value


def timed(call):
    """Seconds of the fastest run, and its value. A quick first run thus serves as the warm-up."""
    times = []
    while len(times) < REPEATS and sum(times) < PATIENCE_SECONDS:
        seconds, value = once(call)
        times.append(seconds)
    return min(times), value


def timed_warm(call):
    """Like `timed`, after a run that compiles and loads what is needed."""
    call()
    return timed(call)


@cache
def r_has(package):
    if which("Rscript") is None:
        return False
    return (
        subprocess.run(["Rscript", "-e", f"library({package})"], capture_output=True).returncode
        == 0
    )


def timed_in_r(package, call, answer, setup="", time_limit=None, **arrays):
    """Time the R expression `call` with these arrays defined; (None, None) without the package.

    `answer` is an expression of `fit`, the value of `call`, and comes back through JSON.
    Past `time_limit` seconds, R is stopped and `subprocess.TimeoutExpired` is raised.
    """
    if not (r_has(package) and r_has("jsonlite")):
        return None, None
    with tempfile.TemporaryDirectory() as folder:
        lines = [f"suppressMessages(library({package}))"]
        for name, values in arrays.items():
            values = np.asarray(values, dtype=float)
            values.T.tofile(Path(folder, name))
            lines.append(f"{name} <- readBin('{name}', 'double', {values.size})")
            if values.ndim == 2:
                lines.append(f"dim({name}) <- c{values.shape}")
                lines.append(f"colnames({name}) <- paste0('x', seq_len(ncol({name})) - 1)")
        script = f"""
            {"; ".join(lines)}
            {setup}
            times <- c()
            while (length(times) < {REPEATS} && sum(times) < {PATIENCE_SECONDS}) {{
                start <- Sys.time()
                fit <- {call}
                times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
            }}
            jsonlite::write_json(list(min(times), {answer}), "out", digits = NA)
        """
        Path(folder, "job.R").write_text(script)
        subprocess.run(
            ["Rscript", "job.R"],
            cwd=folder,
            check=True,
            stdout=subprocess.DEVNULL,
            timeout=time_limit,
        )
        (seconds,), value = json.loads(Path(folder, "out").read_text())
    return seconds, value
