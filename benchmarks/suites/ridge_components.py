"""Ridge, PCR and PLS."""

from contextlib import redirect_stdout
from functools import partial
from io import StringIO

import numpy as np

import leanfit as lf
from harness import Result, timed, timed_in_r, timed_warm
from workloads import workload

FOLDS = 10


def jobs(seed):
    for name, goal in (("tall", 10), ("mid", 10), ("wide", 2), ("NCI60", 2), ("Chicago", 10)):
        yield f"ridge by leave-one-out, {name}", partial(ridge_press, name, goal, seed)
    for name in ("mid", "meats"):
        yield f"PLS with CV, {name}, 30 components", partial(pls_cv, name, seed)
    for name, most in (("mid", 100), ("meats", 30)):
        yield f"PCR with CV, {name}, {most} components", partial(pcr_cv, name, most, seed)
    for method in (lf.ridge, lf.pcr, lf.pls):
        yield f"{method.__name__} with its defaults, wide", partial(defaults, method, seed)


def standardised(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def ridge_press(name, goal, seed):
    from sklearn.linear_model import RidgeCV

    x, y = workload(name, seed)
    # The peer does not scale, so both sides get columns that are scaled already.
    x = standardised(x)
    penalties = np.geomspace(1, 1e-3, 100) * (1000 if x.shape[1] > len(y) else 1)
    seconds, fit = timed_warm(lambda: lf.ridge(x, y, penalty=penalties, by="press"))
    peer_seconds, peer = timed(lambda: RidgeCV(alphas=len(y) * penalties).fit(x, y))
    agrees = np.isclose(fit.path["press"].min(), -peer.best_score_ * len(y), rtol=1e-8)
    agrees &= np.allclose(fit.coef.to_numpy()[1:], peer.coef_, atol=1e-8)
    return Result("", seconds, "scikit-learn", peer_seconds, goal, bool(agrees))


def in_equal_folds(name, seed):
    """Then the mean over the folds is the mean over the rows, which R gives."""
    x, y = workload(name, seed)
    rows = len(y) // FOLDS * FOLDS
    return x[:rows], y[:rows], np.arange(rows) % FOLDS


def pls_cv(name, seed):
    x, y, labels = in_equal_folds(name, seed)
    seconds, fit = timed_warm(lambda: lf.pls(x, y, max_size=30, cv=labels))
    try:
        from ikpls.fast_cross_validation.numpy import PLS
    except ImportError:
        return Result("", seconds, "ikpls", None, 2)

    def errors(actual, predicted):
        return ((predicted - actual) ** 2).mean(axis=(1, 2))

    def peer(algorithm):
        # Its worker processes cost more than they save here; BLAS still has every core.
        with redirect_stdout(StringIO()):
            return PLS(algorithm).cross_validate(x, y, 30, labels, errors, n_jobs=1, verbose=0)

    # Its second algorithm squares the condition number, so the first gives the answers.
    (first, folds), (second, _) = (timed_warm(partial(peer, algorithm)) for algorithm in (1, 2))
    peer_seconds = min(first, second)
    agrees = np.allclose(fit.path["cv_error"][1:], np.mean(list(folds.values()), axis=0), rtol=1e-8)
    return Result("", seconds, "ikpls", peer_seconds, 2, agrees)


def pcr_cv(name, most, seed):
    x, y, labels = in_equal_folds(name, seed)
    seconds, fit = timed_warm(lambda: lf.pcr(x, y, max_size=most, cv=labels))
    peer_seconds, press = timed_in_r(
        "pls",
        f"pcr(y ~ x, {most}, scale = TRUE, validation = 'CV', "
        "segments = split(seq_along(y), labels))",
        "as.vector(fit$validation$PRESS)",
        x=x,
        y=y,
        labels=labels,
    )
    agrees = press and np.allclose(fit.path["cv_error"][1:] * len(y), press, rtol=1e-6)
    return Result("", seconds, "R pls", peer_seconds, 20, agrees)


def defaults(method, seed):
    x, y = workload("wide", seed)
    return Result("", timed_warm(lambda: method(x, y))[0])
