"""Differences between two predictors on the same rows, which are far surer than either score."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from auditor.api import (
    Dataset,
    Estimate,
    Floats,
    Predictions,
    SplitKind,
    count_distinct,
    standard_error,
)
from auditor.api.stats import FEWEST_UNITS

# With a class this common, every method's accuracy is about that of always guessing it.
_DOMINANT_SHARE = 0.9


@dataclass(frozen=True)
class Yardstick:
    """A score that is a mean over rows: `accuracy`, `log_loss` or `mse`."""

    score: str

    @property
    def sign(self) -> int:
        """1 if higher is better."""
        return 1 if self.score == "accuracy" else -1

    def merits(self, predictions: Predictions, split: SplitKind, data: Dataset) -> Floats:
        """For each row of the data, with higher better. NaN where it was not scored."""
        merits = np.full(len(data), np.nan)
        rows = predictions.rows(split)
        if not len(rows):
            return merits
        y, prediction = data.y[rows], predictions.scored(split).astype(float)
        if self.score == "mse":
            merits[rows] = -((y - prediction) ** 2)
            return merits
        chances = (
            np.column_stack([1 - prediction, prediction]) if prediction.ndim == 1 else prediction
        )
        if self.score == "accuracy":
            merits[rows] = chances.argmax(axis=1) == y
        else:
            merits[rows] = np.log(chances[np.arange(len(y)), y].clip(1e-7))
        return merits

    def unit(self, data: Dataset) -> float:
        """What the setting `minimum` is a share of."""
        if self.score == "log_loss":
            return float(stats.entropy(np.bincount(data.y)))
        return float(data.y.var()) if self.score == "mse" else 1.0


def choose_yardstick(data: Dataset, results: list[Predictions]) -> Yardstick:
    if not data.classes:
        return Yardstick("mse")
    lopsided = np.bincount(data.y).max() > _DOMINANT_SHARE * len(data)
    labels = any(each.scale == "label" for each in results)
    return Yardstick("log_loss" if lopsided and not labels else "accuracy")


def allowing_for_choice(estimate: Estimate, among: int, upwards: bool) -> Estimate:
    """For an estimate that was picked as the most extreme `among` several, and so partly by luck.

    Its interval is stretched, on the side where the truth then lies, to Bonferroni's level.
    """
    stretch = float(stats.norm.isf(0.025 / among) / stats.norm.isf(0.025))
    if upwards:
        return replace(estimate, high=estimate.value + stretch * (estimate.high - estimate.value))
    return replace(estimate, low=estimate.value - stretch * (estimate.value - estimate.low))


def paired(first: Floats, second: Floats, data: Dataset) -> Estimate:
    """How much better `first` is, on the rows that both scored. The p-value is two-sided."""
    both = ~np.isnan(first - second)
    gaps, unit = (first - second)[both], data.unit[both]
    units = count_distinct(unit)
    if units < FEWEST_UNITS:
        reason = f"fewer than {FEWEST_UNITS} independent rows were scored by both"
        return Estimate(math.nan, n=len(gaps), undefined_because=reason)
    value = float(gaps.mean())
    error = standard_error((gaps - value) / len(gaps), unit)
    # Two classifiers that agree on every row here may still differ on about one in as many.
    if np.isin(gaps, (-1, 0, 1)).all() and data.classes:
        error = math.hypot(error, 1.5 / units)
    half = float(stats.t.ppf(0.975, units - 1)) * error
    p_value = 2 * float(stats.t.sf(abs(value) / error, units - 1)) if error else float(not value)
    return Estimate(value, value - half, value + half, p_value, len(gaps), error)
