"""The check `calibration`: what each method's calibration means, in words."""

import math
from typing import ClassVar

from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Check,
    CheckContext,
    Concern,
    Dataset,
    Finding,
    Measure,
    Needs,
    Section,
    Settings,
    format_names,
    hookimpl,
)
from auditor.api.requirements import AT_A_THRESHOLD
from auditor_plugins.checks.calibration.assessment import Assessment
from auditor_plugins.checks.calibration.exhibits import exhibits
from auditor_plugins.checks.calibration.face_value import face_value_finding
from auditor_plugins.checks.calibration.gaps import GapFindings
from auditor_plugins.checks.calibration.limits import Limits, verdicts
from auditor_plugins.checks.calibration.strata import shown_environments

_OF_CALLS = "error_rate", *AT_A_THRESHOLD


class CalibrationSettings(Settings):
    minimum: float = Field(
        default=0.17,
        gt=0,
        le=1,
        description=(
            "The smallest calibration error or gap that is a concern, as a share of the target's "
            "mean absolute deviation. For a class, 0.17 also allows odds that are 1.25 times those "
            "predicted, or 1.4 times those in another group."
        ),
    )


class Calibration(Check):
    """Whether predictions can be taken at face value, in all and in each group of rows."""

    id = "calibration"
    title = "Calibration and error rates"
    needs = Needs(WITH_SURVIVAL, weights=True)
    order = 25
    question = "performance"
    alpha_weight = 3.0
    uses_predictions = True
    concerns = (
        Concern(
            code="calibration-gap",
            headline="A prediction does not mean the same in every group",
            gravity=44,
            question="groups",
            restates=("concept-shift",),
            remedy="Recalibrate the model, and choose any threshold, separately for each site or "
            "group where its predictions are off.",
        ),
        Concern(
            code="miscalibration",
            headline="Predictions cannot be taken at face value",
            gravity=46,
            question="performance",
            remedy="Recalibrate on rows that the model was not trained on before using its numbers "
            "as they stand. Its ranking of rows may still be sound.",
        ),
    )
    how = (
        "Observed outcomes are set against those expected, and the slope is that of the outcome on "
        "the prediction, in log-odds for a class. Groups are compared by Mantel and Haenszel's "
        "odds ratio at the same prediction, overall and for its lower and higher values. The "
        "outcome less the prediction is also fitted as a level, a tilt and a bend in the "
        "prediction's rank. The calibration error is the root mean square of that curve, less the "
        "part that noise adds. A gap is the same size for the difference between a group and the "
        "rows that it is compared with."
    )
    assumes = (
        "Finer departures than a bend show only in the reliability plots, so both are lower "
        "bounds. Each side of a gap needs 20 independent rows, and predictions in common. Error "
        "rates are reported and not tested."
    )
    glossary: ClassVar = {
        "calibration": "A model is calibrated if its predictions match the outcomes on average."
    }
    settings: CalibrationSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        results = [each for each in context.predictions.values() if each.fits]
        if not results:
            message = "There are no predictions whose calibration could be measured."
            return Section.only("miscalibration", "not_applicable", message)
        if 0 < (shown := len(shown_environments(data))) < len(data.environments):
            context.note(
                f"Calibration covers the {shown} largest of {len(data.environments)} environments."
            )
        methods = [Assessment.of(each, data) for each in results]
        found = _findings(methods, data, Limits.of(self.settings.minimum, data), context.alpha)
        measures = tuple(
            # A confounder's stratum follows the name, as in "bias[up to 50]".
            Measure.of(
                f"{name}[{stratum.level}]" if stratum.column in data.z else name,
                estimate,
                method=each.method,
                split=stratum.split,
                environment=stratum.environment,
                level=stratum.level,
                confounder=stratum.column,
                threshold=each.threshold.value if each.threshold and name in _OF_CALLS else None,
            )
            for each in methods
            for stratum in each.strata
            for name, estimate in stratum.rates.items()
        )
        return Section(
            summary=_summary(found, methods),
            findings=tuple(found),
            measures=measures,
            blocks=tuple(exhibits(methods, data)),
        )


def _findings(
    methods: list[Assessment], data: Dataset, limits: Limits, alpha: float
) -> list[Finding]:
    """Of `alpha`, 35% goes to the overall tests, 55% to the gaps and 10% to lone environments."""
    strata = [stratum for each in methods for stratum in each.strata]
    wholes = [each.whole for each in methods if each.whole and each.whole.can_be_judged]
    alone = {
        place: limits.errors(place) for m in methods for place in m.places if place.can_be_judged
    }
    for place in strata:
        if place not in alone and place.can_be_judged and not math.isnan(place.error_elsewhere):
            alone[place] = [limits.curve(place, "calibration_error")]
    errors = verdicts({each: limits.errors(each) for each in wholes}, 0.35 * alpha)
    errors |= verdicts(alone, 0.1 * alpha)
    gaps = verdicts({each: limits.gaps(each) for each in strata if each.was_compared}, 0.55 * alpha)

    # The strata of a confounder that is the environment are the environments over again.
    columns = [name for name in data.z.columns if (name,) != data.roles.environment_columns]
    found = []
    for each in methods:
        between, findings = [], GapFindings(each, gaps, data, limits)
        if each.scale != "label" and len(data.environments) > 1:
            between.append(findings.between_environments(errors))
        named = any(finding.outcome == "concern" for finding in between)
        if each.scale != "label":
            between += [findings.between_strata(column) for column in columns]
        found += [face_value_finding(each, errors, data, limits, named), *between]
    if any(math.isnan(rate.value) for each in strata for rate in each.rates.values()):
        message = (
            "Some figures are undefined: a rate where a group has no row of the class, or of the "
            "predicted class, that it is about, a slope where the prediction does not vary or "
            "separates the classes, and a calibration error or gap where there are too few rows."
        )
        found.append(Finding(code="undefined-rate", outcome="not_applicable", message=message))
    return found


def _summary(found: list[Finding], methods: list[Assessment]) -> str:
    def concerns(question: str) -> str:
        own = (f for f in found if f.outcome == "concern" and f.question == question)
        return format_names(dict.fromkeys(finding.method or "" for finding in own))

    sentences = []
    if off := concerns("performance"):
        sentences.append(f"The predictions of {off} cannot be taken at face value.")
    for question, groups in (("transfer", "environment"), ("groups", "group of rows")):
        if uneven := concerns(question):
            sentences.append(f"A prediction of {uneven} does not mean the same in every {groups}.")
    unsure = {each.method for each in methods if each.as_percent}
    sentences += [
        f.message
        for f in found
        if f.code == "miscalibration" and f.method in unsure and f.outcome != "concern"
    ]
    judged = {each.outcome for each in found} - {"not_applicable"}
    if sentences or not judged:
        return " ".join(sentences) or "Calibration could not be judged."
    if judged == {"clear"}:
        return "No comparison that was made allows a fault in calibration large enough to matter."
    doubts = (f" For a supplied model, {each.doubt[0]}." for each in methods if each.doubt)
    return f"No fault in calibration was shown, but one is not ruled out.{next(doubts, '')}"


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Calibration]
