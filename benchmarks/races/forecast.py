"""`forecast` beside NannyML's CBPE, each as a whole process from the same file to its estimates."""

import json

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks import peers
from benchmarks.checks.forecast_accuracy import acs_table
from benchmarks.races.timing import AUDITOR, Line, faster, typical

ROLES = ("--target", "y", "--environment", "site", "--prediction", "risk", "--trained-on", "none")


def race(folder):
    frame, file, report = acs_table(), folder / "acs.csv", folder / "report.json"
    hidden = frame.site != "2015"
    frame.assign(y=frame.y.mask(hidden)).to_csv(file, index=False)
    truth = {site: roc_auc_score(own.y, own.risk) for site, own in frame[hidden].groupby("site")}

    ours = typical(AUDITOR, "run", file, *ROLES, "--check", "forecast", "--out", report)
    theirs = typical(*peers.command("nannyml", "nannyml_cbpe.py"), file)
    work = f"`forecast` of {len(truth)} chunks of ACS, from the file"
    yield faster(work, ours.seconds, "NannyML's CBPE", theirs.seconds, at_least=2)

    sections = json.loads(report.read_text(encoding="utf-8"))["sections"]
    measures = (each for section in sections for each in section["measures"])
    found = {m["environment"]: m["value"] for m in measures if m["name"] == "estimated_auc"}
    own, peer = (
        np.mean([abs(estimates[site] - auc) for site, auc in truth.items()])
        for estimates in (found, theirs.answer[0])
    )
    beside, result = f"NannyML's CBPE, {peer:.4f}", f"{own / peer:.2f}× the error"
    yield Line("Its mean absolute error of AUC", f"{own:.4f}", beside, result, "≤ 1×", own <= peer)
