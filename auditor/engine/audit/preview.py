"""A light summary of the data, for tagging columns before an audit."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow.compute as pc

from auditor.api import InputError, Matching, Option, Roles, Table, TaskName
from auditor.engine.data.columns import Column, table_column
from auditor.engine.data.design_columns import FollowUpGuess, suggest_follow_up, suggest_weight
from auditor.engine.data.disclosure.flow import filter_reason
from auditor.engine.data.environments import environment_column
from auditor.engine.data.filters import filtered
from auditor.engine.data.reading import Kind
from auditor.engine.data.role_rules import column_kind
from auditor.engine.data.spellings import as_text
from auditor.engine.data.target import declares_order, guess_task
from auditor.engine.running.context import JobContext
from auditor.engine.running.jobs import Job

_MOST_LEVELS = 500
# A wide table shares this many among its columns of numbers, so that the summary stays small.
_MOST_NUMBERS_LISTED = 100_000
_FEW_NUMBERS = 20
_FIRST_ROWS = 8
_LONGEST_CELL = 200


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    kind: Kind
    missing: float
    """As a share of the rows."""
    distinct: int
    examples: tuple[str, ...]
    levels: dict[str, int]
    """Rows for each value read as a category, or for each bin. Empty if there are too many."""
    task: TaskName | None
    """What would be guessed if this were the target."""
    problem: str | None = None
    """Why an audit could not use the column as it stands."""
    notes: tuple[str, ...] = ()
    """What was assumed in typing it."""
    first: tuple[str, ...] = ()
    """Its first cells as the loader gave them. Those that count as missing are empty."""
    option: Option | None = None
    """The choice that would mend `problem`."""
    is_date: bool = False


@dataclass(frozen=True)
class Preview:
    rows: int
    columns: tuple[ColumnSummary, ...]
    file_column: str | None
    notes: tuple[str, ...]
    matching: Matching | None
    embedding: tuple[str, ...] = ()
    """`Table.embedding`."""
    crossed: ColumnSummary | None = None
    """The environment, where several columns make it."""
    left_out: dict[str, int] = field(default_factory=dict)
    """Rows, by the filter that left them out. All else describes the rows that remain."""
    filter_problem: str | None = None
    """Why the filters cannot be applied. None of them then is."""
    follow_up: FollowUpGuess | None = None
    """Columns that look like a censored time and its event, or are tagged so, with horizons."""
    weight: str | None = None
    """An untagged column that looks like sampling weights."""


@dataclass(frozen=True, kw_only=True)
class PreviewJob(Job):
    label: str = "Reading the data"

    def work(self, context: JobContext) -> Preview:
        table, problem = previewed_table(context)
        roles = self.study.roles
        columns = summarise(table, roles)
        left_out = {text: table.dropped[filter_reason(s)] for text, s in table.filters.items()}
        about = table.file_column, table.notes, table.matching, table.embedding
        crossed = _crossed(columns, table, roles)
        design = suggest_follow_up(table, roles), suggest_weight(table, roles)
        return Preview(len(table.cells), columns, *about, crossed, left_out, problem, *design)


@dataclass(frozen=True, kw_only=True)
class ScanReviewJob(Job):
    """Prepares a cohort's scans, as an audit would, for the verdicts on them."""

    label: str = "Checking the scans"

    def work(self, context: JobContext) -> Matching | None:
        return context.load_table().matching


def previewed_table(context: JobContext) -> tuple[Table, str | None]:
    """The filtered table, or else all of it and what is wrong, so that a filter can be mended."""
    study = context.study
    unfiltered = study.model_copy(update={"roles": study.roles.model_copy(update={"where": ()})})
    table = replace(context, study=unfiltered).load_table(preview=True)
    try:
        return filtered(table, study.roles), None
    except InputError as error:
        return table, error.message


