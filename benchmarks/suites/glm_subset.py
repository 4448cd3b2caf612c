"""Best subset for logistic regression."""

from functools import partial
from time import perf_counter

import numpy as np
from harness import Result, timed, timed_in_r, timed_warm
from workloads import SHAPES, simulate, workload

import leanfit as lf

WIDE_SIZES, RECOVERY_SEEDS = 30, 20


def jobs(seed):
    for by in ("aic", "bic"):
        yield f"exact, logit-40, {by.upper()}", partial(exact, by, seed)
    yield f"swap search, logit-wide to size {WIDE_SIZES}", partial(swaps, seed)
    yield f"recovery, logit-wide, {RECOVERY_SEEDS} seeds", partial(recovery, seed)


def exact(by, seed):
    x, y = workload("logit-40", seed)
    seconds, fit = timed_warm(lambda: lf.best_subset(x, y, by=by))
    winner_seconds, _ = timed(lambda: lf.best_subset(x, y, by=by, prove="winner"))
    peer_seconds, best = timed_in_r(
        "BranchGLM",
        f"VariableSelection(y ~ ., data, 'binomial', 'logit', metric = '{by.upper()}', "
        "parallel = TRUE, nthreads = parallel::detectCores(), showprogress = FALSE)",
        "fit$bestmetrics[1]",
        setup="data <- data.frame(x, y)",
        x=x,
        y=y,
    )
    agrees = None if best is None else fit.optimal and fit.path[by].min() <= best[0] + 1e-4
    remark = f'prove="winner" takes {winner_seconds:.3f} s'
    return Result("", seconds, "BranchGLM", peer_seconds, 20, agrees, remark)


def search(x, y):
    return lf.best_subset(x, y, prove="none", max_size=WIDE_SIZES)


def abess(x, y, sizes):
    from abess.linear import LogisticRegression

    return LogisticRegression(support_size=list(sizes), thread=0).fit(x, y)


def swaps(seed):
    x, y = workload("logit-wide", seed)
    seconds, fit = timed_warm(lambda: search(x, y))
    peer_seconds, chosen = timed(lambda: abess(x, y, range(WIDE_SIZES + 1)))
    peers = [chosen, *(abess(x, y, [size]) for size in (1, 5, 10, 20, WIDE_SIZES))]
    supports = [np.flatnonzero(peer.coef_) for peer in peers if peer.coef_.any()]
    theirs = np.array([lf.fit(x[:, support], y).path["deviance"][0] for support in supports])
    ours = fit.path.set_index("size")["deviance"][list(map(len, supports))].to_numpy()
    remark = f"deviance at size {WIDE_SIZES}: {ours[-1]:.1f} against {theirs[-1]:.1f}"
    return Result(
        "", seconds, "abess", peer_seconds, 2, bool((ours <= theirs + 1e-6).all()), remark
    )


def recovery(seed):
    """True and false terms in the model that each side chooses, both by their default EBIC."""
    seconds, found = np.zeros(2), np.zeros((2, 2), dtype=int)
    for each in range(seed, seed + RECOVERY_SEEDS):
        x, y, coef = simulate(*SHAPES["logit-wide"], seed=each, logistic=True)
        times, supports = zip(
            *(once(side, x, y) for side in (our_choice, abess_choice)), strict=True
        )
        seconds += times
        found += [[np.count_nonzero(coef[s]), np.count_nonzero(coef[s] == 0)] for s in supports]
    remark = "true and false terms: {} and {}, against {} and {}".format(*found.ravel())
    return Result("", seconds[0], "abess", seconds[1], 2, bool(found[0, 0] >= found[1, 0]), remark)


def our_choice(x, y):
    return np.array([int(term[1:]) for term in search(x, y).terms], dtype=int)


def abess_choice(x, y):
    return np.flatnonzero(abess(x, y, range(WIDE_SIZES + 1)).coef_)


def once(side, x, y):
    start = perf_counter()
    support = side(x, y)
    return perf_counter() - start, support
