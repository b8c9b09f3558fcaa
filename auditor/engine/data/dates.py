"""Reads a column of dates, and refuses to guess between day and month, or between centuries."""

import datetime
import re

import numpy as np
import pandas as pd

from auditor.api import Floats, InputError, Ints, Mask, Notation, Option
from auditor.engine.data.reading import DateReading
from auditor.engine.data.spellings import LIST_AS_MISSING, Spellings

MONTH_NAME = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}\.?"
_YEAR = r"(?:\d{4}|\d\d)"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?"
_ZONE = r" ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)"
_TIME = rf"(?:(?:T|:|,? +){_CLOCK}(?:{_ZONE})?)?"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_IN_FIGURES = r"\d\d?[-/.]\d\d?[-/.]"
_NAMED = rf"\d\d?[- /]?{MONTH_NAME},?[- /]?"
_NAME_FIRST = rf"{MONTH_NAME} \d\d?,? \d{{4}}"
DATE = rf"(?:{_YEAR_FIRST}|(?:{_IN_FIGURES}|{_NAMED}){_YEAR}|{_NAME_FIRST}){_TIME}"
_FULL_YEAR, _MONTH_NUMBER = r"(?:19|20)\d\d", r"(?:0[1-9]|1[0-2])"
MONTH = rf"{_FULL_YEAR}[-/]{_MONTH_NUMBER}|(?:{_MONTH_NUMBER}[-/]|{MONTH_NAME}[- ]){_FULL_YEAR}"
"""A month of a year, which is read as its first day."""

_AROUND_YEAR = rf"^((?:{_IN_FIGURES}|{_NAMED}))({_YEAR})(.*)"
_ORDER = Option("table.dates", ("day-first", "month-first"))


def read_dates(
    spellings: Spellings, dated: Mask, known: DateReading, *, local: bool = False
) -> tuple[pd.DatetimeIndex, DateReading]:
    """A time for each spelling, NaT outside `dated`, and `known` with what the dates add to it.

    Times are in UTC, or if `local` as the clock showed them. Dates that are ambiguous or impossible
    are an error.
    """
    texts = pd.Series(spellings.texts.to_pylist(), dtype=object).where(dated)
    order = spellings.notation.dates or known.order
    last_year = spellings.notation.last_year or known.last_year
    if (short := dated & spellings.matching(rf"(?:{_IN_FIGURES}|{_NAMED})\d\d{_TIME}")).any():
        year_last = texts.str.extract(_AROUND_YEAR)
        years = year_last[1].dropna().astype(int).to_numpy()
        last_year = last_year or _last_year(spellings, short, years)
        full = last_year - (last_year - year_last[1][short].astype(int)) % 100
        texts[short] = year_last[0][short] + full.astype(str) + year_last[2][short]
    if (in_figures := dated & spellings.containing(f"^{_IN_FIGURES}")).any():
        parts = texts[in_figures].str.extract(r"(\d+)(\D)(\d+)\D(\d+)(.*)")
        first, second = parts[0].astype(int), parts[2].astype(int)
        # Nobody who separates with full stops puts the month first.
        dotted = (parts[1] == ".") & (spellings.notation.dates is None)
        if order is None and not dotted.all():
            if not (first > 12).any() and not (second > 12).any():
                raise InputError(
                    f'Column "{spellings.name}" has dates such as {spellings.locate(in_figures)}, '
                    "where either the day or the month may come first. Leave it out, convert it if "
                    "it is of a data frame, or name the order.",
                    _ORDER,
                )
            month_first = (second > 12).any() and not (first[~dotted] > 12).any()
            order = "month-first" if month_first else "day-first"
        day_first = dotted | (order == "day-first")
        day, month = first.where(day_first, second), second.where(day_first, first)
        iso = parts[3] + "-" + month.astype(str) + "-" + day.astype(str) + parts[4]
        texts[in_figures] = iso.where(month <= 12)
    if (sas := dated & spellings.containing(r"^[^:]*[^:\sT]{3}:\d\d?:")).any():
        texts[sas] = texts[sas].str.replace(":", " ", n=1)  # 05DEC2019:01:52:27
    if local:
        texts = texts.replace(re.compile(f"({_CLOCK}){_ZONE}$"), r"\1", regex=True)
    dates = pd.DatetimeIndex(pd.to_datetime(texts, format="mixed", errors="coerce", utc=True))
    if (impossible := spellings.containing(r"\d") & dates.isna()).any():
        problem = f'Column "{spellings.name}" holds dates, but {spellings.locate(impossible)} is'
        if in_figures[impossible.argmax()]:
            raise InputError(
                f"{problem} not a date when read {order or 'day-first'}. Correct it, unless the "
                "order is wrong.",
                _ORDER,
            )
        raise InputError(
            f"{problem} not a date. Correct it, or list it as missing.", LIST_AS_MISSING
        )
    used = DateReading(
        order=order if in_figures.any() else None, last_year=last_year if short.any() else None
    )
    return dates, used


def days_since_1970(dates: pd.DatetimeIndex) -> Floats:
    return np.asarray(
        (dates.tz_localize(None).to_numpy() - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    )


def date_span(text: str, notation: Notation, known: DateReading) -> tuple[float, float] | None:
    """The first and last instants of a typed year, month, day or time, in days since 1970.

    It is read as its column is, by the clock on the wall. None if it is no date.
    """
    if re.fullmatch(r"\d{4}", text):
        text, length = f"{text}-01", pd.DateOffset(years=1)
    elif re.fullmatch(MONTH, text):
        length = pd.DateOffset(months=1)
    elif re.fullmatch(DATE, text):
        length = pd.DateOffset(seconds=1) if ":" in text else pd.DateOffset(days=1)
    else:
        return None
    spellings = Spellings.of(pd.Series([text]), notation)
    try:
        start, _ = read_dates(spellings, np.ones(1, dtype=bool), known, local=True)
    except InputError:
        return None
    first, after = (float(days_since_1970(each)[0]) for each in (start, start + length))
    return first, float(np.nextafter(after, first))


def as_iso(spellings: Spellings, dates: pd.DatetimeIndex) -> Spellings:
    """With each date spelled as 2024-01-31, and its time if it has one."""
    iso = dates.strftime("%Y-%m-%d %H:%M:%S").str.removesuffix(" 00:00:00")
    return spellings.respelled(np.where(dates.isna(), spellings.texts.to_pylist(), iso))


def _this_year() -> int:
    return datetime.date.today().year


def _last_year(spellings: Spellings, short: Mask, years: Ints) -> int:
    """Where the century of two-digit years ends: in the widest gap between the column's years.

    So 25 to 62 are 1925 to 1962, and 95 to 10 are 1995 to 2010.
    """
    digits = np.unique(years % 100)
    gaps = np.diff(digits, append=digits[0] + 100)
    second, widest = np.sort([0, *gaps])[-2:]
    latest = 1940 + (int(digits[gaps.argmax()]) - 40) % 100
    if widest < max(8, 1.5 * second) or latest > _this_year() + 1:
        raise InputError(
            f'Column "{spellings.name}" has dates such as {spellings.locate(short)}, whose century '
            "is not clear. Tag it categorical if it holds no dates, or name the latest year that "
            "two digits can stand for.",
            Option("table.last_year"),
        )
    return 5 * round((latest + int(widest) / 2) / 5)
