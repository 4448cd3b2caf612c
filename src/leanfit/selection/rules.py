"""The user's rules in words, and what they cost against the model chosen without them."""

from contextlib import suppress
from dataclasses import fields

from leanfit.core.criteria import CRITERIA
from leanfit.core.errors import LeanfitError, counted, listing
from leanfit.core.runtime import using_threads
from leanfit.core.signs import column_signs
from leanfit.core.stated_rules import term_costs
from leanfit.core.task import Task
from leanfit.methods.keywords import BestSubsetKeywords, StepwiseKeywords, SubsetKeywords
from leanfit.methods.table import METHODS
from leanfit.report.summary import sum_of_terms
from leanfit.selection.choice import Choice
from leanfit.selection.chooser import Outcome

_MOST_STATED = 6
# A second search is cheap up to so many columns for least squares, and for other families up to
# so many parameters, and cells of the design.
_CHEAP_COLUMNS, _CHEAP_PARAMETERS, _CHEAP_CELLS = 45, 20, 200_000


def describe_rules(choice: Choice) -> list[str]:
    """One sentence, if there are any."""
    rules, problem = choice.outcome.keywords.rules, choice.study.problem
    terms, parts = problem.terms, []
    signs = column_signs(problem, rules.get("signs"))[terms.starts[:-1]]
    for sign, word in ((1, "negative"), (-1, "positive")):
        if (signs == sign).any():
            names = "any term" if (signs == sign).all() else listing(terms.named(signs == sign))
            parts.append(f"no {word} coefficient for {names}")
    parts += _few([f"at most one of {listing(names)}" for names in rules.get("exclusive", ())])
    requires = rules.get("requires", {}).items()
    parts += _few([f"{term!r} only with {listing(names)}" for term, names in requires if names])
    if "max_terms" in rules:
        parts.append(f"at most {counted(rules['max_terms'], 'term')}")
    if "budget" in rules:
        parts.append(f"a budget of {rules['budget']:g}")
    said = [f"Rules: {'; '.join(parts)}."] if parts else []
    if "costs" in rules:
        said.append(f"Its terms cost {term_costs(terms, rules['costs']) @ choice.members:g}.")
    return [" ".join(said)] if said else []


def _few(parts: list[str]) -> list[str]:
    rest = len(parts) - _MOST_STATED
    return parts if rest <= 1 else [*parts[:_MOST_STATED], f"{rest:,} more of that kind"]


def price_of_rules(choice: Choice) -> list[str]:
    """One sentence, where a criterion chose and a second search is cheap."""
    keywords, problem = choice.outcome.keywords, choice.study.problem
    cheap = problem.p <= _CHEAP_COLUMNS
    if not problem.family.quadratic:
        parameters = problem.p * problem.family.predictors
        cheap = parameters <= _CHEAP_PARAMETERS and problem.n * problem.p <= _CHEAP_CELLS
    comparable = (
        choice.outcome.method.unpenalised and choice.by in CRITERIA and not choice.named_row
    )
    if not (cheap and comparable and keywords.rules.keys() - {"costs"}):
        return []
    assert isinstance(keywords, SubsetKeywords)
    if "price of rules" not in choice.kept:
        # The rows may have changed since, or the free search may lack the size that was named.
        with suppress(LeanfitError), using_threads(choice.study.choice.n_jobs):
            choice.study.dataset.check_unchanged()
            choice.kept["price of rules"] = _against(choice, _free_outcome(choice, keywords))
    return [choice.kept["price of rules"]] if "price of rules" in choice.kept else []


def _free_outcome(choice: Choice, keywords: SubsetKeywords) -> Outcome:
    method, free, asked = choice.outcome.method, keywords.without_rules(), choice.study.choice
    if not isinstance(free, StepwiseKeywords):
        limits = {f.name: getattr(free, f.name) for f in fields(SubsetKeywords)}
        method, free = METHODS["best_subset"], BestSubsetKeywords(**limits)
    task = Task(choice.by, asked.sigma2, asked.seed, size=asked.size)
    return Outcome(method, free, method.run(choice.study.scorer.problem, free, task), choice.by)


def _against(choice: Choice, free: Outcome) -> str:
    study, criterion = choice.study, CRITERIA[choice.by]
    models = (
        free.path.take([study.choose(free, choice.by)]),
        choice.outcome.path.take([choice.chosen]),
    )
    terms = study.problem.terms.named(models[0].row_members(0, study.problem.terms))
    if terms == choice.terms:
        return "The rules cost nothing: the same model is chosen without them."
    theirs, ours = (study.scorer.values(choice.by, m.deviance, m.size).item() for m in models)
    verdict = "better" if criterion.sign * (ours - theirs) >= 0 else "worse"
    return (
        f"Without the rules, the choice is {sum_of_terms(terms, 12)}, whose {criterion.title} is "
        f"{verdict} by {abs(ours - theirs):.3g}."
    )
