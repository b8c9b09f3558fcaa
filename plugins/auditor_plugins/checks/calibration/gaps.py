"""The finding `calibration-gap`: whether a prediction means the same in every group of rows."""

import math
from dataclasses import dataclass

from auditor.api import (
    Dataset,
    Estimate,
    Finding,
    Outcome,
    format_count,
    format_in_full,
    format_names,
)
from auditor.api.formats import capitalised
from auditor.api.stats import FEWEST_UNITS
from auditor_plugins.checks.calibration import wording
from auditor_plugins.checks.calibration.agreement import exponential
from auditor_plugins.checks.calibration.assessment import Assessment
from auditor_plugins.checks.calibration.face_value import fault
from auditor_plugins.checks.calibration.limits import Limits, Verdict
from auditor_plugins.checks.calibration.strata import Stratum


@dataclass(frozen=True)
class GapFindings:
    """Words one model's gaps. `verdicts` has the groups that could be compared."""

    assessed: Assessment
    verdicts: dict[Stratum, Verdict]
    data: Dataset
    limits: Limits

    def between_environments(self, errors: dict[Stratum, Verdict]) -> Finding:
        """`errors` are the verdicts on groups' own calibration."""
        data, whole = self.data, self.assessed.whole
        strata = [each for each in self.assessed.strata if each.environment is not None]
        # A lone training environment is compared as the other side of each new one.
        lone = len(data.environments) - len(data.held_out) == 1
        found = self._judged(strata, None, len(data.environments) - lone)
        if found.outcome == "concern":
            return self._everywhere(found, strata, errors)
        if whole not in errors or errors[whole].outcome == "concern":
            return found

        # A model may be off only for predictions that it seldom makes elsewhere.
        new = (errors[s] for s in strata if s in errors and s.split != whole.split)
        worse = [
            v for v in new if v.stratum.rates["calibration_error"].low > v.stratum.error_elsewhere
        ]
        worst = max(worse, key=lambda each: (each.outcome == "concern", each.least), default=None)
        if worst is None or not worst.is_off:
            return found
        stratum = worst.stratum
        clause = f"{stratum.place}, {fault(worst, data)}"
        detail = (
            f"The calibration error there, {format_in_full(stratum.rates['calibration_error'])}, "
            f"is more than in {stratum.against}."
        )
        found = self._finding(worst.outcome, clause, None, detail, stratum)
        return self._everywhere(found, strata, errors) if worst.outcome == "concern" else found

    def between_strata(self, column: str) -> Finding:
        strata = [each for each in self.assessed.strata if each.column == column]
        found = self._judged(strata, column, len(strata))
        if found.outcome != "concern":
            return found
        name = f'"{column}"'
        brief = f"{(found.brief or '')[:-1]}, which need not mean that it leans on {name}."
        if self.assessed.marginalised:
            message = f"{found.message} This is by design, since it averages over {name}."
            changes = {"outcome": "not_applicable", "message": message, "brief": brief}
            return found.model_copy(update=changes)
        message = (
            f"{found.message} A model that rightly leaves out {name} also has such a gap, if "
            f"{name} bears on the outcome. So this does not show that the model leans on it."
        )
        advice = (
            f"If predictions must hold within each group of {name}, recalibrate for each group, "
            f"which makes the model depend on {name}."
        )
        return found.model_copy(update={"message": message, "brief": brief, "advice": advice})

    def _everywhere(
        self, found: Finding, strata: list[Stratum], errors: dict[Stratum, Verdict]
    ) -> Finding:
        """A concern between environments, with all those that are off, and which way."""
        worst = next(each for each in strata if each.environment == found.environment)

        def is_off(stratum: Stratum) -> bool:
            """A gap alone may only mirror the worst, which is among those compared with."""
            if stratum in errors and errors[stratum].outcome == "concern":
                return True
            if stratum not in self.verdicts or self.verdicts[stratum].outcome != "concern":
                return False
            if stratum.agreements:
                return self._is_the_odd_one(stratum)[0]
            return stratum.level_gap.value * worst.level_gap.value > 0

        others = [each for each in strata if each is not worst and is_off(each)]
        others.sort(key=lambda each: -len(each.scored.rows))
        names = [str(each.environment) for each in others]
        brief, message = found.brief or "", found.message
        if worst.agreements and self._is_the_odd_one(worst)[0]:
            position = self.verdicts[worst].departures[0].position if worst in self.verdicts else 0
            own = {str(each.environment): each.agreements[position] for each in (worst, *others)}
            if ways := wording.misestimates(own, self.data):
                is_left_out = worst.split == "ood" and not self.data.held_out
                brief = f"Where it was not trained, it {ways}" if is_left_out else f"It {ways}"
        if names:
            also = f"is also off in {format_names(names, most=3)}."
            brief = f"{brief[:-1]}; it {also}" if brief == found.brief else brief
            message += f" Its predictions are also off in {format_names(names, most=12)}."
        what = "risk" if self.data.task.is_binary else "outcome"
        changes = {
            "headline": f"The same prediction means a different {what} from site to site",
            "places": (found.environment, *names),
        }
        return found.model_copy(update={"brief": brief, "message": message, **changes})

    def _judged(self, strata: list[Stratum], column: str | None, needed: int) -> Finding:
        """It takes `needed` groups that could be compared to be clear."""
        groups = "the environments" if column is None else f'the groups of "{column}"'
        judged = [self.verdicts[each] for each in strata if each in self.verdicts]
        if not judged:
            clause = f"its calibration could not be compared between {groups}"
            detail = (
                f"That takes {FEWEST_UNITS} independent rows on each side, given like predictions "
                "by the same model."
            )
            return self._finding("inconclusive", clause, column, detail)
        if concerns := [each for each in judged if each.outcome == "concern"]:
            return self._concern(concerns, strata, column)

        widest = max(judged, key=lambda each: each.most)
        if widest.outcome != "clear":
            clause = f"a gap in its calibration is not ruled out: {self._at_worst(widest)}"
            detail = self._detail(widest)
            return self._finding("inconclusive", clause, column, detail, widest.stratum)
        bound = (
            f"the mean outcome differs by under {wording.distance(self.limits.distance, self.data)}"
        )
        if self.data.classes:
            bound = (
                f"the outcome's odds typically differ by a factor of under {self.limits.odds:.1f}"
            )
        if len(judged) < needed:
            clause = (
                f"{needed - len(judged)} of {groups} could not be compared; in the rest, {bound}"
            )
            return self._finding("inconclusive", f"{clause} at the same prediction", column)
        if doubt := self.assessed.doubt:
            clause = f"its calibration looks alike between {groups}, but {doubt[0]}"
            found = self._finding("inconclusive", clause, column)
            return found.model_copy(update={"advice": doubt[1]})
        each = "each environment" if column is None else f'each group of "{column}"'
        clause = f"at the same prediction, {bound} between {each} and the others"
        return self._finding("clear", clause, column)

    def _concern(
        self, concerns: list[Verdict], strata: list[Stratum], column: str | None
    ) -> Finding:
        worst, two = max(concerns, key=lambda each: each.least), len(strata) == 2
        others = worst.stratum.against
        if two and (column or len(self.data.environments) == 2):
            # The two gaps mirror each other. Name the side that is off, or else the riskier.
            worst = max(concerns, key=lambda each: self._is_the_odd_one(each.stratum))
            others = next(each.place for each in strata if each is not worst.stratum)
        else:
            others = f"in {others}"
        stratum, detail = worst.stratum, self._detail(worst)
        if stratum.agreements:
            agreement = stratum.agreements[worst.departures[0].position]
            detail += f" The means {stratum.place} are {wording.means(agreement, self.data)}."
        if not two and len(concerns) > 1:
            detail += (
                f" A gap also shows in {format_count(len(concerns) - 1, 'other group')}, perhaps "
                "only because this one is among those compared with."
            )
        clause = f"at the same prediction, {self._difference(worst, others)}"
        return self._finding("concern", clause, column, detail, stratum)

    def _is_the_odd_one(self, stratum: Stratum) -> tuple[bool, float]:
        errors = self.limits.errors(stratum) if stratum.agreements else []
        return any(each.size.low > 1 for each in errors), stratum.level_gap.value

    def _difference(self, verdict: Verdict, others: str) -> str:
        stratum, first = verdict.stratum, verdict.departures[0]
        if ratio := _odds_ratio(verdict):
            size = f"{ratio.value:.1f}" if ratio.value > 1 else f"only {ratio.value:.2g}"
            odds = self._odds(first.position)
            return f"{odds} are {size} times as high {stratum.place} as {others}"
        if first.kind == "slope":
            low, high = map(math.exp, stratum.odds_gaps[first.position].halves)
            return (
                f"{self._odds(first.position)} {stratum.place} are {low:.2g} times those {others} "
                f"for its lower predictions, and {high:.2g} times for its higher ones"
            )
        level, gap = stratum.level_gap.value, stratum.rates["calibration_gap"].value
        if first.kind == "level" or wording.is_mostly(level, gap):
            size = wording.distance(abs(level), self.data)
            side = "higher" if level > 0 else "lower"
            return f"the mean outcome is {size} {side} {stratum.place} than {others}"
        size = wording.distance(gap, self.data)
        return f"the mean outcome {stratum.place} is typically {size} from that {others}"

    def _at_worst(self, verdict: Verdict) -> str:
        stratum, first = verdict.stratum, verdict.departures[0]
        if ratio := _odds_ratio(verdict):
            return (
                f"at the same prediction, {self._odds(first.position)} {stratum.place} could be "
                f"{ratio.low:.2f} to {ratio.high:.2f} times those in {stratum.against}"
            )
        if first.kind == "slope":
            return f"its slope {stratum.place} could differ from that in {stratum.against}"
        size = wording.distance(stratum.rates["calibration_gap"].high, self.data)
        return f"at the same prediction, the mean outcome {stratum.place} could differ by {size}"

    def _odds(self, position: int) -> str:
        several = len(self.data.classes) > 2
        return (
            f'the odds of "{self.assessed.classes[position]}"' if several else "the outcome's odds"
        )

    def _detail(self, verdict: Verdict) -> str:
        gap, ratio = verdict.stratum.rates["calibration_gap"], _odds_ratio(verdict)
        text = f"The gap, a lower bound, is {format_in_full(gap)}."
        return f"The odds ratio is {wording.ratio_in_full(ratio)}. {text}" if ratio else text

    def _finding(
        self,
        outcome: Outcome,
        clause: str,
        column: str | None,
        detail: str = "",
        stratum: Stratum | None = None,
    ) -> Finding:
        return Finding(
            code="calibration-gap",
            question="transfer" if column is None else "groups",
            outcome=outcome,
            method=self.assessed.method,
            environment=stratum.environment if stratum else None,
            level=stratum.level if stratum else None,
            brief=f"{capitalised(clause)}.",
            message=f'For "{self.assessed.method}": {clause}. {detail}'.strip(),
            confounder=column,
        )


def _odds_ratio(verdict: Verdict) -> Estimate | None:
    """If the level of a class is what decided the verdict."""
    first, gaps = verdict.departures[0], verdict.stratum.odds_gaps
    if first.kind != "level" or not gaps:
        return None
    return exponential(gaps[first.position].level)
