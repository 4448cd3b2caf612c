"""Cox's (1972) partial likelihood, with Efron's (1977) rule for ties, weights and strata.

It depends only on the order of the times. So a row's response is one whole number, from `coded`,
that sorts by stratum, then by time, and then with events before censorings.
"""

from typing import Any

import numpy as np
from scipy import special

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.block import Block
from leanfit.core.errors import LeanfitError
from leanfit.core.joint import JointLikelihood, Sample, Scores
from leanfit.core.tolerances import TINY

_PER_STRATUM = 1 << 30
# Linear predictors further apart than this need the wider exponents of a long double.
_WIDEST = 600


def coded(time_ranks: Floats, events: Floats, strata: Floats) -> Floats:
    return strata * _PER_STRATUM + 2 * time_ranks + (1 - events)


def decoded(y: Floats) -> tuple[Ints, Bools, Ints]:
    strata, rest = np.divmod(y.astype(np.int64), _PER_STRATUM)
    return rest >> 1, (rest & 1) == 0, strata


class RiskSets(Sample):
    """Rows run backwards in time within a stratum, so that a risk set is a cumulative sum.

    Strata of one size lie side by side, and are summed as one array.
    """

    null_intercepts = np.empty(0)

    def __init__(self, block: Block) -> None:
        _, died, strata = decoded(block.y)
        sizes = np.bincount(strata)[strata]
        super().__init__(block, np.lexsort((-block.y, sizes)))
        lengths, firsts, counts = np.unique(sizes[self.order], True, False, True)
        self.runs = [(slice(a, a + c), k) for a, c, k in zip(firsts, counts, lengths, strict=True)]
        self.died = self.weights * died[self.order]
        self.events = np.flatnonzero(died[self.order])
        # For each set of tied events: its first among the events, its size, and its last row.
        self.firsts = np.flatnonzero(np.diff(block.y[self.order][self.events], prepend=-1))
        self.counts = np.diff(self.firsts, append=len(self.events))
        self.lasts = self.events[self.firsts + self.counts - 1]
        self.tied = len(self.firsts) < len(self.events)
        # For each event: the share of its tied set that has left, and that set's mean weight.
        places = np.arange(len(self.events)) - self.firsts.repeat(self.counts)
        self.gone = places / self.counts.repeat(self.counts)
        total = self._over_ties(self.weights[self.events])
        self.mass = total / self.counts.repeat(self.counts)
        # By Jensen's inequality no -2 loglik is below this sum, which weights under 1 make
        # negative. Searches need a deviance that is not.
        self.floor = min(2 * float(self.mass @ np.log(total * (1 - self.gone))), 0.0)

    def deviances(self, eta: Floats) -> Floats:
        """`eta` is by model and row."""
        top, _, totals = self._risks(eta)
        return self._deviance(eta, top, totals)

    def scores(self, intercepts: Floats, eta: Floats, whole: bool = True) -> Scores:
        top, risks, totals = self._risks(eta[:, 0])
        deviance = self._deviance(eta[:, 0], top, totals) if whole else np.full(len(eta), np.inf)
        risks *= self._exposure(self.mass / totals)
        return Scores(deviance, intercepts, (self.died - risks.astype(float, copy=False))[:, None])

    def hessian(self, intercepts: Floats, eta: Floats, z: Floats) -> Floats:
        _, risks, totals = self._risks(eta[0])
        scaled = z * np.sqrt(risks * self._exposure(self.mass / totals)).astype(float)
        means = self._at_risk(z * risks)
        means *= np.sqrt(self.mass) / totals
        means = means.astype(float, copy=False)
        return scaled @ scaled.T - means @ means.T

    def reach(self, intercepts: Floats, eta: Floats, moves: Floats, shifts: Floats) -> Floats:
        return np.ptp(shifts[:, 0], axis=1)

    def score_residuals(self, intercepts: Floats, eta: Floats, z: Floats) -> Floats:
        """Those of Therneau and Grambsch (2000, section 4.5)."""
        _, risks, totals = self._risks(eta[0])
        means, hazards = self._at_risk(z * risks) / totals, self.mass / totals
        residuals = risks * (self._exposure(means * hazards) - z * self._exposure(hazards))
        expected = self._over_ties(means) / self.counts.repeat(self.counts)
        residuals[:, self.events] += self.weights[self.events] * (z[:, self.events] - expected)
        return residuals.astype(float)

    def log_hazards(self, eta: Floats) -> Floats:
        """For each event, the logarithm of its step in the cumulative hazard at `eta` = 0."""
        top, _, totals = self._risks(eta)
        return (np.log(self.mass / totals) - top).astype(float)

    def as_model(self, intercepts: Floats, slopes: Floats) -> tuple[Any, Floats]:
        return 0.0, slopes[:, 0]

    def as_position(self, intercept: Any, coef: Floats) -> tuple[Floats, Floats]:
        return self.null_intercepts, coef[:, None]

    def _risks(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """The highest `eta`, each row's weighted risk against that, and each event's total."""
        top = eta.max(axis=-1, keepdims=True)
        risks: Any = eta - top
        if risks.min() < -_WIDEST:
            risks = np.maximum(
                risks.astype(np.longdouble), np.log(np.finfo(np.longdouble).tiny) + 99
            )
        np.exp(risks, out=risks)
        risks *= self.weights
        return top, risks, self._at_risk(risks)

    def _deviance(self, eta: Floats, top: Floats, totals: Floats) -> Floats:
        half = np.log(totals) @ self.mass - (eta - top) @ self.died
        return 2 * half.astype(float) - self.floor

    def _at_risk(self, values: Floats) -> Floats:
        """For each event, the sum over its risk set."""
        sums = self._cumulated(values, 1).take(self.lasts, axis=-1)
        if not self.tied:
            return sums
        leaving = self.gone * self._over_ties(values.take(self.events, axis=-1))
        return sums.repeat(self.counts, axis=-1) - leaving

    def _exposure(self, values: Floats) -> Floats:
        """For each row, the sum over the events at which it is at risk: `_at_risk` transposed."""
        steps = np.zeros((*values.shape[:-1], len(self.weights)), values.dtype)
        steps[..., self.lasts] = np.add.reduceat(values, self.firsts, -1) if self.tied else values
        sums = self._cumulated(steps, -1)
        if self.tied:
            sums[..., self.events] -= self._over_ties(self.gone * values)
        return sums

    def _over_ties(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.firsts, axis=-1).repeat(self.counts, axis=-1)

    def _cumulated(self, values: Floats, direction: int) -> Floats:
        sums = np.empty(values.shape, values.dtype)
        for rows, length in self.runs:
            shape = (*values.shape[:-1], (rows.stop - rows.start) // length, length)
            source, target = (v[..., rows].reshape(shape)[..., ::direction] for v in (values, sums))
            np.cumsum(source, axis=-1, out=target)
        return sums


class Cox(JointLikelihood):
    """A model's intercept only centres `eta`, so that hazards are relative to the average row."""

    name = "cox"
    title = "proportional hazards"
    ratio_name = "hazard_ratio"
    partial = True

    def intercepts(self, asked: bool) -> int:
        return 0

    def sample(self, block: Block, symmetric: bool = False) -> RiskSets:
        if not decoded(block.y)[1].any():
            raise LeanfitError("There are no events, so there is no hazard to model.")
        return RiskSets(block)

    def deviances(self, block: Block, eta: Floats) -> Floats:
        """Of each row of `eta`: -2 log partial likelihood."""
        if not decoded(block.y)[1].any():
            return np.zeros(len(eta))
        sets = RiskSets(block)
        return sets.deviances(eta.take(sets.order, axis=1)) + sets.floor

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        raise self.refusal("That")

    def likelihood_constant(self, block: Block) -> float:
        return self.sample(block).floor

    def observations(self, y: Floats) -> int:
        """The events (Volinsky and Raftery 2000)."""
        return int(decoded(y)[1].sum())

    def fold_strata(self, y: Floats) -> Ints:
        return decoded(y)[1].astype(np.int64)

    def informative_weight(self, block: Block) -> float:
        return self.observations(block.y)

    def residuals(self, block: Block, eta: Floats) -> Floats:
        """Martingale residuals."""
        sets, residuals = self.sample(block), np.empty(len(eta))
        scores = sets.scores(np.empty((1, 0)), eta[None, None, sets.order], whole=False)
        residuals[sets.order] = scores.rows[0, 0] / sets.weights
        return residuals

    def deviance_residuals(self, block: Block, eta: Floats) -> Floats:
        events, residuals = decoded(block.y)[1], self.residuals(block, eta)
        half = -residuals - special.xlogy(events, np.maximum(events - residuals, TINY))
        return np.sign(residuals) * np.sqrt(2 * np.maximum(half, 0))

    def calibration(self, block: Block, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """Events over the baseline hazard that each row was exposed to."""
        events, hazards = decoded(block.y)[1], self.mean(eta)
        exposure = np.maximum((events - self.residuals(block, eta)) / (hazards + TINY), TINY**0.5)
        return events / exposure, hazards, exposure * block.weights_or_ones
