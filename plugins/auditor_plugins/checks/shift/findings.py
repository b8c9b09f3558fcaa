"""What each verdict, and their pattern, means in words."""

from dataclasses import dataclass

from auditor.api import Finding, format_names, format_number
from auditor.api.formats import capitalised
from auditor_plugins.checks.shift.phrases import Phrases
from auditor_plugins.checks.shift.verdicts import (
    CONCEPT,
    CONDITIONAL_COVARIATE,
    COVARIATE,
    KINDS,
    LABEL,
    LEAST_OVERLAP,
    ShiftKind,
    ShiftVerdict,
    confounding_outcome,
    is_label_shift_alone,
)

# Two equal groups overlap this much when they are about two standard deviations apart.
_POOR_OVERLAP = 0.45
_OPENINGS = {
    COVARIATE: "the inputs differ: ",
    CONDITIONAL_COVARIATE: "cases with the same outcome differ: ",
}


@dataclass(frozen=True)
class ShiftFindings:
    verdicts: dict[ShiftKind, ShiftVerdict]
    phrases: Phrases
    overlap: float
    has_classes: bool

    def of(self, kind: ShiftKind) -> Finding:
        verdict = self.verdicts[kind]
        if verdict.outcome == "concern":
            return self._concern(verdict)
        brief, rest = (self._clear if verdict.outcome == "clear" else self._unsettled)(verdict)
        message = " ".join([brief, *rest])
        return Finding(code=kind.code, outcome=verdict.outcome, message=message, brief=brief)

    def hidden_confounding(self) -> Finding:
        outcome, between = confounding_outcome(self.verdicts), self.phrases.groups.between
        if outcome == "concern":
            brief = (
                f"Both the inputs and what they mean for the outcome differ between {between}, as "
                "they would if something unrecorded affected both."
            )
            rest = (
                "No single kind of shift explains that. It is consistent with a hidden confounder, "
                "and two unrelated shifts would look the same."
            )
            if not self.verdicts[LABEL].rejected:
                rest += (
                    " The outcome's own distribution was not seen to differ, which is usual where "
                    "cases and controls were sampled in fixed numbers."
                )
        elif outcome == "clear":
            brief = (
                f"Neither the inputs, the outcome nor their relation differs enough between "
                f"{between} to suggest a hidden confounder that varies between them."
            )
            rest = "One that is alike in every environment would not show here."
        else:
            brief = (
                f"A hidden confounder that varies between {between} is neither shown nor ruled out."
            )
            signs = (COVARIATE, CONDITIONAL_COVARIATE, CONCEPT)
            unseen = [kind.name for kind in signs if self.verdicts[kind].outcome != "concern"]
            rest = (
                "Its sign is covariate, conditional covariate and concept shift all at once, and "
                f"no {_either(unseen)} that matters was shown."
            )
        message = f"{brief} {rest}"
        return Finding(code="hidden-confounding", outcome=outcome, message=message, brief=brief)

    def summary(self) -> str:
        """Of what was measured. What that costs a model is for the other checks to say."""
        outcomes = {kind: verdict.outcome for kind, verdict in self.verdicts.items()}
        between = self.phrases.groups.between
        if set(outcomes.values()) == {"clear"}:
            return (
                f"No shift that matters was found between {between}, in the outcome, the inputs or "
                f"their relation. {' '.join(self._too_small())}"
            ).strip()
        present = [kind for kind in (CONCEPT, LABEL, COVARIATE) if outcomes[kind] == "concern"]
        if not present and outcomes[CONDITIONAL_COVARIATE] == "concern":
            present = [CONDITIONAL_COVARIATE]
        if not present:
            unsettled = [kind.name for kind in KINDS if outcomes[kind] != "clear"]
            return (
                f"No shift large enough to matter was shown between {between}, but these rows "
                f"cannot rule out {_either(unsettled)}."
            )
        if self._label_shift_alone:
            return (
                f"{self.of(LABEL).brief} Cases with the same outcome were not seen to differ, so "
                f"this looks like a change in the {self._base} alone."
            )
        sentences = [f"{self.of(kind).brief}" for kind in present]
        if outcomes[CONCEPT] == "inconclusive":
            sentences.append("Whether the same inputs mean the same outcome is not settled.")
        return " ".join(sentences)

    @property
    def _label_shift_alone(self) -> bool:
        return len(self.verdicts) == len(KINDS) and is_label_shift_alone(self.verdicts)

    @property
    def _base(self) -> str:
        return "base rate" if self.has_classes else "outcome's distribution"

    def _concern(self, verdict: ShiftVerdict) -> Finding:
        kind, say = verdict.kind, self.phrases.difference
        opening, advice = _OPENINGS.get(kind, ""), None
        if verdict.shown:
            first, *others = verdict.shown
            brief = _sentence(opening + say(first))
            sentences = [_sentence(opening + say(first, interval=True))]
            sentences += [_sentence(f"also, {say(each, interval=True)}") for each in others]
        else:
            brief = _sentence(
                f"{kind.subject} differs between {self.phrases.groups.between}, in a way that no "
                "one average or slope sums up"
            )
            sentences = [brief]
        if kind is CONCEPT and self._label_shift_alone:
            alone = f"only the {self._base} was seen to move"
            cause = self.verdicts[LABEL].shown or verdict.shown
            brief = _sentence(f"{alone}: {say(cause[0])}" if cause else alone)
            sentences.insert(0, _sentence(alone))
            sentences.append(
                "A label shift alone would do that, and cases with the same outcome were not seen "
                "to differ."
            )
            advice = f"Recalibrate to each new environment's {self._base}."
        else:
            sentences += self._meaning(verdict)
        message = " ".join([*sentences, *self._bits(verdict)])
        return Finding(
            code=kind.code, outcome="concern", message=message, brief=brief, advice=advice
        )

    def _meaning(self, verdict: ShiftVerdict) -> list[str]:
        kind = verdict.kind
        if kind is LABEL:
            predictions = "Predicted risks and thresholds" if self.has_classes else "Predictions"
            return [f"{predictions} will be off there, unless the inputs account for it."]
        if kind is CONDITIONAL_COVARIATE:
            return [f"So more differs than the {self._base}."]
        if kind is CONCEPT:
            only_level = {each.subject for each in verdict.shown} == {"concept"}
            steady = ["No one input's effect was shown here to change."] if only_level else []
            return [*steady, "Reweighting by the inputs alone will not correct this."]
        sentences = ["That is the clearest difference in any one input."] if verdict.shown else []
        if self.overlap < _POOR_OVERLAP:
            sentences.append(
                "The inputs go far to tell at least one environment from the others, so a model "
                "will meet cases there that are unlike most of those it learned from."
            )
        if len(self.verdicts) == 1:
            sentences.append("What that costs cannot be measured without outcomes.")
        return sentences

    def _clear(self, verdict: ShiftVerdict) -> tuple[str, list[str]]:
        brief = f"no difference that matters was found in {verdict.kind.subject}"
        if verdict.bounds:
            brief = _given(verdict.kind) + self.phrases.bounds(verdict.bounds)
        sentences = [*self._bits(verdict), *self._too_small()]
        if verdict.rejected:
            sentences.insert(0, "A difference can be detected, but it is too small to matter.")
        return _sentence(brief), sentences

    def _unsettled(self, verdict: ShiftVerdict) -> tuple[str, list[str]]:
        kind, groups = verdict.kind, self.phrases.groups
        whether = f"whether {kind.subject} differs between {groups.between}"
        if reason := verdict.estimate.undefined_because:
            return _sentence(f"{whether} could not be estimated: {reason}"), []
        if kind is CONCEPT and self.overlap < LEAST_OVERLAP:
            brief = (
                f"{whether} is not settled: at least one barely overlaps the others in its inputs"
            )
        elif verdict.unbounded:
            brief = _given(kind) + self.phrases.doubt(verdict.unbounded[0])
        elif not groups.can_be_clear:
            brief = f"{whether} is not settled: some are too small to judge"
        elif not verdict.complete:
            brief = f"{whether} is not settled: the rarest classes were not compared one by one"
        elif verdict.bounds:
            bounded = _given(kind) + self.phrases.bounds(verdict.bounds[:1])
            brief = f"{bounded}, but a more intricate difference is not ruled out"
            if kind is LABEL and verdict.bounds[0].scale == "odds_ratio":
                brief = f"{bounded}, which is on the edge of what matters"
        else:
            brief = f"{whether} is not settled"
        seen = f"{kind.name.capitalize()} is not distinguishable from zero."
        if verdict.rejected:
            seen = f"There is some {kind.name}, but perhaps too little to matter."
        elif verdict.estimate.p_value < 0.05 or verdict.estimate.low > 0:
            seen = f"There are signs of {kind.name}, but too weak to count among so many tests."
        return _sentence(brief), [seen, *self._bits(verdict), *self._too_small()]

    def _bits(self, verdict: ShiftVerdict) -> list[str]:
        bits = verdict.estimate
        if bits.undefined_because:
            return []
        value, low, high = map(format_number, (bits.value, bits.low, bits.high))
        size = (
            f"{value} bits (95% interval {low} to {high})" if bits.low else f"at most {high} bits"
        )
        return [f"Averaged over all rows, {verdict.kind.name} is {size}."]

    def _too_small(self) -> list[str]:
        if names := self.phrases.groups.unjudged:
            return [f"Too small to judge one by one: {format_names(names, 6)}."]
        return []


def _given(kind: ShiftKind) -> str:
    return "among cases with the same outcome, " if kind is CONDITIONAL_COVARIATE else ""


def _either(names: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _sentence(clause: str) -> str:
    return f"{capitalised(clause)}."
