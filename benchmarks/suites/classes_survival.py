"""Several classes, ordered classes and survival times."""

import json
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import leanfit as lf
from harness import Result, timed, timed_in_r, timed_warm
from workloads import simulate, workload

FOLDS, PEER_SECONDS, START_UP_SECONDS = 10, 25, 2
STEPPED = {
    "cox": ("survival", "coxph(Surv(time, status) ~ ., data)", "time = y[, 1], status = y[, 2]"),
    "multinomial": ("nnet", "multinom(y ~ ., data, trace = FALSE)", "y = factor(y)"),
    "ordinal": ("MASS", "polr(y ~ ., data)", "y = ordered(y)"),
}
# It fits each fold and all rows, but is spared the scoring. Its multinomial loss is divided by the
# classes, and a group's penalty is multiplied by the root of its size.
ADELIE_SCRIPT = """
import sys, numpy as np, adelie
from harness import timed

x, y, labels, penalties = np.load("given.npz").values()
def path(rows):
    if sys.argv[1] == "cox":
        times, events = np.ascontiguousarray(y[rows].T)
        glm, scale = adelie.glm.cox(np.zeros(len(times)), times, events), 1
    else:
        glm, scale = adelie.glm.multinomial(np.eye(y.max() + 1)[y[rows]]), (y.max() + 1) ** -1.5
    return adelie.grpnet(
        np.asfortranarray(x[rows]), glm, lmda_path=scale * penalties,
        intercept=sys.argv[1] != "cox", early_exit=False, progress_bar=False,
    )
seconds, fits = timed(lambda: [path(labels != k) for k in range(-1, labels.max() + 1)])
print([seconds, fits[0].betas.toarray()[int(sys.argv[2])].tolist()])
"""


def jobs(seed):
    for family in STEPPED:
        yield f"backward by AIC, {family}, 2,000 x 30", partial(backward, family, seed)
        yield f"exact by default, {family}, 2,000 x 30", partial(exact, family, seed)
    yield "backward by AIC, ordinal, BEPS", partial(backward, "ordinal", seed, "BEPS")
    for family in ("cox", "multinomial"):
        for rows, columns in ((5000, 50), (300, 3000)):
            name = f"lasso with CV, {family}, {rows:,} x {columns:,}"
            yield name, partial(lasso, family, rows, columns, seed)


def sample(family, rows, columns, seed):
    x, _, coef = simulate(rows, columns, 10, 0.5, 0.5, seed)
    rng, eta = np.random.default_rng([seed, 1]), x @ coef
    eta /= eta.std()
    if family == "cox":
        event, censoring = rng.exponential(np.exp(-eta)), rng.exponential(2, rows)
        return x, np.column_stack([np.minimum(event, censoring), event < censoring])
    if family == "ordinal":
        return x, np.digitize(eta + rng.logistic(size=rows), [-1.2, 0, 1.2])
    slopes = 0.3 * (coef != 0)[:, None] * rng.normal(size=(columns, 4))
    return x, (x @ slopes + rng.gumbel(size=(rows, 4))).argmax(axis=1)


def backward(family, seed, table=None):
    x, y = workload(table) if table else sample(family, 2000, 30, seed)
    keywords = {"family": family, "direction": "backward", "by": "aic", "stop": True}
    seconds, fit = timed_warm(lambda: lf.stepwise(x, y, **keywords))
    package, full, response = STEPPED[family]

    def step(limit):
        peer_seconds, terms = timed_in_r(
            package,
            f"step({full}, trace = 0)",
            "attr(terms(fit), 'term.labels')",
            setup=f"data <- data.frame(x, {response})",
            time_limit=limit,
            x=x,
            y=y,
        )
        return peer_seconds, terms and list(fit.terms) == terms

    return against_fastest(seconds, 50, {"R step": step})


def against_fastest(seconds, goal, peers):
    """Each peer takes a time limit, and gives its seconds and whether it agrees.

    Only the fastest counts, so a later one is stopped once it has clearly lost.
    """
    finished, remarks, limit = [], [], PEER_SECONDS
    for name, run in peers.items():
        try:
            peer_seconds, agrees = run(limit + START_UP_SECONDS)
        except subprocess.TimeoutExpired:
            ratio = "" if finished else f", or {limit / seconds:.0f}x"
            remarks.append(f"{name} over {limit:.0f} s{ratio}")
            continue
        if peer_seconds is None:
            remarks.append(f"{name} not installed")
        else:
            finished.append(Result("", seconds, name, peer_seconds, goal, agrees))
            limit = min(limit, max(peer_seconds, 5))
    fastest, *slower = sorted(finished, key=lambda each: each.ratio) or [
        Result("", seconds, goal=goal)
    ]
    remarks += [f"{each.peer} {each.peer_seconds:.3g} s" for each in slower]
    agrees = all(each.agrees for each in finished) if finished else None
    return fastest._replace(agrees=agrees, remark="; ".join(remarks))


def exact(family, seed):
    x, y = sample(family, 2000, 30, seed)
    seconds, fit = timed_warm(lambda: lf.best_subset(x, y, family=family))
    return Result("", seconds, remark=f"optimal={fit.optimal}")


def lasso(family, rows, columns, seed):
    """All sides get standardised columns, and the same penalties and folds."""
    (x, y), labels = sample(family, rows, columns, seed), np.arange(rows) % FOLDS
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    lf.lasso(x[: rows // 4, : columns // 4], y[: rows // 4], family=family, cv=2)  # a warm-up
    seconds, fit = timed(lambda: lf.lasso(x, y, family=family, cv=labels))
    given = {"x": x, "y": y, "labels": labels, "penalties": fit.path["penalty"].to_numpy()}
    order = (adelie, glmnet) if family == "cox" else (glmnet, adelie)
    peers = {peer.__name__: partial(peer, fit, given) for peer in order}
    return against_fastest(seconds, 3, peers)


def glmnet(fit, given, limit):
    response = "survival::Surv(y[, 1], y[, 2])" if fit.family == "cox" else "y"
    seconds, chosen = timed_in_r(
        "glmnet",
        f"cv.glmnet(x, {response}, family = '{fit.family}', type.multinomial = 'grouped', "
        "lambda = penalties, foldid = labels + 1)",
        "fit$index[1] - 1",
        time_limit=limit,
        **given,
    )
    return seconds, chosen and abs(chosen[0] - fit.chosen) <= 1


def adelie(fit, given, limit):
    if not (python := os.environ.get("ADELIE_PYTHON")):
        return None, None
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "given.npz"), **given)
        output = subprocess.check_output(
            [python, "-c", ADELIE_SCRIPT, fit.family, str(fit.chosen)],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
            timeout=limit,
        )
    seconds, coef = json.loads(output)
    ours = fit.coef.reindex([f"x{k}" for k in range(given["x"].shape[1])], fill_value=0.0)
    return seconds, np.allclose(np.ravel(ours), coef, atol=0.01)
