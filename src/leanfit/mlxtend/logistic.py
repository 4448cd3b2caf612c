"""The fast path for LogisticRegression: its own solver, with each fold prepared once."""

import warnings
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import Any, Literal

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_sample_weight

from leanfit.core.arrays import Bools, Floats, Ints
from leanfit.core.blas_threads import single_threaded_blas
from leanfit.core.block import Block
from leanfit.core.runtime import slices
from leanfit.mlxtend.class_scores import CLASS_METRICS
from leanfit.mlxtend.eligibility import as_block
from leanfit.mlxtend.features import by_size
from leanfit.mlxtend.lbfgs import Fits, LogisticLoss, decision_function
from leanfit.mlxtend.pipelines import FoldScalers, final_step, scalers
from leanfit.mlxtend.refitting import Refitter

# The designs of subsets that are fitted together stay within the cache.
_CELLS_AT_ONCE = 1 << 18
# With more cells in all the folds, scikit-learn's time goes on arithmetic anyway.
_MOST_CELLS = 1 << 24
# BLAS shares larger products among threads, which changes their sums and so must be kept. On
# smaller ones its threads only slow SciPy's routine.
_UNTHREADED_CELLS = 9000
_COLUMNS_CHECKED = 4
_UNCONVERGED = (
    "lbfgs failed to converge on some subsets, whose scores therefore depend on rounding. Put a "
    "StandardScaler before LogisticRegression in a Pipeline, or raise max_iter."
)


class _Fold:
    def __init__(self, refitter: Refitter, block: Block, train: Ints, test: Ints) -> None:
        self.model, self.scaling = final_step(refitter.estimator), FoldScalers(refitter.estimator)
        # Without folds scikit-learn is given columns in Fortran's order, which changes its sums.
        self.order: Literal["C", "F"] = "C" if refitter.folds else "F"
        self.x = self.scaling.fit_transform(np.asarray(block.x[train], order=self.order))
        self.test_x, self.test_y = self.scaling.transform(block.x[test]), block.y[test].astype(int)
        self.labels, self.given = np.asarray(refitter.y)[train], block.take(train).weights
        self.classes, codes = np.unique(self.labels, return_inverse=True)
        weights = self.given
        if self.model.class_weight is not None:
            weights = compute_sample_weight(self.model.class_weight, self.labels)
            weights *= 1.0 if self.given is None else self.given
        self.loss = LogisticLoss(self.model, codes, weights)

    def fits(self, columns: Ints) -> Fits:
        """`columns` has a row for each subset."""
        x = np.ascontiguousarray(self.x.T[columns].mT)
        with single_threaded_blas() if x[0].size < _UNTHREADED_CELLS else nullcontext():
            return self.loss.minimise(x)

    def predictors(self, columns: Ints, fits: Fits) -> Floats:
        x = self.test_x.T[columns].mT
        return decision_function(x.copy() if self.order == "C" else x, fits.coef)

    def learnt(self, fits: Fits, subset: int) -> dict[str, Any]:
        coef = fits.coef[subset]
        width = len(coef) - self.model.fit_intercept
        return {
            "classes_": self.classes,
            "coef_": coef[:width].T,
            "intercept_": coef[width:].sum(axis=0),
            "n_iter_": fits.iterations[[subset]],
        }

    def matches_scikit_learn(self) -> bool:
        """To the last bit, in one fit. scikit-learn checks the settings and the labels too."""
        columns = np.arange(min(self.x.shape[1], _COLUMNS_CHECKED))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            real = clone(self.model).fit(self.x[:, columns], self.labels, self.given)
        learnt = self.learnt(self.fits(columns[None]), 0)
        return all(np.array_equal(getattr(real, name), learnt[name]) for name in learnt)


class LogisticFolds:
    """Gives the scores that its Refitter would, or NaN where that should be asked."""

    def __init__(self, refitter: Refitter, block: Block, classes: Any) -> None:
        self.refitter = refitter
        self.folds = [_Fold(refitter, block, *pair) for pair in refitter.pairs()]
        self.erratic = np.unique(np.concatenate([fold.scaling.erratic for fold in self.folds]))
        name = refitter.scorer_among(CLASS_METRICS)
        self.metric = CLASS_METRICS.get(name)
        complete = all(len(np.unique(fold.test_y)) == len(classes) for fold in self.folds)
        if self.metric and self.metric.binary and classes.tolist() != [0, 1]:
            complete = name == "roc_auc" and complete and len(classes) == 2
        if not complete and name != "accuracy":
            self.metric = None
        # A scaler sums a lone column in another order than it sums several.
        self.exact = self.metric.exact if self.metric else not scalers(refitter.estimator)
        self.unit, self.warned = 1.0, False

    @staticmethod
    def of(refitter: Refitter) -> "LogisticFolds | None":
        """None unless the fast path suits the call."""
        model = final_step(refitter.estimator)
        if type(model) is not LogisticRegression or model.solver != "lbfgs":
            return None
        if model.warm_start or model.verbose or np.ndim(refitter.y) != 1:
            return None
        # On any failure, scikit-learn's own fits succeed or else report it.
        with suppress(Exception):
            classes, codes = np.unique(np.asarray(refitter.y), return_inverse=True)
            block = as_block(refitter, codes)
            if block is not None and len(refitter.folds or ()) * block.x.size <= _MOST_CELLS:
                fast = LogisticFolds(refitter, block, classes)
                complete = all(len(fold.classes) == len(classes) for fold in fast.folds)
                return fast if complete and fast.folds[0].matches_scikit_learn() else None
        return None

    def scores(self, chosen: Bools) -> Iterator[Floats]:
        """Blocks of subsets by folds, in order."""
        cells = int(chosen.sum()) * len(self.folds[0].x)
        cuts = slices(len(chosen), max(1 + cells // _CELLS_AT_ONCE, self.refitter.workers))
        for scores, converged in self.refitter.map(self._scores, [chosen[cut] for cut in cuts]):
            if not (self.warned or converged):
                self.warned = True
                warnings.warn(_UNCONVERGED, ConvergenceWarning, stacklevel=2)
            yield scores

    def _scores(self, chosen: Bools) -> tuple[Floats, bool]:
        scores, converged = np.empty((len(chosen), len(self.folds))), True
        for alike, columns in by_size(chosen):
            fitted = [(fold, fold.fits(columns)) for fold in self.folds]
            converged &= all(fits.converged.all() for _, fits in fitted)
            if self.metric:
                for k, (fold, fits) in enumerate(fitted):
                    scores[alike, k] = self.metric.score(
                        fold.predictors(columns, fits), fold.test_y
                    )
                continue
            for m, some in enumerate(columns):
                models = [f.scaling.fitted(some, f.learnt(fits, m)) for f, fits in fitted]
                scores[alike[m]] = self.refitter.scores_of(models, some)
        scores[chosen[:, self.erratic].any(axis=1)] = np.nan
        return scores, converged
