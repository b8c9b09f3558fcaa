"""The check `brain_age`: the gap between predicted and true age, and its slope on age."""

from pydantic import Field

from auditor.api import (
    Check,
    CheckContext,
    Dataset,
    FitRequest,
    Needs,
    Section,
    Settings,
    hookimpl,
)
from auditor_plugins.shared.ages import names_age


class BrainAgeSettings(Settings):
    target_is_age: bool | None = Field(
        default=None, description="Whether the target is age. By default its name decides."
    )


class BrainAge(Check):
    """Where the target is age: how far each model's prediction lies from it, and how that gap
    changes with age."""

    id = "brain_age"
    title = "Brain-age gap"
    order = 33
    needs = Needs(("ordinal", "count", "continuous"), weights=True)
    makes_tests = False
    how = (
        "The gap is predicted less true age, on rows that the model was scored on. Its slope on "
        "age is by least squares, with subjects as the independent units."
    )
    assumes = "The slope is one straight line over all ages. The chart shows where it bends."
    settings: BrainAgeSettings

    def fits(self, data: Dataset, methods: tuple[str, ...]) -> list[FitRequest]:
        return [] if self._obstacle(data) else [FitRequest(method) for method in methods]

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.brain_age.section import gap_section

        if obstacle := self._obstacle(data):
            return Section.only(self.id, "not_applicable", f"This check was not run. {obstacle}")
        return gap_section(data, list(context.predictions.values()))

    def _obstacle(self, data: Dataset) -> str | None:
        stated = self.settings.target_is_age
        if not (names_age(data.roles.target) if stated is None else stated):
            return "It needs age as the target."
        if data.arrays is None and not (data.supplied or stated):
            return "It needs scans, or a model of your own."
        return None


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [BrainAge]
