"""The check `reliance`."""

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
from auditor_plugins.shared.advice import IF_IT_PRECEDES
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
    needs = Needs(WITH_SURVIVAL, confounders=1, weights=True)
    order = 35
    alpha_weight = 0.3
    uses_predictions = True
    uses = builds_on = ("control",)
    concerns = (
        Concern(
            code="confounder-reliance",
            headline="Predictions depend on a confounder",
            gravity=34,
            question="confounding",
            remedy=IF_IT_PRECEDES,
            decides=False,
            restates=("omitted-variable-bias", "confounded-skill"),
        ),
    )
    how = (
        "The prediction and the confounder are each regressed on the target, and the covariance of "
        "their residuals is tested. Splines let it see curved dependence, and each confounder is "
        "tested given the others. The size is a partial R²: the share of the prediction's "
        "remaining variation that the confounder explains. It is a concern only if the prediction "
        "also depends on the confounder over all rows, and the inputs' own effects do not account "
        "for that."
    )
    assumes = (
        "A sound model can fail this test and a biased one can pass it, so it does not measure "
        "bias. Only tagged confounders are tested. The size is a lower bound, since the splines "
        "miss sharper dependence."
    )
    references = (RESIDUAL_COVARIANCE,)
    settings: RelianceSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.reliance.section import reliance_section

        return reliance_section(data, self.settings.minimum, context)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Reliance]
