"""Small tables that several groups of tests share."""

from importlib.resources import files

import numpy as np
import pandas as pd

HEART = files("auditor_resources") / "examples" / "heart.csv"


def clinic(rows=300, seed=0, sites="AB"):
    """`sick` depends on `x` and `kind` in the same way at every site."""
    rng = np.random.default_rng(seed)
    x, kind = rng.normal(size=rows), rng.choice(["p", "q", "r"], rows)
    sick = rng.random(rows) < 1 / (1 + np.exp(-2 * x - (kind == "p")))
    site = rng.choice(list(sites), rows)
    return pd.DataFrame({"x": x, "kind": kind, "site": site, "sick": sick.astype(int)})


def overconfident(slope=7):
    """The clinic with a column `risk`, which is right if the slope is 2."""
    frame = clinic(rows=900, sites="ABC")
    return frame.assign(risk=1 / (1 + np.exp(-slope * (frame["x"] + (frame["kind"] == "p") / 2))))


def outcomes(section):
    return {finding.code: finding.outcome for finding in section.findings}


def measure(section, name, **about):
    """The one measure with this name and exactly this subject."""
    keys = ("method", "split", "environment", "feature", "confounder", "covariates")
    [found] = [
        each
        for each in section.measures
        if each.name == name
        and all(getattr(each, key) == about.get(key) for key in keys)
        and about.get("threshold", each.threshold) == each.threshold
    ]
    return found
