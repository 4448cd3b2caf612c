"""Opening nodes by the perspective relaxation of kernels/perspective.py, with no fit.

It pays where many terms are free. A node that it cannot serve is passed on to fitted.py.
"""

import numpy as np

from leanfit.compiled.model_space import FREE
from leanfit.core.arrays import Floats, Ints
from leanfit.core.tolerances import DEVIANCE_ERROR, TINY
from leanfit.fitting.batch import BatchFitter
from leanfit.fitting.kernels.duality import FORECAST_ERROR
from leanfit.fitting.kernels.newton import SETTLED, Batch, expand_all, predict
from leanfit.methods.subset.glm.dominance import dominating_diagonals
from leanfit.methods.subset.glm.fitted import REACH
from leanfit.methods.subset.glm.kernels.nodes import GlmNodes, TreeLimits
from leanfit.methods.subset.glm.kernels.perspective import Quadratics, empty_relaxed
from leanfit.methods.subset.glm.kernels.split import split
from leanfit.methods.subset.glm.nodes import Opened, joined, own_models, room_for, take

# With no more free terms than this, own models give the better bounds.
_FEW_FREE = 4
# A node's strength is the root of its total curvature, for each free column. From this strength on
# shifts are short, and an expansion serves two levels of the tree.
_STRONG = 0.35
# A row is damped more if its curvature is under this share of the usual one, and at most as one
# with the second share of that.
_LIGHT, _LIGHTEST = 0.1, 0.03
# A fixed column's sign is left out of the bound while dropping it would cost this many prices.
_SURE_SIGN = 3.0


def open_relaxed(fitter: BatchFitter, tree: TreeLimits, nodes: GlmNodes) -> Opened:
    steps = _find_separated_rows(fitter, nodes)
    batch = own_models(fitter, nodes)
    forms = _expand(fitter, tree, nodes, batch)
    levels = int(forms.levels.max())
    most = len(steps) << levels
    children, parents = room_for(most, nodes), np.empty(most, dtype=np.int64)
    work = empty_relaxed(forms.place.shape[1], fitter.data.z)
    stack, depths = room_for(levels + 1, nodes), np.empty(levels + 1, dtype=np.int64)
    born = split(fitter.data, batch, tree, nodes, forms, work, stack, depths, children, parents)
    children.patience[np.count_nonzero(children.state == FREE, axis=1) <= _FEW_FREE] = 0
    unsound = np.flatnonzero(batch.status != SETTLED)
    nodes.patience[unsound] = 0
    children = joined([GlmNodes._make(part[:born] for part in children), take(nodes, unsound)])
    seconds = (steps + 4) * fitter.seconds(batch.width)  # a node costs about four IRLS steps
    return Opened(children, np.append(parents[:born], unsound), [], seconds)


def _find_separated_rows(fitter: BatchFitter, nodes: GlmNodes) -> Ints:
    """Fit the stale nodes' own models, and anchor there the rows that were left out."""
    steps = np.zeros(len(nodes.stale), dtype=np.int64)
    stale = np.flatnonzero(nodes.stale)
    stale = stale[~nodes.damping[stale].all(axis=1)]
    if len(stale):
        batch = own_models(fitter, take(nodes, stale))
        steps[stale] = fitter.settle(batch, np.inf, REACH)
        linear, revived = _linear_predictors(fitter, batch), nodes.damping[stale] == 0
        revived &= (batch.status != SETTLED)[:, None] | (batch.weights > 0)
        nodes.anchor[stale] = np.where(revived, linear, nodes.anchor[stale])
        nodes.damping[stale] += revived
        nodes.lower[stale] = np.maximum(nodes.lower[stale], batch.lower[:, None])
    return steps


def _linear_predictors(fitter: BatchFitter, batch: Batch) -> Floats:
    linear = np.empty(batch.shift.shape)
    predict(fitter.data, batch, np.arange(len(linear)), linear)
    return linear


def _expand(fitter: BatchFitter, tree: TreeLimits, nodes: GlmNodes, batch: Batch) -> Quadratics:
    """Minimise each node's damped quadratic, leaving the shift from its anchor in the batch."""
    data, family, anchor = fitter.data, fitter.problem.family, nodes.anchor.astype(float)
    score, curvature, unit_deviance = fitter.evaluate(anchor)
    rate, tilt = family.fading(data.y, score)
    prior, away = data.prior * (nodes.damping > 0), _linear_predictors(fitter, batch) - anchor
    np.multiply(np.maximum(curvature, TINY) * prior, nodes.damping, out=batch.weights)
    score *= prior
    np.subtract(score, batch.weights * away, out=batch.shift)
    deviance = np.vecdot(prior, unit_deviance) * (1 - DEVIANCE_ERROR)
    deviance -= np.vecdot(away, score + batch.shift)
    expand_all(data, batch)
    batch.shift[:] += away
    minimum = deviance - batch.decrement * (1 + FORECAST_ERROR)

    terms = np.append(fitter.problem.terms.owner, 0)[batch.columns]
    free = np.take_along_axis(nodes.state, terms, axis=1) == FREE
    signs, optimum = np.zeros(free.shape), batch.coef + batch.step
    if len(tree.rules.signs):
        signs[:] = tree.rules.signs[terms]
        with np.errstate(all="ignore"):  # places past a model's width hold anything
            margin = np.sqrt(_SURE_SIGN * tree.price * batch.inverse.diagonal(0, 1, 2))
            free |= (signs != 0) & (signs * optimum < margin)
    free &= (batch.columns < fitter.problem.p) & ~batch.aliased & (batch.status == SETTLED)[:, None]
    free &= np.arange(free.shape[1]) < batch.width[:, None]
    count = free.sum(axis=1)
    place = np.argsort(~free, axis=1, kind="stable")[:, : max(count.max(), 1)].copy()
    node, used = np.arange(len(count))[:, None], np.arange(place.shape[1]) < count[:, None]
    inverse = batch.inverse[node[:, None], place[:, :, None], place[:, None]]
    inverse = np.where(used[:, :, None] & used[:, None], inverse, np.eye(place.shape[1]))
    strength = np.sqrt(np.vecdot(prior, curvature)) / (2 * rate * np.maximum(count, 1))
    light = (_LIGHT * np.vecdot(curvature, curvature) / (curvature.sum(axis=1) + TINY))[:, None]
    return Quadratics(
        width=count,
        levels=1 + (strength > _STRONG),
        place=place,
        term=terms[node, place],
        signs=signs[node, place],
        inverse=inverse,
        diagonal=dominating_diagonals(inverse) * (1 + FORECAST_ERROR),
        coef=optimum[node, place],
        minimum=minimum,
        share=np.minimum(0.45 + strength, 1.0),
        rate=rate,
        tilt=tilt,
        caution=np.sqrt(1 + light / (curvature + _LIGHTEST * light + TINY)),
    )
