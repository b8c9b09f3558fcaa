"""The check `remedies`: each remedy is tried in environments that it has not seen."""

from dataclasses import replace
from typing import ClassVar

from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Check,
    CheckContext,
    Dataset,
    Finding,
    FitRequest,
    Needs,
    Outline,
    Predictions,
    Remedy,
    Section,
    Settings,
    Step,
    Training,
    hookimpl,
)
from auditor.api.answers import models_in_question
from auditor_plugins.checks.remedies.choice import Choice
from auditor_plugins.checks.remedies.exhibits import blocks, measures
from auditor_plugins.checks.remedies.mended import mended_predictions
from auditor_plugins.checks.remedies.trial import Result, Trial
from auditor_plugins.checks.remedies.wording import CODE, Verdict

_NOT_CALLED_FOR = "No finding called for it."


class RemediesSettings(Settings):
    outcomes: int = Field(
        default=50,
        ge=1,
        description="How many outcomes a new site could supply. A small one gives half its own.",
    )
    minimum: float = Field(
        default=0.003,
        ge=0,
        lt=1,
        description="The least gain that counts, as a share of the model's loss.",
    )
    try_all: bool = Field(
        default=False, description="Also try the remedies that no finding calls for."
    )


class Remedies(Check):
    """Tries the remedies that the findings call for, and names the one that works."""

    id = "remedies"
    title = "Remedies"
    needs = Needs(WITH_SURVIVAL, weights=True)
    order = 36
    question = "remedy"
    makes_tests = False
    uses_predictions = True
    follows_findings = True
    mends = True
    how = (
        "Each remedy is fitted without the environment that it is scored in, and is given from "
        "there only what it is said to need. Its gain is the fall in log loss or squared error on "
        "the same rows. The intervals hold for all the remedies at once. Of those that clearly "
        "gain and tie with the best, the one that needs and changes least is named. Retraining "
        "with up to half of each site's rows is the ceiling. A remedy for confounding is also "
        "judged on rows weighted so that the confounders are unrelated to the outcome."
    )
    assumes = (
        "The gains are those of new rows from these environments, and need not hold at a site "
        "unlike them. Local outcomes are a random sample of a site's, and their gain is the mean "
        "over such samples. With weights, they are sampled as the study's rows were."
    )
    glossary: ClassVar = {
        "recalibrating": "Recalibrating rescales a model's predictions to fit the outcomes, and "
        "leaves their order as it is."
    }
    settings: RemediesSettings

    def steps(self, data: Dataset, context: CheckContext) -> list[Step]:
        return [
            self._trial(model, remedy, data, context)
            for model in _models(data, context)
            for remedy in context.remedies()
            if not self._why_untried(model, remedy, data, context)
        ]

    def run(self, data: Dataset, context: CheckContext) -> Section:
        verdicts = [self._verdict(model, data, context) for model in _models(data, context)]
        if not verdicts:
            return Section.only(CODE, "not_applicable", "There is no model to mend.")
        named = len(verdicts) > 1
        return Section(
            summary=" ".join(each.summary(named) for each in verdicts),
            findings=tuple(finding for each in verdicts for finding in each.findings()),
            measures=tuple(measure for each in verdicts for measure in measures(each)),
            blocks=tuple(block for each in verdicts for block in blocks(each, named)),
            advice=tuple(advice for each in verdicts for advice in each.advice_on_concerns()),
        )

    def mend(self, model: Predictions, data: Dataset, context: CheckContext) -> Predictions | str:
        remedy = next(each for each in context.remedies() if each.id == context.chosen_remedy)
        return mended_predictions(model, data, remedy, self.settings.outcomes, context)

    def _trial(self, model: str, remedy: Remedy, data: Dataset, context: CheckContext) -> Trial:
        trains = None if model in data.supplied or remedy.always_tried else model
        outcomes = self.settings.outcomes if remedy.site_needs == "outcomes" else 0
        torch = remedy.loads_torch(Outline.of(data), context)
        return Trial(model, remedy.id, outcomes, f"Trying {remedy.id}", torch, trains)

    def _why_untried(
        self, model: str, remedy: Remedy, data: Dataset, context: CheckContext
    ) -> str | None:
        if unmet := remedy.needs.unmet(Outline.of(data)):
            return unmet
        if self.settings.try_all or remedy.id == context.chosen_remedy:
            return None
        if remedy.is_called_for(_findings(model, context)):
            return None
        # A fit that the audit has made anyway costs nothing more to judge.
        bare = replace(data, x=data.x[[]], arrays=None)
        training = Training.of(bare, context.predictions[FitRequest(model)], data.unit[:0])
        return None if remedy.amounts_to(training) in context.predictions else _NOT_CALLED_FOR

    def _verdict(self, model: str, data: Dataset, context: CheckContext) -> Verdict:
        remedies = sorted(context.remedies(), key=lambda each: each.order)
        found = {
            remedy: self._why_untried(model, remedy, data, context)
            or context.steps[self._trial(model, remedy, data, context)]
            for remedy in remedies
        }
        treated = {code for remedy in remedies for code in remedy.treats}
        concerns = [f for f in _findings(model, context) if f.outcome == "concern"]
        has_fault = any(f.code in treated and f.question != "groups" for f in concerns)
        results = {remedy: each for remedy, each in found.items() if isinstance(each, Result)}
        return Verdict(
            choice=Choice.of(data, results, self.settings.minimum, has_fault),
            model=context.predictions[FitRequest(model)],
            left_out=any(split.kind == "ood" for split in context.splits),
            can_save=model in data.supplied or context.method(model).can_save,
            untried={remedy: each for remedy, each in found.items() if isinstance(each, str)},
            failed={r: str(each) for r, each in found.items() if isinstance(each, RuntimeError)},
            chosen=context.chosen_remedy,
            drifts=any(f.code == "drift" for f in concerns),
            loses_skill=any(f.code == "performance-drop" for f in concerns),
            was_harmed=any(f.method for f in concerns),
            not_leaning=_not_leaning(concerns, context),
            followed=len(context.followed.data) / len(data) if context.followed else 1.0,
        )


def _models(data: Dataset, context: CheckContext) -> list[str]:
    fitted = [request.method for request, each in context.predictions.items() if each.fits]
    supplied = [model for model in data.supplied if model in fitted]
    return models_in_question(context.sections, supplied, fitted)


def _findings(model: str, context: CheckContext) -> list[Finding]:
    return [f for each in context.sections for f in each.findings if f.method in (None, model)]


def _not_leaning(concerns: list[Finding], context: CheckContext) -> str | None:
    """A model that is clear of confounding, where that is the only fault among these `concerns`."""
    if {f.question for f in concerns if f.method} - {"groups"} != {"confounding"}:
        return None
    outcomes: dict[str, set[str]] = {}
    for finding in (f for each in context.sections for f in each.findings):
        if finding.method and finding.question == "confounding":
            outcomes.setdefault(finding.method, set()).add(finding.outcome)
    return next((m for m, own in outcomes.items() if own - {"not_applicable"} == {"clear"}), None)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Remedies]
