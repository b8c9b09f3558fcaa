"""Which roles a table's columns may have, and what untagged columns become."""

import difflib
import fnmatch

from auditor.api import InputError, Roles, Source, format_names
from auditor.engine.data.reading import Kind


def complete_roles(
    roles: Roles,
    columns: list[str],
    file_column: str | None,
    source: Source,
    index_columns: tuple[str, ...] = (),
    regions: tuple[str, ...] = (),
) -> Roles:
    """Check the roles against the columns, and fill in the environment and the covariates.

    `regions` are the columns that an atlas added. Those with no other role are covariates.
    """
    embedding = [
        column
        for name in roles.embedding
        for column in ([name] if name in columns else fnmatch.filter(columns, name) or [name])
    ]
    roles = roles.model_copy(update={"embedding": tuple(dict.fromkeys(embedding))})
    outputs = [c for name in roles.predictions for c in prediction_columns(name, columns)]
    _check_names(roles, columns, outputs)
    roles = roles.model_copy(update={"environment": roles.environment or file_column})
    confounders = tuple(dict.fromkeys(roles.confounders + roles.orthogonalise))
    inputs = roles.covariates + roles.tiered + roles.embedding
    if not roles.covariates and not source.has_images:
        tagged = {roles.target, roles.time, roles.subject, file_column, *confounders, *outputs}
        tagged.update(
            (roles.event, roles.weight), roles.environment_columns, roles.ignore, index_columns
        )
        inputs += tuple(name for name in columns if name not in tagged)
    taken = {roles.target, *confounders, *roles.ignore, *roles.environment_columns}
    inputs += tuple(name for name in regions if name not in taken)
    covariates = tuple(filter(set(inputs).__contains__, columns))
    roles = roles.model_copy(update={"confounders": confounders, "covariates": covariates})
    _check_conflicts(roles)
    return roles


def with_embedding(roles: Roles, joined: tuple[str, ...]) -> Roles:
    """Unless the user tags an embedding, it is those `joined` columns that have no other role."""
    if not joined or roles.embedding:
        return roles
    outputs = (c for name in roles.predictions for c in prediction_columns(name, list(joined)))
    tagged = {roles.target, *roles.confounders, *roles.orthogonalise, *roles.ignore, *outputs}
    return roles.model_copy(update={"embedding": tuple(n for n in joined if n not in tagged)})


def prediction_columns(name: str, columns: list[str]) -> list[str]:
    """The column of that name, or else one column for each class."""
    by_class = [column for column in columns if column.startswith(f"{name}_")]
    return by_class if name not in columns and len(by_class) > 1 else [name]


def column_kind(roles: Roles, name: str) -> Kind | None:
    """The type that the user asked for, if any."""
    if name in roles.categorical:
        return "categorical"
    return "numeric" if name in roles.numeric + roles.embedding else None


def no_such_column(name: str, columns: list[str]) -> str:
    """Two sentences for an error, with the nearest name if one is near."""
    by_case = {column.casefold(): column for column in columns}
    if close := difflib.get_close_matches(name.casefold(), by_case, n=1):
        return f'There is no column "{name}". Did you mean "{by_case[close[0]]}"?'
    return f'There is no column "{name}". The columns are {format_names(columns, most=20)}.'


def _check_names(roles: Roles, columns: list[str], outputs: list[str]) -> None:
    keys = roles.target, *roles.environment_columns, roles.time, roles.subject
    single = [name for name in (*keys, roles.event, roles.weight) if name is not None]
    several = roles.confounders + roles.orthogonalise + roles.covariates + roles.tiered
    several += (*roles.subgroups, *roles.embedding, *outputs)
    present = set(columns)
    for name in (*single, *several, *roles.ignore, *roles.categorical, *roles.numeric):
        if name not in present:
            raise InputError(no_such_column(name, columns))


def _check_conflicts(roles: Roles) -> None:
    tags: dict[str, set[str | None]] = {
        "the target": {roles.target},
        "the environment": set(roles.environment_columns),
        "the time": {roles.time},
        "the subject": {roles.subject},
        "the event": {roles.event},
        "the weight": {roles.weight},
        "a confounder": set(roles.confounders),
        "a covariate": set(roles.covariates),
        "a subgroup": set(roles.subgroups),
        "a prediction": set(roles.predictions),
        "ignored": set(roles.ignore),
        "causal": set(roles.causal),
        "arguably causal": set(roles.arguably_causal),
        "anti-causal": set(roles.anti_causal),
        "categorical": set(roles.categorical),
        "numeric": set(roles.numeric),
    }
    exclusive = {
        "the target": ["the environment", "the subject", "a confounder", "a covariate", "ignored"],
        "the environment": ["the subject", "a covariate", "ignored"],
        "the time": ["the target", "the subject", "a covariate", "a prediction"],
        "the subject": ["a confounder", "a covariate"],
        "a prediction": ["the target", "the environment", "the subject", "a confounder"],
        "ignored": ["a confounder", "a covariate"],
        "a subgroup": ["the target", "the subject"],
        "causal": ["arguably causal", "anti-causal"],
        "arguably causal": ["anti-causal"],
        "categorical": ["numeric"],
    }
    for role in ("the event", "the weight"):
        exclusive[role] = [*exclusive["the target"], "the target", "the time", "a prediction"]
    exclusive["the event"] += ["the weight", "a subgroup"]
    for first, others in exclusive.items():
        for second in others:
            if both := sorted(name for name in tags[first] & tags[second] if name is not None):
                raise InputError(f'Column "{both[0]}" cannot be both {first} and {second}.')
