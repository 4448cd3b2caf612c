"""What fits a search's many models: compiled batches, or Newton steps on a joint likelihood."""

from typing import TypeAlias

from leanfit.core.problem import Problem
from leanfit.fitting.batch import BatchFitter
from leanfit.fitting.fit import Fit
from leanfit.fitting.joint.fitter import JointFitter, JointNeighbours
from leanfit.fitting.neighbours import Neighbours

Fitter: TypeAlias = BatchFitter | JointFitter
AnyNeighbours: TypeAlias = Neighbours | JointNeighbours


def fitter_of(problem: Problem) -> Fitter:
    return JointFitter(problem) if problem.family.joint else BatchFitter(problem)


def neighbours_of(fitter: Fitter, fit: Fit) -> AnyNeighbours:
    return fitter.neighbours(fit) if isinstance(fitter, JointFitter) else Neighbours(fitter, fit)
