"""Evidently's data drift preset on each CSV file named. Prints the share of columns that drifted.

Site 0 is the reference. The target is one of the columns.
"""

import json
import sys

import pandas as pd
from evidently import Report
from evidently.presets import DataDriftPreset


def drifted_share(file):
    reference, current = (
        rows.drop(columns="site") for _, rows in pd.read_csv(file).groupby("site")
    )
    metrics = Report([DataDriftPreset()]).run(current, reference).dict()["metrics"]
    (count,) = (m for m in metrics if m["metric_name"].startswith("DriftedColumnsCount"))
    return count["value"]["share"]


print(json.dumps([drifted_share(file) for file in sys.argv[1:]]))
