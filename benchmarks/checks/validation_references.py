"""Published poolings, the stroke trial's countries left out in turn, and other tools' rates.

It reads AUDITOR_DATA. With --peers it installs dcurves and fairlearn, in an environment apart.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import auditor
from auditor.api import Estimate, format_estimate, format_interval
from auditor.api.stats import Z_95, Pooled
from benchmarks import peers

THRESHOLDS = 0.3, 0.5, 0.7


def euroscore(studies):
    """Pools logit C. An error comes from the interval, or else from Newcombe's formula."""
    c, events = studies["c.index"], studies["n.events"]
    others, half = studies.n - events, studies.n / 2 - 1
    implied = c * (1 - c) * (1 + half * (1 - c) / (2 - c) + half * c / (1 + c)) / events / others
    logits = special.logit(studies[["c.index.95CIl", "c.index.95CIu"]])
    stated = (logits.iloc[:, 1] - logits.iloc[:, 0]) / (2 * Z_95) * c * (1 - c)
    errors = studies["se.c.index"].fillna(stated).fillna(np.sqrt(implied))
    return Pooled.of(list(map(Estimate.normal, c, errors)), "logit")


def stroke_trial(folder):
    frame = pd.read_csv(folder / "ist" / "ist.csv.gz").dropna(subset=["dead_or_dependent"])
    frame = frame.rename(columns={"COUNTRY": "site", "dead_or_dependent": "y", "EXPDD": "risk"})
    return frame[["site", "y", "risk", "AGE"]].astype({"y": int}).dropna()


def validate(frame):
    roles = {"target": "y", "environment": "site", "predictions": "risk", "trained_on": "none"}
    return auditor.audit(frame, threshold=THRESHOLDS, checks="validation", **roles).measures


def left_out_in_turn(frame):
    """For each measure, how many countries' own values lie in the range from all the others.

    The range is widened by the country's sampling error, on the scale of pooling.
    """
    from auditor.api import Task
    from auditor_plugins.checks.validation.kinds import Key
    from auditor_plugins.checks.validation.next_site import Range
    from auditor_plugins.checks.validation.readings import Sample, read

    def sample(rows):
        each, none = np.arange(len(rows)), np.zeros(len(rows), dtype=int)
        scored = rows.y.to_numpy(), rows.risk.to_numpy(), each, each, np.ones(len(rows))
        return Sample(Task("binary", ("0", "1")), "mean", *scored, none, none)

    names = "auc", "observed_expected", "calibration_intercept", "calibration_slope"
    keys, whole = list(map(Key, names)), sample(frame)
    readings = [read(sample(rows), keys) for _, rows in frame.groupby("site")]
    for key in keys:
        own, inside = [each[key] for each in readings], 0
        scale = {"logit": special.logit, "log": np.log, "identity": np.array}[key.kind.link]
        for at, country in enumerate(own):
            others = Range.of(key, own[:at] + own[at + 1 :], whole).next
            centre, *ends = scale([others.value, others.low, others.high])
            seen, *error = scale([getattr(country.estimate, e) for e in ("value", "low", "high")])
            reach = np.hypot(ends[int(seen > centre)] - centre, np.ptp(error) / 2)
            inside += abs(seen - centre) <= reach
        yield key.name, inside, len(own)


def beside_peers(frame, measures):
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "rows.csv"), index=False)
        command = *peers.command("decisions", "decision_rates.py"), path, *map(str, THRESHOLDS)
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    keys = ["name", "environment", "threshold"]
    both = pd.DataFrame(json.loads(printed), columns=[*keys, "theirs"]).merge(measures, on=keys)
    return (both.value - both.theirs).abs().groupby(both.name).agg(["size", "max"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", action="store_true")
    options, folder = parser.parse_args(), Path(os.environ["AUDITOR_DATA"])
    pooled = euroscore(pd.read_csv(folder / "euroscore" / "euroscore_meta.csv"))
    print(f"EuroSCORE: {format_estimate(pooled.mean)}; next {format_estimate(pooled.next)}")

    frame = stroke_trial(folder)
    whole = validate(frame).query("name == 'net_benefit' and environment.isna()")
    print(f"Net benefit at 0.5 over all rows: {whole[whole.threshold == 0.5].value.item():.4f}")
    frame = frame[frame.groupby("site").y.transform("size") >= 100]
    measures = validate(frame)
    for row in measures[measures.name.str.match("(pooled|next)_(auc|observed)")].itertuples():
        print(f"{row.name}: {format_interval(row.value, row.low, row.high)}")
    for name, inside, countries in left_out_in_turn(frame):
        print(f"{name}: {inside} of {countries} countries lie in the range from the others")
    if options.peers:
        print(
            "Values compared, and the largest difference:", beside_peers(frame, measures), sep="\n"
        )


if __name__ == "__main__":
    main()
