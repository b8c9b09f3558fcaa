"""Cox's calibration intercept and slope: how to move predictions so that they fit the outcomes.

`y` is (n,) numbers, or 0 and 1 for a class. `margin` is the predictions on the link scale.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from auditor.api.arrays import Floats, Ints
from auditor.api.stats.estimate import Estimate
from auditor.api.stats.glm import Glm, newton
from auditor.api.stats.links import Link, apply_link, inverse_link
from auditor.api.stats.units import centre_within

_MOST_STEPS = 100
_ONE_OUTCOME = "every row has the same outcome"


def log_odds(chances: Floats, nearest: float | None = None) -> Floats:
    """Of (n,) probabilities. For (n, classes) it is their logs, whose differences are log-odds.

    A probability of 0 or 1 has been rounded. So none is left nearer to either than `nearest`, or
    by default than half as near as the nearest other.
    """
    low, high = (nearest or e[e > 0].min(initial=0.01) / 2 for e in (chances, 1 - chances))
    chances = chances.clip(low, 1 - high)
    return apply_link(chances, "logit") if chances.ndim == 1 else np.log(chances)


def calibration_intercept(
    y: Floats, margin: Floats, unit: Ints, link: Link = "logit", weights: Floats | None = None
) -> Estimate:
    """What must be added to the margin for the mean prediction to be the mean outcome."""
    if link == "identity":
        return Estimate.mean(y - margin, unit, weights)
    weights = np.ones(len(y)) if weights is None else weights
    cases = weights @ y
    if not 0 < cases < weights.sum() * (1 - 1e-12):
        return Estimate.undefined(_ONE_OUTCOME, len(y))

    def at(shift: Floats) -> tuple[Floats, float]:
        chance = inverse_link(margin + shift, "logit")
        return chance, max(float(weights @ (chance * (1 - chance))), 1e-12)

    def step_at(shift: Floats) -> tuple[Floats, None]:
        chance, information = at(shift)
        return np.array([(cases - weights @ chance) / information]), None

    found, *_ = newton(step_at, np.zeros(1), damped=True, most_steps=_MOST_STEPS)
    shift, (chance, information) = float(found[0]), at(found)
    return Estimate.of(shift, weights * (y - chance) / information, unit, weights=weights)


@dataclass(frozen=True)
class CalibrationLine:
    """The logistic or linear regression of the outcome on the margin."""

    slope: Estimate
    """1 for a calibrated model, and less if its predictions are too extreme."""
    fitted: Floats | None = None
    """(n,) predictions with their level and slope put right. None if there is no slope."""

    @classmethod
    def of(
        cls,
        y: Floats,
        margin: Floats,
        unit: Ints,
        link: Link = "logit",
        weights: Floats | None = None,
        within: Ints | None = None,
    ) -> Self:
        """With `within`, codes of groups, the differences between those are left out of it."""
        group = np.zeros(len(y), dtype=int) if within is None else within
        centred = centre_within(margin, group, weights)
        size = float(centred.std())
        if size <= 1e-9 * np.abs(margin).max():
            return cls(Estimate.undefined("the prediction does not vary", len(y)))
        if link == "logit" and not np.ptp(y):
            return cls(Estimate.undefined(_ONE_OUTCOME, len(y)))
        design = np.array([np.ones(len(y)), centred / size]).T
        line = Glm.fit(design, y, link, margin, weights)
        if not line.converged:
            return cls(Estimate.undefined("the prediction separates the classes", len(y)))
        return cls(line.coefficient(1, unit) / size + 1, line.fitted)
