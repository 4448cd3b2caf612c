"""The model space, in Python and compiled, against the definition of hierarchy."""

from itertools import product

import numpy as np
import pytest

import leanfit as lf
from leanfit.compiled import model_space as compiled
from leanfit.compiled.interpreter import interpret
from leanfit.core.model_space import ModelSpace
from leanfit.methods.keywords import SubsetKeywords
from oracles.enumeration import problem_of

# a, b, c, a:b, a:c, and d, whose three columns nothing requires.
PARENTS = {3: (0, 1), 4: (0, 2)}
SUBSETS = np.array(list(product((False, True), repeat=6)))
FLIPS = np.eye(6, dtype=bool)
each_space = pytest.mark.parametrize(
    ("kept", "hierarchy"), list(product([(), (1,), (4,)], [True, False]))
)


def run(helper, *arguments):
    return interpret(helper, arguments, lambda: None)


def space_of(kept=(), n=20, **keywords):
    problem = problem_of(np.zeros((n, 8)), np.zeros(n), [1, 1, 1, 1, 1, 3], kept, PARENTS)
    return ModelSpace(problem, SubsetKeywords(**keywords))


def admissible(members, kept, hierarchy):
    held = set(np.flatnonzero(members).tolist())
    parents = {parent for term in held for parent in PARENTS.get(term, ())}
    return held >= set(kept) and (held >= parents or not hierarchy)


@each_space
def test_models_and_moves_follow_the_definition(kept, hierarchy):
    space = space_of(kept, hierarchy=hierarchy)
    expected = [admissible(members, kept, hierarchy) for members in SUBSETS]
    assert list(map(space.admits, SUBSETS)) == expected
    assert (space.kept == SUBSETS[expected].all(axis=0)).all()
    for members in SUBSETS[SUBSETS[:, space.kept].all(axis=1)]:
        assert run(compiled.admits, space.rules(), members) == space.admits(members)
    for members in SUBSETS[expected]:
        movable = np.array([admissible(members ^ flip, kept, hierarchy) for flip in FLIPS])
        assert (space.addable(members) == movable & ~members).all()
        assert (space.droppable(members) == movable & members).all()
        for term in np.flatnonzero(~members):
            assert space.may_add(members[None], np.array([term])).item() == movable[term]
        marked = np.empty(6, dtype=bool)
        run(compiled.mark_movable, space.rules(), members, marked)
        assert (marked == movable).all()
        for out, into in product(*map(np.flatnonzero, (movable & members, movable & ~members))):
            swapped = admissible(members ^ FLIPS[out] ^ FLIPS[into], kept, hierarchy)
            assert run(compiled.may_move, space.rules(), members, out, into) == swapped


def test_propagation_decides_just_what_all_admissible_models_share():
    space = space_of()
    models = SUBSETS[[admissible(members, (), True) for members in SUBSETS]]
    for state in map(np.array, product((compiled.OUT, compiled.FREE, compiled.FIXED), repeat=6)):
        agreeing = models[((state == compiled.FREE) | (models == (state == compiled.FIXED))).all(1)]
        assert run(compiled.propagate, space.rules(), state) == (len(agreeing) > 0)
        if len(agreeing):
            assert ((state == compiled.FIXED) == agreeing.all(axis=0)).all()
            assert ((state == compiled.OUT) == ~agreeing.any(axis=0)).all()


def test_rules_among_some_terms_are_renumbered():
    rules = space_of(kept=(5,)).rules(np.isin(np.arange(6), [1, 2, 4, 5]))
    assert rules.requirements.tolist() == [[2, 1]]
    assert rules.optional.tolist() == [True, True, True, False]


def test_only_the_default_size_limit_yields_to_kept_terms():
    assert space_of(kept=(4, 5), default_size=2).max_size == 6
    assert (space_of(n=5).max_size, space_of(n=5).max_unsaturated) == (8, 3)
    with pytest.raises(lf.LeanfitError, match="max_size is 2"):
        space_of(kept=(4, 5), max_size=2).check_smallest(6)
