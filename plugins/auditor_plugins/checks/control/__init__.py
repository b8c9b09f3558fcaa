"""The check `control`: whether each model leans on a confounder, and what control changes."""

from typing import TYPE_CHECKING

from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Check,
    CheckContext,
    Concern,
    Dataset,
    FitRequest,
    InputError,
    Needs,
    Option,
    Outline,
    Section,
    Settings,
    hookimpl,
)
from auditor_plugins.shared.advice import IF_IT_PRECEDES
from auditor_plugins.shared.references import CONTROL_VARIABLES, ROBUSTNESS_VALUE

if TYPE_CHECKING:
    from auditor_plugins.shared.leaning import Leanings


class ControlSettings(Settings):
    minimum: float = Field(
        default=0.08,
        gt=0,
        description="The smallest bias that matters, in standard deviations of the target. For "
        "classes it is twice this in log-odds.",
    )
    minimum_drop: float = Field(
        default=0.02,
        gt=0,
        description="The smallest loss of AUC or squared correlation, among rows alike in a "
        "confounder, that matters.",
    )
    concurvity: float = Field(
        default=0.9,
        gt=0,
        lt=1,
        description="The held-out R² above which a confounder cannot be told from the inputs.",
    )
    fallback: str = Field(
        default="refit",
        description="The method to fit if none of the study's controls for confounders, and "
        "you bring no model of your own.",
        json_schema_extra={"names": "method"},
    )


class Control(Check):
    """Whether each model takes credit for a confounder's effect or uses the confounder itself, how
    much of its skill is the confounder's, and what controlling for it changes."""

    id = "control"
    title = "Control for confounders"
    order = 30
    needs = Needs(WITH_SURVIVAL, confounders=1, weights=True)
    uses_predictions = True
    brings = ("maps",)
    concerns = (
        Concern(
            code="omitted-variable-bias",
            headline="A model leans on a confounder",
            gravity=20,
            question="confounding",
            remedy=IF_IT_PRECEDES,
        ),
        Concern(
            code="confounded-skill",
            headline="A model's skill falls among rows alike in a confounder",
            gravity=21,
            question="confounding",
            remedy=IF_IT_PRECEDES,
            restates=("omitted-variable-bias",),
        ),
        Concern(
            code="concurvity",
            headline="A confounder's effect cannot be told from the inputs'",
            gravity=66,
            question="confounding",
            remedy="Collect cases in which the confounder and the inputs vary apart.",
            decides=False,
            restates=("omitted-variable-bias", "confounded-skill"),
        ),
    )
    how = (
        "A cross-fitted ridge learns the inputs' own effect on the target, and what they reveal of "
        "each confounder. A model's bias is the weight that its score gives to those signs beyond "
        "their own effect, or to the confounder itself among rows with the same inputs. A product "
        "of a confounder with another or with the environment is judged in the same way, if the "
        "score clearly follows it. A bias is dropped if it goes once the environment is allowed "
        "for, and the score does not lean on that either. The confounded share is the part of its "
        "skill that is lost among rows alike in the confounder. A method that controls for "
        "confounders adds their direct effects, the bias of an uncontrolled stand-in, the "
        "concurvity (the held-out R² of a confounder from the features) and the robustness value "
        "(the partial R² with both score and target that a hidden cause would need to account for "
        "their link)."
    )
    assumes = (
        "A confounder comes before both the inputs and the outcome, which data cannot show. "
        "Effects add on the link scale. When the inputs all but determine a confounder, or there "
        "are none, only the confounded share can be had. Untagged confounders are not covered, "
        "nor is the part of one that was not recorded."
    )
    references = (CONTROL_VARIABLES, ROBUSTNESS_VALUE)
    settings: ControlSettings

    def analyse(self, data: Dataset, context: CheckContext) -> "Leanings":
        from auditor_plugins.shared.leaning import Leanings
        from auditor_plugins.shared.leaning.features import scan_components

        own, inputs = self.settings, tuple(str(name) for name in data.z if name in data.x)
        return Leanings(
            scan_components(data, context), inputs, context.seed, own.minimum, own.concurvity
        )

    def plan(
        self, data: Dataset, methods: tuple[str, ...], context: CheckContext
    ) -> list[FitRequest]:
        requests = self.fits(data, methods)
        if data.supplied or any(context.method(id).controls_confounders for id in methods):
            return requests
        fallback = context.method(self.settings.fallback)
        if not fallback.controls_confounders:
            raise InputError(
                f'The method "{self.settings.fallback}" does not control for confounders.',
                Option("control.fallback"),
            )
        if not fallback.needs.unmet(Outline.of(data)):
            requests.append(FitRequest(self.settings.fallback))
        return requests

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.control.section import control_section

        leanings = context.analysis(self.id) or self.analyse(data, context)
        return control_section(data, leanings, self.settings.minimum_drop, context)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Control]
