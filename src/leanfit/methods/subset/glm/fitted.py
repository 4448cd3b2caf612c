"""Opening nodes by fitting their own models, which serves any family.

No model of a node has a lower deviance than the node's own: the bound of Furnival and Wilson
(1974), which Lawless and Singhal (1978) carried over to likelihoods. Where the likelihood is
self-concordant, kernels/drops.py adds dual bounds, which rule out most children without a fit.
"""

import numpy as np

from leanfit.compiled.model_space import FREE, OUT
from leanfit.fitting.batch import BatchFitter
from leanfit.fitting.fit import Fit
from leanfit.fitting.kernels.newton import ABOVE, OPEN, SETTLED, Batch
from leanfit.methods.subset.glm.kernels.branch import branch
from leanfit.methods.subset.glm.kernels.drops import empty_drops
from leanfit.methods.subset.glm.kernels.nodes import GlmNodes, TreeLimits
from leanfit.methods.subset.glm.nodes import Opened, cutoffs, own_models, room_for, take
from leanfit.methods.subset.glm.signed import settle_with_signs

# A node's own model is fitted only until a step would shift no row by more than this.
REACH = 0.2


def open_fitted(fitter: BatchFitter, tree: TreeLimits, nodes: GlmNodes) -> Opened:
    """Bound each node's own model, fit it if it may be an incumbent, and branch."""
    members, batch = nodes.state != OUT, own_models(fitter, nodes)
    batch.cutoff[:], own_cutoffs = cutoffs(nodes, tree)
    signed = len(tree.rules.signs) > 0 and fitter.data.self_concordance < np.inf
    if signed:
        signs = tree.rules.signs[fitter.problem.terms.owner]
        steps = settle_with_signs(fitter, batch, signs.astype(float), REACH)
    else:
        steps = fitter.settle(batch, np.inf, REACH)
    careful = _bound_unsettled(fitter, batch)
    free = np.count_nonzero(nodes.state == FREE, axis=1)
    children, parents = room_for(free.sum(), nodes), np.empty(free.sum(), dtype=np.int64)
    drops = empty_drops(batch.columns.shape[1], free.max(), fitter.data.z)
    born = branch(fitter.data, batch, tree, nodes, drops, children, parents)
    batch.cutoff[:] = own_cutoffs
    if signed:  # a contender gets its ordinary fit
        batch.deviance[batch.status == SETTLED] = np.inf
    models = [(members[m], fit) for m, fit in _fit_contenders(fitter, batch, careful).items()]
    seconds = (steps + 2) * fitter.seconds(batch.width)  # branching costs about two steps
    # Contenders that are separated or aliased were finished by `fit_glm` too.
    awkward = (batch.status != ABOVE) & batch.aliased.any(axis=1)
    awkward[list(careful)] = True
    seconds += fitter.careful_seconds * awkward
    # The cheapest drop goes last, to be opened first, since good models are found there.
    order = np.arange(born)[::-1]
    return Opened(take(children, order), parents[order], models, seconds)


def _bound_unsettled(fitter: BatchFitter, batch: Batch) -> dict[int, Fit]:
    """Fit with care the models that the batch could not settle, where that can give a bound."""
    unsettled = (batch.status != SETTLED) & (batch.status != ABOVE)
    useful = np.flatnonzero(unsettled & (batch.deviance >= fitter.data.least_deviance))
    fits = {m: fitter.fit_of(batch, m) for m in useful.tolist()}
    for m, fit in fits.items():
        batch.lower[m] = fit.deviance
    return fits


def _fit_contenders(fitter: BatchFitter, batch: Batch, fits: dict[int, Fit]) -> dict[int, Fit]:
    contends = (batch.status != ABOVE) & (batch.lower <= batch.cutoff)
    batch.status[contends & (batch.status == SETTLED)] = OPEN
    batch.status[~contends] = ABOVE
    fitter.settle(batch, fitter.tolerance)
    remaining = np.flatnonzero(batch.status != ABOVE).tolist()
    return {m: fits.get(m) or fitter.fit_of(batch, m) for m in remaining}
