"""How much worse one score is in a new environment than at home, and how sure that is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from auditor.api import Estimate, Outcome
from auditor.api.scorecard import score_direction
from auditor.api.stats import FEWEST_UNITS
from auditor_plugins.shared.drops.sides import Contrast, Score, Side, standard_moment
from auditor_plugins.shared.drops.thresholds import gain_from_equal_calls, gains_from_mending

FEWEST_LARGE_UNITS = 10
"""Units of several rows each, such as blocks of a series, are near normal and so fewer will do."""
_HEAVY_TAILS = 3.0
"""An excess kurtosis. Above it a few rows decide R², and its standard error is too small."""
_CAPPED_SHARE, _FEWEST_CAPPED = 0.025, 10


@dataclass(frozen=True)
class Drop:
    environments: tuple[int, ...]
    score: Score
    home: Estimate
    away: Estimate
    size: Estimate
    """Home less away, and the reverse for a loss. Without an interval if the rows are too few."""
    evidence: Estimate
    """The same on the scale on which it is tested, with the cautious error that the test uses."""
    away_error: float = math.nan
    """The cautious error of `away` alone."""
    threshold: float | None = None
    """For a recall: the user's, or the one assumed for a model that gives probabilities."""
    mending: tuple[Estimate, ...] = ()
    """The gains in that recall from mending the calibration. The drop counts no further."""
    equal_calls: Estimate | None = None
    """The gain from calling the class as often as at home. It limits only a concern."""
    capped: "Drop | None" = None
    """The same drop in R² with the extreme values capped, if the outcome has heavy tails."""
    thinned: "Drop | None" = None
    """The same drop with the counts at home as low as those away. The drop counts no further."""
    error: "Drop | None" = None
    """The rise in squared error, where its doubling makes a small drop in a high R² matter."""
    outcome: Outcome = "inconclusive"

    @property
    def is_tested(self) -> bool:
        return not math.isnan(self.size.high)

    @property
    def counted(self) -> Estimate:
        """What is judged: the least of the drop and its limits, each of which must be real."""
        capped = self.capped.size if self.capped else None
        thinned = self.thinned.counted if self.thinned else None
        limits = [self.size, *self.mending, *filter(None, [self.equal_calls, capped, thinned])]
        tests = [*limits, self.error.size] if self.error else limits
        high = min(each.high for each in (self.size, *self.mending))
        high = max(high, capped.high) if capped else high
        return Estimate(
            min(each.value for each in limits),
            min(each.low for each in limits),
            min(high, thinned.high) if thinned else high,
            float(np.max([each.p_value for each in tests])),
            self.size.n,
        )


def measure_drop(contrast: Contrast, score: Score) -> Drop:
    drop = _measure_with_cap(contrast, score)
    if drop.is_tested and score.name != contrast.home.task.plain_score and contrast.thinned:
        return replace(drop, thinned=_measure_with_cap(contrast.thinned, score))
    return drop


def _measure_with_cap(contrast: Contrast, score: Score) -> Drop:
    drop = _measure(contrast, score)
    if score.name != "r2" or not drop.is_tested:
        return drop
    y, weights = np.r_[contrast.home.y, contrast.away.y], None
    if contrast.home.sampling is not None:
        weights = np.r_[contrast.home.sampling, contrast.away.sampling]
    if not standard_moment(y, 4, weights) - 3 > _HEAVY_TAILS:
        return drop
    share = min(0.25, max(_CAPPED_SHARE, _FEWEST_CAPPED / len(y)))
    ends = np.quantile(y, [share, 1 - share])
    home, away = (
        replace(side, y=side.y.clip(*ends), prediction=side.prediction.clip(*ends))
        for side in (contrast.home, contrast.away)
    )
    return replace(drop, capped=_measure(replace(contrast, home=home, away=away), score))


