import numpy as np
import pandas as pd
import pytest

import leanfit as lf
from leanfit.core.signs import column_signs


def problem_of(response="y"):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 3)), columns=["a", "b", "y"])
    frame["g"], frame["kind"] = rng.choice(list("pqr"), 60), rng.choice(list("uvw"), 60)
    return lf.fit(f"{response} ~ a + g + b + a:b", frame).study.problem


def test_signs_go_to_the_columns_of_their_terms():
    problem = problem_of()
    signs = column_signs(problem, {"b": "-", "b : a": 1, "g": 0})
    assert signs.dtype == np.int8
    given = dict(zip(problem.terms.column_names, signs.tolist(), strict=True))
    assert {name: sign for name, sign in given.items() if sign} == {"b": -1, "a:b": 1}
    assert not column_signs(problem, None).any()


@pytest.mark.parametrize(
    ("signs", "message"),
    [
        ({"c": "+"}, "Unknown signs term 'c'"),
        ({"a": "up"}, r"The sign of 'a' must be '\+' or '-', not 'up'"),
        ({"a": True}, "not True"),
        (["a"], "unless it is a mapping"),
        ({"a:b": "+", "b:a": "-"}, "both signs"),
        ({"g": "+"}, "'g', which has 2 coefficients"),
        ("+", "'g', which has 2 coefficients"),
    ],
)
def test_signs_without_a_meaning_are_refused(signs, message):
    with pytest.raises(lf.LeanfitError, match=message):
        column_signs(problem_of(), signs)


def test_unordered_classes_have_no_sign():
    with pytest.raises(lf.LeanfitError, match="a coefficient for each class"):
        column_signs(problem_of("kind"), {"a": "+"})
