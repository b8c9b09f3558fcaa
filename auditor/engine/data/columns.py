"""Decides, for a whole column at once, whether it holds numbers or categories."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from auditor.api import (
    Action,
    Finding,
    Floats,
    InputError,
    Mask,
    Notation,
    Option,
    Table,
    format_count,
    format_names,
)
from auditor.api.stats import is_category
from auditor.engine.data.dates import DATE, MONTH, MONTH_NAME, as_iso, days_since_1970, read_dates
from auditor.engine.data.levels import categorise, has_padded_twins, identify
from auditor.engine.data.quantities import Quantities
from auditor.engine.data.reading import ColumnReading, DateReading, Kind
from auditor.engine.data.spellings import Spellings, as_text, describe_marker

# With no more distinct numbers than this, numbers among words may well be codes.
_MOST_CODES = 10
# What follows the number in fewer cells than this may be a remark on a person, and is not kept.
_FEWEST_WITH_UNIT = 5
_WITH_COMMA = r"[+-]?(?:\d{1,3}(?:,\d{3})+(?:\.\d+)?|(?:\d+|\d{1,3}(?:\.\d{3})+),\d+)"
_CODE = r"[A-Z]+[-_]?\d[A-Z\d._-]*"
_PADDED = r"^0\d+(?:\.\d*)?$"
# The shapes of "94 mg/dL", "120/80", "048Y" and "2021-Q3", with 0 for each number.
_MEASURED = r"[<>≤≥=($€£¥+-]*0(?:[ /:'’,%°].*|[A-Za-z/]+|-?[QW]0|-0-0[ T].*)|0-month|month.0"


@dataclass(frozen=True)
class Column:
    """`values` is float64, or categorical with sorted text levels; missing values are NaN.

    `notes` say what was assumed. They go into the report.
    """

    values: pd.Series
    reading: ColumnReading
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    """Faults in it, should it be used as an input."""

    @property
    def kind(self) -> Kind:
        return self.reading.kind


def table_column(table: Table, name: str, kind: Kind | None = None, *, ids: bool = False) -> Column:
    """One of a table's columns, typed with the notation that its loader gave it."""
    return type_column(table.cells[name], kind, table.notation(name), identifier=ids)


def local_dates(table: Table, column: Column) -> tuple[Spellings, pd.DatetimeIndex]:
    """A column of dates as the clock on the wall showed them: a time for each of its spellings.

    New Year comes when that clock says so, and not in UTC.
    """
    name, known = str(column.values.name), column.reading.dates or DateReading()
    spellings, _ = Spellings.of(table.cells[name], table.notation(name)).without_missing()
    dated = spellings.matching(f"{DATE}|{MONTH}")
    return spellings, read_dates(spellings, dated, known, local=True)[0]


def local_days(table: Table, column: Column) -> Floats:
    """A numeric column's values. Dates are `local_dates`, in days since 1970."""
    if column.reading.dates is None:
        return column.values.to_numpy()
    spellings, dates = local_dates(table, column)
    return spellings.spread(days_since_1970(dates))


def type_column(
    cells: pd.Series,
    kind: Kind | None = None,
    notation: Notation | None = None,
    *,
    identifier: bool = False,
) -> Column:
    """Type `cells`, text or not, as `kind`, or else as they are declared or as they look.

    An `identifier` column is categorical, keeps its spelling exactly and is never quoted in a note.
    """
    if identifier or (kind is None and is_category(cells)):
        kind = "categorical"
    notation, notes, markers = notation or Notation(), list[str](), list[str]()
    findings: tuple[Finding, ...] = ()
    values: Floats | pd.Categorical | None = None
    if kind != "categorical" and (values := plain_numbers(cells, kind)) is not None:
        reading = ColumnReading(kind="numeric", zero_or_one=_zero_or_one(values))
    else:
        spellings, markers = Spellings.of(cells, notation).without_missing()
        if identifier:
            values, reading = identify(spellings, notes), ColumnReading(kind="categorical")
        else:
            values, reading = _interpret(spellings, kind, notes)
        if isinstance(values, pd.Categorical) and getattr(cells.dtype, "ordered", False):
            values = _in_declared_order(values, cells)
        if kind is None and reading.kind == "categorical":
            findings = _unread_measurements(spellings)
    if isinstance(values, np.ndarray) and (infinite := np.isinf(values)).any():
        notes.append(
            f"{format_count(infinite.sum(), 'cell')} with an infinite value read as missing."
        )
        values = np.where(infinite, np.nan, values)
    typed = pd.Series(values, index=cells.index, name=cells.name, copy=False)
    reading = reading.model_copy(update={"notation": notation, "missing_words": tuple(markers)})
    # These name no column, so that the report says each once and not for fifty columns.
    general = [describe_marker(marker) for marker in markers]
    own = [f'Column "{cells.name}": {note}' for note in notes]
    return Column(typed, reading, (*general, *own), findings)


