"""From the many forms of `cv` to one list of folds, drawn once."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from leanfit.core.arrays import Ints
from leanfit.core.errors import LeanfitError, unknown
from leanfit.core.folds import (
    Fold,
    FoldScheme,
    GroupAssignment,
    RowAssignment,
    positions_by_label,
)
from leanfit.core.joint import JointLikelihood
from leanfit.design.dataset import Dataset
from leanfit.selection.keywords import DEFAULT_FOLDS
from leanfit.sources.column import as_levels
from leanfit.sources.streaming.table import StreamedTable, needs_memory
from leanfit.sources.table import Table

_FORMS = (
    "a number of folds, 'loo', a share between 0 and 1 to hold out, one fold label for each row "
    "or their column, a scikit-learn splitter, or (train, test) pairs of row positions"
)
_OWN_FOLDS = (
    "For folds of your own, name a column of fold labels as groups, with cv='loo'. "
    "Giving cv as labels, positions or a splitter"
)


def scheme_of(cv: Any, seed: Any, default: int = DEFAULT_FOLDS) -> FoldScheme | None:
    """None unless `cv` asks for folds that are assigned at random."""
    seeds = seed if isinstance(seed, tuple) else (seed,)
    if cv is None or (isinstance(cv, Integral) and not isinstance(cv, bool) and int(cv) > 1):
        return FoldScheme(int(cv or default), seeds)
    return FoldScheme(float(cv), seeds) if isinstance(cv, Real) and 0 < float(cv) < 1 else None


def fold_labels(table: Table, name: str) -> np.ndarray:
    if name not in table:
        raise unknown("column", name, ["loo", *table.names])
    if isinstance(table, StreamedTable):
        raise needs_memory(_OWN_FOLDS)
    levels = as_levels(table.column(name))
    return pd.Categorical.from_codes(levels.codes, pd.Index(levels.labels)).to_numpy()


def draw_folds(cv: Any, dataset: Dataset, seed: Any, default: int = DEFAULT_FOLDS) -> list[Fold]:
    """Without `cv` there are `default` folds, or fewer if the rows are."""
    if isinstance(cv, list) and cv and isinstance(cv[0], Fold):
        return cv
    if isinstance(cv, str | Real) or cv is None:
        folds = _own_folds(cv, dataset, scheme_of(cv, seed, default))
    else:
        folds = _given_folds(cv, dataset)
        _check_groups(folds, dataset)
    if not folds:
        raise LeanfitError("cv gives no fold that holds out a row in use.")
    _check(folds, dataset)
    return folds


def _own_folds(cv: Any, dataset: Dataset, scheme: FoldScheme | None) -> list[Fold]:
    if scheme is None and cv != "loo" and (isinstance(cv, bool) or not isinstance(cv, Integral)):
        raise LeanfitError(f"cv must be {_FORMS}, not {cv!r}.")
    rows, stratified = dataset.problem.rows, dataset.problem.family.classifies
    totals = rows.group_totals() if rows.group_count else None
    count, noun = (
        (rows.count, "rows") if totals is None else (np.count_nonzero(totals[0]), "groups")
    )
    if count < 2:
        raise LeanfitError("Cross-validation needs at least two groups, and there is one.")
    if isinstance(cv, Integral) and not 2 <= int(cv) <= count:
        raise LeanfitError(f"cv={cv} must be between 2 and the number of {noun}, {count:,}.")
    if scheme is not None and scheme.cv > count:
        scheme = scheme._replace(cv=int(count))
    # Assigning by strata keeps the share of events level.
    if totals is not None:
        events = totals[1] if stratified else None
        tests = rows.assigned(GroupAssignment.of(scheme, totals[0].astype(np.int64), events))
    elif scheme is not None and isinstance(family := dataset.problem.family, JointLikelihood):
        shuffled = np.random.default_rng(scheme.seed).permutation(count)
        order = np.lexsort((shuffled, family.fold_strata(rows.response.block.y)))
        tests = positions_by_label(scheme.labels(np.argsort(order), rows.count))
    elif scheme is not None:
        tests = rows.assigned(RowAssignment.of(scheme, rows.stratum_counts(stratified)))
    else:
        _positions(dataset, "For least squares, by='press' leaves each row out. But cv='loo'")
        tests = list(np.arange(count)[:, None])
    if scheme and scheme.cv < 1:
        return [Fold("the hold-out", tests[1])]
    return [Fold(f"fold {number}", test) for number, test in enumerate(tests, 1)]


def _given_folds(cv: Any, dataset: Dataset) -> list[Fold]:
    positions = _positions(dataset)
    if hasattr(cv, "split") and not isinstance(cv, type | pd.Series):
        return _listed_folds(_run_splitter(cv, dataset), dataset.problem.n)
    try:
        first = next(iter(cv), None)
    except TypeError:
        raise LeanfitError(f"cv must be {_FORMS}, not {cv!r}.") from None
    if first is None:
        return []
    if isinstance(first, tuple | list) or np.ndim(first):
        return _listed_folds(_among_used(cv, dataset), dataset.problem.n)
    given = np.asarray(cv)
    if len(given) != dataset.input_count:
        raise LeanfitError(f"cv has {len(given):,} fold labels for {dataset.input_count:,} rows.")
    labels, names = pd.factorize(given[positions], sort=True)
    if labels.min() < 0:
        raise LeanfitError("cv lacks the fold label of some rows.")
    tests = positions_by_label(labels)
    return [Fold(f"fold {name}", test) for name, test in zip(names, tests, strict=True)]


def _run_splitter(splitter: Any, dataset: Dataset) -> list[tuple[Ints, Ints]]:
    if hasattr(splitter, "test_fold") and len(splitter.test_fold) == dataset.input_count:
        return list(_among_used(splitter.split(), dataset))  # it labels the input's rows
    block = dataset.problem.rows.response.block
    family = dataset.problem.family
    y = family.fold_strata(block.y) if isinstance(family, JointLikelihood) else block.y
    try:
        return list(splitter.split(np.zeros((len(block), 1)), y, block.groups))
    except ValueError as error:
        raise LeanfitError(f"The splitter given as cv failed: {error}") from None


def _among_used(pairs: Any, dataset: Dataset) -> Iterator[tuple[Ints, Ints]]:
    """Translate positions among the input's rows, passing over the rows that are not used."""
    used = np.full(dataset.input_count, -1)
    used[_positions(dataset)] = np.arange(dataset.problem.n)
    for number, pair in enumerate(pairs, 1):
        try:
            train, test = (used[np.asarray(rows) if len(rows) else []] for rows in pair)
        except (IndexError, ValueError, TypeError):
            raise LeanfitError(
                f"Fold {number} of cv is not a (train, test) pair of positions "
                f"among the {dataset.input_count:,} rows."
            ) from None
        yield train[train >= 0], test[test >= 0]


