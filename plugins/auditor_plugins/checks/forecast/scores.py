"""The scores to expect of rows whose outcomes are uncertain, and how far off those may be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from auditor.api import Estimate, Floats, Scale, Task
from auditor.api.stats import (
    Link,
    apply_link,
    gapless,
    half_t_posterior,
    inverse_link,
    kish_size,
    link_slope,
)
from auditor_plugins.checks.forecast.cases import Cases, Labelled
from auditor_plugins.checks.forecast.outcomes import Possible

# How far a changed relation is taken to move each score, on its link scale, until labelled
# environments show otherwise. 0.1 moves an AUC of 0.8 by 0.016.
_USUAL_CHANGE = {"auc": 0.1, "balanced_accuracy": 0.1, "accuracy": 0.15, "r2": 0.2, "mse": 0.2}
_GRID = np.geomspace(0.02, 100, 80)
"""Standard deviations of the change, in multiples of the usual one."""
_NEAREST_TO_END = 1e-4


@dataclass(frozen=True)
class Scoring:
    """How one model's predictions are scored."""

    task: Task
    scale: Scale
    cut: float | None = None
    """The user's threshold, at which accuracy is counted."""

    @property
    def names(self) -> list[str]:
        """The scores that are forecast. The first is the one in which a drop is judged."""
        if not self.task.classes:
            return ["r2", "mse"]
        if self.scale == "label":
            return ["balanced_accuracy", "accuracy"]
        return ["auc"] if self.scale == "score" else ["auc", "accuracy"]

    def observed(self, cases: Labelled) -> dict[str, Estimate]:
        # Only the predictions of one fit can be ranked against each other.
        within = cases.fold if self.task.classes else None
        scored = cases.y, cases.prediction, cases.unit, cases.weight
        scores = self.task.scores(*scored, self.scale, self.names, within, self.cut)
        return {name: each.unpaired() for name, each in scores.items()}


@dataclass(frozen=True)
class Expected:
    """One score of one environment's rows. Variances are on the score's own scale."""

    score: str
    value: float
    rows: int
    units: float
    from_cases: float
    """The variance from which cases happened to come."""
    from_outcomes: float
    """From how their outcomes will happen to fall."""
    from_learning: float
    """From the luck of the labelled rows, if they are like these rows."""

    @property
    def link(self) -> Link:
        return "log" if self.score in ("mse", "r2") else "logit"

    def bounded(self, value: float) -> float:
        """As a share or a positive amount: R² becomes the part unexplained, and back again."""
        return 1 - value if self.score == "r2" else value

    @property
    def centre(self) -> float:
        """`value` on the link scale."""
        return self.on_link(self.value)

    def on_link(self, value: float) -> float:
        amount = self.bounded(value)
        if self.link == "log":
            return math.log(max(amount, 1e-300))
        return float(apply_link(np.clip(amount, _NEAREST_TO_END, 1 - _NEAREST_TO_END), "logit"))

    def link_variance(self, variance: float) -> float:
        """By the delta method."""
        if self.link == "log":
            return (math.sqrt(variance) / math.exp(self.centre)) ** 2
        slope = link_slope(inverse_link(np.asarray(self.centre), "logit"), "logit")
        return variance / float(slope) ** 2


def expected_scores(cases: Cases, possible: Possible, scoring: Scoring) -> dict[str, Expected]:
    """Each row is scored once for each outcome that it may have, weighted by that one's chance."""
    rows, width = possible.chances.shape
    scores = scoring.task.scores(
        possible.values.ravel(),
        cases.prediction.repeat(width, axis=0),
        np.arange(rows * width),
        (possible.chances * cases.weight[:, None]).ravel(),
        scoring.scale,
        scoring.names,
        threshold=scoring.cut,
    )
    unit, shared = gapless(cases.unit), possible.correlation
    own_rows = kish_size(cases.weight)
    found = {}
    for name, estimate in scores.items():
        if estimate.influence is None or not math.isfinite(estimate.value):
            continue
        # An outcome's influence here is its chance times the influence that it has if it occurs.
        parts = estimate.influence.totals.reshape(rows, width)
        mean = parts.sum(axis=1)
        variance = ((parts**2 / possible.chances).sum(axis=1) - mean**2).clip(0)
        together = (np.bincount(unit, np.sqrt(variance)) ** 2).sum()
        found[name] = Expected(
            name,
            estimate.value,
            rows,
            cases.units,
            from_cases=float((np.bincount(unit, mean) ** 2).sum()),
            from_outcomes=float((1 - shared) * variance.sum() + shared * together),
            from_learning=float(variance.sum() * own_rows / possible.effective_rows),
        )
    return found


@dataclass(frozen=True)
class UnseenChange:
    """How far a changed relation moves one score, which no forecast can see.

    On the link scale the move is N(0, τ²). τ has a half-t prior with 3 degrees of freedom, and is
    learned from forecasts that were checked. `Pooled` does not serve: it needs three sites, and
    would excuse an error that all of them share.
    """

    sizes: Floats
    """The grid of τ."""
    chances: Floats

    @classmethod
    def of(cls, score: str, checked: Sequence[tuple[Expected, float]]) -> Self:
        """`checked` has the forecast and the observed score of each labelled environment."""
        sizes, logs = _GRID * _USUAL_CHANGE[score], np.zeros(len(_GRID))
        for expected, observed in checked:
            # As if one more row had gone as forecast, since a small site may score exactly 1.
            observed += (expected.value - observed) / (expected.rows + 1)
            error = expected.on_link(observed) - expected.centre
            luck = expected.link_variance(expected.from_outcomes + expected.from_learning)
            variances = luck + sizes**2
            # Each was forecast from the others, so k errors are worth k − 1: two mirror each other.
            worth = max(1, len(checked) - 1) / len(checked)
            logs = logs - worth * (np.log(variances) + error**2 / variances) / 2
        return cls(sizes, half_t_posterior(sizes, logs, _USUAL_CHANGE[score]))

    def interval(self, expected: Expected, scarcity: float, outside: float) -> Estimate:
        """Of the score that the rows will show, with `scarcity` and `outside` from `Support`."""
        from scipy import optimize, special

        luck = expected.from_cases + expected.from_outcomes + scarcity * expected.from_learning
        # At worst, a share s of rows outside the labelled ones is predicted by chance. That costs
        # an AUC of 0.8 about 3s in log-odds, which is taken as three standard deviations.
        seen = expected.link_variance(luck) + outside**2
        spreads = np.sqrt(seen + self.sizes**2)
        half = optimize.brentq(
            lambda end: self.chances @ special.ndtr(-end / spreads) - 0.025, 0, 2 * spreads.max()
        )
        value = expected.value
        if expected.link == "log":
            amounts = expected.bounded(value) * inverse_link(np.array([-half, half]), "log")
            low, high = sorted(map(expected.bounded, amounts.tolist()))
        else:
            low, high = inverse_link(expected.centre + np.array([-half, half]), "logit").tolist()
            # Few rows may all be right, which no interval of log-odds reaches.
            high = 1.0 if value + 2 * math.sqrt(luck) >= 1 else high
        return Estimate(value, min(low, value), max(high, value), n=expected.rows)
