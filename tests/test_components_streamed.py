"""Ridge, PCR and PLS on rows that can only be passed over."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from leanfit.core.block import Block
from leanfit.core.family import FAMILIES
from leanfit.core.problem import Problem
from leanfit.core.rows import MemoryRows, Rows
from leanfit.core.task import Task
from leanfit.core.terms import Terms
from leanfit.methods.table import METHODS


class Pieces(Rows):
    in_memory = False

    def __init__(self, whole):
        self.whole = whole
        self.count, self.width = whole.x.shape

    @property
    def block(self):
        raise AssertionError("all rows were asked for at once")

    def with_columns(self, columns):
        return Pieces(self.whole.with_columns(columns))

    def map(self, function):
        function = pickle.loads(pickle.dumps(function))
        return [function(self.whole.take(rows)) for rows in np.array_split(range(self.count), 3)]


@pytest.mark.parametrize("name", ["ridge", "pcr", "pls"])
@pytest.mark.parametrize("shape", [(60, 7), (15, 30)])
@pytest.mark.parametrize("kept", [0, 1])
def test_pieces_give_the_path_of_rows_in_memory(name, shape, kept):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape) + 3
    x[:, 3] = x[:, 1] + x[:, 2]
    block = Block(x, x[:, 1] + rng.normal(size=len(x)), rng.uniform(1, 2, len(x)))
    terms = replace(Terms.plain([""] * shape[1]), kept=np.arange(shape[1]) < kept)
    method = METHODS[name]
    held, streamed = (
        method.run(Problem(rows, terms, FAMILIES["gaussian"]), method.keywords(), Task())
        for rows in (MemoryRows(block), Pieces(block))
    )
    np.testing.assert_allclose(streamed.coef, held.coef, atol=1e-9)
    np.testing.assert_allclose(streamed.intercept, held.intercept, atol=1e-9)
    np.testing.assert_allclose(streamed.deviance, held.deviance, atol=1e-9)
    if name == "ridge":
        np.testing.assert_allclose(streamed.press(), held.press())
