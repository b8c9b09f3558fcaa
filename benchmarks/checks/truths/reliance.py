"""The partial R² of the confounder, for the prediction's rank, spread or slope on the target.

The truth is from least squares on 200,000 rows, with scikit-learn's splines. The cases are those of
reliance_rates.py.
"""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.preprocessing import SplineTransformer

from auditor_plugins.checks.reliance import Reliance
from benchmarks.checks.reliance_rates import audit_scores, draw, tagged
from benchmarks.checks.truths._replay import reading


def _basis(values, knots):
    if values.nunique() <= 30:
        return pd.get_dummies(values).to_numpy(dtype=float)
    return SplineTransformer(knots, knots="quantile").fit_transform(values.to_frame())


@cache
def truth(case):
    if "none" in case:
        return 0.0
    frame, scores = draw(case, 200_000, seed=10**6)
    given = _basis(frame.y, 20)
    if "other" in frame:
        other = _basis(frame.other, 12)
        given = np.hstack([given, other, other * stats.rankdata(frame.y)[:, None] / len(frame)])
    both = np.hstack([given, _basis(frame.z, 12)])

    def left(values, design):
        return values - design @ np.linalg.lstsq(design.T @ design, design.T @ values)[0]

    level = left(stats.rankdata(scores), given)
    aspects = level, np.abs(level), level * (stats.rankdata(frame.y) / len(frame) - 0.5)
    return max(1 - left(each, both).var() / left(each, given).var() for each in aspects)


def readings(case, seed):
    frame, scores = draw(case, 1500, seed)
    for each in audit_scores(Reliance(), tagged(frame), scores).measures:
        own = each.confounder == "z"
        yield reading(each, truth(case) if own else 0.0, "" if own else "the idle confounder")


CASES = {
    case: partial(readings, case)
    for case in (
        "binary, none",
        "binary, none, subjects",
        "numeric, none, curved",
        "binary, linear",
        "binary, linear, subjects",
        "binary, categorical",
        "numeric, U-shaped",
        "numeric, U-shaped about the target",
        "numeric, one of two",
    )
}
