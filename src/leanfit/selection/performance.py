"""What `validate` returns: how well the whole procedure predicts rows that it has not seen."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from leanfit.core.block import is_constant
from leanfit.core.joint import JointLikelihood
from leanfit.core.lazy import lazy
from leanfit.core.likelihood import Likelihood
from leanfit.fitting.scores import RANKINGS, calibration_slope, scores_of
from leanfit.report.accuracy import Accuracy, accuracy_grid, accuracy_lines
from leanfit.report.result import Assessment
from leanfit.report.summary import Summary
from leanfit.selection.choice import Choice
from leanfit.selection.cross_validation import standard_error
from leanfit.selection.out_of_fold import OutOfFold, Predicted
from leanfit.selection.wording import describe_data, selection_text
from leanfit.sources.streaming.table import needs_memory

if TYPE_CHECKING:
    from leanfit.report.page import Page

# More folds than this are merged into as many batches for the standard errors.
_MOST_BATCHES = 20
_LEADING = ("auc", "brier", "error_rate", "sensitivity", "specificity", "precision", "rmse", "r2")


@dataclass(frozen=True, eq=False, repr=False)
class Performance(Assessment):
    # By measure: apparent, validated and se.
    table: pd.DataFrame
    selection: Choice
    held_out: OutOfFold
    # The arguments that `validate` was given, as Python text.
    arguments: str

    @staticmethod
    def of(
        choice: Choice, held_out: OutOfFold, threshold: float | None = None, arguments: str = ""
    ) -> "Performance":
        family, parts, fitted = (
            choice.study.problem.family,
            held_out.parts,
            Predicted.fitted(choice),
        )
        table = pd.DataFrame({"apparent": _measures([fitted], family, threshold)})
        table["validated"] = pd.Series(_measures(parts, family, threshold))
        table["se"] = _jackknife(parts, family, threshold)
        for name, values in _within_folds(parts, family, table.index).items():
            table.loc[name, ["validated", "se"]] = values.mean(), standard_error(values)
        hidden = ["mse", *["rmse", "r2"] * family.classifies]
        order = dict.fromkeys([*filter(table.index.__contains__, _LEADING), *table.index])
        table = table.loc[[name for name in order if name not in hidden]]
        return Performance(table.rename_axis("measure"), choice, held_out, arguments)

    @lazy
    def predictions(self) -> Any:
        """For each row used, its prediction while held out: the mean if often, NaN if never."""
        dataset, family = self.selection.study.dataset, self.selection.study.problem.family
        if not dataset.problem.rows.in_memory:
            raise needs_memory("Tracing predictions to their rows")
        rows = np.concatenate([fold.test for fold in self.held_out.folds])
        each = pd.DataFrame(family.mean(Predicted.joined(self.held_out.parts).eta))
        means = each.groupby(rows).mean().reindex(range(dataset.problem.n))
        means = means.set_axis(dataset.row_labels)
        if means.shape[1] > 1:
            return means.set_axis(list(self.selection.classes), axis=1)
        return means[0].rename("prediction")

    @lazy
    def frequency(self) -> pd.Series:
        """For each term that some fold chose, the share of the folds that did."""
        counts = Counter(term for terms in self.held_out.terms for term in terms)
        shares = pd.Series(dict(counts.most_common()), dtype=float, name="frequency")
        return shares / len(self.held_out.terms)

    def accuracy(self) -> Accuracy:
        """What summaries, plots and reports read."""
        choice, (block, eta) = self.selection, Predicted.joined(self.held_out.parts)
        family, dataset = choice.study.problem.family, choice.study.dataset
        if isinstance(family, JointLikelihood):
            actual, predicted, weights = family.calibration(block, eta)
        else:
            actual, predicted, weights = block.y, family.mean(eta), block.weights_or_ones
        return Accuracy(
            table=self.table,
            family=family,
            response=dataset.roles.response.name,
            folds=len(self.held_out.folds),
            chooses=not (choice.outcome.method.single or choice.named_row),
            grouped=bool(dataset.problem.rows.group_count),
            cautions=_cautions(choice),
            actual=actual,
            predicted=predicted,
            weights=weights,
        )

    def describe(self) -> Summary:
        dataset, accuracy = self.selection.study.dataset, self.accuracy()
        method = self.selection.outcome.method.title
        return Summary(
            f"Validation: {method} for {accuracy.response}",
            [describe_data(dataset), *accuracy_lines(accuracy)],
            [accuracy_grid(accuracy.table)],
            dataset.notes,
            dataset.alerts,
        )

    def plot(self, kind: Any = None, ax: Any = None) -> Any:  # type: ignore[override]
        """Draw "calibration", the default, or "roc" on a Matplotlib axes, and return it."""
        from leanfit.report.plot_accuracy import plot_accuracy

        return plot_accuracy(self.accuracy(), kind, ax)

    def page(self) -> "Page":
        from leanfit.report.page import validation_page

        call = f"{selection_text(self.selection)}.validate({self.arguments})"
        return validation_page(self.describe(), self.accuracy(), call)


def _measures(
    parts: Sequence[Predicted], family: Likelihood, threshold: float | None
) -> dict[str, float]:
    rows = Predicted.joined(parts)
    if rows.eta.ndim > 1:
        return scores_of(*rows, family, threshold)
    # Models without terms differ only by what each fold took from the mean, which has no slope.
    flat = all(is_constant(eta.min(), eta.max()) for _, eta in parts if len(eta) > 1)
    flat &= len(rows.eta) > len(parts)
    slope = np.nan if flat else calibration_slope(*rows, family)
    return scores_of(*rows, family, threshold) | {"calibration_slope": slope}


def _jackknife(parts: Sequence[Predicted], family: Likelihood, threshold: float | None) -> Any:
    """Standard errors from leaving out one fold's predictions at a time."""
    if (count := min(len(parts), _MOST_BATCHES)) < 2:
        return np.nan
    rests = ([p for k, p in enumerate(parts) if k % count != left] for left in range(count))
    values = pd.DataFrame([_measures(rest, family, threshold) for rest in rests])
    return pd.Series((count - 1) * standard_error(values.to_numpy()), values.columns)


def _within_folds(parts: Sequence[Predicted], family: Likelihood, names: pd.Index) -> dict:
    """Each ranking's value in the folds that define it, provided that most do."""
    if not (rankings := [name for name in RANKINGS if name in names]):
        return {}
    table = pd.DataFrame([scores_of(*part, family) for part in parts])
    defined = {name: table[name].dropna().to_numpy() for name in rankings}
    return {name: values for name, values in defined.items() if 2 * len(values) > len(parts)}


def _cautions(choice: Choice) -> list[str]:
    cautions = []
    if choice.named_row:
        cautions.append("The row of the path was named, so whatever led to it is not repeated.")
    if choice.study.dataset.call.startswith("lf.compare("):
        cautions.append("The choice among methods is not repeated, which flatters the winner.")
    return cautions
