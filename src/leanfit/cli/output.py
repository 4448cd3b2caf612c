"""Results on standard output, as text or as one strict JSON object."""

import json
import math
from typing import Any

import numpy as np
import pandas as pd

from leanfit.report.grid import grid_of
from leanfit.report.summary import Summary, summarise
from leanfit.report.text import as_text
from leanfit.selection.result import Selection

# The members that JSON shows, for whichever of them a result has.
_MEMBERS = (
    *("terms", "coef", "n_rows", "family", "by", "chosen", "optimal", "gap", "path", "steps"),
    *("table", "level", "frequency", "resamples", "models", "skipped", "best", "notes"),
)


def print_result(result: Any, scores: pd.Series | None, as_json: bool) -> None:
    """`result` is a Selection, an Assessment, or the table and summary of compare-models."""
    if as_json:
        fields = _fields(result) | ({} if scores is None else {"test": scores})
        print(json.dumps(_plain(fields), allow_nan=False))
        return
    summary = _summary(result)
    if scores is not None:
        tested = grid_of("On the test rows", scores.to_frame().T)
        summary = summary._replace(grids=[*summary.grids, tested])
    print(as_text(summary))


def _summary(result: Any) -> Summary:
    if isinstance(result, Selection):
        return summarise(result)
    return result[1] if isinstance(result, tuple) else result.describe()


def _fields(result: Any) -> dict[str, Any]:
    if isinstance(result, tuple):
        return {"table": result[0], "notes": result[1].notes}
    fields = {name: getattr(result, name) for name in _MEMBERS if hasattr(result, name)}
    return fields if "notes" in fields else fields | {"notes": result.describe().notes}


def _plain(value: Any) -> Any:
    """Tables become lists of objects. JSON has no NaN or infinity, so those become null."""
    if isinstance(value, float | np.floating):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Selection):
        return _plain(_fields(value))
    if isinstance(value, pd.DataFrame):
        if not isinstance(value.index, pd.RangeIndex):
            value = value.reset_index(names=value.index.name or "coefficient")
        return _plain(value.to_dict("records"))
    if isinstance(value, dict | pd.Series):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value
