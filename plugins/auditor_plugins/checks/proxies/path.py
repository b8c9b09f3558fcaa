"""Concept shift and the error in new environments, as covariates are added one by one.

Both are scored on rows that had no part in choosing the order.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.api import (
    CheckContext,
    Dataset,
    Estimate,
    Floats,
    Ints,
    Mask,
    count_distinct,
    standard_error,
)
from auditor.api.stats import fit_ridge, log_chances, to_prediction

# Indicators this large all but escape the ridge's penalty.
_INTERCEPT_SCALE = 3.0


@dataclass(frozen=True)
class Halves:
    """`y` is the class or the standardised target. `group` has no gaps."""

    y: NDArray[Any]
    classes: int
    group: Ints
    unit: Ints
    learn: Mask

    def concept_scores(self, x: NDArray[np.float32]) -> Floats:
        """log₂ p(y|x,e) − log₂ Σₑ p(e|x) p(y|x,e), for each row outside `learn`."""
        learn, groups = self.learn, int(self.group.max()) + 1
        copies = len(self.unit) / count_distinct(self.unit)
        membership = fit_ridge(x[learn], self.group[learn], groups, rows_per_unit=copies)
        given_x = log_chances(membership.margin(x[~learn]))

        indicators = np.eye(groups, dtype=np.float32) * _INTERCEPT_SCALE
        design = np.hstack([indicators[self.group], x])
        model = fit_ridge(design[learn], self.y[learn], self.classes, rows_per_unit=copies)
        levels = indicators @ model.coefficients[:groups]
        common = x[~learn] @ model.coefficients[groups:] + model.intercept
        y, rows = self.y[~learn], np.arange(len(common))
        if self.classes:
            likelihood = np.column_stack([log_chances(common + level)[rows, y] for level in levels])
        else:
            variance = max(1e-3, ((self.y - model.margin(design)[:, 0])[learn] ** 2).mean())
            likelihood = -((y[:, None] - common - levels.T) ** 2) / (2 * variance)
        own = likelihood[rows, self.group[~learn]]
        ratio = own - np.logaddexp.reduce(likelihood + given_x, axis=1)
        # One confident mistake has a bounded cost.
        return np.asarray(np.log2(0.999 * np.exp(ratio.clip(max=20)) + 0.001))

    def mean(self, scores: Floats) -> Estimate:
        value = float(scores.mean())
        error = standard_error((scores - value) / len(scores), self.unit[~self.learn])
        half = 1.96 * error
        return Estimate(value, value - half, value + half, n=len(scores), standard_error=error)

    def remaining(self, scores: Floats) -> Estimate:
        """Their mean as an amount of information, which is never negative."""
        found = self.mean(scores)
        # The ridge shrinks differences within about two standard errors to nothing, which leaves
        # scores with no spread. Each such level is worth up to 2²/2n nats.
        levels = int(self.group.max()) * max(1, self.classes - 1)
        unseen = 2 * levels / count_distinct(self.unit[self.learn]) / math.log(2)
        lift = max(0.0, -found.value)
        high = found.high + lift + unseen
        return replace(found, value=found.value + lift, low=max(0.0, found.low), high=high)


def new_environment_error(
    x: NDArray[np.float32], data: Dataset, scored: Mask, context: CheckContext
) -> Estimate:
    """Log loss or squared error of a pooled linear model, on `scored` rows of left-out places."""
    classes = len(data.classes)
    scale = 1.0 if classes else float(data.y.std()) or 1.0
    y = data.y if classes else data.y / scale
    copies = len(data) / count_distinct(data.unit)
    rows, predictions = [], []
    for left_out in (split.left_out for split in context.splits if split.kind == "ood"):
        inside = np.isin(data.environment, left_out)
        train, test = ~np.isin(data.unit, data.unit[inside]), np.flatnonzero(inside & scored)
        if train.any() and len(test):
            model = fit_ridge(x[train], y[train], classes, rows_per_unit=copies)
            rows.append(test)
            predictions.append(to_prediction(model.margin(x[test]) * scale, classes))
    if not rows:
        return Estimate(math.nan)
    scores = context.score(data.take(np.concatenate(rows)), np.concatenate(predictions))
    return scores["log_loss" if classes else "mse"]
