"""The check `attribution`."""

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
from auditor_plugins.shared.references import DROP_ATTRIBUTION


class AttributionSettings(Settings):
    minimum: float = Field(
        default=0.01,
        gt=0,
        le=1,
        description=(
            "The smallest drop that is shared out: in accuracy, or in squared error as a share of "
            "the target's variance."
        ),
    )


class Attribution(Check):
    """How much of a drop in a new environment is due to its inputs, and how much to Y|X."""

    id = "attribution"
    title = "Cause of the drop"
    needs = Needs(BASIC_TASKS, environments=2)
    order = 28
    alpha_weight = 0.25
    uses_predictions = True
    concerns = (
        Concern(
            code="drop-attribution",
            headline="What lies behind the drop",
            gravity=68,
            question="transfer",
        ),
    )
    how = (
        "The training environments and the new one are both reweighted to the inputs that they "
        "share, by a cross-fitted model of the environment given the inputs. The rise in error "
        "that remains is put down to a changed relation between inputs and outcome, and the rest "
        "to different inputs. Only a clear drop is shared out."
    )
    assumes = (
        "The inputs must overlap, and the weights must be about right. An input that the model "
        "uses but that is not tagged counts as a changed relation. Features are taken one at a "
        "time, so their parts do not add up."
    )
    references = (DROP_ATTRIBUTION,)
    settings: AttributionSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.attribution.section import attribution_section

        return attribution_section(data, self.settings.minimum, context)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Attribution]
