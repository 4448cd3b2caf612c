"""The textbook criteria as plain functions, for checking work done by hand."""

from leanfit.core.criteria import aic_scaled, bic_scaled, cp

__all__ = ["aic_scaled", "bic_scaled", "cp"]
