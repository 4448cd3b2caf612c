"""Small made-up jobs, which show by being interpreted what kernels a real job needs.

Methods and families come from their tables. Only a kernel that no plain call reaches needs a line
in `_special_jobs`; a test names any that is missed.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from leanfit.compiled.compilers import Compilers, Job
from leanfit.compiled.kernel import machine_code
from leanfit.compiled.tiers import jobs_of
from leanfit.core.errors import LeanfitError
from leanfit.core.families import FAMILIES
from leanfit.core.progress import progress, showing_progress
from leanfit.core.runtime import thread_count
from leanfit.core.task import Task
from leanfit.methods.keywords import BestSubsetKeywords
from leanfit.methods.table import METHODS

# A family is rehearsed on the first of these that it accepts.
_RESPONSES = ("grade", "event", "Surv(grade, event)")
_ROWS, _COLUMNS = 60, 8
# Rough, short paths and few folds need the same kernels as any others.
_BRIEF = {"tol": 1e-2, "cv": 2, "max_size": 4}


def rehearse(function: str, family: str) -> None:
    """Call the methods that this public function runs."""
    for name in METHODS:
        if function in (name, "compare"):
            _call_method(name, family)


def compile_everything() -> tuple[int, int]:
    """Return how many kernels there are, and how many of them could not be saved."""
    with (
        showing_progress(None),
        progress("Compiling") as report,
        closing(Compilers(thread_count())) as compilers,
    ):
        jobs: list[Job] = []
        for job in all_jobs():
            jobs.append(job)
            if not job.cache.exists():
                compilers.start(job, urgent=True)
        for done, job in enumerate(jobs):
            report(done / len(jobs))
            machine_code(job, compilers)
    return len(jobs), sum(not job.cache.exists() for job in jobs)


def all_jobs() -> Iterator[Job]:
    """Each as soon as it is met, so that it can be compiled while the rehearsal goes on."""
    small_jobs = [*_special_jobs()]
    small_jobs += [partial(_call_method, name, family) for family in FAMILIES for name in METHODS]
    met: set[Job] = set()
    for small_job in small_jobs:
        yield from (new := [job for job in jobs_of(small_job) if job not in met])
        met.update(new)


def _special_jobs() -> Iterator[Callable[[], object]]:
    rng = np.random.default_rng(0)
    wide = sparse.csc_array(rng.normal(size=(10, 450)))
    yield partial(_call, "ridge", wide, rng.normal(size=10), penalty=100.0, tol=1e-2)
    x = rng.normal(size=(_ROWS, _COLUMNS))
    yield partial(_call, "best_subset", x, rng.normal(size=_ROWS) > 0, penalty=0.01, size=3)
    event = x.sum(axis=1) > 3 * rng.normal(size=_ROWS)
    grade = np.digitize(x.sum(axis=1) + 3 * rng.normal(size=_ROWS), [-1, 1])
    for y, family in ((grade, "gaussian"), (event, "binomial"), (grade, "ordinal")):
        yield partial(_call, "best_subset", x, y, family=family, signs="+", keep="x0")
    many = rng.normal(size=(400, 30))
    counts = rng.poisson(np.exp(many[:, :3].sum(axis=1) / 2))
    yield partial(_call, "best_subset", many, counts, family="poisson", prove="winner", max_size=4)
    classes = rng.integers(4, size=len(many))
    yield partial(_call, "lasso", many, classes, family="multinomial", penalty=1e-3, tol=1e-2)
    yield _long_proof


def _long_proof() -> None:
    """Annealing and tuned bounds, which a search turns to only after much work."""
    from leanfit.methods.subset.engine import Budget
    from leanfit.methods.subset.incumbents import Goal, Incumbents
    from leanfit.methods.subset.least_squares.engine import LeastSquaresEngine

    rng = np.random.default_rng(0)
    x = rng.normal(size=(_ROWS, _COLUMNS))
    fit = _call("best_subset", x, x.sum(axis=1) / 3 + rng.normal(size=_ROWS), prove="none")
    incumbents = Incumbents(fit.study.problem, BestSubsetKeywords(), Task())
    engine = LeastSquaresEngine(incumbents, Task())
    engine.improve(Budget(1e-6, np.inf))
    attempt = engine.attempt(Goal(True, incumbents.sizes < 0))
    attempt.tuning = True
    attempt.advance(Budget(np.inf, np.inf))


def _call_method(name: str, family: str) -> None:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(_ROWS, _COLUMNS))).add_prefix("x")
    terms = " + ".join(table.columns)
    latent = table.sum(axis=1) / 5 + rng.normal(size=_ROWS)
    table = table.assign(grade=1 + np.digitize(latent, [-0.5, 0.5]), event=1 * (latent > 0))
    taken = resolve_name(f"leanfit:{name}").__signature__.parameters
    brief = {keyword: value for keyword, value in _BRIEF.items() if keyword in taken}
    for response in _RESPONSES:
        with suppress(LeanfitError):
            _call(name, f"{response} ~ {terms}", table, family=family, **brief)
            return


def _call(name: str, *data: Any, **keywords: Any) -> Any:
    return resolve_name(f"leanfit:{name}")(*data, n_jobs=1, progress=False, **keywords)
