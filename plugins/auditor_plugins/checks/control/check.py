"""The check `control`, as the engine sees it."""

from pydantic import Field

from auditor.api import Check, CheckContext, Concern, Dataset, FitRequest, Needs, Section, Settings
from auditor_plugins.shared.references import CONTROL_VARIABLES, ROBUSTNESS_VALUE

REFIT = FitRequest("refit")


class ControlSettings(Settings):
    minimum: float = Field(
        default=0.08,
        gt=0,
        description="The smallest bias that matters, in standard deviations of the target.",
    )
    concurvity: float = Field(
        default=0.9,
        gt=0,
        lt=1,
        description="The held-out R² above which a confounder cannot be told from the inputs.",
    )


class Control(Check):
    """Whether an ordinary model takes credit for a confounder's effect, how much, and what the
    refit changes."""

    id = "control"
    title = "Control for confounders"
    order = 30
    needs = Needs(tasks=("binary", "count", "continuous"), confounders=1)
    concerns = (
        Concern(
            code="omitted-variable-bias",
            headline="A confounder biases an ordinary model",
            gravity=20,
            question="confounding",
            remedy="Use the refit where the confounder may relate differently to the target.",
        ),
        Concern(
            code="concurvity",
            headline="A confounder's effect cannot be told from the inputs'",
            gravity=66,
            question="confounding",
            remedy="Collect cases in which the confounder and the inputs vary apart.",
        ),
    )
    how = (
        "Held-out residuals of the target are related to the part of each confounder that the "
        "model's features cannot account for, which gives the confounder's direct effect. The bias "
        "is the part of that effect that the features reveal, and so that an ordinary model "
        "absorbs. Concurvity is the held-out R² of the confounder from the features. The "
        "robustness value says how much of the score, and of the target, a hidden cause would "
        "have to explain (as a partial R²) to account for their link."
    )
    assumes = (
        "Effects add on the link scale. Signal that the features miss counts as a direct effect. "
        "When concurvity is high, the effects of inputs and confounder cannot be told apart. "
        "Untagged confounders are not covered."
    )
    references = (CONTROL_VARIABLES, ROBUSTNESS_VALUE)
    settings: ControlSettings

    def fits(self, data: Dataset, methods: tuple[str, ...]) -> list[FitRequest]:
        # The refit also fits the uncontrolled layer on its own features, so that the two differ
        # in nothing but control.
        return [REFIT]

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.control.section import control_section

        return control_section(data, context.predictions[REFIT], self.settings, context)
