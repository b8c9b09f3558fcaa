"""A report's provenance as tables, for the window and the PDF."""

import json
from typing import Any

from auditor.api.blocks import TableBlock
from auditor.api.formats import format_count
from auditor.api.report import Provenance

_MOST_NAMES = 100


def provenance_tables(provenance: Provenance) -> list[TableBlock]:
    """Those that have a row. The notes, splits and statements are prose, and are left out."""
    p = provenance
    roles = {name: value for name, value in p.roles.model_dump().items() if value}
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
        ("Rows read", f"{p.rows_read:,}"),
        *(("Rows dropped", f"{count:,}: {reason}") for reason, count in p.rows_dropped.items()),
        ("Rows used", f"{p.rows_used:,}"),
    ]
    procedure = [
        ("Methods", ", ".join(p.methods) or "none"),
        *([("Transforms", ", ".join(p.transforms))] if p.transforms else []),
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
    tables = [
        _table("Data", ("Item", "Value"), data),
        _table("Roles", ("Role", "Value"), [(_role(k), _value(v)) for k, v in roles.items()]),
        _table("Classes of the target", ("Class", "Rows", "Share"), _counts(p.classes)),
        _table("Environments", ("Environment", "Rows", "Share"), _counts(p.environments)),
        _table("Procedure", ("Item", "Value"), procedure),
        _table("Chance of a false alarm", ("Checks", "Chance for each"), alarms, shares),
        _table("Settings", ("Plugin", "Settings"), settings),
    ]
    return [table for table in tables if table.rows]


def _table(title: str, columns: tuple[str, ...], rows: list[Any], caption: str = "") -> TableBlock:
    return TableBlock(title=title, columns=columns, rows=tuple(rows), caption=caption)


def _role(field: str) -> str:
    return field.replace("_", " ").capitalize()


def _value(value: Any) -> str:
    if value is None:
        return "not set"
    if isinstance(value, tuple):
        rest = len(value) - _MOST_NAMES
        return ", ".join(value[:_MOST_NAMES]) + f" and {rest:,} more, in the JSON report" * (
            rest > 0
        )
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _counts(counts: dict[str, int]) -> list[tuple[str, str, str]]:
    total = sum(counts.values()) or 1
    return [(name, f"{count:,}", f"{count / total:.1%}") for name, count in counts.items()]
