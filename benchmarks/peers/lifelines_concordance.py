"""Prints each cohort's concordance and Kaplan–Meier risk by lifelines, as JSON.

The arguments are a CSV file with the columns cohort, rfstime, status and risk, and the horizon.
"""

import json
import sys

import pandas as pd
from lifelines import KaplanMeierFitter
from lifelines.utils import concordance_index

frame, horizon, found = pd.read_csv(sys.argv[1]), float(sys.argv[2]), []
for cohort, rows in [*frame.groupby("cohort"), (None, frame)]:
    time, event = rows["rfstime"], rows["status"]
    cut = concordance_index(time.clip(upper=horizon), -rows["risk"], event * (time <= horizon))
    found.append(["concordance", cohort, cut])
    found.append(["concordance_all_follow_up", cohort, concordance_index(time, -rows.risk, event)])
    if cohort:
        risk = 1 - KaplanMeierFitter().fit(time, event).predict(horizon)
        found.append(["outcome_rate", cohort, risk])
print(json.dumps(found))
