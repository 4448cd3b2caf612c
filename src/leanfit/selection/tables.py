"""A path's facts as pandas tables."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from leanfit.core.arrays import Bools
from leanfit.core.criteria import CRITERIA
from leanfit.core.likelihood import Likelihood
from leanfit.core.path import Path
from leanfit.core.runtime import slices
from leanfit.core.stated_rules import term_costs
from leanfit.core.terms import Terms
from leanfit.fitting.scoring import Scorer
from leanfit.selection.chooser import Outcome


def path_table(scorer: Scorer, outcome: Outcome) -> pd.DataFrame:
    path, terms = outcome.path, scorer.problem.terms
    columns: dict[str, Any] = {
        "size": path.size,
        "terms": term_tuples(path.term_members(terms), terms),
    }
    columns |= _cost_column(path, terms, outcome) | dict(outcome.solution.details)
    if path.df is not None:
        columns["df"] = path.df
    columns["deviance"] = scorer.reported(path.deviance)
    shown = {*scorer.available(), outcome.steered_by}
    for name in CRITERIA:
        if name in shown:
            columns[name] = scorer.values(name, path.deviance, path.size, path.df)
    columns |= held_out_columns(outcome)
    # Copying would double the memory of a million subsets; a short table is the user's to edit.
    return pd.DataFrame(columns, copy=len(path) < 100_000)


def _cost_column(path: Path, terms: Terms, outcome: Outcome) -> dict[str, Any]:
    if (costs := outcome.keywords.rules.get("costs")) is None:
        return {}
    return {"cost": np.einsum("ij,j->i", path.term_members(terms), term_costs(terms, costs))}


def held_out_columns(outcome: Outcome) -> dict[str, Any]:
    press = {} if outcome.press is None else {"press": outcome.press}
    return press | ({} if outcome.validation is None else outcome.validation.columns())


def term_tuples(members: Bools, terms: Terms) -> Any:
    """An array that holds each row's terms as a tuple of names."""
    names = np.array(terms.names, dtype=object)
    tuples = np.empty(len(members), dtype=object)
    for some in slices(len(members), 1 + members.size // (1 << 20)):
        flat = tuple(names[np.nonzero(members[some])[1]].tolist())
        ends = np.cumsum(members[some].sum(axis=1)).tolist()
        tuples[some] = np.fromiter((flat[a:b] for a, b in pairwise([0, *ends])), object, len(ends))
    return tuples


def coef_path_table(path: Path, terms: Terms, intercept: bool, family: Likelihood) -> pd.DataFrame:
    if family.joint:
        slopes = (path.row_coef(row, len(terms.column_names)) for row in range(len(path)))
        rows = np.array(list(map(family.parameters, path.intercept, slopes)))
        return pd.DataFrame(rows, columns=family.parameter_names(terms.column_names, True))
    values = np.zeros((len(path), 1 + len(terms.column_names)))
    values[:, 0], values[:, 1 + path.columns] = path.intercept, path.coef
    table = pd.DataFrame(values, columns=["Intercept", *terms.column_names], copy=False)
    return table if intercept else table.iloc[:, 1:]


def steps_table(scorer: Scorer, steps: Sequence[tuple], by: str) -> pd.DataFrame:
    kinds = {"action": str, "term": int, "size": int, "deviance": float}
    kinds |= {"statistic": float, "p_value": float}
    table = pd.DataFrame(list(steps), columns=list(kinds)).astype(kinds)
    table["term"] = [scorer.problem.terms.names[term] for term in table["term"]]
    criterion = scorer.guide(by)
    table[criterion] = scorer.values(
        criterion, table["deviance"].to_numpy(), table["size"].to_numpy()
    )
    table["deviance"] = scorer.reported(table["deviance"])
    return table if by == "pvalue" else table.drop(columns=["statistic", "p_value"])


def models_table(scorer: Scorer, models: Path, by: str, outcome: Outcome) -> pd.DataFrame:
    terms = scorer.problem.terms
    values = scorer.values(by, models.deviance, models.size, models.df)
    losses = CRITERIA[by].sign * values
    behind = np.subtract(
        losses, losses.min(), out=np.zeros(len(losses)), where=losses > losses.min()
    )
    weights = np.exp(-behind / 2)
    return pd.DataFrame(
        {
            "size": models.size,
            "terms": term_tuples(models.term_members(terms), terms),
            **_cost_column(models, terms, outcome),
            "deviance": scorer.reported(models.deviance),
            by: values,
            "weight": weights / weights.sum(),
        }
    )
