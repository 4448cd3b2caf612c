"""Exact leave-one-out for a whole ridge path."""

from functools import partial
from typing import NamedTuple

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.core.block import Block
from leanfit.core.runtime import checkpoint, slices
from leanfit.core.tolerances import LEVERAGE
from leanfit.fitting.variances import CACHED_CELLS
from leanfit.methods.spectral.reduced import Reduced
from leanfit.methods.spectral.spectrum import Spectrum

_LEAST_PIECE_ROWS = 256


class Shrinkage(NamedTuple):
    """What the penalties do along each singular direction."""

    effects: Floats
    lost: Floats  # directions by penalties: the share of the unpenalised fit that is given up
    # The intercept's leverage for each unit of a row's weight.
    base_leverage: float


class Axes(NamedTuple):
    """Maps from centred rows to orthonormal coordinates, and the unpenalised model."""

    center: Floats
    penalised: Floats
    kept_columns: Ints
    kept: Floats
    kept_effects: Floats


def ridge_press(design: Reduced, spectrum: Spectrum, shifts: Floats) -> Floats:
    """The weighted sum of squared leave-one-out residuals, for each shift of Z'Z's diagonal."""
    problem, squares = design.problem, spectrum.values[:, None] ** 2
    # Penalty 0 is taken as a limit, which is defined even for a row that is fitted exactly.
    shifts = np.maximum(shifts, 1e-30 * (squares.min() if len(squares) else 1.0))
    lost = shifts / (squares + shifts)
    shrinkage = Shrinkage(spectrum.effects, lost, problem.intercept / design.weight)
    if spectrum.left is None or not design.has_own_rows:
        passes = problem.rows.map(partial(_of_block, _axes(design, spectrum), shrinkage))
        return np.sum(list(passes), axis=0)
    # Here the rows' coordinates are U itself.
    kept = np.empty((problem.n, 0)) if design.kept is None else design.kept.basis
    weights = problem.rows.masked.weights_or_ones[design.source.rows]
    return _of_rows(shrinkage, spectrum.left.copy(), kept, design.target, weights)


def _axes(design: Reduced, spectrum: Spectrum) -> Axes:
    center = np.append(design.scaling.mean, design.target_mean)
    penalised = design.in_data_units(spectrum.expand(np.diag(1 / spectrum.values))).T
    if (kept := design.kept) is None:
        return Axes(center, penalised, np.empty(0, dtype=np.int64), np.empty((0, 0)), np.empty(0))
    return Axes(center, penalised, kept.columns, kept.inverse, kept.overlap[:, -1])


def _of_block(axes: Axes, shrinkage: Shrinkage, block: Block) -> Floats:
    total = np.zeros(shrinkage.lost.shape[1])
    height = max(CACHED_CELLS // max(len(axes.center), len(total)), _LEAST_PIECE_ROWS)
    for cut in slices(len(block), len(block) // height):
        checkpoint()
        piece = block.take(cut).dense()
        x, target = piece.x - axes.center[:-1], piece.target - axes.center[-1]
        if piece.weights is not None:
            roots = np.sqrt(piece.weights)
            x *= roots[:, None]
            target *= roots
        kept = x[:, axes.kept_columns] @ axes.kept
        target -= kept @ axes.kept_effects
        total += _of_rows(shrinkage, x @ axes.penalised, kept, target, piece.weights_or_ones)
    return total


def _of_rows(
    shrinkage: Shrinkage, penalised: Floats, kept: Floats, target: Floats, weights: Floats
) -> Floats:
    """PRESS from the rows' coordinates; `penalised` is overwritten.

    A left-out residual is the residual over one less the leverage. Both are built up from their
    unpenalised values, since subtracting would cancel where a small penalty nearly interpolates.
    """
    effects, lost, base_leverage = shrinkage
    residuals = penalised @ (effects[:, None] * lost)
    unpenalised_residual = target - penalised @ effects
    np.square(penalised, out=penalised)
    kept_slack = 1 - base_leverage * weights - np.einsum("ij,ij->i", kept, kept)
    unpenalised_slack = kept_slack - penalised @ np.ones(len(effects))
    inexact = unpenalised_slack > LEVERAGE
    slacks = penalised @ lost
    slacks += (unpenalised_slack * inexact)[:, None]
    residuals += (unpenalised_residual * inexact)[:, None]
    # A row that alone fixes an unpenalised coefficient has no prediction without it, and adds 0.
    slacks[kept_slack < LEVERAGE] = np.inf
    residuals /= slacks
    return np.einsum("ij,ij->j", residuals, residuals)
