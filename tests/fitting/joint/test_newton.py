"""The derivatives and the steps of joint likelihoods."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import leanfit as lf
from leanfit.fitting.joint.model import JointModel
from leanfit.fitting.joint.newton import Expansion, null_position
from support.joint import RESPONSES, formula_for, joint_table


@pytest.mark.parametrize("family", RESPONSES)
def test_derivatives_equal_differences(family):
    table, rng = joint_table(rows=80, columns=3), np.random.default_rng(0)
    problem = lf.fit(
        formula_for(family, table), table, weights=rng.integers(1, 4, 80)
    ).study.problem
    model = JointModel(problem, np.arange(3))
    position = null_position(model.sample, 3)
    position += rng.normal(0, 0.2, len(position))
    point, nudges = Expansion(model.sample, model.z, position), 1e-5 * np.eye(len(position))

    def slopes(of):
        ends = [
            [of(Expansion(model.sample, model.z, position + s * d)) for d in nudges]
            for s in (1, -1)
        ]
        return np.subtract(*ends) / 2e-5

    assert_allclose(point.score, -slopes(lambda at: at.deviance) / 2, atol=1e-6)
    assert_allclose(point.hessian, -slopes(lambda at: at.score), atol=1e-6)
    determinant = slopes(lambda at: np.linalg.slogdet(at.hessian)[1])
    assert_allclose(model.sample.bend(model.z, position, point.root), -determinant, atol=1e-5)
