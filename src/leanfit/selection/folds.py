"""From the many forms of `cv` to one list of folds, drawn once."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leanfit.core.arrays import Floats, Ints
from leanfit.core.errors import LeanfitError
from leanfit.data.dataset import Dataset
from leanfit.selection.keywords import DEFAULT_FOLDS

_FORMS = (
    "a number of folds, 'loo', a share between 0 and 1 to hold out, one fold label for each row, "
    "a scikit-learn splitter, or (train, test) pairs of row positions"
)


class Fold(NamedTuple):
    """Positions among the problem's rows. `train` is None where it is all the other rows."""

    name: str
    test: Ints
    train: Ints | None = None

    def training_rows(self, count: int) -> Ints:
        return np.delete(np.arange(count), self.test) if self.train is None else self.train


def draw_folds(cv: Any, dataset: Dataset, seed: Any, default: int = DEFAULT_FOLDS) -> list[Fold]:
    """Without `cv` there are `default` folds, or fewer if the rows are."""
    if isinstance(cv, list) and cv and isinstance(cv[0], Fold):
        return cv
    if isinstance(cv, str | Real) or cv is None:
        folds = _own_folds(cv, dataset, np.random.default_rng(seed), default)
    elif hasattr(cv, "split"):
        folds = _listed_folds(_run_splitter(cv, dataset), dataset.problem.n)
    else:
        folds = _given_folds(cv, dataset)
    if not folds:
        raise LeanfitError("cv gives no fold that holds out a row in use.")
    _check(folds, dataset)
    return folds


def _own_folds(cv: Any, dataset: Dataset, rng: np.random.Generator, default: int) -> list[Fold]:
    units = np.arange(dataset.problem.n) if dataset.groups is None else _compact(dataset.groups)
    count, noun = int(units.max()) + 1, "rows" if dataset.groups is None else "groups"
    if count < 2:
        raise LeanfitError("Cross-validation needs at least two groups, and there is one.")
    if cv == "loo":
        return _labelled_folds(units)
    if isinstance(cv, str | bool) or not (cv is None or isinstance(cv, Integral) or 0 < cv < 1):
        raise LeanfitError(f"cv must be {_FORMS}, not {cv!r}.")
    # Dealing units out in this order keeps the share of events level across folds.
    order = rng.permutation(count)
    if dataset.problem.family.classifies:
        rates = np.bincount(units, _response(dataset)) / np.bincount(units)
        order = order[np.argsort(rates[order], kind="stable")]
    labels = np.zeros(count, dtype=np.int64)
    if cv is None or isinstance(cv, Integral):
        wanted = min(default, count) if cv is None else int(cv)
        if not 2 <= wanted <= count:
            raise LeanfitError(f"cv={cv} must be between 2 and the number of {noun}, {count:,}.")
        labels[order] = np.arange(count) % wanted
        return _labelled_folds(labels[units])
    held = min(max(round(cv * count), 1), count - 1)
    labels[order[((np.arange(held) + 0.5) * count / held).astype(int)]] = 1
    return [Fold("the hold-out", np.flatnonzero(labels[units]))]


def _given_folds(cv: Any, dataset: Dataset) -> list[Fold]:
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
    labels, names = pd.factorize(given[dataset.positions], sort=True)
    if labels.min() < 0:
        raise LeanfitError("cv lacks the fold label of some rows.")
    if dataset.groups is not None:
        pairs = np.unique(dataset.groups * len(names) + labels)
        if len(pairs) > len(np.unique(dataset.groups)):
            raise LeanfitError("The fold labels in cv split a group. Give only cv, or only groups.")
    return _labelled_folds(labels, names)


def _run_splitter(splitter: Any, dataset: Dataset) -> list[tuple[Ints, Ints]]:
    if hasattr(splitter, "test_fold") and len(splitter.test_fold) == dataset.input_count:
        return list(_among_used(splitter.split(), dataset))  # it labels the input's rows
    rows = np.zeros((dataset.problem.n, 1))
    try:
        return list(splitter.split(rows, _response(dataset), dataset.groups))
    except ValueError as error:
        raise LeanfitError(f"The splitter given as cv failed: {error}") from None


def _among_used(pairs: Any, dataset: Dataset) -> Iterator[tuple[Ints, Ints]]:
    """Translate positions among the input's rows, passing over the rows that are not used."""
    used = np.full(dataset.input_count, -1)
    used[dataset.positions] = np.arange(dataset.problem.n)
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


def _labelled_folds(labels: Ints, names: Any = None) -> list[Fold]:
    small = labels.astype(np.min_scalar_type(labels.max()))  # which NumPy sorts by radix
    tests = np.split(np.argsort(small, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    names = range(1, len(tests) + 1) if names is None else names
    return [Fold(f"fold {name}", test) for name, test in zip(names, tests, strict=True)]


def _check(folds: list[Fold], dataset: Dataset) -> None:
    """A response at one end of its range throughout a training set has no finite fit."""
    problem, response = dataset.problem, dataset.roles.response
    ends = [end for end in problem.family.bounds if np.isfinite(end)]
    inside = [np.not_equal(_response(dataset), end) for end in ends]
    totals = [int(rows.sum()) for rows in inside]
    for fold in folds:
        if (problem.n - len(fold.test) if fold.train is None else len(fold.train)) == 0:
            raise LeanfitError(f"cv leaves no training rows for {fold.name}.")
        for end, rows, total in zip(ends, inside, totals, strict=True):
            if not (
                total - rows[fold.test].sum() if fold.train is None else rows[fold.train].sum()
            ):
                only = repr(response.classes[int(end)]) if response.classes else f"{end:g}"
                raise LeanfitError(
                    f"In the training rows of {fold.name}, {response.name} is always {only}. "
                    "Use folds that spread its values, or choose by a criterion such as by='bic'."
                )


def _response(dataset: Dataset) -> Floats:
    return dataset.problem.rows.response.block.y


def _compact(codes: Ints) -> Ints:
    return np.unique(codes, return_inverse=True)[1]
