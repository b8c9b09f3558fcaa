"""The four kinds of shift: the outcome for each, and what their pattern means for a model."""

from dataclasses import dataclass

import numpy as np

from auditor.api import Estimate, Finding, Information, Outcome, Sample, format_number, holm, judge
from auditor.api.stats import entropy

# The entropy of a 4% share. Below it, even a gross shift comes to few bits.
_ROOMY_BITS = 0.25
_LEAST_OVERLAP = 0.1


@dataclass(frozen=True)
class ShiftKind:
    term: str
    """The field of `Information` that holds it."""
    formula: str
    subject: str
    """What differs, as the subject of a sentence."""
    meaning: str

    @property
    def measure(self) -> str:
        return f"{self.term}_shift"

    @property
    def code(self) -> str:
        return self.measure.replace("_", "-")

    @property
    def name(self) -> str:
        return self.measure.replace("_", " ")


LABEL = ShiftKind(
    "label",
    "I(Y;E)",
    "the distribution of the outcome",
    "Predicted risks and decision thresholds may be off in a new environment.",
)
COVARIATE = ShiftKind(
    "covariate",
    "I(X;E)",
    "the distribution of the inputs",
    "A model will meet cases unlike most of those it learned from.",
)
CONDITIONAL_COVARIATE = ShiftKind(
    "conditional_covariate",
    "I(X;E|Y)",
    "the distribution of the inputs among cases with the same outcome",
    "Adjusting for the outcome's rate alone will not correct this.",
)
CONCEPT = ShiftKind(
    "concept",
    "I(Y;E|X)",
    "the relation between inputs and outcome",
    "Reweighting by the inputs alone will not correct this.",
)
KINDS = (LABEL, COVARIATE, CONDITIONAL_COVARIATE, CONCEPT)


@dataclass(frozen=True)
class ShiftVerdict:
    kind: ShiftKind
    estimate: Estimate
    rejected: bool
    outcome: Outcome
    obstacle: str | None = None
    """Why a small estimate is no all-clear here."""

    def finding(self, between: str, minimum: float) -> Finding:
        message = self._message(between, format_number(minimum))
        return Finding(code=self.kind.code, outcome=self.outcome, message=message)

    def _message(self, between: str, minimum: str) -> str:
        kind, estimate = self.kind, self.estimate
        if estimate.undefined_because:
            return f"{kind.name.capitalize()} could not be estimated: {estimate.undefined_because}."
        low, high = format_number(estimate.low), format_number(estimate.high)
        size = f"{kind.name} {format_number(estimate.value)} bits, 95% interval {low} to {high}"
        if estimate.value == 0 and self.outcome != "clear":
            size = f"{kind.name} of at most {high} bits"
        differs = f"{kind.subject.capitalize()} differs between {between} ({size})"
        if self.outcome == "concern":
            return f"{differs}. {kind.meaning}"
        if self.outcome == "clear":
            return (
                f"No difference that matters was found between {between} in {kind.subject} "
                f"({size}, below the minimum of {minimum})."
            )
        if self.rejected:
            return f"{differs}, but the data cannot tell whether by enough to matter. " + (
                self.obstacle or f"The minimum for a concern is {minimum} bits."
            )
        return (
            f"Whether {kind.subject} differs between {between} is not settled: {kind.name} is not "
            f"distinguishable from zero. "
            + (self.obstacle or f"It could be as large as {high} bits.")
        )


def judge_shifts(
    information: Information, sample: Sample, minimum: float, alpha: float
) -> dict[ShiftKind, ShiftVerdict]:
    estimates: list[Estimate] = [getattr(information, kind.term) for kind in KINDS]
    rejections = holm([estimate.p_value for estimate in estimates], alpha)
    verdicts = {}
    for kind, estimate, rejected in zip(KINDS, estimates, rejections, strict=True):
        outcome = judge(estimate, rejected, minimum)
        room, obstacle = _room(kind, sample, information.overlap)
        unsized = outcome == "concern" and estimate.low <= 0
        if unsized or (outcome == "clear" and estimate.high >= minimum * room):
            outcome = "inconclusive"
        verdicts[kind] = ShiftVerdict(kind, estimate, rejected, outcome, obstacle)
    return verdicts


