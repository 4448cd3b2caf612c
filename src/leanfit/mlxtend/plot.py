"""The replacement for mlxtend's plot of a sequential search."""

from typing import Any

import numpy as np

from leanfit.core.errors import unknown

_HALF_WIDTHS = {"std_dev": "std_dev", "std_err": "std_err", "ci": "ci_bound"}


def plot_sequential_feature_selection(
    metric_dict: dict[int, dict[str, Any]],
    figsize: tuple[float, float] | None = None,
    kind: str | None = "std_dev",
    color: Any = "blue",
    bcolor: Any = "steelblue",
    marker: Any = "o",
    alpha: float = 0.2,
    ylabel: str = "Performance",
    confidence_interval: float = 0.95,
) -> tuple[Any, Any]:
    """Draw the mean score at each size of `get_metric_dict()`, and return the figure and axes.

    `kind` sets the band around the line: "std_dev", "std_err", "ci" or None. As in mlxtend, the
    level of "ci" is the one given to `get_metric_dict`, and `confidence_interval` has no effect.
    """
    from matplotlib import pyplot

    if kind is not None and kind not in _HALF_WIDTHS:
        raise AttributeError(str(unknown("kind", kind, _HALF_WIDTHS)))
    sizes = sorted(metric_dict)
    means = np.array([metric_dict[size]["avg_score"] for size in sizes])
    figure, axes = pyplot.subplots(figsize=figsize)
    axes.plot(sizes, means, color=color, marker=marker)
    if kind is not None:
        half = np.array([metric_dict[size][_HALF_WIDTHS[kind]] for size in sizes])
        axes.fill_between(sizes, means - half, means + half, color=bcolor, alpha=alpha, linewidth=1)
    axes.set(xlabel="Number of Features", ylabel=ylabel, xticks=sizes)
    return figure, axes
