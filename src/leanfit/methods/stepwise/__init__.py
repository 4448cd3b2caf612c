"""Stepwise search: one walk, steered by a rule, over the models of any family."""
