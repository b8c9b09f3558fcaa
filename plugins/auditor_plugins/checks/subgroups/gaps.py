"""Each group's scores, and how far they fall short of the other rows'."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from auditor.api import Estimate, Floats, Mask, PredictedRows, Scale
from auditor.api.stats import (
    FEWEST_UNITS,
    Glm,
    design_effect,
    effective_units,
    effective_units_by,
    inverse_link,
    link_slope,
    sample_units,
    weights_at,
)
from auditor.api.thresholds import Threshold
from auditor_plugins.checks.subgroups.groups import Group
from auditor_plugins.checks.subgroups.risks import Risks, can_be_calibrated, ranking

Kind = Literal["ranking", "misses", "false_alarms", "errors", "level", "slope", "spread"]
RATE_NAMES: dict[Kind, str] = {
    "misses": "false_negative_rate",
    "false_alarms": "false_positive_rate",
    "errors": "error_rate",
}
_FEWEST_OF_A_CLASS = 10
_MOST_FITTED = 20_000


@dataclass(frozen=True)
class Limits:
    """The largest gaps that do not matter."""

    score: float
    """In AUC, rank correlation or an error rate."""
    margin: float
    """In log-odds or the target's unit, at the same prediction."""
    log_ratio: float
    """Of the sizes of a numeric prediction's errors."""


@dataclass(frozen=True, eq=False)
class Gap:
    """One way in which a group may be served worse than the other rows."""

    group: Group
    kind: Kind
    harm: Estimate
    """In multiples of the limit, with a test that it is 0. Without an interval if rows are few."""
    own: float = math.nan
    other: float = math.nan
    """The figures that the reader is given, for the group and for the other rows."""
    threshold: float | None = None
    is_mirror: bool = False
    """Whether its level or slope differs from the other rows' because theirs is off."""

    @property
    def least_harm(self) -> float:
        """For putting gaps in order. A false alarm counts half as much as a missed case."""
        return self.harm.low / (2 if self.kind == "false_alarms" else 1)


@dataclass(frozen=True)
class Scores:
    """By measure's name and threshold."""

    group: Group
    values: dict[tuple[str, float | None], Estimate] = field(default_factory=dict)


