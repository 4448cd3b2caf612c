"""Fitting and scoring of single models."""
