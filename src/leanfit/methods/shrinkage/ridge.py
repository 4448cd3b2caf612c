"""Ridge regression (Hoerl and Kennard 1970): minimise `deviance / 2n + lambda / 2 * |b|^2`.

For least squares the whole path comes from one singular value decomposition.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from leanfit.core.arrays import Floats
from leanfit.core.path import Path
from leanfit.core.problem import Problem
from leanfit.core.rows import MemoryRows
from leanfit.core.signs import column_signs
from leanfit.core.task import Task
from leanfit.methods.keywords import PenaltyKeywords
from leanfit.methods.shrinkage.grid import penalty_grid, penalty_scaling, ridge_span
from leanfit.methods.shrinkage.ridge_press import ridge_press
from leanfit.methods.shrinkage.solution import PenaltySolution
from leanfit.methods.spectral.reduced import Reduced
from leanfit.methods.spectral.spectrum import Spectrum, lightened, spectrum_of

# The default grid ends where no direction of the fit is shrunk by more than this share.
_LEAST_SHRINKAGE = 1e-3

# Up to this size, by="press" may fill in a sparse matrix.
_MOST_CELLS_FILLED = 1 << 24


def ridge(problem: Problem, keywords: PenaltyKeywords, task: Task) -> PenaltySolution:
    is_bounded = column_signs(problem, keywords.signs).any()
    is_linear = problem.family.quadratic and not keywords.relax and not is_bounded
    if is_linear and not problem.rows.sparse:
        return _by_decomposition(problem, keywords)
    # Imported here because the closed form needs none of its kernels.
    from leanfit.methods.shrinkage.iterative import penalised_path

    solution = penalised_path(problem, keywords, task, l1_ratio=0.0, grouped=False)
    if is_linear and problem.n * problem.p <= _MOST_CELLS_FILLED:
        return replace(
            solution, press=partial(_filled_press, problem, keywords, solution.penalties)
        )
    return solution


def _filled_press(problem: Problem, keywords: PenaltyKeywords, penalties: Floats) -> Floats:
    """PRESS of a sparse problem's path. Leverages need the decomposition, which is dense."""
    filled = problem.on(MemoryRows(problem.rows.block.dense()))
    design = Reduced(filled, penalty_scaling(filled, keywords, grouped=False))
    return ridge_press(design, spectrum_of(design), design.weight * penalties)


def _by_decomposition(problem: Problem, keywords: PenaltyKeywords) -> PenaltySolution:
    design = Reduced(problem, penalty_scaling(problem, keywords, grouped=False))
    spectrum = spectrum_of(design)
    penalties = penalty_grid(keywords, partial(_span, design, spectrum))
    shifts = design.weight * penalties
    squares = spectrum.values**2
    inverses = 1 / (squares + shifts[:, None])
    directions = spectrum.expand(inverses * (spectrum.values * spectrum.effects))
    coef, intercept = design.completed(design.in_data_units(directions))
    size = design.kept_rank + np.count_nonzero(design.norms)
    path = Path(
        np.arange(problem.p),
        coef,
        intercept,
        deviance=spectrum.residual + (inverses * shifts[:, None]) ** 2 @ spectrum.effects**2,
        size=np.full(len(penalties), size),
        df=design.kept_rank + inverses @ squares,
    )
    return PenaltySolution(
        path=path,
        details={"penalty": penalties},
        penalties=penalties,
        keywords=keywords,
        method=ridge,
        press=partial(ridge_press, design, lightened(design, spectrum), shifts),
    )


def _span(design: Reduced, spectrum: Spectrum) -> tuple[float, float]:
    """The largest and smallest penalty of the default grid."""
    curvatures = spectrum.values**2 / design.weight
    largest, smallest = ridge_span(curvatures, design.problem.n)
    return largest, _LEAST_SHRINKAGE * curvatures.min() if len(curvatures) else smallest
