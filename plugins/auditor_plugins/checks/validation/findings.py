"""The findings `requirement` and `next-site`, and the section's summary."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from auditor.api import (
    Dataset,
    Finding,
    Outcome,
    Question,
    format_count,
    format_estimate,
    format_names,
)
from auditor.api.formats import capitalised, uncapitalised
from auditor.api.scorecard import by_horizon
from auditor.api.stats import FEWEST_SITES
from auditor_plugins.checks.validation import wording
from auditor_plugins.checks.validation.correlates import Correlate
from auditor_plugins.checks.validation.criteria import (
    STATUSES,
    Criteria,
    Status,
    Verdict,
    guessing_level,
)
from auditor_plugins.checks.validation.next_site import Range
from auditor_plugins.checks.validation.sites import ModelAtSites, Site
from auditor_plugins.checks.validation.trials import Trial

# How far below the typical site the range may reach while the model is still said to hold up.
_TOLERATED = {"auc": 0.05, "r2": 0.1, "rank_correlation": 0.1}
_TOLERATED_RECALL, _TOLERATED_RATIO = 0.125, 1.4
_SITES_DIFFER = 0.05
"""A p-value of Cochran's test. It can only withhold a Clear, so it is no chance of an alarm."""
_RECALIBRATE = "Recalibrate the model on outcomes from there, and check it again on other rows."
_COUNTED: dict[Status, str] = {
    "fit": "is fit for use",
    "recalibrate": "needs recalibration",
    "unfit": "is unfit",
    "unsettled": "cannot yet be judged",
}


