"""What was done differently in two audits: the study, the data and the software."""

from typing import Any

from auditor.api import (
    Block,
    Exporter,
    Provenance,
    Report,
    Section,
    TableBlock,
    TextBlock,
    format_names,
)
from auditor.api.formats import format_label
from auditor.engine.plugins.registry import Registry

Row = tuple[str, str, str]
_MOST_NAMES, _MOST_ROWS, _MOST_NOTES, _MOST_IN_SUMMARY = 12, 40, 8, 3
_FOLLOWING = ("Covariates", "Models", "Checks")
"""Choices that change of themselves with others, as the inputs do when a column is ignored."""


def changes_section(old: Report, new: Report, registry: Registry) -> Section:
    then, now = old.provenance, new.provenance
    study = _differing(_choices(old), _choices(new)) + _settings(then, now, registry)
    data = _files(then, now) + _differing(_counts(then), _counts(now))
    software = _differing(_software(then, now), _software(now, then))
    blocks: list[Block] = [
        _table(title, rows)
        for title, rows in {"The study": study, "The data": data, "The software": software}.items()
        if rows
    ]
    for title, side, other in (("before", then, now), ("after", now, then)):
        if notes := [note for note in side.notes if note not in other.notes]:
            notes[_MOST_NOTES:] = (
                [f"And {len(notes) - _MOST_NOTES:,} more."] if notes[_MOST_NOTES:] else []
            )
            blocks.append(TextBlock(title=f"Assumed or noted only {title}", text="\n".join(notes)))
    sentences = [_study_in_short(study), _data_in_short(then, now)]
    if software:
        sentences.append("The software differs too, which may explain a change.")
    return Section(
        check="changes",
        title="What was done differently",
        summary=" ".join(sentences),
        blocks=tuple(blocks),
    )


def change_in_short(old: Report, new: Report, registry: Registry) -> str:
    """A name for the newer audit, such as 'Confounders: added "age"'."""
    then, now = _choices(old), _choices(new)
    names = [name for name, _, _ in _differing(then, now)]
    moves = {name: f"{name}: {_move(then.get(name), now.get(name))}" for name in names}
    for name, _, after in _settings(old.provenance, new.provenance, registry):
        moves[name] = f"{format_label(name.partition('.')[2])}: {after}"
    chosen = [move for name, move in moves.items() if name not in _FOLLOWING] or [*moves.values()]
    if _files(old.provenance, new.provenance):
        chosen.append("Other files")
    if len(chosen) > _MOST_IN_SUMMARY:
        chosen[_MOST_IN_SUMMARY:] = [f"{len(chosen) - _MOST_IN_SUMMARY:,} more"]
    return "; ".join(chosen) or "The same study again"


def _move(before: Any, after: Any) -> str:
    if not (isinstance(before, tuple) and isinstance(after, tuple) and after):
        return _text(after)
    if all(isinstance(each, float) for each in after):
        return ", ".join(f"{each:g}" for each in after)
    sides = {"added": (after, before), "removed": (before, after)}
    parts = {verb: [e for e in own if e not in other] for verb, (own, other) in sides.items()}
    said = (f"{verb} {format_names(map(str, own), 2)}" for verb, own in parts.items() if own)
    return ", ".join(said) or "another order"


def same_files(then: Provenance, now: Provenance) -> bool:
    """Whether the first table is the same by content, so that its rows stand where they stood."""
    return bool(then.data and now.data and then.data[0].sha256 == now.data[0].sha256)


def _study_in_short(rows: list[Row]) -> str:
    if not rows:
        return "The study is the same."
    if len(rows) <= _MOST_IN_SUMMARY:
        moves = (f"{item.lower()} from {before} to {after}" for item, before, after in rows)
        return f"The study changed: {'; '.join(moves)}."
    return f"The study changed in {len(rows):,} choices."


def _data_in_short(then: Provenance, now: Provenance) -> str:
    rows = f"{then.rows_used:,} rows were used before, and {now.rows_used:,} after"
    if not (then.data and now.data):
        return f"A table was in memory, so it is not known whether it is the same: {rows}."
    if _files(then, now):
        return f"The files differ: {rows}."
    if then.rows_used != now.rows_used:
        return f"The files are the same, but {rows}."
    return "The files are the same."


