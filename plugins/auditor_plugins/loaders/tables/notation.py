"""Rewrites a file's own notation for numbers and for missing values."""

from collections.abc import Container, Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from auditor.api import InputError, Notation, Option, column_key, format_names
from auditor_plugins.loaders.tables.grid import Spill

Columns = dict[str, pa.ChunkedArray]

_GAP = "[ '’\u00a0\u202f\u2009]"
_UNIT = r"[A-Za-zµμ°/][\w/^²³µμ]*|10[\^*]\d+/\w+"
_SIGNS = {"point": (".", ","), "comma": (",", ".")}
"""Under each mark, the sign for decimals and the sign for thousands."""


def _pattern(decimal: str, thousands: str) -> str:
    """Its groups are what comes before a number, the number, and what comes after."""
    in_lakhs = rf"[1-9]\d?(?:{thousands}\d\d)+{thousands}\d{{3}}"
    grouped = rf"[1-9]\d{{0,2}}(?:(?:{thousands}|{_GAP})\d{{3}})+|{in_lakhs}"
    number = rf"(?:(?:\d+|{grouped})(?:{decimal}\d+)?|{decimal}\d+)(?:[eE][-+]?\d+)?"
    before = r"(?:[<>≤≥]=? ?|=|\()?[-+−]?(?:[$€£¥] ?)?[-−]?"
    return rf"^({before})({number})((?:{decimal}|{_GAP}?(?:[%+$€£¥]|{_UNIT}))?\)?)$"


_WRITTEN = {"point": _pattern(r"\.", ","), "comma": _pattern(",", r"\.")}


def rewrite_numbers(
    columns: Columns, chosen: str, delimiter: str | None, skip: Container[str], notes: list[str]
) -> tuple[Columns, dict[str, Notation]]:
    """Numbers with a decimal point and no separators, and the signs that each column had.

    `delimiter` is None for a workbook. A column shows its own decimal mark, or else takes the one
    that the rest of the file shows. If neither does, "1,234" is left for the engine to ask about,
    should the column be used.
    """
    columns, signs = dict(columns), dict[str, Notation]()
    casts, marks = _examine(columns, columns)
    marks = {name: possible for name, possible in marks.items() if possible}
    # Nothing in a plain column needs rewriting, unless a point marks thousands.
    plain = {n for n in marks if casts[n] or not _any(columns[n].unique(), f"[,−]|{_GAP}")}
    all_plain = all(name in plain and "point" in marks[name] for name in marks)
    if chosen == "comma" or delimiter == ";" or not all_plain:  # Otherwise `skip` changes nothing.
        marks = {name: possible for name, possible in marks.items() if name not in skip}
    shown = _shown(marks) if chosen == "auto" else {chosen}
    point_is_usual = delimiter == "," and shown != {"comma"}
    changed: dict[str, list[str]] = {"point": [], "comma": []}
    for name, possible in marks.items():
        if name in plain:
            signs[name] = Notation(decimal=".")
        if name in plain and "point" in possible and (len(possible) == 1 or point_is_usual):
            continue
        if not _any(columns[name], "[.,]"):
            possible = {"point"}
        if len(possible) > 1 and len(shown) != 1:
            if name in plain and (delimiter == ";" or shown):
                raise _unsettled(name, columns[name], ".")
            continue
        (mark,) = possible if len(possible) == 1 else shown
        rewritten, distinct = _rewrite(columns[name], mark), columns[name].unique()
        decimal, thousands = (s if _any(distinct, f"[{s}]") else None for s in _SIGNS[mark])
        if not rewritten.equals(columns[name]):
            columns[name] = rewritten
            changed[mark].append(name)
            thousands = thousands or " "
        signs[name] = Notation(decimal=decimal, thousands=thousands)
    notes += [
        f"The decimal mark was taken to be a {mark}, and any other separator to mark thousands, "
        f"in {format_names(names)} (table.decimal changes this)."
        for mark, names in changed.items()
        if names
    ]
    return columns, signs


