"""How well the models of a path predict rows that they were not fitted to."""

from functools import partial

import numpy as np

from leanfit.core.arrays import Floats
from leanfit.core.block import Block
from leanfit.core.classes import ClassLikelihood
from leanfit.core.cox import Cox
from leanfit.core.likelihood import Likelihood
from leanfit.core.moments import Moments
from leanfit.core.path import Path, linear_predictors
from leanfit.core.rows import Rows
from leanfit.core.runtime import slices
from leanfit.fitting.joint.scores import added_deviance

_CELLS_AT_ONCE = 1 << 20
# An error below this share of the terms that were summed to it has lost too many digits.
_CANCELLATION = 1e-6


def held_out_measures(
    path: Path,
    rows: Rows,
    family: Likelihood,
    moments: Moments | None = None,
    training: Rows | None = None,
) -> dict[str, Floats]:
    """Each model's weighted mean deviance as `error`; for classes, `error_rate` and `auc`."""
    if isinstance(family, Cox):
        assert training is not None
        return {"error": added_deviance(path, rows, training, family)}
    if moments and family.quadratic and (error := _from_moments(path, moments)) is not None:
        return {"error": error}
    measure = partial(_measure, intercept=path.intercept, coef=path.coef, family=family)
    rows = rows.with_columns(path.columns).compact
    # An AUC does not add up over pieces of the rows.
    pieces = list(rows.map(measure, cut=False))
    weights = [weight for weight, _ in pieces]
    return {
        name: np.average([measures[name] for _, measures in pieces], axis=0, weights=weights)
        for name in pieces[0][1]
        if name != "auc" or len(pieces) == 1
    }


def _from_moments(path: Path, moments: Moments) -> Floats | None:
    if len(path.columns) < len(moments.mean) - 1:
        moments = moments.with_columns(path.columns)
    gram, mean = moments.gram, moments.mean
    norms = np.sqrt(np.abs(gram.diagonal()))
    errors = np.empty(len(path))
    for some in slices(len(path), 1 + path.coef.size // _CELLS_AT_ONCE):
        coef = path.coef[some]
        explained = np.einsum("ij,ij->i", 2 * gram[-1, :-1] - coef @ gram[:-1, :-1], coef)
        scatter = gram[-1, -1] - explained
        if (scatter < _CANCELLATION * (norms[-1] + np.abs(coef) @ norms[:-1]) ** 2).any():
            return None
        bias = path.intercept[some] + coef @ mean[:-1] - mean[-1]
        errors[some] = scatter / moments.weight + bias**2
    return errors


def _measure(
    block: Block, intercept: Floats, coef: Floats, family: Likelihood
) -> tuple[float, dict[str, Floats]]:
    chunks = [
        prediction_measures(block, linear_predictors(block, intercept[some], coef[some]), family)
        for some in slices(len(coef), 1 + intercept.size * len(block) // _CELLS_AT_ONCE)
    ]
    measures = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    return float(block.weights_or_ones.sum()), measures


def prediction_measures(block: Block, eta: Floats, family: Likelihood) -> dict[str, Floats]:
    """`eta` has a row of linear predictors for each model."""
    shares = block.weights_or_ones / block.weights_or_ones.sum()
    measures = {"error": family.unit_deviance(block.y, eta) @ shares}
    if isinstance(family, ClassLikelihood):
        measures["error_rate"] = family.misclassified(block.y, eta) @ shares
    if family.classifies:
        events, others = shares * block.y, shares * (1 - block.y)
        measures["error_rate"] = np.where(eta > 0, others, events).sum(axis=1)
        measures["auc"] = _auc(eta, events, others)
    return measures


def _auc(eta: Floats, events: Floats, others: Floats) -> Floats:
    """The chance that an event outranks a non-event, ties counting half. NaN with one class."""
    pairs = events.sum() * others.sum()
    if pairs == 0:
        return np.full(len(eta), np.nan)
    order = np.argsort(eta, axis=1)
    ranked, ranked_others = np.take_along_axis(eta, order, axis=1), others[order]
    through = np.cumsum(ranked_others, axis=1)
    below = through - ranked_others
    tied = ranked[:, 1:] == ranked[:, :-1]
    if tied.any():
        # Every member of a run of ties takes the counts from the ends of that run.
        below[:, 1:][tied], through[:, :-1][tied] = 0, np.inf
        below = np.maximum.accumulate(below, axis=1)
        through = np.minimum.accumulate(through[:, ::-1], axis=1)[:, ::-1]
    return np.einsum("ij,ij->i", events[order], below + through) / (2 * pairs)
