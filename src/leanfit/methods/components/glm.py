"""Generalised linear models on components."""

from dataclasses import replace

import numpy as np

from leanfit.core.arrays import Floats
from leanfit.core.block import Block
from leanfit.core.errors import counted
from leanfit.core.path import Path, linear_predictors
from leanfit.core.problem import Problem
from leanfit.core.rows import COPIED_CELLS, MemoryRows
from leanfit.core.runtime import checkpoint, product, slices
from leanfit.core.terms import Terms
from leanfit.fitting.fit import Fit
from leanfit.fitting.models import fit_model, path_of_fits

# A deviance under this share of the first model's leaves nothing for more components to fit.
EXHAUSTED = 1e-8
# Models are fitted together while a step for all of them takes this long, in nominal seconds.
# Past that, Python's overhead matters less than starting each model from the one before.
_BATCH_SECONDS = 2e-4


def glm_models(problem: Problem, center: Floats, rotation: Floats) -> tuple[Path, tuple[str, ...]]:
    """Fit the kept columns with 0, 1, ... of the components, which are the rows of `rotation`."""
    kept = problem.terms.columns(problem.terms.kept)
    scored = _on_scores(problem, center, rotation)
    fits = _nested_fits(scored, len(kept))
    size = np.arange(len(fits))
    members = np.arange(scored.p) < len(kept) + size[:, None]
    path = path_of_fits(scored, members, fits)
    coef = path.coef[:, len(kept) :] @ rotation[: size[-1]]
    intercept = path.intercept - coef @ center
    coef[:, kept] += path.coef[:, : len(kept)]
    df = None if np.array_equal(path.size, size) else path.size.astype(float)
    return Path(np.arange(problem.p), coef, intercept, path.deviance, size, df), _notes(fits)


def with_null_scores(problem: Problem) -> Problem:
    """The problem whose response is each row's score under the kept terms and the offset.

    A column's covariance with that response is the log-likelihood's gradient along the column.
    """
    is_flat = problem.rows.masked.offset is None and not problem.terms.kept.any()
    if is_flat and problem.intercept and problem.family.canonical:
        return problem  # whose response differs from those scores by a constant
    block = problem.rows.block
    null = fit_model(problem, problem.terms.columns(problem.terms.kept))
    used = block.with_columns(null.columns)
    eta = linear_predictors(used, np.array([null.intercept]), null.coef[None, :])[0]
    score = problem.family.derivatives(block.y, eta).score
    return problem.on(MemoryRows(Block(block.x, score, block.weights)))


def _on_scores(problem: Problem, center: Floats, rotation: Floats) -> Problem:
    """The problem whose columns are the kept ones and then the scores."""
    block, kept = problem.rows.masked, problem.terms.columns(problem.terms.kept)
    used = np.flatnonzero(block.weights_or_ones)
    x = np.empty((len(used), len(kept) + len(rotation)), order="F")
    for cut in slices(len(used), block.x.size // COPIED_CELLS):
        checkpoint()
        piece = block.x[used[cut]]
        x[cut, : len(kept)] = piece[:, kept]
        x[cut, len(kept) :] = product(np.subtract(piece, center, out=piece), rotation.T)
    rows = MemoryRows(replace(block.with_columns(kept[:0]).take(used), x=x))
    return Problem(rows, Terms.plain([""] * x.shape[1]), problem.family, problem.intercept)


def _nested_fits(problem: Problem, least: int) -> list[Fit]:
    """Fit the first `least` columns, then one more, and so on, each batch from the last fit."""
    # Imported here because least squares needs none of its kernels.
    from leanfit.fitting.batch import BatchFitter

    fitter = BatchFitter(problem)
    fits: list[Fit] = []
    widths = np.arange(least, problem.p + 1)
    while len(widths):
        count = max(1, int(fitter.seconds(widths).cumsum().searchsorted(_BATCH_SECONDS)))
        start = fits[-1] if fits and not fits[-1].full else None
        batch = fitter.batch_of([np.arange(width) for width in widths[:count]], [start] * count)
        fitter.settle(batch, fitter.tolerance)
        for model in range(count):
            fits.append(fitter.fit_of(batch, model))
            if fits[-1].deviance <= EXHAUSTED * fits[0].deviance:
                return fits
        widths = widths[count:]
    return fits


def _notes(fits: list[Fit]) -> tuple[str, ...]:
    for count, fit in enumerate(fits):
        if fit.separated:
            return (
                f"With {counted(count, 'component')} or more the response is separated: "
                "the deviance is a limit, and the coefficients are Firth's estimates.",
            )
    return ()
