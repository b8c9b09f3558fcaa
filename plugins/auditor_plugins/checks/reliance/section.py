"""Puts the section together."""

from dataclasses import replace

import numpy as np

from auditor.api import CheckContext, Dataset, Finding, Measure, Predictions, Section
from auditor_plugins.checks.reliance.exhibits import exhibits
from auditor_plugins.checks.reliance.scored import Scored
from auditor_plugins.checks.reliance.verdicts import CODE, findings, judge_reliance, summary


def reliance_section(data: Dataset, minimum: float, context: CheckContext) -> Section:
    results = [each for each in context.predictions.values() if each.fits]
    if not results:
        message = "There are no predictions to test."
        return Section(findings=(Finding(code=CODE, outcome="not_applicable", message=message),))
    scored = {each.request.method: _scored(data, each) for each in results}
    verdicts = judge_reliance(scored, minimum, context.alpha)
    return Section(
        summary=summary(verdicts),
        findings=tuple(
            finding
            for method in scored
            for finding in findings([each for each in verdicts if each.method == method], minimum)
        ),
        measures=tuple(
            Measure.of(
                "confounder_reliance",
                each.own.share,
                "partial R²",
                method=each.method,
                confounder=each.confounder,
            )
            for each in verdicts
        ),
        blocks=tuple(exhibits(verdicts, scored, minimum)),
    )


def _scored(data: Dataset, predictions: Predictions) -> Scored:
    """Held-out rows are scored by a fit of their own. How it differs from the other fits would
    look like reliance on any confounder that goes with the environment."""
    scored = Scored.once(data, predictions)
    held = np.isin(scored.rows.environment, data.held_out) & (not predictions.supplied)
    return replace(scored, model=2 * scored.model + held)
