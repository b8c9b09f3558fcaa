"""One method's terms beside its score."""

import math
from dataclasses import dataclass
from statistics import mode
from typing import Self

from auditor.api import (
    Dataset,
    Estimate,
    Predictions,
    SplitKind,
    count_distinct,
)
from auditor.api.decomposition import cuts_at_mean
from auditor.api.scorecard import score_predictions, split_labels
from auditor.api.stats import SCORE_NAMES

PREDICTIVE = "predictive_information"
FROM_ENVIRONMENT = "environment_information"
WITHIN = "conditional_informativeness"
DIFFERENCE = "informativeness_less_residual"
# The three parts of I(Y;Ŷ), with their signs.
_PARTS = {WITHIN: 1, FROM_ENVIRONMENT: 1, "residual": -1}


@dataclass(frozen=True)
class MethodTerms:
    """One method's terms on one kind of split, in bits, and its score there."""

    method: str
    split: SplitKind
    terms: dict[str, Estimate]
    score_name: str
    score: Estimate
    backwards: bool
    """Whether it ranks clearly worse than chance."""
    cut_at_mean: bool
    place: str
    """The split's name, for a heading."""

    @classmethod
    def of(
        cls, predictions: Predictions, split: SplitKind, terms: dict[str, Estimate], data: Dataset
    ) -> Self:
        name, ranking, chance = data.task.skill, data.task.ranking, 0.5 if data.classes else 0.0
        if predictions.scale == "label":
            name = ranking = "balanced_accuracy"
            chance = 1 / count_distinct(data.y[predictions.rows(split)])
        scores = score_predictions(predictions, data, split, [name, ranking])
        return cls(
            predictions.request.method,
            split,
            terms | {DIFFERENCE: informativeness_less_residual(terms)},
            SCORE_NAMES[name],
            scores[name].unpaired(),
            scores[ranking].high < chance,
            cuts_at_mean(predictions, data, split),
            split_labels(data)[split],
        )

    @property
    def defined(self) -> bool:
        return not math.isnan(self.terms[PREDICTIVE].value)

    def bits(self, name: str) -> float:
        """0 for a term that does not apply."""
        value = self.terms[name].value
        return 0.0 if math.isnan(value) else value

    def clearly_tells_more_than(self, other: Self) -> bool:
        return self.terms[PREDICTIVE].low > other.terms[PREDICTIVE].high

    def main_gain_over(self, other: Self) -> tuple[str, float]:
        """The part of I(Y;Ŷ) in which it gains the most over `other`, and that gain in bits."""
        gains = {name: sign * (self.bits(name) - other.bits(name)) for name, sign in _PARTS.items()}
        return max(gains.items(), key=lambda each: each[1])


def informativeness_less_residual(terms: dict[str, Estimate]) -> Estimate:
    """I(φ;Y|E) − I(φ;Y|Ŷ), from what `decompose` gives.

    It is also I(Y;Ŷ) less the four halves. In each form the two parts err together, so to take them
    as independent is cautious, and the narrower of the two intervals is used.
    """
    direct, other = terms[WITHIN] - terms["residual"], terms[PREDICTIVE]
    if not math.isnan(terms["variation"].value):
        other -= terms[FROM_ENVIRONMENT]
    return min(direct, other - other.value + direct.value, key=lambda each: each.high - each.low)


def ranked_alike(results: list[MethodTerms]) -> list[MethodTerms]:
    """Those that have the commonest kind of score, the highest first and the undefined last."""
    name = mode(each.score_name for each in results)
    alike = (each for each in results if each.score_name == name)
    return sorted(alike, key=lambda each: (math.isnan(each.score.value), -each.score.value))
