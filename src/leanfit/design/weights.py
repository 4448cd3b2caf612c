"""Weights on classes or survival times, which the likelihood takes for counts of rows.

Sampling and class weights are no counts, and would multiply the evidence for every term. They are
divided by their design effect, the variance of the null model's score over its information: the
first-order correction of Rao and Scott (1984). Where weights do not depend on the outcome, they
then add up to Kish's effective sample size.
"""

from functools import partial

import numpy as np

from leanfit.core.arrays import Floats
from leanfit.core.block import Block, is_whole
from leanfit.core.cox import Cox
from leanfit.core.likelihood import Likelihood
from leanfit.core.rows import Rows
from leanfit.design.response import Response


def design_effect(rows: Rows, response: Response) -> tuple[float, list[str]]:
    """What to divide the weights by, and an alert unless they may be counts."""
    family, classes = response.family, len(response.classes or ("censored", "event"))
    pieces = np.array(list(rows.map(partial(_by_class, family, classes))))
    total, squares, fractions = pieces[:, :3].sum(axis=0)
    low, high = pieces[:, 3].min(axis=0), pieces[:, 4].max(axis=0)
    by_class = rows.count > classes and (low == high).all() and (high != 1).any()
    if not (by_class or fractions.any()):
        return 1.0, []
    if isinstance(family, Cox):
        weights = rows.block.weights_or_ones
        information = weights * family.residuals(rows.block, np.zeros(rows.count)) ** 2
        effect = float(weights @ information / information.sum()) if information.any() else 1.0
    else:
        # The null model's residuals in each class: its indicators less the classes' shares.
        squared_residuals = np.square(np.eye(classes) - total / total.sum()).sum(axis=1)
        effect = float(squares @ squared_residuals / (total @ squared_residuals))
    why = "have one value for each outcome" if by_class else "are not whole numbers"
    return effect, [
        f"The weights {why}, so they are no counts: they are rescaled to an effective "
        f"{total.sum() / effect:,.0f} rows (rescale_weights=False keeps them)."
    ]


def _by_class(family: Likelihood, count: int, block: Block) -> Floats:
    outcomes = family.fold_strata(block.y) if isinstance(family, Cox) else block.y
    classes = (block.weights_or_ones[outcomes == y] for y in range(count))
    return np.transpose(
        [
            [w.sum(), w @ w, not is_whole(w), w.min(initial=np.inf), w.max(initial=0)]
            for w in classes
        ]
    )
