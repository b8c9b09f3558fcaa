"""The check `comparison`."""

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


class ComparisonSettings(Settings):
    minimum: float = Field(
        default=0.01,
        gt=0,
        le=1,
        description=(
            "The smallest difference that matters: in accuracy, or as a share of the constant "
            "predictor's log loss or squared error."
        ),
    )


class Comparison(Check):
    """Which method to use, and whether any is no better than always predicting the same."""

    id = "comparison"
    title = "Which method"
    order = 22
    uses_predictions = True
    concerns = (
        Concern(
            code="collapsed",
            headline="A model has learned next to nothing",
            gravity=12,
            question="performance",
            remedy="Check the target and the inputs.",
        ),
    )
    how = (
        "Methods are compared in pairs on the same rows, in new environments where there are any, "
        "by accuracy, log loss or squared error. One is recommended only if it clearly leads every "
        "other, and also a constant prediction. A method that is shown to gain next to nothing "
        "over the constant is called collapsed."
    )
    assumes = (
        "The order holds for these environments and these fits. Another seed may order close "
        "methods differently. The best of the methods tried may still be too poor to use."
    )
    settings: ComparisonSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.comparison.section import comparison_section

        return comparison_section(data, self.settings.minimum, context)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Comparison]
