"""Whether a method learned anything: a constant prediction satisfies every invariance penalty."""

import math
from dataclasses import dataclass

from auditor.api import (
    Dataset,
    Finding,
    Outcome,
    format_estimate,
    format_in_full,
    format_names,
    format_number,
    holm,
)
from auditor.api.balance import where_unrelated
from auditor.api.formats import capitalised
from auditor.api.scorecard import by_horizon
from auditor.api.stats import FEWEST_UNITS, SCORE_NAMES
from auditor_plugins.checks.comparison.scoring import controls
from auditor_plugins.checks.comparison.skill import Skill
from auditor_plugins.shared.doubts import score_doubt

_CONSTANT = "always predicting the same"
_RECALIBRATE = "Recalibrate it before its predictions are used as they stand."


def skill_findings(skills: list[Skill], data: Dataset, alpha: float) -> list[Finding]:
    """One for each method: `beats-constant`, or else `collapsed`."""
    rejections = holm([skill.p_of_no_skill() for skill in skills], alpha)
    # A supplied model may know the answers, or have had other inputs and far more rows.
    trained = [skill for skill in skills if not skill.predictions.supplied]
    learnable = any(
        each.learned and not (each.is_slight or each.loses_all(each.within)) for each in trained
    )
    ordinary = [each for each in skills if not controls(each.predictions, data)]
    nothing_left = bool(ordinary) and all(each.loses_all(each.balanced) for each in ordinary)
    found = []
    for skill, rejected in zip(skills, rejections, strict=True):
        verdict = _Verdict(skill, data)
        if math.isnan(skill.overall.ranking.unless_few_units().high):
            found.append(verdict.untold())
        elif controls(skill.predictions, data):
            found.append(verdict.of_controlling(nothing_left))
        elif skill.learned:
            found.append(verdict.with_skill(rejected))
        else:
            found.append(verdict.without_skill(rejected, learnable))
    return found


