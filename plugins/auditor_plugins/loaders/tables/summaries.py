"""Finds rows of totals, means and the like, wherever in the table they stand.

A label alone proves nothing, since "Average" is also a rating and "SD" a state. A row is left out
if its numbers are statistics of other rows, or if it is labelled, unlike the data and at their
edge. A row that is labelled and unlike the data, but among them, is asked about.
"""

import re
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from auditor.api import Floats, InputError, Ints, Mask, Option
from auditor_plugins.loaders.tables.grid import (
    SAMPLE_ROWS,
    Grid,
    Row,
    count_filled,
    has_digit,
    is_fraction,
    is_word,
    to_mask,
)
from auditor_plugins.loaders.tables.settings import TableSettings

_WORDS = (
    r"(?:sub)?totals?|sum|means?|averages?|avg|median|overall|variance|"
    r"std?\.? ?dev|standard (?:deviation|error)|"
    r"summe|gesamt|mittelwert|somme|moyenne|promedio|totale|totaal|gemiddelde"
)
_ABBREVIATIONS = r"n|count|all|s\.?d|std|sem?|var|min|max|minimum|maximum|range|iqr|q[13]"
_LABEL = rf"(?i)(?P<name>\b(?:{_WORDS})\b|^(?:{_ABBREVIATIONS})[.:]?$)"
_SPELLED_OUT = re.compile(rf"(?i)\b(?:{_WORDS})\b")
_PLAIN = r"-?[0-9]+(?:[.,][0-9]+)?"
_EDGE_ROWS = 12
_MOST_COLUMNS = 8
# How unlikely it must be that a row of data agrees with the statistics as well as this one does.
_MOST_CHANCE = 1e-4
_MOST_CHANCE_IF_ODD = 1e-2


def without_summaries(
    grid: Grid, body: Ints, numeric: list[int], file: str, settings: TableSettings, notes: list[str]
) -> Ints:
    if settings.summary_rows == "keep" or not numeric:
        return body
    search = _Search(grid, body, numeric)
    found = np.zeros(len(body), dtype=bool)
    doubtful = []
    for rows, column in search.suspects:
        # The user has said where the data end.
        if settings.footer_rows is not None and rows[0] >= len(body) - _EDGE_ROWS:
            continue
        few = rows[:5]
        cells = grid.rows(body[few])
        odd = all(search.is_odd(row, column, alone=len(rows) == 1) for row in cells)
        spelled_out = _SPELLED_OUT.search(cells[0][column])
        at_edge = len(rows) <= _EDGE_ROWS and search.is_at_edge(rows)
        most = _MOST_CHANCE_IF_ODD if odd else _MOST_CHANCE
        if (odd and spelled_out and at_edge) or search.chance(few, cells) < most:
            found[rows] = True
        elif odd:
            doubtful.append((rows, cells[0][column]))
    for rows, label in sorted(doubtful, key=lambda each: each[0][0]):
        # A row of "SD" belongs to a row of "Mean" beside it, and any odd row to one above it.
        beside = np.isin(search.blocks[rows], search.blocks[found]).all()
        is_spelled_out = _SPELLED_OUT.search(label)
        if (beside and re.search(_LABEL, label)) or found[np.maximum(rows - 1, 0)].all():
            found[rows] = True
        elif is_spelled_out and settings.summary_rows == "auto":
            raise InputError(
                f'Row {body[rows[0]] + 1} of "{file}" is labelled as a total or a mean, but its '
                "numbers do not follow from the other rows, so it may be data.",
                Option("table.summary_rows", ("drop", "keep")),
            )
        elif is_spelled_out:
            found[rows] = True
    if found.any():
        notes.append(
            f"Rows of totals, means or other statistics were left out ({found.sum():,}; "
            "table.summary_rows changes this)."
        )
    return body[~found]


