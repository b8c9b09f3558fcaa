"""`auditor predict`, as a whole process, on 2 million rows of 50 columns.

Ten of the columns are categories, of up to 800 levels. Alone: python -m benchmarks.races.predict
"""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks.races.timing import AUDITOR, Line, run, seconds

ROWS = 2_000_000
_ROWS_AT_ONCE = 100_000
_NUMBERS = 40
_LEVELS = (2, 3, 5, 8, 12, 50, 200, 300, 500, 800)
MODELS = {
    "linear": ("--method", "linear", "--remedy", "none"),
    "xgboost after ComBat": ("--method", "xgboost", "--transform", "combat", "--remedy", "none"),
}


def draw(rows, seed, sites):
    random = np.random.default_rng(seed)
    site = random.integers(len(sites), size=rows)
    x = random.normal(size=(_NUMBERS, rows)) + 0.3 * site
    y = x[0] - x[1] + random.normal(size=rows) > 0
    columns = {"id": np.arange(rows) + seed * rows, "site": pa.array(sites).take(site), "y": y}
    for at, values in enumerate(x.round(4)):
        columns[f"x{at}"] = pa.array(values, mask=random.random(rows) < 0.05 * (at % 2))
    for levels in _LEVELS:
        names = pa.array([f"code {level}" for level in range(levels)])
        columns[f"c{levels}"] = names.take((levels * random.random(rows) ** 2).astype(int))
    return pa.table(columns)


def write_new_rows(folder, rows=ROWS):
    """From three sites that the models have not seen."""
    parts = [draw(_ROWS_AT_ONCE, seed, list("def")) for seed in range(rows // _ROWS_AT_ONCE)]
    csv.write_csv(pa.concat_tables(parts), folder / "new.csv")
    parquet.write_table(pa.concat_tables(parts), folder / "new.parquet")


def save_model(folder, options):
    csv.write_csv(draw(10_000, 99, list("abc")), folder / "train.csv")
    roles = ("--target", "y", "--environment", "site", "--subject", "id", "--holdout", "c")
    outputs = ("--out", folder / "report.json", "--save-model", folder / "model.safetensors")
    run(AUDITOR, "run", folder / "train.csv", *roles, "--check", "performance", *options, *outputs)
    return folder / "model.safetensors"


def race(folder):
    write_new_rows(folder)
    for (name, options), file in zip(MODELS.items(), ("new.csv", "new.parquet"), strict=True):
        command = ("predict", save_model(folder, options), folder / file, "--subject", "id")
        done = run(AUDITOR, *command, "--out", folder / "risks.csv", watch_memory=True)
        work = f"`predict` by {name} on {ROWS:,} × 50 in {Path(file).suffix}, all processes"
        gigabytes = done.peak_bytes / 1e9
        yield Line(work, seconds(done.seconds), "", f"{gigabytes:.2f} GB", "≤ 1 GB", gigabytes <= 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        print(*race(Path(name)), sep="\n")
