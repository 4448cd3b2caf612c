"""Time limits, Ctrl-C and factors of many levels.

Each job is run once, after a small one that compiles what it needs.
"""

import os
import signal
import threading
import time
from functools import partial

import numpy as np
import pandas as pd

import leanfit as lf
from harness import Result, once
from workloads import simulate, workload

LIMIT_SECONDS, INTERRUPT_AFTER = 2, 1.0


def numbers(rows, columns, family, seed, scale=1):
    """Many weak and correlated signals, so that no proof is quick."""
    rows, columns = max(rows // scale, 100), columns if columns < 200 else columns // scale
    x, y, coef = simulate(rows, columns, min(columns // 2, 30), 0.8, 1, seed)
    eta = x @ coef
    return x, y if family == "gaussian" else response(eta / eta.std(), family, seed)


def response(eta, family, seed):
    rng = np.random.default_rng([seed, 1])
    if family == "binomial":
        return 1 * (rng.logistic(size=len(eta)) < eta)
    return rng.poisson(np.exp(eta / 2)) if family == "poisson" else rng.normal(eta)


def stores(columns, levels, family, seed, scale=1):
    rng, rows = np.random.default_rng(seed), 30_000 // scale
    data = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    eta = data["x0"] + data["x1"] / 2 + data["x2"] / 5
    for name, count in zip(("store", "item"), levels, strict=False):
        codes = rng.integers(count // scale, size=rows)
        data[name], eta = pd.Categorical(codes), eta + 2 * rng.normal(size=count)[codes]
    return data, response(eta.to_numpy(), family, seed)


def public_table(name, family, seed, scale=1):
    x, y = workload(name)
    return x[::scale], y[::scale]


PROBLEMS = {
    "tall, 500,000 x 80": (partial(numbers, 500_000, 80), "gaussian", {}),
    "tall logistic, 500,000 x 40": (partial(numbers, 500_000, 40), "binomial", {}),
    "square, 4,000 x 2,000": (partial(numbers, 4000, 2000), "gaussian", {}),
    "wide, 500 x 20,000": (partial(numbers, 500, 20_000), "gaussian", {}),
    "wide logistic, 500 x 5,000": (partial(numbers, 500, 5000), "binomial", {}),
    "Poisson, 5,000 x 150": (partial(numbers, 5000, 150), "poisson", {}),
    "logistic with folds, 20,000 x 60": (partial(numbers, 20_000, 60), "binomial", {"cv": 10}),
    "leave-one-out, 5,000 x 20": (partial(numbers, 5000, 20), "gaussian", {"cv": "loo"}),
    "Caravan": (partial(public_table, "Caravan"), "binomial", {}),
    "3,000 levels and 40 columns": (partial(stores, 40, [3000]), "gaussian", {}),
    "3,000 levels and 5 columns, logistic": (partial(stores, 5, [3000]), "binomial", {}),
    "3,000 levels and 40 columns, Poisson": (partial(stores, 40, [3000]), "poisson", {}),
    "3,000 and 300 levels": (partial(stores, 5, [3000, 300]), "gaussian", {}),
    "3,000 and 300 levels, logistic": (partial(stores, 5, [3000, 300]), "binomial", {}),
}
INTERRUPTED = ("tall logistic, 500,000 x 40", "square, 4,000 x 2,000")
METHODS = (lf.fit, lf.best_subset, lf.stepwise, lf.ridge, lf.lasso, lf.elastic_net, lf.pcr, lf.pls)


def jobs(seed):
    for method in (lf.best_subset, lf.stepwise, lf.all_subsets, lf.fit):
        yield f"levels: {method.__name__}, 5 columns", partial(many_levels, method, 5, seed)
    yield "levels: best_subset, 40 columns", partial(many_levels, lf.best_subset, 40, seed)
    yield "levels: best_subset, 10 folds", partial(many_levels, lf.best_subset, 5, seed, cv=10)
    for name in PROBLEMS:
        yield f"time_limit={LIMIT_SECONDS}: {name}", partial(limited, name, seed)
    for name in INTERRUPTED:
        for method in METHODS:
            yield f"Ctrl-C: {method.__name__}, {name}", partial(interrupted, method, name, seed)
        yield (
            f"Ctrl-C: all_subsets, {name}",
            partial(interrupted, lf.all_subsets, name, seed, max_size=1),
        )


def many_levels(method, columns, seed, **keywords):
    method(*stores(columns, [3000], "gaussian", seed, scale=10), **keywords)
    x, y = stores(columns, [3000], "gaussian", seed)
    seconds, fit = once(lambda: method(x, y, **keywords))
    printing, predicting = once(fit.summary)[0], once(lambda: fit.predict(x))[0]
    return Result("", seconds, remark=f"summary {printing:.2f} s, predict {predicting:.2f} s")


def prepared(method, name, seed, **keywords):
    make, family, own = PROBLEMS[name]
    call = partial(method, family=family, **own, **keywords)
    brief = {"time_limit": 0.2} if method is lf.best_subset else {}
    call(*make(family, seed, scale=20), **brief)
    return partial(call, *make(family, seed))


def limited(name, seed):
    call = prepared(lf.best_subset, name, seed, prove="all", time_limit=LIMIT_SECONDS)
    seconds, fit = once(call)
    return Result("", seconds, remark=f"optimal={fit.optimal}")


def interrupted(method, name, seed, **keywords):
    """The seconds from the signal until the call has ended."""
    call = prepared(method, name, seed, **keywords)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(INTERRUPT_AFTER, os.kill, (os.getpid(), signal.SIGINT))
    due = time.perf_counter() + INTERRUPT_AFTER
    try:
        timer.start()
        call()
        timer.cancel()
        timer.join()
    except KeyboardInterrupt:
        return Result("", time.perf_counter() - due)
    return Result("", 0.0, remark="finished before the signal")
