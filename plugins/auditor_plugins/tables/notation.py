"""Rewrites a file's own notation for numbers and for missing values."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from auditor.api import InputError, format_names
from auditor_plugins.tables.settings import TableSettings

Columns = dict[str, pa.ChunkedArray]

_GAP = "[ '’\u00a0\u202f\u2009]"


def _pattern(decimal: str, thousands: str) -> str:
    in_lakhs = rf"[1-9]\d?(?:{thousands}\d\d)+{thousands}\d{{3}}"
    grouped = rf"[1-9]\d{{0,2}}(?:(?:{thousands}|{_GAP})\d{{3}})+|{in_lakhs}"
    number = rf"(?:(?:\d+|{grouped})(?:{decimal}\d*)?|{decimal}\d+)(?:[eE][-+]?\d+)?"
    return rf"^[<>≤≥]?=?[-+−]?(?:[$€£¥] ?)?[-−]?{number}(?:{_GAP}?[%+$€£¥])?$"


_WRITTEN = {"point": _pattern(r"\.", ","), "comma": _pattern(",", r"\.")}


def rewrite_numbers(
    columns: Columns, chosen: str, delimiter: str | None, skip: Collection[str], notes: list[str]
) -> Columns:
    """Numbers with a decimal point and no separators. `delimiter` is None for a workbook.

    A column shows its own decimal mark, or else takes the one that the rest of the file shows. If
    neither does, "1,234" is left for the engine to ask about, should the column be used.
    """
    columns = dict(columns)
    casts = {name: _casts(column) for name, column in columns.items() if name not in skip}
    marks = {name: _possible_marks(columns[name], casts[name]) for name in casts}
    shown = {mark for possible in marks.values() if len(possible) == 1 for mark in possible}
    if chosen != "auto":
        shown = {chosen}
    point_is_usual = delimiter == "," and shown != {"comma"}
    changed: dict[str, list[str]] = {"point": [], "comma": []}
    for name, possible in marks.items():
        if not possible:
            continue
        # Nothing in a plain column needs rewriting, unless a point marks thousands.
        plain = casts[name] or not _any(columns[name].unique(), f"[,−]|{_GAP}")
        if plain and "point" in possible and (len(possible) == 1 or point_is_usual):
            continue
        if not _any(columns[name], "[.,]"):
            possible = {"point"}
        if len(possible) > 1 and len(shown) != 1:
            if plain and (delimiter == ";" or shown):
                example = columns[name].filter(pc.match_substring(columns[name], "."))[0]
                raise InputError(
                    f'Column "{name}" has numbers such as "{example}", where the point may mark '
                    "decimals or thousands. Name the decimal mark with --set table.decimal=point "
                    "or table.decimal=comma."
                )
            continue
        (mark,) = possible if len(possible) == 1 else shown
        rewritten = _rewrite(columns[name], mark)
        if not rewritten.equals(columns[name]):
            columns[name] = rewritten
            changed[mark].append(name)
    notes += [
        f"The decimal mark was taken to be a {mark}, and any other separator to mark thousands, "
        f"in {format_names(names)} (table.decimal changes this)."
        for mark, names in changed.items()
        if names
    ]
    return columns


def _casts(column: pa.ChunkedArray) -> bool:
    try:
        column[:200].cast(pa.float64())  # A cast that fails is slow, so try a few cells first.
        column.cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return True


def _any(cells: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def _possible_marks(column: pa.ChunkedArray, casts: bool) -> set[str]:
    """The decimal marks under which the column holds numbers; none if it needs no mark."""
    if casts:
        if _any(column[:200], r"\.(\d?\d?|\d{4,})$|^-?0?\."):
            return {"point"}
        if not pc.any(pc.match_substring(column, ".")).as_py():
            return set()
    distinct = column.unique()
    cells = distinct.filter(pc.match_substring_regex(distinct, r"\d"))
    if not _any(cells, f"[.,−]|{_GAP}"):
        return set()
    fits = {
        mark: pc.sum(pc.match_substring_regex(cells, p)).as_py() for mark, p in _WRITTEN.items()
    }
    possible = {mark for mark, count in fits.items() if count == max(fits.values())}
    if max(fits.values()) < 0.9 * len(cells):
        return set()
    return possible


def _rewrite(column: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    thousands = "," if mark == "point" else r"\."
    bare = pc.replace_substring_regex(column, f"{thousands}|{_GAP}", "")
    plain = pc.replace_substring(pc.replace_substring(bare, ",", "."), "−", "-")
    return pc.if_else(pc.match_substring_regex(column, _WRITTEN[mark]), plain, column)


def blank_missing(columns: Columns, settings: TableSettings, notes: list[str]) -> Columns:
    """Empty the cells that the user, or the file's own habit, marks as missing."""
    columns = dict(columns)
    for entry in settings.missing:
        only, _, value = entry.rpartition("=")
        names, value = ([only], value) if only in columns else (list(columns), entry)
        count = 0
        for name in names:
            before = columns[name].null_count
            columns[name] = _blank(columns[name], value.strip())
            count += columns[name].null_count - before
        notes.append(f'As table.missing asks, "{entry}" was read as missing ({count:,} cells).')
    if "NA" not in settings.keep and (names := _na_is_missing(columns)):
        columns |= {name: _blank(columns[name], "NA") for name in names}
        notes.append(
            f'The file writes "NA" for a missing number, so it was read as missing in '
            f"{format_names(names)} too (table.keep changes this)."
        )
    return columns


def _blank(column: pa.ChunkedArray, value: str) -> pa.ChunkedArray:
    """-999 also stands for -999.0."""
    if pa.types.is_nested(column.type) or pa.types.is_null(column.type):
        return column
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    text = pc.replace_substring_regex(column.cast(pa.string()), r"^(-?\d+)\.0+$", r"\1")
    marked = pc.is_in(text, pa.array([value, value.removesuffix(".0")]))
    return pc.if_else(marked, None, column)


def _na_is_missing(columns: Columns) -> list[str]:
    """Columns of words in a file that, as R does, writes NA for every missing value."""
    habit, names = False, []
    for name, column in columns.items():
        if column.type != pa.string() or not pc.any(pc.equal(column, "NA")).as_py():
            continue
        distinct = column.unique()
        others = distinct.filter(pc.not_equal(distinct, "NA"))
        if not _any(others, r"[^\d.eE+-]"):
            habit = True
        # Beside EU and APAC, or beside blank cells, NA is a value.
        elif not column.null_count and not _any(others, r"^[A-Z]{2,5}$"):
            names.append(name)
    return names if habit else []