@dataclass(frozen=True)
class _Verdict:
    skill: Skill
    data: Dataset

    def untold(self) -> Finding:
        reason = self.skill.overall.ranking.undefined_because
        reason = reason or f"fewer than {FEWEST_UNITS} independent rows were scored"
        clause = f"whether it is better than {_CONSTANT} cannot be told: {reason}"
        return self._finding("inconclusive", clause).model_copy(update={"figures": None})

    def of_controlling(self, nothing_left: bool) -> Finding:
        """It gives up the confounders' signal on purpose, so little skill is not its fault."""
        skill, view = self.skill, self.skill.balanced or self.skill.overall
        if skill.ranks(view):
            return self.with_skill(rejected=False)
        names = format_names(self.data.z.columns)
        clause = f"with {names} controlled for, it shows no skill: {self._figures}"
        detail = "It gives up on purpose what the confounders predict."
        if skill.balanced:
            there = f"its {self._name} is {format_in_full(view.score)} {where_unrelated(self.data)}"
            clause = f"with {names} controlled for, it shows no skill: {there}"
        if nothing_left:
            detail = (
                "Nor does any ordinary model there, so these rows show nothing left to learn once "
                "the confounding is removed. That is no fault of the method."
            )
        return self._finding("inconclusive", clause, detail)

    def with_skill(self, rejected: bool) -> Finding:
        skill, data = self.skill, self.data
        if skill.loses_all(skill.within):
            advice = "Find inputs that tell cases apart within one environment."
            if rejected and skill.had_enough_rows:
                clause = f"it only tells environments apart: {self._figures}"
                return self._finding("concern", clause, advice=advice)
            clause = f"it may only tell environments apart: {self._figures}"
            return self._finding("inconclusive", clause, advice=advice)
        if skill.loses_all(skill.balanced):
            clause = f"no skill is shown beyond what confounding gives it: {self._figures}"
            return self._finding("inconclusive", clause)
        if not data.classes and not skill.overall.score.value > 0:
            ranking = f"rank correlation {format_number(skill.overall.ranking.value)}"
            how = "worse" if skill.is_worse else "no better"
            clause = f"it ranks cases ({ranking}), but predicts {how} than a constant"
            return self._finding("inconclusive", f"{clause}: {self._score}", advice=_RECALIBRATE)
        if not data.classes and skill.within and skill.within.score.high < 0:
            clause = f"it does worse than each environment's own mean: {self._figures}"
            return self._finding("inconclusive", clause)
        if skill.worst and skill.worst[1].high < self._least_score:
            place, there = skill.worst
            name = SCORE_NAMES[data.task.ranking]
            clause = f'{self._score}, but in "{place}" it has next to no skill'
            return self._finding("inconclusive", f"{clause} ({name} {format_number(there.value)})")
        if doubt := score_doubt(data, skill.predictions):
            clause = f"{self._figures}; that is unproven for new cases, since {doubt[0]}"
            return self._finding("inconclusive", clause, advice=doubt[1])
        if skill.is_worse:
            detail = "As they stand, its probabilities are further off than the constant's."
            clause = f"it ranks cases better than chance: {self._figures}"
            return self._finding("clear", clause, detail)
        better = "only a little better" if skill.is_slight else "better"
        return self._finding("clear", f"it does {better} than {_CONSTANT}: {self._figures}")

    def without_skill(self, rejected: bool, learnable: bool) -> Finding:
        skill = self.skill
        backwards = skill.overall.ranking.high < -skill.least
        if backwards and skill.predictions.supplied and self.data.task.is_binary:
            other = self.data.classes[0]
            return self._finding(
                "concern",
                f"it does far worse than chance: {self._figures}",
                f'It probably predicts the other class, "{other}". If so, its scores in this '
                "report are all reversed.",
                f'Make "{other}" the positive class (--positive), and audit again.',
            )
        clause = f"it does no better than {_CONSTANT}: {self._figures}"
        if skill.is_worse or backwards:
            clause = f"it does worse than {_CONSTANT}: {self._figures}"
        elif skill.is_flat:
            clause = f"its predictions barely vary, so it does no better than {_CONSTANT}"
        elif not rejected:
            clause = f"it is not shown to do better than {_CONSTANT}: {self._figures}"
        elif skill.overall.ranking.low > 0:
            clause = f"it does barely better than {_CONSTANT}: {self._figures}"
        detail = ""
        if skill.has_loss and not math.isnan(skill.gain.value):
            loss = SCORE_NAMES[self.data.task.proper_loss]
            detail = f"Its {loss} is {format_estimate(1 - skill.gain)} times the constant's. "
        if not rejected:
            return self._finding("inconclusive", clause, detail)
        if not (skill.had_enough_rows or learnable):
            detail += "It had too few rows to tell whether there is anything to learn."
            return self._finding("inconclusive", clause, detail)
        advice = "Check the target, and find inputs that say more about it."
        if learnable and not skill.predictions.supplied:
            advice = "There is something to learn, so check its settings, such as a penalty."
        if skill.is_flat:
            detail += "Such a model looks stable in every environment, having learned nothing."
        return self._finding("concern", clause, detail, f'Do not use "{skill.method}". {advice}')

    @property
    def _least_score(self) -> float:
        """`Skill.least` on the scale of `Task.ranking`."""
        return (1 + self.skill.least) / 2 if self.data.classes else self.skill.least

    @property
    def _name(self) -> str:
        of_two = "sensitivity" in self.skill.of_classes
        return SCORE_NAMES["balanced_accuracy" if of_two else self.data.task.skill]

    @property
    def _score(self) -> str:
        skill, scores = self.skill, self.skill.of_classes
        where = by_horizon(self.data) + (" on the held-out rows" if skill.split == "ood" else "")
        if "sensitivity" in scores:
            rates = (format_estimate(scores[name]) for name in ("sensitivity", "specificity"))
            both = " and its specificity ".join(rates)
            return f"its sensitivity{where} is {both}, where a constant's two add up to 1"
        name, score, chance = self._name, skill.overall.score, 0.5 if self.data.classes else 0
        if scores:
            name, score = "balanced accuracy", scores["balanced_accuracy"]
            chance = round(score.value - skill.gain.value, 3)
        return f"its {name}{where} is {format_in_full(score)} against a constant's {chance:g}"

    @property
    def _figures(self) -> str:
        """With each other view that is lower."""
        skill, lower = self.skill, []
        if skill.within and math.isnan(skill.within.score.value):
            return f"{self._score}, but the outcome hardly varies within an environment"
        if skill.within:
            lower.append(
                f"{format_number(skill.within.score.value)} among cases of one environment"
            )
        # Of a confounder that is the environment, the two say the same.
        said = lower and tuple(self.data.z.columns) == self.data.roles.environment_columns
        if skill.balanced and skill.balanced.is_below(skill.overall) and not said:
            score = format_number(skill.balanced.score.value)
            lower.append(f"{score} {where_unrelated(self.data)}")
        name = f"its {self._name} is " if skill.of_classes else ""
        return f"{self._score}, but {name}{' and '.join(lower)}" if lower else self._score

    def _finding(
        self, outcome: Outcome, clause: str, detail: str = "", advice: str | None = None
    ) -> Finding:
        finding = Finding(
            code="collapsed",
            question="performance",
            outcome=outcome,
            method=self.skill.method,
            brief=f"{capitalised(clause)}.",
            figures=f"{capitalised(self._figures)}.",
            message=f'For "{self.skill.method}": {clause}. {detail}'.strip(),
            advice=advice,
        )
        return finding.model_copy(update={"code": "beats-constant"} if outcome == "clear" else {})
