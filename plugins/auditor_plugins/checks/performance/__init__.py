"""The check `performance`."""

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


class PerformanceSettings(Settings):
    minimum: float = Field(
        default=0.01,
        gt=0,
        le=1,
        description=(
            "The smallest drop that is a concern: in accuracy or AUC, or in squared error as a "
            "share of the target's variance."
        ),
    )


class Performance(Check):
    """How well each method predicts, in the environments it was trained on and in new ones."""

    id = "performance"
    title = "Performance"
    quick = True
    order = 20
    uses_predictions = True
    concerns = (
        Concern(
            code="performance-drop",
            headline="Predictions get worse in another environment",
            gravity=22,
            question="transfer",
            remedy="Plan on the scores of the worse environments, not on the average, and test in "
            "each new environment before use.",
        ),
    )
    how = (
        "A trained method is scored only on rows that it was not trained on. A drop compares a "
        "left-out environment with unseen rows of the training environments, for models with the "
        "same training environments. Drops in accuracy and AUC, or the rise in squared error, are "
        "tested for each method and environment that has 20 independent rows on each side."
    )
    assumes = (
        "Intervals take the fitted models and these environments as given. They leave out the "
        "variation from training again or from drawing other environments. Accuracy is of the most "
        "probable class, so it also moves with how common each class is."
    )
    settings: PerformanceSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.performance.section import performance_section

        return performance_section(data, self.settings.minimum, context)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Performance]
