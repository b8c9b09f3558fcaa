"""Roles that a column's name suggests. None applies until the user accepts it."""

import re
from itertools import chain

from auditor.engine.audit.preview import ColumnSummary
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


def suggested_roles(tagging: Tagging) -> dict[str, Part]:
    """For parts that no column plays yet, among columns that the user has not tagged."""
    roles = tagging.roles
    taken = {*roles.ignore, *roles.covariates, *roles.tiered}.union(
        *(names for part, names in tagging.members.items() if part != "covariate")
    )
    # One search narrows thousands of columns down to the few that are worth a closer look.
    free = {
        n: c for n, c in tagging.columns.items() if n not in taken and _ANY.fullmatch(n.strip())
    }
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
    # In a table these are ordinary inputs. Beside scans they are nearly always the suspects.
    if tagging.images and not tagging.members["confounder"]:
        found |= {n: "confounder" for n in free if _named(n, _USUAL_CONFOUNDERS)}
    return found


def _named(name: str, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, name.strip(), re.IGNORECASE))


def _fits(part: Part, column: ColumnSummary, tagging: Tagging) -> bool:
    if part == "environment":
        return 2 <= column.distinct <= min(_MOST_ENVIRONMENTS, tagging.preview.rows / 5)
    return column.distinct >= (5 if part == "subject" else 2)