def _choices(report: Report) -> dict[str, Any]:
    """With every default filled in."""
    p = report.provenance
    checks = [section.check for section in report.sections if section.is_check]
    return {format_label(name): value for name, value in p.roles} | {
        "Remedy": p.remedy,
        "Models": p.methods,
        "Transforms": p.transforms,
        "Checks": tuple(sorted({*checks, *p.checks})),
        "Estimator": p.estimator,
        "Seed": p.seed,
    }


def _settings(then: Provenance, now: Provenance, registry: Registry) -> list[Row]:
    """A report lists no settings of a plugin that it did not use, or whose defaults it kept."""
    defaults: dict[str, dict[str, Any]] = {}
    for entry in registry.entries:
        fields = entry.plugin.settings_model().model_construct().model_dump(mode="json")
        defaults.setdefault(entry.plugin.id, {}).update(fields)
    exporters = {each.id for each in registry.all(Exporter)}
    rows = []
    for id in (each for each in then.settings | now.settings if each not in exporters):
        before, after = (side.settings.get(id, defaults.get(id, {})) for side in (then, now))
        shared = [name for name in before if name in after]
        rows += _differing(*({f"{id}.{n}": side[n] for n in shared} for side in (before, after)))
    return rows


def _files(then: Provenance, now: Provenance) -> list[Row]:
    """By content, so a file may be renamed."""
    cells = []
    for side, other in ((then, now), (now, then)):
        known = {file.sha256 for file in other.data}
        own = [f'"{f.name}" (SHA-256 {f.sha256[:12]}…)' for f in side.data if f.sha256 not in known]
        cells.append(", ".join(own[:_MOST_NAMES]) or "no other")
    return [("Files that differ", cells[0], cells[1])] if cells[0] != cells[1] else []


def _counts(side: Provenance) -> dict[str, Any]:
    return (
        {"Rows read": side.rows_read, "Rows used": side.rows_used}
        | {f"Left out: {reason}": count for reason, count in side.rows_dropped.items()}
        | {f'Rows of the class "{name}"': count for name, count in side.classes.items()}
        | {f'Rows in "{name}"': count for name, count in side.environments.items()}
    )


def _software(side: Provenance, other: Provenance) -> dict[str, Any]:
    """Only what both reports record."""
    versions = {name: each for name, each in side.versions.items() if name in other.versions}
    builds = {f"Build of {n}": each for n, each in side.builds.items() if n in other.builds}
    return versions | builds | {"Device": side.device}


def _differing(then: dict[str, Any], now: dict[str, Any]) -> list[Row]:
    rows = []
    for name in then | now:
        before, after = then.get(name), now.get(name)
        if _text(before, whole=True) == _text(after, whole=True):
            continue
        if isinstance(before, tuple | list) and isinstance(after, tuple | list):
            gone, come = (
                [e for e in before if e not in after],
                [e for e in after if e not in before],
            )
            if len(before) + len(after) > _MOST_IN_SUMMARY * 2 and (gone or come):
                shared = f"{len(before) - len(gone):,} in common"
                cells = [f"{shared}, with {_text(e)}" if e else shared for e in (gone, come)]
                rows.append((name, cells[0], cells[1]))
                continue
        rows.append((name, _text(before), _text(after)))
    return rows


def _text(value: Any, whole: bool = False) -> str:
    if isinstance(value, tuple | list):
        return format_names(map(str, value), len(value) if whole else _MOST_NAMES) or "none"
    if isinstance(value, str):
        return f'"{value}"'
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "none" if value is None else str(value)


def _table(title: str, rows: list[Row]) -> TableBlock:
    more = len(rows) - _MOST_ROWS
    return TableBlock(
        title=title,
        caption=f"And {more:,} more, in the reports' provenance." if more > 0 else "",
        columns=("What", "Before", "After"),
        rows=tuple(rows[:_MOST_ROWS]),
    )
