"""What a column's name and values say of how the rows were gathered: by place, batch or time.

Values alone cannot tell 50 wards from 50 diagnoses, since both move the outcome. A ward is a draw
from many that a new site will not share, and a diagnosis is signal. So names count too.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from auditor.api import Dataset, Floats, InputError, Ints, Table
from auditor.api.stats import is_category
from auditor.engine.data.columns import plain_numbers, table_column
from auditor.engine.data.dates import DATE, MONTH
from auditor.engine.data.identifiers import ID_WORD, name_words
from auditor.engine.data.reading import ColumnReading
from auditor.engine.data.role_rules import prediction_columns

# Of a wide table, these first columns are read, and any later one with a telling name.
_MOST_COLUMNS = 100
# A column of times with no more values than this may be an hour or a day of the month.
_LONGEST_CYCLE = 31

_SUFFIX = rf"(?: ?(?:{ID_WORD}|index|label))?"
_CLUSTER = re.compile(
    r"(?:(?:\w+ )?(?:ward|batch|plate|hosp|hospital|clinic|cent(?:re|er)|facility|school|classroom"
    r"|household|litter|cage|herd|farm|village|session|scanner|provider|doctor|physician|surgeon"
    r"|clinician|therapist|teacher|operator|interviewer|rater)"
    r"|(?:study |trial |sub ?)?site|cluster|group|block|family|unit|run|lot|lab|team|practice"
    rf"|store|branch|station|device|machine|psu|hh){_SUFFIX}"
)
_AREA = re.compile(
    rf"(?:\w+ )?(?:city|town|county|country|state|province|region|district|zip|postcode){_SUFFIX}"
)
_TIME = re.compile(
    r"(?:(?:study|calendar|visit|sample) )?(?:t|time|day|week|month|period|(?:time ?)?step|seq"
    rf"|sequence|order|instant){_SUFFIX}|.*\b(?:date|datetime|timestamp)\b.*"
)
_CALENDAR = re.compile(
    r"\b(?:hours?|hr|minute|(?:week|work|working|holi)? ?day|dow|weekend|week|month|mnth|quarter"
    r"|season|year|yr|dayofweek|dayofyear)\b"
)
_BIRTH = re.compile(r"birth|\b(?:dob|born|brth\w*)\b")
_TRAIT = re.compile(
    r"\b(?:diag\w*|dx|icd\w*|drg|procedure|drug|medication|occupation|job|industry|age\w*|band"
    r"|education|income|race|ethnic\w*|language|special\w*|type|category|grade|stage|score|level)\b"
)


@dataclass(frozen=True)
class GroupingColumn:
    """Any column of the table, in the rows of a dataset."""

    name: str
    values: pd.Series
    """Float64 or categorical."""
    is_input: bool
    is_date: bool = False
    is_tagged_time: bool = False

    @cached_property
    def codes(self) -> Ints:
        """A code for each distinct value, and -1 for a blank."""
        return np.asarray(pd.factorize(self.values)[0], dtype=int)

    @cached_property
    def numbers(self) -> Floats:
        """Its numbers, or the positions of its levels. NaN for a blank."""
        if is_category(self.values):
            positions = self.values.cat.codes.to_numpy()
            return np.where(positions < 0, np.nan, positions)
        return self.values.to_numpy()

    @cached_property
    def holds_codes(self) -> bool:
        """Whether it holds levels or whole numbers, either of which may be labels."""
        return is_category(self.values) or not (np.floor(self.numbers) < self.numbers).any()

    @cached_property
    def is_time(self) -> bool:
        """Whether it says when a row was gathered, as a date or a running number does."""
        if self.is_date:
            return self.is_tagged_time or not _BIRTH.search(name_words(self.name))
        if self.is_tagged_time or self._named(_TIME):
            return bool(self.codes.max() >= _LONGEST_CYCLE)
        if is_category(self.values):
            return False
        steps = np.diff(self.numbers[:200])
        return bool(steps[0]) and np.allclose(steps, steps[0], atol=0)

    @property
    def is_calendar(self) -> bool:
        """Whether it follows from the time, as an hour, a weekday or a holiday does."""
        return bool(_CALENDAR.search(name_words(self.name))) and not self.is_time

    @property
    def named_like_cluster(self) -> bool:
        return self._named(_CLUSTER)

    @property
    def named_like_place(self) -> bool:
        # A "group" may as well be the arm of a trial.
        return (self._named(_CLUSTER) or self._named(_AREA)) and name_words(self.name) != "group"

    @property
    def named_like_trait(self) -> bool:
        """Whether it is named as a fact about each case, such as a diagnosis or an age band."""
        return bool(_TRAIT.search(name_words(self.name)))

    def _named(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.fullmatch(name_words(self.name)))


def grouping_columns(
    table: Table, data: Dataset, readings: dict[str, ColumnReading]
) -> list[GroupingColumn]:
    """The table's columns, but for the target, environment, subject and predictions.

    The one that is tagged as the time comes first, so that dependence is sought along it first.
    """
    roles, names = data.roles, list(table.cells.columns)
    outputs = {column for name in roles.predictions for column in prediction_columns(name, names)}
    skipped = {roles.target, roles.time, roles.subject, *outputs, *roles.embedding}
    skipped |= {roles.event, roles.weight}
    skipped.update(roles.environment_columns)
    names = [name for name in names if name not in skipped]
    telling = re.compile("|".join(f"(?:{each.pattern})" for each in (_CLUSTER, _AREA, _TIME)))
    later = [name for name in names[_MOST_COLUMNS:] if telling.fullmatch(name_words(name))]
    columns = []
    if roles.time and data.time is not None:
        times = pd.Series(data.time)
        columns.append(GroupingColumn(roles.time, times, False, data.time_is_date, True))
    for name in names[:_MOST_COLUMNS] + later[:_MOST_COLUMNS]:
        if name in data.x or name in data.z:
            values = (data.x if name in data.x else data.z)[name]
            columns.append(GroupingColumn(name, values, True, readings[name].dates is not None))
        else:
            columns.append(read_untyped(table, name, data.row))
    return columns


def date_columns(table: Table, data: Dataset, columns: list[GroupingColumn]) -> pd.DataFrame:
    """For `Dataset.dates`. `columns` are the table's `grouping_columns`."""
    if data.roles.bins:
        binned = [read_untyped(table, name, data.row) for name in data.roles.environment_columns]
        columns = binned + columns
    dates = [each for each in columns if each.is_date and each.is_time]
    return pd.DataFrame({each.name: each.numbers for each in dates if not is_category(each.values)})


