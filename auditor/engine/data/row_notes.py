"""Notes on what the rows are like, for the report: their units, blanks, weights and events."""

import numpy as np

from auditor.api import Dataset, format_names
from auditor.engine.data.identifiers import named_like_people

# A smaller environment may be blank in a column by chance.
_FEWEST_ROWS = 20
_MOST_BLANK_NOTES = 10


def describe_units(data: Dataset) -> list[str]:
    notes = []
    if data.copies:
        notes.append(
            f"{data.copies:,} rows repeat another row in every input and the target. Copies were "
            "kept on one side of every split, and count once in every test."
        )
    for each in data.identifiers:
        if each.kind == "subject":
            notes.append(f'Intervals and counts of subjects take "{each.column}" as the subject.')
    inputs = [e.column for e in data.identifiers if e.is_personal and e.column in data.roles.inputs]
    if inputs:
        notes.append(f"The values of {format_names(inputs)} are withheld, as they may name people.")
    groups = [name for name in inputs if name in data.subgroups and not named_like_people(name)]
    if groups:
        notes.append(
            f"If the values of {format_names(groups)} only look like names or ids, say so with "
            "--categorical, and the report will name its groups."
        )
    return notes


def describe_blank_columns(data: Dataset) -> list[str]:
    """Which covariates are blank or constant."""
    blank, constant = [], []
    blank_in: dict[int, list[str]] = {}
    sizes = np.bincount(data.environment)
    for name, column in data.x.items():
        known = column.notna().to_numpy()
        if not known.any():
            blank.append(str(name))
        elif not known.all():
            counts = np.bincount(data.environment[known], minlength=len(sizes))
            for code in np.flatnonzero((counts == 0) & (sizes >= _FEWEST_ROWS)).tolist():
                blank_in.setdefault(code, []).append(str(name))
        elif (column == column.iloc[0]).all():
            constant.append(str(name))
    notes = [
        f"{what} in every row, and so of no use to a model: {format_names(names)}."
        for what, names in (("Blank", blank), ("Constant", constant))
        if names
    ]
    return notes + [
        f'Blank throughout "{data.environments[code]}": {format_names(blank_in[code])}.'
        for code in sorted(blank_in)[:_MOST_BLANK_NOTES]
    ]


def describe_weights_and_events(data: Dataset) -> list[str]:
    notes = []
    if data.roles.weight and data.weight is None:
        notes.append(f'The weights in "{data.roles.weight}" are all equal, and so change nothing.')
    elif data.roles.weight:
        notes.append(
            f'Rates, scores and fits are weighted by "{data.roles.weight}". Counts of rows are '
            "not. Intervals allow for the weights and for subjects, but not for a survey's strata."
        )
    if data.follow_up is not None:
        events = np.bincount(data.environment, data.y)
        if names := [
            name for name, count in zip(data.environments, events, strict=True) if not count
        ]:
            notes.append(
                f"No event came by the horizon in {format_names(names)}. Those rows were kept, but "
                "no score of ranking can be given there."
            )
    return notes
