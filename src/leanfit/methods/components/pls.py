"""Partial least squares for one response."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leanfit.core.arrays import Floats
from leanfit.core.path import Path
from leanfit.core.problem import Problem
from leanfit.core.task import Task
from leanfit.methods.components.glm import with_null_residuals
from leanfit.methods.components.regression import Directions, component_path
from leanfit.methods.keywords import ComponentKeywords
from leanfit.methods.spectral.reduced import Reduced
from leanfit.methods.spectral.spectrum import is_safe, spectrum_of

# PLS nears the full model long before its components run out.
_USUAL_MOST = 50

# A new direction is only rounding when this small a share of it lies outside the earlier ones.
_NOTHING_NEW = 1e-12


class Basis(NamedTuple):
    """The components, one to a row."""

    weights: Floats  # orthonormal
    rotation: Floats  # the weights, less what makes their scores overlap
    loadings: Floats
    squares: Floats  # of the scores
    slopes: Floats

    @property
    def explained(self) -> Floats:
        return self.slopes**2 * self.squares


def pls(problem: Problem, keywords: ComponentKeywords, task: Task) -> Path:
    guide = None if problem.family.least_squares else with_null_residuals(problem)
    return component_path(problem, keywords, task, _covarying_directions, _USUAL_MOST, guide)


def _covarying_directions(design: Reduced, most: int) -> Directions:
    quick = None if design.problem.wide else _from_gram(design, most)
    return quick or _from_spectrum(design, most)


def _from_gram(design: Reduced, most: int) -> Directions | None:
    """The components, if the Gram matrix gives all of them accurately."""
    gram, scale = design.unscaled_gram, design.scaling.multiplier
    columns = gram[:-1, :-1]
    basis = _bidiagonalise(lambda v: columns @ (v * scale) * scale, gram[-1, :-1] * scale, most)
    if not len(basis.slopes) == most > 0:
        return None
    variances = basis.squares / np.einsum("ij,ij->i", basis.rotation, basis.rotation)
    residual = gram[-1, -1] - basis.explained.sum()
    largest = max(variances.max(), design.norms.max() ** 2)
    if not (is_safe(variances.min(), largest) and is_safe(residual, gram[-1, -1])):
        return None
    return _directions(design, basis, residual, columns.diagonal().dot(scale**2), np.copy)


def _from_spectrum(design: Reduced, most: int) -> Directions:
    """Work along the principal axes: there the Gram matrix is diagonal, and loses no digits."""
    values, effects, residual, total, expand, _ = spectrum_of(design)
    squares = values**2
    basis = _bidiagonalise(squares.__mul__, values * effects, min(most, len(values)))
    left_over = effects - values * (basis.slopes @ basis.rotation)
    return _directions(design, basis, residual + left_over.dot(left_over), total, expand)


def _bidiagonalise(gram_times: Callable[[Floats], Floats], covariances: Floats, most: int) -> Basis:
    """Golub and Kahan's recurrence, which gives the components of NIPALS without deflating.

    Weights and scores are each orthogonalised against all earlier ones, as the recurrence alone
    drifts within a few steps on collinear data.
    """
    weights, rotation, loadings = np.zeros((3, most, len(covariances)))
    squares = np.zeros(most)
    fresh, floor, count = covariances, 0.0, 0
    while count < most and (length := fresh.dot(fresh) ** 0.5) > floor:
        weight = weights[count] = fresh / length
        direction = _without(weight, loadings[:count], rotation[:count])
        image = gram_times(direction)
        square = direction.dot(image)
        if square <= 0:
            break
        loading = loadings[count] = image / square
        rotation[count], squares[count] = direction, square
        count += 1
        fresh = -_without(loading, weights[:count], weights[:count])
        floor = _NOTHING_NEW * loading.dot(loading) ** 0.5
    slopes = rotation[:count] @ covariances / squares[:count]
    return Basis(weights[:count], rotation[:count], loadings[:count], squares[:count], slopes)


def _without(vector: Floats, duals: Floats, basis: Floats) -> Floats:
    """Remove the parts along `basis`, as `duals` measure them. A second pass mends the first."""
    vector = vector - duals.dot(vector).dot(basis)
    return vector - duals.dot(vector).dot(basis)


def _directions(
    design: Reduced, basis: Basis, residual: float, total: float, expand: Callable[[Floats], Floats]
) -> Directions:
    explained = basis.explained

    def describe() -> tuple[Floats, Floats]:
        free = design.norms > 0
        weights, loadings = np.split(expand(np.vstack([basis.weights, basis.loadings])), 2)
        loadings *= free
        # The importances take the weights' place, to spare the memory of a wide design.
        importance = np.square(weights, out=weights)
        importance *= explained[:, None]
        importance.cumsum(axis=0, out=importance)
        importance *= free * free.sum()
        importance /= explained.cumsum()[:, None]
        return loadings, np.sqrt(importance, out=importance)

    x_squares = basis.squares * np.einsum("ij,ij->i", basis.loadings, basis.loadings)
    rotation = expand(basis.rotation)
    return Directions(rotation, basis.slopes, explained, residual, x_squares / total, describe)
