"""Plain enumeration of all subsets, written apart from the package, and problems to try it on."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from leanfit.core.block import Block
from leanfit.core.families import FAMILIES
from leanfit.core.problem import Problem
from leanfit.core.rows import MemoryRows
from leanfit.core.terms import Terms


class Subset(NamedTuple):
    terms: tuple[int, ...]
    size: int
    rss: float


def problem_of(x, y, widths=None, kept=(), parents=None, weights=None, intercept=True):
    widths = np.ones(x.shape[1], dtype=int) if widths is None else np.asarray(widths)
    terms = Terms(
        names=[f"t{term}" for term in range(len(widths))],
        column_names=[f"x{column}" for column in range(x.shape[1])],
        starts=np.append(0, np.cumsum(widths)),
        kept=np.isin(np.arange(len(widths)), kept),
        parents=parents or {},
    )
    return Problem(MemoryRows(Block(x, y, weights)), terms, FAMILIES["gaussian"], intercept)


def all_subsets(problem, hierarchy=True, requires=None):
    """Every model with the kept terms, with what its terms require, and no redundant term."""
    block, terms = problem.rows.block, problem.terms
    data = np.column_stack([block.x, block.target])
    if problem.intercept:
        data = data - data[0]
        data = data - np.average(data, axis=0, weights=block.weights_or_ones)
    data = np.linalg.qr(data * np.sqrt(block.weights_or_ones)[:, None], mode="r")
    x, y = data[:, :-1] / np.maximum(np.linalg.norm(data[:, :-1], axis=0), 1e-300), data[:, -1]
    kept = set(np.flatnonzero(terms.kept).tolist())
    optional = [term for term in range(len(terms)) if term not in kept]
    parents = dict(terms.parents) if hierarchy else {}
    for name, names in (requires or {}).items():
        term = terms.names.index(name)
        parents[term] = (*parents.get(term, ()), *map(terms.names.index, names))
    fitted = {}
    for count in range(len(optional) + 1):
        for added in combinations(optional, count):
            chosen = frozenset(kept.union(added))
            needed = {parent for term in chosen for parent in parents.get(term, ())}
            if needed <= chosen:
                columns = [j for t in chosen for j in range(terms.starts[t], terms.starts[t + 1])]
                fitted[chosen] = (*_size_and_rss(x[:, columns], y), chosen - needed - kept)
    return [
        Subset(tuple(sorted(chosen)), size, rss)
        for chosen, (size, rss, removable) in fitted.items()
        if all(fitted[chosen - {term}][0] < size for term in removable)
    ]


def _size_and_rss(x, y):
    basis, singular, _ = np.linalg.svd(x, full_matrices=False)
    basis = basis[:, singular > 1e-11]
    residual = y - basis @ (y @ basis)
    return basis.shape[1], float(residual @ residual)


def best_of_each_size(subsets, tied=1e-12, perfect=0.0):
    """By size, the subset of least RSS; of those that tie, the one with the earliest terms."""
    best = {}
    for size in sorted({subset.size for subset in subsets}):
        rivals = [subset for subset in subsets if subset.size == size]
        least = max(min(subset.rss for subset in rivals), perfect)
        best[size] = min(subset for subset in rivals if subset.rss <= least * (1 + tied))
    return best


KINDS = (
    "plain",
    "factors",
    "hierarchy",
    "dependent",
    "aliased",
    "conditioned",
    "perfect",
    "nearly perfect",
    "wide",
)


def random_problem(kind, seed, count=9):
    """A problem of `count` terms, with weights, kept terms and an intercept by chance."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    n = count - 2 if kind == "wide" else int(rng.integers(50, 90))
    widths, parents = np.ones(count, dtype=int), {}
    if kind in ("factors", "hierarchy", "aliased") or (kind == "wide" and seed % 2):
        widths = rng.choice([1, 1, 2, 3] if seed % 4 else [2, 2, 4], count)
    if kind == "hierarchy" or (kind == "aliased" and seed % 2):
        parents = {count - 4: (0, 1), count - 3: (0, 2), count - 2: (1, 2)}
        parents[count - 1] = (0, 1, 2, *parents)
    p = widths.sum()
    x = rng.standard_normal((n, p))
    x += rng.uniform(0, 1.5) * rng.standard_normal((n, 2)) @ rng.standard_normal((2, p))
    if kind == "conditioned":
        left, _, right = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
        small = int(rng.integers(1, p))
        x = left * np.append(np.ones(p - small), np.logspace(-rng.uniform(4, 8), 0, small)) @ right
    for _ in range(int(rng.integers(1, 4)) if kind in ("dependent", "aliased") else 0):
        target, *sources = rng.choice(p, int(rng.integers(1, 5)), replace=False)
        x[:, target] = x[:, sources] @ rng.integers(1, 3, len(sources)) + rng.integers(2)
    y = x @ (rng.standard_normal(p) * (np.repeat(rng.random(count), widths) < 0.5)) + x[:, 3]
    if kind == "conditioned":
        y += left @ rng.standard_normal(p)
    noise = {"perfect": 0, "nearly perfect": 10 ** -rng.uniform(4, 8)}.get(
        kind, rng.uniform(0.3, 5)
    )
    y += noise * rng.standard_normal(n)
    kept = rng.choice(3, int(rng.choice([0, 0, 1, 2])), replace=False)
    weights = rng.uniform(0.2, 3, n) if rng.random() < 0.3 else None
    return problem_of(x, y, widths, kept, parents, weights, intercept=rng.random() < 0.85)
