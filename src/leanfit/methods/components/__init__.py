"""Regression on a few combinations of the columns: PCR and PLS."""