def _measure(contrast: Contrast, score: Score) -> Drop:
    sides = contrast.home, contrast.away
    home, away = (contrast.score(side, score) for side in sides)
    if not contrast.shares_units:  # Pairing them is slow, and would change nothing.
        home, away = home.unpaired(), away.unpaired()
    size = replace((home - away).unpaired() * score_direction(score.name), n=len(sides[1].y))
    threshold = None
    if score.threshold:
        threshold = score.threshold.value
    elif score.position is not None and score.is_recall and contrast.away.scale == "mean":
        position = score.position if score.of_class else 1
        threshold = float(contrast.away.thresholds[0, position])
    unknown = Estimate(size.value, n=size.n)
    drop = Drop(
        contrast.environments,
        score,
        home.unpaired(),
        away.unpaired(),
        unknown,
        unknown,
        threshold=threshold,
    )
    if math.isnan(size.high) or not _enough_rows(contrast, score):
        return drop

    counts = np.array([_effective_count(contrast, side, score) for side in sides])
    errors = np.array([home.standard_error, away.standard_error])
    gap, error = size.value, size.standard_error
    if score.name == "r2":
        # The unexplained share is a ratio of squares, and so nearer normal in logs.
        unexplained = np.array([1 - home.value, 1 - away.value]).clip(1e-12)
        errors = errors / unexplained
        gap, error = float(np.log(unexplained[1] / unexplained[0])), math.hypot(*errors)
    # A small side that was lucky also looks steady. So the test takes the larger of the observed
    # variance and the one that both sides would have if they were alike.
    if_alike = ((errors * counts) ** 2).sum() / counts.sum() / counts
    # Satterthwaite's degrees of freedom, for sides that are alike.
    freedom = (1 / counts).sum() ** 2 / (1 / counts**2 / (counts - 1)).sum()
    evidence = Estimate.normal(gap, max(error, math.sqrt(if_alike.sum())), size.n, freedom + 1)
    return replace(
        drop,
        size=replace(size, p_value=evidence.tested("above").p_value),
        evidence=evidence,
        away_error=max(errors[1], math.sqrt(if_alike[1])),
    )


def with_limits(drop: Drop, contrast: Contrast) -> Drop:
    """For a recall of probabilities: with how much of the drop the model is to blame for."""
    mending = [gain.tested("above") for gain in gains_from_mending(contrast, drop.score)]
    equal_calls = gain_from_equal_calls(contrast, drop.score).tested("above")
    return replace(drop, mending=tuple(mending), equal_calls=equal_calls)


def with_doubled_error(drop: Drop, contrast: Contrast) -> Drop:
    """For R²: with the rise in squared error, if that and the unexplained share have both doubled.

    Near 1, R² has no room to show it. The error alone also doubles with a wider spread of outcomes,
    and the share alone with a narrower one.
    """
    if not drop.size.value > 1 - drop.home.value:
        return drop
    error = measure_drop(contrast, Score("mse"))
    return replace(drop, error=error) if error.size.value > error.home.value else drop


def mean_drop(drops: Sequence[Drop]) -> Drop:
    """Of one score over groups of environments, weighted by their rows.

    A row is away for one group and at home for another. Pairing those would leave little but the
    luck of training, which no interval allows for, so the groups count as independent.
    """
    rows = [drop.size.n for drop in drops]
    home, away, size, evidence = (
        Estimate.average([getattr(drop, name) for drop in drops], rows)
        for name in ("home", "away", "size", "evidence")
    )
    environments = tuple(sorted(code for drop in drops for code in drop.environments))
    size = replace(size, p_value=evidence.tested("above").p_value)
    mean = Drop(environments, drops[0].score, home, away, size, evidence)
    if any(drop.capped for drop in drops):
        capped = [drop.capped or replace(drop, thinned=None) for drop in drops]
        mean = replace(mean, capped=mean_drop(capped))
    if any(drop.thinned for drop in drops):
        mean = replace(mean, thinned=mean_drop([drop.thinned or drop for drop in drops]))
    return mean


def _enough_rows(contrast: Contrast, score: Score) -> bool:
    sides = contrast.home, contrast.away
    if any(len(side.y) < FEWEST_UNITS or side.units < FEWEST_LARGE_UNITS for side in sides):
        return False
    if score.position is not None:
        return bool(contrast.common_classes[score.position])
    return score.name != "auc" or contrast.common_classes.sum() > 1


def _effective_count(contrast: Contrast, side: Side, score: Score) -> float:
    """The number of units to which the score's precision is about proportional."""
    if score.position is not None:
        return float(side.class_units[score.position])
    if score.name == "auc":
        counts = side.class_units[contrast.common_classes]
        return min(side.units, float(len(counts) / (1 / counts).sum()))
    return side.units
