"""Swap search, least squares."""

import tracemalloc
from functools import partial
from time import perf_counter

import numpy as np

import leanfit as lf
from harness import Result, timed, timed_warm
from recovery import SEEDS, recovery
from workloads import simulate, workload

WIDE_SIZES = 50


def jobs(seed):
    for name in ("wide", "wide-600", "NCI60"):
        yield f"{name} to size {WIDE_SIZES}", partial(wide, name, seed)
    yield f"recovery, wide, {SEEDS} seeds", partial(recovery, "wide", search, abess, seed)
    for name in ("sparse-50", "half-50", "hard-50"):
        problems = (partial(workload, name, each) for each in range(seed, seed + SEEDS))
        yield f"optima found, {name}, {SEEDS} seeds", partial(optima, problems)
    problems = (partial(part_of_diabetes, each) for each in range(seed, seed + SEEDS))
    yield f"optima found, 45 columns of diabetes-64, {SEEDS} seeds", partial(optima, problems)
    yield "1,000 x 100,000, default call", partial(memory, seed)


def search(x, y):
    return lf.best_subset(x, y, max_size=WIDE_SIZES)


def abess(x, y, sizes=range(WIDE_SIZES + 1)):
    """The columns that abess chooses, by its default EBIC as on our side."""
    from abess.linear import LinearRegression

    return np.flatnonzero(LinearRegression(support_size=list(sizes), thread=0).fit(x, y).coef_)


def wide(name, seed):
    x, y = workload(name, seed)
    seconds, fit = timed_warm(lambda: search(x, y))
    peer_seconds, chosen = timed_warm(lambda: abess(x, y))
    supports = [chosen, *(abess(x, y, [size]) for size in (1, 5, 10, 20, 35, WIDE_SIZES))]
    theirs = np.array([lf.fit(x[:, support], y).path["deviance"][0] for support in supports])
    ours = fit.path["deviance"][list(map(len, supports))].to_numpy()
    remark = f"deviance at size {WIDE_SIZES}: {ours[-1]:.1f} against {theirs[-1]:.1f}"
    agrees = bool((ours <= theirs * (1 + 1e-9)).all())
    return Result("", seconds, "abess", peer_seconds, 3, agrees, remark)


def part_of_diabetes(seed):
    x, y = workload("diabetes-64")
    return x[:, np.random.default_rng(seed).permutation(64)[:45]], y


def optima(problems):
    hits = []
    for problem in problems:
        x, y = problem()
        found, best = (lf.best_subset(x, y, prove=prove).path for prove in ("none", "all"))
        hits.extend(found["deviance"] <= best["deviance"] * (1 + 1e-9))
    seconds, _ = timed(lambda: lf.best_subset(x, y, prove="none"))
    return Result("", seconds, remark=f"the optimum at {np.mean(hits):.1%} of sizes (goal 95%)")


def memory(seed):
    x, y, _ = simulate(1000, 100_000, 20, 0.5, 4, seed=seed)
    tracemalloc.start()
    start = perf_counter()
    lf.best_subset(x, y)
    seconds, peak = perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    remark = f"peak memory, input included, {1 + peak / x.nbytes:.2f} times the input (goal 3)"
    return Result("", seconds, remark=remark)
