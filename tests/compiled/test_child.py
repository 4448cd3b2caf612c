"""Machine code from a child process, which replaces parts of Numba, computes as Python does."""

import numpy as np
import pytest

from leanfit.compiled import machine_code
from leanfit.compiled.tiers import COMPILED, INTERPRETED, tier
from leanfit.core.runtime import setting, using_threads
from support.kernels import subtract_share, views


@pytest.fixture(scope="module", autouse=True)
def only_children():
    with pytest.MonkeyPatch.context() as patch, using_threads(1):
        patch.setattr(machine_code, "build", lambda *_: pytest.fail("the child failed"))
        yield


@pytest.mark.parametrize("k", [-1, -3, 0, 3])
def test_views_and_negative_indices(k):
    results = []
    for name in (INTERPRETED, COMPILED):
        matrix = np.arange(24.0).reshape(4, 6)
        with setting(tier, name):
            results.append((views(matrix, k), matrix))
    np.testing.assert_equal(*results)


def test_a_quotient_stays_outside_the_loop_that_uses_it():
    """Inside, it would be slow, and `part * y` would overflow."""
    x, y = np.zeros(40), np.full(40, 1e200)
    with setting(tier, COMPILED):
        subtract_share(x, 1e200, 1e200, y)
    assert (x == -y).all()
