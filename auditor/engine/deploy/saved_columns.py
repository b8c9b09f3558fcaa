"""What a saved model keeps of each column, and how it reads new cells by that, each on its own."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import Dataset, Floats, InputError, Mask, Notation, Table
from auditor.engine.data.columns import (
    plain_numbers,
    refuse_unsettled_comma,
    table_column,
    type_column,
)
from auditor.engine.data.dates import DATE, MONTH, as_iso, days_since_1970, read_dates
from auditor.engine.data.disclosure import with_pooled_ends
from auditor.engine.data.levels import as_categorical, is_genotype, match_levels
from auditor.engine.data.quantities import Quantities
from auditor.engine.data.reading import OTHER_LEVELS, ColumnReading, DateReading, Kind
from auditor.engine.data.spellings import LIST_AS_MISSING, NUMBER, Spellings

Marks = dict[str, Mask]
"""The rows that are unlike the training rows, by reason. The column's name ends the reason."""

UNKNOWN = "a rare or unknown level of"
_NO_DECIMALS = ("", *("." + "0" * zeros for zeros in range(1, 17)))
_UNREAD = "text, which was read as missing, in"


class SavedColumn(ColumnReading):
    """A column's reading, and what is usual in it."""

    levels: tuple[str, ...] = ()
    limits: tuple[float, float] | None = None
    """Numbers beyond these lie far outside the training rows' range."""
    has_blanks: bool = True

    @classmethod
    def of(cls, reading: ColumnReading, values: pd.Series, has_blanks: bool) -> Self:
        """`values` are of rows that may be shared. No level or number is taken from elsewhere."""
        known = values.dropna()
        levels = (
            tuple(known.drop_duplicates().sort_values()) if reading.kind == "categorical" else ()
        )
        keep = tuple(text for text in reading.notation.keep if text in levels)
        return cls(
            **dict(reading) | {"notation": reading.notation.model_copy(update={"keep": keep})},
            levels=levels,
            limits=_limits(known) if reading.kind == "numeric" and len(known) else None,
            has_blanks=has_blanks,
        )

    def with_codes(self, codes: Iterable[float]) -> Self:
        """With these numbers standing for a blank too."""
        spelled = (f"{code:.12g}" for code in sorted({c for c in codes if not math.isnan(c)}))
        missing = tuple(dict.fromkeys([*self.notation.missing, *spelled]))
        notation = self.notation.model_copy(update={"missing": missing})
        return self.model_copy(update={"notation": notation})

    def completed_from(self, cells: pd.Series, given: Notation) -> Self:
        """For a model of format 1, with the rest of the reading taken from the new cells.

        Its training rows had two-digit years of 1940 to 2039, and no share was made a per cent.
        """
        notation = given.model_copy(update={"last_year": given.last_year or 2039})
        reading = type_column(cells, self.kind, notation).reading
        return type(self)(**dict(reading) | {"bare_to_percent": 1}, levels=self.levels)

    @property
    def has_numbers(self) -> bool:
        """Whether its cells are numbers, if only as levels, whose signs a file writes its way."""
        return self.kind == "numeric" or bool(self.notation.decimal or self.notation.thousands)

    def read_from(self, table: Table, name: str, marks: Marks) -> Floats | pd.Categorical:
        """That column of new rows. Those that are unlike the training rows are added to `marks`."""
        values, found = self.read(table.cells[name], table.notation(name))
        marks |= {f'{why} "{name}"': rows for why, rows in found.items() if rows.any()}
        return values

    def read(self, cells: pd.Series, given: Notation) -> tuple[Floats | pd.Categorical, Marks]:
        """`given` is the new file's notation. An unknown level stays as it is spelled."""
        saved = self.notation
        notation = Notation(
            missing=saved.missing,
            keep=saved.keep + given.keep,
            dates=given.dates,
            last_year=given.last_year or saved.last_year,
        )
        marks: Marks = {}
        read = self._numbers if self.kind == "numeric" else self._levels
        values = read(cells, notation, marks)
        if not self.has_blanks:
            unread = marks.get(_UNREAD, np.False_)
            marks["a blank, where training had none, in"] = pd.isna(values) & ~unread
        return values, marks

    def _numbers(self, cells: pd.Series, notation: Notation, marks: Marks) -> Floats:
        numbers = None
        if self.dates is None and self.unit != "%":
            numbers = plain_numbers(cells, "numeric")
        if numbers is None:
            spellings = _without_blanks(cells, notation)
            coded = np.isin(spellings.numbers(), _codes(notation))
            spellings = spellings.without(spellings.doubtful() | coded)
            if self.dates is None:
                found = self._quantities(spellings, marks)
            else:
                found = days_since_1970(self._dates(spellings, f"{DATE}|{MONTH}", self.dates))
            marks[_UNREAD] = spellings.in_rows(np.isnan(found))
            numbers = spellings.spread(found)
        else:
            numbers = np.where(np.isin(numbers, _codes(notation)), np.nan, numbers)
        numbers = np.where(np.isinf(numbers), np.nan, numbers)
        if self.limits:
            low, high = self.limits
            marks["a value far outside the usual range of"] = (numbers < low) | (numbers > high)
        return numbers

    def _quantities(self, spellings: Spellings, marks: Marks) -> Floats:
        quantities = Quantities.of(spellings)
        numbers = quantities.on_scale(self)
        if self.unit is None and not self.skips_unreadable:
            with_unit = ~np.isin(quantities.units, ("", "%"))
            marks["a unit, where training had none, in"] = spellings.in_rows(with_unit)
            numbers[with_unit] = quantities.numbers[with_unit]
        small = quantities.bare & (np.abs(numbers) <= 1) & (numbers != 0)
        if self.unit == "%" and self.bare_to_percent is None and small.any():
            raise InputError(
                f'The model learned column "{spellings.name}" in per cent, and '
                f"{spellings.locate(small)} may be a per cent or a share of 1. Give it a % sign."
            )
        unread = np.isnan(numbers) & spellings.containing(r"\p{Nd}")
        refuse_unsettled_comma(spellings, unread)
        if unread.any() and not self.skips_unreadable:
            form = f'numbers in "{self.unit}"' if self.unit else "plain numbers"
            raise InputError(
                f'The model learned column "{spellings.name}" as {form}, but it has '
                f"{spellings.locate(unread)}. Correct it, or list it as missing.",
                LIST_AS_MISSING,
            )
        return numbers

    def _dates(self, spellings: Spellings, pattern: str, saved: DateReading) -> pd.DatetimeIndex:
        """Where training had no two-digit year, one is read as near the training rows."""
        middle = 1970 + round(sum(self.limits or (0, 0)) / 2 / 365.25)
        last_year = saved.last_year or middle + (50 if self.limits else 69)
        known = DateReading(order=saved.order, last_year=last_year)
        return read_dates(spellings, spellings.matching(pattern), known)[0]

    def _levels(self, cells: pd.Series, notation: Notation, marks: Marks) -> pd.Categorical:
        spellings = _without_blanks(cells, notation)
        own = [level for level in self.levels if level != OTHER_LEVELS]
        # Programs write NA for a blank, so it is a level only if it was one in training.
        words = spellings.among(self.missing_words) | spellings.matching("(?i:na)")
        if all(re.fullmatch(NUMBER, level) for level in own):
            words |= spellings.doubtful()
        spellings = spellings.without(words & ~spellings.among((*self.levels, *notation.keep)))
        if self.dates is not None:
            spellings = as_iso(spellings, self._dates(spellings, DATE, self.dates))
        texts = [unicodedata.normalize("NFC", text) for text in spellings.texts.to_pylist()]
        genotypes = [text for text in (*own, *texts) if is_genotype(text)]
        found = match_levels(
            own, texts, exact={*notation.keep, *genotypes}, zeros_matter=self.zeros_matter
        )
        marks[UNKNOWN] = spellings.in_rows(np.array([level is None for level in found], bool))
        names = [level or text for level, text in zip(found, texts, strict=True)]
        return as_categorical(names, spellings.codes)


