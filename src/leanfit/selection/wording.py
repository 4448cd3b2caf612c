"""How each method's choice is put in words."""

import numpy as np

from leanfit.core.cox import Cox
from leanfit.core.criteria import CRITERIA
from leanfit.core.errors import counted
from leanfit.core.task import CROSS_VALIDATED
from leanfit.design.dataset import Dataset
from leanfit.report.record import ROW_PLOTS, Wording
from leanfit.report.summary import sum_of_terms
from leanfit.selection.choice import Choice
from leanfit.selection.classical import kind_of_errors
from leanfit.selection.rules import describe_rules

_PATH_TITLES = {"best_subset": "The best model of each size", "all_subsets": "Subsets"}
_FLATTERED = " (errors and p-values ignore the selection, so they flatter it; see infer)"
# Where the results of these functions keep their Selection.
_MEMBERS = {"lf.compare": ".best", "lf.stability": ".selection", "lf.infer": ".selection"}


def wording_of(choice: Choice) -> Wording:
    method, dataset = choice.outcome.method, choice.study.dataset
    chooser = "" if method.single else _chooser(choice)
    label = f"Row {choice.chosen}" if choice.named_row else f"Chosen by {chooser}"
    return Wording(
        name=method.name,
        title=f"{method.title} for {dataset.roles.response.name}",
        data=describe_data(dataset),
        verdict=[
            f"{label if chooser else 'Terms'}: {_the_model(choice)}",
            *describe_rules(choice),
            *_proof(choice),
        ],
        chooser=chooser,
        choice=label,
        path_title="Fit" if method.single else _PATH_TITLES.get(method.name, "Path"),
        path_columns=_path_columns(choice),
        coefficient_title="Coefficients"
        + _errors(choice)
        + _FLATTERED * (method.searches and method.unpenalised),
        components=choice.outcome.method.has_components,
    )


def _errors(choice: Choice) -> str:
    kind = kind_of_errors(choice.study.problem, choice.study.choice.errors)
    return f", with {kind} errors" * (choice.outcome.method.unpenalised and kind != "classical")


def describe_data(dataset: Dataset) -> str:
    problem, response = dataset.problem, dataset.roles.response
    family = f"{problem.family.title[0].upper()}{problem.family.title[1:]} ({problem.family.name})"
    if response.classes is not None:
        family += f" for {response.subject}"
    terms = counted(len(problem.terms), "term")
    if problem.p != len(problem.terms):
        terms += f" in {counted(problem.p, 'column')}"
    rows = counted(problem.n, "row")
    if isinstance(problem.family, Cox):
        events = problem.family.observations(problem.rows.response.block.y)
        rows += f" ({counted(events, 'event')})"
    return f"{family}, on {rows} and {terms}."


def selection_text(choice: Choice) -> str:
    """The call that began it, and the steps from there to this row of the path."""
    study, outcome = choice.study, choice.outcome
    text = study.dataset.call + _MEMBERS.get(study.dataset.call.partition("(")[0], "")
    first_by = study.choice.by or study.default(outcome.method, outcome.keywords).by
    if (choice.by, choice.rule) != (first_by, study.choice.rule):
        rule = "" if choice.rule == "min" else f", rule={choice.rule!r}"
        text += f".choose({choice.by!r}{rule})"
    return text + f".at({choice.chosen})" * choice.named_row


