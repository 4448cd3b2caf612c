"""A branch of the least-squares search as a smaller regression, computed afresh from the root."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.model_space import ModelSpace
from leanfit.core.moments import triangular
from leanfit.core.problem import Problem
from leanfit.core.tolerances import DEPENDENT, EXACTLY_DEPENDENT, SUM_ROUNDING
from leanfit.methods.subset.least_squares.dependencies import Dependencies

# Beyond this sum of variance inflation factors, the compiled bounds grow loose.
_MOST_INFLATION = 1e11
# What makes dependent columns independent, and the share of the RSS that it may at most add.
_RIDGE, _MOST_EXCESS = 1e-9, 1e-3


class Branch(NamedTuple):
    """The models that hold the `fixed` terms and some of the `free`. None fits below `lower`."""

    fixed: Bools
    free: Bools
    lower: float


class Reduction(NamedTuple):
    """A branch's free columns and the target, with the fixed columns projected out."""

    size: int  # of the fixed terms
    columns: Floats  # orthonormal within each term
    term: Ints  # of each column
    target: Floats
    noise: float  # how far rounding may have moved the square root of a deviance
    # Once factorised, the columns are triangular and this is their inverse.
    inverse_root: Floats | None = None
    dependent: int = 0  # how many columns are known to depend on the others
    # The most that a ridge adds to any RSS, as a share of the target's sum of squares.
    excess: float = 0.0


def reduced(problem: Problem, fixed: Ints, free_terms: Bools) -> Reduction:
    """`fixed` are independent columns. Free ones that add nothing to their term are left out."""
    terms, norms = problem.terms, problem.norms
    free = terms.columns(free_terms)
    free = free[norms[free] > 0]
    rest, weakest = problem.root[:, np.append(free, problem.p)], 1.0
    if len(fixed):
        packed, reflectors, *_ = lapack.dgeqrf(problem.root[:, fixed] / norms[fixed])
        rest = lapack.dormqr("L", "T", packed, reflectors, rest, 64 * rest.shape[1])[0]
        rest, weakest = rest[len(fixed) :], np.abs(packed.diagonal()).min()
    columns, term = rest[:, :-1], terms.owner[free]
    # What is left of each column, as a share of its norm.
    left = np.sqrt(np.einsum("ij,ij->j", columns, columns))
    columns /= np.where(left > 0, left, 1.0)
    left /= norms[free]
    for wide in np.flatnonzero(free_terms & (terms.widths > 1)):
        span = slice(*np.searchsorted(term, [wide, wide + 1]))
        _orthonormalise(columns[:, span], left[span])
    usable = left >= DEPENDENT
    noise = 8 * SUM_ROUNDING * norms[-1] / min(weakest, left[usable].min(initial=1.0))
    if not usable.all():
        columns, term = columns[:, usable], term[usable]
    return Reduction(len(fixed), columns, term, rest[:, -1], float(noise))


def _orthonormalise(columns: Floats, left: Floats) -> None:
    """Gram-Schmidt in place on unit columns, shrinking `left` by what each loses."""
    for j in range(columns.shape[1]):
        column, earlier = columns[:, j], columns[:, :j]
        for _ in range(2 if j else 0):
            column -= earlier @ (column @ earlier)
        length = np.sqrt(column @ column)
        left[j] *= length
        column *= 1 / length if left[j] >= DEPENDENT else 0.0


def factorised(reduction: Reduction) -> Reduction | None:
    """None if the columns are too near to dependent."""
    free = len(reduction.term)
    factor = triangular(np.column_stack([reduction.columns, reduction.target]))
    if np.abs(factor.diagonal()[:free]).min() ** 2 * _MOST_INFLATION <= 1:
        return None
    inverse_root = lapack.dtrtri(factor[:free, :free])[0]
    if np.vdot(inverse_root, inverse_root) >= _MOST_INFLATION:
        return None
    return reduction._replace(
        columns=factor[:, :-1], target=factor[:, -1], inverse_root=inverse_root
    )


def net_of_required(reduction: Reduction, space: ModelSpace) -> Reduction:
    """Project out of each term of a factorised reduction the earlier terms that it requires.

    No admissible model changes its span, and a term with a sign is spared, so that its coefficient
    does not change either. But a raw product is nearly collinear with its factors, which
    would weaken the bounds on all of them.
    """
    term = reduction.term
    requiring = np.unique(term[space.has_requirements[term]])
    if len(requiring) == 0:
        return reduction
    columns, weakest = reduction.columns.copy(), 1.0
    for each in requiring.tolist():
        needed = space.with_required(np.arange(len(space.kept)) == each)
        own = term == each
        together = np.flatnonzero((needed & (space.signs == 0))[term] & (term < each) | own)
        # The term's own columns come last, and so the result is still triangular.
        packed, reflectors, *_ = lapack.dgeqrf(reduction.columns[:, together])
        weakest = min(weakest, np.abs(packed.diagonal()).min())
        net = lapack.dorgqr(packed, reflectors)[0] * np.sign(packed.diagonal())
        columns[:, own] = net[:, -np.count_nonzero(own) :]
    columns = np.triu(columns)
    inverse_root = lapack.dtrtri(columns[: len(term)])[0]
    return reduction._replace(
        columns=columns, inverse_root=inverse_root, noise=reduction.noise / float(weakest)
    )


def factorised_with_ridge(reduction: Reduction, found: Dependencies) -> Reduction | None:
    """Factorise columns with circuits that do not overlap. None if the ridge would show.

    A ridge adds at most its strength times the sum of squared coefficients to any RSS.
    """
    if not (len(found.circuits) and found.sound.all()):
        return None
    free, total = len(reduction.term), reduction.target @ reduction.target
    bound = found.coefficient_bound()
    if _RIDGE * bound * total > _MOST_EXCESS * found.rss:
        return None
    ridged = reduction._replace(
        columns=np.vstack([reduction.columns, np.sqrt(_RIDGE) * np.eye(free)]),
        target=np.append(reduction.target, np.zeros(free)),
        dependent=len(found.circuits),
        # The second part allows for circuits that hold only to within EXACTLY_DEPENDENT.
        excess=_RIDGE * bound + 2 * EXACTLY_DEPENDENT * np.sqrt(free * bound),
    )
    return factorised(ridged)
