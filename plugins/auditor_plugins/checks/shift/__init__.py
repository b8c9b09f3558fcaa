"""The check `shift`."""

from pydantic import Field

from auditor.api import Check, CheckContext, Concern, Dataset, Needs, Section, Settings, hookimpl
from auditor_plugins.checks.shift.section import shift_section
from auditor_plugins.shared.references import HIDDEN_CONFOUNDING


class ShiftSettings(Settings):
    minimum: float = Field(
        default=0.005, gt=0, le=1, description="The smallest shift that is a concern, in bits."
    )


class Shift(Check):
    """What differs between environments: the outcome, the inputs, or the relation between them."""

    id = "shift"
    title = "Kind of shift"
    needs = Needs(environments=2, outcomes_everywhere=False)
    quick = True
    order = 10
    uses_estimator = True
    concerns = (
        Concern(
            code="concept-shift",
            headline="The same inputs mean different outcomes in different environments",
            gravity=24,
            question="transfer",
            remedy="Validate on labelled cases from each new environment before use, and expect "
            "to recalibrate or refit there.",
        ),
        Concern(
            code="hidden-confounding",
            headline="Something unrecorded may lie behind the differences",
            gravity=26,
            question="confounding",
            remedy="Ask what differs between the environments but is not in the data, and record "
            "it or a proxy for it.",
        ),
        Concern(
            code="label-shift",
            headline="The outcome is distributed differently between environments",
            gravity=60,
            question="transfer",
            remedy="Check calibration in each new environment, and reset decision thresholds "
            "there.",
        ),
        Concern(
            code="covariate-shift",
            headline="The inputs differ between environments",
            gravity=70,
            question="transfer",
            remedy="Check that the training data covers the cases that a new environment will see.",
        ),
        Concern(
            code="conditional-covariate-shift",
            headline="Cases with the same outcome differ between environments",
            gravity=72,
            question="transfer",
            remedy="Look for differences in how the inputs are measured or recorded, and in who "
            "is included.",
        ),
    )
    sees_transforms = True
    how = (
        "With Y the target, X the inputs and E the environment, the estimator measures label shift "
        "I(Y;E), covariate shift I(X;E), conditional covariate shift I(X;E|Y) and concept shift "
        "I(Y;E|X), as mutual information in bits. Each is tested against zero. Where environments "
        "are held out, E is whether a row is held out. All four together are the pattern of a "
        "hidden confounder."
    )
    assumes = (
        "Concept shift can be seen only where the environments' inputs overlap. Two unrelated "
        "shifts give the same pattern as a hidden confounder, and a confounder that is alike in "
        "every environment gives none."
    )
    references = (HIDDEN_CONFOUNDING,)
    settings: ShiftSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        return shift_section(data, self.settings.minimum, context)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Shift]