def plot_obstacles(choice: Choice) -> dict[str, str]:
    """Why each kind of plot that does not apply does not."""
    outcome, problem, obstacles = choice.outcome, choice.study.problem, {}
    if outcome.validation is None:
        obstacles["cv"] = "needs cross-validation, so pass cv=10 or use .choose('cv')"
    if not choice.outcome.method.has_components:
        obstacles["variance"] = "is for pcr and pls"
    if choice.outcome.method.has_components or outcome.method.name == "ridge":
        obstacles["terms"] = f"is for methods that drop terms, and {outcome.method.name} keeps all"
    elif not problem.p:
        obstacles["terms"] = "needs candidate terms"
    if outcome.method.single:
        for kind in ("criteria", "cv", "terms", "coefficients", "variance"):
            obstacles[kind] = "needs a path of several models, and there is only one"
    if not problem.rows.in_memory:
        obstacles |= dict.fromkeys(ROW_PLOTS, "needs the rows, which are not in memory")
    if problem.family.joint:
        kinds = ["qq"] if problem.family.partial else ["qq", "residuals"]
        obstacles |= dict.fromkeys(kinds, f"is not for the {problem.family.name} family")
    if not choice.terms:
        obstacles["effect"] = "needs a model with terms"
    if not problem.p:
        obstacles["spectrum"] = "needs candidate terms"
    if getattr(getattr(outcome.solution, "components", None), "vip", None) is None:
        obstacles["vip"] = "is for pls"
    return obstacles


def _chooser(choice: Choice) -> str:
    size = choice.study.choice.size
    if size is not None and len(choice.outcome.solution.rows_of_size(size)) == 1:
        return f"size={size}"
    if choice.by in CRITERIA:
        return CRITERIA[choice.by].title
    if choice.by not in CROSS_VALIDATED:
        return {"press": "leave-one-out error (PRESS)", "pvalue": "p-values"}[choice.by]
    assert choice.outcome.validation is not None
    folds = choice.outcome.validation.fold_count
    scheme = "one hold-out" if folds == 1 else f"{folds}-fold cross-validation"
    scheme = {"auc": "the AUC in ", "error_rate": "the error rate in "}.get(choice.by, "") + scheme
    return scheme + (" with the one-standard-error rule" if choice.rule == "1se" else "")


def _the_model(choice: Choice) -> str:
    details, terms = choice.outcome.solution.details, sum_of_terms(choice.terms)
    if choice.outcome.method.has_components:
        return counted(int(choice.outcome.path.size[choice.chosen]), "component")
    if "penalty" in details:
        return f"penalty {details['penalty'][choice.chosen]:.4g}, with {terms}"
    return terms


def _proof(choice: Choice) -> list[str]:
    if (proven := choice.outcome.solution.details.get("proven")) is None:
        return []
    sizes = "every size" if proven.all() else f"{proven.sum()} of the {len(proven)} sizes"
    if choice.optimal:
        one_size = choice.named_row or choice.study.choice.size is not None
        among = "of its size" if one_size or choice.by not in CRITERIA else "of all"
        among += " under the rules" * bool(choice.outcome.keywords.rules.keys() - {"costs"})
        return [f"It is proven the best subset {among}; the best model is proven for {sizes}."]
    room = "" if np.isnan(choice.gap) else f" Another could be better by {choice.gap:.3g} at most."
    advice = _proof_advice(choice._searched_proof_seconds)
    if not choice.outcome.method.unpenalised and proven[choice.chosen]:
        return [f"It is proven the best subset of its size, but not of all. {advice}"]
    return [f"It is the best found, but not proven best.{room} {advice}"]


def _proof_advice(seconds: float | None) -> str:
    if seconds is None:
        return "Try prove='winner', or a longer time_limit."
    if np.isinf(seconds):
        return "A proof is out of reach."
    units = {"day": 86400, "hour": 3600, "minute": 60}
    unit = next((name for name, length in units.items() if seconds >= 2 * length), "second")
    wait = counted(max(1, int(float(f"{seconds / units.get(unit, 1):.1g}"))), unit)
    return f"A proof would take about {wait}, with prove='winner' and time_limit=None."


def _path_columns(choice: Choice) -> list[str]:
    method = choice.outcome.method
    wanted = ["size", "cost", "penalty", "blend", "df", "x_variance", "deviance", "r2"]
    wanted += ["adj_r2", "mallows_cp", "aic", "bic"] * method.unpenalised
    wanted += [choice.by, "cv_error", "cv_se", "cv_error_rate", "cv_auc"]
    wanted += ["proven"] * (not choice.outcome.solution.proven) + ["terms"] * method.searches
    return list(dict.fromkeys(wanted))
