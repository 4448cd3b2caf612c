"""Best subset for logistic regression."""

from functools import partial

import numpy as np

import leanfit as lf
from harness import Result, timed, timed_in_r, timed_warm
from recovery import SEEDS, recovery
from workloads import workload

WIDE_SIZES = 30


def jobs(seed):
    for by in ("aic", "bic"):
        yield f"exact, logit-40, {by.upper()}", partial(exact, "logit-40", by, 20, seed)
    yield "exact, HealthInsurance, BIC", partial(exact, "HealthInsurance", "bic", None, seed)
    yield f"swap search, logit-wide to size {WIDE_SIZES}", partial(swaps, seed)
    job = partial(recovery, "logit-wide", search, abess, seed, logistic=True)
    yield f"recovery, logit-wide, {SEEDS} seeds", job


def exact(name, by, goal, seed):
    x, y = workload(name, seed)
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
    return Result("", seconds, "BranchGLM", peer_seconds, goal, agrees, remark)


def search(x, y):
    return lf.best_subset(x, y, prove="none", max_size=WIDE_SIZES)


def abess(x, y, sizes=range(WIDE_SIZES + 1)):
    from abess.linear import LogisticRegression

    return np.flatnonzero(LogisticRegression(support_size=list(sizes), thread=0).fit(x, y).coef_)


def swaps(seed):
    x, y = workload("logit-wide", seed)
    seconds, fit = timed_warm(lambda: search(x, y))
    peer_seconds, chosen = timed_warm(lambda: abess(x, y))
    peers = [chosen, *(abess(x, y, [size]) for size in (1, 5, 10, 20, WIDE_SIZES))]
    supports = [support for support in peers if len(support)]
    theirs = np.array([lf.fit(x[:, support], y).path["deviance"][0] for support in supports])
    ours = fit.path.set_index("size")["deviance"][list(map(len, supports))].to_numpy()
    remark = f"deviance at size {WIDE_SIZES}: {ours[-1]:.1f} against {theirs[-1]:.1f}"
    return Result(
        "", seconds, "abess", peer_seconds, 2, bool((ours <= theirs + 1e-6).all()), remark
    )
