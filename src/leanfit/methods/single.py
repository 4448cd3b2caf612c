"""The methods that fit one model and search nothing."""

import numpy as np

from leanfit.core.keywords import Keywords
from leanfit.core.path import Path
from leanfit.core.problem import Problem
from leanfit.core.task import Task
from leanfit.fitting.models import fit_models


def full_model(problem: Problem, keywords: Keywords, task: Task) -> Path:
    return fit_models(problem, np.ones((1, len(problem.terms)), dtype=bool))


def null_model(problem: Problem, keywords: Keywords, task: Task) -> Path:
    return fit_models(problem, problem.terms.kept[None, :])
