"""A period's score is that of the model on new rows of that period, in a world that never changes.

The truth is its score on 400,000 rows. The sizes of changes are left out, since the search picks
the largest; drift_rates.py measures how often the range of a drift's start holds it.
"""

from functools import cache

from sklearn.metrics import brier_score_loss, roc_auc_score

from benchmarks.checks.truths import Reading
from tests.checks.trend.drifting import drifting, trend


@cache
def _truths():
    rows = drifting(10**6, 400_000)
    scores = {"auc": roc_auc_score(rows.y, rows.own), "brier": brier_score_loss(rows.y, rows.own)}
    return scores | {"observed_expected": 1.0, "calibration_slope": 1.0}


def readings(seed):
    for each in trend(drifting(seed)).measures:
        if each.period:
            yield Reading(each.name, each.low, each.high, _truths()[each.name])


CASES = {"steady": readings}
