"""Puts what was found of one model over time into its one finding."""

import math
from dataclasses import dataclass

import numpy as np

from auditor.api import Dataset, Finding, Outcome, Predictions, format_names
from auditor.api.formats import capitalised, uncapitalised
from auditor.api.predicted_rows import training_doubt
from auditor.api.stats import count_distinct
from auditor_plugins.checks.trend import clauses
from auditor_plugins.checks.trend.change_point import LASTING
from auditor_plugins.checks.trend.drifts import Drift
from auditor_plugins.checks.trend.extent import Extent
from auditor_plugins.checks.trend.histories import History
from auditor_plugins.checks.trend.period_scores import Stretch, ranking_words
from auditor_plugins.checks.trend.periods import Periods, moment

_ASK = "Ask what changed {}, in the cases, their measurement or how the outcome is recorded."
_RETRAIN = "Recalibrating cannot restore a ranking, so train on the rows since then."
_RECALIBRATE = "Recalibrate {}on the latest rows, and go on checking it as new ones come."
_MOST_NAMED = 3


@dataclass(frozen=True)
class DriftFinding:
    extent: Extent
    periods: Periods
    predictions: Predictions
    data: Dataset

    @property
    def history(self) -> History:
        return self.extent.history

    @property
    def overall(self) -> list[Drift]:
        return self.extent.at(None)

    def finding(self) -> Finding:
        if lead := self.extent.lead:
            return self._concern(lead)
        if suspects := [drift for drift in self.extent.drifts if drift.is_suspect]:
            return self._suspect(max(suspects, key=lambda each: each.weight))
        if not self.overall or any(math.isnan(drift.most_harm) for drift in self.overall):
            brief = "Too few rows or outcomes lie at different times to tell whether it drifts."
            return self._say("inconclusive", brief)
        if unsettled := [drift for drift in self.overall if drift.outcome != "clear"]:
            return self._inconclusive(unsettled)
        if doubt := training_doubt(self.data, self.predictions):
            brief = f"No drift shows, but {doubt[0]}, and a model fits the times that it has seen."
            return self._say("inconclusive", brief, advice=doubt[1])
        return self._clear()

    def _clear(self) -> Finding:
        limits = dict.fromkeys(clauses.amount(drift, drift.least) for drift in self.overall)
        kinds = {drift.signal.kind for drift in self.overall}
        covered = [f"fall in its {ranking_words(self.history)}"] if "ranking" in kinds else []
        if kinds - {"ranking"}:
            mean = self.history.scale == "mean"
            covered.append("change in its calibration" if mean else "change in what it means")
        return self._say(
            "clear",
            f"{capitalised(self._span)} there is no lasting {', and no '.join(covered)}, that is "
            f"large enough to matter{self._sites_covered()}.",
            f"The limits are {'; '.join(limits)}. This covers changes with at least "
            f"{LASTING:.0%} of the rows on each side, and says nothing of later times.",
        )

    def _sites_covered(self) -> str:
        """The end of a Clear: the sites together can rule out what one alone cannot."""
        count, steady = count_distinct(self.history.rows.environment), self.extent.steady_sites
        if count == 1:
            return ""
        if len(steady) == count:
            return f", in any of the {count} environments"
        together = f", over the {count} environments together"
        if not steady:
            return f"{together}; a drift within one is not ruled out"
        names = format_names(steady, _MOST_NAMED)
        return f"{together} or at {names}; a drift within another is not ruled out"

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
        what, more = clauses.figures(lead), [f"That is {clauses.size_in_full(lead)}."]
        own = self.extent.at(lead.site)
        moved = any(each.is_suspect and each.signal.kind == "level" for each in own)
        if lead.signal.kind == "slope" and moved:
            # Outcomes that grow in proportion show best in the slope, and read best as means.
            what, more = clauses.levels(lead), [f"{capitalised(what)}.", *more]
        brief = capitalised(f"{kept}it drifts {clauses.where(lead)}{clauses.when(lead)}: {what}.")
        low, high = (moment(each, self.history) for each in lead.plausible_start)
        if lead.plausible_start[0] <= lead.history.time[0]:
            more.append(f"It may have been under way from the first rows, and had begun by {high}.")
        elif low != high:
            more.append(f"It may have begun at any time from {low} to {high}.")
        others = [each for each in self.extent.concerns_at(lead.site) if each is not lead]
        more += [f"Also, {clauses.when(each)}, {clauses.figures(each)}." for each in others[:2]]
        more += self._other_sites(lead)
        if self.history.environments_are_periods:
            more.append("The environments follow one another, so this is also how they differ.")
        if self.history.is_supplied and self.data.roles.trained_on in (None, "all"):
            more.append("If it was trained on the earlier rows, part of this is overfitting.")
        sites = tuple(self.extent.site_concerns) if lead.site else ()
        found = self._say(
            "concern", brief, *more, self._retraining(lead), advice=self._advice(sites)
        )
        period = self.periods.names[int(self.periods.codes(np.array(lead.start)))]
        if len(sites) > 1:
            brief += f" It also drifts at {format_names(sites[1:], _MOST_NAMED)}."
        about = {"brief": brief, "period": period, "environment": lead.site, "places": sites}
        return found.model_copy(update=about)

    def _advice(self, sites: tuple[str, ...]) -> str:
        ask = _ASK.format(f"at {format_names(sites, _MOST_NAMED)}" if sites else "then")
        concerns = [each for site in sites or [None] for each in self.extent.concerns_at(site)]
        if any(each.signal.kind == "ranking" for each in concerns):
            return f"{ask} {_RETRAIN}"
        return f"{ask} {_RECALIBRATE.format('there ' if sites else '')}"

    def _other_sites(self, lead: Drift) -> list[str]:
        """What the sites that a concern does not quote show."""
        extent = self.extent
        shown = [each for each in extent.site_concerns.values() if each is not lead]
        said = [
            f"{capitalised(clauses.where(each))}it drifts {clauses.when(each)}: "
            f"{clauses.figures(each)}."
            for each in shown[:_MOST_NAMED]
        ]
        if not lead.site:
            together = "That is over the environments together, and need not hold in each."
            return [together, *said] if self.history.places.any() else []
        if extent.site_suspects:
            names = format_names(extent.site_suspects, _MOST_NAMED)
            return [*said, f"It may also have changed at {names}."]
        if len(extent.site_concerns) > self.history.places.max():
            return said
        steady = extent.elsewhere and all(each.outcome == "clear" for each in extent.elsewhere)
        rest = "no drift that matters shows" if steady else "a drift is not ruled out"
        return [*said, f"In the other rows, taken together, {rest}."]

    def _suspect(self, drift: Drift) -> Finding:
        change = f"{clauses.where(drift)}{clauses.when(drift)}: {clauses.figures(drift)}."
        if drift.is_real:
            more = "So its calibration is not steady, and may go on moving."
            found = self._say("inconclusive", f"It changes for the better {change}", more)
        else:
            size = clauses.size_in_full(drift)
            more = f"That is {size}, which among this audit's tests could be chance."
            found = self._say("inconclusive", f"It may drift {change}", more)
        return found.model_copy(update={"environment": drift.site})

    def _inconclusive(self, unsettled: list[Drift]) -> Finding:
        if drift := next((each for each in unsettled if each.wanders), None):
            brief = (
                "No lasting drift was shown, but it has better and worse spells, which differ from "
                f"the usual by about {clauses.amount(drift, drift.change.wander)}."
            )
            return self._say("inconclusive", brief)
        drift = max(unsettled, key=lambda d: (d.signal.kind != "slope", d.most_harm / d.least))
        brief = (
            f"{capitalised(self._span)} a drift is neither shown nor ruled out: it could be as "
            f"much as {clauses.amount(drift, drift.most_harm)}."
        )
        return self._say("inconclusive", brief)

    def _scope(self) -> list[str]:
        history, said = self.history, []
        if not (self.overall and len(history)):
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
        if not self.overall[0].measures_wander:
            said.append("With so few times, a passing change cannot be told from a lasting one.")
        return said

    @property
    def _span(self) -> str:
        first, last = self.periods.names[0], self.periods.names[-1]
        return f"from {first.partition(' to ')[0]} to {last.rpartition(' to ')[2]}"

    def _retraining(self, lead: Drift) -> str:
        """How the method did on the latest rows once it had learned from some since the start."""
        last = max(self.predictions.by_window())
        again = History.retrained(self.data, self.predictions, last).at(lead.site)
        if not last or not len(again) or again.time[0] <= lead.start:
            return ""
        since = np.flatnonzero(lead.history.time >= again.time[0])
        new = Stretch.of(again, slice(None), lead.signal.position)
        old = Stretch.of(lead.history, since, lead.signal.position)
        if lead.signal.kind == "level":
            unchanged = clauses.mean_figure(old.predicted.value, lead)
            figures = f"{clauses.level(new, lead)}, against {unchanged}"
        else:
            ranks = lead.signal.kind == "ranking"
            own, other = ((each.ranking if ranks else each.slope).value for each in (new, old))
            name = ranking_words(again) if ranks else "calibration slope"
            figures = f"its {name} is {own:.2f}, against {other:.2f}"
        when = moment(again.time[0], self.history)
        rest = f"on the rest {clauses.where(lead)}"
        return f"Trained anew on all rows before {when}, {rest}{figures} if not."
