"""Reads the target column, and works out the task."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from auditor.api import (
    Action,
    Finding,
    Floats,
    FollowUp,
    InputError,
    Mask,
    Notation,
    Option,
    Roles,
    Table,
    TaskName,
    format_count,
    format_names,
    missing_codes,
)
from auditor.engine.data.columns import Column, type_column
from auditor.engine.data.identifiers import name_words
from auditor.engine.data.levels import are_no_and_yes, find_level, match_levels, require_levels
from auditor.engine.data.reading import Kind
from auditor.engine.data.role_rules import column_kind

# Whole numbers with no more distinct values than this are taken for class codes.
_MOST_CODES = 10
_MOST_CLASSES = 50
# A run of this many whole numbers is taken for a score. Fewer are as likely to be codes of kinds.
_FEWEST_GRADES = 5
_SCORE_NAME = re.compile(r"\b(?:grade|stage|score|severity|rating|scale|level|stars)\b")
_CLASS_NAME = re.compile(r"\b(?:class|label|digit|(?:sub)?type|kind|category|cluster|diagnosis)\b")
_OTHER_READINGS = {
    "ordinal": " They count as grades. If they have no order, choose multiclass (--task).",
    "multiclass": " They count as unordered classes. If they are grades, choose ordinal (--task).",
}
# The square of a larger number overflows the single precision that the learners use.
_LARGEST = 1e18


@dataclass(frozen=True)
class Target:
    """`values` are positions in `classes`, or numbers if there are none. NaN is missing."""

    name: str
    task: TaskName
    values: Floats
    classes: tuple[str, ...]
    notes: tuple[str, ...]
    findings: tuple[Finding, ...] = ()
    grades: tuple[str, ...] = ()
    """The labels of an ordinal target in words. `values` are then positions in these."""
    follow_up: FollowUp | None = None
    excluded: dict[str, Mask] = field(default_factory=dict)
    """The rows whose value is missing, by reason, where there is more than one."""

    def restricted_to(self, keep: Mask) -> "Target":
        """These rows only, without classes that none of them has."""
        distinct, codes = np.unique(self.values[keep], return_inverse=True)
        classes = tuple(self.classes[int(code)] for code in distinct) if self.classes else ()
        if len(distinct) < 2:
            raise _constant(self.name, classes[0] if classes else f"{distinct[0]:g}", len(codes))
        values = codes.astype(float) if classes else self.values[keep]
        return replace(self, values=values, classes=classes)


def read_target(table: Table, roles: Roles) -> Target:
    """Codes such as -9999 are read as missing, unless the user has said that they are classes."""
    if (name := roles.target) is None:
        raise InputError("No target is chosen. Name the column to predict.", Option("target"))
    cells, notation, kind = table.cells[name], table.notation(name), column_kind(roles, name)
    ordered = declares_order(table, name)
    spelled: dict[str, float] = {}
    if kind != "categorical" and roles.task != "multiclass":
        with suppress(InputError):  # What cannot be read as numbers may still be read as classes.
            if (column := type_column(cells, kind, notation)).kind == "numeric":
                spelled = {f"{code:.12g}": code for code in missing_codes(column.values.to_numpy())}
    for typed in (*roles.positive, *notation.keep):
        spelled.pop(find_level(list(spelled), typed) or "", None)
    if not spelled:
        return _read(cells, notation, roles, kind, ordered)
    coded = column.values.isin(spelled.values())
    finding = Finding(
        code="placeholder",
        outcome="concern",
        feature=name,
        message=(
            f'The target "{name}" is {" or ".join(spelled)} in '
            f"{format_count(int(coded.sum()), 'row')}, far from all its other values. That was "
            "taken to mean a missing outcome, and those rows were left out."
        ),
        brief=(
            f'The target "{name}" is {" or ".join(spelled)} in '
            f"{format_count(int(coded.sum()), 'row')}, which were left out as having no outcome."
        ),
        advice="List such codes in table.missing, or in table.keep if they are real values.",
        actions=tuple(Action.blank("table.missing", name, code) for code in spelled),
    )
    return replace(_read(cells.mask(coded), notation, roles, kind, ordered), findings=(finding,))


def check_magnitude(name: str, values: Floats, largest: float = _LARGEST) -> None:
    """Refuse a number too large to compute with."""
    if len(rows := np.flatnonzero(np.abs(values) > largest)):
        raise InputError(
            f'Column "{name}" has {values[rows[0]]:g} in data row {rows[0] + 1}, and numbers may '
            f"reach {largest:g}. If it stands for a missing value, blank it. Otherwise divide the "
            "column by a power of ten."
        )


def _read(
    cells: pd.Series, notation: Notation, roles: Roles, kind: Kind | None, ordered: bool
) -> Target:
    name = str(cells.name)
    if roles.positive and roles.task not in (None, "binary"):
        raise InputError(f"Positive levels make a target binary, but the task is {roles.task}.")
    stated = "binary" if roles.positive else roles.task
    task = stated or guess_task(type_column(cells, kind, notation), kind, ordered)
    in_numbers = task == "ordinal" and _has_numbered_grades(cells, kind, notation)
    kind = "numeric" if in_numbers or task in ("count", "continuous") else "categorical"
    column = type_column(cells, kind, notation)
    if not column.values.count():
        raise InputError(f'The target "{name}" is blank in all {len(cells):,} rows.')
    notes = list(column.notes)
    if not stated:
        other = _OTHER_READINGS.get(task, "")
        notes.append(f'The task was guessed from the values of "{name}": {task}.{other}')

    if column.kind == "numeric":
        values = column.values.to_numpy(dtype=float)
        check_magnitude(name, values)
        if task == "count" and (np.nanmin(values) < 0 or np.nanmax(values % 1) > 0):
            raise InputError(
                f'The target "{name}" has negative or fractional values, so it is not a count. '
                "Read it as continuous.",
                Option("task", ("continuous",)),
            )
        return Target(name, task, values, (), tuple(notes))

    levels = list(column.values.cat.categories)
    if len(levels) == 1:
        raise _constant(name, levels[0], column.values.count())
    codes = column.values.cat.codes.to_numpy()
    if task == "ordinal":
        grades, positions = _grades(name, levels, roles.classes, _is_ordered(cells))
        notes.append(f'The grades of "{name}" count as {describe_grades(grades)}.')
        values = np.where(codes < 0, np.nan, np.array(positions)[codes])
        return Target(name, task, values, (), tuple(notes), grades=grades)
    if task == "multiclass":
        if len(levels) > _MOST_CLASSES:
            raise InputError(
                f'The target "{name}" has {len(levels):,} different values, and at most '
                f"{_MOST_CLASSES} classes are supported. If it holds numbers, choose the task "
                "continuous; otherwise name the positive levels.",
                Option("positive"),
            )
        return Target(name, task, np.where(codes < 0, np.nan, codes), tuple(levels), tuple(notes))

    positive = _positive_levels(name, levels, roles)
    sides = [[level for level in levels if (level in positive) == side] for side in (False, True)]
    classes = tuple(
        " or ".join(side) if len(side) <= 6 else other
        for side, other in zip(sides, ("negative", "positive"), strict=True)
    )
    if not roles.positive:
        notes.append(
            f'The positive class was taken to be "{classes[1]}" (--positive changes this).'
        )
    values = np.where(codes < 0, np.nan, np.isin(levels, positive)[codes])
    return Target(name, task, values, classes, tuple(notes))


def guess_task(column: Column, kind: Kind | None, ordered: bool = False) -> TaskName:
    """`kind` is the type that the user asked for, if any. `ordered` is as `declares_order`."""
    distinct = column.values.nunique()
    if distinct <= 2:
        return "binary"
    if column.kind == "categorical":
        return "ordinal" if ordered else "multiclass"
    numbers = column.values.dropna()
    if kind is not None or (numbers % 1 != 0).any():
        return "continuous"
    words, steps = name_words(str(numbers.name)), numbers.max() - numbers.min()
    is_scale = steps <= min(_MOST_CODES, distinct + 1)
    if is_scale and _SCORE_NAME.search(words):
        return "ordinal"
    if is_scale and distinct >= _FEWEST_GRADES and not _CLASS_NAME.search(words):
        return "ordinal"
    return "multiclass" if distinct <= _MOST_CODES else "continuous"


def declares_order(table: Table, name: str) -> bool:
    """Whether the file says that this column's levels run from low to high."""
    return name not in table.unranked and _is_ordered(table.cells[name])


