"""The path of a GLM whose columns fit in the cache, in one compiled call."""

from functools import lru_cache

import numpy as np

from leanfit.core.arrays import Floats
from leanfit.core.interruptible import interruptible
from leanfit.core.likelihood import Likelihood
from leanfit.methods.shrinkage.kernels.active_set import new_active_set
from leanfit.methods.shrinkage.kernels.following import PredictorCorrector, follow
from leanfit.methods.shrinkage.kernels.penalty import Penalty
from leanfit.methods.shrinkage.kernels.tabulated import CELLS_PER_UNIT, Tabulated
from leanfit.methods.shrinkage.losses import ColumnLoss
from leanfit.methods.shrinkage.objective import Objective

# With more columns in play, lambdas gain from sharing their products.
WIDEST = 500
# The table reaches this far to either side of a typical linear predictor.
_REACH = 128
# A cell that errs by more than this share is not used, and the exact likelihood takes over.
_TABLE_ERROR = 1e-8


def predictor_corrector(
    objective: Objective, lambdas: Floats, start: Floats, goal: float
) -> tuple[Floats, Floats]:
    """As `full_newton`, but only for as many of the lambdas as went well, which may be none.

    `start` is the solution at the first lambda, and is not returned.
    """
    loss, penalty, p = objective.loss, objective.penalty, len(start)
    assert isinstance(loss, ColumnLoss)
    width = min(p, WIDEST)
    part = Penalty(np.arange(width + 1), *np.zeros((4, width)))
    coef, excess = np.zeros((len(lambdas), p)), np.zeros(len(lambdas))
    coef[0] = start
    gradient, earlier_gradient, point = np.zeros((3, p))
    walk = PredictorCorrector(
        penalty,
        lambdas,
        coef,
        excess,
        np.zeros(len(penalty.l1), dtype=bool),
        np.arange(p),
        gradient,
        earlier_gradient,
        point,
        np.zeros((4, width)),
        np.zeros((3, width)),
        np.zeros(1),
    )
    room = new_active_set(np.empty((width, width)), part, np.zeros(width))
    posed = walk, _tabulated(loss), room, float(goal), float(objective.null_loss)
    work = len(lambdas) * loss.z.size * 30
    count = interruptible(work, follow, *posed)
    return coef[1:count], excess[1:count]


def _tabulated(loss: ColumnLoss) -> Tabulated:
    """The scale and the centre are rounded, so that the folds share a table."""
    block, family = loss.response, loss.family
    weights = block.weights_or_ones
    with np.errstate(all="ignore"):
        typical = np.nan_to_num(family.link(np.array([weights @ block.y]))[0], posinf=0, neginf=0)
    unit = min(2.0 ** np.frexp(np.abs(block.y).max())[1], family.bounds[1])
    first = 16 * np.round(typical / 16) - _REACH
    offset = np.zeros(len(block)) if block.offset is None else block.offset
    cubics = _cubics(family, float(first), float(unit))
    scratch = np.empty((2, len(block)))
    return Tabulated(loss.z, block.y / unit, weights, offset - first, cubics, *scratch)


@lru_cache(maxsize=4)
def _cubics(family: Likelihood, first: float, unit: float) -> Floats:
    """Through four Chebyshev points in each cell, and checked at a fifth, with another response."""
    nodes = (1 + np.cos(np.arange(1, 8, 2) * np.pi / 8)) / 2
    cells = np.arange(2 * _REACH * CELLS_PER_UNIT)[:, None]

    # The cells at the ends serve only if the score is the same far beyond them.
    probes = cells + 0.5
    probes[0], probes[-1] = -1e6, 1e6

    def scores(share: float, places: Floats) -> Floats:
        y = np.full(places.shape[1], share * unit)
        return family.derivatives(y, first + places / CELLS_PER_UNIT).score

    with np.errstate(all="ignore"):
        low, high = scores(0, cells + nodes), scores(1, cells + nodes)
        to_powers = np.linalg.inv(np.vander(nodes, increasing=True)).T
        cubics = np.hstack([low @ to_powers, (high - low) @ to_powers])
        middle = (cubics[:, :4] + cubics[:, 4:] / 3) @ 0.5 ** np.arange(4)
        error = np.abs(middle - scores(1 / 3, probes)[:, 0])
        cubics[~(error <= _TABLE_ERROR * (np.abs(low) + np.abs(high)).max(axis=1))] = np.nan
    return cubics
