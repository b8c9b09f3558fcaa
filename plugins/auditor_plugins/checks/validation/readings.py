"""Every measure of one model on one set of rows, ready to be printed, tested and pooled."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from auditor.api import Estimate, Floats, Ints, Mask, Scale, Task, Threshold
from auditor.api.requirements import site_measures
from auditor.api.stats import (
    FEWEST_UNITS,
    CalibrationLine,
    Link,
    ScoredRows,
    calibration_intercept,
    gapless,
    kish_size,
    link_slope,
    log_odds,
    outcome_weights,
    rows_by_group,
)
from auditor_plugins.checks.validation.calls import RATES, Calls, Figures
from auditor_plugins.checks.validation.kinds import Key
from auditor_plugins.checks.validation.times import Times
from auditor_plugins.shared.drops.sides import FEWEST_OF_A_CLASS
from auditor_plugins.shared.drops.sizes import FEWEST_LARGE_UNITS

_MOST_CLASSES = 6
_LEAST_INFORMATION = 1.5
"""About the events expected. With fewer, an intercept says more of the half event added to it."""


@dataclass(frozen=True)
class Reading:
    estimate: Estimate
    size: float
    """To which its precision is about proportional, whatever its luck: see `Pooled.of`."""
    working: Estimate | None
    """What is pooled and tested, after its kind's `stretch`. None if the rows are too few."""


@dataclass(frozen=True)
class Sample:
    """Scored rows. Every array has an entry for each."""

    task: Task
    scale: Scale
    y: NDArray[Any]
    prediction: Floats
    unit: Ints
    """Codes from 0 with no gaps, as are those of `subject`."""
    subject: Ints
    weights: Floats
    site: Ints
    fit: Ints
    times: Times | None = None
    """For survival. The arrays above leave out the rows that were censored before the horizon."""

    def by_site(self, skipped: Collection[int]) -> Iterator[tuple[int, Self]]:
        """The code and the rows of each site but the `skipped` ones."""
        followed = rows_by_group(self.times.site) if self.times else {}
        for code, rows in rows_by_group(self.site).items():
            if code in skipped:
                continue
            names = "y", "prediction", "unit", "subject", "weights", "site", "fit"
            parts = {name: getattr(self, name)[rows] for name in names}
            for name in ("unit", "subject"):
                parts[name] = gapless(parts[name])
            yield code, replace(self, **parts, times=self.times and self.times.take(followed[code]))

    def calls(self, cuts: Sequence[float]) -> Calls:
        return Calls(self.y, self.prediction, self.unit, self.weights, np.array(cuts))

    def net_benefit(self, calls: Calls, probabilities: Sequence[float | None]) -> Figures:
        # Rows with no true positive among them could still be followed by one.
        return calls.net_benefit(np.array(probabilities, dtype=float), unseen=1 / self.units)

    def figures(self, thresholds: Sequence[Threshold]) -> tuple[dict[str, Figures], Ints]:
        """The rates and the net benefit by their names, and the number of rows flagged."""
        calls = self.calls([at.cut for at in thresholds])
        gains = self.net_benefit(calls, [at.probability for at in thresholds])
        return calls.rates() | {"net_benefit": gains}, calls.flagged_rows

    def effective_units(self, among: Mask | None = None) -> float:
        weights = self.weights if among is None else self.weights * among
        return round(kish_size(np.bincount(self.unit, weights)), 6)

    @cached_property
    def units(self) -> float:
        """How many equal ones would give the mean outcome as precisely."""
        gain = outcome_weights(self.y, self.weights).sum() / kish_size(self.weights)
        return round(self.effective_units() * float(gain), 6)

    @cached_property
    def class_units(self) -> Floats:
        return np.array(
            [self.effective_units(self.y == at) for at in range(len(self.task.classes))]
        )

    @cached_property
    def scarce(self) -> float:
        """The units of the rarer of the two commonest classes. For a number, a quarter of all."""
        if self.task.classes:
            return float(np.sort(self.class_units)[-2])
        return self.units / 4

    @property
    def has_some(self) -> bool:
        """Whether the outcomes are enough for a score to be printed and pooled."""
        if self.task.classes:
            return round(self.scarce) >= FEWEST_OF_A_CLASS
        return len(self.y) >= FEWEST_UNITS and self.units >= FEWEST_LARGE_UNITS

    @property
    def is_near_normal(self) -> bool:
        """Whether they are enough for a test that takes an estimate to be normal."""
        return self.has_some and (not self.task.classes or self.scarce >= 2 * FEWEST_OF_A_CLASS)

    def mean(self, values: Floats) -> float:
        return float(self.weights @ values / self.weights.sum())

    @cached_property
    def mean_outcome(self) -> float:
        return self.mean(self.y)

    @property
    def link(self) -> Link:
        return "logit" if self.task.classes else "identity"

    @cached_property
    def margin(self) -> Floats:
        return log_odds(self.prediction) if self.task.classes else self.prediction

    @cached_property
    def line(self) -> CalibrationLine:
        """Within each site and fit: a fold's outcomes are high when its training rows' were low."""
        cells = gapless(self.site * (self.fit.max() + 1) + self.fit)
        y = self.y.astype(float)
        return CalibrationLine.of(y, self.margin, self.unit, self.link, self.weights, cells)


