"""The rules of core/model_space.py, for kernels. No other kernel looks inside `Rules`."""

import numpy as np

from leanfit.compiled.decorators import vector_helper, vector_inline
from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.model_space import Rules

# The state of a term at a node of a branch and bound.
OUT, FREE, FIXED = -1, 0, 1


@vector_inline
def add_implied(rules: Rules, fixing: Floats, dropping: Floats, totals: Floats) -> bool:
    """Add to the worth of each decision that of the decisions which it forces.

    Terms that are not free are worth 0. The two rows of `totals` gather the worths of fixing and of
    dropping each term. Return whether any decision forces another.
    """
    pairs, linked = rules.requirements, False
    for k in range(len(pairs)):
        term, required = pairs[k, 0], pairs[k, 1]
        if fixing[term] > 0 and fixing[required] > 0:
            totals[0, term] += fixing[required]
            totals[1, required] += dropping[term]
            linked = True
    return linked


@vector_inline
def admits(rules: Rules, members: Bools) -> bool:
    """Whether a model that holds the kept terms obeys the requirements and limits."""
    pairs = rules.requirements
    broken = False
    for k in range(len(pairs)):
        broken |= members[pairs[k, 0]] and not members[pairs[k, 1]]
    if len(rules.allowances) and not broken:
        return _within_limits(rules, members, np.int64(-1), np.int64(-1))
    return not broken


@vector_helper
def _within_limits(rules: Rules, members: Bools, leaving: int, entering: int) -> bool:
    for limit in range(len(rules.allowances)):
        total = 0.0
        for k in range(rules.starts[limit], rules.starts[limit + 1]):
            term = rules.limited[k]
            total += rules.amounts[k] * (members[term] != (term in (leaving, entering)))
        if total > rules.allowances[limit]:
            return False
    return True


@vector_inline
def mark_movable(rules: Rules, members: Bools, movable: Bools | Ints) -> None:
    """Mark the terms that the requirements allow to enter or leave by themselves."""
    for term in range(len(members)):
        movable[term] = rules.optional[term]
    pairs = rules.requirements
    for k in range(len(pairs)):
        term, required = pairs[k, 0], pairs[k, 1]
        if members[term]:
            movable[required] = False
        if not members[required]:
            movable[term] = False


@vector_inline
def may_move(rules: Rules, members: Bools, leaving: int, entering: int) -> bool:
    """Whether movable terms may move together, within the limits. Either may be -1, for none."""
    pairs = rules.requirements
    broken = False
    for k in range(len(pairs)):
        broken |= pairs[k, 0] == entering and pairs[k, 1] == leaving
    if len(rules.allowances) and not broken:
        return _within_limits(rules, members, np.int64(leaving), np.int64(entering))
    return not broken


@vector_inline
def propagate(rules: Rules, state: np.ndarray) -> bool:
    """Fix what the FIXED terms require. Rule out what they leave no room for, and what requires a
    term that is OUT.

    Return whether the states were consistent, so that an admissible model may agree with them.
    """
    pairs, consistent = rules.requirements, True
    for k in range(len(pairs)):
        if state[pairs[k, 0]] == FIXED:
            consistent &= state[pairs[k, 1]] != OUT
            state[pairs[k, 1]] = FIXED
    for limit in range(len(rules.allowances)):
        left = _left(rules, limit, state)
        consistent &= left >= 0
        for k in range(rules.starts[limit], rules.starts[limit + 1]):
            if state[rules.limited[k]] == FREE and rules.amounts[k] > left:
                state[rules.limited[k]] = OUT
    for k in range(len(pairs)):
        if state[pairs[k, 1]] == OUT:
            state[pairs[k, 0]] = OUT
    return consistent


@vector_inline
def _left(rules: Rules, limit: int, state: np.ndarray) -> float:
    """What the FIXED terms leave of an allowance."""
    left = rules.allowances[limit]
    for k in range(rules.starts[limit], rules.starts[limit + 1]):
        left -= rules.amounts[k] * (state[rules.limited[k]] == FIXED)
    return left


@vector_helper
def price_limits(rules: Rules, state: np.ndarray, worth: Floats, scratch: Floats) -> float:
    """Charge each term for its amounts, at a price for each limit. Return the allowances' value.

    This is Lagrangian relaxation: under any prices, the worth of terms that keep within the limits
    is at most what is left of it plus that value. Each limit in turn gets its best price, which is
    the worth per amount of the first term that a greedy choice has no room for (Dantzig 1957).
    Terms that are not free must be worth 0. `scratch` has two rows, by term.
    """
    ratios, amounts, value = scratch[0], scratch[1], 0.0
    for limit in range(len(rules.allowances)):
        left, count, total = _left(rules, limit, state), 0, 0.0
        for k in range(rules.starts[limit], rules.starts[limit + 1]):
            if worth[rules.limited[k]] > 0:
                ratios[count] = worth[rules.limited[k]] / rules.amounts[k]
                amounts[count] = rules.amounts[k]
                count, total = count + 1, total + rules.amounts[k]
        if total <= left:
            continue
        price = 0.0
        for i in range(count):
            if ratios[i] > price:
                ahead = 0.0
                for j in range(count):
                    ahead += amounts[j] * (ratios[j] >= ratios[i])
                price = ratios[i] if ahead > left else price
        for k in range(rules.starts[limit], rules.starts[limit + 1]):
            worth[rules.limited[k]] -= price * rules.amounts[k]
        value += price * left
    return value
