"""Cuts time into periods that a reader would name: years, quarters, months or round numbers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import Floats, Ints, count_distinct, format_time
from auditor.api.stats import FEWEST_UNITS
from auditor_plugins.checks.trend.histories import History
from auditor_plugins.checks.trend.signals import scarcer_outcomes

_MOST, _FEWEST = 24, 4
_DAYS_WITH_A_CLOCK = 20
# What the average period should hold.
_ROWS, _EVENTS, _UNITS = 100, 10, 5
# From the longest: pandas' name for a period, and how one is written. A week is its Monday.
_CALENDAR = (
    ("Y", "%Y"),
    ("Q", "%Y Q%q"),
    ("M", "%Y-%m"),
    ("W", "%Y-%m-%d"),
    ("D", "%Y-%m-%d"),
    ("h", "%Y-%m-%d %H:00"),
    ("min", "%Y-%m-%d %H:%M"),
)

Naming = Callable[[int, int], str]
"""Gives the name of the run of slots from the first to the last."""


@dataclass(frozen=True)
class Periods:
    starts: Floats
    """The first time that some row has in each."""
    names: tuple[str, ...]

    @classmethod
    def of(cls, history: History) -> Self:
        """Sparse ones are joined to their neighbours, so that each describes enough subjects."""
        rows, time = history.rows, history.time
        room = len(rows) / _ROWS, scarcer_outcomes(history) / _EVENTS
        # Long blocks of dependent rows cost the periods their intervals, but not their number.
        by_units = max(count_distinct(rows.unit) / _UNITS, 2 * _FEWEST)
        most = int(np.clip(min(*room, by_units), 2, _MOST))
        slot, name = (_calendar if rows.time_is_date else _round_numbers)(time, most)
        step = math.ceil(len(np.unique(slot)) / most)
        edges = [*np.unique(slot, return_index=True)[1][::step].tolist(), len(time)]
        kept = [0]
        for edge in edges[1:]:
            if len(np.unique(rows.subjects[kept[-1] : edge])) >= FEWEST_UNITS:
                kept.append(edge)
        firsts = kept[:-1] or kept
        lasts = [edge - 1 for edge in (*firsts[1:], len(time))]
        return cls(time[firsts], tuple(map(name, slot[firsts].tolist(), slot[lasts].tolist())))

    def codes(self, time: Floats) -> Ints:
        return (np.searchsorted(self.starts, time, "right") - 1).clip(0)


def rounded(time: float, history: History) -> float:
    """To no more digits than the span of the rows makes worth reading."""
    span = float(np.ptp(history.time))
    if history.rows.time_is_date:
        return math.floor(time) if span > _DAYS_WITH_A_CLOCK else time
    return round(time, max(0, 3 - math.floor(math.log10(span or 1))))


def moment(time: float, history: History) -> str:
    return format_time(rounded(time, history), history.rows.time_is_date)


def _calendar(time: Floats, most: int) -> tuple[Ints, Naming]:
    """The shortest calendar period of which there are not too many, unless there are too few."""
    distinct, own = np.unique(time, return_inverse=True)
    dates = pd.DatetimeIndex(np.rint(distinct * 86400).astype("datetime64[s]"))
    (frequency, written), slots, count = _CALENDAR[0], dates.to_period("Y"), 0
    for shorter in _CALENDAR:
        finer = dates.to_period(shorter[0])
        if finer.nunique() > most and count >= min(_FEWEST, most):
            break
        if finer.nunique() > count:
            (frequency, written), slots, count = shorter, finer, finer.nunique()

    def name(first: int, last: int) -> str:
        begin, end = (pd.Period(ordinal=each, freq=frequency) for each in (first, last))
        if frequency == "W":
            begin, end = begin.asfreq("D", "start"), end.asfreq("D", "end")
        return " to ".join(dict.fromkeys(each.strftime(written) for each in (begin, end)))

    return np.asarray(slots.asi8)[own], name


def _round_numbers(time: Floats, most: int) -> tuple[Ints, Naming]:
    """Each of a few values, or else ranges of a round width."""
    distinct, own = np.unique(time, return_inverse=True)

    def values(first: int, last: int) -> str:
        return " to ".join(format_time(distinct[at], False) for at in sorted({first, last}))

    # A stray value, such as a year 9999, must not set the width.
    span = float(np.ptp(np.quantile(time, [0.01, 0.99])))
    if len(distinct) <= most or not span:
        return own, values
    power = 10.0 ** math.floor(math.log10(span / most))
    width = next(step * power for step in (1, 2, 5, 10, 20) if span / (step * power) <= most - 1)
    whole = not (distinct % 1).any()
    if whole and width <= 1:
        return own, values

    def ranges(first: int, last: int) -> str:
        low, high = first * width, (last + 1) * width
        end = format_time(high - 1, False) if whole else f"under {format_time(high, False)}"
        return f"{format_time(low, False)} to {end}"

    return np.floor(time / width).astype(int), ranges
