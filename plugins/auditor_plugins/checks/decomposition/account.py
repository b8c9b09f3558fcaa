"""One method's terms on one kind of split, beside its score, and what they mean in words."""

import math
from dataclasses import dataclass
from typing import Self

from auditor.api import (
    Dataset,
    Estimate,
    Finding,
    Predictions,
    SplitKind,
    format_estimate,
    format_number,
)
from auditor.api.scorecard import SPLIT_LABELS, score_predictions
from auditor.api.stats import SCORE_NAMES

PREDICTIVE = "predictive_information"
FROM_ENVIRONMENT = "environment_information"
_WITHIN = "conditional_informativeness"
# The three parts of I(Y;Ŷ): each one's measure, its sign, and what it means to gain from it.
_SOURCES = (
    (_WITHIN, 1, "its features say more about the outcome within each environment"),
    (FROM_ENVIRONMENT, 1, "it gains more from telling environments apart"),
    ("residual", -1, "its prediction discards less of what its features hold"),
)


@dataclass(frozen=True)
class Account:
    method: str
    split: SplitKind
    terms: dict[str, Estimate]
    score_name: str
    score: Estimate
    backwards: bool
    """Whether its predicted classes are clearly worse than chance."""

    @classmethod
    def of(
        cls, predictions: Predictions, split: SplitKind, terms: dict[str, Estimate], data: Dataset
    ) -> Self:
        headline, unknown = data.task.headline, Estimate(math.nan)
        scores = score_predictions(predictions, data, split, [headline, "balanced_accuracy"])
        classes = len(set(data.y[predictions.rows(split)].tolist()))
        backwards = scores.get("balanced_accuracy", unknown).high < 1 / classes
        score = scores.get(headline, unknown).unpaired()
        return cls(
            predictions.request.method, split, terms, SCORE_NAMES[headline], score, backwards
        )

    @property
    def defined(self) -> bool:
        return not math.isnan(self.terms[PREDICTIVE].value)

    def bits(self, name: str) -> float:
        """0 for a term that does not apply."""
        value = self.terms[name].value
        return 0.0 if math.isnan(value) else value


def findings(accounts: list[Account]) -> list[Finding]:
    """The reason for every value or interval that is missing. The check makes no test."""
    found: dict[tuple[SplitKind, str], Finding] = {}
    for each in accounts:
        place, half = SPLIT_LABELS[each.split].lower(), each.terms["variation"]
        if not each.defined:
            reason = each.terms[PREDICTIVE].undefined_because
            found[each.split, each.method] = Finding(
                code="decomposition",
                outcome="not_applicable",
                method=each.method,
                split=each.split,
                message=f"There is no decomposition for {each.method} {place}: {reason}.",
            )
            continue
        if half.undefined_because:
            found[each.split, ""] = Finding(
                code="one-environment",
                outcome="not_applicable",
                split=each.split,
                message=(
                    "Variation, label shift, feature shift and concept shift do not apply "
                    f"{place}: {half.undefined_because}."
                ),
            )
        if math.isnan(each.terms[_WITHIN].high):
            found[each.split, each.method] = Finding(
                code="decomposition",
                outcome="inconclusive",
                method=each.method,
                split=each.split,
                message=(
                    f"The terms for {each.method} {place} may be far off: the estimator could not "
                    "put an interval on them."
                ),
                advice="Use the estimator crossfit, or lower decomposition.components.",
            )
    return list(found.values())


def summary(accounts: list[Account]) -> str:
    """Of the defined accounts of one split."""
    best, *others = sorted(accounts, key=lambda each: -each.score.value)
    told = best.terms[PREDICTIVE]
    score = f"{best.score_name} {format_number(best.score.value)}"
    sentences = [
        f"{SPLIT_LABELS[best.split]}, {best.method} "
        + (f"scores highest ({score})" if others else f"has {score}")
        + f", and its predictions carry {format_estimate(told)} bits about the outcome."
        + " The measure is a lower bound."
    ]
    if others:
        sentences.append(_against(best, others[0]))
    if best.terms[FROM_ENVIRONMENT].low > 0:
        bits = format_number(best.bits(FROM_ENVIRONMENT))
        sentences.append(
            f"Of what its features say about the outcome, up to {bits} bits come from telling "
            "environments apart, which may not carry over to a new one."
        )
    sentences += [
        f"{each.method} does worse than chance here, so its information points the wrong way."
        for each in accounts
        if each.backwards
    ]
    return " ".join(sentences)


def _against(best: Account, second: Account) -> str:
    ahead, behind = best.terms[PREDICTIVE], second.terms[PREDICTIVE]
    if not ahead.low > behind.high:
        return f"That is no clear lead over {second.method} ({format_number(behind.value)})."
    gains = {why: sign * (best.bits(name) - second.bits(name)) for name, sign, why in _SOURCES}
    why = max(gains, key=gains.__getitem__)
    return (
        f"That is more than the {format_number(behind.value)} of {second.method}, mainly because "
        f"{why} (by {format_number(gains[why])} bits)."
    )