def plain_numbers(cells: pd.Series, kind: Kind | None) -> Floats | None:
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
    if kind is None:
        from_zero = text.filter(pc.and_(pc.starts_with(text, "0"), pa.array(numbers >= 1)))
        if pc.any(pc.match_substring_regex(from_zero, _PADDED)).as_py():
            return None
    return numbers


def refuse_unsettled_comma(spellings: Spellings, unread: Mask) -> None:
    """Of spellings with digits that could not be read."""
    if unread.any() and spellings.matching(_WITH_COMMA)[unread].all():
        raise InputError(
            f'Column "{spellings.name}" has {spellings.locate(unread)}, where the comma may mark '
            "decimals or thousands. If the column is of a data frame, convert it; if it holds "
            "codes, tag it categorical. Otherwise name the decimal mark.",
            Option("table.decimal", ("point", "comma")),
        )


def _in_declared_order(values: pd.Categorical, cells: pd.Series) -> pd.Categorical:
    places = pd.Series(cells.cat.codes.to_numpy()).groupby(pd.Series(values), observed=True).min()
    return values.reorder_categories(places.sort_values().index.tolist())


def _zero_or_one(numbers: Floats) -> bool:
    return not ((numbers != 0) & (numbers != 1) & ~np.isnan(numbers)).any()


def _interpret(
    spellings: Spellings, kind: Kind | None, notes: list[str]
) -> tuple[Floats | pd.Categorical, ColumnReading]:
    dated, how = spellings.matching(DATE), None
    # A handful of months serve as well as levels, and 2010-11 beside 2012-13 is a school year.
    months = spellings.matching(MONTH)
    enough = kind == "numeric" or (kind is None and (months | dated).sum() > _MOST_CODES)
    if enough and not (spellings.matching(r"\d{4}[-/]\d\d") & ~months).any():
        dated |= months
    if spellings.rows(dated) > 0.8 * spellings.rows(spellings.containing(r"\d")):
        try:
            dates, how = read_dates(spellings, dated, DateReading())
        except InputError:
            if kind != "categorical":
                raise
        else:
            notes += _describe_dates(how)
            if kind != "categorical":
                notes.append("dates were turned into days since 1970.")
                _note_unread(spellings, ~dated, "date", notes)
                reading = ColumnReading(kind="numeric", dates=how)
                return spellings.spread(days_since_1970(dates)), reading
            spellings = as_iso(spellings, dates)
    if kind != "categorical" and (found := _numbers(spellings, kind, notes)):
        return spellings.spread(found[0]), found[1]
    levels = categorise(spellings, notes)
    zeros_matter = has_padded_twins(levels.categories.tolist())
    return levels, ColumnReading(kind="categorical", dates=how, zeros_matter=zeros_matter)


def _describe_dates(how: DateReading) -> list[str]:
    notes = []
    if how.order:
        notes.append(f"dates were read {how.order.replace('-', ' ')} (table.dates changes this).")
    if how.last_year:
        notes.append(
            f"two-digit years were read as {how.last_year - 99} to {how.last_year} "
            "(table.last_year changes this)."
        )
    return notes


def _numbers(
    spellings: Spellings, kind: Kind | None, notes: list[str]
) -> tuple[Floats, ColumnReading] | None:
    """A number for each spelling, or None if the column is better read as categories."""
    quantities = Quantities.of(spellings)
    # A handful of values, such as "10 mg" and "20 mg", serve as well as levels.
    measured = kind == "numeric" or (~np.isnan(quantities.numbers)).sum() > _MOST_CODES
    unit = quantities.shared_unit() if measured else None
    if kind is None and unit and unit[0].isalnum() and quantities.has_two_sizes(unit):
        unit = None
    reading = ColumnReading(
        kind="numeric",
        unit=unit,
        bare_to_percent=quantities.bare_to_percent() if unit == "%" else None,
        zero_or_one=kind == "numeric" and _zero_or_one(quantities.numbers),
    )
    numbers = quantities.on_scale(reading)
    stray = np.isnan(numbers)
    bounds = quantities.bounded & ~stray
    with_digit = stray & spellings.containing(r"\p{Nd}")
    refuse_unsettled_comma(spellings, with_digit)
    if kind is None and not _holds_measurements(quantities, stray, bounds, with_digit, notes):
        return None
    if len(stray) and stray.all():
        what = "them in several units" if len(quantities.count_units()) > 1 else "none"
        raise InputError(
            f'Column "{spellings.name}" should hold numbers but has {what}: it has '
            f"{spellings.locate(stray)}. Correct it, choose another, or tag it categorical.",
            Option("categorical", (spellings.name,)),
        )
    if unit and unit.isalpha() and quantities.count_units()[unit] < _FEWEST_WITH_UNIT:
        unit = None
        notes.append("a unit was taken off a few of its numbers.")
    elif unit:
        notes.append(f'the unit "{quantities.typed_units[unit]}" was taken off its numbers.')
    if reading.bare_to_percent == 100:
        notes.append("numbers with no % sign were read as shares of 1, and turned into per cent.")
    if bounds.any():
        notes.append(
            f"{spellings.cells(bounds)} with a bound ({format_names(spellings.listed(bounds), 3)}) "
            "read as the bound's number. To read them as missing, list them in table.missing."
        )
    _note_unread(spellings, stray, "number", notes)
    settled = {"unit": unit, "skips_unreadable": bool(with_digit.any())}
    return numbers, reading.model_copy(update=settled)


