"""The check `attribution`."""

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
from auditor_plugins.shared.references import DROP_ATTRIBUTION


class AttributionSettings(Settings):
    minimum: float = Field(
        default=0.01,
        gt=0,
        le=1,
        description="Of the drops that the check performance finds, the smallest to explain.",
    )


class Attribution(Check):
    """Whether a drop comes from the base rate, harder or unfamiliar cases, or a changed
    relation."""

    id = "attribution"
    title = "Cause of the drop"
    needs = Needs(WITH_SURVIVAL, environments=2, weights=True)
    order = 28
    alpha_weight = 0.25
    uses_predictions = True
    uses = builds_on = ("performance",)
    concerns = (
        Concern(
            code="drop-attribution",
            headline="What lies behind the drop",
            gravity=68,
            question="transfer",
            decides=False,
            restates=("performance-drop",),
        ),
    )
    how = (
        "It takes each model's worst drop, as the check performance finds it, and goes from the "
        "rows at home to the new ones in four steps. Home is reweighted to the new cases that it "
        "has too (harder cases), and its outcome is moved to their rate or level (the base rate). "
        "The new rows with those inputs then take its place (a changed relation), and at last all "
        "the new rows do (unfamiliar cases). The weights come from a cross-fitted model of the "
        "environment given the inputs."
    )
    assumes = (
        "The inputs must overlap, and the weights must be about right. A noisier outcome counts as "
        "a changed relation, and so does an input that the model uses but that is not tagged. "
        "Features are taken one at a time, so their parts do not add up."
    )
    references = (DROP_ATTRIBUTION,)
    settings: AttributionSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.attribution.section import attribution_section

        return attribution_section(data, self.settings.minimum, context)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Attribution]
