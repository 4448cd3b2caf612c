"""Folds, cross-validation and the choice among the models of a path."""