def _listed_folds(pairs: Any, n: int) -> list[Fold]:
    folds = []
    for number, (train, test) in enumerate(pairs, 1):
        uses = np.bincount(train, minlength=n)
        if uses[test].any():
            raise LeanfitError(f"In fold {number} of cv, some rows are in both train and test.")
        complete = (uses + np.bincount(test, minlength=n) == 1).all()
        if len(test):
            folds.append(
                Fold(f"fold {number}", np.sort(test), None if complete else np.sort(train))
            )
    return folds


def _check_groups(folds: list[Fold], dataset: Dataset) -> None:
    if (groups := dataset.problem.rows.response.block.groups) is None:
        return
    for fold in folds:
        if np.isin(groups[fold.test], groups[fold.training_rows(len(groups))]).any():
            raise LeanfitError(
                f"The folds in cv split a group, as in {fold.name}. "
                "Give only groups, or folds that keep each group whole."
            )


def _check(folds: list[Fold], dataset: Dataset) -> None:
    """A response at one end of its range throughout a training set has no finite fit."""
    problem, response = dataset.problem, dataset.roles.response
    for fold in folds:
        if not fold.training_count(problem.n):
            raise LeanfitError(f"cv leaves no training rows for {fold.name}.")
    for end in filter(np.isfinite, problem.family.bounds):
        for fold, count in zip(folds, problem.rows.training_counts(folds, end), strict=True):
            if not count:
                only = repr(response.classes[int(end)]) if response.classes else f"{end:g}"
                raise LeanfitError(
                    f"In the training rows of {fold.name}, {response.name} is always {only}. "
                    "Use folds that spread its values, or choose by a criterion such as by='bic'."
                )


def _positions(dataset: Dataset, asked: str = _OWN_FOLDS) -> Ints:
    """Folds that name single rows need to know where each row stands."""
    if not isinstance(dataset.positions, np.ndarray):
        raise needs_memory(asked)
    return dataset.positions
