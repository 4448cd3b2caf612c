"""Leave-one-out residuals of least-squares models in closed form."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.block import Block
from leanfit.core.folds import Fold
from leanfit.core.path import Path
from leanfit.core.problem import Problem
from leanfit.core.runtime import checkpoint
from leanfit.core.tolerances import LEVERAGE
from leanfit.design.dataset import Dataset
from leanfit.fitting.absorption import absorbed, missing_variances
from leanfit.fitting.least_squares import independent_factor
from leanfit.methods.single import fit_listed
from leanfit.selection.cross_validation import fit_and_measure
from leanfit.selection.split import Split


class _Nested(NamedTuple):
    """Models made of the first `sizes[k]` of some columns, which `factor` orthonormalises."""

    factor: Floats
    sizes: Ints
    center: Floats
    # Per unit of weight; by rows and models where a factor is absorbed.
    base_leverage: float | Floats


def press(dataset: Dataset, path: Path) -> Floats:
    """PRESS of each row's terms; infinite for a model that leaves no residual."""
    problem, members = dataset.problem, path.members
    assert members is not None
    totals = np.full(len(path), np.inf)
    lone_rows: dict[int, list[int]] = {}
    judged = np.flatnonzero(path.size + problem.intercept < problem.n)
    for models in _nested_runs(members, judged):
        checkpoint()
        totals[models], alone = _closed_form(absorbed(problem), members[models])
        for row, model in alone:
            lone_rows.setdefault(row, []).append(models[model])
    for row, affected in lone_rows.items():
        split = Split(problem.rows, [Fold(f"row {row + 1}", problem.rows.located(np.array([row])))])
        refit = partial(fit_listed, members=members[affected])
        error = fit_and_measure(dataset, split, 0, refit)[1]["error"]
        totals[affected] += split.held_out(0).response.moments.weight * error
    return totals


def _nested_runs(members: Bools, rows: Ints) -> Iterator[Ints]:
    """Runs of models that each hold the one before, and so can share one factorisation."""
    breaks = (members[rows[:-1]] & ~members[rows[1:]]).any(axis=1)
    return (run for run in np.split(rows, np.flatnonzero(breaks) + 1) if len(run))


def _closed_form(problem: Problem, members: Bools) -> tuple[Floats, list[tuple[int, int]]]:
    """PRESS without the lone rows, and those as pairs of row and model."""
    wanted = problem.terms.columns(members[-1])
    entry = members.argmax(axis=0)[problem.terms.owner]
    columns, factor = independent_factor(problem, wanted[np.argsort(entry[wanted], kind="stable")])
    sizes = np.searchsorted(entry[columns], np.arange(len(members)), side="right")
    base: float | Floats = problem.intercept / problem.weight
    if problem.stand_in is not None:
        base += np.outer(missing_variances(problem), sizes >= problem.stand_in.width)
    nested = _Nested(factor, sizes, problem.center[np.append(columns, problem.p)], base)
    totals, alone, start = np.zeros(len(members)), [], 0
    rows = problem.rows.with_columns(columns)
    for sums, lone, count in rows.map(partial(_piece, nested), cut=problem.stand_in is None):
        totals += sums
        alone += [(start + row, model) for row, model in lone.tolist()]
        start += count
    return totals, alone


def _piece(nested: _Nested, block: Block) -> tuple[Floats, Ints, int]:
    factor, sizes, center, base = nested
    weights = block.weights_or_ones[:, None]
    scores = np.zeros((len(block), len(factor)))
    if len(factor) > 1:
        centred = (block.x - center[:-1]).T
        scores[:, 1:] = solve_triangular(factor[:-1, :-1], centred, "T", check_finite=False).T
    fitted = np.cumsum(scores * np.append(0, factor[:-1, -1]), axis=1)[:, sizes]
    slack = 1 - weights * (base + np.cumsum(scores**2, axis=1)[:, sizes])
    lone = slack < LEVERAGE
    left_out = ((block.target - center[-1])[:, None] - fitted) / np.where(lone, np.inf, slack)
    return (weights * left_out**2).sum(axis=0), np.argwhere(lone), len(block)
