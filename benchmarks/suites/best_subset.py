"""Exact best subset, least squares."""

import tracemalloc
from functools import partial
from time import perf_counter

import numpy as np
import pandas as pd

import leanfit as lf
from harness import Result, timed, timed_in_r, timed_warm
from workloads import workload

ALL_SIZES = ("half-50", "hard-50", "sparse-60", "half-60", "hard-60")
BY_BIC = ("hard-50", "hard-60", "sparse-80", "sparse-100", "diabetes-64")
GOAL = 25
FRONTIER = (("sparse-80", "all"), ("half-80", "all"), ("diabetes-64", "all"), ("hard-80", "winner"))


def jobs(seed):
    for name in ALL_SIZES:
        yield f"all sizes, {name}", partial(all_sizes, name, seed, GOAL)
    for name in BY_BIC:
        yield f"BIC, {name}", partial(by_bic, name, seed)
    for name in ("concrete ^2", "Auto ^2"):
        yield f"all sizes, {name}", partial(all_sizes, name, seed, None)
    yield "small: all sizes, hard-30", partial(all_sizes, "hard-30", seed, 1)
    yield "factors: all sizes, 40 terms with 10 factors", partial(with_factors, seed)
    yield "memory: default call, sparse-100", partial(memory, seed)
    for name, prove in FRONTIER:
        job = f"frontier: {'all sizes' if prove == 'all' else 'BIC'}, {name}"
        yield job, partial(frontier, name, prove, seed)


def all_sizes(name, seed, goal):
    x, y = workload(name, seed)
    seconds, fit = timed_warm(lambda: lf.best_subset(x, y, prove="all"))
    sizes = f"size = 2:{x.shape[1] + 1}"
    peer_seconds, rss = timed_in_r(
        "lmSubsets", "lmSubsets(x, y)", f"deviance(fit, {sizes})", x=x, y=y
    )
    agrees = rss and fit.path["proven"].all() and np.allclose(fit.path["deviance"][1:], rss, 1e-9)
    return Result("", seconds, "lmSubsets", peer_seconds, goal, agrees and bool(agrees))


def by_bic(name, seed):
    x, y = workload(name, seed)
    seconds, fit = timed_warm(lambda: lf.best_subset(x, y, prove="winner"))
    default_seconds, _ = timed(lambda: lf.best_subset(x, y))
    peer_seconds, rss = timed_in_r(
        "lmSubsets", "lmSelect(x, y, penalty = 'BIC')", "deviance(fit)", x=x, y=y
    )
    agrees = rss and fit.optimal and np.isclose(fit.path["deviance"][fit.chosen], rss[0], 1e-9)
    remark = f'prove="auto" takes {default_seconds:.3f} s'
    return Result("", seconds, "lmSubsets", peer_seconds, GOAL, agrees and bool(agrees), remark)


def with_factors(seed):
    """Ten of the columns are cut into factors of 3 to 6 levels."""
    x, y = workload("hard-40", seed)
    table = pd.DataFrame(x).add_prefix("x")
    for count, name in enumerate(table.columns[::4]):
        table[name] = pd.qcut(table[name], 3 + count % 4, labels=False).astype("category")
    seconds, fit = timed_warm(lambda: lf.best_subset(table, y, prove="all"))
    dummies = pd.get_dummies(table, drop_first=True, dtype=float)
    plain_seconds, _ = timed(lambda: lf.best_subset(dummies, y, prove="all"))
    remark = f"its {dummies.shape[1]} columns as plain terms take {plain_seconds:.3f} s"
    return Result("", seconds, remark=f"{proven_sizes(fit)}; {remark}")


def memory(seed):
    x, y = workload("sparse-100", seed)
    seconds, _ = timed_warm(lambda: lf.best_subset(x, y))
    tracemalloc.start()
    lf.best_subset(x, y, prove="all", time_limit=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return Result("", seconds, remark=f"a search of all sizes peaks at {peak / 1e6:.0f} MB")


def frontier(name, prove, seed):
    x, y = workload(name, seed)
    lf.best_subset(x[:, :10], y)
    start = perf_counter()
    fit = lf.best_subset(x, y, prove=prove)
    remark = proven_sizes(fit) if prove == "all" else f"optimal={fit.optimal}"
    return Result("", perf_counter() - start, remark=remark)


def proven_sizes(fit):
    return f"{fit.path['proven'].sum()} of {len(fit.path)} sizes proven"


def conclusion(results):
    ratios = [result.ratio for result in results if result.goal == GOAL]
    if None in ratios:
        return "lmSubsets is not installed, so there are no ratios."
    mean = np.exp(np.mean(np.log(ratios)))
    return f"Geometric mean over the first {len(ratios)} jobs: {mean:.0f}x (goal 100x)."
