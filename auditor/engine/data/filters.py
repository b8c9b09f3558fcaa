"""Keeps the rows that meet the user's filters, before anything is learned from the table."""

import operator
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from auditor.api import FEWEST_SUBJECTS, InputError, Mask, Roles, Table, format_names
from auditor.engine.data.columns import Column, local_days, table_column
from auditor.engine.data.conditions import BLANK, Condition, parse_condition
from auditor.engine.data.dates import date_span
from auditor.engine.data.disclosure.flow import filter_reason
from auditor.engine.data.disclosure.inputs import WITHHELD
from auditor.engine.data.identifiers import (
    find_identifiers,
    named_like_people,
    named_like_subjects,
)
from auditor.engine.data.levels import as_truth, match_levels
from auditor.engine.data.role_rules import column_kind
from auditor.engine.data.spellings import NUMBER
from auditor.engine.data.target import declares_order

_MARK = f"{WITHHELD})"
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
# These mean a blank, unless the column has such a level.
_LIKE_BLANK = {"missing", "empty", "null", "none", "na", "nan", "n/a", "?"}
_JOINED = re.compile(r"\s(?:and|or)\s|[&|]", re.IGNORECASE)
_WITH_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
# Above this, two ids can be the same float.
_LARGEST_EXACT = 2.0**53


@dataclass(frozen=True)
class _Match:
    meets: Mask
    blank: Mask
    private: bool = False
    """Whether the filter's values name people, or levels that too few subjects have."""


def filtered(table: Table, roles: Roles, *, skip_absent: bool = False) -> Table:
    """With the filters that have not been applied yet, each counted among the rows left by then.

    With `skip_absent`, one on a column that the table lacks waits for a later call.
    """
    texts = [text for text in dict.fromkeys(roles.where) if text not in table.filters]
    if not texts:
        return table
    keep = np.ones(len(table.cells), dtype=bool)
    dropped, shown, few = dict(table.dropped), dict(table.filters), list(table.few_dropped)
    notes = list(table.notes)
    for text in texts:
        try:
            condition = parse_condition(text, table.cells.columns)
        except InputError:
            if skip_absent:
                continue
            raise
        match = _match(table, roles, condition, text)
        meets = np.where(match.blank, condition.keeps_blanks, match.meets)
        if not (keep & meets).any():
            raise _leaves_nothing(text, int(keep.sum()), bool(meets.any()))
        lost, keep = keep & ~meets, keep & meets
        shown[text] = _without_values(condition) if match.private else text.strip()
        reason = filter_reason(shown[text])
        dropped[reason] = dropped.get(reason, 0) + int(lost.sum())
        if 0 < _count_subjects(table, roles, lost) < FEWEST_SUBJECTS:
            few.append(reason)
        if condition.values and (blank := lost & match.blank).any():
            enough = _count_subjects(table, roles, blank) >= FEWEST_SUBJECTS
            notes.append(
                f'The filter "{shown[text]}" also left out the rows in which that column is blank'
                f'{f" ({blank.sum():,})" if enough else ""}. To keep them, end it with "or blank".'
            )
    return replace(
        table,
        cells=table.cells[keep],
        arrays=table.arrays and table.arrays.take(keep),
        notes=tuple(notes),
        dropped=dropped,
        filters=shown,
        few_dropped=tuple(few),
    )


def _match(table: Table, roles: Roles, condition: Condition, text: str) -> _Match:
    name, kind = condition.column, column_kind(roles, condition.column)
    try:
        if _MARK in condition.values:
            raise InputError(
                "The report withheld its values, as they may name people. Give the filters in "
                "full (--where)."
            )
        if condition.operator in _ORDERS:
            return _compare(table, roles, condition)
        if name == roles.subject:
            return _among_levels(table_column(table, name, ids=True), table, roles, condition)
        column = None
        with suppress(InputError):  # The filter may be there to take out what cannot be read.
            column = table_column(table, name, kind)
        if column and column.reading.dates is not None:
            column = table_column(table, name, "numeric")
        if column and column.kind == "numeric" and (found := _equal(column, table, condition)):
            return replace(found, private=bool(condition.values) and _names_people(column, roles))
        try:
            return _among_levels(table_column(table, name, "categorical"), table, roles, condition)
        except InputError:
            if column and column.kind == "numeric":
                _require_spans(column, table, condition.values)
            raise
    except InputError as error:
        joined = any(_JOINED.search(value) for value in condition.values)
        hint = " Give each condition as a filter of its own." if joined else ""
        message = f'The filter "{text}" cannot be applied. {error.message}{hint}'
        raise InputError(message, error.option) from None


def _compare(table: Table, roles: Roles, condition: Condition) -> _Match:
    """By size, by date, or by the order of levels that the file or the study declares."""
    name, (value,) = condition.column, condition.values
    grades = roles.classes if name == roles.target and roles.task == "ordinal" else ()
    if grades or declares_order(table, name):
        values = table_column(table, name, "categorical").values.cat
        order = list(grades or values.categories)
        named, *own = match_levels(order, [value, *values.categories])
        if named is not None:
            places = [np.nan if level is None else order.index(level) for level in own]
            numbers = np.array([*places, np.nan])[values.codes]
            meets = _ORDERS[condition.operator](numbers, order.index(named))
            return _Match(meets, np.isnan(numbers))
    try:
        column = table_column(table, name, "numeric")
    except InputError as error:
        if error.option is None or error.option.key != "categorical":
            raise
        raise InputError(
            f'Column "{name}" holds neither numbers nor dates, so its values have no order. List '
            f'the levels to keep, as in "{name} in A, B".'
        ) from None
    ((first, last),) = _require_spans(column, table, [value])
    numbers = local_days(table, column)
    # A date stands for the whole of its day, month or year.
    limit = first if condition.operator in ("<", ">=") else last
    return _Match(_ORDERS[condition.operator](numbers, limit), np.isnan(numbers))


