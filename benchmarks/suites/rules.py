"""Proofs under rules that bind, beside the free search.

Each rule is drawn against the free winner, so that it must give way. The goal of 0.33 is a proof
that takes at most three times as long as the free one.
"""

from functools import cache, partial

import numpy as np
import pandas as pd

import leanfit as lf
from harness import Result, timed
from real_tables import HELD_OUT
from workloads import simulate

GOAL = 1 / 3
# Of the terms in the free winner, the share whose sign is forbidden.
TURNED = 0.25


def simulated(*shape, logistic=False):
    def table(seed):
        x, y, _ = simulate(*shape, seed, logistic)
        return pd.DataFrame(x).add_prefix("x"), y

    return table


def ordinal(seed):
    x, y = simulated(1000, 30, 8, 0.4, 1)(seed)
    return x, pd.qcut(y, 4)


def cells(seed):
    frame = HELD_OUT["cells, area"].frame().drop(columns="class")
    return frame.drop(columns="area_ch_1").iloc[:, :44], np.log(frame["area_ch_1"])


TABLES = {
    "500 x 40": simulated(500, 40, 12, 0.5, 2),
    "500 x 60": simulated(500, 60, 20, 0.7, 2),
    "cells, 2019 x 44": cells,
    "logistic, 1000 x 40": simulated(1000, 40, 10, 0.4, 3, logistic=True),
    "ordinal, 1000 x 30": ordinal,
}


def signs(x, y, free, rng):
    """On every term: at random outside the free winner, and against some of its own."""
    chosen = free.coef[list(free.terms)]
    turned = rng.permutation(len(chosen)) < TURNED * len(chosen)
    drawn = pd.Series(rng.choice([-1, 1], x.shape[1]), x.columns)
    drawn[chosen.index] = np.where((chosen > 0) != turned, 1, -1)
    return {"signs": drawn.to_dict()}


def exclusive(x, y, free, rng):
    """Every term is in one list of three."""
    return {"exclusive": np.array_split(rng.permutation(x.columns), x.shape[1] // 3)}


def requires(x, y, free, rng):
    """Half of the free winner's terms each require one that it lacks."""
    others = rng.permutation(x.columns.difference(free.terms))
    return {"requires": dict(zip(free.terms[::2], others, strict=False))}


def budget(x, y, free, rng):
    """Enough for 60% of the free winner."""
    costs = pd.Series(rng.uniform(1, 10, x.shape[1]), x.columns)
    return {"costs": costs, "budget": 0.6 * costs[list(free.terms)].sum()}


def max_terms(x, y, free, rng):
    return {"max_terms": 2 * len(free.terms) // 3}


def one_sign(x, y, free, rng):
    term = str(rng.choice(free.terms))
    return {"signs": {term: "+" if free.coef[term] < 0 else "-"}}


def all_at_once(*given):
    rules = signs(*given) | budget(*given) | exclusive(*given)
    lists = {name: set(names) for names in rules["exclusive"] for name in names}
    pairs = requires(*given)["requires"].items()
    return rules | {"requires": {term: other for term, other in pairs if other not in lists[term]}}


def proof(x, y, **rules):
    search = partial(lf.best_subset, x, y, by="bic", prove="winner", time_limit=10, **rules)
    return timed(search)


@cache
def free_search(table, seed):
    x, y = TABLES[table](seed)
    proof(x, y)
    return x, y, *proof(x, y)


def under(table, draw, seed):
    x, y, free_seconds, free = free_search(table, seed)
    seconds, fit = proof(x, y, **draw(x, y, free, np.random.default_rng(seed)))
    price = fit.path["bic"][fit.chosen] - free.path["bic"][free.chosen]
    remark = f"{len(fit.terms)} terms against {len(free.terms)}; BIC {price:.3g} higher"
    remark += "; not proven" * (not (fit.optimal and free.optimal))
    return Result("", seconds, "free search", free_seconds, GOAL, remark=remark)


def jobs(seed):
    for table in TABLES:
        for draw in (signs, one_sign, exclusive, requires, budget, max_terms, all_at_once):
            yield f"{table}: {draw.__name__.replace('_', ' ')}", partial(under, table, draw, seed)


def conclusion(results):
    slowdowns = [1 / result.ratio for result in results]
    return (
        f"Under rules a proof takes {np.exp(np.log(slowdowns).mean()):.2g} times as long as the "
        f"free one, as a geometric mean, and {max(slowdowns):.2g} times at most."
    )
