"""Each row's residual and its influence on the chosen model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from leanfit.core.cox import Cox
from leanfit.core.tolerances import TINY, WEAK_PIVOT
from leanfit.fitting.joint.model import JointModel
from leanfit.fitting.within import Information, Within
from leanfit.report.record import Residuals
from leanfit.selection.choice import Choice
from leanfit.selection.classical import Estimates
from leanfit.selection.out_of_fold import Predicted
from leanfit.sources.streaming.table import needs_memory


def residuals_of(choice: Choice) -> Residuals:
    choice.study.dataset.check_unchanged()
    family, (block, eta) = choice.study.problem.family, Predicted.fitted(choice)
    fitted, weights = family.mean(eta), block.weights_or_ones
    if isinstance(family, Cox):
        deviance = family.deviance_residuals(block, eta)
        return Residuals(fitted, family.residuals(block, eta), False, deviance)
    pearson = (block.y - fitted) * np.sqrt(weights / np.maximum(family.variance(fitted), TINY**0.5))
    deviance = np.sqrt(weights * np.maximum(family.unit_deviance(block.y, eta), 0))
    scaled = not family.quadratic or bool((weights != 1).any())
    return Residuals(fitted, pearson, scaled, np.sign(pearson) * deviance)


def diagnostics_table(choice: Choice) -> pd.DataFrame:
    """A shrunken model gets the leverages of the ordinary fit of its terms, if there is one."""
    if not choice.study.problem.rows.in_memory:
        raise needs_memory("Tracing diagnostics to their rows")
    if choice.study.problem.family.joint:
        return _joint_table(choice).set_axis(choice.study.dataset.row_labels)
    estimates, residuals = Estimates.of(choice, "classical"), residuals_of(choice)
    problem, columns = estimates.problem, estimates.columns
    table = pd.DataFrame({"fitted": residuals.fitted, "residual": choice.residuals})
    leverage = standardized = np.full(problem.n, np.nan)
    rank = 1
    has_residuals = len(columns) + problem.intercept < problem.n
    if has_residuals and (within := Within.of(problem, (fit := estimates.fit).columns)):
        eta = within.predictor(within.position(fit.coef, fit.intercept))
        weights = within.block.weights_or_ones * problem.family.information(eta)
        leverage, rank = weights * Information(within, weights).variances(), estimates.rank
    elif has_residuals:
        block, fit = problem.rows.with_columns(columns).dense().block, estimates.fit
        # A row's leverage is its weight times the variance of its fit, over any dispersion.
        family = replace(problem.family, dispersion=problem.family.dispersion or 1.0)
        known = Estimates(replace(problem, family=family), columns)
        errors = known.standard_errors().of(block.x) / np.sqrt(known.dispersion)
        eta = block.x[:, np.searchsorted(columns, fit.columns)] @ fit.coef + fit.intercept
        information = problem.family.information(
            eta + (0 if block.offset is None else block.offset)
        )
        leverage, rank = block.weights_or_ones * information * errors**2, max(estimates.rank, 1)
    # A row that alone determines a coefficient has no residual to judge.
    spare = np.where(1 - leverage > WEAK_PIVOT, 1 - leverage, np.nan)
    if np.isfinite(spare).any() and estimates.dispersion > 0:
        standardized = residuals.values / np.sqrt(estimates.dispersion * spare)
    table = table.assign(std_residual=standardized, leverage=leverage)
    table["cooks_distance"] = standardized**2 * leverage / (spare * rank)
    return table.set_axis(choice.study.dataset.row_labels)


def _joint_table(choice: Choice) -> pd.DataFrame:
    """With classes, `fitted` is the chance of a row's own. Cook's distance is to first order."""
    problem, fitted, residual = choice.study.problem, choice.fitted, choice.residuals
    if fitted.ndim > 1:
        own = np.arange(problem.n), problem.rows.response.block.y.astype(np.int64)
        fitted, residual = fitted[own], residual[own]
    estimates, distance = Estimates.of(choice), np.full(problem.n, np.nan)
    if 0 < estimates.parameter_count(len(estimates.columns)) < problem.n:
        influences = JointModel(problem, estimates.fit.columns).influences(estimates.fit)
        distance = np.square(influences).mean(axis=0)
    return pd.DataFrame({"fitted": fitted, "residual": residual, "cooks_distance": distance})
