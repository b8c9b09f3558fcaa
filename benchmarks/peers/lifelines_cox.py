"""Runs lifelines' Cox. Arguments: a .csv of time, event, weight and inputs, and the output."""

import sys

import pandas as pd
from lifelines import CoxPHFitter

rows = pd.read_csv(sys.argv[1])
model = CoxPHFitter().fit(rows, "time", "event", weights_col="weight", robust=True)
model.summary[["coef", "se(coef)"]].to_csv(sys.argv[2])
