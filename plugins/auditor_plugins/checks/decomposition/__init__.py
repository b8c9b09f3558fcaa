"""The check `decomposition`."""

from pydantic import Field

from auditor.api import Check, CheckContext, Dataset, FitRequest, Section, Settings, hookimpl
from auditor_plugins.shared.references import HIDDEN_CONFOUNDING


class DecompositionSettings(Settings):
    max_rows: int = Field(
        default=20_000,
        ge=100,
        description="Each method's scored rows are sampled to about this many, for each split.",
    )
    components: int = Field(
        default=8,
        ge=0,
        le=100,
        description="Principal components of a model's features to keep beside its score.",
    )


class Decomposing(Check):
    """Where each method's information about the outcome comes from, and where it is lost."""

    id = "decomposition"
    title = "Why a method wins"
    order = 60
    makes_tests = False
    uses_estimator = True
    how = (
        "What a prediction says about the target, in bits, is split into six terms: what the "
        "model's features know within an environment, four halves that concern the environment, "
        "and what the prediction discards. Terms are computed for each fit and averaged. The four "
        "halves are not assumed to cancel: their sum is the part that comes from telling "
        "environments apart."
    )
    assumes = (
        "The features are reduced to the score and a few principal components. A pattern too "
        "intricate to learn from these rows is missed, so the terms are lower bounds. A model that "
        "is reliably wrong is informative too."
    )
    references = (HIDDEN_CONFOUNDING,)
    settings: DecompositionSettings

    def fits(self, data: Dataset, methods: tuple[str, ...]) -> list[FitRequest]:
        return [FitRequest(method) for method in methods]

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.decomposition.section import decomposition_section

        settings = self.settings
        return decomposition_section(data, settings.max_rows, settings.components, context)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Decomposing]
