"""A section's measures as a table, with a column for each key so that it sorts by any."""

from collections.abc import Sequence

from auditor.api import Measure, TableBlock, format_number, format_p
from auditor.api.report import About


def measures_table(measures: Sequence[Measure]) -> TableBlock:
    columns = {"Measure": [measure.name for measure in measures]}
    for key in About.model_fields:
        columns[key.capitalize()] = [getattr(m, key) or "" for m in measures]
    columns |= {
        "Value": [format_number(m.value) for m in measures],
        "Low": ["" if m.low is None else format_number(m.low) for m in measures],
        "High": ["" if m.high is None else format_number(m.high) for m in measures],
        "Unit": [m.unit or "" for m in measures],
        "p": ["" if m.p_value is None else format_p(m.p_value) for m in measures],
        "Rows": ["" if m.n is None else f"{m.n:,}" for m in measures],
    }
    used = {name: cells for name, cells in columns.items() if any(cells)}
    return TableBlock(
        title="All measures",
        caption="Low and high are the ends of a 95% interval.",
        columns=tuple(used),
        rows=tuple(zip(*used.values(), strict=True)),
    )