@dataclass(frozen=True)
class Comparison:
    """Compares one model's groups."""

    scored: PredictedRows
    scale: Scale
    thresholds: tuple[Threshold, ...]
    limits: Limits
    risks: Risks | None
    margin: Floats | None

    @classmethod
    def of(
        cls,
        scored: PredictedRows,
        scale: Scale,
        thresholds: tuple[Threshold, ...],
        limits: Limits,
    ) -> Self:
        if not can_be_calibrated(scale, scored.rows):
            return cls(scored, scale, thresholds, limits, None, None)
        risks = Risks.of(scored)
        return cls(scored, scale, thresholds, limits, risks, risks.recalibrated())

    def measure(self, groups: list[Group], calibration: bool) -> tuple[list[Scores], list[Gap]]:
        """`groups` are those of one column, or of one pair."""
        scores, gaps = [Scores(group) for group in groups], []
        if self.scale != "label" or not self.scored.rows.classes:
            gaps += self._ranking_gaps(scores)
        for each in scores:
            gaps += self._rate_gaps(each)
            if self.risks is not None and self.margin is not None:
                own = self._calibration_gaps(each, self.risks, self.margin)
                gaps += own if calibration else []
        return scores, gaps if len(groups) > 1 else []

    def _ranking_gaps(self, scores: list[Scores]) -> list[Gap]:
        """Against the mean within the other groups. Pooled, they would gain from differing."""
        rows = self.scored.rows
        found = {each.group: ranking(self.scored, each.group.inside, self.scale) for each in scores}
        sizes = {group: self._rarer_class(group.inside) for group in found}
        usable = [
            g
            for g, own in found.items()
            if sizes[g] >= _FEWEST_OF_A_CLASS and not own.undefined_because
        ]
        gaps = []
        for each in scores:
            own, others = found[each.group], [group for group in usable if group is not each.group]
            each.values[rows.task.ranking, None] = own
            if each.group not in usable or not others:
                gaps.append(Gap(each.group, "ranking", Estimate(math.nan)))
                continue
            rest = Estimate.average([found[g] for g in others], [sizes[g] for g in others])
            harm = self._relative((rest - own).tested("above"), self.limits.score)
            gaps.append(Gap(each.group, "ranking", harm, own.value, rest.value))
        return gaps

    def _rarer_class(self, inside: Mask) -> int:
        """The units that are not of the commonest class, or half of all for a number."""
        rows = self.scored.rows
        if not rows.classes:
            return int(effective_units(rows.unit[inside], weights_at(rows.weight, inside)) // 2)
        sizes = effective_units_by(
            np.arange(len(rows))[inside], rows.y[inside], weights_at(rows.weight, inside)
        )
        rarer = inside & (rows.y != sizes.argmax())
        return int(effective_units(rows.unit[rarer], weights_at(rows.weight, rarer)))

    def _rate_gaps(self, scores: Scores) -> list[Gap]:
        rows, everyone = self.scored.rows, np.ones(len(self.scored.rows), dtype=bool)
        rates: list[tuple[Kind, float | None, Mask, Mask]] = []
        # A label is the same call at any threshold.
        for each in self.thresholds[: 1 if self.scale == "label" else None]:
            threshold = None if self.scale == "label" else each.value
            called = self.scored.prediction > each.cut
            rates.append(("misses", threshold, ~called, rows.y == 1))
            rates.append(("false_alarms", threshold, called, rows.y == 0))
        if len(rows.classes) > 2 and self.scale != "score":
            wrong = rows.task.errors(rows.y, self.scored.prediction) > 0
            rates.append(("errors", None, wrong, everyone))

        def share(wrong: Mask, among: Mask) -> Estimate:
            weights = weights_at(rows.weight, among)
            return Estimate.share(wrong[among], rows.unit[among], weights).unpaired()

        gaps, inside = [], scores.group.inside
        for kind, threshold, wrong, among in rates:
            own, other = share(wrong, among & inside), share(wrong, among & ~inside)
            scores.values[RATE_NAMES[kind], threshold] = own
            harm = Estimate(math.nan)
            if (
                not (own.undefined_because or other.undefined_because)
                and min(own.units, other.units) >= _FEWEST_OF_A_CLASS
            ):
                # A side that is always right shows no spread, so the pooled rate's is the least.
                sizes = [
                    side.sum() / design_effect(weights_at(rows.weight, side))
                    for side in (among & inside, among & ~inside)
                ]
                pooled = np.average([own.value, other.value], weights=sizes)
                least = math.sqrt(pooled * (1 - pooled) * (1 / sizes[0] + 1 / sizes[1]))
                harm = self._relative(
                    (own - other).tested("above", least_error=least), self.limits.score
                )
            gaps.append(Gap(scores.group, kind, harm, own.value, other.value, threshold))
        return gaps

    def _calibration_gaps(self, scores: Scores, every: Risks, margin: Floats) -> list[Gap]:
        """From a regression on a curve of the prediction, the group, and a slope of its own."""
        group, rows = scores.group, self.scored.rows
        observed = every.mean(every.y, group.inside)
        if not rows.classes:
            scores.values["mean_absolute_error", None] = every.mean(
                np.abs(every.y - every.stated), group.inside
            )
        if self.scale == "mean" and rows.task != "multiclass":
            scores.values["bias", None] = every.mean(every.stated - every.y, group.inside)
        kept = sample_units(every.unit, _MOST_FITTED, 0, group.inside.astype(int))
        risks, inside, margin = every.take(kept), group.inside[kept], margin[kept]
        units = min(risks.units(inside), risks.units(~inside))
        own = np.column_stack([inside, risks.tilt(inside, margin)])
        information = risks.weights * link_slope(inverse_link(margin, risks.link), risks.link)
        # What the curve cannot stand in for. Nothing is left if the prediction tells the group.
        apart = [c - Glm.fit(risks.curve, c, "identity", None, information).margin for c in own.T]
        if_unrelated = information[inside].sum() * np.average(~inside, weights=risks.weights)
        if units < FEWEST_UNITS or information @ apart[0] ** 2 < 0.02 * if_unrelated:
            return [Gap(group, "level", Estimate(math.nan))]
        fit = risks.correction(np.column_stack([own, risks.curve]), margin, inside)
        level, slope = (fit.coefficient(column, risks.unit).unpaired() for column in (0, 1))
        elsewhere = inverse_link(fit.margin - own @ fit.coefficients[:2], risks.link)
        size = level * math.copysign(1 / self.limits.margin, level.value)
        harm = replace(size, p_value=risks.p_value(apart[0], margin, "either"))
        # A plain score has no right level. The group whose cases it ranks too low is let down.
        is_mirror = level.value < 0
        if self.scale == "mean":
            here, there = (
                abs(risks.mean(risks.y - risks.stated, s).value) for s in (inside, ~inside)
            )
            is_mirror = here < there
        expected = risks.mean(elsewhere, inside).value
        gaps = [Gap(group, "level", harm, observed.value, expected, is_mirror=is_mirror)]
        if own[:, 1].any():
            gaps.append(self._slope_gap(group, risks, inside, margin, slope, apart[1]))
        if not rows.classes:
            gaps.append(self._spread_gap(group, risks, inside, fit.margin))
        return gaps

    def _slope_gap(
        self,
        group: Group,
        risks: Risks,
        inside: Mask,
        margin: Floats,
        slope: Estimate,
        apart: Floats,
    ) -> Gap:
        """A plain score has no right slope, and lets down the group in which it is the flatter."""
        sign, is_mirror = -1.0, False
        if self.scale == "mean":
            here, there = (
                abs(risks.mean((risks.y - risks.stated) * risks.tilt(s, margin), s).value)
                for s in (inside, ~inside)
            )
            sign, is_mirror = math.copysign(1, slope.value), here < there
        p_value = risks.p_value(apart, margin, "either" if self.scale == "mean" else "below")
        harm = replace(slope * sign / self.limits.margin, p_value=p_value)
        return Gap(group, "slope", harm, slope.value, 0.0, is_mirror=is_mirror)

    def _spread_gap(self, group: Group, risks: Risks, inside: Mask, fitted: Floats) -> Gap:
        """Errors may grow with the prediction, as a count's do, so like is compared with like."""
        errors = np.abs(risks.y - fitted)
        usual = Glm.fit(risks.curve, errors, "identity", weights=risks.weights).margin
        if (
            not (typical := np.average(errors, weights=risks.weights))
            > 1e-9 * np.abs(risks.y).max()
        ):
            return Gap(group, "spread", Estimate(0.0, 0.0, 0.0))
        relative = errors / usual.clip(typical / 10)
        ratio = risks.mean(relative, inside) / risks.mean(relative, ~inside)
        if not ratio.value > 0:
            return Gap(group, "spread", Estimate(math.nan))
        error = ratio.standard_error / ratio.value
        logs = Estimate.normal(math.log(ratio.value), error, ratio.n, ratio.units).tested("above")
        return Gap(group, "spread", self._relative(logs, self.limits.log_ratio), ratio.value, 1.0)

    @staticmethod
    def _relative(gap: Estimate, limit: float) -> Estimate:
        return replace(gap / limit, p_value=gap.p_value)
