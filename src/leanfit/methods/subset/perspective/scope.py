"""Which problems this search serves. It is asked of every problem, and so imports no kernel."""

from leanfit.methods.subset.incumbents import Incumbents

# The other search for least squares holds square matrices of the columns. Its nodes are far
# quicker up to the first number of them under a ridge, and it takes no more than the second.
_FEW_COLUMNS, _MOST_COLUMNS = 400, 1000


def suits_perspective(incumbents: Incumbents) -> bool:
    problem, terms = incumbents.problem, incumbents.space.optional_count
    if problem.ridged:
        return not problem.family.quadratic or problem.p > _FEW_COLUMNS
    return problem.family.quadratic and not problem.wide and terms > _MOST_COLUMNS
