"""Optimality conditions of the penalised objective, worked out from the raw data alone."""

import numpy as np
from scipy import sparse, special, stats


def probit_score(y, eta):
    density = stats.norm.logpdf(eta)
    up, down = (np.exp(density - special.log_ndtr(side)) for side in (eta, -eta))
    return y * up - (1 - y) * down


# The derivative of a row's log-likelihood by its linear predictor.
SCORES = {
    "gaussian": lambda y, eta: y - eta,
    "binomial": lambda y, eta: y - special.expit(eta),
    "poisson": lambda y, eta: y - np.exp(eta),
    "probit": probit_score,
    "gamma": lambda y, eta: y * np.exp(-eta) - 1,
}


def draw_response(rng, eta, family):
    if family == "gaussian":
        return eta + rng.standard_normal(len(eta))
    if family == "gamma":
        return rng.gamma(2, np.exp(eta / 2) / 2)
    if family == "poisson":
        return np.append([0.0, 2.0], rng.poisson(np.exp(np.clip(eta[2:] / 2, -3, 3))))
    return np.append([0.0, 1.0], rng.random(len(eta) - 2) < special.expit(eta[2:]))


def correlated(rng, n, p, rho=0.5):
    x = rng.standard_normal((n, p))
    for j in range(1, p):
        x[:, j] = rho * x[:, j - 1] + np.sqrt(1 - rho**2) * x[:, j]
    return x


def worst_violation(
    x,
    y,
    table,
    penalties,
    family="gaussian",
    l1_ratio=1.0,
    weights=None,
    offset=None,
    factors=None,
    widths=None,
    intercept=True,
    standardize=True,
    signs=None,
):
    """The largest violation of the KKT conditions by any term, over the rows of `table`.

    `table` holds the intercept, then the coefficients. The unit is the gradient of a standardised
    column, over the response's root mean square.
    """
    x = x.toarray() if sparse.issparse(x) else x
    shares = np.ones(len(y)) if weights is None else np.asarray(weights, dtype=float)
    shares = shares / shares.sum()
    eta = table[:, :1] + table[:, 1:] @ x.T + (0 if offset is None else offset)
    scores = shares * SCORES[family](y, eta)
    worst = np.abs(scores.sum(axis=1)).max() if intercept else np.abs(table[:, 0]).max()
    starts = np.cumsum([0, *(np.ones(x.shape[1], dtype=int) if widths is None else widths)])
    for term, first in enumerate(starts[:-1]):
        own, coef = x[:, first : starts[term + 1]], table[:, 1 + first : 1 + starts[term + 1]]
        centred = own - shares @ own
        used = centred if intercept else own
        if np.abs(used[shares > 0]).max() < 1e-12:
            assert not coef.any()
            continue
        if own.shape[1] == 1:
            root = np.sqrt(shares @ centred**2)[None] if standardize else np.ones((1, 1))
        else:
            root = np.linalg.cholesky(used.T @ (shares[:, None] * used))
        z, scaled = used @ np.linalg.inv(root).T, coef @ root
        lambdas = np.asarray(penalties) * (1 if factors is None else factors[term])
        gradient = scores @ z - (lambdas * (1 - l1_ratio))[:, None] * scaled
        radius, size = lambdas * l1_ratio * np.sqrt(own.shape[1]), np.linalg.norm(scaled, axis=1)
        subgradient = radius[:, None] * scaled / np.where(size > 0, size, 1)[:, None]
        distance = np.linalg.norm(gradient - subgradient, axis=1) - radius * (size == 0)
        if signs is not None and signs[term]:
            assert (signs[term] * coef >= 0).all()
            distance[(size == 0) & (signs[term] * gradient[:, 0] < 0)] = 0
        worst = max(worst, distance.max() / np.sqrt(shares @ z[:, 0] ** 2))
    return worst / np.sqrt(shares @ y**2)


def violation_of(fit, x, y, **settings):
    return worst_violation(x, y, fit.coef_path.to_numpy(), fit.path.penalty, **settings)
