"""The sandwich covariance of least squares on orthonormal columns Z, with residuals e.

Leaving out a unit, which is a row or a group of rows, changes the coefficients by
(I - Z'Z)^-1 Z'e, the products being over that unit. The covariance is the sum of these changes'
outer products: HC3 for rows (MacKinnon and White 1985), and CR3 for groups (Bell and McCaffrey
2002). Unlike the plain sandwich, it does not run low with few groups or high leverages.

Residuals say nothing about a direction that one unit alone determines, such as a level with one
row. That direction gets the model's own variance, the dispersion.
"""

from collections import defaultdict
from functools import partial

import numpy as np
from scipy import sparse

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.block import Block
from leanfit.core.moments import triangular
from leanfit.core.rows import Rows
from leanfit.core.tolerances import WEAK_PIVOT

# Groups whose leverages sum to more than this are few, and each is factorised. For the others, the
# series I + Z'Z + (Z'Z)^2 + ... gains a digit or more in a pass, and needs no matrix for each.
_INFLUENTIAL = 0.1
_DIGITS = 8

GroupSums = tuple[Ints, Floats]


def jackknife_covariance(rows: Rows, dispersion: float) -> Floats:
    if not rows.group_count:
        return rows.reduce(partial(_over_rows, dispersion), partial(np.sum, axis=0))
    sums = _group_sums(rows, None)
    changes, influential = sums[:, :-1], sums[:, -1] > _INFLUENTIAL
    term = changes * ~influential[:, None]
    for _ in range(_DIGITS):
        if np.linalg.norm(term) <= 10.0**-_DIGITS * np.linalg.norm(changes):
            break
        term = _group_sums(rows, term)[:, :-1]
        changes += term
    covariance = np.zeros((rows.width, rows.width))
    roots = rows.reduce(partial(_roots, influential), _merged_roots) if influential.any() else {}
    for group, root in roots.items():
        _, values, directions = np.linalg.svd(root, full_matrices=False)
        alone, inflation = leave_out_factors(values**2)
        changes[group] += (inflation - 1) * (directions @ changes[group]) @ directions
        covariance += dispersion * directions[alone].T @ directions[alone]
    return covariance + changes.T @ changes


def leave_out_factors(leverages: Floats) -> tuple[Bools, Floats]:
    """Which leverages are 1, and 1 / (1 - leverage), or 0 for those."""
    alone = 1 - leverages < WEAK_PIVOT
    return alone, ~alone / np.maximum(1 - leverages, WEAK_PIVOT)


def _leverages(block: Block) -> Floats:
    return np.einsum("ij,ij->i", block.x, block.x)


def _over_rows(dispersion: float, block: Block) -> Floats:
    alone, inflation = leave_out_factors(_leverages(block))
    changes = block.x.T * np.where(alone, np.sqrt(dispersion), block.y * inflation)
    return changes @ changes.T


def _group_sums(rows: Rows, vectors: Floats | None) -> Floats:
    """For each group, Z'Z times its vector, or else Z'e; and last the sum of its leverages."""
    groups, some = rows.reduce(partial(_block_sums, vectors), _merged_sums)
    sums = np.zeros((rows.group_count, rows.width + 1))
    sums[groups] = some
    return sums


def _block_sums(vectors: Floats | None, block: Block) -> GroupSums:
    assert block.groups is not None
    values = block.y if vectors is None else np.einsum("ij,ij->i", block.x, vectors[block.groups])
    products = np.column_stack([block.x * values[:, None], _leverages(block)])
    return _merged_sums([(block.groups, products)])


def _merged_sums(parts: list[GroupSums]) -> GroupSums:
    codes, values = map(np.concatenate, zip(*parts, strict=True))
    groups, places = np.unique(codes, return_inverse=True)
    cells = np.ones(len(codes)), (places, np.arange(len(codes)))
    return groups, sparse.csr_array(cells, shape=(len(groups), len(codes))) @ values


def _roots(wanted: Bools, block: Block) -> dict[int, Floats]:
    """For each wanted group, a short matrix with the cross product of its rows."""
    assert block.groups is not None
    groups = np.unique(block.groups[wanted[block.groups]]).tolist()
    return {group: triangular(block.x[block.groups == group]) for group in groups}


def _merged_roots(parts: list[dict[int, Floats]]) -> dict[int, Floats]:
    pieces = defaultdict(list)
    for part in parts:
        for group, root in part.items():
            pieces[group].append(root)
    return {group: triangular(np.vstack(roots)) for group, roots in pieces.items()}
