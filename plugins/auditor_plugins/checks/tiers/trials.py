"""Each method's scores with each covariate set, and paired differences from using them all."""

import math
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
from scipy import stats

from auditor.api import (
    CheckContext,
    Dataset,
    Estimate,
    Predictions,
    SplitKind,
    count_distinct,
    standard_error,
)
from auditor.api.stats import FEWEST_UNITS
from auditor_plugins.checks.comparison.pairing import Yardstick
from auditor_plugins.checks.performance.scorecard import Scorecard, Scores
from auditor_plugins.checks.tiers.sets import SetKey, requests_for


@dataclass(frozen=True)
class Trial:
    """One method with one covariate set."""

    key: SetKey
    predictions: Predictions
    card: Scorecard
    gains: dict[SplitKind, Estimate]
    """Over all covariates on the same rows: in accuracy, or in R² for a numeric target."""

    @property
    def method(self) -> str:
        return self.card.method

    def scores(self, kind: SplitKind, environment: int | None) -> Scores:
        if environment is None:
            return self.card.overall[kind]
        return self.card.by_environment[kind, environment]

    @property
    def evidence(self) -> Estimate:
        """The gain in new environments, with a p-value for its exceeding both 0 and the gain at
        home. Dropping useless columns helps everywhere, and says nothing about environments."""
        if set(self.gains) != {"id", "ood"}:
            return Estimate(math.nan)
        home, away = self.gains["id"], self.gains["ood"]
        error = math.hypot(home.standard_error, away.standard_error)
        beyond = float(stats.norm.sf((away.value - home.value) / error))
        return replace(away, p_value=float(np.max([away.p_value, beyond])))


def run_trials(data: Dataset, context: CheckContext) -> list[Trial]:
    """Only for methods that have both all covariates and a smaller set to compare."""
    trials = []
    for method in dict.fromkeys(request.method for request in context.predictions):
        requests = requests_for(method, data, stable=True)
        found = {k: context.predictions[r] for k, r in requests.items() if r in context.predictions}
        if None not in found or all(p is found[None] for p in found.values()):
            continue
        for key, predictions in found.items():
            gains = {
                kind: _gain(predictions, found[None], kind, data)
                for kind in get_args(SplitKind)
                if len(predictions.rows(kind)) and predictions is not found[None]
            }
            trials.append(Trial(key, predictions, Scorecard.of(predictions, data, context), gains))
    return trials


def _gain(smaller: Predictions, whole: Predictions, kind: SplitKind, data: Dataset) -> Estimate:
    rows = whole.rows(kind)
    yardstick = Yardstick("accuracy" if data.classes else "mse")
    gains = (yardstick.merits(smaller, kind, data) - yardstick.merits(whole, kind, data))[rows]
    if not data.classes:
        gains /= data.y[rows].var() or math.nan
    value, units = float(gains.mean()), count_distinct(data.unit[rows])
    if units < FEWEST_UNITS:
        return Estimate(value, n=len(rows))
    # Two models that agree on every scored row could still differ on one more.
    error = math.hypot(standard_error((gains - value) / len(rows), data.unit[rows]), 1 / units)
    half = float(stats.t.ppf(0.975, units - 1)) * error
    p_value = float(stats.t.sf(value / error, units - 1))
    return Estimate(value, value - half, value + half, p_value, len(rows), error)