def _equal(column: Column, table: Table, condition: Condition) -> _Match | None:
    """None if some value is no number or date, as "89+" is not, or is too long to be exact."""
    spans = [_span(column, table, value) for value in condition.values]
    numbers = local_days(table, column)
    found = np.zeros(len(numbers), dtype=bool)
    for span in spans:
        if span is None or abs(span[0]) >= _LARGEST_EXACT:
            return None
        found |= (span[0] <= numbers) & (numbers <= span[1])
    return _Match(found == (condition.operator == "=="), np.isnan(numbers))


def _among_levels(column: Column, table: Table, roles: Roles, condition: Condition) -> _Match:
    """A value that is no level is an error, since a slip would otherwise keep the wrong rows."""
    levels, values = list(column.values.cat.categories), condition.values
    if condition.bracketed and None not in match_levels(levels, condition.bracketed):
        values = condition.bracketed
    matched = match_levels(levels, values, zeros_matter=column.reading.zeros_matter)
    unknown = [value for value, level in zip(values, matched, strict=True) if level is None]
    if wrong := [value for value in unknown if value.lower() not in _LIKE_BLANK]:
        raise InputError(
            f'Column "{condition.column}" has no value "{wrong[0]}". It has '
            f"{format_names(levels, most=20)}."
        )
    chosen = [level for level in matched if level is not None]
    found, blank = column.values.isin(chosen).to_numpy(), column.values.isna().to_numpy()
    if unknown and condition.operator == "==":
        found, blank = found | blank, np.zeros_like(blank)
    sizes = (_count_subjects(table, roles, (column.values == each).to_numpy()) for each in chosen)
    # The report names small environments anyway.
    rare = condition.column not in roles.environment_columns and any(
        size < FEWEST_SUBJECTS for size in sizes
    )
    private = rare or (bool(chosen) and _names_people(column, roles))
    return _Match(found == (condition.operator == "=="), blank, private)


def _require_spans(
    column: Column, table: Table, values: Iterable[str]
) -> list[tuple[float, float]]:
    spans = []
    for value in values:
        if (span := _span(column, table, value)) is None:
            what = "numbers" if column.reading.dates is None else "dates, such as 2024-01-31"
            raise InputError(
                f'Column "{column.values.name}" holds {what}, and "{value}" is not one of those.'
            )
        spans.append(span)
    return spans


def _span(column: Column, table: Table, value: str) -> tuple[float, float] | None:
    """The least and the greatest number that this text stands for in this column."""
    reading = column.reading
    if reading.dates is not None:
        return date_span(value, reading.notation, reading.dates)
    if reading.zero_or_one and not np.isnan(truth := as_truth(value)):
        return truth, truth
    text = value.replace("−", "-").lower()
    text = text.removesuffix(unit := (reading.unit or "").lower()).removeprefix(unit).strip()
    grouped = _WITH_THOUSANDS.fullmatch(text) and reading.notation.decimal != ","
    text = text.replace(",", "" if grouped else ".")
    if not re.fullmatch(NUMBER, text):
        return None
    number = float(text)
    if str(table.cells[column.values.name].dtype).lower() == "float32":
        number = float(np.float32(number))  # As a double, its 0.1 is more than 0.1.
    return number, number


def _names_people(column: Column, roles: Roles) -> bool:
    name, nothing = str(column.values.name), np.zeros(len(column.values), dtype=int)
    if name == roles.subject or named_like_people(name):
        return True
    if name in roles.environment_columns or column.reading.dates is not None:
        return False
    alone = roles.model_copy(update={"covariates": ()})
    found = find_identifiers({name: column.values}, nothing, nothing, alone)
    return any(each.is_personal for each in found)


def _count_subjects(table: Table, roles: Roles, rows: Mask) -> int:
    """By the subject column, or one that is named like it. Otherwise each row is a subject."""
    names = table.cells.columns
    name = roles.subject or next(filter(named_like_subjects, names), None)
    if name not in names:
        return int(rows.sum())
    ids: pd.Series = table.cells[name][rows]
    return int(ids.nunique() + ids.isna().sum())


def _without_values(condition: Condition) -> str:
    return replace(condition, values=(_MARK,)).text.replace(f"'{_MARK}'", _MARK)


def _leaves_nothing(text: str, rows: int, others_meet: bool) -> InputError:
    which = " that the earlier filters leave" if others_meet else ""
    advice = (
        'A row must meet every filter. For one of several values, write "COLUMN in A, B".'
        if others_meet
        else f"Check its value, and remember that a {BLANK} meets no comparison."
    )
    return InputError(f'None of the {rows:,} rows{which} meets the filter "{text}". {advice}')
