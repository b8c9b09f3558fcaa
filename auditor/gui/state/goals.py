"""The questions that the start page offers, and what each asks of the user.

The start page shows them before the engine has loaded, so nothing of it is imported here.
"""

from dataclasses import dataclass
from typing import Literal

GoalName = Literal["sites", "confounder", "method", "unlabelled"]
Field = Literal["outcome", "model", "site", "confounders", "methods", "new_site", "threshold"]


@dataclass(frozen=True)
class Goal:
    title: str
    gives: str
    takes: str
    example: str
    """Its name in `EXAMPLES`."""
    fields: tuple[Field, ...]
    required: tuple[Field, ...]


GOALS: dict[GoalName, Goal] = {
    "sites": Goal(
        "Check my model at new sites",
        "How well your score or model does at each site, where it fails, and what to expect at "
        "the next one.",
        "You need a table of outcomes, and your score's column or your model's file.",
        "new-sites",
        ("outcome", "model", "site", "threshold"),
        ("outcome", "model"),
    ),
    "confounder": Goal(
        "Find out whether it leans on a confounder",
        "How much of a model's skill comes from age, sex, the scanner or the like, and what is "
        "left without it.",
        "You need outcomes and the confounder. Bring a model, or have one trained.",
        "shortcut",
        ("outcome", "model", "confounders", "site"),
        ("outcome", "confounders"),
    ),
    "method": Goal(
        "Choose a method that travels",
        "Several methods are trained on some of your sites and scored at the others, to see "
        "which holds up.",
        "You need a table with the outcome and the inputs, from two sites or more.",
        "travelling",
        ("outcome", "site", "methods"),
        ("outcome", "site"),
    ),
    "unlabelled": Goal(
        "Look at a site with no outcomes yet",
        "A forecast of how a model will do there, and whether its patients are like those that "
        "you know.",
        "You need rows with outcomes, and the new site's rows: one file or several.",
        "no-outcomes",
        ("outcome", "model", "site", "new_site"),
        ("outcome", "site", "new_site"),
    ),
}
