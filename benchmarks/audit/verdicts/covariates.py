"""Real covariates: a few columns of each public table, none of which has a fault of its own."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

# The most standard deviations that a column's effect follows, so that no row decides a score.
_REACH = 3


@dataclass(frozen=True)
class Source:
    """The first numeric column and the first categorical one can serve as the confounder."""

    file: str
    numeric: tuple[str, ...]
    categorical: tuple[str, ...]
    where: str | None = None


SOURCES = {
    "readmission": Source(
        "readmission/diabetic_data.csv.gz",
        ("time_in_hospital", "num_medications", "number_inpatient"),
        ("gender", "race", "insulin"),
        where="gender != 'Unknown/Invalid'",
    ),
    "stroke trial": Source(
        "ist/ist.csv.gz", ("AGE", "RSBP", "RDELAY"), ("SEX", "RATRIAL", "STYPE")
    ),
    # Schooling is coded 0 for a small child, which is a code for missing.
    "acs": Source(
        "acs/acs_employment_ma.csv.gz",
        ("AGEP", "SCHL"),
        ("SEX", "MAR", "CIT", "DIS"),
        where="AGEP >= 18",
    ),
    # A humidity of 0 is a day on which the sensor failed.
    "bikes": Source(
        "bike_sharing/hour.csv",
        ("temp", "hum", "hr"),
        ("workingday", "season", "weathersit"),
        where="hum > 0 and weathersit < 4",
    ),
}


@cache
def public_table(file: str, columns: tuple[str, ...] | None = None) -> pd.DataFrame:
    path = Path(os.environ["AUDITOR_DATA"], file)
    return pd.read_csv(path, usecols=columns and list(columns), na_values="?", low_memory=False)


@cache
def real_rows(name: str) -> pd.DataFrame:
    source = SOURCES[name]
    rows = public_table(source.file, source.numeric + source.categorical)
    rows = rows.query(source.where) if source.where else rows
    return rows.astype(dict.fromkeys(source.categorical, "category")).reset_index(drop=True)


def standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std()


def random_effect(column: pd.Series, rng: np.random.Generator) -> np.ndarray:
    """An effect of this column for each row. A blank is a level, with an effect of its own."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        effect = rng.normal(size=len(column.cat.categories) + 1)[column.cat.codes]
    else:
        effect = rng.choice([-1, 1]) * column.to_numpy(float)
    return standardised(effect).clip(-_REACH, _REACH)
