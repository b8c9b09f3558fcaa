"""Bins a column of dates or numbers into environments."""

import itertools
import math

import numpy as np
import pandas as pd

from auditor.api import InputError, Notation
from auditor.engine.data.columns import Column, type_column
from auditor.engine.data.dates import DATE, MONTH, days_since_1970, read_dates
from auditor.engine.data.reading import ColumnReading
from auditor.engine.data.spellings import Spellings

_PERIODS = {"year": "%Y", "month": "%Y-%m"}
_BINS = ColumnReading(kind="categorical")


def bin_column(cells: pd.Series, rule: str, notation: Notation | None = None) -> Column:
    """`rule` is "year", "month", a number of equally large bins, or edges such as "40,60"."""
    column = type_column(cells, "numeric", notation)
    numbers, dated = column.values, column.reading.dates
    if dated is not None:
        # New Year comes when the clock on the wall says so, and not in UTC.
        spellings, _ = Spellings.of(cells, column.reading.notation).without_missing()
        dates, _ = read_dates(spellings, spellings.matching(f"{DATE}|{MONTH}"), dated, local=True)
        numbers = pd.Series(spellings.spread(days_since_1970(dates)), cells.index, name=cells.name)
    if rule in _PERIODS:
        if dated is None:
            raise InputError(
                f'Column "{cells.name}" holds no dates, so it cannot be binned by {rule}. Give a '
                "number of bins, or their edges."
            )
        periods = pd.Categorical(dates.strftime(_PERIODS[rule]))
        by_row = periods.take(spellings.codes, allow_fill=True)
        notes = (*column.notes, f'Column "{cells.name}" was binned by {rule}.')
        return Column(pd.Series(by_row, cells.index, name=cells.name), _BINS, notes)

    known = numbers.dropna()
    edges = [edge for edge in _edges(known, rule) if known.min() < edge <= known.max()]
    if not edges:
        raise InputError(f'Binning "{cells.name}" by "{rule}" puts every row in one bin.')
    if dated:
        edges = sorted({float(math.ceil(edge)) for edge in edges})
    shown = [str(np.datetime64(int(e), "D")) if dated else f"{e:.15g}" for e in edges]
    between = [f"{low} to under {high}" for low, high in itertools.pairwise(shown)]
    labels = [f"under {shown[0]}", *between, f"{shown[-1]} and over"]
    values = pd.cut(numbers, [-np.inf, *edges, np.inf], right=False, labels=labels)
    notes = (*column.notes, f'Column "{cells.name}" was binned at {", ".join(shown)}.')
    return Column(values, _BINS, notes)


def _edges(known: pd.Series, rule: str) -> list[float]:
    try:
        if rule.isdigit() and len(known):
            shares = np.linspace(0, 1, min(int(rule), len(known)) + 1)[1:-1]
            return sorted({float(f"{edge:.6g}") for edge in np.quantile(known, shares)})
        return sorted({float(edge) for edge in rule.split(",") if edge.strip()})
    except ValueError:
        raise InputError(
            f'Cannot bin by "{rule}". Give year, month, a number of bins such as 4, or edges such '
            'as 40,60 (a single edge as "40,").'
        ) from None
