"""Decides, for a whole column at once, whether it holds numbers or categories.

A loader can steer this through its frame's `attrs`: "keep" lists spellings to take as typed, and
"dates" is "day-first" or "month-first".
"""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from auditor.api import Floats, InputError, Mask, format_count, format_names
from auditor.engine.dates import DATE, days_since_1970, read_dates
from auditor.engine.levels import categorise
from auditor.engine.reading import ColumnReading, Kind
from auditor.engine.spellings import NUMBER, Spellings, as_text, describe_marker

# With no more distinct numbers than this, numbers among words may well be codes.
_MOST_CODES = 10
_BOUND = rf"(?:[<>≤≥]=?\s*{NUMBER}|{NUMBER}\s*\+)"
_UNIT = r"(?:\s*[%$€£¥]|(?: [A-Za-zµ°]|[a-zµ°][A-Za-z])[A-Za-z/²³]*)"
_WITH_UNIT = rf"(?:-?[$€£¥]\s*{NUMBER}|{NUMBER}{_UNIT})"
_DIGITS = re.compile(r"[-+\d.\s]+")
_WITH_COMMA = r"[+-]?(?:\d{1,3}(?:,\d{3})+(?:\.\d+)?|(?:\d+|\d{1,3}(?:\.\d{3})+),\d+)"
_CODE = r"[A-Z]+[-_]?\d[A-Z\d._-]*"


@dataclass(frozen=True)
class Column:
    """`values` is float64, or categorical with sorted text levels; missing values are NaN.

    `notes` say what was assumed. They go into the report.
    """

    values: pd.Series
    notes: tuple[str, ...] = ()

    @property
    def kind(self) -> Kind:
        return "categorical" if isinstance(self.values.dtype, pd.CategoricalDtype) else "numeric"

    @property
    def reading(self) -> ColumnReading:
        return ColumnReading(kind=self.kind)


def type_column(cells: pd.Series, kind: Kind | None = None, *, identifier: bool = False) -> Column:
    """Type `cells`, text or not, as `kind` or else as they look.

    An `identifier` column is categorical, keeps its spelling exactly and is never quoted in a note.
    """
    notes: list[str] = []
    markers: list[str] = []
    values: Floats | pd.Categorical | None = None
    if not identifier and kind != "categorical":
        values = _plain_numbers(cells, kind)
    if values is None:
        spellings, markers = Spellings.of(cells).without_missing()
        if identifier:
            values, notes = categorise(spellings, notes, exact=True), []
        else:
            values = _interpret(spellings, kind, cells.attrs.get("dates"), notes)
    if isinstance(values, np.ndarray) and (infinite := np.isinf(values)).any():
        notes.append(
            f"{format_count(infinite.sum(), 'cell')} with an infinite value read as missing."
        )
        values = np.where(infinite, np.nan, values)
    typed = pd.Series(values, index=cells.index, name=cells.name, copy=False)
    # These name no column, so that the report says each once and not for fifty columns.
    general = [describe_marker(marker) for marker in markers]
    return Column(typed, (*general, *(f'Column "{cells.name}": {note}' for note in notes)))


def _plain_numbers(cells: pd.Series, kind: Kind | None) -> Floats | None:
    """The quick way, for a column of nothing but numbers and empty cells. Durations become days."""
    if cells.dtype.kind in "iuf":
        return cells.to_numpy(dtype=float, na_value=np.nan)
    if cells.dtype.kind == "m":
        return np.asarray(pd.TimedeltaIndex(cells) / pd.Timedelta(days=1))
    text = as_text(cells)
    try:
        text[:100].cast(pa.float64())  # A cast that fails is slow, so try a few cells first.
        numbers: Floats = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    if kind is None and not (numbers > np.floor(numbers)).any() and _zero_padded(text):
        return None
    return numbers


def _zero_padded(text: pa.Array) -> bool:
    from_zero = text.filter(pc.starts_with(text, "0")).unique()
    return bool(pc.any(pc.match_substring_regex(from_zero, r"^0\d+$")).as_py())


def _interpret(
    spellings: Spellings, kind: Kind | None, date_order: str | None, notes: list[str]
) -> Floats | pd.Categorical:
    dated = spellings.matching(DATE)
    if spellings.rows(dated) > 0.8 * spellings.rows(spellings.containing(r"\d")):
        dates = read_dates(spellings, dated, date_order, notes, required=kind != "categorical")
        if dates is not None and kind != "categorical":
            notes.append("dates were turned into days since 1970.")
            _note_unread(spellings, ~dated, "date", notes)
            return spellings.spread(days_since_1970(dates))
        if dates is not None:
            iso = dates.strftime("%Y-%m-%d %H:%M:%S").str.removesuffix(" 00:00:00")
            spellings = spellings.respelled(np.where(dated, iso, spellings.texts.to_pylist()))
    if kind != "categorical" and (numbers := _numbers(spellings, kind, notes)) is not None:
        return spellings.spread(numbers)
    return categorise(spellings, notes)


