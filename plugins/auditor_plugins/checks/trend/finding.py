"""Puts what was found of one model over time into its one finding."""

import math
from dataclasses import dataclass

import numpy as np

from auditor.api import (
    Dataset,
    Finding,
    Outcome,
    Predictions,
    format_in_full,
    format_number,
)
from auditor.api.formats import capitalised, uncapitalised
from auditor.api.predicted_rows import training_doubt
from auditor_plugins.checks.trend.change_point import LASTING
from auditor_plugins.checks.trend.drifts import Drift
from auditor_plugins.checks.trend.histories import History
from auditor_plugins.checks.trend.period_scores import Stretch, ranking_words
from auditor_plugins.checks.trend.periods import Periods, moment

_ASK = "Ask what changed then, in the cases, their measurement or how the outcome is recorded."
_RETRAIN = f"{_ASK} Recalibrating cannot restore a ranking, so train on the rows since then."
_RECALIBRATE = f"{_ASK} Recalibrate on the latest rows, and go on checking it as new ones come."


def leading_drift(drifts: list[Drift]) -> Drift | None:
    """The largest of the concerns, if there is one."""
    concerns = [drift for drift in drifts if drift.outcome == "concern"]
    return max(concerns, key=lambda drift: drift.weight, default=None)


@dataclass(frozen=True)
class DriftFinding:
    history: History
    drifts: list[Drift]
    periods: Periods
    predictions: Predictions
    data: Dataset

    def finding(self) -> Finding:
        if lead := leading_drift(self.drifts):
            return self._concern(lead)
        if not self.drifts or any(math.isnan(drift.most_harm) for drift in self.drifts):
            brief = "Too few rows or outcomes lie at different times to tell whether it drifts."
            return self._say("inconclusive", brief)
        if unsettled := [drift for drift in self.drifts if drift.outcome != "clear"]:
            return self._inconclusive(unsettled)
        if doubt := training_doubt(self.data, self.predictions):
            brief = f"No drift shows, but {doubt[0]}, and a model fits the times that it has seen."
            return self._say("inconclusive", brief, advice=doubt[1])
        limits = dict.fromkeys(self._amount(drift, drift.least) for drift in self.drifts)
        kinds = {drift.signal.kind for drift in self.drifts}
        covered = [f"fall in its {ranking_words(self.history)}"] if "ranking" in kinds else []
        if kinds - {"ranking"}:
            mean = self.history.scale == "mean"
            covered.append("change in its calibration" if mean else "change in what it means")
        return self._say(
            "clear",
            f"{capitalised(self._span)} there is no lasting {', and no '.join(covered)}, that is "
            "large enough to matter.",
            f"The limits are {'; '.join(limits)}. This covers changes with at least "
            f"{LASTING:.0%} of the rows on each side, and says nothing of later times.",
        )

    def _say(self, outcome: Outcome, brief: str, *more: str, advice: str | None = None) -> Finding:
        opening = f'For the model "{self.history.method}": {uncapitalised(brief)}'
        return Finding(
            code="drift",
            outcome=outcome,
            method=self.history.method,
            message=" ".join(filter(None, [opening, *more, *self._scope()])),
            brief=brief,
            advice=advice,
        )

    def _concern(self, lead: Drift) -> Finding:
        first = moment(self.history.time[0], self.history)
        kept = "" if self.history.is_supplied else f"trained only on the rows before {first}, "
        what, more = self._what(lead), [f"That is {self._size(lead)}."]
        moved = any(each.is_suspect and each.signal.kind == "level" for each in self.drifts)
        if lead.signal.kind == "slope" and moved:
            # Outcomes that grow in proportion show best in the slope, and read best as means.
            what, more = self._levels(lead), [f"{capitalised(what)}.", *more]
        brief = capitalised(f"{kept}it drifts {self._when(lead)}: {what}.")
        low, high = (moment(each, self.history) for each in lead.plausible_start)
        if lead.plausible_start[0] <= self.history.time[0]:
            more.append(f"It may have been under way from the first rows, and had begun by {high}.")
        elif low != high:
            more.append(f"It may have begun at any time from {low} to {high}.")
        others = [each for each in self.drifts if each.outcome == "concern" and each is not lead]
        more += [f"Also, {self._when(each)}, {self._what(each)}." for each in others[:2]]
        if self.history.environments_are_periods:
            more.append("The environments follow one another, so this is also how they differ.")
        if self.history.is_supplied and self.data.roles.trained_on in (None, "all"):
            more.append("If it was trained on the earlier rows, part of this is overfitting.")
        ranks = any(each.signal.kind == "ranking" for each in (lead, *others))
        advice = _RETRAIN if ranks else _RECALIBRATE
        found = self._say("concern", brief, *more, self._retraining(lead), advice=advice)
        period = self.periods.names[int(self.periods.codes(np.array(lead.start)))]
        return found.model_copy(update={"period": period})

    def _inconclusive(self, unsettled: list[Drift]) -> Finding:
        suspects = [drift for drift in unsettled if drift.is_suspect]
        if drift := max(suspects, key=lambda each: each.weight, default=None):
            change = f"{self._when(drift)}: {self._what(drift)}."
            if drift.is_real:
                more = "So its calibration is not steady, and may go on moving."
                return self._say("inconclusive", f"It changes for the better {change}", more)
            more = f"That is {self._size(drift)}, which among this audit's tests could be chance."
            return self._say("inconclusive", f"It may drift {change}", more)
        if drift := next((each for each in unsettled if each.wanders), None):
            brief = (
                "No lasting drift was shown, but it has better and worse spells, which differ from "
                f"the usual by about {self._amount(drift, drift.change.wander)}."
            )
            return self._say("inconclusive", brief)
        drift = max(unsettled, key=lambda d: (d.signal.kind != "slope", d.most_harm / d.least))
        brief = (
            f"{capitalised(self._span)} a drift is neither shown nor ruled out: it could be as "
            f"much as {self._amount(drift, drift.most_harm)}."
        )
        return self._say("inconclusive", brief)

    def _scope(self) -> list[str]:
        history, said = self.history, []
        if not (self.drifts and len(history)):
            return []
        if not history.is_supplied:
            said.append(
                f"This follows the model that learned from the rows before "
                f"{moment(history.time[0], history)}, and cannot see a drift among those."
            )
        elif len(history) < sum(len(fit.split.test) for fit in self.predictions.fits):
            said.append("This covers only the held-out rows, since it was trained on the others.")
        if history.places.any():
            said.append("Times were compared within each environment.")
        if not self.drifts[0].measures_wander:
            said.append("With so few times, a passing change cannot be told from a lasting one.")
        return said

    @property
    def _span(self) -> str:
        first, last = self.periods.names[0], self.periods.names[-1]
        return f"from {first.partition(' to ')[0]} to {last.rpartition(' to ')[2]}"

    def _when(self, drift: Drift) -> str:
        if not drift.change.start:
            return "steadily from the start"
        about = "about " if np.ptp(drift.plausible_start) else ""
        column = "" if self.history.rows.time_is_date else f"{self.data.roles.time} "
        how = "gradually " if drift.change.is_gradual else ""
        return f"{how}from {about}{column}{moment(drift.start, self.history)}"

    def _what(self, drift: Drift) -> str:
        """The figures before and after, as a clause."""
        history, kind, size = self.history, drift.signal.kind, drift.change.size.value
        was, now = self._sides(drift)
        if kind != "level":
            first, last = ((e.ranking if kind == "ranking" else e.slope).value for e in (was, now))
            # A changing mix of environments can hide the change within them, or reverse it.
            last = last if abs((last - first) / size - 1) < 0.25 else first + size
            name = ranking_words(history) if kind == "ranking" else "calibration slope"
            if math.isnan(last):
                return f"its {name} changes by {size:+.2f}"
            return f"its {name} {'falls' if size < 0 else 'rises'} from {first:.2f} to {last:.2f}"
        moved = now.mean_error.value - was.mean_error.value
        if history.scale == "mean" and moved * size > 0:
            return self._levels(drift)
        if not history.rows.classes:
            return f"the same prediction goes with an outcome that is {self._size(drift)}"
        return (
            f"the same prediction goes with {math.exp(size):.2g} times the earlier odds of "
            f"{self._outcome(drift)}"
        )

    def _sides(self, drift: Drift) -> tuple[Stretch, Stretch]:
        before = Stretch.of(self.history, drift.before, drift.signal.position)
        return before, Stretch.of(self.history, drift.after, drift.signal.position)

    def _levels(self, drift: Drift) -> str:
        was, now = self._sides(drift)
        predicted, observed = (self._figure(each.value) for each in (was.predicted, was.observed))
        return f"{self._level(now, drift)}, against {predicted} and {observed} before"

    def _level(self, stretch: Stretch, drift: Drift) -> str:
        predicted, observed = (self._figure(e.value) for e in (stretch.predicted, stretch.observed))
        if drift.signal.position is not None:
            return f"it predicts {predicted} of {self._outcome(drift)} where {observed} is seen"
        return f"it predicts {predicted} on average where {observed} is seen"

    def _size(self, drift: Drift) -> str:
        size = drift.change.size
        if drift.signal.kind == "level" and self.history.rows.classes:
            value, low, high = (
                f"{math.exp(each):.2f}" for each in (size.value, size.low, size.high)
            )
            return f"{value} times the odds at the same prediction (95% interval {low} to {high})"
        if drift.signal.kind == "level":
            size = size * self.history.deviation
            return f"a shift in the outcome, at the same prediction, of {format_in_full(size)}"
        way = "fall" if size.value < 0 else "rise"
        return f"a {way} of {format_in_full(size * math.copysign(1, size.value))}"

    def _amount(self, drift: Drift, size: float) -> str:
        """A size with no direction, and what it is of."""
        if drift.signal.kind == "ranking":
            return f"{size:.2g} in {ranking_words(self.history)}"
        if drift.signal.kind == "slope":
            return f"{size:.2g} in the calibration slope"
        if self.history.rows.classes:
            return f"a factor of {math.exp(min(size, 10)):.3g} in the odds of an outcome"
        return f"{format_number(size * self.history.deviation)} in the mean error"

    def _retraining(self, lead: Drift) -> str:
        """How the method did on the latest rows once it had learned from some since the start."""
        last = max(self.predictions.by_window())
        again = History.retrained(self.data, self.predictions, last)
        if not last or not len(again) or again.time[0] <= lead.start:
            return ""
        since = np.flatnonzero(self.history.time >= again.time[0])
        new = Stretch.of(again, slice(None), lead.signal.position)
        old = Stretch.of(self.history, since, lead.signal.position)
        if lead.signal.kind == "level":
            figures = f"{self._level(new, lead)}, against {self._figure(old.predicted.value)}"
        else:
            ranks = lead.signal.kind == "ranking"
            own, other = ((each.ranking if ranks else each.slope).value for each in (new, old))
            name = ranking_words(again) if ranks else "calibration slope"
            figures = f"its {name} is {own:.2f}, against {other:.2f}"
        when = moment(again.time[0], self.history)
        return f"Trained anew on all rows before {when}, on the rest {figures} if not."

    def _outcome(self, drift: Drift) -> str:
        position = drift.signal.position
        return "the outcome" if position is None else f'"{self.data.classes[position]}"'

    def _figure(self, value: float) -> str:
        if not self.history.rows.classes:
            return format_number(value)
        return f"{value:.0%}" if 0.095 <= value < 0.995 else f"{100 * value:.2g}%"