def summarise(table: Table, roles: Roles) -> tuple[ColumnSummary, ...]:
    names = list(table.cells.columns)
    most = int(np.clip(_MOST_NUMBERS_LISTED // max(1, len(names)), _FEW_NUMBERS, _MOST_LEVELS))
    summaries = []
    for name in names:
        summary = _summarise(table, name, roles, most)
        if roles.bins and name == roles.environment:
            summary = _as_environment(summary, table, roles)
        summaries.append(summary)
    return tuple(summaries)


def _summarise(table: Table, name: str, roles: Roles, most_numbers: int) -> ColumnSummary:
    kind = column_kind(roles, name)
    problem, option, task = None, None, None
    try:
        column = table_column(table, name, kind)
    except InputError as error:
        column = table_column(table, name, "categorical")
        problem, option = error.message, error.option
    text, levels = as_text(table.cells[name]), {}
    if column.kind == "categorical":
        values = column.values.cat.codes.to_numpy()
        known, distinct = values >= 0, column.values.nunique()
        if distinct <= _MOST_LEVELS:
            levels = _levels(column)
    else:
        values = column.values.to_numpy()
        known = ~np.isnan(values)
        numbers, counts = np.unique(values[known], return_counts=True)
        distinct = len(numbers)
        if name in (roles.target, *roles.environment_columns):
            most_numbers = _MOST_LEVELS
        elif (numbers % 1).any():
            most_numbers = _FEW_NUMBERS
        if distinct <= most_numbers:
            # Typing a column again is slow, and needless where each number has one plain spelling.
            plain = not column.notes and kind is None and np.abs(numbers).max(initial=0) < 1e15
            if plain and pc.count_distinct(text).as_py() == distinct:
                names = (np.format_float_positional(number + 0.0, trim="-") for number in numbers)
                levels = dict(zip(names, counts.tolist(), strict=True))
            else:
                levels = _levels(table_column(table, name, "categorical"))
    if problem is None:
        many_numbers = column.kind == "numeric" and distinct > _FEW_NUMBERS
        task = (
            "continuous" if many_numbers else guess_task(column, kind, declares_order(table, name))
        )
    # Spread over the table, since its rows are often sorted.
    rows = np.flatnonzero(known)[:: max(1, len(known) // 200)]
    _, places = np.unique(values[rows], return_index=True)
    examples = text.take(rows[np.sort(places)[:5]]).to_pylist()
    first = zip(text[:_FIRST_ROWS].to_pylist(), known, strict=False)
    return ColumnSummary(
        name=name,
        kind=column.kind,
        missing=float(1 - known.mean()) if len(known) else 0.0,
        distinct=distinct,
        examples=tuple(cell[:_LONGEST_CELL] for cell in examples),
        levels=levels,
        task=task,
        problem=problem,
        notes=column.notes,
        first=tuple(cell[:_LONGEST_CELL] if present else "" for cell, present in first),
        option=option,
        is_date=column.reading.dates is not None,
    )


def _crossed(
    columns: tuple[ColumnSummary, ...], table: Table, roles: Roles
) -> ColumnSummary | None:
    parts = [each for each in columns if each.name in roles.environment_columns]
    if not 1 < len(parts) == len(roles.environment_columns):
        return None
    # Bins are offered if either column could take them.
    finest = max(parts, key=lambda each: (each.kind == "numeric", each.distinct))
    return _as_environment(replace(finest, name=roles.environment_name), table, roles)


def _as_environment(summary: ColumnSummary, table: Table, roles: Roles) -> ColumnSummary:
    try:
        levels = _levels(environment_column(table, roles.environment_columns, roles.bins))
    except InputError as error:
        return replace(summary, levels={}, problem=error.message, option=error.option)
    listed = levels if len(levels) <= _MOST_LEVELS else {}
    return replace(summary, levels=listed, distinct=len(levels))


def _levels(column: Column) -> dict[str, int]:
    counts = column.values.value_counts(sort=False)
    return {str(level): int(rows) for level, rows in counts.items() if rows}
