"""What a method that controls for confounders gains over an ordinary model, and what it costs."""

import math
from dataclasses import dataclass
from typing import Self

from auditor.api import (
    Dataset,
    Estimate,
    Finding,
    Fit,
    FitRequest,
    Measure,
    Outcome,
    Predictions,
    format_estimate,
    format_names,
    format_number,
)
from auditor.api.formats import capitalised
from auditor.api.predicted_rows import judged_split, training_doubt
from auditor.api.stats import SCORE_NAMES
from auditor_plugins.checks.comparison.scoring import Balanced, Scoring, where_unrelated
from auditor_plugins.checks.comparison.skill import Skill


@dataclass(frozen=True)
class Change:
    """From the ordinary model's score to the controlling one's, under one `Scoring`."""

    where: str
    before: float
    gain: Estimate
    from_control: bool
    """False if the same learner does about as well with no control."""

    @classmethod
    def of(cls, model: Predictions, refit: Predictions, scoring: Scoring, where: str) -> Self:
        score, twin = scoring.data.task.skill, _without_control(refit)
        own = twin is None or scoring.gain(refit, twin, score).low > 0
        return cls(where, scoring.score(model, score).value, scoring.gain(refit, model, score), own)

    def is_gain(self, minimum: float) -> bool:
        return self.gain.low > 0 and self.gain.value > minimum

    def is_loss(self, minimum: float) -> bool:
        return self.gain.high < 0 and self.gain.value < -minimum

    def __str__(self) -> str:
        ends = format_number(self.before), format_number(self.before + self.gain.value)
        return f"from {' to '.join(ends)} {self.where}"


def _without_control(refit: Predictions) -> Predictions | None:
    fits = [
        Fit(f.split, {"prediction": f.control.uncontrolled}, {}) for f in refit.fits if f.control
    ]
    request = FitRequest(f"{refit.request.method} without control")
    return Predictions(request, tuple(fits)) if fits else None


@dataclass(frozen=True)
class RefitGain:
    model: Predictions
    remedy: str
    plain: Change
    balanced: Change | None
    obstacle: str | None
    """Why there is no `balanced`."""
    elsewhere: Change | None
    nothing_left: bool
    """Whether neither shows any skill on the balanced rows."""

    @classmethod
    def of(cls, ordinary: Skill, controlling: Skill, data: Dataset, balance: Balanced) -> Self:
        model, refit, split = ordinary.predictions, controlling.predictions, ordinary.split
        scoring = Scoring.as_they_are(data, split, [refit])
        balanced = elsewhere = None
        if balance.weights is not None:
            weighted = scoring.weighted(balance.weights)
            balanced = Change.of(model, refit, weighted, where_unrelated(data))
        if split == "id" and len(model.rows("ood")) and len(refit.rows("ood")):
            new = Scoring.within_environments(data, "ood")
            elsewhere = Change.of(model, refit, new, "in the left-out environments")
        rows = "rows" if split == "id" else "held-out rows"
        plain = Change.of(model, refit, scoring, f"on the {rows} as they are")
        balanced, elsewhere = (
            each if each and not math.isnan(each.gain.high) else None
            for each in (balanced, elsewhere)
        )
        obstacle = balance.obstacle or "too few rows were scored by both"
        none = all(
            each.balanced and not each.ranks(each.balanced) for each in (ordinary, controlling)
        )
        return cls(model, controlling.method, plain, balanced, obstacle, elsewhere, none)

    def measures(self, data: Dataset) -> list[Measure]:
        score, split = data.task.skill, judged_split(data, self.model)
        changes = (
            (f"refit_{score}_gain", split, self.plain),
            (f"refit_unconfounded_{score}_gain", split, self.balanced),
            (f"refit_{score}_gain", "ood", self.elsewhere),
        )
        about = {"method": self.model.request.method, "remedy": self.remedy}
        return [Measure.of(n, each.gain, split=k, **about) for n, k, each in changes if each]

    def finding(self, data: Dataset, minimum: float) -> Finding:
        outcome, reason = self._verdict(data, minimum)
        score, method = SCORE_NAMES[data.task.skill], self.model.request.method
        changes = [each for each in (self.balanced, self.plain, self.elsewhere) if each]
        changes = [each for each in changes if not math.isnan(each.gain.value)]
        *first, last = [str(each) for each in changes] or ["by an unknown amount"]
        moves = f"the {score} goes {', '.join(first)}{' and ' if first else ''}{last}"
        name = "the refit" if self.remedy == "refit" else f'"{self.remedy}"'
        clause = f"{name} {reason}: {moves}"
        sizes = "; ".join(f"{format_estimate(each.gain)} {each.where}" for each in changes)
        message = f'In place of "{method}", {clause}.'
        message += sizes and f" With 95% intervals, the changes are {sizes}."
        if not self.balanced:
            message += (
                f" The two were not compared {where_unrelated(data)}, because {self.obstacle}."
            )
        if doubt := training_doubt(data, self.model):
            message += f' The scores of "{method}" may be too good, since {doubt[0]}.'
        return Finding(
            code="refit-gain",
            question="remedy",
            outcome=outcome,
            method=method,
            remedy=self.remedy,
            brief=f"{capitalised(clause)}.",
            message=message,
            advice=_conditions(name, data) if outcome == "clear" else None,
        )

    def _verdict(self, data: Dataset, minimum: float) -> tuple[Outcome, str]:
        """The outcome, and the words that follow the method's name."""
        gains = [each for each in (self.balanced, self.elsewhere) if each and each.is_gain(minimum)]
        # If the confounder is the environment, a new one is the very case that control is for.
        fails = self.elsewhere and self.elsewhere.is_loss(minimum)
        if fails and data.roles.environment in data.z:
            return "not_applicable", "was tried, and does worse in the left-out environments"
        if self.nothing_left:
            return "inconclusive", "was tried, and finds no skill left without the confounding"
        if any(each.from_control for each in gains):
            return "clear", "can help, on conditions"
        if gains:
            return "inconclusive", "scores higher, but not clearly because it controls"
        if self.balanced and self.balanced.gain.high < minimum:
            return "not_applicable", "was tried, and does not help"
        return "inconclusive", "was tried, and is not shown to help"


def _conditions(name: str, data: Dataset) -> str:
    names = list(data.z.columns)
    which = format_names(names) if len(names) == 1 else "each confounder"
    return (
        f"Use {name} only if {which} comes before both the inputs and the outcome, and may relate "
        "differently to the outcome where the model is used. If it follows from the outcome, or "
        "passes on the inputs' effect, controlling for it does harm. These data cannot tell which."
    )