def _numbers(spellings: Spellings, kind: Kind | None, notes: list[str]) -> Floats | None:
    """A number for each spelling, or None if the column is better read as categories."""
    numbers = _without_unit(spellings, notes)
    plain = ~np.isnan(numbers)
    bounds = spellings.matching(_BOUND)
    stray = ~plain & ~bounds
    with_digit = stray & spellings.containing(r"\p{Nd}")
    if with_digit.any() and spellings.matching(_WITH_COMMA)[with_digit].all():
        raise InputError(
            f'Column "{spellings.name}" has {spellings.locate(with_digit)}, where the comma may '
            "mark decimals or thousands. Name the decimal mark with --set table.decimal=point or "
            "table.decimal=comma (in a data frame, convert the column), or tag it --categorical."
        )
    if kind is None and not _holds_measurements(spellings, plain, bounds, with_digit, notes):
        return None
    if stray.any() and not (plain | bounds).any():
        raise InputError(
            f'Column "{spellings.name}" should hold numbers but has none: it has '
            f"{spellings.locate(stray)}. Tag it --categorical, or choose another column."
        )
    if bounds.any():
        texts = spellings.listed(bounds)
        numbers[bounds] = [float(text.strip("<>≤≥=+ \t")) for text in texts]
        notes.append(
            f"{spellings.cells(bounds)} with a bound ({format_names(texts, most=3)}) "
            "read as the bound's number. To read them as missing, list them in table.missing."
        )
    _note_unread(spellings, stray, "number", notes)
    return numbers


def _without_unit(spellings: Spellings, notes: list[str]) -> Floats:
    """Each spelling's number, also from "$12" or "12 kg" if the column has just that one unit."""
    numbers = spellings.numbers()
    with_unit = spellings.matching(_WITH_UNIT) & np.isnan(numbers)
    texts = spellings.listed(with_unit)
    units = {_DIGITS.sub("", text) for text in texts}
    # A handful of values, such as "10 mg" and "20 mg", serve as well as levels.
    if len(units) == 1 and (with_unit | ~np.isnan(numbers)).sum() > _MOST_CODES:
        (unit,) = units
        bare = [text.replace(unit, "").replace(" ", "") for text in texts]
        numbers[with_unit] = pd.to_numeric(bare, errors="coerce")
        notes.append(f'the unit "{unit}" was taken off its numbers.')
    return numbers


def _holds_measurements(
    spellings: Spellings, plain: Mask, bounds: Mask, with_digit: Mask, notes: list[str]
) -> bool:
    stray = ~plain & ~bounds
    if not len(plain):
        return True
    if plain.sum() <= bounds.sum() or plain.sum() <= min(stray.sum() - 1, _MOST_CODES):
        return False
    if not stray.any():
        if not _zero_padded(spellings.texts) or spellings.containing(r"\.\d*[1-9]").any():
            return True
        reason = "its numbers have leading zeros, as codes do"
    elif with_digit.any() and _are_codes(spellings, with_digit):
        reason = "it mixes numbers with codes that have letters"
    elif (
        plain.sum() <= max(_MOST_CODES, stray.sum())
        or spellings.rows(with_digit) > 0.2 * spellings.counts.sum()
    ):
        reason = "it mixes numbers with text"
    elif with_digit.any():
        raise InputError(
            f'Column "{spellings.name}" holds numbers, apart from '
            f"{spellings.cells(stray)} such as {spellings.locate(with_digit)}. Correct "
            "them, or tag the column --numeric to read them as missing, or --categorical."
        )
    else:
        return True
    notes.append(f"read as categories, since {reason}. Tag it numeric if it holds measurements.")
    return False


def _are_codes(spellings: Spellings, which: Mask) -> bool:
    """V57 is a code. So is 12B among others like it, but one 1O5 is a slip of the finger."""
    pattern = _CODE if which.sum() < 3 else rf"{_CODE}|\d+[A-Z][A-Z\d]*"
    return bool(spellings.matching(pattern)[which].all())


def _note_unread(spellings: Spellings, unread: Mask, what: str, notes: list[str]) -> None:
    # Free text can name a person, so it is counted and not quoted.
    if unread.any():
        notes.append(
            f"{spellings.cells(unread)} with text in place of a {what} read as "
            "missing. Tag the column categorical to keep the text."
        )