@dataclass(frozen=True)
class Assessment:
    """All that was found about one model."""

    model: ModelAtSites
    criteria: Criteria
    verdicts: dict[Site, Verdict]
    chance: float
    """That a new site meets the criteria."""
    correlates: list[Correlate]
    data: Dataset

    @cached_property
    def at_sites(self) -> list[Verdict]:
        return [self.verdicts[site] for site in self.model.sites]

    def findings(self) -> list[Finding]:
        """The default criteria give none: `performance` and `calibration` judge the same facts."""
        found = self._requirements() if self.criteria.are_stated else []
        return [*found, self._next_site()] if len(self.data.environments) > 1 else found

    def summary(self, said: Criteria | None) -> str:
        """`said` are the criteria that the summary has spelled out already."""
        model, counts = self.model, Counter(each.status for each in self.at_sites)
        against = "your criteria" if self.criteria.are_stated else "the default criteria"
        order = [status for status in STATUSES[::-1] if counts[status]]
        order.sort(key=lambda status: status == "unsettled")
        states = [f"{_COUNTED[status]} at {counts[status]}" for status in order]
        told = f"{wording.listed(states)} of the {len(model.sites)} sites"
        if len(model.sites) == 1:
            told = f"{_COUNTED[order[0]]} {wording.place(model.sites[0])}"
            if counts["unsettled"]:
                told += f": it {wording.needs(self.at_sites[0])}"
        if self.data.follow_up:
            against += f" for the event{by_horizon(self.data)}"
        if not said or said.limits != self.criteria.limits:
            against += f" ({wording.criteria(self.criteria)})"
        sentences = [f'Against {against}, "{model.method}" {told}.']
        together = self.verdicts[model.together].failed
        if together and not any(each.failed for each in self.at_sites):
            sentences.append(f"Over the sites together it fails them in {together[0].key.words}.")
        for key in model.named("concordance"):
            if (reading := model.together.readings[key]).working:
                where = " within a site" if len(model.sites) > 1 else ""
                sentences.append(f"Its concordance{where} is {format_estimate(reading.estimate)}.")
        if self._has_range:
            sentences += [self._figures(), self._chance()]
        if self.correlates and self.correlates[0].p_value <= 0.05:
            sentences.append(wording.correlate(self.correlates[0]))
        if model.doubt:
            sentences.append(f"That may be too good, since {model.doubt[0]}.")
        return " ".join(filter(None, sentences))

    def _requirements(self) -> list[Finding]:
        model = self.model
        question: Question = "transfer" if model.sites_are_new else "performance"
        # For a supplied model, the test of all rows together is that of the rows here.
        joint = [] if question == "transfer" and model.home is model.together else [model.together]
        failing = [each for each in self.at_sites if each.failed]
        failing = failing or [self.verdicts[site] for site in joint if self.verdicts[site].failed]
        failing.sort(key=lambda each: (each.status != "unfit", each.failed[0].p_value))
        found = [self._failure(each, question) for each in failing]
        found = found or [self._no_failure(self.at_sites, model.unscored, question)]
        if question == "performance":
            return found
        home = self.verdicts[model.home]
        if home.failed:
            return [*found, self._failure(home, "performance")]
        if model.home is not model.together and self.data.held_out:
            return [*found, self._no_failure([home], [], "performance")]
        unproven = [home] if home.status != "fit" and model.home is not model.together else []
        if found[0].outcome == "clear" and not unproven:
            # Nothing is left to hold against `transfer`, whose answer has the range to quote.
            return [found[0].model_copy(update={"question": "performance"})]
        brief = "It is not shown to meet your criteria at every site."
        if failing:
            where = self._place(failing[0].site)
            brief = f"No failure of your criteria is shown here as a whole, but one is {where}."
        return [*found, self._say("inconclusive", "performance", brief)]

    def _failure(self, verdict: Verdict, question: Question) -> Finding:
        first, *others = verdict.failed
        brief = f"It fails your criteria {self._place(verdict.site)}: {wording.against(first)}."
        more = [wording.interval(first), *(f"Also, {wording.against(t)}." for t in others[:3])]
        advice = None
        if verdict.status == "recalibrate":
            more.append("On these rows, recalibrating it would mend that.")
            advice = _RECALIBRATE
        return self._say("concern", question, brief, *more, site=verdict.site.name, advice=advice)

    def _no_failure(
        self, verdicts: list[Verdict], unscored: list[str], question: Question
    ) -> Finding:
        open_ = [each for each in verdicts if each.status != "fit"]
        if self.criteria.unmeasured:
            names = format_names(self.criteria.unmeasured)
            brief = f"Your criterion on {names} cannot be measured from this model's output."
            return self._say("inconclusive", question, brief)
        if open_:
            pairs = [(each, trial) for each in open_ for trial in each.trials if not trial.is_met]
            verdict, trial = min(pairs, key=lambda pair: _doubt(pair[1]))
            place = self._place(verdict.site)
            count = f" at {len(open_)} of {len(verdicts)} sites" if len(verdicts) > 1 else ""
            brief = f"Your criteria are unproven{count}: {place} {wording.against(trial)}."
            more = [wording.interval(trial)]
            if trial.is_suspect:
                more.append("Among this audit's many tests, that could still be chance.")
            more.append(f"It {wording.needs(verdict)}.")
            advice = "Collect more outcomes where the criteria are unproven, before you rely on it."
            return self._say("inconclusive", question, brief, *more, advice=advice)
        if unscored:
            names = format_names(unscored, 3)
            brief = f"Your criteria are unproven in {names}, where it scored no row."
            return self._say("inconclusive", question, brief)
        where = (
            self._place(verdicts[0].site) if len(verdicts) == 1 else f"at all {len(verdicts)} sites"
        )
        met = f"It meets your criteria {where}"
        if doubt := self.model.doubt:
            return self._say("inconclusive", question, f"{met}, but {doubt[0]}.", advice=doubt[1])
        return self._say("clear", question, f"{met}: {wording.criteria(self.criteria)}.")

    def _place(self, site: Site) -> str:
        model = self.model
        if site is model.home and site is not model.together:
            return "on unseen rows of its training sites"
        if site.name is None and len(model.sites) > 1:
            return f"over the {len(model.sites)} sites together"
        return wording.place(site)

    def _say(
        self,
        outcome: Outcome,
        question: Question,
        brief: str,
        *more: str,
        site: str | None = None,
        advice: str | None = None,
    ) -> Finding:
        moved = [key.threshold for key in self.criteria.limits if not key.of_labels]
        assumed = any(each and not each.is_given for each in moved)
        note = "No threshold was given, so the outcome's rate was used." if assumed else ""
        return Finding(
            code="requirement",
            outcome=outcome,
            question=question,
            method=self.model.method,
            environment=site,
            brief=brief,
            message=self._message(brief, *more, note),
            advice=advice,
        )

    def _message(self, brief: str, *more: str) -> str:
        opening = f'For "{self.model.method}": {uncapitalised(brief)}'
        return " ".join(filter(None, [opening, *more]))

    def _next_site(self) -> Finding:
        model, outcome = self.model, "inconclusive"
        figures = self._figures() if self._has_range else None
        if figures is None:
            outcome = "not_applicable"
            brief = (
                f"A range for the next site takes its {model.keys[0].words} at {FEWEST_SITES} "
                f"sites that are new to it, and these data give that for {self._count or 'none'}."
            )
        elif short := self._falling_short():
            brief = f"A new site may not meet your criteria: {wording.could_be(short)}."
        elif wide := next((each for each in self._watched if not self._holds_up(each)), None):
            opening = "These sites leave much open about a new one"
            if wide.key == model.keys[0] and wide.next.low <= self._guessing:
                opening = "At a new site it may do no better than guessing"
            elif wide.pooled.p_value < _SITES_DIFFER:
                opening = "These sites seem to differ, and so may a new one"
            brief = f"{opening}: {wording.could_be(wide)}."
        elif model.doubt:
            expected = wording.expect(self._watched[:1], by_horizon(self.data))
            brief = f"{capitalised(expected)}, but {model.doubt[0]}."
        else:
            outcome, brief = "clear", figures
        more = [self._chance()] if figures else []
        return Finding(
            code="next-site",
            outcome=outcome,
            question="transfer",
            method=model.method,
            brief=brief,
            figures=figures,
            message=self._message(brief, *more),
            advice=model.doubt[1] if model.doubt and figures else None,
        )

    @property
    def _count(self) -> int:
        model = self.model
        usable = [site for site in model.sites if site.readings[model.keys[0]].working]
        return len(usable) if model.sites_are_new else 0

    @property
    def _guessing(self) -> float:
        return guessing_level(self.model.keys[0].name, self.data)

    @property
    def _has_range(self) -> bool:
        return self._count >= FEWEST_SITES

    @cached_property
    def _watched(self) -> list[Range]:
        """The ranges that say whether it holds up. At an assumed threshold, recalls do not."""
        model, is_label = self.model, self.model.home.sample.scale == "label"
        recalls = [
            key
            for key in model.named("sensitivity", "specificity")
            if is_label or (key.threshold and key.threshold.is_given)
        ]
        ratios = [key for key in model.named("observed_expected") if not key.of_means]
        keys = [model.keys[0], *model.named("rank_correlation"), *ratios, *recalls]
        return [model.ranges[k] for k in keys if k in model.ranges and model.ranges[k].has_next]

    def _figures(self) -> str:
        quoted = [each for each in self._watched if each.key.of_class is None][:2]
        return f"{capitalised(wording.expect(quoted, by_horizon(self.data)))}."

    def _chance(self) -> str:
        if math.isnan(self.chance) or self.criteria.unmeasured:
            return ""
        whose = "your" if self.criteria.are_stated else "the default"
        sites = format_count(self._count, "site")
        return (
            f"Going by {sites}, the chance that a new one meets {whose} criteria is "
            f"{wording.chance(self.chance)}."
        )

    def _falling_short(self) -> Range | None:
        """Of the user's criteria that part of the range fails, the likeliest to be failed."""
        chances = {}
        for key, limits in self.criteria.limits.items() if self.criteria.are_stated else ():
            own = self.model.ranges.get(key)
            if own and (own.next.low < limits.least or own.next.high > limits.most):
                chances[key] = own.chance_below(limits.most) - own.chance_below(limits.least)
        return self.model.ranges[min(chances, key=chances.__getitem__)] if chances else None

    def _holds_up(self, own: Range) -> bool:
        """Whether the range is narrow, or else is wide only because the sites are few."""
        key, typical = own.key, own.next.value
        least, most = typical - _TOLERATED.get(key.name, _TOLERATED_RECALL), math.inf
        if key.name == "observed_expected":
            least, most = typical / _TOLERATED_RATIO, typical * _TOLERATED_RATIO
        elif key == self.model.keys[0]:
            least = max(least, self._guessing)
        if least < own.next.low and own.next.high < most:
            return True
        sites = [self.model.sites[at].readings[key].estimate for at in own.sites]
        alike = all(least < each.low and each.high < most for each in sites)
        return alike and not own.pooled.p_value < _SITES_DIFFER


def _doubt(trial: Trial) -> float:
    """Least for the criterion that is nearest to being shown to fail."""
    return 2.0 if math.isnan(trial.p_value) else trial.p_value
