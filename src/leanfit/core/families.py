"""The names by which users ask for the response distributions."""

import numpy as np

from leanfit.core.arrays import Floats
from leanfit.core.canonical import Binomial, Gaussian, Poisson
from leanfit.core.cox import Cox
from leanfit.core.errors import unknown
from leanfit.core.likelihood import Likelihood
from leanfit.core.links import Identity, Log, Logit
from leanfit.core.multinomial import Multinomial
from leanfit.core.negative_binomial import NegativeBinomial
from leanfit.core.ordinal import Ordinal
from leanfit.core.tweedie import Gamma, Tweedie

FAMILIES: dict[str, Likelihood] = {
    family.name: family
    for family in (
        Gaussian(Identity(), dispersion=None),
        Binomial(Logit()),
        Poisson(Log()),
        NegativeBinomial(Log()),
        Gamma(Log()),
        Tweedie(Log()),
        Multinomial(Logit()),
        Ordinal(Logit()),
        Cox(Log()),
    )
}


def family_named(name: str) -> Likelihood:
    if name not in FAMILIES:
        raise unknown("family", name, FAMILIES)
    return FAMILIES[name]


def suited_family(y: Floats) -> str:
    """The name of the family that best suits the range of these responses."""
    if np.nanmin(y) < 0:
        return "gaussian"
    if not np.nanmax(y % 1):
        return "negative_binomial"
    return "gamma" if np.nanmin(y) > 0 else "tweedie"