def _holds_measurements(
    quantities: Quantities, stray: Mask, bounds: Mask, with_digit: Mask, notes: list[str]
) -> bool:
    spellings, plain = quantities.spellings, ~stray & ~bounds
    if not len(plain):
        return True
    if plain.sum() <= bounds.sum() or plain.sum() <= min(stray.sum() - 1, _MOST_CODES):
        return False
    if stray.any() and spellings.matching("(?i:[01]|true|false|yes|no)").all():
        return False
    if not stray.any():
        if not _are_padded_codes(quantities):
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
            "them, tag the column --categorical, or tag it numeric to read them as missing.",
            Option("numeric", (spellings.name,)),
        )
    else:
        return True
    notes.append(f"read as categories, since {reason}. Tag it numeric if it holds measurements.")
    return False


def _are_padded_codes(quantities: Quantities) -> bool:
    """038.9 is a diagnosis, unless an instrument has padded its readings to one width.

    Readings have one number of decimals, and either seldom repeat or fill much of their range.
    """
    spellings, numbers = quantities.spellings, quantities.numbers
    if not spellings.containing(_PADDED).any():
        return False
    decimals = {len(text.partition(".")[2]) for text in spellings.texts.to_pylist()}
    if len(decimals) > 1 or not (numbers % 1).any() or len(numbers) <= _MOST_CODES:
        return True
    steps = np.ptp(numbers) * 10 ** decimals.pop()
    return bool(len(numbers) < min(0.5 * spellings.counts.sum(), 0.2 * steps))


def _are_codes(spellings: Spellings, which: Mask) -> bool:
    """V57 is a code. So is 12B among others like it, but one 1O5 is a slip of the finger."""
    pattern = _CODE if which.sum() < 3 else rf"{_CODE}|\d+[A-Z][A-Z\d]*"
    return bool(spellings.matching(pattern)[which].all())


def _unread_measurements(spellings: Spellings) -> tuple[Finding, ...]:
    """Many levels that differ only in their numbers are measurements that could not be read."""
    if len(spellings.texts) <= 2 * _MOST_CODES:
        return ()
    shapes = pc.replace_substring_regex(spellings.texts, r"\d+(?:\.\d+)?", "0")
    shapes = pc.replace_substring_regex(shapes, MONTH_NAME, "month").to_pandas()
    commonest = pd.Series(spellings.counts).groupby(shapes).sum().nlargest(5)
    shares = commonest / spellings.counts.sum()
    measured = shares[shares.index.str.fullmatch(_MEASURED)].sum()
    if measured < 0.2 or measured + shares.get("0", 0) < 0.8:
        return ()
    several = len(Quantities.of(spellings).count_units()) > 1
    what = "measurements in more than one unit" if several else "measurements or dates"
    finding = Finding(
        code="unread-numbers",
        outcome="concern",
        feature=spellings.name,
        message=(
            f'"{spellings.name}" seems to hold {what}, but cannot be read as one scale of numbers. '
            f"It was read as {len(spellings.texts):,} categories, so no model can use their order."
        ),
        brief=(
            f'"{spellings.name}" seems to hold {what}, but was read as '
            f"{len(spellings.texts):,} categories, so no model can use their order."
        ),
        advice="Write it as plain numbers in one unit, or tag it categorical if it holds codes.",
        actions=(Action.ignore(spellings.name),),
    )
    return (finding,)


def _note_unread(spellings: Spellings, unread: Mask, what: str, notes: list[str]) -> None:
    # Free text can name a person, so it is counted and not quoted.
    if unread.any():
        notes.append(
            f"{spellings.cells(unread)} with text in place of a {what} read as "
            "missing. Tag the column categorical to keep the text."
        )
