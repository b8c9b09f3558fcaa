"""NannyML's CBPE on each CSV file named. Prints the estimated AUC of each site with no outcomes.

A file has the columns site, risk and y. Its rows with an outcome are the reference. The others
are in order of their site, and only the last site may be smaller than the first.
"""

import json
import sys

import nannyml
import pandas as pd


def estimates(file):
    rows = pd.read_csv(file, usecols=["site", "risk", "y"], dtype={"site": str})
    rows["called"] = (rows.risk > 0.5).astype(int)
    reference, new = rows.dropna().astype({"y": int}), rows[rows.y.isna()].drop(columns="y")
    sites = new.site.unique()
    estimator = nannyml.CBPE(
        metrics=["roc_auc"],
        y_pred_proba="risk",
        y_pred="called",
        y_true="y",
        problem_type="classification_binary",
        chunk_size=int((new.site == sites[0]).sum()),
    )
    result = estimator.fit(reference).estimate(new).filter(period="analysis").to_df()
    return dict(zip(sites, result["roc_auc", "value"], strict=True))


print(json.dumps([estimates(file) for file in sys.argv[1:]]))
