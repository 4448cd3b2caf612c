"""Every method, family and interface on public tables.

There is no peer here. One default call of each is timed, so that a slow combination stands out.
"""

import contextlib
import io
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import leanfit as lf
from harness import once
from leanfit.cli.main import main as command
from leanfit.estimators import SelectionClassifier, SelectionRegressor
from real_tables import BY_FAMILY
from run import figure, print_row

METHODS = ("best_subset", "stepwise", "ridge", "lasso", "elastic_net", "pcr", "pls")
WAYS = ("function", "estimator", "command")
AFTER = ("summary", "validate", "report", "intervals", "infer", "stability")


def seconds(call):
    """None where the combination is refused, as PLS is for survival times."""
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        try:
            return once(call)[0]
        except lf.LeanfitError:
            return None


def other_ways(table, frame, file):
    """Of a stepwise search, which is quick enough to show what an interface adds."""
    family, response = {"family": table.family}, table.formula.partition(" ~")[0].strip("`")
    words = ["stepwise", str(file), "--formula", table.formula, "--family", table.family]
    by_command = partial(command, words)
    if response not in frame:
        return partial(lf.stepwise, frame, response, **family), None, by_command
    x, y = frame.drop(columns=response), frame[response]
    classes = table.family in ("binomial", "multinomial", "ordinal")
    estimator = (SelectionClassifier if classes else SelectionRegressor)("forward", keywords=family)
    return partial(lf.stepwise, x, y, **family), partial(estimator.fit, x, y), by_command


def after_the_choice(table, frame, folder):
    given, named = (table.formula, frame), {"family": table.family, "method": "forward"}
    fit = lf.stepwise(*given, family=table.family)
    kind = "confidence" if table.family == "binomial" else "prediction"
    return (
        fit.summary,
        fit.validate,
        partial(fit.report, Path(folder, "report.html")),
        partial(fit.predict, frame, interval=kind),
        partial(lf.infer, *given, **named),
        partial(lf.stability, *given, resamples=10, **named),
    )


def measure(table, folder):
    """The table's shape, and the seconds of METHODS, WAYS and AFTER."""
    frame = table.frame()
    frame.to_parquet(file := Path(folder, "table.parquet"))
    problem = lf.stepwise(table.formula, frame, family=table.family, max_size=1).study.problem
    calls = [partial(getattr(lf, m), table.formula, frame, family=table.family) for m in METHODS]
    calls += [*other_ways(table, frame, file), *after_the_choice(table, frame, folder)]
    return f"{problem.n:,} x {problem.p:,}", [call and seconds(call) for call in calls]


def print_tables(seed, only):
    chosen = {name: table for name, table in BY_FAMILY.items() if only in name}
    header = ("table", "family", "shape", *METHODS)
    print_row(header)
    print_row(["---"] * len(header))
    further = []
    with tempfile.TemporaryDirectory() as folder:
        for number, (name, table) in enumerate(chosen.items()):
            if not number:
                measure(table, folder)  # which loads the code
            shape, times = measure(table, folder)
            print_row([name, table.family, shape, *map(figure, times[: len(METHODS)])])
            further.append([times[METHODS.index("stepwise")], *times[len(METHODS) :]])
    times, names = np.array(further, dtype=float), list(chosen)
    print()
    print_row(["stepwise search", "median, s", "most, s", "on"])
    print_row(["---"] * 4)
    for label, column in zip(("formula", *WAYS, *AFTER), times.T, strict=True):
        if not np.isnan(column).all():
            median, worst = np.nanmedian(column), int(np.nanargmax(column))
            print_row([label, figure(median), figure(column[worst]), names[worst]])
