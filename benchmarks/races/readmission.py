"""A sample of the Readmission data, and the options that audit it."""

import os
from pathlib import Path

import pandas as pd

ROLES = ("--target", "y", "--environment", "site", "--holdout", "1")


def write_sample(folder, rows=30_000):
    """Site 1 is admission source 7, and y is readmission at any time. The ids are left out."""
    file = Path(os.environ["AUDITOR_DATA"], "readmission/diabetic_data.csv.gz")
    stays = pd.read_csv(file, dtype=str, keep_default_na=False).sample(rows, random_state=0)
    stays["site"] = (stays.pop("admission_source_id") == "7").astype(int)
    stays["y"] = (stays.pop("readmitted") != "NO").astype(int)
    stays.drop(columns=["encounter_id", "patient_nbr"]).to_csv(folder / "stays.csv", index=False)
    return folder / "stays.csv"
