"""What a guided start fills in for the user, and what it still needs from them."""

from dataclasses import replace

from auditor.api import Method, format_names
from auditor.engine.study import Study
from auditor.gui.state.choices import Choices
from auditor.gui.state.goals import GOALS, GoalName
from auditor.gui.state.suggestions import (
    follow_up_guess,
    likely_risk,
    suggested_roles,
    usual_confounders,
    with_follow_up,
)
from auditor.gui.state.tagging import Part, Tagging

ADD_NEW_SITE = "Add the new site's rows, with the outcome left blank."


def suggested_parts(goal: GoalName, tagging: Tagging, has_model_file: bool) -> dict[str, Part]:
    """For the parts that no column plays yet."""
    found, fields = suggested_roles(tagging), GOALS[goal].fields
    if has_model_file:
        found = {name: part for name, part in found.items() if part != "prediction"}
    elif "model" in fields and "prediction" not in found.values():
        risk = likely_risk(tagging)
        found |= {risk: "prediction"} if risk and risk not in found else {}
    if "confounders" in fields:
        for name in usual_confounders(tagging):
            found.setdefault(name, "confounder")
    return found


def prefilled(tagging: Tagging, parts: dict[str, Part]) -> Tagging:
    """With these parts, and with the event and a horizon if the target is a follow-up time."""
    tagging = replace(tagging, roles=tagging.with_parts(parts))
    return replace(tagging, roles=with_follow_up(tagging)) if follow_up_guess(tagging) else tagging


def travelling_methods(choices: Choices) -> tuple[str, ...]:
    """The usual methods, and those that learn from the sites without training a network."""
    outline = replace(choices.outline, supplied=False)
    outline = replace(outline, environments=max(2, outline.environments))
    choices = Choices(choices.study.model_copy(update={"methods": ()}), outline, choices.registry)
    across_sites = [
        method.id
        for method in choices.registry.all(Method)
        if method.needs.environments > 1 and not method.uses_torch and not choices.unmet(method)
    ]
    return tuple(dict.fromkeys([*choices.picked(Method), *across_sites]))


def still_needed(goal: GoalName, study: Study, tagging: Tagging, unasked: list[str]) -> str | None:
    """The first thing that the question cannot be answered without.

    `unasked` are the confounders of which the user has not said whether they come first.
    """
    required, roles = GOALS[goal].required, study.roles
    target, site = tagging.column("target"), tagging.column("environment")
    has_model = bool(roles.predictions or study.models)
    if target is None:
        return "Choose the outcome."
    if tagging.task == "survival" and not roles.event:
        return "Choose the column that says whether the event happened."
    if roles.event and roles.horizon is None:
        return "Choose the time by which the event is predicted."
    if "model" in required and not has_model:
        return "Choose the column of your model's predictions, or its file."
    if "new_site" in required and not target.missing:
        return ADD_NEW_SITE
    if "site" in required and (site is None or site.distinct < 2):
        return "Choose the column that names the site. It needs two values or more."
    if has_model and roles.trained_on == "training" and not roles.holdout:
        return "Tick the sites that your model never saw."
    if "confounders" in required and not tagging.members["confounder"]:
        return "Add the column that you suspect of being a confounder."
    if unasked:
        return f"Answer the question about {format_names(unasked, 3)}."
    return None
