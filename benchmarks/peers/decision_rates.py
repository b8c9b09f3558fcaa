"""Each site's rates by fairlearn and scikit-learn, and its net benefit by dcurves, as JSON.

The arguments are a CSV file with the columns `site`, `y` and `risk`, and then the thresholds.
"""

import json
import sys
from functools import partial

import pandas as pd
from dcurves import dca
from fairlearn import metrics as fair
from sklearn.metrics import precision_score

RATES = {
    "sensitivity": fair.true_positive_rate,
    "specificity": fair.true_negative_rate,
    "positive_predictive_value": precision_score,
    "negative_predictive_value": partial(precision_score, pos_label=0),
    "flagged_share": fair.selection_rate,
}
frame, thresholds, found = pd.read_csv(sys.argv[1]), list(map(float, sys.argv[2:])), []
for at in thresholds:
    calls = {"y_true": frame.y, "y_pred": (frame.risk >= at).astype(int)}
    table = fair.MetricFrame(metrics=RATES, sensitive_features=frame.site, **calls).by_group
    found += [[name, site, at, value] for (site, name), value in table.stack().items()]
for site, rows in frame.groupby("site"):
    curve = dca(rows.reset_index(drop=True), "y", ["risk"], thresholds=thresholds)
    own = curve[curve.model == "risk"]
    found += [
        ["net_benefit", site, *pair] for pair in zip(own.threshold, own.net_benefit, strict=True)
    ]
print(json.dumps(found))
