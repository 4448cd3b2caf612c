"""The stacked steps end where those of the active-set method do."""

import pytest
from numpy.testing import assert_allclose

import leanfit as lf
from leanfit.methods.shrinkage import stacked
from support.joint import RESPONSES, formula_for, joint_table


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize("method", [lf.ridge, lf.lasso, lf.elastic_net])
@pytest.mark.parametrize("guesses", [1, 8])
def test_paths_and_folds_agree_with_the_active_set_method(family, method, guesses, monkeypatch):
    table = joint_table(rows=120, columns=4, levels=3)
    table["x4"] = table.x0 + 0.1 * table.x1**2

    def path():
        found = method(formula_for(family, table), table, family=family, cv=2, tol=1e-12)
        return found.path.select_dtypes("number")

    monkeypatch.setattr(stacked, "_MOST_GUESSES", guesses)
    quick = path()
    monkeypatch.setattr(stacked, "_WIDEST", 0)
    assert_allclose(quick, path(), rtol=1e-5, atol=1e-6)
