"""Concordance on the breast cohorts beside lifelines, and the weighted prevalence in NHANES.

It reads AUDITOR_DATA, and installs lifelines in an environment apart.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from auditor.api import format_interval
from auditor.testing import make_context, make_dataset
from auditor_plugins.checks.performance import Performance
from auditor_plugins.checks.validation import Validation
from auditor_plugins.methods.cox import Cox
from benchmarks import peers
from benchmarks.checks.cohorts import supplied
from benchmarks.methods.survival import FIVE_YEARS, PUBLISHED, breast


def breast_cohorts():
    """The risk is that of a Cox model of the published columns, fitted in Rotterdam."""
    frame = breast()
    roles = {"target": "rfstime", "event": "status", "horizon": FIVE_YEARS, "units": "rows"}
    roles |= {"covariates": PUBLISHED, "environment": "cohort"}
    data = make_dataset(frame, **roles)
    train = data.take(data.environment == data.environments.index("rotterdam"))
    frame["risk"] = Cox().fit(train, make_context()).predict(data)["prediction"].round(10)
    section = supplied(frame, **roles)[1](Validation())
    ours = {(each.name, each.environment): each for each in section.measures}
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "rows.csv"))
        command = [*peers.command("lifelines", "lifelines_concordance.py"), path, str(FIVE_YEARS)]
        theirs = json.loads(subprocess.check_output(command))
    for name, cohort, value in theirs:
        own = ours[name, cohort]
        found = format_interval(own.value, own.low, own.high)
        print(f"{name}, {cohort or 'both'}: {found}, {abs(own.value - value):.1e} from lifelines")


def nhanes():
    frame = pd.read_csv(
        Path(os.environ["AUDITOR_DATA"], "nhanes", "nhanes.csv.gz"), low_memory=False
    )
    frame = frame.assign(risk=0.002 * (frame["Age"] + 1), equal=np.full(len(frame), 7.0))
    roles = {"target": "Diabetes", "environment": "SurveyYr", "covariates": ("Age",)}
    measures = {}
    for weight in ("WTINT2YR", "equal", None):
        section = supplied(frame, weight=weight, units="rows", **roles)[1]
        measures[weight] = section(Performance()).measures + section(Validation()).measures
        rate = next(each for each in measures[weight] if each.name == "outcome_rate")
        print(f"Diabetes, weight {weight}: {rate.value:.2%} ({rate.low:.2%} to {rate.high:.2%})")
    print("Equal weights change no measure:", measures["equal"] == measures[None])


if __name__ == "__main__":
    breast_cohorts()
    nhanes()
