"""What a reader of a result should know: rows and columns left out, dependencies, separation."""

import numpy as np
from scipy.linalg import solve_triangular

from leanfit.core.errors import listing
from leanfit.core.problem import Problem
from leanfit.fitting.absorption import absorbed
from leanfit.fitting.least_squares import independent_factor
from leanfit.fitting.models import fit_model
from leanfit.fitting.scoring import first_best
from leanfit.selection.choice import Choice
from leanfit.selection.rules import price_of_rules

# Naming dependencies takes a factorisation of the whole design, which only this width makes cheap.
_MOST_COLUMNS = 2000
_MOST_NAMED = 10
_QUASI = {"aic": "qaic", "aicc": "qaic", "bic": "qbic", "ebic": "qebic"}


def alerts_on(selection: Choice) -> tuple[str, ...]:
    """Where the defaults departed from the plain ones and why, and the rows that were lost."""
    study, outcome = selection.study, selection.outcome
    alerts = list(study.dataset.alerts)
    estimated = study.choice.dispersion is None and not study.problem.family.has_scale
    if estimated and study.dispersion != 1:
        kind = "overdispersed" if study.dispersion > 1 else "no count, and is underdispersed"
        alerts.append(
            f"The response is {kind}: its variance is {study.dispersion:.3g} times the "
            f"family's. {_allowance(selection)}"
        )
    if separated := _separation(selection, selection.chosen):
        alerts.append(
            f"Separation by {separated}: some rows are predicted perfectly. The coefficients are "
            "Firth's estimates, which stay finite, and the deviance is its limit."
        )
    default = study.default(outcome.method, outcome.keywords)
    if default.reason and study.choice.by is None and selection.by == default.by:
        alerts.append(default.reason)
    if (validation := outcome.validation) is not None and validation.skipped:
        alerts.append(
            f"time_limit left time for a random {validation.fold_count:,} of the "
            f"{validation.fold_count + validation.skipped:,} folds."
        )
    return tuple(alerts)


def notes_on(selection: Choice) -> tuple[str, ...]:
    """The most important first."""
    study, outcome = selection.study, selection.outcome
    notes = list(alerts_on(selection))
    if not _separation(selection, selection.chosen) and (separated := _separation(selection, -1)):
        notes.append(f"Separation by {separated} in larger models, but not in the chosen one.")
    notes += [*price_of_rules(selection), *_shape(selection)]
    notes += [*_size_limits(selection), *outcome.solution.notes]
    notes += [*_dependencies(absorbed(study.problem)), *study.dataset.notes]
    notes += study.dataset.factor_notes(selection.terms)
    return tuple(dict.fromkeys(notes))


def _allowance(selection: Choice) -> str:
    by, method = selection.by, selection.outcome.method
    if (quasi := _QUASI.get(by)) and not method.single:
        harm = "admits noise" if selection.study.dispersion > 1 else "loses terms"
        return f"by={by!r} ignores that, and so {harm}; by={quasi!r} does not."
    if not method.unpenalised:
        return "The choice allows for that."
    return "Tests, intervals and QBIC allow for that, unless dispersion=1."


def _shape(selection: Choice) -> list[str]:
    """The family's own parameters, which a reader needs in order to repeat the fit."""
    family = selection.study.problem.family
    values = {name: getattr(family, name) for name in family.shape}
    if family.has_scale:
        values["dispersion"] = selection.study.dispersion
    if np.isinf(values.get("theta", 0)):
        return ["theta is infinite, so this is a Poisson model."]
    listed = ", ".join(f"{name} {value:.4g}" for name, value in values.items())
    return [f"The family has {listed}."] if values else []


def _size_limits(selection: Choice) -> list[str]:
    outcome, problem = selection.outcome, selection.study.problem
    sizes, limit = outcome.path.size, outcome.keywords.size_limit
    if outcome.method.unpenalised and sizes[selection.chosen] + problem.intercept >= problem.n:
        return ["The model has as many coefficients as rows, so it fits any response exactly."]
    # Where no size is trusted, an alert has said so.
    if outcome.keywords.trusted_size not in (None, 0) and not selection.named_row:
        plain = selection.study.scorer.ranks(selection.by, outcome.path.deviance, sizes)
        if first_best(plain) != selection.chosen:
            return [
                f"Past size {outcome.keywords.trusted_size}, chance could explain the fit, so a "
                f"coefficient needs twice the evidence. by={selection.by!r} chooses without that."
            ]
    if limit is None or limit >= problem.p or selection.study.choice.size is not None:
        return []
    if outcome.keywords.limited_to(None).size_limit is None:
        return [f"There are many columns for the rows, and sizes stop at {limit} (max_size)."]
    return [f"The kept terms alone exceed max_size, which is {limit}."] if sizes[0] > limit else []


def _dependencies(problem: Problem) -> list[str]:
    if problem.wide or problem.p > _MOST_COLUMNS:
        return []
    names, usable = problem.terms.column_names, np.flatnonzero(problem.norms[:-1])
    sound, factor = independent_factor(problem, usable)
    dependent = np.setdiff1d(usable, sound)
    if not len(dependent):
        return []
    # The factor's own Q is not kept, so the normal equations give the combinations.
    upper, shown = factor[:-1, :-1], dependent[:_MOST_NAMED]
    products = problem.root[:, sound].T @ problem.root[:, shown]
    weights = solve_triangular(upper, solve_triangular(upper, products, "T"))
    matters = np.abs(weights) * problem.norms[sound, None] > 1e-6 * problem.norms[shown]
    partners = [
        problem.terms.owning([k])[0] if problem.absorbs(k) else name for k, name in enumerate(names)
    ]
    notes = [
        f"{names[column]!r} is linearly dependent on "
        f"{listing(dict.fromkeys(partners[k] for k in sound[parts]))}."
        for column, parts in zip(shown, matters.T, strict=True)
    ]
    if len(dependent) > _MOST_NAMED:
        rest = listing(names[column] for column in dependent[_MOST_NAMED:])
        notes.append(f"Further columns are linearly dependent on others: {rest}.")
    return notes


def _separation(selection: Choice, row: int) -> str:
    """The terms that separate in this row's ordinary fit. The answer is kept, as it costs a fit."""
    problem, outcome = selection.study.problem, selection.outcome
    if problem.family.quadratic or not outcome.method.unpenalised:
        return ""
    row %= len(outcome.path)
    if (key := f"separation {row}") not in selection.kept:
        columns = problem.terms.columns(outcome.path.row_members(row, problem.terms))
        separated = fit_model(problem, columns).separated
        selection.kept[key] = listing(problem.terms.owning(separated)) if separated else ""
    return str(selection.kept[key])
