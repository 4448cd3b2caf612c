"""Whether to interpret a kernel or to pay for machine code.

This is the ski-rental problem (Karlin, Manasse, Rudolph and Sleator, 1988). Interpreting until it
has cost as much as the machine code would, and then paying for that, never takes more than twice
as long as the better choice. A spare core improves on this by compiling meanwhile.
"""

import os
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from time import thread_time
from typing import Any

from leanfit.compiled.compilers import Compilers, Job
from leanfit.compiled.interpreter import interpret
from leanfit.compiled.signatures import arrays_in
from leanfit.core.errors import unknown
from leanfit.core.runtime import checkpoint, current_call

AUTO, INTERPRETED, COMPILED = TIERS = ("auto", "interpreted", "compiled")

# Seconds to import Numba, to start a compiler, and to compile one bytecode instruction.
_IMPORT, _START, _INSTRUCTION = 0.5, 1.0, 5e-4
# A spare core starts to compile a kernel that one call is set to interpret for this long.
_HEAD_START = 0.6
# A call that has been interpreted for longer in all is far from done, and waits for such a kernel.
# One that will repeat its work waits after half of that.
_LONG = 4.0
# A design of more columns is seldom answered soon, so a call interprets a kernel only briefly.
_MANY_COLUMNS, _BRIEFLY = 100, 0.25
# With more numbers than this in its arrays, a kernel is not worth interpreting.
_MOST_CELLS = 500_000

_DEFAULT = INTERPRETED if os.environ.get("NUMBA_DISABLE_JIT") == "1" else AUTO
tier: ContextVar[str] = ContextVar("tier", default=os.environ.get("LEANFIT_TIER") or _DEFAULT)
if tier.get() not in TIERS:
    raise unknown("LEANFIT_TIER", tier.get(), TIERS)

# Is told of each kernel that a rehearsal calls.
observer: ContextVar[Callable[[Job], None]] = ContextVar("observer", default=lambda job: None)

# All the call's work over what it has begun, where it is known to repeat itself, as in outer folds.
repeats: ContextVar[float] = ContextVar("repeats", default=1.0)

# Seconds that this process has spent interpreting in place of each purchase: a job's machine code
# or, under None, the one import that loads all the jobs on disk.
_rent: defaultdict[Job | None, float] = defaultdict(float)


class NotWorthInterpreting(Exception):
    """The arguments are as they were."""


def interpret_if_cheaper(job: Job, arguments: tuple[Any, ...], compilers: Compilers) -> Any:
    if sum(array.size for array in arrays_in(arguments)) > _MOST_CELLS:
        raise NotWorthInterpreting
    if compilers.is_on_disk(job):
        purchase, price = None, 0.0 if "numba" in sys.modules else _IMPORT
    else:
        purchase, price = job, _START + _INSTRUCTION * job.source.size
    is_large = purchase and (call := current_call()) and call.columns > _MANY_COLUMNS
    # The thread's own time, which a busy machine does not inflate.
    last = thread_time()

    def charge() -> None:
        nonlocal last
        before, last = last, thread_time()
        _rent[purchase] += last - before
        compilers.interpreted[job] += last - before

    def check() -> None:
        checkpoint()
        charge()
        if _rent[purchase] >= price or compilers.is_done(job):
            raise NotWorthInterpreting
        if is_large and compilers.interpreted[job] > _BRIEFLY:
            raise NotWorthInterpreting
        if purchase and compilers.interpreted[job] * repeats.get() > _HEAD_START:
            if _is_long(compilers):
                raise NotWorthInterpreting
            compilers.start(job)

    try:
        check()
        return interpret(job.source, arguments, check)
    except Exception as failure:
        raise NotWorthInterpreting from failure
    finally:
        charge()


def _is_long(compilers: Compilers) -> bool:
    return sum(compilers.interpreted.copy().values()) * min(repeats.get(), 2) > _LONG


def start_with_others(job: Job, compilers: Compilers) -> None:
    """While a call waits for one kernel, spare cores compile those that it may need next."""
    compilers.start(job, urgent=True)
    call = current_call()
    if _is_long(compilers):  # it has shown what it spends its time on
        for other, seconds in compilers.interpreted.copy().items():
            if seconds * repeats.get() > _BRIEFLY and not compilers.is_on_disk(other):
                compilers.start(other)
    elif call is not None and call.rehearsal is not None and compilers.cores > 1:
        small_job, call.rehearsal = call.rehearsal, None
        with suppress(Exception):  # the call does not depend on it
            for other in jobs_of(small_job):
                if not other.cache.exists():
                    compilers.start(other)


def jobs_of(small_job: Callable[[], object]) -> list[Job]:
    """Interpret it, and list the kernels that it calls, the largest first."""
    seen: dict[Job, None] = {}
    context, caller = Context(), copy_context()

    def observe(job: Job) -> None:
        caller.run(checkpoint)
        seen[job] = None

    context.run(tier.set, INTERPRETED)
    context.run(observer.set, observe)
    context.run(small_job)
    return sorted(seen, key=lambda job: -job.source.size)
