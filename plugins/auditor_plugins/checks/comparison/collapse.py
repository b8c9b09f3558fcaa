"""Whether a method learned anything: a constant prediction satisfies every invariance penalty."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import stats

from auditor.api import (
    CheckContext,
    Dataset,
    Estimate,
    Finding,
    Measure,
    Outcome,
    Predictions,
    SplitKind,
    count_distinct,
    format_estimate,
    format_names,
    holm,
)
from auditor.api.stats import FEWEST_UNITS
from auditor_plugins.checks.comparison.pairing import Yardstick, paired
from auditor_plugins.checks.performance.scorecard import constant_predictions

# Trained on fewer independent rows, a sound method may well miss a signal of the least size that
# matters. Having learned nothing is then no fault of its own.
_ENOUGH_TO_LEARN = 750
# Probabilities that vary this much, and rank this well, are of use once they are recalibrated.
_LIVELY_SPREAD = 0.02
_USEFUL_AUC = 0.55


@dataclass(frozen=True)
class Skill:
    """How much better than the constant predictor a method is, where it was trained."""

    method: str
    split: SplitKind
    gain: Estimate
    gain_in: str
    """The unit of `gain`, for a sentence."""
    units: int
    classifies: bool
    """Whether its accuracy is clearly higher, whatever its probabilities are worth."""
    ranks: bool
    had_enough_rows: bool
    reversed_class: str | None
    """The negative class, if the user's own model clearly predicts that one."""

    @classmethod
    def of(
        cls, predictions: Predictions, data: Dataset, minimum: float, context: CheckContext
    ) -> Self:
        split: SplitKind = "id" if len(predictions.rows("id")) else "ood"
        rows, prediction = data.take(predictions.rows(split)), predictions.scored(split)
        # The user's own model has no training rows here, so the constant learns from its test rows.
        splits = tuple(
            replace(fit.split, train=fit.split.test) if predictions.supplied else fit.split
            for fit in predictions.fits
        )
        constant = constant_predictions(data, splits)

        def gain_by(yardstick: Yardstick) -> Estimate:
            own, base = (yardstick.merits(each, split, data) for each in (predictions, constant))
            unit = yardstick.unit(data) or 1.0
            return paired(own / unit, base / unit, data)

        classifies = ranks = False
        if not data.classes:
            gain, gain_in = gain_by(Yardstick("mse")), "of the target's variance"
        elif predictions.scale == "mean":
            gain, gain_in = gain_by(Yardstick("log_loss")), "of the constant's log loss"
            accuracy = gain_by(Yardstick("accuracy"))
            classifies = accuracy.low > 0 and accuracy.value > minimum
            lively = prediction.std(axis=0).max() > _LIVELY_SPREAD
            ranks = bool(lively) and context.score(rows, prediction)["auc"].low > _USEFUL_AUC
        else:
            scores = context.score(rows, prediction, scale=predictions.scale)
            if predictions.scale == "score":
                score, chance, gain_in = scores["auc"], 0.5, "in AUC"
            else:
                score, chance = scores["balanced_accuracy"], 1 / len(np.unique(rows.y))
                gain_in = "in balanced accuracy"
            value, low, high = (each - chance for each in (score.value, score.low, score.high))
            gain = replace(score, value=value, low=low, high=high)

        own_splits = [each for each in splits if each.kind == split]
        trained_on = np.average(
            [count_distinct(data.unit[each.train]) for each in own_splits],
            weights=[len(each.test) for each in own_splits],
        )
        enough = predictions.supplied or bool(trained_on >= _ENOUGH_TO_LEARN)
        units = count_distinct(rows.unit)
        method = predictions.request.method
        other = None
        if predictions.supplied and data.task == "binary":
            scores = context.score(rows, prediction, scale=predictions.scale)
            if (scores.get("auc") or scores["balanced_accuracy"]).high < 1 - _USEFUL_AUC:
                other = data.classes[0]
        return cls(method, split, gain, gain_in, units, classifies, ranks, enough, other)

    def learned(self, minimum: float) -> bool:
        return self.classifies or (self.gain.low > 0 and self.gain.value > minimum)

    def p_below(self, minimum: float) -> float:
        """Against "the gain is at least the minimum"."""
        error, room = self.gain.standard_error, minimum - self.gain.value
        if self.units < FEWEST_UNITS or math.isnan(room + error):
            return math.nan
        return float(stats.t.sf(room / error, self.units - 1)) if error else float(room <= 0)

    def measure(self) -> Measure:
        return Measure.of("gain_over_constant", self.gain, method=self.method, split=self.split)


def collapse_findings(skills: list[Skill], minimum: float, alpha: float) -> list[Finding]:
    """One for each method that is not shown to have learned, and one for all the others."""
    rejections = holm([skill.p_below(minimum) for skill in skills], alpha)
    learnable = any(skill.gain.low > minimum for skill in skills)
    findings = [
        _doubt(skill, rejected, learnable)
        for skill, rejected in zip(skills, rejections, strict=True)
        if not skill.learned(minimum)
    ]
    if sound := [skill.method for skill in skills if skill.learned(minimum)]:
        verb = "is" if len(sound) == 1 else "are"
        message = (
            f"{format_names(sound)} {verb} clearly better than always predicting the same, in "
            "distribution."
        )
        findings.append(Finding(code="beats-constant", outcome="clear", message=message))
    return findings


def _doubt(skill: Skill, rejected: bool, learnable: bool) -> Finding:
    def finding(outcome: Outcome, message: str, advice: str | None = None) -> Finding:
        return Finding(
            code="collapsed", outcome=outcome, message=message, advice=advice, method=skill.method
        )

    method, gain = skill.method, skill.gain
    question = f"Whether {method} is better than always predicting the same"
    if math.isnan(gain.value):
        return finding("inconclusive", f"{question} cannot be told: {gain.undefined_because}.")
    size = f"It gains {format_estimate(gain)} {skill.gain_in}."
    if skill.reversed_class:
        return finding(
            "concern",
            f"{method} is far worse than chance, so it probably predicts the other class, "
            f'"{skill.reversed_class}". If so, its scores in this report are all reversed.',
            f'Make "{skill.reversed_class}" the positive class (--positive), and audit again.',
        )
    if skill.ranks:
        return finding(
            "inconclusive",
            f"{method} ranks cases better than chance, but its probabilities and predicted classes "
            f"are not clearly better than always predicting the same. {size}",
            "Recalibrate it before use.",
        )
    if not rejected:
        return finding("inconclusive", f"{question} is neither shown nor ruled out. {size}")
    if not (skill.had_enough_rows or learnable):
        return finding(
            "inconclusive",
            f"{method} did no better than always predicting the same, but it had too few rows to "
            f"tell whether there is anything to learn. {size}",
        )
    return finding(
        "concern",
        f"{method} has collapsed: it is no better than always predicting the same. {size} Such a "
        "model looks stable in every environment because it has learned nothing.",
        f"Do not use {method}. "
        + (
            "There is something to learn, so check its settings, such as too large a penalty."
            if learnable
            else "Lower any penalty, or find inputs that say more about the outcome."
        ),
    )
