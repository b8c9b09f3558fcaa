"""The default audit, as a whole process, on ten times the rows and ten times the columns, and
`auditor predict` on 2 million rows."""

import pyarrow as pa
from pyarrow import csv

from auditor.testing import SCENARIOS
from benchmarks.races import predict
from benchmarks.races.timing import AUDITOR, Line, no_longer, run


def audit(folder, rows, columns):
    frame = SCENARIOS["binary, confounded"].draw(rows, seed=0, columns=columns)
    csv.write_csv(pa.table(frame), folder / "table.csv")
    del frame
    roles = ("--target", "y", "--environment", "site")
    outputs = ("--out", folder / "report.pdf")
    return run(AUDITOR, "run", folder / "table.csv", *roles, *outputs, watch_memory=True)


def race(folder):
    small = audit(folder, 20_000, 50)
    wide = audit(folder, 20_000, 500)
    yield no_longer("Default audit, 20,000 × 500", wide.seconds, "20,000 × 50", small.seconds, 12)
    long = audit(folder, 200_000, 50)
    yield no_longer("Default audit, 200,000 × 50", long.seconds, "20,000 × 50", small.seconds, 12)
    huge = audit(folder, 2_000_000, 50)
    yield no_longer("Default audit, 2,000,000 × 50", huge.seconds, "200,000 × 50", long.seconds, 12)
    gigabytes = huge.peak_bytes / 1e9
    yield Line(
        "Its peak memory, all processes", f"{gigabytes:.1f} GB", "", "", "≤ 6 GB", gigabytes <= 6
    )
    yield from predict.race(folder)
