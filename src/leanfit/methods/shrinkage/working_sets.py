"""The path of a wide or sparse design, on working sets of its columns.

A run of lambdas is solved on the columns that are likely to matter. They are chosen as by the
strong rule (Tibshirani et al. 2012), but from each gradient's own trend instead of a bound on it.
One product with the whole design then checks the KKT conditions, and the minima stand up to the
first that another column violates. Where none does, the working set's duality gap is the whole one.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.block import Block, shifted_sparse
from leanfit.core.problem import Problem
from leanfit.core.runtime import map_threads, product, slices, thread_count
from leanfit.core.tolerances import SQUARES_ROUNDING
from leanfit.fitting.scaling import Scaling
from leanfit.methods.shrinkage.kernels.penalty import Penalty
from leanfit.methods.shrinkage.losses import ColumnLoss
from leanfit.methods.shrinkage.objective import BARRED, Objective, group_norms, pulls, restricted
from leanfit.methods.shrinkage.path import Minima, joined, solve_path

_SHORTEST_RUN, _LONGEST_RUN = 4, 16
# A run is shortened until the groups whose gradients may reach this share of the penalty all fit.
_LIKELY = 0.95
# Any room that is left goes to those that may reach this share.
_POSSIBLE = 0.6
# In multiplications, with the matrix's own memory counted as 300 rows.
_CHEAP_GRAM = 6e8


class Screen:
    """All rows in memory, from which working sets are taken. Sparse columns keep their zeros."""

    def __init__(self, problem: Problem, scaling: Scaling, shift: float) -> None:
        """`shift` is taken out of the response."""
        block = problem.rows.masked
        self.problem, self.scaling, self.x, self.sparse = problem, scaling, block.x, block.sparse
        if self.sparse and problem.intercept:
            self.x, origin = shifted_sparse(block)
            self.scaling = replace(scaling, mean=origin)
        shares = block.weights_or_ones / block.weights_or_ones.sum()
        self.response = Block(np.empty((len(block), 0)), block.y - shift, shares, block.offset)

    def loss_on(self, columns: Ints, earlier: tuple[Ints, ColumnLoss] | None = None) -> ColumnLoss:
        """`earlier`, another working set, supplies the columns that it shares with this one."""
        unit = np.full((1, len(self.response)), float(self.problem.intercept))
        if self.sparse:
            z = self.x[:, columns[1:] - 1].T
            z.data *= self.scaling.multiplier[columns[1:] - 1].repeat(np.diff(z.indptr))
            z = sparse.vstack([sparse.csr_array(unit), z], format="csr")
        else:
            had, rows = (columns[:1], unit) if earlier is None else (earlier[0], earlier[1].z)
            places = np.minimum(np.searchsorted(had, columns), len(had) - 1)
            z, new = rows[places], had[places] != columns
            z[new] = self._gathered(columns[new] - 1).T
        return ColumnLoss(self.problem.family, self.problem.n, z, self.response)

    def _gathered(self, columns: Ints) -> Floats:
        scaling = self.scaling.on(columns)
        taken = self.x.take(columns, axis=1) if self.x.flags.c_contiguous else self.x[:, columns]
        taken -= scaling.mean
        return scaling.scaled(taken, taken)

    def gradients(self, scores: Floats) -> Floats:
        """Of all coordinates, but with 0 for the intercept."""
        gradients = np.zeros((len(scores), self.problem.p + 1))
        if not self.sparse:
            raw = product(scores, self.x)
            raw -= scores.sum(axis=1)[:, None] * self.scaling.mean
            self.scaling.scaled(raw, gradients[:, 1:])
            return gradients

        def fill(rows: slice) -> None:
            self.scaling.scaled(scores[rows] @ self.x, gradients[rows, 1:])

        # Each product is made whole before it is stored, so it takes only a few rows.
        pieces = max(thread_count(), len(scores) // 4)
        map_threads(fill, slices(len(scores), pieces if self.x.nnz > 100_000 else 1))
        return gradients

    def has_cheap_gram(self, width: int) -> bool:
        """Whether one Hessian of so many columns costs less than a series of short runs."""
        is_cheap = (len(self.response) + 300) * width**2 < _CHEAP_GRAM
        return self.problem.family.quadratic and not self.sparse and is_cheap

    def spare(self, held: int) -> int:
        """How many idle groups a working set can hold at little cost."""
        if self.sparse and held > 200:
            return 2000 + held
        # Least squares passes over the set about once, other families at every step.
        return 200 + held if self.problem.family.quadratic else 250 + held // 3


def screened_path(
    screen: Screen, whole: Objective, lambdas: Floats, known: Minima, gradients: Floats
) -> Iterator[Minima]:
    """Like `solve_path`. `gradients` are those of all coordinates at the `known` solution."""
    penalty, known_lambdas = (
        _without_copies(screen, whole.penalty, gradients[-1]),
        known.lambdas[-1:],
    )
    needed = np.zeros(len(penalty.l1), dtype=bool)
    earlier = None
    while len(lambdas):
        held = _used_groups(penalty, known) | needed | (penalty.l1 == 0)
        run, groups = _plan(screen, penalty, held, known_lambdas, gradients, lambdas)
        part, columns = restricted(penalty, groups)
        loss, known = screen.loss_on(columns, earlier), known.on(columns)
        earlier = None if screen.sparse else (columns, loss)
        found = joined(list(solve_path(replace(whole, loss=loss, penalty=part), run, known)))
        if groups[penalty.l1 < BARRED].all() and len(run) == len(lambdas):
            yield found
            return
        sound, violators, checked = _check(screen, penalty, groups, run, loss.scores(found.coef))
        needed = violators if sound else violators | groups
        if sound:
            found, lambdas = found.rows(slice(sound)), lambdas[sound:]
            known_lambdas, gradients = run[_ends(sound)], checked
            known = joined([known, found]).rows(np.array([-2, -1]))
            yield found


def _without_copies(screen: Screen, penalty: Penalty, gradient: Floats) -> Penalty:
    """Bar the lasso's later copies of a column, which would only crowd its working sets.

    Copies tie in the gradient. Their products with a random vector then tell them from other ties.
    """
    lone = np.flatnonzero((np.diff(penalty.starts) == 1) & (penalty.sign == 0) & (penalty.l1 > 0))
    sizes = np.abs(gradient[penalty.starts[lone]])
    if penalty.l2.any() or screen.sparse or _ties(np.sort(sizes)).sum() <= len(lone) / 10:
        return penalty
    noise = np.random.default_rng(0).standard_normal((1, len(screen.response)))
    probes = np.abs(screen.gradients(noise * screen.response.weights_or_ones))[
        0, penalty.starts[lone]
    ]
    order = np.argsort(probes)
    same = _ties(probes[order]) & _ties(sizes[order]) & _ties(penalty.l1[lone[order]])
    firsts = np.minimum.reduceat(lone[order], np.flatnonzero(np.append(True, ~same)))
    l1 = penalty.l1.copy()
    l1[np.setdiff1d(lone, firsts)] = BARRED
    return penalty._replace(l1=l1)


def _ties(values: Floats) -> Bools:
    """Which of these positive numbers equal the next but for rounding."""
    return np.abs(np.diff(values)) < SQUARES_ROUNDING * values[1:]


def _check(
    screen: Screen, penalty: Penalty, groups: Bools, run: Floats, scores: Floats
) -> tuple[int, Bools, Floats]:
    """How many minima stand, the groups that violate the rest, and gradients at `_ends`."""
    gradients = screen.gradients(scores)
    sound, violators = 0, np.zeros(len(groups), dtype=bool)
    for lambda_, gradient in zip(run, gradients, strict=True):
        violators |= (pulls(penalty, gradient) > lambda_ * penalty.l1) & ~groups
        sound += not violators.any()
    return sound, violators, gradients[_ends(sound)]


def _ends(sound: int) -> list[int]:
    """The two minima that the gradients' trend is taken from."""
    return [max(0, sound - 5), sound - 1]