def shareable_column(
    table: Table, name: str, data: Dataset, kind: Kind, codes: Iterable[float] = ()
) -> SavedColumn:
    """Of a column that need not be among the inputs of `data`. It keeps no level and no extreme.

    `codes` are numbers in it that stand for a blank.
    """
    column, codes = table_column(table, name, kind), list(codes)
    values = column.values.reindex(data.row).reset_index(drop=True)
    values = values.mask(values.isin(codes)) if codes else values
    shared = values[:0]
    if kind == "numeric":
        alone = replace(data.without_inputs(), subgroups=values.to_frame(name))
        shared = with_pooled_ends(alone).subgroups[name]
    return SavedColumn.of(column.reading, shared, values.hasnans).with_codes(codes)


def _limits(known: pd.Series) -> tuple[float, float]:
    """The range with half its width added at each end, rounded so that it tells no row's value."""
    low, high = float(known.min()), float(known.max())
    if not 0 < (width := high - low) < 1e300:
        return low, high
    digits = 1 - math.floor(math.log10(width))
    return round(low - width / 2, digits), round(high + width / 2, digits)


def _codes(notation: Notation) -> Floats:
    """The numbers that stand for a missing value."""
    numbers = pd.to_numeric(pd.Series(notation.missing, dtype=object), errors="coerce")
    return numbers.to_numpy(dtype=float)


def _without_blanks(cells: pd.Series, notation: Notation) -> Spellings:
    spellings = Spellings.of(cells, notation)
    # -999.0 is -999, but the code 007 is not 7.
    codes = [code.removesuffix(".0") for code in notation.missing]
    listed = spellings.among(code + end for code in codes for end in _NO_DECIMALS)
    return spellings.without(spellings.blank() | listed)
