"""Proofs among thousands of columns.

All sides get the same standardised columns and centred response, and prove the best 10 columns
under a ridge penalty. The peers need NumPy 1, so PROOF_PEERS_PYTHON names a Python that has okridge
(with requests) and l0bnb. They run once, after a small problem has compiled their kernels.

L0BnB has no limit on the size. It is given a price for each term that makes the 10 best, a limit on
the coefficients, and the true model as its start; none of that is timed.
"""

import os
import subprocess
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

import leanfit as lf
from harness import Result, timed_warm
from workloads import simulate, workload

SIZE, PEER_SECONDS = 10, 30
# A peer's proof counts as finished at this relative gap.
GAP = 1e-6

PEER_SCRIPT = f"""
import sys, time, numpy as np

def okridge(x, y, penalty, true):
    from okridge.tree import BNBTree
    start = time.perf_counter()
    tree = BNBTree(x, y, lambda2=len(y) * penalty)
    _, coef, gap, *_ = tree.solve(k=len(true), gap_tol={GAP}, time_limit={PEER_SECONDS})
    return time.perf_counter() - start, coef, gap

def l0bnb(x, y, penalty, true):
    from l0bnb import BNBTree
    x, y = x / np.sqrt(len(y)), y / np.linalg.norm(y)
    inverse = np.linalg.inv(x[:, true].T @ x[:, true] + penalty * np.eye(len(true)))
    known = np.zeros(x.shape[1])
    known[true] = inverse @ (y @ x[:, true])
    # Just under what the weakest true column is worth, which is the price that suits it best.
    price = 0.9 * (known[true] ** 2 / inverse.diagonal()).min() / 2
    start = time.perf_counter()
    found = BNBTree(x, y).solve(
        price, penalty / 2, 1.5 * abs(known).max(), {GAP}, known, time_limit={PEER_SECONDS}
    )
    return time.perf_counter() - start, found.beta, found.gap

solve, given = globals()[sys.argv[1].lower()], np.load("given.npz")
x, y, penalty, true = given["x"], given["y"], float(given["penalty"]), given["true"]
few = np.union1d(true, np.arange(20))
solve(np.ascontiguousarray(x[:, few]), y, penalty, np.searchsorted(few, true))
seconds, coef, gap = solve(x, y, penalty, true)
np.savez("found.npz", seconds=seconds, columns=np.flatnonzero(coef), gap=gap)
"""

# (rows, columns, true coefficients, correlation of neighbours, signal), penalty, peer, goal
RACES = [
    ((6000, 3000, SIZE, 0.5, 5), 1e-5, "OKRidge", 10),
    ((3000, 500, SIZE, 0.7, 2), 1e-3, "OKRidge", 10),
    ((1000, 1000, SIZE, 0.5, 5), 0.1, "OKRidge", 10),
    ((1000, 1000, SIZE, 0.1, 5), 0.1, "L0BnB", 2),
    ((1000, 10_000, SIZE, 0.1, 5), 0.1, "L0BnB", 2),
]
DEFAULT_CALLS = [(20_000, 2000, SIZE, 0.1, 5), (6000, 3000, SIZE, 0.5, 5)]


def race(shape, penalty, peer, goal, seed):
    x, y, coef = simulate(*shape, seed=seed)
    x, y = (x - x.mean(axis=0)) / x.std(axis=0), y - y.mean()
    call = partial(lf.best_subset, x, y, size=SIZE, penalty=penalty)
    seconds, fit = timed_warm(call)
    result = Result("", seconds, peer, goal=goal, remark=f"{verdict(fit)}; {memory(call, x)}")
    if not (python := os.environ.get("PROOF_PEERS_PYTHON")):
        return result
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "given.npz"), x=x, y=y, penalty=penalty, true=np.flatnonzero(coef))
        command = [python, "-c", PEER_SCRIPT, peer]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        found = dict(np.load(Path(folder, "found.npz")))
    unfinished = f"; the peer stops with a gap of {found['gap']:.1%}" * bool(found["gap"] > GAP)
    return result._replace(
        peer_seconds=float(found["seconds"]),
        agrees=fit.optimal and fit.terms == tuple(f"x{j}" for j in found["columns"]),
        remark=result.remark + unfinished,
    )


def default_call(shape, seed):
    x, y, _ = simulate(*shape, seed=seed)
    seconds, fit = timed_warm(partial(lf.best_subset, x, y))
    return Result("", seconds, remark=f"{len(fit.terms)} terms, {verdict(fit)}")


def public_table(name, size):
    call = partial(lf.best_subset, *workload(name), size=size, penalty=1.0, time_limit=5)
    seconds, fit = timed_warm(call)
    return Result("", seconds, remark=verdict(fit))


def verdict(fit):
    return "proven" if fit.optimal else f"gap {fit.gap:.3g}"


def memory(call, x):
    tracemalloc.start()
    call()
    peak = x.nbytes + tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"memory {peak / (x.nbytes + 8 * x.shape[1] ** 2):.1f} times the data and Gram matrix"


def jobs(seed):
    for shape, penalty, *peer in RACES:
        name = f"{shape[0]} x {shape[1]}, correlation {shape[3]}, penalty {penalty:g}"
        yield name, partial(race, shape, penalty, *peer, seed)
    for shape in DEFAULT_CALLS:
        name = f"default call, {shape[0]} x {shape[1]}, correlation {shape[3]}"
        yield name, partial(default_call, shape, seed)
    yield "NCI60, 64 x 6829, size 3, penalty 1", partial(public_table, "NCI60", 3)
