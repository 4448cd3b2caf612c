"""Replacements for mlxtend's feature selectors, with their signatures and their results."""

from leanfit.mlxtend.exhaustive import ExhaustiveFeatureSelector
from leanfit.mlxtend.plot import plot_sequential_feature_selection
from leanfit.mlxtend.sequential import SequentialFeatureSelector

__all__ = [
    "ExhaustiveFeatureSelector",
    "SequentialFeatureSelector",
    "plot_sequential_feature_selection",
]
