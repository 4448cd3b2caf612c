"""How right the defaults are: python benchmarks/defaults.py [--draws N] [--only TEXT].

Each line averages default calls of `best_subset` over draws of one scenario and shape, on pure
noise and with planted terms. Deviance is on fresh rows, over the null model's. Coverage is of
`infer`'s 95% intervals for the planted terms, in the draws where it chose them all.
"""

import argparse
import warnings
from typing import NamedTuple

import numpy as np
from scipy.special import expit

import leanfit as lf
from run import print_row

ROWS, TEST_ROWS, GROUP_SIZE = 400, 2000, 10
ROWS_PER_COLUMN = (0.1, 0.5, 2, 5, 20)
PLANTED = 3


class Sample(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    keywords: dict


def normal(rng, x, eta):
    return Sample(x, eta + rng.standard_normal(len(x)), {})


def unequal_variances(rng, x, eta):
    return Sample(x, eta + np.abs(x[:, 0]) ** 1.5 * rng.standard_normal(len(x)), {})


def grouped(rng, x, eta):
    """The noise columns are constant within a group, and each group has an effect of its own."""
    groups = np.arange(len(x)) // GROUP_SIZE
    x[:, PLANTED:] = x[groups * GROUP_SIZE, PLANTED:]
    effects = rng.standard_normal(len(x))[groups]
    return Sample(x, eta + effects + rng.standard_normal(len(x)), {"groups": groups})


def two_classes(rng, x, eta, level=0.0):
    return Sample(x, 1.0 * (rng.random(len(x)) < expit(level + eta)), {})


def rare_events(rng, x, eta):
    return two_classes(rng, x, eta, level=-3.0)


def counts(rng, x, eta):
    return Sample(x, rng.poisson(np.exp(1 + eta)), {"family": "poisson"})


def overdispersed_counts(rng, x, eta):
    return counts(rng, x, eta + 2 + np.log(rng.exponential(size=len(x))))


def overdispersed_proportions(rng, x, eta):
    trials, mean = np.full(len(x), 30), expit(eta)
    events = rng.binomial(trials, rng.beta(4 * mean, 4 * (1 - mean)))
    return Sample(x, events / trials, {"family": "binomial", "weights": trials})


def amounts(rng, x, eta):
    return Sample(x, 1000 * np.exp(eta) * rng.gamma(2, 0.5, len(x)), {"family": "gamma"})


def ordered_classes(rng, x, eta):
    return Sample(x, np.digitize(eta + rng.logistic(size=len(x)), [-1, 1]), {"family": "ordinal"})


def survival_times(rng, x, eta):
    """About a third end in an event."""
    event, censoring = rng.exponential(np.exp(-eta)), rng.exponential(0.5, len(x))
    y = np.column_stack([np.minimum(event, censoring), event < censoring])
    return Sample(x, y, {"family": "cox"})


# With the size of a planted coefficient.
SCENARIOS = {
    normal: 0.4,
    unequal_variances: 0.6,
    grouped: 0.5,
    two_classes: 1.0,
    rare_events: 1.2,
    counts: 0.25,
    overdispersed_counts: 0.5,
    overdispersed_proportions: 0.4,
    amounts: 0.3,
    ordered_classes: 0.8,
    survival_times: 0.7,
}


def draw(scenario, rng, rows, columns, effect):
    x = rng.standard_normal((rows, columns))
    return scenario(rng, x, effect * x[:, :PLANTED].sum(axis=1))


def measure(scenario, columns, effect, seed):
    """False terms, true terms, relative test deviance, and coverage (NaN where it has none)."""
    rng = np.random.default_rng([seed, columns])
    x, y, keywords = draw(scenario, rng, ROWS, columns, effect)
    test = draw(scenario, rng, TEST_ROWS, columns, effect)
    planted = [f"x{k}" for k in range(PLANTED)] if effect else []
    fit = lf.best_subset(x, y, prove="none", **keywords)
    true = len(set(fit.terms) & set(planted))
    loss = "mse" if fit.family == "gaussian" else "deviance"
    chosen, null = (model.score(test.x, test.y)[loss] for model in (fit, fit.at(0)))
    coverage = np.nan
    if planted:
        table = lf.infer(x, y, prove="none", seed=seed, **keywords).table
        if set(planted) <= set(table.index):
            bounds = table.loc[planted]
            coverage = ((bounds["lower"] <= effect) & (effect <= bounds["upper"])).mean()
    return len(fit.terms) - true, true, chosen / null, coverage


def main():
    parser = argparse.ArgumentParser(description="Measure how right the defaults are.")
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--only", default="", help="run the scenarios whose name holds this text")
    parser.add_argument("--rows-per-column", type=float, nargs="+", default=ROWS_PER_COLUMN)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    header = ["scenario", "noise: false terms", "deviance", "planted: false terms"]
    header += [f"true terms of {PLANTED}", "deviance", "coverage"]
    print(f"Cells list {', '.join(map(str, arguments.rows_per_column))} rows per column.\n")
    print_row(header)
    print_row(["---"] * len(header))
    for scenario, effect in SCENARIOS.items():
        if arguments.only not in scenario.__name__:
            continue
        noise, planted = (
            np.array(
                [
                    [measure(scenario, int(ROWS / r), size, s) for s in range(arguments.draws)]
                    for r in arguments.rows_per_column
                ]
            )
            for size in (0, effect)
        )
        cells = [(noise, 0, 1), (noise, 2, 2), (planted, 0, 1), (planted, 1, 1), (planted, 2, 2)]
        means = [
            ", ".join(f"{mean:.{digits}f}" for mean in values[..., k].mean(axis=1))
            for values, k, digits in cells
        ]
        covered = planted[..., 3][~np.isnan(planted[..., 3])]
        coverage = f"{covered.mean():.1%} of {PLANTED * len(covered)}" if len(covered) else ""
        print_row([scenario.__name__.replace("_", " "), *means, coverage])


if __name__ == "__main__":
    main()