def _used_groups(penalty: Penalty, known: Minima) -> Bools:
    used = np.zeros(penalty.starts[-1])
    used[known.columns] = known.coef[-1] != 0
    return group_norms(penalty, used) > 0


def _plan(
    screen: Screen, penalty: Penalty, held: Bools, known: Floats, gradients: Floats, lambdas: Floats
) -> tuple[Floats, Bools]:
    """The longest run whose likely groups fit in a working set, and that set.

    The gradients at the two `known` lambdas are carried on in a line.
    """
    spare = screen.spare(int(np.count_nonzero(held)))
    trend = (gradients[-1] - gradients[0]) / (known[-1] - known[0]) if known[0] > known[-1] else 0.0
    weights = np.where(held, np.inf, penalty.l1)
    for length in range(_LONGEST_RUN, 0, -_SHORTEST_RUN):
        run = lambdas[:length]
        pressure = pulls(penalty, gradients[-1] + trend * (run[-1] - known[-1])) / weights
        if np.count_nonzero(pressure > _LIKELY * run[-1]) <= spare:
            break
    # Short runs are the rule among discrete columns, many of which tie.
    allowed = penalty.l1 < BARRED
    width = int(np.diff(penalty.starts) @ allowed)
    if screen.has_cheap_gram(width) and (length <= _LONGEST_RUN // 2 or width < 3 * spare):
        return lambdas, allowed
    if len(pressure) <= spare:
        return run, held | ((pressure > 0) & allowed)
    least = max(np.partition(pressure, -spare)[-spare], _POSSIBLE * run[-1])
    return run, held | (pressure > least)
