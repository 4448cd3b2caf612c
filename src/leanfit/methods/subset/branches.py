"""The careful top of the least-squares search, which factorises each branch afresh.

Compiled code needs free columns that are far from dependent. A branch that has them is handed over
whole, which for most problems is the first. Any other is split on a term that is to blame.
"""

import numpy as np
from scipy.linalg import lapack

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.moments import triangular
from leanfit.core.tolerances import DEPENDENT
from leanfit.fitting.least_squares import independent_factor
from leanfit.methods.subset.leaders import Leaders
from leanfit.methods.subset.subtrees import Branch, Reduction, Subtree, subtree_of

# Beyond this sum of variance inflation factors, the compiled bounds grow loose.
_MOST_INFLATION = 1e9
# The most free columns that compiled code takes, which holds square matrices of them.
MOST_COLUMNS = 1000
# With more dependencies than this, resolving them first would make too many branches.
_FEW_DEPENDENCIES = 8
_ROUNDING = 1e-15

Part = Branch | Subtree | Bools


class Brancher:
    def __init__(self, leaders: Leaders) -> None:
        self.problem, self.terms = leaders.problem, leaders.problem.terms
        self.min_size = leaders.min_size
        pairs = [
            (child, parent) for child, parents in leaders.parents.items() for parent in parents
        ]
        self.links = np.array(pairs, dtype=np.int64).reshape(-1, 2)

    def root(self) -> Branch:
        return Branch(self.terms.kept, ~self.terms.kept, 0.0)

    def cost(self, branch: Branch, ceilings: Floats) -> float:
        """Nominal seconds that `expand` takes."""
        rows, columns = len(self.problem.root), self.terms.widths @ (branch.fixed | branch.free)
        passes = 1 if (ceilings[self.min_size + 2 :] < 0).all() else min(rows, columns)
        return 3e-4 + 2e-10 * rows * columns * passes

    def expand(self, branch: Branch, ceilings: Floats) -> list[Part]:
        """What replaces a branch: smaller branches, a subtree, or single models to fit."""
        fixed = self.terms.columns(branch.fixed)
        fixed = independent_factor(self.problem, fixed)[0] if len(fixed) else fixed
        wanted = np.flatnonzero(ceilings[len(fixed) :] >= branch.floor)
        if len(wanted) == 0:
            return []
        if wanted[-1] <= 1:
            ceiling = ceilings[len(fixed) :][wanted].max()
            return [branch.fixed, *self._single_additions(branch, fixed, ceiling, wanted[-1])]
        reduction = self._reduced(branch, fixed)
        if wanted[0] > len(reduction.term):
            return []
        # A term that adds nothing can only be of use as the parent of another.
        adds = np.zeros_like(branch.free)
        adds[reduction.term] = True
        idle = branch.free & ~adds
        needed = self.links[adds[self.links[:, 0]] & idle[self.links[:, 1]], 1]
        if len(needed):
            return self._split(branch, needed[0])
        if not adds.any():
            return [branch.fixed]
        return self._expand_reduced(branch._replace(free=adds), reduction, ceilings, wanted[-1])

    def _expand_reduced(
        self, branch: Branch, reduction: Reduction, ceilings: Floats, room: int
    ) -> list[Part]:
        rows, free = reduction.columns.shape
        if free < rows and free <= MOST_COLUMNS:
            factor = triangular(np.column_stack([reduction.columns, reduction.target]))
            if np.abs(factor.diagonal()[:free]).min() ** 2 * _MOST_INFLATION > 1:
                inverse_root = lapack.dtrtri(factor[:free, :free])[0]
                if np.vdot(inverse_root, inverse_root) < _MOST_INFLATION:
                    reduction = reduction._replace(columns=factor[:, :-1], target=factor[:, -1])
                    return [self._subtree(branch, reduction, inverse_root, len(ceilings))]
        saturated = free > self.problem.n
        # Trying subsets blindly takes each column for a term that adds one to the size.
        awkward = np.bincount(reduction.term, minlength=len(self.terms)) > 1
        awkward[self.links[:, 1]] |= branch.free[self.links[:, 1]]
        if not awkward.any() and free <= MOST_COLUMNS and (room <= 3 or saturated):
            return [self._subtree(branch, reduction, None, len(ceilings))]
        gains = (reduction.target @ reduction.columns) ** 2
        if saturated:
            first = np.lexsort([gains, awkward[reduction.term]])[-1]
            return self._split(branch, reduction.term[first])
        return self._resolve(branch, reduction, ceilings[reduction.size :].max(), gains)

    def _resolve(
        self, branch: Branch, reduction: Reduction, ceiling: float, gains: Floats
    ) -> list[Part]:
        """Bound a branch with dependent or nearly dependent columns, and split it."""
        packed, order, reflectors, *_ = lapack.dgeqp3(reduction.columns)
        order -= 1
        rank = np.count_nonzero(np.abs(packed.diagonal()) > DEPENDENT / 100)
        turned = lapack.dormqr(
            "L", "T", packed[:, : len(reflectors)], reflectors, reduction.target[:, None], 64
        )[0][:, 0]
        inverse_root = lapack.dtrtri(np.triu(packed[:rank, :rank]))[0]
        inflation = np.einsum("ij,ij->i", inverse_root, inverse_root)
        noise = reduction.noise * np.sqrt(inflation.max())
        rss = turned[rank:] @ turned[rank:]
        floor = max(branch.floor, max(np.sqrt(rss) - noise, 0) ** 2)
        if floor > ceiling:
            return []
        # A column is replaceable if some dependent column leans on it.
        leaning = np.abs(inverse_root @ packed[:rank, rank:]).max(axis=1, initial=0)
        replaceable = leaning > DEPENDENT / 100 * np.sqrt(inflation)
        without = np.sqrt(rss + (inverse_root @ turned[:rank]) ** 2 / inflation) - noise
        essential = order[:rank][~replaceable & (without > np.sqrt(ceiling) * (1 + 1e-9))]
        branch = branch._replace(floor=floor)
        if len(essential):
            return [self._fixing(branch, reduction.term[essential])]
        if rank == len(order):
            suspects = order[inflation >= inflation.max() / 10]
        elif len(order) - rank <= _FEW_DEPENDENCIES:
            suspects = np.append(order[:rank][replaceable], order[rank:])
        else:
            suspects = order
        return self._split(branch, reduction.term[suspects[gains[suspects].argmax()]])

    def _single_additions(
        self, branch: Branch, fixed: Ints, ceiling: float, room: int
    ) -> list[Bools]:
        """The models with one more term that may lie below the ceiling, without a copy of the root.

        Only a lone column without parents is screened: others may add less than their width.
        """
        root, terms, squares = self.problem.root, self.terms, self.problem.norms**2
        basis = np.linalg.qr(root[:, fixed])[0]
        residual = root[:, -1] - basis @ (root[:, -1] @ basis)
        products = np.vstack([residual, basis.T]) @ root
        left = squares * (1 - 1e-12) - (products[1:] ** 2).sum(axis=0)
        needed = max(left[-1] - ceiling * (1 + 1e-7), 0)
        passes = (products[0] ** 2 >= needed * left) & (squares > 0)
        promising = (passes[terms.starts[:-1]] | (terms.widths > 1)) & (room > 0)
        promising[self.links[:, 0]] = room > 0
        return [self._fixing(branch, t).fixed for t in np.flatnonzero(promising & branch.free)]

    def _reduced(self, branch: Branch, fixed: Ints) -> Reduction:
        problem, terms = self.problem, self.terms
        norms, free = problem.norms, terms.columns(branch.free)
        free = free[norms[free] > 0]
        rest, weakest = problem.root[:, np.append(free, problem.p)], 1.0
        if len(fixed):
            packed, reflectors, *_ = lapack.dgeqrf(problem.root[:, fixed] / norms[fixed])
            rest = lapack.dormqr("L", "T", packed, reflectors, rest, 64 * rest.shape[1])[0]
            rest, weakest = rest[len(fixed) :], np.abs(packed.diagonal()).min()
        columns, term = rest[:, :-1], terms.owner[free]
        # What is left of each column, as a share of its norm, beside its term's earlier columns.
        left = np.sqrt(np.einsum("ij,ij->j", columns, columns))
        columns /= np.where(left > 0, left, 1.0)
        left /= norms[free]
        for wide in np.flatnonzero(branch.free & (terms.widths > 1)):
            span = slice(*np.searchsorted(term, [wide, wide + 1]))
            _orthonormalise(columns[:, span], left[span])
        usable = left >= DEPENDENT
        noise = _ROUNDING * 8 * norms[-1] / min(weakest, left[usable].min(initial=1.0))
        if not usable.all():
            columns, term = columns[:, usable], term[usable]
        return Reduction(len(fixed), columns, term, rest[:, -1], float(noise))

    def _subtree(
        self, branch: Branch, reduction: Reduction, inverse_root: Floats | None, sizes: int
    ) -> Subtree:
        links = self.links[branch.free[self.links].all(axis=1)]
        local = np.ascontiguousarray((np.cumsum(branch.free) - 1)[links])
        return subtree_of(branch, reduction, local, inverse_root, sizes)

    def _split(self, branch: Branch, term: int) -> list[Part]:
        free = branch.free.copy()
        free[term] = False
        free[self.links[self.links[:, 1] == term, 0]] = False
        return [branch._replace(free=free), self._fixing(branch, term)]

    def _fixing(self, branch: Branch, terms: Ints | int) -> Branch:
        fixed = branch.fixed.copy()
        fixed[terms] = True
        fixed[self.links[fixed[self.links[:, 0]], 1]] = True
        return Branch(fixed, branch.free & ~fixed, branch.floor)


def _orthonormalise(columns: Floats, left: Floats) -> None:
    """Gram-Schmidt in place on unit columns, shrinking `left` by what each loses."""
    for j in range(columns.shape[1]):
        column, earlier = columns[:, j], columns[:, :j]
        for _ in range(2 if j else 0):
            column -= earlier @ (column @ earlier)
        length = np.sqrt(column @ column)
        left[j] *= length
        column *= 1 / length if left[j] >= DEPENDENT else 0.0
