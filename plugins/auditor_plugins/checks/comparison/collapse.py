"""Whether a method learned anything: a constant prediction satisfies every invariance penalty."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from auditor.api import (
    Dataset,
    Estimate,
    Finding,
    Outcome,
    Predictions,
    SplitKind,
    count_distinct,
    format_estimate,
    format_names,
    holm,
)
from auditor.api.scorecard import constant_predictions, paired_gain, score_predictions, scored_kinds
from auditor.api.stats import FEWEST_UNITS, SCORE_NAMES

# Trained on fewer independent rows, a sound method may well miss a signal of the least size that
# matters. Having learned nothing is then no fault of its own.
_ENOUGH_TO_LEARN = 750
# Probabilities that vary this much, and rank this well, are of use once they are recalibrated.
_LIVELY_SPREAD = 0.02
_USEFUL_AUC = 0.55
_SHARE_OF = {"mse": "of the target's variance", "log_loss": "of the constant's log loss"}


@dataclass(frozen=True)
class Skill:
    """How much better than the constant predictor a method is, where it was trained."""

    method: str
    split: SplitKind
    gain: Estimate
    gain_in: str
    """The unit of `gain`, for a sentence."""
    classifies: bool
    """Whether its accuracy is clearly higher, whatever its probabilities are worth."""
    ranks: bool
    had_enough_rows: bool
    reversed_class: str | None
    """The negative class, if the user's own model clearly predicts that one."""

    @classmethod
    def of(cls, predictions: Predictions, data: Dataset, minimum: float) -> Self:
        task, split = data.task, scored_kinds(predictions)[0]
        # The user's own model has no training rows here, so the constant learns from its test rows.
        splits = [
            replace(fit.split, train=fit.split.test) if predictions.supplied else fit.split
            for fit in predictions.fits
            if fit.split.kind == split
        ]
        constant = constant_predictions(data, splits)
        # The best that the model's output allows of the scores that need no calibration.
        allowed = task.score_names(predictions.scale)
        name = "auc" if "auc" in allowed else "balanced_accuracy"
        scores = score_predictions(predictions, data, split, [name]) if name in allowed else {}
        discrimination = scores.get(name)

        classifies = ranks = False
        if discrimination and task.proper_loss not in allowed:
            chance = 0.5 if name == "auc" else 1 / count_distinct(data.y[predictions.rows(split)])
            gain, gain_in = discrimination.unpaired() - chance, f"in {SCORE_NAMES[name]}"
        else:
            gain = paired_gain(predictions, constant, data, split, task.proper_loss)
            gain = (gain / task.size_of(task.proper_loss, data.y)).tested("either")
            gain_in = _SHARE_OF[task.proper_loss]
        if discrimination and task.proper_loss in allowed:
            accuracy = paired_gain(predictions, constant, data, split, "accuracy")
            classifies = accuracy.low > 0 and accuracy.value > minimum
            lively = predictions.scored(split).std(axis=0).max() > _LIVELY_SPREAD
            ranks = bool(lively) and discrimination.low > _USEFUL_AUC

        trained_on = np.average(
            [count_distinct(data.unit[each.train]) for each in splits],
            weights=[len(each.test) for each in splits],
        )
        enough = predictions.supplied or bool(trained_on >= _ENOUGH_TO_LEARN)
        backwards = discrimination and discrimination.high < 1 - _USEFUL_AUC
        other = task.classes[0] if backwards and predictions.supplied and task == "binary" else None
        method = predictions.request.method
        return cls(method, split, gain, gain_in, classifies, ranks, enough, other)

    def learned(self, minimum: float) -> bool:
        return self.classifies or (self.gain.low > 0 and self.gain.value > minimum)


def collapse_findings(skills: list[Skill], minimum: float, alpha: float) -> list[Finding]:
    """One for each method that is not shown to have learned, and one for all the others."""
    too_small = [skill.gain.unless_few_units().tested("below", minimum) for skill in skills]
    rejections = holm([gain.p_value for gain in too_small], alpha)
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
    if math.isnan(gain.high):
        reason = gain.undefined_because or f"fewer than {FEWEST_UNITS} independent rows were scored"
        return finding("inconclusive", f"{question} cannot be told: {reason}.")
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
