"""Likelihoods that are no sum of terms in one linear predictor for each row.

Classes have several intercepts, and Cox's risk sets tie the rows together. Solvers therefore ask
a `Sample`, the likelihood of a whole block, for its deviance, scores and Hessian.

A model's parameters lie in one vector, its position: the intercepts, and then each column's slopes.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from leanfit.core.arrays import Floats, Ints
from leanfit.core.block import Block
from leanfit.core.errors import LeanfitError
from leanfit.core.likelihood import Likelihood
from leanfit.core.runtime import checkpoint, slices

# In standard errors. A second difference over this much keeps about seven digits.
_NUDGE = 1e-3
_CELLS_AT_ONCE = 1 << 18


class Scores(NamedTuple):
    """For each of several models: the deviance, and minus half its gradient."""

    deviance: Floats
    intercepts: Floats
    rows: Floats  # shaped as `eta`


class Sample(ABC):
    """The likelihood of a block's rows, which it takes in its own `order`.

    `z` has one column of the design to a row. `eta` is by model, predictor and row, and holds the
    offset but not the intercepts. `hessian`, `reach` and `score_residuals` take one model.
    """

    # The intercepts of the model without columns.
    null_intercepts: Floats
    predictors = 1

    def __init__(self, block: Block, order: Ints) -> None:
        self.order, self.weights = order, block.weights_or_ones[order]
        self.offset = None if block.offset is None else block.offset[order]

    @abstractmethod
    def scores(self, intercepts: Floats, eta: Floats, whole: bool = True) -> Scores:
        """Unless `whole`, the deviance may be left out. All is NaN where there is no model."""

    @abstractmethod
    def hessian(self, intercepts: Floats, eta: Floats, z: Floats) -> Floats:
        """Of half the deviance, in the position."""

    @abstractmethod
    def reach(self, intercepts: Floats, eta: Floats, moves: Floats, shifts: Floats) -> Floats:
        """For moves of these intercepts and shifts of `eta`, the u of kernels/duality.py.

        The deviance is a sum of terms, and none has a linearised dual variable that changes by
        more than this share of its distance from the edge of its range.
        """

    @abstractmethod
    def score_residuals(self, intercepts: Floats, eta: Floats, z: Floats) -> Floats:
        """By parameter, each row's weighted share in the score."""

    def bend(self, z: Floats, position: Floats, directions: Floats) -> Floats:
        """The sum of the second derivatives of `gradients` along these directions."""
        here = self.gradients(z, self.scores(*self.predict(z, position[None]), whole=False))
        bend = np.zeros(len(position))
        for some in self._few_at_a_time(_NUDGE * np.vstack([directions, -directions])):
            scores = self.scores(*self.predict(z, position + some), whole=False)
            bend += (self.gradients(z, scores) - here).sum(axis=0)
        return bend / _NUDGE**2

    def _few_at_a_time(self, moves: Floats) -> Iterator[Floats]:
        cells = len(moves) * self.predictors * len(self.weights)
        for some in slices(len(moves), 1 + cells // _CELLS_AT_ONCE):
            checkpoint()
            yield moves[some]

    def for_firth(self) -> "Sample":
        """The likelihood to which Firth's penalty is added."""
        return self

    def admits(self, intercepts: Floats) -> Any:
        """Whether each row of intercepts gives a model."""
        return np.ones(len(intercepts), dtype=bool)

    def as_model(self, intercepts: Floats, slopes: Floats) -> tuple[Any, Floats]:
        """The intercept and the coefficients as a `Fit` holds them. `slopes` is by column."""
        return intercepts, slopes[:, 0]

    def as_position(self, intercept: Any, coef: Floats) -> tuple[Floats, Floats]:
        """The inverse of `as_model`."""
        return intercept, coef[:, None]

    def shifts(self, z: Floats, positions: Floats) -> Floats:
        """What the slopes of each position add to `eta`."""
        count, m = len(positions), self.predictors
        slopes = positions[:, len(self.null_intercepts) :].reshape(count, len(z), m)
        return (slopes.mT.reshape(count * m, len(z)) @ z).reshape(count, m, -1)

    def predict(self, z: Floats, positions: Floats) -> tuple[Floats, Floats]:
        """The intercepts and `eta` of each position."""
        eta = self.shifts(z, positions)
        if self.offset is not None:
            eta += self.offset
        return positions[:, : len(self.null_intercepts)], eta

    def gradients(self, z: Floats, scores: Scores) -> Floats:
        """Minus half the deviance's, in the position."""
        count, m, n = scores.rows.shape
        slopes = (scores.rows.reshape(-1, n) @ z.T).reshape(count, m, len(z))
        return np.concatenate([scores.intercepts, slopes.mT.reshape(count, -1)], axis=1)

    def places(self, columns: Ints) -> Ints:
        """Where these columns' slopes lie in a position. The last axis grows."""
        places = columns[..., None] * self.predictors + np.arange(self.predictors)
        return len(self.null_intercepts) + places.reshape(*columns.shape[:-1], -1)


@dataclass(frozen=True)
class JointLikelihood(Likelihood):
    """Its rows are in memory, and its columns are centred whether or not it has intercepts."""

    joint = True

    @abstractmethod
    def sample(self, block: Block, symmetric: bool = False) -> Sample:
        """`symmetric` asks for slopes whose norm favours no class, as a penalty needs."""

    @abstractmethod
    def fold_strata(self, y: Floats) -> Ints:
        """The kinds of row that folds should share out evenly."""

    @abstractmethod
    def informative_weight(self, block: Block) -> float:
        """The sample size by which chance fits are judged."""

    @abstractmethod
    def residuals(self, block: Block, eta: Floats) -> Floats:
        """What was observed less what the model expects."""

    @abstractmethod
    def calibration(self, block: Block, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """Outcomes, their predicted means, and their weights."""

    def derivatives(self, *_: Any, **__: Any) -> NoReturn:
        """A solver that needs a row's own derivatives must not go on with wrong ones."""
        raise self.refusal("That")

    information = variance = derivatives

    def refusal(self, what: str, way_out: str = "") -> LeanfitError:
        way_out = way_out or "Use fit, stepwise, best_subset, ridge, lasso or elastic_net."
        return LeanfitError(f"{what} does not work with the {self.name} family. {way_out}")
