"""The presolve of the least-squares search, which factorises each branch afresh by QR.

The compiled search needs free columns that are far from dependent. A branch that has them is
handed over whole, which for most problems is the first. Any other is simplified, or else split on
a term that is to blame. Copies of a column are dropped, and disjoint circuits, such as full sets
of dummies, get a tiny ridge: otherwise the splits grow exponentially with the dependencies.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.problem import Problem
from leanfit.core.runtime import product
from leanfit.core.tolerances import SQUARES_ROUNDING
from leanfit.fitting.least_squares import independent_factor
from leanfit.methods.subset.incumbents import Incumbents
from leanfit.methods.subset.least_squares.dependencies import Dependencies
from leanfit.methods.subset.least_squares.kernels.nodes import fix_terms
from leanfit.methods.subset.least_squares.reduction import (
    Branch,
    Reduction,
    factorised,
    factorised_with_ridge,
    net_of_required,
    reduced,
)
from leanfit.methods.subset.least_squares.root_node import subtree_of
from leanfit.methods.subset.least_squares.subtrees import Subtree

# The most free columns that compiled code takes, which holds square matrices of them.
MOST_COLUMNS = 1000

# The share of an RSS that projecting out ill-conditioned columns in one pass may get wrong.
_RESIDUAL_ERROR = 1e-7

# Nominal seconds for the least expansion, for each further column of a term, and for arithmetic.
_EXPANSION, _GROUPED_COLUMN, _MULTIPLICATION = 5e-4, 4e-5, 1e-10

# Splitting on this many circuits is still cheap.
_FEW_CIRCUITS = 4

Part = Branch | Subtree | Bools


def factoring_work(problem: Problem, columns: int) -> float:
    """Nominal seconds for a QR decomposition of this many columns of the root."""
    rows = len(problem.root)
    return _MULTIPLICATION * rows * columns * min(rows, columns)


class Presolver:
    def __init__(self, incumbents: Incumbents) -> None:
        self.problem, self.terms = incumbents.problem, incumbents.problem.terms
        self.min_size, self.ties_lose = incumbents.min_size, incumbents.top == 1
        self.space = incumbents.space

    def root(self) -> Branch:
        return Branch(self.space.kept, self.space.optional, 0.0)

    def cost(self, branch: Branch, upper: Floats) -> float:
        """Nominal seconds that `expand` takes."""
        columns = len(self.terms.columns(branch.fixed | branch.free))
        if (upper[self.min_size + 2 :] < 0).all():
            return _EXPANSION + _MULTIPLICATION * self.problem.root.size
        grouped = np.count_nonzero(branch.free[self.terms.owner]) - np.count_nonzero(branch.free)
        return _EXPANSION + _GROUPED_COLUMN * grouped + 4 * factoring_work(self.problem, columns)

    def expand(self, branch: Branch, upper: Floats) -> list[Part]:
        """What replaces a branch: smaller branches, a subtree, or single models to fit."""
        if not self.space.within_limits(branch.fixed):
            return []
        branch = branch._replace(free=self.space.still_free(branch.fixed, branch.free))
        fixed = self.terms.columns(branch.fixed)
        fixed = independent_factor(self.problem, fixed)[0] if len(fixed) else fixed
        wanted = np.flatnonzero(upper[len(fixed) :] >= branch.lower)
        if len(wanted) == 0:
            return []
        if wanted[-1] == 0:
            return [branch.fixed]
        if wanted[-1] == 1:
            grown = self.additions(branch, upper[len(fixed) :][wanted].max())
            return [branch.fixed, *grown]
        reduction = reduced(self.problem, fixed, branch.free)
        if wanted[0] > len(reduction.term):
            return []
        # A term that adds nothing is only of use if another requires it.
        adds = np.zeros_like(branch.free)
        adds[reduction.term] = True
        needed = np.flatnonzero(branch.free & ~adds & self.space.with_required(adds))
        if len(needed):
            return self._split(branch, needed[0])
        if not adds.any():
            return [branch.fixed]
        return self._expand_reduced(branch._replace(free=adds), reduction, upper, wanted[-1])

    def _expand_reduced(
        self, branch: Branch, reduction: Reduction, upper: Floats, room: int
    ) -> list[Part]:
        rows, free = reduction.columns.shape
        if free < rows and free <= MOST_COLUMNS:
            factored = factorised(reduction)
            if factored is not None:
                return [self._factored_subtree(branch, factored, len(upper))]
        # A plain column is a whole term that no other requires: it adds 1 to the size, or can go.
        awkward = np.bincount(reduction.term, minlength=len(self.terms)) > 1
        awkward |= self.space.is_required
        plain, saturated = ~awkward[reduction.term], free > self.problem.n
        if plain.all() and free <= MOST_COLUMNS and (room <= 2 or saturated):
            if saturated and np.isposinf(upper).any():  # some sizes may be past the rank
                found = Dependencies(reduction.columns, reduction.target)
                reduction = reduction._replace(dependent=len(found.circuits))
            return [self._subtree(branch, reduction, len(upper))]
        if saturated or free > MOST_COLUMNS:
            return self._split_on_best(branch, reduction, plain if plain.all() else ~plain)
        return self._resolve(branch, reduction, upper, plain)

    def _resolve(
        self, branch: Branch, reduction: Reduction, upper: Floats, plain: Bools
    ) -> list[Part]:
        """Bound a branch with dependent or nearly dependent columns, then simplify or split it."""
        found = Dependencies(reduction.columns, reduction.target)
        noise = reduction.noise * np.sqrt(found.inflation.max())
        lower = max(branch.lower, max(np.sqrt(found.rss) - noise, 0) ** 2)
        if lower > upper[reduction.size : reduction.size + found.rank + 1].max():
            return []
        branch = branch._replace(lower=lower)
        # Among columns that may stand in for each other, the last loses every tie.
        ruled = self.space.has_requirements | self.space.is_singled_out
        interchangeable = plain & ~ruled[reduction.term] & self.ties_lose
        circuits = [reduction.term[columns] for columns in found.circuits_within(interchangeable)]
        if copies := [circuit[1] for circuit in circuits if len(circuit) == 2]:
            return [self._dropping(branch, np.array(copies))]
        suspects = found.memberships > 1
        for circuit in found.circuits_within(~plain):
            suspects[circuit] = True
        # What a ridge may add would hide the small differences among the largest signed models.
        exact = self.space.has_signs and len(found.circuits) <= _FEW_CIRCUITS
        if not (suspects.any() or exact) and (ridged := factorised_with_ridge(reduction, found)):
            return [replace(self._subtree(branch, ridged, len(upper)), circuits=circuits)]
        if not suspects.any():
            suspects = found.memberships > 0
        if not suspects.any():
            suspects[found.basis] = found.inflation >= found.inflation.max() / 10
        return self._split_on_best(branch, reduction, suspects)

    def additions(self, branch: Branch, upper: float) -> Iterator[Bools]:
        """The models with one more term that may lie below `upper`, the likeliest first.

        Only lone columns that require nothing are screened out, since others may add less than
        their width to the size. The root is not copied, so this serves at any width.
        """
        root, terms, squares = self.problem.root, self.terms, self.problem.norms**2
        fixed = independent_factor(self.problem, terms.columns(branch.fixed))[0]
        basis = np.linalg.qr(root[:, fixed])[0]
        residual = root[:, -1] - basis @ (root[:, -1] @ basis)
        products = product(np.vstack([residual, basis.T]), root)
        # Too little is left of each column here, so that rounding only ever adds to its gain.
        left = squares * (1 - SQUARES_ROUNDING) - (products[1:] ** 2).sum(axis=0)
        gains = np.divide(products[0] ** 2, left, out=np.full(len(left), np.inf), where=left > 0)
        gains = np.add.reduceat(np.where(squares > 0, gains, 0)[:-1], terms.starts[:-1])
        promising = (gains >= left[-1] - upper * (1 + _RESIDUAL_ERROR)) | (terms.widths > 1)
        slopes = self.space.signs * products[0, terms.starts[:-1]]
        promising &= slopes >= -_RESIDUAL_ERROR * np.sqrt(squares[terms.starts[:-1]] * squares[-1])
        promising |= self.space.has_requirements
        found = np.flatnonzero(promising & branch.free)
        return (self._fixing(branch, term).fixed for term in found[np.argsort(-gains[found])])

    def _factored_subtree(self, branch: Branch, factored: Reduction, sizes: int) -> Subtree:
        """Fixed terms with signs are fixed only in the root node, so that its bounds hold them."""
        signed = branch.fixed & (self.space.signs != 0)
        if signed.any():
            wider = Branch(branch.fixed & ~signed, branch.free | signed, branch.lower)
            fixed = independent_factor(self.problem, self.terms.columns(wider.fixed))[0]
            reduction = reduced(self.problem, fixed, wider.free)
            rows, free = reduction.columns.shape
            same = free - len(factored.term) == factored.size - len(fixed) == signed.sum()
            if same and free < rows and (whole := factorised(reduction)):
                subtree = self._subtree(wider, net_of_required(whole, self.space), sizes)
                fix_terms(subtree.nodes, signed[wider.free])
                return subtree
        return self._subtree(branch, net_of_required(factored, self.space), sizes)

    def _subtree(self, branch: Branch, reduction: Reduction, sizes: int) -> Subtree:
        return subtree_of(branch, reduction, self.space.rules(branch.free, branch.fixed), sizes)

    def _split_on_best(self, branch: Branch, reduction: Reduction, among: Bools) -> list[Part]:
        """Split on the term of the marked column that would lower the RSS most."""
        gains = np.where(among, np.abs(reduction.target @ reduction.columns), -1)
        return self._split(branch, reduction.term[gains.argmax()])

    def _split(self, branch: Branch, term: int) -> list[Part]:
        return [self._dropping(branch, term), self._fixing(branch, term)]

    def _dropping(self, branch: Branch, terms: Ints | int) -> Branch:
        dropped = np.zeros_like(branch.free)
        dropped[terms] = True
        return branch._replace(free=branch.free & ~self.space.with_requiring(dropped))

    def _fixing(self, branch: Branch, term: int) -> Branch:
        fixed = self.space.grown(branch.fixed, term)
        return Branch(fixed, branch.free & ~fixed, branch.lower)