def read_untyped(table: Table, name: str, row: Ints) -> GroupingColumn:
    """A column that no role has had typed, and so must never be refused. `row` is `Rows.row`."""
    cells, rows = table.cells[name], table.cells.index.get_indexer(pd.Index(row))
    first = cells.iloc[:1000].dropna().iloc[:20].astype(str)
    if first.str.fullmatch(f"{DATE}|{MONTH}").sum() > len(first) / 2:
        with suppress(InputError):
            days = table_column(table, name, "numeric").values.to_numpy()
            return GroupingColumn(name, pd.Series(days[rows]), False, True)
    if cells.dtype.kind in "iuf" or pd.to_numeric(first, errors="coerce").notna().all():
        numbers = None if is_category(cells) else plain_numbers(cells, "numeric")
        if numbers is not None:
            finite = np.where(np.isfinite(numbers), numbers, np.nan)
            return GroupingColumn(name, pd.Series(finite[rows]), False)
    text = cells.map(str, na_action="ignore") if cells.dtype == object else cells
    codes, levels = pd.factorize(text)
    codes[np.isin(codes, np.flatnonzero(levels.astype(str) == ""))] = -1
    values = pd.Categorical.from_codes(codes[rows], pd.RangeIndex(len(levels)))
    return GroupingColumn(name, pd.Series(values), False)