def keys_for(sample: Sample, thresholds: tuple[Threshold, ...]) -> list[Key]:
    """What will be measured at each site, the score to quote first at the front."""
    task, keys = sample.task, []
    for name in site_measures(task, sample.scale):
        if name in RATES or name == "net_benefit":
            of_labels = sample.scale == "label" and name in RATES
            keys += [Key(name, each, of_labels=of_labels) for each in thresholds]
        elif name == "observed_expected" and len(task.classes) > 2:
            common = np.argsort(-sample.class_units, kind="stable")[:_MOST_CLASSES]
            keys += [Key(name, of_class=task.classes[at]) for at in np.sort(common)]
        elif name == "concordance":
            keys += [Key(name)] if sample.times else []
        elif name != "observed_expected" or sample.y.min() >= 0:
            keys.append(Key(name, of_means=name == "observed_expected" and not task.classes))
    return sorted(keys, key=lambda key: key.name not in ("auc", "r2", "balanced_accuracy"))


def read(sample: Sample, keys: list[Key]) -> dict[Key, Reading]:
    """Over several sites, ranks and R² leave out the differences between them."""
    scores = {}
    if names := [key.name for key in keys if not key.threshold]:
        within = sample.site if np.ptp(sample.site) else None
        scored = sample.y, sample.prediction, sample.unit, sample.weights, sample.scale
        scores = sample.task.scores(*scored, names, within)
    thresholds = list(dict.fromkeys(key.threshold for key in keys if key.threshold))
    figures, found = sample.figures(thresholds)[0] if thresholds else {}, {}
    for key in keys:
        if key.threshold:
            found[key] = _of_calls(
                key, figures[key.name].at(thresholds.index(key.threshold)), sample
            )
        elif key.name in scores:
            found[key] = _reading(key, scores[key.name], _size_of_score(key, sample), sample)
        elif key.name == "mean_absolute_error":
            errors = ScoredRows(sample.unit, sample.weights).loss(
                np.abs(sample.y - sample.prediction)
            )
            found[key] = _reading(key, errors, sample.units, sample)
        else:
            found[key] = _OTHERS[key.name](key, sample)
    return found


def _reading(
    key: Key, estimate: Estimate, size: float, sample: Sample, is_count: bool = False
) -> Reading:
    """A count of events can be judged however few they are. Anything else needs some."""
    stretch, working = key.kind.stretch, None
    enough = is_count or sample.has_some
    if enough and size > 0 and math.isfinite(estimate.value + estimate.standard_error):
        try:
            value, slope = stretch.forward(estimate.value), stretch.slope(estimate.value)
            working = Estimate(value, n=estimate.n, standard_error=estimate.standard_error * slope)
        except (ValueError, ZeroDivisionError):
            pass  # A perfect score has no place on the stretched scale.
    return Reading(estimate.unpaired(), size, working)


