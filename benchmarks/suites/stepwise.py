"""Stepwise search and all subsets."""

from functools import partial

import numpy as np

import leanfit as lf
from harness import Result, timed, timed_in_r, timed_warm
from real_tables import TABLES
from workloads import workload

R_TABLE = "d <- data.frame(x, y = y)"
R_TERMS = "attr(terms(fit), 'term.labels')"


def path(name, direction, seed):
    x, y = workload(name, seed)
    seconds, fit = timed_warm(lambda: lf.stepwise(x, y, direction=direction))
    call = f"regsubsets(x, y, nvmax = ncol(x), method = '{direction}')"
    peer_seconds, rss = timed_in_r("leaps", call, "fit$ress[, 1]", x=x, y=y)
    agrees = rss and bool(np.allclose(fit.path["deviance"], rss, rtol=1e-9))
    return Result("", seconds, "leaps", peer_seconds, 5, agrees)


def both_ways(x, y):
    return timed_warm(lambda: lf.stepwise(x, y, direction="both", start=".", by="aic"))


def least_squares_step(name, seed):
    x, y = workload(name, seed)
    seconds, fit = both_ways(x, y)
    call = "step(lm(y ~ ., d), direction = 'both', trace = 0)"
    peer_seconds, terms = timed_in_r("stats", call, R_TERMS, R_TABLE, x=x, y=y)
    return Result("", seconds, "R step", peer_seconds, 100, terms and set(terms) == set(fit.terms))


def logistic_step(name, seed):
    x, y = workload(name, seed)
    seconds, fit = both_ways(x, y)
    calls = {
        "R step": (
            "stats",
            "step(glm(y ~ ., binomial, d), direction = 'both', trace = 0)",
            R_TERMS,
        ),
        "BranchGLM backward": (
            "BranchGLM",
            "VariableSelection(y ~ ., d, 'binomial', 'logit', type = 'backward', metric = 'AIC',"
            " parallel = TRUE, nthreads = 2, showprogress = FALSE)",
            "setdiff(rownames(coef(fit))[coef(fit)[, 1] != 0], '(Intercept)')",
        ),
    }
    runs = {peer: timed_in_r(*call, R_TABLE, x=x, y=y) for peer, call in calls.items()}
    times = {peer: run[0] for peer, run in runs.items() if run[0] is not None}
    if not times:
        return Result("", seconds, "R step")
    fastest = min(times, key=times.get)
    remark = "; ".join(f"{peer} {time:.3g} s" for peer, time in times.items() if peer != fastest)
    agrees = set(runs["R step"][1]) == set(fit.terms)
    return Result("", seconds, fastest, times[fastest], 20, agrees, remark)


def cost_of_folds(seed):
    x, y = workload("tall", seed)
    without = timed_warm(lambda: lf.stepwise(x, y))[0]
    seconds = timed_warm(lambda: lf.stepwise(x, y, by="cv", cv=10))[0]
    return Result(
        "", seconds, remark=f"{seconds / without:.2f} times a fit without; goal at most 2"
    )


def ames(seed):
    table = TABLES["ames"]
    seconds, fit = timed_warm(
        partial(lf.stepwise, table.formula, table.frame(), by="cv", seed=seed)
    )
    return Result("", seconds, remark=f"{fit.coef_path.shape[1] - 1} columns")


def million_subsets(seed):
    x, y = workload("sparse-20", seed)
    lf.all_subsets(x[:, :3], y, cv=5)
    seconds, table = timed(lambda: lf.all_subsets(x, y, cv=5).path)
    return Result("", seconds, remark=f"{len(table):,} rows, with the table")


def jobs(seed):
    for name, direction in (("mid", "forward"), ("mid", "backward"), ("tall", "forward")):
        yield f"{direction} path, {name}", partial(path, name, direction, seed)
    for name in ("step", "Chicago"):
        yield f"both ways from the full model, {name}", partial(least_squares_step, name, seed)
    for name in ("logit-step", "HealthInsurance"):
        yield f"both ways from the full model, {name}", partial(logistic_step, name, seed)
    yield "forward with 10 folds, tall", partial(cost_of_folds, seed)
    yield "forward with 10 folds, Ames housing", partial(ames, seed)
    yield "all subsets with 5 folds, sparse-20", partial(million_subsets, seed)