def _room(kind: ShiftKind, sample: Sample, overlap: float) -> tuple[float, str | None]:
    """The share of the minimum that an all-clear must stay under, and why it is less than 1.

    Information is an average over all rows, so a shift in a rare outcome or a small environment
    is small in bits however gross it is.
    """
    if kind is CONCEPT and overlap < _LEAST_OVERLAP:
        return 0.0, (
            "At least one environment barely overlaps the others in its inputs, so concept shift "
            "cannot be estimated there."
        )
    codes = {"The smallest environment": sample.environment}
    # These two can never exceed the target's entropy.
    if kind in (LABEL, CONCEPT) and sample.discrete:
        codes["The rarest class"] = sample.y
    fewest = {name: np.unique(each, return_counts=True)[1].min() for name, each in codes.items()}
    cause = min(fewest, key=fewest.__getitem__)
    room = entropy(1 * (np.arange(len(sample.y)) < fewest[cause])) / _ROOMY_BITS
    if room >= 1:
        return 1.0, None
    return room, (
        f"{cause} is too small a share of the data, at {fewest[cause]:,} rows, for a difference "
        "there to show."
    )


def hidden_confounding(verdicts: dict[ShiftKind, ShiftVerdict]) -> Finding:
    """The signature is that all four tests reject. It matters if both conditional shifts do."""
    outcome: Outcome = "inconclusive"
    absent = [v.kind.name for v in verdicts.values() if v.outcome == "clear" and not v.rejected]
    if not all(verdict.rejected for verdict in verdicts.values()):
        unseen = [v.kind.name for v in verdicts.values() if not v.rejected]
        outcome = "clear" if absent else outcome
        message = "A hidden confounder that varies between environments causes all four shifts. "
        if absent:
            message += (
                f"That pattern is absent, since no {' or '.join(absent)} was found. A confounder "
                "that is alike in every environment would not show here."
            )
        else:
            message += (
                f"That pattern is neither shown nor ruled out: {', '.join(unseen)} could not be "
                "told from zero."
            )
    elif verdicts[CONCEPT].outcome == verdicts[CONDITIONAL_COVARIATE].outcome == "concern":
        outcome = "concern"
        message = (
            "All four kinds of shift are present at once. This is consistent with a hidden "
            "confounder: something unrecorded that differs between environments and affects both "
            "inputs and outcome. Two unrelated shifts would look the same."
        )
    else:
        message = (
            "All four kinds of shift are detectable, which is consistent with a hidden confounder, "
            "but they are not all large enough to show that it matters."
        )
    return Finding(code="hidden-confounding", outcome=outcome, message=message)


def deployment_summary(verdicts: dict[ShiftKind, ShiftVerdict]) -> str:
    present = {kind for kind, verdict in verdicts.items() if verdict.outcome == "concern"}
    absent = {kind for kind, verdict in verdicts.items() if verdict.outcome == "clear"}
    if len(absent) == len(KINDS):
        return (
            "No shift that matters was found between these environments. A model should carry "
            "over among them, which says nothing of an environment unlike any here."
        )
    if not present:
        return (
            "No shift large enough to matter was shown, but the data is too thin to rule one out. "
            "This is not an all-clear."
        )
    if CONDITIONAL_COVARIATE in absent and LABEL in present:
        return (
            "The environments differ in how the outcome is distributed, while cases with the same "
            "outcome look alike. A model should carry over once it is adjusted to the local "
            "distribution of the outcome."
        )
    if CONCEPT in present:
        return (
            "The same inputs mean different outcomes in different environments. Do not assume that "
            "a model carries over: it needs checking, and probably adjusting, on labelled cases "
            "from each new place."
        )
    if CONCEPT in absent and COVARIATE in present:
        return (
            "The environments see different cases, but the same inputs mean the same outcome. A "
            "model should carry over to the cases that its training data covers."
        )
    return (
        "The environments differ, and the data cannot rule out that the same inputs mean different "
        "outcomes in them. Check a model on labelled cases from each new place before use."
    )
