"""Puts the section together."""

from dataclasses import replace

from auditor.api import CheckContext, Dataset, Finding, Predictions, Section
from auditor_plugins.checks.calibration.card import Card, typical_deviation
from auditor_plugins.checks.calibration.exhibits import exhibits
from auditor_plugins.checks.calibration.findings import findings, summary
from auditor_plugins.checks.calibration.strata import shown_environments

_OWN = " The refit is judged here with each row's own confounders, not averaged over them."


def calibration_section(data: Dataset, minimum: float, context: CheckContext) -> Section:
    results = [each for each in context.predictions.values() if each.fits]
    if not results:
        message = "There are no predictions whose calibration could be measured."
        nothing = Finding(code="miscalibration", outcome="not_applicable", message=message)
        return Section(findings=(nothing,))
    if 0 < (shown := len(shown_environments(data))) < len(data.environments):
        context.note(
            f"Calibration covers the {shown} largest of {len(data.environments)} environments."
        )
    cards = [Card.of(_with_own_confounders(each), data) for each in results]
    found = findings(cards, data, minimum * typical_deviation(data), context.alpha)
    controlled = bool(data.roles.confounders) and any(each.marginalised for each in results)
    seen = bool(data.supplied) and data.roles.trained_on in ("training", "all")
    return Section(
        summary=summary(found) + f" {data.roles.training_statement}" * seen + _OWN * controlled,
        findings=tuple(found),
        measures=tuple(measure for card in cards for measure in card.measures()),
        blocks=tuple(exhibits(cards, data)),
    )


def _with_own_confounders(predictions: Predictions) -> Predictions:
    """A marginalised prediction is off within each stratum on purpose, and advice to recalibrate
    it there would put the confounder back."""
    fits = (replace(f, outputs={"prediction": f.outputs["prediction"]}) for f in predictions.fits)
    return replace(predictions, fits=tuple(fits))