def _size_of_score(key: Key, sample: Sample) -> float:
    """For a share, the number of rows that would give it as precisely."""
    present = sample.class_units[sample.class_units > 0]
    if key.name == "auc":  # At one half, its variance is (1/events + 1/others) / 12.
        return float(1.5 * len(present) / (1 / present).sum())
    if key.name == "balanced_accuracy":
        return float(len(present) ** 2 / (1 / present).sum())
    return sample.units


def _of_calls(key: Key, found: Estimate, sample: Sample) -> Reading:
    if key.name in RATES:
        if not (size := round(found.units, 6)):
            return Reading(Estimate.undefined(RATES[key.name]), 0, None)
        return _reading(key, found, size, sample, is_count=True)
    assert key.threshold is not None and key.threshold.probability is not None
    # The threshold stands for the site's rate of events, and has none of its luck.
    risk = key.threshold.probability
    return _reading(key, found, sample.units * risk * (1 - risk), sample, is_count=True)


def _concordance(key: Key, sample: Sample) -> Reading:
    assert sample.times is not None
    events = float(sample.class_units[1])
    # At one half, its variance is about 1 / (12 × events). It needs nobody to outlast the horizon.
    enough = round(events) >= FEWEST_OF_A_CLASS
    return _reading(key, sample.times.concordance(), 3 * events, sample, is_count=enough)


def _observed_expected(key: Key, sample: Sample) -> Reading:
    y, prediction = sample.y.astype(float), sample.prediction
    if key.of_class is not None:
        at = sample.task.classes.index(key.of_class)
        y, prediction = (sample.y == at).astype(float), prediction[:, at]
    observed, expected = sample.mean(y), sample.mean(prediction)
    if not expected > 0:
        return Reading(Estimate.undefined("no outcome is expected", len(y)), 0, None)
    # A ratio of two means errs as the mean of y − ratio × prediction does.
    error = Estimate.mean(y - observed / expected * prediction, sample.unit, sample.weights)
    mean = error - error.value + observed
    if key.of_means:
        return _reading(key, mean / expected, sample.units, sample)
    ratio = mean.as_share(sample.units) / expected
    return _reading(key, ratio, sample.units * expected, sample, is_count=True)


def _intercept(key: Key, sample: Sample) -> Reading:
    y, units = sample.y.astype(float), sample.units
    scored = sample.margin, sample.unit, sample.link, sample.weights
    found = calibration_intercept(y, *scored)
    if not sample.task.classes:
        return _reading(key, found, units, sample)
    size = units * sample.mean(link_slope(sample.prediction, "logit"))
    if not size or (size < _LEAST_INFORMATION and not sample.has_some):
        return Reading(found.unpaired(), size, None)
    # Half an event and half a non-event remove most of its bias, and keep a site with no events.
    steady = calibration_intercept((y * units + 0.5) / (units + 1), *scored)
    error = found.standard_error if sample.scarce else math.sqrt(2)
    return Reading(found.unpaired(), size, Estimate(steady.value, n=len(y), standard_error=error))


def _slope(key: Key, sample: Sample) -> Reading:
    size = sample.units
    if sample.task.classes:
        information = sample.weights * link_slope(sample.prediction.clip(1e-9, 1 - 1e-9), "logit")
        centred = sample.margin - information @ sample.margin / information.sum()
        size *= float(information @ centred**2 / sample.weights.sum())
    return _reading(key, sample.line.slope, size, sample)


_OTHERS = {
    "concordance": _concordance,
    "observed_expected": _observed_expected,
    "calibration_intercept": _intercept,
    "calibration_slope": _slope,
}
