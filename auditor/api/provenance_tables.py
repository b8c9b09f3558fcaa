"""A report's provenance and measures as tables, for the window and the PDF."""

import json
from collections.abc import Sequence
from typing import Any

from auditor.api.blocks import TableBlock
from auditor.api.formats import capitalised, format_count, format_interval, format_label, format_p
from auditor.api.report import About, Measure, Provenance

_MOST_NAMES = 100
_FLOW = "In order. A row that fails several steps counts under the first."


def provenance_tables(provenance: Provenance) -> list[TableBlock]:
    """Those that have a row. The notes, splits and statements are prose, and are left out."""
    p = provenance
    roles = [(format_label(key), _value(value)) for key, value in p.roles if value]
    settings = [
        (plugin, ";  ".join(f"{name} = {_value(value)}" for name, value in values.items()))
        for plugin, values in p.settings.items()
    ]
    files = [
        pair
        for file in p.data
        for pair in (
            ("File", f"{file.name} ({format_count(file.size, 'byte')})"),
            ("SHA-256", file.sha256),
        )
    ]
    data = [
        *(files or [("Source", "A table in memory")]),
        *([("Credit", p.credit)] if p.credit else []),
    ]
    procedure = [
        ("Methods", ", ".join(p.methods) or "none"),
        *([("Transforms", ", ".join(p.transforms))] if p.transforms else []),
        *([("Chosen remedy", p.remedy)] if p.remedy else []),
        *((f"Mended as {name}", model) for name, model in p.mended.items()),
        *([("Effective rows (Kish)", f"{p.effective_size:,.0f}")] if p.effective_size else []),
        ("Estimator", p.estimator),
        ("Seed", str(p.seed)),
        ("Device", p.device),
        ("Created", p.created),
    ]
    software = {"Versions": p.versions, "Build": p.builds, "On the cluster": p.worker_versions}
    procedure += [
        (title, ", ".join(f"{name} {version}" for name, version in versions.items()))
        for title, versions in software.items()
        if versions
    ]
    shares = (
        "The audit allows itself a 5% chance of raising any false concern from a statistical "
        "test, and divides that chance between the checks that make tests."
    )
    alike: dict[float, list[str]] = {}
    for id, share in p.checks.items():
        alike.setdefault(share, []).append(id)
    alarms = [(", ".join(ids), f"{s:.2%}" if s else "no test") for s, ids in alike.items()]
    ends = {capitalised(end): rows for end, rows in p.follow_up.items()}
    tables = [
        _table("Data", ("Item", "Value"), data),
        flow_table(p),
        *filter(None, [p.cohort]),
        _table("Roles", ("Role", "Value"), roles),
        _table("Classes of the target", ("Class", "Rows", "Share"), _counts(p.classes)),
        _table("How follow-up stood at the horizon", ("State", "Rows", "Share"), _counts(ends)),
        _table("Environments", ("Environment", "Rows", "Share"), _counts(p.environments)),
        _table(
            "Environments without outcomes", ("Environment", "Rows", "Share"), _counts(p.unlabelled)
        ),
        _table("Procedure", ("Item", "Value"), procedure),
        _table("Chance of a false alarm", ("Checks", "Chance for each"), alarms, shares),
        _table("Settings", ("Plugin", "Settings"), settings),
    ]
    return [table for table in tables if table.rows]


def flow_table(provenance: Provenance) -> TableBlock:
    """From the rows that were read to those that were used, through each exclusion."""
    left = provenance.rows_read
    steps = [("Rows read", "", f"{left:,}")]
    for reason, count in provenance.rows_dropped.items():
        left -= count
        steps.append((capitalised(reason), f"{count:,}", f"{left:,}"))
    steps.append(("Rows used", "", f"{provenance.rows_used:,}"))
    return _table("Flow of rows", ("Step", "Left out", "Rows"), steps, _FLOW)


def measures_table(measures: Sequence[Measure]) -> TableBlock:
    """With a column for each key that some measure has, so that it can be sorted by any."""
    columns = {"Measure": [measure.name for measure in measures]}
    for key in About.model_fields:
        columns[key.capitalize()] = [_value(getattr(m, key) or "") for m in measures]
    columns |= {
        "Value (95% interval)": [format_interval(m.value, m.low, m.high) for m in measures],
        "Unit": [m.unit or "" for m in measures],
        "p, unadjusted": ["" if m.p_value is None else format_p(m.p_value) for m in measures],
        "Rows": ["" if m.n is None else f"{m.n:,}" for m in measures],
    }
    used = {name: cells for name, cells in columns.items() if any(cells)}
    caption = "id is in distribution, and ood out of distribution." if "Split" in used else ""
    return _table("Measures", tuple(used), list(zip(*used.values(), strict=True)), caption)


def _table(title: str, columns: tuple[str, ...], rows: list[Any], caption: str = "") -> TableBlock:
    return TableBlock(title=title, columns=columns, rows=tuple(rows), caption=caption)


def _value(value: Any) -> str:
    if value is None:
        return "not set"
    if isinstance(value, tuple):
        names, rest = ", ".join(map(str, value[:_MOST_NAMES])), len(value) - _MOST_NAMES
        return f"{names} and {rest:,} more, in the JSON report" if rest > 0 else names
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _counts(counts: dict[str, int]) -> list[tuple[str, str, str]]:
    total = sum(counts.values()) or 1
    return [(name, f"{count:,}", f"{count / total:.1%}") for name, count in counts.items()]