def rewrite_as_trained(
    columns: Columns,
    chosen: str,
    delimiter: str | None,
    trained: Mapping[str, Notation | None],
    spill: Spill,
) -> Columns:
    """New rows for a saved model, whose numbers never depend on the other rows.

    "1,5" and "1.5" speak for themselves. "1,234" is read as that sign was in training, or else as
    is usual with the file's delimiter. Where other cells contradict that, the file is refused.
    They settle only what would otherwise be refused.
    """
    columns, known = dict(columns), {key: each for key, each in trained.items() if each}
    casts, marks = _examine(columns, [name for name in columns if column_key(name) in known])
    decimals = {each.decimal for each in known.values()}
    usual = {",": "comma"} if delimiter == ";" else {}
    if delimiter == "," or (delimiter != ";" and "," not in decimals):
        usual["."] = "point"
    shown_by_any = _shown(marks)

    def mark_by(name: str, sign: str) -> str | None:
        """The decimal mark of a number that has only this sign. None if that is not settled."""
        notation = known[column_key(name)]
        shown = marks[name] if len(marks[name]) == 1 else shown_by_any
        by_role = {signs.index(sign): each for each, signs in _SIGNS.items()}
        role = {notation.decimal: by_role[0], notation.thousands: by_role[1]}.get(sign)
        expected = {role or usual[sign]} if role or sign in usual else shown
        # A training file may itself have had one mark in one column, and one in another.
        against = shown - expected
        if len(marks[name]) != 1:
            against -= {each for each, signs in _SIGNS.items() if signs[0] in decimals and role}
        return min(expected) if len(expected) == 1 and not against else None

    for name in marks:
        if casts[name] and (mark_by(name, ".") if chosen == "auto" else chosen) == "point":
            continue
        cells, distinct = columns[name], columns[name].unique()
        doubtful = distinct.filter(_fits(distinct, "point"))
        doubtful = doubtful.filter(_fits(doubtful, "comma"))
        mark = chosen
        for sign in (s for s in ".," if chosen == "auto" and _any(doubtful, f"[{s}]")):
            if (expected := mark_by(name, sign)) is None or mark not in ("auto", expected):
                raise _unsettled(name, doubtful, sign)
            mark = expected
        if mark == "comma" or not casts[name]:
            first, second = ("comma", "point") if mark == "comma" else ("point", "comma")
            texts = pc.if_else(
                _fits(distinct, first), _rewrite(distinct, first), _rewrite(distinct, second)
            )
            if not texts.equals(distinct):
                columns[name] = spill(pc.take(texts, pc.index_in(cells, distinct)))
    return columns


def _examine(columns: Columns, names: Iterable[str]) -> tuple[dict[str, bool], dict[str, set[str]]]:
    """For each that is text, whether it casts to numbers as it stands, and its possible marks."""
    casts = {name: _casts(columns[name]) for name in names if columns[name].type == pa.string()}
    return casts, {name: _possible_marks(columns[name], casts[name]) for name in casts}


def _shown(marks: dict[str, set[str]]) -> set[str]:
    """The decimal marks that some column leaves no doubt of."""
    return {mark for possible in marks.values() if len(possible) == 1 for mark in possible}


def _unsettled(name: str, cells: pa.ChunkedArray, sign: str) -> InputError:
    example = cells.filter(pc.match_substring(cells, sign))[0]
    return InputError(
        f'Column "{name}" has numbers such as "{example}", where the '
        f"{'point' if sign == '.' else 'comma'} may mark decimals or thousands. The decimal mark "
        "needs naming.",
        Option("table.decimal", tuple(_SIGNS)),
    )


def _fits(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(cells, _WRITTEN[mark])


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
    fits = {mark: pc.sum(_fits(cells, mark)).as_py() for mark in _WRITTEN}
    most = max(fits.values())
    return {mark for mark in fits if fits[mark] == most} if most >= 0.9 * len(cells) else set()


def _rewrite(column: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    distinct = column.unique()
    before, number, after = (
        pc.replace_substring_regex(distinct, _WRITTEN[mark], rf"\{group}") for group in (1, 2, 3)
    )
    number = pc.replace_substring_regex(number, f"[{_SIGNS[mark][1]}]|{_GAP}", "")
    after = pc.replace_substring_regex(after, _GAP, " ")
    whole = pc.binary_join_element_wise(before, number, after, "")
    plain = pc.replace_substring(pc.replace_substring(whole, ",", "."), "−", "-")
    texts = pc.if_else(_fits(distinct, mark), plain, distinct)
    return pc.take(texts, pc.index_in(column, distinct))


def blank_listed(
    columns: Columns, listed: tuple[str, ...], notes: list[str], spill: Spill
) -> tuple[Columns, dict[str, tuple[str, ...]]]:
    """Empty the cells that the setting `missing` lists. Also gives the spellings by column."""
    columns, spellings = dict(columns), dict.fromkeys(columns, tuple[str, ...]())
    for entry in listed:
        only, _, value = entry.rpartition("=")
        names = [name for name in columns if column_key(name) == column_key(only)]
        names = [only] if only in columns else names
        value, count = (value if names else entry).strip(), 0
        for name in names or list(columns):
            before = columns[name].null_count
            columns[name] = spill(_blank(columns[name], value))
            count += columns[name].null_count - before
            spellings[name] += (value,)
        notes.append(f'As table.missing asks, "{entry}" was read as missing ({count:,} cells).')
    return columns, spellings


def blank_na(columns: Columns, notes: list[str]) -> Columns:
    """Empty NA among words, if the file writes it for a missing number too, as R does."""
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
    if not (habit and names):
        return columns
    notes.append(
        f'The file writes "NA" for a missing number, so it was read as missing in '
        f"{format_names(names)} too (table.keep changes this)."
    )
    return columns | {name: _blank(columns[name], "NA") for name in names}


def _blank(column: pa.ChunkedArray, value: str) -> pa.ChunkedArray:
    """-999 also stands for -999.0."""
    if pa.types.is_nested(column.type) or pa.types.is_null(column.type):
        return column
    text = pc.replace_substring_regex(column.cast(pa.string()), r"^(-?\d+)\.0+$", r"\1")
    marked = pc.is_in(text, pa.array([value, value.removesuffix(".0")]))
    if not pc.any(marked).as_py():
        return column
    return column.take(pc.if_else(marked, None, pa.array(np.arange(len(column)))))
