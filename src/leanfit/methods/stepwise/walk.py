"""Runs the compiled walk in slices, and steers it where least squares alone cannot."""

from collections.abc import Iterator

import numpy as np

from leanfit.core.arrays import Bools
from leanfit.core.errors import LeanfitError, counted
from leanfit.core.problem import Problem
from leanfit.core.progress import progress
from leanfit.core.runtime import checkpoint
from leanfit.core.tolerances import DEPENDENT
from leanfit.methods.stepwise.kernels.updating import empty_factorisation
from leanfit.methods.stepwise.kernels.walk import NO_MOVE, MoveLimits, Moves, Ranking, WalkLog, walk
from leanfit.methods.stepwise.steering import Place, Steering

# A step passes over the root a few times. This many cells take about a tenth of a second.
_CELLS_PER_SLICE = 100_000_000


def walk_from(
    problem: Problem, first: Bools, limits: MoveLimits, ranking: Ranking, steering: Steering | None
) -> WalkLog:
    """The log of the whole walk. `steering`, if given, picks each move in place of `ranking`."""
    logs: list[WalkLog] = []
    seen: set[bytes] = set()
    with progress("Stepwise search") as report:
        for log in _slices(problem, first, limits, ranking, steering):
            logs.append(log)
            # Tests, whose degrees of freedom change on the way, can lead in a circle.
            if log.visited[-1] and log.members[-1].tobytes() in seen:
                break
            seen.add(log.members[-1].tobytes())
            report(abs(log.size[-1] - logs[0].size[0]) / max(min(limits.largest, problem.p), 1))
    return WalkLog(*map(np.concatenate, zip(*logs, strict=True)))


def _slices(
    problem: Problem, first: Bools, limits: MoveLimits, ranking: Ranking, steering: Steering | None
) -> Iterator[WalkLog]:
    qr = empty_factorisation(problem.root, DEPENDENT * problem.norms, problem.terms.starts)
    members, terms = first.copy(), len(first)
    moves = Moves(np.empty(terms, dtype=np.int64), np.empty(terms, dtype=np.int64), np.empty(terms))
    longest = 1 if steering else max(1, min(terms, _CELLS_PER_SLICE // problem.root.size))
    length = 1  # so that the first model is checked before any work is spent
    while True:
        checkpoint()
        log = _empty_log(length, terms, problem.p)
        rows, count, term = walk(qr, members, limits, ranking, moves, log)
        if limits.drops:
            _check_unsaturated(problem, members, log.size.item(0))
        yield WalkLog._make(values[:rows] for values in log)
        if steering and log.visited[0]:
            listed = Moves._make(values[:count] for values in moves)
            place = Place(members, log.size.item(), log.deviance.item(), listed)
            if (model := steering.next_model(place)) is None:
                return
            members = model
        elif term == NO_MOVE:
            return
        else:
            members[term], length = not members[term], longest


def _empty_log(rows: int, terms: int, columns: int) -> WalkLog:
    return WalkLog(
        members=np.empty((rows, terms), dtype=bool),
        size=np.empty(rows, dtype=np.int64),
        deviance=np.empty(rows),
        coef=np.zeros((rows, columns)),
        visited=np.empty(rows, dtype=bool),
    )


def _check_unsaturated(problem: Problem, members: Bools, size: int) -> None:
    if problem.full_size(size) + problem.intercept >= problem.n:
        width = int(problem.full.terms.widths[members].sum()) + problem.intercept
        raise LeanfitError(
            "A backward step needs more rows than coefficients, but the first model has "
            f"{counted(width, 'coefficient')} and there are only {counted(problem.n, 'row')}. "
            "Use direction='forward', or name fewer terms in start."
        )