def describe_grades(grades: tuple[str, ...]) -> str:
    """Such as '0 for "mild", 1 for "severe"'."""
    return ", ".join(f'{number} for "{grade}"' for number, grade in enumerate(grades))


def _is_ordered(cells: pd.Series) -> bool:
    return bool(getattr(cells.dtype, "ordered", False))


def _has_numbered_grades(cells: pd.Series, kind: Kind | None, notation: Notation) -> bool:
    """Also for a category of numbers, unless it is declared in another order than theirs."""
    column = type_column(cells, kind, notation)
    if column.kind == "numeric":
        return True
    numbers = pd.to_numeric(pd.Series(column.values.cat.categories), errors="coerce")
    return bool(numbers.notna().all() and numbers.is_monotonic_increasing)


def _grades(
    name: str, levels: list[str], stated: tuple[str, ...], ordered: bool
) -> tuple[tuple[str, ...], list[int]]:
    """The grades from low to high, and each level's place. One may be stated that no row has."""
    if len(levels) > _MOST_CLASSES:
        raise InputError(
            f'The target "{name}" has {len(levels):,} different words, and at most '
            f"{_MOST_CLASSES} grades are supported. Write it as numbers."
        )
    if ordered and not stated:
        return tuple(levels), list(range(len(levels)))
    matched = match_levels(levels, stated)
    grades = tuple(level or typed for level, typed in zip(matched, stated, strict=True))
    if len(set(grades)) < len(grades) or not set(levels) <= set(grades):
        raise InputError(
            f'The target "{name}" is ordinal, and its grades ({format_names(levels, most=20)}) '
            "need an order. Name each once, from the lowest to the highest.",
            Option("classes", tuple(levels), ordered=True),
        )
    return grades, [grades.index(level) for level in levels]


def _positive_levels(name: str, levels: list[str], roles: Roles) -> list[str]:
    if not roles.positive:
        if len(levels) > 2:
            raise InputError(
                f'The target "{name}" has {len(levels):,} levels ({format_names(levels)}). '
                "For a binary task, name the positive ones.",
                Option("positive", tuple(levels) if len(levels) <= _MOST_CODES else ()),
            )
        # A file may declare 1 = yes and 2 = no.
        return levels[:1] if are_no_and_yes(levels[::-1]) else levels[1:]
    positive = require_levels(levels, roles.positive, f'The target "{name}" has no level')
    if set(positive) == set(levels):
        raise InputError(f'Every level of the target "{name}" is positive. Leave at least one out.')
    return positive


def _constant(name: str, value: str, rows: int) -> InputError:
    return InputError(
        f'The target "{name}" is constant: it has one value ("{value}") in all {rows:,} usable '
        "rows, so there is nothing to predict. Choose another column."
    )
