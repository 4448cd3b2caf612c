"""Reading files: time and memory from 100,000 to 1,000,000 rows.

The peer is the library's plain read, which checks nothing. Memory is the peak of what Arrow
allocates, where the cells and the table live, measured in a process of its own.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from harness import Result, timed
from leanfit.sources.files.keywords import FileKeywords
from leanfit.sources.streaming.opening import open_table
from real_tables import Table

ROWS = (100_000, 1_000_000)
PEAK = """
import sys, pyarrow
from leanfit.sources.files.keywords import FileKeywords
from leanfit.sources.streaming.opening import open_table
open_table(sys.argv[1], FileKeywords(stream=False))
print(pyarrow.default_memory_pool().max_memory())
"""


def write_clean(table, path):
    pyarrow.csv.write_csv(table, path)
    # Large blocks are what suits a wide file.
    options = pyarrow.csv.ReadOptions(block_size=2**20 if table.num_columns < 1000 else 2**27)
    return "pyarrow.csv", lambda: pyarrow.csv.read_csv(path, options).to_pandas()


def write_export(table, path):
    """A title, semicolons, decimal commas, a factor and missing values."""
    cells = {
        name: pc.replace_substring(table[name].cast("string"), ".", ",")
        for name in table.column_names
    }
    cells["region"] = np.resize(["North", "South", "East", "NA"], len(table))
    options = pyarrow.csv.WriteOptions(delimiter=";", quoting_style="none")
    with path.open("wb") as file:
        file.write(b"Survey export\n")
        pyarrow.csv.write_csv(pa.table(cells), file, options)
    return "pandas, told the form", partial(pd.read_csv, path, sep=";", decimal=",", skiprows=1)


def write_parquet(table, path):
    pyarrow.parquet.write_table(table, path)
    return "pandas", partial(pd.read_parquet, path)


FORMS = {
    "clean CSV": (write_clean, "csv"),
    "spreadsheet export": (write_export, "csv"),
    "Parquet": (write_parquet, "parquet"),
}


def read_numbers(path, names):
    return open_table(path, FileKeywords(stream=False)).numbers(names)


def measure(form, rows, columns, seed):
    values = np.random.default_rng(seed).normal(size=(columns, rows))
    table = pa.table({f"x{index}": column for index, column in enumerate(values)})
    write, suffix = FORMS[form]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"table.{suffix}")
        peer, read_by_peer = write(table, path)
        seconds, read = timed(partial(read_numbers, path, table.column_names))
        peer_seconds, _ = timed(read_by_peer)
        peak = int(subprocess.check_output([sys.executable, "-c", PEAK, path]))
    exact = np.array_equal(read, values.T)
    remark = (
        f"peak {peak / 1e6:,.0f} MB; per cell {seconds / values.size * 1e9:.0f} ns "
        f"and {peak / values.size:.0f} bytes"
    )
    return Result("", seconds, peer, peer_seconds, agrees=exact, remark=remark)


def public_table(source):
    frame = Table(source, "").frame()
    numeric = list(frame.select_dtypes("number"))
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "table.csv"), index=False)
        seconds, read = timed(partial(read_numbers, path, numeric))
        peer_seconds, _ = timed(partial(pd.read_csv, path))
    exact = np.array_equal(read, frame[numeric])
    return Result("", seconds, "pandas", peer_seconds, agrees=exact)


def jobs(seed):
    for source in ("ggplot2/diamonds", "modeldata/ames"):
        yield f"CSV of {source}", partial(public_table, source)
    shapes = [(form, rows, 10) for form in FORMS for rows in ROWS]
    for form, rows, columns in [*shapes, ("clean CSV", 200, 20_000)]:
        yield f"{form}, {rows:,} x {columns:,}", partial(measure, form, rows, columns, seed)
