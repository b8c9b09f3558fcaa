"""The check `calibration`."""

from typing import ClassVar

from pydantic import Field

from auditor.api import (
    Check,
    CheckContext,
    Concern,
    Dataset,
    Section,
    Settings,
    hookimpl,
)


class CalibrationSettings(Settings):
    minimum: float = Field(
        default=0.05,
        gt=0,
        le=1,
        description=(
            "The smallest calibration error or gap that is a concern, as a share of the target's "
            "mean absolute deviation. 0.05 is 2.5 percentage points for an outcome that half of "
            "the rows have, and a tenth of the rate of a rare one."
        ),
    )


class Calibration(Check):
    """Whether predictions can be taken at face value, by environment and confounder stratum."""

    id = "calibration"
    title = "Calibration and error rates"
    order = 25
    uses_predictions = True
    concerns = (
        Concern(
            code="calibration-gap",
            headline="A prediction does not mean the same in every group",
            gravity=44,
            question="groups",
            remedy="Recalibrate the model, and choose any threshold, separately for each such "
            "group.",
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
        "The outcome less the prediction is fitted as a level, a tilt and a bend in the "
        "prediction's rank. The calibration error is the root mean square of that curve, less the "
        "part that noise adds. A gap is the same size for the difference, at the same prediction, "
        "between an environment or a confounder's stratum and the rows that it is compared with."
    )
    assumes = (
        "Finer departures than a bend show only in the reliability plots, so both are lower "
        "bounds. Each side of a gap needs 20 independent rows, and predictions in common. Error "
        "rates are reported and not tested."
    )
    terms: ClassVar = {
        "calibration": "A model is calibrated if its predictions match the outcomes on average."
    }
    settings: CalibrationSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.calibration.section import calibration_section

        return calibration_section(data, self.settings.minimum, context)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Calibration]
