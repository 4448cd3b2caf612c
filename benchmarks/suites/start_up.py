"""Start-up, first calls with nothing compiled, and small jobs.

Each first call has a new process and an empty cache, and is timed from the end of the imports.
"""

import io
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from importlib import import_module
from pathlib import Path

import pandas as pd

import leanfit as lf
from harness import Result, timed_warm
from leanfit.cli.main import main
from leanfit.compiled.tiers import AUTO, tier
from leanfit.core.families import FAMILIES
from leanfit.core.runtime import abandoned_when
from leanfit.methods.table import METHODS
from workloads import simulate

IMPORTS = ["formulaic", "leanfit.api", "scipy.linalg"]
HITTERS = Path(__file__).parents[2] / "examples" / "hitters.csv"
# Hitters' salaries as each family's response. The other families take them as they are.
QUARTERS = "1 * (Salary > 190) + 1 * (Salary > 425) + 1 * (Salary > 750)"
RESPONSES = {
    "binomial": "Salary > 425",
    "poisson": "1 + Salary // 400",
    "negative_binomial": "Salary // 50",
    "multinomial": QUARTERS,
    "ordinal": QUARTERS,
}
# Seconds, for least squares and for the other families.
SMALL_GOALS, COMPARE_GOALS = (1, 3), (10, 15)
# A small first call is abandoned after so many seconds.
PATIENCE = 30
# Method, family, the simulation's rows, columns, true terms, correlation and signal, and the
# seconds that version 0.1.0 spent compiling on the machine of docs/performance.md: the processor
# time of its first call from an empty cache, less that of its second.
LARGE = [
    ("best_subset", "gaussian", (2000, 200, 10, 0.5, 3), 13.3),
    ("best_subset", "binomial", (5000, 30, 10, 0.5, 3), 15.8),
    ("stepwise", "gaussian", (5000, 600, 20, 0.5, 3), 6.6),
    ("lasso", "gaussian", (5000, 600, 20, 0.5, 3), 11.8),
    ("lasso", "binomial", (5000, 120, 20, 0.5, 3), 11.6),
]


def from_empty_cache(measure, *arguments):
    """Run it in a new process. Where processes can fork, a server does the imports only once."""
    forks = "forkserver" in multiprocessing.get_all_start_methods()
    context = multiprocessing.get_context("forkserver" if forks else "spawn")
    context.set_forkserver_preload(IMPORTS)
    with (
        tempfile.TemporaryDirectory() as cache,
        ProcessPoolExecutor(1, context, use_cache, [cache]) as process,
    ):
        return process.submit(measure, *arguments).result()


def use_cache(folder):
    os.environ["NUMBA_CACHE_DIR"] = folder
    for name in IMPORTS:
        import_module(name)
    tier.set(AUTO)


def seconds_of(call, *arguments, **keywords):
    start = time.perf_counter()
    call(*arguments, **keywords)
    return time.perf_counter() - start


def command(*words):
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
        if main(words):
            raise lf.LeanfitError(errors.getvalue())


def function_in_command(name, words):
    """Seconds of the function, which reads the file, and of the whole command that calls it."""
    function, marks = getattr(lf, name), []

    def marked(*arguments, **keywords):
        try:
            marks.append(time.perf_counter())
            return function(*arguments, **keywords)
        finally:
            marks.append(time.perf_counter())

    setattr(lf, name, marked)
    start = time.perf_counter()
    with abandoned_when(lambda: time.perf_counter() > start + PATIENCE):
        command(name.replace("_", "-"), *words)
    return marks[1] - marks[0], time.perf_counter() - start


def first_and_second(name, family, shape, seed):
    data = simulate(*shape, seed=seed, logistic=family == "binomial")[:2]
    return [seconds_of(getattr(lf, name), *data, family=family) for _ in range(2)]


def hitters(family):
    table = pd.read_csv(HITTERS, index_col=0).dropna()
    if family == "cox":
        censored = table.assign(Salary=table.Salary.clip(upper=1000), seen=table.Salary < 1000)
        return "Surv(Salary, seen) ~ .", censored
    return "Salary ~ .", table.assign(Salary=table.eval(RESPONSES.get(family, "Salary")))


def small(names, family, goals):
    """The slowest command counts."""
    (formula, table), seconds = hitters(family), {}
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(file := os.path.join(folder, "hitters.csv"), index=False)
        for name in names:
            if FAMILIES[family].joint and name in ("pcr", "pls"):
                continue
            words = [file, f"--formula={formula}", f"--family={family}"]
            words += ["--max-size=2"] * (name == "all_subsets")
            seconds[name] = from_empty_cache(function_in_command, name, words)
    slowest, rest = max(whole for _, whole in seconds.values()), seconds.values()
    remarks = [
        f"goal {goals[family != 'gaussian']} s" + "; abandoned" * (slowest > PATIENCE),
        ", ".join(f"{name} {own:.1f}" for name, (own, _) in seconds.items()),
        f"the command adds up to {max(whole - own for own, whole in rest):.2f}",
    ]
    return Result("", slowest, remark="; ".join(remarks))


def large(name, family, shape, released, seed):
    first, second = from_empty_cache(first_and_second, name, family, shape, seed)
    return Result("", first - second, "0.1.0", released, 2, remark=f"the call takes {first:.1f} s")


def everything():
    return Result("", from_empty_cache(seconds_of, command, "compile"))


def warm(call, *arguments, **keywords):
    return Result("", timed_warm(partial(call, *arguments, **keywords))[0])


def jobs(seed):
    words = [sys.executable, "-m", "leanfit", "--help"]
    yield "`leanfit --help`", partial(warm, subprocess.run, words, check=True, capture_output=True)
    for family in FAMILIES:
        yield f"first calls, {family}", partial(small, METHODS, family, SMALL_GOALS)
    for family in FAMILIES:
        yield f"first `compare`, {family}", partial(small, ["compare"], family, COMPARE_GOALS)
    for name, family, shape, released in LARGE:
        job = f"wait of a first `{name}`, {shape[0]:,} x {shape[1]}, {family}"
        yield job, partial(large, name, family, shape, released, seed)
    yield "`leanfit compile`", everything
    formula, table = hitters("gaussian")
    x = pd.get_dummies(table.drop(columns="Salary"), drop_first=True).to_numpy(float)
    yield "warm `best_subset`, arrays", partial(warm, lf.best_subset, x, table["Salary"].to_numpy())
    yield "warm `compare`, gaussian", partial(warm, lf.compare, formula, table)
    yield "warm `compare`, binomial", partial(warm, lf.compare, *hitters("binomial"))
