"""The check `control`: what a method that controls for the confounders shows about each."""

from pydantic import Field

from auditor.api import (
    Check,
    CheckContext,
    Concern,
    Dataset,
    FitRequest,
    InputError,
    Needs,
    Option,
    Section,
    Settings,
    hookimpl,
)
from auditor_plugins.shared.references import CONTROL_VARIABLES, ROBUSTNESS_VALUE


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
    fallback: str = Field(
        default="refit",
        description="The method to fit if none of the study's controls for confounders.",
    )


class Control(Check):
    """Whether an ordinary model takes credit for a confounder's effect, how much, and what
    controlling for it changes."""

    id = "control"
    title = "Control for confounders"
    order = 30
    needs = Needs(tasks=("binary", "ordinal", "count", "continuous"), confounders=1)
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

    def plan(
        self, data: Dataset, methods: tuple[str, ...], context: CheckContext
    ) -> list[FitRequest]:
        # Each record holds its own uncontrolled model, so no baseline is asked for.
        for ids in ([id for id in methods if id not in data.supplied], [self.settings.fallback]):
            if controlling := [id for id in ids if context.method(id).controls_confounders]:
                return [FitRequest(id) for id in controlling]
        raise InputError(
            f'The method "{self.settings.fallback}" does not control for confounders.',
            Option("control.fallback"),
        )

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.control.section import joined, method_section

        own, alpha = self.settings, context.alpha / len(context.predictions)
        sections = {
            request.method: method_section(data, predictions, own.minimum, own.concurvity, alpha)
            for request, predictions in context.predictions.items()
        }
        return joined(sections)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Control]
