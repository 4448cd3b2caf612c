"""The variances of fitting/covariance.py, for a model with a factor of many levels.

The orthonormal columns are U, the weighted dummies, and Z, the other columns centred within levels.
A dummy's coefficient involves its own column of U, the reference's, and Z. So no matrix needs a
row and a column for each level.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from leanfit.core.arrays import Floats, Ints
from leanfit.core.likelihood import Likelihood
from leanfit.core.moments import triangular
from leanfit.core.runtime import checkpoint
from leanfit.core.tolerances import TINY
from leanfit.fitting.fit import Fit
from leanfit.fitting.sandwich import leave_out_factors
from leanfit.fitting.within import Information, Within


def within_variances(
    family: Likelihood, within: Within, fit: Fit, dispersion: float, robust: bool
) -> Floats:
    block, eta = within.block, within.predictor(within.position(fit.coef, fit.intercept))
    weights = block.weights_or_ones * np.maximum(family.information(eta), TINY)
    information, roots = Information(within, weights), np.sqrt(weights)
    scale = np.sqrt(information.reciprocals)
    # Coefficients, the intercept first, are `own` times a level's coordinate plus `shared` times
    # the coordinates of the reference and of Z.
    levels = np.column_stack([np.zeros(len(scale)), -information.means @ information.root])
    levels[0, 0] = scale[0]
    slopes = np.column_stack([np.zeros(len(information.root)), information.root])
    shared = np.vstack([levels[0] - within.center @ slopes, levels[1:] - levels[0], slopes])
    own = np.concatenate([[0], scale[1:], np.zeros(len(slopes))])
    variances = dispersion * (own**2 + np.square(shared).sum(axis=1))
    if robust:
        u, z = roots * scale[within.codes], information.centred @ information.root * roots[:, None]
        residuals = block.weights_or_ones * family.derivatives(block.y, eta).score / roots
        units = _left_out(within.codes, block.groups, u, z, residuals, dispersion)
        by_level = units @ sparse.csr_array(
            (u, (np.arange(len(u)), within.codes)), (len(u), len(own))
        )
        by_shared = units @ np.column_stack([u * (within.codes == 0), z])
        jackknife = own**2 * by_level.power(2).sum(axis=0)
        jackknife += 2 * own * np.einsum("ij,ij->i", by_level.T @ by_shared, shared)
        jackknife += np.square(shared @ triangular(by_shared).T).sum(axis=1)
        variances = np.maximum(jackknife, variances if fit.diverges else 0)
    constant, dummies, others = np.split(variances, [1, within.level_count])
    return np.append(constant[: within.intercept], np.insert(others, within.dummies.start, dummies))


def _left_out(
    codes: Ints, groups: Ints | None, u: Floats, z: Floats, residuals: Floats, dispersion: float
) -> sparse.csr_array:
    """A row for each unit with its leave-out residuals, and for each direction that is its own."""
    n = len(codes)
    if groups is None:
        alone, inflation = leave_out_factors(u**2 + np.einsum("ij,ij->i", z, z))
        return sparse.diags_array(np.where(alone, dispersion**0.5, residuals * inflation)).tocsr()
    # A cell is a level's rows in one group. U's part in I - H is undone cell by cell.
    cells = np.unique(groups * (codes.max() + 1) + codes, return_inverse=True)[1]
    shares = np.bincount(cells, u**2).astype(float)
    axes = sparse.csr_array((u / np.sqrt(np.maximum(shares, TINY))[cells], (np.arange(n), cells)))
    nested, inflation = leave_out_factors(shares)
    stretch = sparse.diags_array(np.sqrt(inflation) - 1)

    def undone(values: Floats, axes: sparse.csr_array = axes) -> Floats:
        return values + axes @ (stretch @ (axes.T @ values))

    z, residuals, lone = undone(z), undone(residuals), []
    for rows in _members(groups):
        directions, values, _ = np.linalg.svd(z[rows], full_matrices=False)
        alone, inflation = leave_out_factors(values**2)
        residuals[rows] += directions @ ((inflation - 1) * (residuals[rows] @ directions))
        if alone.any():
            lone.append((rows, np.linalg.qr(undone(directions[:, alone], axes[rows]))[0]))
    residuals, further = undone(residuals), [axes.T.tocsr()[np.flatnonzero(nested)]]
    for rows, directions in lone:
        residuals[rows] -= directions @ (residuals[rows] @ directions)
        further.append(sparse.csr_array(directions.T) @ sparse.eye_array(n, format="csr")[rows])
    by_group = sparse.csr_array((residuals, (groups, np.arange(n))))
    return sparse.vstack([by_group, *(dispersion**0.5 * each for each in further)], format="csr")


def _members(groups: Ints) -> Iterator[Ints]:
    order = np.argsort(groups, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        checkpoint()
        yield rows
