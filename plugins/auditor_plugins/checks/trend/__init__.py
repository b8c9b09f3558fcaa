"""The check `trend`: a model's scores and calibration by period, and when a drift began."""

import numpy as np
from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Block,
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
from auditor_plugins.checks.trend.drifts import Limits, find_drifts
from auditor_plugins.checks.trend.exhibits import Course, drift_measures, exhibits
from auditor_plugins.checks.trend.extent import Extent
from auditor_plugins.checks.trend.finding import DriftFinding
from auditor_plugins.checks.trend.histories import History
from auditor_plugins.checks.trend.periods import Periods

_MOST_SHOWN = 2


class TrendSettings(Settings):
    minimum: float = Field(
        default=Limits.ranking,
        gt=0,
        le=1,
        description="The smallest fall in AUC or rank correlation that is a concern.",
    )
    odds: float = Field(
        default=Limits.odds,
        gt=1,
        description="The smallest factor by which a class's odds may move at the same prediction.",
    )
    distance: float = Field(
        default=Limits.distance,
        gt=0,
        description="The same for a numeric target, in its standard deviations.",
    )
    slope: float = Field(
        default=Limits.slope,
        gt=0,
        description="The smallest change in the calibration slope that is a concern.",
    )


class Trend(Check):
    """Whether a model gets worse as time passes, and since when."""

    id = "trend"
    title = "Over time"
    needs = Needs(WITH_SURVIVAL, time=True, weights=True)
    order = 23
    alpha_weight = 0.5
    uses_predictions = True
    concerns = (
        Concern(
            code="drift",
            headline="The model drifts as time passes",
            gravity=23,
            question="transfer",
            decides=False,
        ),
    )
    how = (
        "It follows one unchanging model: your own, or the one that learned from the earliest "
        "rows, since a model that is retrained can hide a drift. Its ranking, the level of its "
        "predictions and their slope are measured in up to 100 blocks of consecutive rows, within "
        "environments: over all of them, and in each that has 30 outcomes of the scarcer kind. "
        "Each series is searched for a step or a ramp. The test allows for those searches, "
        "and for spells in which neighbouring blocks are alike."
    )
    assumes = (
        "It looks for one lasting change in each measure. A spell that outlasts about a tenth of "
        "the rows, or of one environment's, counts as a change, as a season does in one year's "
        "data. The size of the change that the search picked is somewhat overstated."
    )
    settings: TrendSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        every = [(History.unchanged(data, each), each) for each in context.predictions.values()]
        if not (models := [(history, each) for history, each in every if len(history)]):
            message = "No model scored any rows, so there is nothing to follow over time."
            return Section.only("drift", "not_applicable", message)
        own = self.settings
        limits = Limits(own.minimum, own.odds, own.distance, own.slope)
        found = find_drifts([history for history, _ in models], limits, context.alpha)
        periods = Periods.of(max((history for history, _ in models), key=len))
        extents = [Extent(each, own, limits) for (each, _), own in zip(models, found, strict=True)]
        shown = sorted(range(len(models)), key=lambda at: extents[at].lead is None)[:_MOST_SHOWN]

        findings: list[Finding] = []
        measures: list[Measure] = []
        blocks: dict[int, list[Block]] = {}
        for at, ((history, predictions), extent) in enumerate(zip(models, extents, strict=True)):
            lead, position = extent.lead, None
            if len(data.classes) > 2:
                position = lead.signal.position if lead else None
                position = int(np.bincount(data.y).argmax()) if position is None else position
            course = Course.of(history, periods, position)
            findings.append(DriftFinding(extent, periods, predictions, data).finding())
            measures += [*drift_measures(extent), *course.measures()]
            if at not in shown:
                continue
            # A drift at one site would hardly show in a chart of them all.
            site, again = lead.site if lead else None, None
            if site:
                course = Course.of(history.at(site), periods, position)
            if len(predictions.by_window()) > 1:
                again = Course.of(History.retrained(data, predictions).at(site), periods, position)
            blocks[at] = exhibits(course, again, lead)
        return Section(
            summary=_summary(findings, data),
            findings=tuple(findings),
            measures=tuple(measures),
            blocks=tuple(block for at in shown for block in blocks[at]),
        )


def _summary(findings: list[Finding], data: Dataset) -> str:
    along = f'along "{data.roles.time}"'
    if drifting := [str(each.method) for each in findings if each.outcome == "concern"]:
        verb = "drifts" if len(drifting) == 1 else "drift"
        return (
            f"{format_names(drifting)} {verb} {along}. Scores over all rows mix earlier times with "
            "later ones, so plan on those of the latest periods."
        )
    if all(each.outcome == "clear" for each in findings):
        together = " over the environments together" if len(data.environments) > 1 else ""
        return f"No model drifts {along} by enough to matter{together}, as far as these rows reach."
    return f"No drift for the worse was shown {along}, but one is not ruled out."


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Trend]
