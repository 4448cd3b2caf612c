"""The problems that the benchmarks time."""

import numpy as np

# name: (rows, columns, true coefficients, correlation of neighbours, signal variance)
SHAPES = {
    "tall": (100_000, 200, 20, 0.5, 2),
    "mid": (5000, 500, 20, 0.5, 2),
    "wide": (500, 20_000, 20, 0.5, 4),
    "wide-600": (600, 15_000, 25, 0.6, 4),
    "step": (2000, 60, 15, 0.5, 2),
    "logit-step": (5000, 40, 10, 0.5, 2),
    "logit-tall": (50_000, 100, 20, 0.5, 3),
    "logit-wide": (500, 10_000, 20, 0.5, 6),
}
SHAPES_BY_WIDTH = {
    "sparse": lambda p: (1000, p, 10, 0.35, 1),
    "half": lambda p: (1000, p, p // 2, 0, 10),
    "hard": lambda p: (500, p, p // 3, 0.8, 0.5),
    "logit": lambda p: (2000, p, p // 3, 0.5, 1.5),
}


def workload(name, seed=0):
    """X and y for a name such as 'tall', 'hard-60' or 'diabetes-64', or for a public table."""
    from real_tables import TABLES

    if name in TABLES:
        return TABLES[name].arrays()
    if name == "diabetes-64":
        return diabetes()
    kind, _, width = name.partition("-")
    shape = SHAPES.get(name) or SHAPES_BY_WIDTH[kind](int(width))
    return simulate(*shape, seed=seed, logistic=kind == "logit")[:2]


def simulate(n, p, k, rho, snr, seed=0, logistic=False):
    """X, y and the true coefficients. Columns i and j have correlation rho^|i - j|."""
    rng = np.random.default_rng(seed)
    columns = rng.standard_normal((p, n))
    for j in range(1, p):
        columns[j] = rho * columns[j - 1] + np.sqrt(1 - rho**2) * columns[j]
    x = np.ascontiguousarray(columns.T)
    coef = np.zeros(p)
    coef[rng.choice(p, k, replace=False)] = rng.choice([-1, 1], k) * rng.uniform(0.5, 1.5, k)
    coef *= np.sqrt(snr) / (x @ coef).std()
    noise = rng.logistic(size=n) if logistic else rng.standard_normal(n)
    y = x @ coef + noise
    return x, (y > 0).astype(float) if logistic else y, coef


def diabetes():
    """The diabetes data with all products, and the squares of all but the two-valued column."""
    from sklearn.datasets import load_diabetes

    x, y = load_diabetes(return_X_y=True)
    pairs = [(i, j) for i in range(10) for j in range(i, 10) if (i, j) != (1, 1)]
    x = np.column_stack([x, *(x[:, i] * x[:, j] for i, j in pairs)])
    return (x - x.mean(axis=0)) / x.std(axis=0), y
