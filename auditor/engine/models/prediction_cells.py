"""Reads the cells of a column of predictions, or of one column for each class."""

import re

import numpy as np
import pandas as pd

from auditor.api import (
    Action,
    Finding,
    Floats,
    InputError,
    ModelOutput,
    Option,
    format_count,
    format_names,
    missing_codes,
)
from auditor.engine.data.columns import plain_numbers, table_column, type_column
from auditor.engine.data.levels import find_level
from auditor.engine.data.role_rules import prediction_columns
from auditor.engine.data.spellings import NUMBER, Spellings
from auditor.engine.models.grades import grade_names, holds_grades
from auditor.engine.models.supplied import OutputReader

_MOST_BANDS = 10


class PredictionCells:
    """The prediction `name` in the table of `reader`, which is given any notes and findings."""

    def __init__(self, name: str, reader: OutputReader) -> None:
        self._name, self._reader, self._order = name, reader, reader.order
        self._data, self._table, self._cells = reader.data, reader.table, reader.table.cells
        self.has_bands = False
        """Whether `output` gave the ranks of words."""

    def output(self, *, ordered: bool) -> ModelOutput:
        """With `ordered`, the user's order of classes is meant for columns, and for no model."""
        name, order = self._name, self._order
        columns = prediction_columns(name, list(self._cells.columns))
        if columns != [name]:
            return self._by_class(columns)
        if order is None:
            if self._data.grades and holds_grades(self._cells[name], self._data):
                labels = table_column(self._table, name, "categorical").values
                return ModelOutput(labels.to_numpy(), scale="class")
            if self._holds_words(name, self._cells[name]):
                raise InputError(
                    f'"{name}" should hold numbers, as the target does, and it holds text. Choose '
                    "another column."
                )
            return ModelOutput(self._numbers(name, self._cells[name]))
        # One number is about the positive class.
        sides = () if ordered and order.stated else self._data.classes
        numbers, percent = self._without_percent_sign(name)
        if numbers is None:
            return self._words(sides)
        return ModelOutput(numbers, sides, "percent" if percent else None)

    def _by_class(self, columns: list[str]) -> ModelOutput:
        name, order = self._name, self._order
        if order is None and self._data.task != "ordinal":
            raise InputError(f'There is no column "{name}".')
        levels = order.levels if order else grade_names(self._data)
        suffixes = {column: column.removeprefix(f"{name}_") for column in columns}
        found = {column: find_level(levels, suffix) for column, suffix in suffixes.items()}
        absent = [f"{name}_{level}" for level in levels if level not in found.values()]
        numbered = [f"{name}_{code}" for code in range(len(columns))]
        if absent and (set(numbered) != set(columns) or len(columns) < len(levels)):
            raise InputError(f'The prediction "{name}" lacks the column {format_names(absent)}.')
        own = numbered if absent else [column for column in columns if found[column]]
        read = {column: self._without_percent_sign(column) for column in columns}
        numbers = {column: values for column, (values, _) in read.items() if values is not None}
        if words := [column for column in own if column not in numbers]:
            raise InputError(f'The column "{words[0]}" should hold numbers, and it holds text.')
        # Another column is a class that no row has if it completes the sum, and "risk_max" is not.
        table = np.column_stack([numbers[column] for column in own])
        whole = np.column_stack(list(numbers.values()))
        if not absent and _gap_to_whole(whole) < min(_gap_to_whole(table), 0.01):
            own, table = list(numbers), whole
        percent = any(read[column][1] for column in own)
        names = tuple(suffixes[column] for column in own)
        return ModelOutput(table, names, "percent" if percent else None)

    def _words(self, sides: tuple[str, ...]) -> ModelOutput:
        """Predicted classes, or bands of risk such as "low" and "high"."""
        name, data, order = self._name, self._data, self._order
        assert order is not None
        column = table_column(self._table, name, "categorical")
        self._reader.notes += column.notes
        words = list(column.values.cat.categories)
        classes = any(order.code(word) is not None or word in ("True", "False") for word in words)
        if classes or not data.task.is_binary or not 1 < len(words) <= _MOST_BANDS:
            return ModelOutput(column.values.to_numpy(), scale="class")
        bands = [band for each in data.roles.classes if (band := find_level(words, each))]
        if not bands and getattr(self._cells[name].dtype, "ordered", False):
            bands = words
        if sorted(bands) != sorted(words):
            raise InputError(
                f'"{name}" should hold numbers or the target\'s levels '
                f"({format_names(order.levels)}), and it has {format_names(words)}. If these are "
                f'bands of risk, order them from the least to the most likely "{data.classes[1]}".',
                Option("classes", tuple(words), ordered=True),
            )
        if data.roles.scale_of(name) not in (None, "score"):
            raise InputError(
                f'"{name}" holds bands of risk, which only rank the rows.',
                Option("scale", ("score",), about=name),
            )
        self._reader.notes.append(f'The bands of "{name}" were ranked in the order given.')
        self.has_bands = True
        ranks = column.values.astype(object).map({band: at for at, band in enumerate(bands)})
        return ModelOutput(ranks.to_numpy(dtype=float), sides, "score")

    def _without_percent_sign(self, name: str) -> tuple[Floats | None, bool]:
        """The numbers, or None for a column of words, and whether they are percentages."""
        cells = self._cells[name]
        if _are_numbers(cells):
            return self._numbers(name, cells), False
        text = cells.astype("string").str.strip()
        marked = text.str.endswith("%").to_numpy(dtype=bool, na_value=False)
        bare = text.str.removesuffix("%").str.strip() if marked.any() else cells
        if self._holds_words(name, bare):
            return None, False
        numbers = self._numbers(name, bare)
        # "0.55" beside "55%" is the same risk.
        if marked.any() and not (numbers[~marked] > 1).any():
            numbers = np.where(marked, numbers, 100 * numbers)
        return numbers, bool(marked.any())

    def _holds_words(self, name: str, cells: pd.Series) -> bool:
        """Not for a word or two among numbers. "<5" and "5-10" are words if there are few."""
        if _are_numbers(cells):
            return False
        spellings, _ = Spellings.of(cells, self._table.notation(name)).without_missing()
        digits, order = spellings.containing(r"\d"), self._order
        if spellings.rows(digits) < spellings.rows(~digits):
            return True
        words = spellings.listed(~spellings.matching(NUMBER))
        if order is None or len(digits) > max(_MOST_BANDS, len(order.levels) + 1):
            return False
        return any(order.code(word) is not None or re.search(r"\d", word) for word in words)

    def _numbers(self, name: str, cells: pd.Series) -> Floats:
        """With NaN in place of any code for "no prediction", which is a finding."""
        column, order = type_column(cells, "numeric", self._table.notation(name)), self._order
        self._reader.notes += column.notes
        values = column.values.to_numpy(dtype=float)
        codes = set(missing_codes(values))
        fractions = values[values % 1 > 0]
        if order and len(np.unique(fractions)) >= 10 and (np.abs(fractions - 0.5) < 0.5).all():
            # Among probabilities, even one -1 or 9 is a code.
            codes.update(values[np.abs(values - 0.5) > 0.5].tolist())
        codes = {code for code in codes if order is None or order.code(f"{code:.10g}") is None}
        coded = np.isin(values, list(codes))
        if codes:
            self._reader.findings.append(
                Finding(
                    code="placeholder",
                    outcome="concern",
                    method=self._name,
                    feature=name,
                    message=f'The prediction "{name}" is '
                    f"{' or '.join(f'{code:.10g}' for code in sorted(codes)[:5])} in "
                    f"{format_count(int(coded.sum()), 'row')}, far from its other values, so this "
                    "stands for a missing prediction. Those rows were not scored.",
                    brief=f"It has a code in place of a prediction in "
                    f"{format_count(int(coded.sum()), 'row')}, which were not scored.",
                    advice="Find out why the model gave no prediction there: it may fail on the "
                    "hardest cases. Then blank those cells, or list the code in table.missing.",
                    actions=tuple(
                        Action.blank("table.missing", name, f"{code:.10g}")
                        for code in sorted(codes)[:5]
                    ),
                )
            )
        return np.where(coded, np.nan, values)


def _gap_to_whole(table: Floats) -> float:
    """How far rows are, on average, from adding up to 1 or to 100, as a share of that."""
    totals = pd.Series(table.sum(axis=1))
    return min(float((totals / whole - 1).abs().mean()) for whole in (1, 100))


def _are_numbers(cells: pd.Series) -> bool:
    return cells.dtype.kind != "m" and plain_numbers(cells, "numeric") is not None
