"""Combinations of method, family and choice that cannot work, each with its way out."""

from leanfit.core.classes import ClassLikelihood
from leanfit.core.errors import LeanfitError
from leanfit.core.joint import JointLikelihood
from leanfit.core.likelihood import Likelihood
from leanfit.core.problem import Problem
from leanfit.core.task import CROSS_VALIDATED
from leanfit.methods.table import Method
from leanfit.selection.split import Split


def check_dispersion(family: Likelihood, dispersion: float | None) -> None:
    if dispersion is not None and family.dispersion is None:
        raise LeanfitError("Least squares estimates its own dispersion. For Cp, give sigma2.")
    if dispersion not in (None, 1) and isinstance(family, JointLikelihood):
        raise family.refusal("dispersion", "Use errors='robust'.")


def check_method(problem: Problem, method: Method, size: int | None) -> None:
    if not method.takes_sparse and problem.rows.sparse:
        raise LeanfitError(
            "A sparse X works with ridge, lasso and elastic_net. "
            f"For {method.name}, pass X.toarray()."
        )
    if size is not None and not method.takes_size:
        raise LeanfitError(
            f"{method.name} has no path to take a size from. Use best_subset with size."
        )
    if method.has_components and isinstance(problem.family, JointLikelihood):
        raise problem.family.refusal(method.name, "Use ridge, which shrinks much as it does.")


def check_measure(family: Likelihood, by: str) -> None:
    if by == "press" and not family.quadratic:
        raise LeanfitError("by='press' needs least squares. Use by='cv' with cv='loo'.")
    several = by == "error_rate" and isinstance(family, ClassLikelihood)
    if by in ("auc", "error_rate") and not (family.classifies or several):
        kind = "two classes" if family.joint and by == "auc" else "classes"
        raise LeanfitError(f"by={by!r} is for a response of {kind}. Use by='cv'.")


def check_rule(rule: str, by: str, split: Split | None) -> None:
    if rule == "1se" and by not in CROSS_VALIDATED:
        raise LeanfitError(f"rule='1se' needs by='cv', and by is {by!r}.")
    if rule == "1se" and split is not None and len(split.folds) < 2:
        raise LeanfitError("rule='1se' needs a standard error, which one hold-out lacks.")
