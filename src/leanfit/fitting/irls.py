"""Generalised linear models by iteratively reweighted least squares."""

import numpy as np

from leanfit.core.arrays import Ints
from leanfit.core.block import Block
from leanfit.core.problem import Problem
from leanfit.core.rows import MemoryRows
from leanfit.core.terms import Terms
from leanfit.fitting.fit import Fit
from leanfit.fitting.least_squares import fit_least_squares


def fit_glm(problem: Problem, columns: Ints, start: Fit | None = None) -> Fit:
    family, block = problem.family, problem.rows.with_columns(columns).block
    weights = block.weights_or_ones
    offset = 0.0 if block.offset is None else block.offset
    eta = family.link((block.y + np.average(block.y, weights=weights)) / 2)
    terms = Terms.plain([""] * len(columns))
    deviance = np.inf
    for _ in range(100):
        mu = family.mean(eta)
        variance = np.maximum(family.variance(mu), 1e-14)
        working = Block(block.x, eta - offset + (block.y - mu) / variance, weights * variance)
        step = Problem(MemoryRows(working), terms, family, problem.intercept)
        fit = fit_least_squares(step, np.arange(len(columns)))
        eta = block.x[:, fit.columns] @ fit.coef + fit.intercept + offset
        previous, deviance = deviance, float(weights @ family.unit_deviance(block.y, eta))
        if abs(previous - deviance) < 1e-12 * (deviance + 0.1):
            break
    return Fit(columns[fit.columns], fit.coef, fit.intercept, deviance)
