"""The check `shift`."""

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
from auditor_plugins.shared.references import HIDDEN_CONFOUNDING, RESIDUAL_COVARIANCE


class ShiftSettings(Settings):
    minimum: float = Field(
        default=0.005,
        gt=0,
        le=1,
        description=(
            "The smallest shift that is a concern, in bits. In any one environment, 0.005 stands "
            "for an odds ratio of 1.4 or a difference of 0.17 standard deviations."
        ),
    )


class Shift(Check):
    """What differs between environments: the outcome, the inputs, or the relation between them."""

    id = "shift"
    title = "Kind of shift"
    needs = Needs(WITH_SURVIVAL, environments=2, outcomes_everywhere=False, weights=True)
    quick = True
    order = 10
    alpha_weight = 4.5
    uses_estimator = True
    concerns = (
        Concern(
            code="concept-shift",
            headline="At the same inputs, the outcome differs between environments",
            gravity=24,
            question="transfer",
            remedy="Validate on labelled cases from each new environment before use, and expect "
            "to recalibrate or refit there.",
            decides=False,
        ),
        Concern(
            code="hidden-confounding",
            headline="Something unrecorded may lie behind the differences",
            gravity=26,
            question="confounding",
            remedy="Ask what differs between the environments but is not in the data, and record "
            "it or a proxy for it.",
            decides=False,
        ),
        Concern(
            code="label-shift",
            headline="The outcome is distributed differently between environments",
            gravity=60,
            question="transfer",
            remedy="Check calibration in each new environment, and reset decision thresholds "
            "there.",
            restates=("concept-shift",),
        ),
        Concern(
            code="covariate-shift",
            headline="The inputs differ between environments",
            gravity=70,
            question="transfer",
            remedy="Check that the training data covers the cases that a new environment will see.",
            decides=False,
            restates=("poor-overlap",),
        ),
        Concern(
            code="conditional-covariate-shift",
            headline="Cases with the same outcome differ between environments",
            gravity=72,
            question="transfer",
            remedy="Look for differences in how the inputs are measured or recorded, and in who "
            "is included.",
            decides=False,
            restates=("concept-shift", "poor-overlap", "covariate-shift"),
        ),
    )
    sees_transforms = True
    least_threads = 2
    how = (
        "With Y the target, X the inputs and E the environment, the estimator measures label shift "
        "I(Y;E), covariate shift I(X;E), conditional covariate shift I(X;E|Y) and concept shift "
        "I(Y;E|X), as mutual information in bits. Each is also measured in every environment, "
        "against the training rows or else the others, as an odds ratio or a standardised "
        "difference. Score tests of all the environments' levels and slopes stand beside the "
        "estimator's flexible tests. A shift matters if its bits do, or its size in the worst "
        "environment. The last three together are the pattern of a hidden confounder."
    )
    assumes = (
        "Concept shift can be seen only where the environments' inputs overlap, and its tests need "
        "a model of the outcome or one of the environment to be about right. Two unrelated shifts "
        "give the same pattern as a hidden confounder, and a confounder that is alike in every "
        "environment gives none."
    )
    references = (HIDDEN_CONFOUNDING, RESIDUAL_COVARIANCE)
    settings: ShiftSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.shift.section import shift_section

        return shift_section(data, self.settings.minimum, context)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Shift]
