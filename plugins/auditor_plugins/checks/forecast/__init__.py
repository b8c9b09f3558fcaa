"""The check `forecast`."""

from typing import ClassVar

from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Check,
    CheckContext,
    Concern,
    Dataset,
    Needs,
    Section,
    Settings,
    hookimpl,
)


class ForecastSettings(Settings):
    minimum: float = Field(
        default=0.02,
        gt=0,
        le=1,
        description="The smallest forecast drop in AUC, balanced accuracy or R² that is a concern.",
    )
    most_outside: float = Field(
        default=0.25,
        gt=0,
        le=1,
        description=(
            "The share of an environment's rows that may lie outside the labelled ones. With more, "
            "its forecast cannot tell how the model does there."
        ),
    )


class Forecast(Check):
    """How well each model is likely to do in the environments that have no outcomes yet."""

    id = "forecast"
    title = "Forecast without outcomes"
    needs = Needs(WITH_SURVIVAL, unlabelled=True, weights=True)
    quick = True
    order = 24
    alpha_weight = 0.5
    uses_predictions = True
    concerns = (
        Concern(
            code="forecast-drop",
            headline="Predictions are forecast to be worse where there are no outcomes yet",
            gravity=25,
            question="transfer",
            remedy="Plan on the lower score there, and check it on a random sample of outcomes "
            "before use.",
        ),
    )
    how = (
        "The outcome is modelled from the prediction and the inputs in the labelled rows, by ridge "
        "regression and boosted trees. A forecast is the score that this model of the outcome "
        "expects in the new rows. Its interval allows for the luck of those rows, for the error of "
        "that model, and for the errors made when labelled environments are treated as unlabelled."
    )
    assumes = (
        "The same prediction and inputs mean the same outcome in the new environment. No forecast "
        "can see whether they do, so none is ever Clear. The interval holds if that relation "
        "changes no more than it does between the labelled environments. With one of those, the "
        "size of such a change is an assumption."
    )
    glossary: ClassVar = {
        "forecast": "A forecast is the score to expect from the inputs and predictions alone, "
        "where there are no outcomes to measure it."
    }
    settings: ForecastSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.forecast.section import forecast_section

        return forecast_section(data, self.settings.minimum, self.settings.most_outside, context)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Forecast]
