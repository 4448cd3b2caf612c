"""Counts and amounts."""

from functools import partial

import numpy as np

import leanfit as lf
from harness import Result, timed, timed_in_r, timed_warm
from workloads import simulate, workload

FOLDS = 10
# A peer's search takes longer as terms are less clear. These variances of the linear predictor,
# times a row's information, come to about 0.3, as in the logistic and ordinal workloads.
SIGNALS = {"gamma": 0.15, "negative_binomial": 0.25, "tweedie": 0.35}


def jobs(seed):
    yield "backward by AIC, negative binomial, 2,000 x 30", partial(backward, seed)
    yield (
        "backward by AIC, negative binomial, DoctorVisits",
        partial(backward, seed, "DoctorVisits"),
    )
    yield "exact by BIC, gamma, 2,000 x 30", partial(exact_gamma, seed)
    for family in ("negative_binomial", "tweedie"):
        yield f"exact by default, {family}, 2,000 x 30", partial(exact, family, seed)
    for family in ("gamma", "tweedie", "negative_binomial"):
        yield f"lasso with CV, {family}, 5,000 x 50", partial(lasso, family, seed)


def sample(family, rows, columns, seed):
    x, _, coef = simulate(rows, columns, 10, 0.5, SIGNALS[family], seed)
    rng, mean = np.random.default_rng([seed, 1]), np.exp(1 + x @ coef)
    if family == "tweedie":
        return x, rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean))
    amounts = mean * rng.gamma(2, 0.5, rows)
    return x, amounts if family == "gamma" else rng.poisson(amounts)


def backward(seed, table=None):
    """`step` holds theta while it compares drops. MASS's `stepAIC` does not, and is far slower."""
    x, y = workload(table) if table else sample("negative_binomial", 2000, 30, seed)
    keywords = {"family": "negative_binomial", "direction": "backward", "by": "aic", "stop": True}
    seconds, fit = timed_warm(lambda: lf.stepwise(x, y, **keywords))
    peer_seconds, terms = timed_in_r(
        "MASS",
        "step(glm.nb(y ~ ., data), trace = 0)",
        "names(coef(fit))[-1]",
        setup="data <- data.frame(x, y)",
        x=x,
        y=y,
    )
    return Result("", seconds, "R step", peer_seconds, 100, terms and list(fit.terms) == terms)


def exact_gamma(seed):
    x, y = sample("gamma", 2000, 30, seed)
    seconds, fit = timed_warm(lambda: lf.best_subset(x, y, family="gamma", by="bic"))
    winner_seconds, _ = timed(
        lambda: lf.best_subset(x, y, family="gamma", by="bic", prove="winner")
    )
    peer_seconds, chosen = timed_in_r(
        "BranchGLM",
        "VariableSelection(y ~ ., data, 'gamma', 'log', metric = 'BIC', "
        "parallel = TRUE, nthreads = parallel::detectCores(), showprogress = FALSE)",
        "which(fit$bestmodels[-1, 1] != 0) - 1",
        setup="data <- data.frame(x, y)",
        x=x,
        y=y,
    )
    agrees = chosen and fit.optimal and fit.terms == tuple(f"x{k}" for k in chosen)
    remark = f'prove="winner" takes {winner_seconds:.3f} s'
    return Result("", seconds, "BranchGLM", peer_seconds, 20, agrees, remark)


def exact(family, seed):
    x, y = sample(family, 2000, 30, seed)
    seconds, fit = timed_warm(lambda: lf.best_subset(x, y, family=family))
    return Result("", seconds, remark=f"optimal={fit.optimal}")


def lasso(family, seed):
    """Both sides get standardised columns, and the same penalties and folds."""
    from glum import GeneralizedLinearRegressorCV, NegativeBinomialDistribution
    from sklearn.model_selection import KFold

    x, y = sample(family, 5000, 50, seed)
    x, folds = (x - x.mean(axis=0)) / x.std(axis=0), KFold(FOLDS)
    seconds, fit = timed_warm(lambda: lf.lasso(x, y, family=family, cv=folds, standardize=False))
    theirs = {"gamma": "gamma", "tweedie": "tweedie (1.5)"}.get(family)
    peer = GeneralizedLinearRegressorCV(
        family=theirs or NegativeBinomialDistribution(1 / fit.theta),
        link="log",
        l1_ratio=1,
        alphas=fit.path["penalty"].to_numpy(),
        cv=folds,
        n_jobs=-1,
    )
    peer_seconds, _ = timed_warm(lambda: peer.fit(x, y))
    row = int(np.abs(fit.path["penalty"] - peer.alpha_).argmin())
    agrees = abs(row - fit.chosen) <= 1 and np.allclose(
        fit.coef_path.iloc[row, 1:], peer.coef_, atol=1e-3
    )
    return Result("", seconds, "glum", peer_seconds, 10 if family == "gamma" else None, agrees)
