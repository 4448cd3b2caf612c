"""Both tiers give the same answers, and every kernel keeps to the rules of decorators.py."""

import importlib
import os
import pkgutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import leanfit as lf
from leanfit.compiled.kernel import Kernel
from leanfit.compiled.tiers import COMPILED, INTERPRETED, tier
from leanfit.core.runtime import setting
from leanfit.methods.table import METHODS
from leanfit.rehearsal import all_jobs
from support.joint import RESPONSES, joint_table

pytestmark = pytest.mark.filterwarnings("ignore::leanfit.LeanfitWarning")

HITTERS = Path(__file__).parents[2] / "examples" / "hitters.csv"
SOURCE = Path(lf.__file__).parent


def awkward_table(family):
    """With a factor, a dependent column and, for the classes, a level that separates them."""
    rng = np.random.default_rng(3)
    table = pd.DataFrame(rng.normal(size=(90, 5)), columns=list("abcde"))
    table = table.assign(total=table.a + table.b, g=rng.choice(list("pqr"), 90))
    eta = table.a - table.c * table.d / 2 + (table.g == "q")
    responses = {
        "gaussian": eta + rng.normal(size=90),
        "binomial": (eta + rng.logistic(size=90) > 0) | (table.g == "q"),
        "poisson": rng.poisson(np.exp(eta / 2)),
    }
    return table.assign(y=responses[family])


def assert_tiers_agree(method, *call, **keywords):
    fits = []
    if "tol" in getattr(lf, method).__signature__.parameters:
        keywords["penalty"] = [0.2, 0.05, 0.01]
    else:
        keywords["max_size"] = 2 if method == "all_subsets" else 5
    for name in (INTERPRETED, COMPILED):
        with setting(tier, name):
            fits.append(getattr(lf, method)(*call, cv=2, **keywords))
    interpreted, compiled = fits
    assert interpreted.terms == compiled.terms
    assert getattr(interpreted, "gap", None) == getattr(compiled, "gap", None)
    assert_allclose(interpreted.coef, compiled.coef, rtol=1e-5, atol=1e-7)
    pd.testing.assert_frame_equal(interpreted.path, compiled.path, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("method", [name for name in METHODS if name != "fit"])
def test_both_tiers_agree(method, family):
    assert_tiers_agree(method, "y ~ . + c:d", awkward_table(family), family=family)


@pytest.mark.parametrize("family", ["negative_binomial", "gamma", "tweedie", *RESPONSES])
@pytest.mark.parametrize("method", ["best_subset", "stepwise", "elastic_net"])
def test_both_tiers_agree_in_the_other_families(method, family):
    table = joint_table(rows=90, columns=4, levels=3)
    formula = f"{RESPONSES.get(family, 'time')} ~ x0 + x1 + x2 + x3 + f"
    assert_tiers_agree(method, formula, table, family=family)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("method", ["best_subset", "stepwise", "all_subsets", "lasso"])
def test_both_tiers_agree_under_rules(method, family):
    rules = {"signs": {"a": "+", "c": "-", "e": "+"}}
    if method != "lasso":
        rules |= {"exclusive": [["a", "total"]], "requires": {"d": "b"}}
        rules |= {"costs": {"a": 2, "b": 1, "g": 2}, "budget": 4}
    assert_tiers_agree(method, "y ~ . + c:d", awkward_table(family), family=family, **rules)


def test_small_first_calls_need_no_compiler(tmp_path):
    """If this fails, a kernel is slow in Python, or does something that Python refuses."""
    program = f"""
import sys
import pandas as pd
import leanfit as lf
from leanfit.compiled import tiers

hitters = pd.read_csv({str(HITTERS)!r}, index_col=0).dropna()
classes = hitters.assign(Salary=hitters.Salary > 425)
for method in {list(METHODS)}:
    keywords = {{"max_size": 2}} if method == "all_subsets" else {{}}
    for table in (hitters, classes) if method in ("best_subset", "stepwise") else (hitters,):
        tiers._rent.clear()
        getattr(lf, method)("Salary ~ .", table, n_jobs=1, **keywords)
        assert "numba" not in sys.modules, method
"""
    settings = {"LEANFIT_TIER": "auto", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=os.environ | settings, check=True)
    assert not list(tmp_path.iterdir())


def test_the_rehearsal_reaches_every_kernel_in_silence():
    """If this fails, add a small job to `_special_jobs` that calls the kernel."""
    modules = [
        importlib.import_module(found.name)
        for found in pkgutil.walk_packages([str(SOURCE)], "leanfit.")
        if not found.name.endswith("__main__")
    ]
    values = [value for module in modules for value in vars(module).values()]
    kernels = {value for value in values if isinstance(value, Kernel) and value.entry}
    with warnings.catch_warnings(action="error"):
        reached = {job.source for job in all_jobs()}
    assert sorted(kernel.__name__ for kernel in kernels - reached) == []
