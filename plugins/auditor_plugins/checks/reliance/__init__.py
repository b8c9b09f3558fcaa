"""The check `reliance`."""

from pydantic import Field

from auditor.api import (
    BASIC_TASKS,
    Check,
    CheckContext,
    Concern,
    Dataset,
    Needs,
    Section,
    Settings,
    hookimpl,
)
from auditor_plugins.shared.references import RESIDUAL_COVARIANCE


class RelianceSettings(Settings):
    minimum: float = Field(
        default=0.01,
        gt=0,
        le=1,
        description=(
            "The smallest reliance that is a concern: the share of the variation in predictions "
            "that a confounder explains once the target is known."
        ),
    )


class Reliance(Check):
    """Whether predictions carry information about a confounder beyond what the target gives."""

    id = "reliance"
    title = "Reliance on confounders"
    needs = Needs(BASIC_TASKS, confounders=1)
    order = 35
    alpha_weight = 0.3
    uses_predictions = True
    concerns = (
        Concern(
            code="confounder-reliance",
            headline="Predictions depend on a confounder",
            gravity=34,
            question="confounding",
            remedy="Expect other scores where a confounder is tied to the outcome differently. To "
            "learn whether it biases a model, read the control check, which needs the refit "
            "(--method refit).",
        ),
    )
    how = (
        "The prediction and the confounder are each regressed on the target, and the covariance of "
        "their residuals is tested. Splines let it see curved dependence, and each confounder is "
        "tested given the others. The size is a partial R²: the share of the prediction's "
        "remaining variation that the confounder explains."
    )
    assumes = (
        "Dependence also arises when a confounder acts only through the inputs, so it does not "
        "show bias. Only tagged confounders are tested. The size is a lower bound, since the "
        "splines miss sharper dependence."
    )
    references = (RESIDUAL_COVARIANCE,)
    settings: RelianceSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.reliance.section import reliance_section

        return reliance_section(data, self.settings.minimum, context)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Reliance]