class _Search:
    """Sets suspect rows against the ordinary ones. Rows are counted within `body`."""

    def __init__(self, grid: Grid, body: Ints, numeric: list[int]) -> None:
        self.grid, self.body, self.numeric = grid, body, numeric
        self.suspects = self._labelled()
        self.suspect = np.zeros(len(body), dtype=bool)
        for rows, _ in self.suspects:
            self.suspect[rows] = True
        # The last rows may be labelled in any language, or not at all.
        last = np.arange(len(body))[-min(_EDGE_ROWS, len(body) // 2 + 1) :]
        ordinary = body[: last[0]][~self.suspect[: last[0]]][:SAMPLE_ROWS]
        self.sample = list(zip(*grid.rows(ordinary), strict=True)) if len(ordinary) else []
        first = next((at for at, cells in enumerate(self.sample) if any(cells)), 0)
        for at, row in zip(last[::-1], grid.rows(body[last])[::-1], strict=True):
            if self.suspect[at]:
                continue
            if not self.sample or row[first] in self.sample[first] or _is_id(row[first]):
                break
            if not self.is_odd(row, first, alone=True):
                break
            self.suspects.append((np.array([at]), first))
            self.suspect[at] = True

    def _labelled(self) -> list[tuple[Ints, int]]:
        """Rows that share a statistic's name, and the column in which it stands."""
        words = [at for at in range(len(self.grid.columns)) if at not in self.numeric]
        groups = []
        for at in sorted({*words[:3], *self.numeric[:2]}):
            column = self.grid.columns[at]
            rows = np.flatnonzero(to_mask(pc.match_substring_regex(column, _LABEL))[self.body])
            if len(rows):
                names = pc.struct_field(pc.extract_regex(column.take(self.body[rows]), _LABEL), 0)
                groups += [(rows[to_mask(pc.equal(names, name))], at) for name in names.unique()]
        return [(rows, at) for rows, at in groups if len(rows) <= len(self.body) / 2]

    @cached_property
    def blocks(self) -> Ints:
        """Numbers the runs of ordinary rows from 1. A suspect belongs to the run above it."""
        return np.cumsum(~self.suspect & np.append(True, self.suspect[:-1]))

    def is_at_edge(self, rows: Ints) -> bool:
        return bool(self.suspect[: rows[-1]].all() or self.suspect[rows[0] :].all())

    def is_odd(self, row: Row, label: int, *, alone: bool) -> bool:
        """Whether the row breaks a habit of the data. A level of a category can have gaps of its
        own, so gaps count only in a row that is `alone` with its label."""
        if not self.sample or (label and _is_id(row[0]) and _are_ids(self.sample[0])):
            return False
        among_numbers = label in self.numeric and is_word(row[label])
        if alone and (among_numbers or (_are_ids(self.sample[label]) and not _is_id(row[label]))):
            return True
        if len(self.sample[label]) < 10:
            return False
        beyond = 0
        for at, (cell, cells) in enumerate(zip(row, self.sample, strict=True)):
            if at not in self.numeric:
                if alone and not cell and count_filled(cells) == len(cells):
                    return True
            elif is_fraction(cell) and not any(map(is_fraction, cells)):
                return True
            elif at != label and cell:
                sizes = np.nan_to_num(np.abs(_numbers(pa.array([cell, *cells]))))
                beyond += is_word(cell) or sizes[0] > 2 * sizes[1:].max()
        return beyond > sum(bool(row[at]) for at in self.numeric if at != label) / 2

    def chance(self, rows: Ints, cells: list[Row]) -> float:
        """How likely rows of data are to agree, as well as these do, with a statistic of all
        ordinary rows, or of those just above or below them."""
        product = 1.0
        for at, row in zip(rows, cells, strict=True):
            groups = (True, self.blocks == self.blocks[at], self.blocks == self.blocks[at] + 1)
            least = min(self._chance(row, ~self.suspect & group) for group in groups)
            if least == 1:
                return 1.0
            product *= least
        return product

    def _chance(self, row: Row, group: Mask) -> float:
        """The product, over the cells that agree, of the share of ordinary rows with that value.
        It is 1 unless three cells in four agree with the same statistic."""
        agreements, shares = [], []
        for at, column in self._values.items():
            values = column[group & ~np.isnan(column)]
            if len(values) < 2 or not re.fullmatch(_PLAIN, row[at]):
                continue
            typed = row[at].replace(",", ".")
            shown, decimals = float(typed), len(typed.partition(".")[2])
            rounding = max(0.501 * 10.0**-decimals, abs(shown) * 1e-6)
            spread = values.std(ddof=1)
            statistics = [
                *(len(values), values.sum(), values.mean()),
                *(spread, values.std(), spread**2, spread / np.sqrt(len(values))),
                *np.quantile(values, (0, 0.25, 0.5, 0.75, 1)),
            ]
            agrees = np.abs(np.array(statistics) - shown) <= rounding
            agrees[0] = agrees[:3].any()  # One row of totals may mix counts, sums and means.
            agreements.append(agrees)
            usual = column[~self.suspect & ~np.isnan(column)]
            shares.append(((np.abs(usual - shown) <= rounding).sum() + 1) / (len(usual) + 1))
        enough = [cells for cells in np.transpose(agreements) if cells.mean() >= 0.75]
        return min((float(np.prod(shares, where=cells)) for cells in enough), default=1.0)

    @cached_property
    def _values(self) -> dict[int, Floats]:
        return {
            at: _numbers(self.grid.columns[at].take(self.body))
            for at in self.numeric[:_MOST_COLUMNS]
        }


def _is_id(cell: str) -> bool:
    """It has a digit, and is no measurement, nor a label such as "25%"."""
    return has_digit(cell) and "%" not in cell and not is_fraction(cell)


def _are_ids(cells: tuple[str, ...]) -> bool:
    return all(map(_is_id, cells)) and len(set(cells)) > max(len(cells) / 10, 1)


def _numbers(cells: pa.Array | pa.ChunkedArray) -> Floats:
    plain = pc.if_else(pc.match_substring_regex(cells, f"^{_PLAIN}$"), cells, None)
    return np.asarray(pc.replace_substring(plain, ",", ".").cast(pa.float64()))
