"""Rows that are copies of others, and columns that never vary."""

import pandas as pd

from auditor.api import Dataset, Finding, format_names

_MOST_COPIES = 0.05


def duplicate_rows(data: Dataset) -> list[Finding]:
    if (copies := data.copies) <= _MOST_COPIES * len(data):
        return []
    message = (
        f"{copies:,} of {len(data):,} rows repeat another row in every input and the target. The "
        "audit counts each once in its tests, but a validation that does not will look too good."
    )
    advice = "Find where the copies come from, such as a join, and remove them."
    return [Finding(code="duplicate-rows", outcome="concern", message=message, advice=advice)]


def constant_columns(columns: pd.DataFrame) -> list[Finding]:
    same = [str(name) for name, values in columns.items() if values.nunique(dropna=False) == 1]
    blank = [name for name in same if not columns[name].count()]
    constant = [name for name in same if name not in blank]
    return [
        Finding(
            code=f"{what}-column",
            outcome="not_applicable",
            feature=names[0] if len(names) == 1 else None,
            message=f"No model can use what is {what} in every row: {format_names(names)}.",
        )
        for what, names in (("blank", blank), ("constant", constant))
        if names
    ]
