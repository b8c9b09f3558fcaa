"""Roles that a column's name or values suggest."""

import re
from dataclasses import replace
from itertools import chain

from auditor.api import Roles
from auditor.engine.audit.preview import ColumnSummary
from auditor.engine.data.design_columns import FollowUpGuess
from auditor.gui.state.tagging import Part, Tagging

_PERSON = "subject|participant|patient|person|respondent"
# In order of preference, matched against the whole name in any case.
_NAMES: dict[Part, tuple[str, ...]] = {
    "target": ("target|outcome|label|y", "class|response|diagnosis|dx|readmitted|died|mortality"),
    "environment": (
        "(environment|env|site|hospital|cent(re|er)|clinic|scanner|domain)([-_. ]?(id|name|code))?",
        "cohort|batch|institution|school|country|region|state",
    ),
    "subject": (f"({_PERSON})([-_. ]?(id|no|nbr|number))?|sub[-_. ]?id|eid",),
    "prediction": (
        "(y|model)?[-_. ]?(pred|prediction|prob|proba|probability)|y[-_. ]?hat|predicted.*",
        "(model[-_. ]?)?risk([-_. ]?score)?|model[-_. ]?score",
    ),
}
_USUAL_CONFOUNDERS = "age|sex|gender"
_ANY = re.compile("|".join([*chain(*_NAMES.values()), _USUAL_CONFOUNDERS]), re.IGNORECASE)
_MOST_ENVIRONMENTS = 500
_FEWEST_RISKS = 20


def suggested_roles(tagging: Tagging) -> dict[str, Part]:
    """For parts that no column plays yet, among columns that the user has not tagged."""
    untagged = _untagged(tagging)
    # One search narrows thousands of columns down to the few that are worth a closer look.
    free = {name: column for name, column in untagged.items() if _ANY.fullmatch(name.strip())}
    found: dict[str, Part] = {}
    for part, patterns in _NAMES.items():
        if not tagging.members[part]:
            names = (
                name
                for pattern in patterns
                for name in free
                if _named(name, pattern) and _fits(part, free[name], tagging)
            )
            if name := next(names, None):
                found[name] = part
    if (weight := tagging.preview.weight) in untagged and not tagging.members["weight"]:
        found[str(weight)] = "weight"
    # In a table these are ordinary inputs. Beside scans they are nearly always the suspects.
    if tagging.images:
        found |= dict.fromkeys(usual_confounders(tagging), "confounder")
    return found


def usual_confounders(tagging: Tagging) -> list[str]:
    if tagging.members["confounder"]:
        return []
    return [name for name in _untagged(tagging) if _named(name, _USUAL_CONFOUNDERS)]


def likely_risk(tagging: Tagging) -> str | None:
    """The only column whose values look like probabilities, if no prediction is tagged."""
    names = [name for name, column in _untagged(tagging).items() if holds_probabilities(column)]
    return names[0] if len(names) == 1 and not tagging.members["prediction"] else None


def holds_probabilities(column: ColumnSummary) -> bool:
    """Judged by the few values that the preview has."""
    cells = [cell for cell in (*column.examples, *column.first) if cell]
    fractions = all(re.fullmatch(r"0?[.,]\d+|[01]([.,]0*)?|[\d.]+e-\d+", cell) for cell in cells)
    return column.kind == "numeric" and column.distinct >= _FEWEST_RISKS and fractions


def follow_up_guess(tagging: Tagging) -> FollowUpGuess | None:
    """A time and its event, if no event is tagged and the target is one of them or not chosen."""
    guess, roles = tagging.preview.follow_up, tagging.roles
    if guess is None or roles.event or roles.target not in (None, guess.time, guess.event):
        return None
    parts = {*tagging.role(guess.time), *tagging.role(guess.event)}
    return guess if parts <= {"target", "covariate"} else None


def with_follow_up(tagging: Tagging) -> Roles:
    """With the guessed time as the target, its event, and the first of its horizons."""
    if (guess := follow_up_guess(tagging)) is None:
        return tagging.roles
    timed = replace(tagging, roles=tagging.with_column("target", guess.time))
    roles = timed.with_column("event", guess.event)
    return roles.model_copy(update={"horizon": next(iter(guess.horizons), None)})


def _untagged(tagging: Tagging) -> dict[str, ColumnSummary]:
    roles = tagging.roles
    taken = {*roles.ignore, *roles.covariates, *roles.tiered}.union(
        *(names for part, names in tagging.members.items() if part != "covariate")
    )
    return {name: column for name, column in tagging.columns.items() if name not in taken}


def _named(name: str, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, name.strip(), re.IGNORECASE))


def _fits(part: Part, column: ColumnSummary, tagging: Tagging) -> bool:
    if part == "environment":
        return 2 <= column.distinct <= min(_MOST_ENVIRONMENTS, tagging.preview.rows / 5)
    return column.distinct >= (5 if part == "subject" else 2)
