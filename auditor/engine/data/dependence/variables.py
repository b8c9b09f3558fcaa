"""The numbers in which dependence between rows is looked for, and how much of it there is."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditor.api import Dataset, Floats, Ints, Mask
from auditor.api.stats import centre_within, is_category
from auditor.engine.data.grouping_columns import GroupingColumn

_MOST_INPUTS = 40
_ROWS_PER_EFFECT = 10
_SMALLEST_DESIGN_EFFECT = 1.5
# An input's dependence matters if it adds this standard error to the standardised difference
# between two environments, which is a quarter of the least that counts as a shift.
_VISIBLE_ERROR = 0.04
# It also matters if it is so strong that a row's neighbours give the row away.
_STRONG_CORRELATION, _STRONG_DESIGN_EFFECT = 0.1, 5
LEAST_Z = 4.5
"""A few hundred tests at this many standard errors accuse about one table in a thousand."""


@dataclass(frozen=True)
class Variables:
    values: Floats
    """(rows, k). Each has a mean of 0 in every environment, and a variance of 1 or 0."""
    names: tuple[str | None, ...]
    """Each one's input, or None for what the inputs and the environment leave of the outcome."""


@dataclass(frozen=True)
class Dependence:
    """Units within which rows are alike, with the variable that shows it."""

    unit: Ints
    variable: str | None
    """An input, or None for the outcome."""
    correlation: float
    """Between two rows of one unit."""
    design_effect: float
    """The variance of a mean, over what it would be with independent rows."""
    column: GroupingColumn | None = None
    """Whose groups the units are, or else in whose order they are blocks. None for the file's."""
    block_rows: float | None = None
    """For blocks, the length that was aimed at."""
    variance_seen: float = 1.0
    """As `Dataset.variance_seen`."""


def read_variables(
    data: Dataset, inputs: list[GroupingColumn], calendar: list[GroupingColumn], rows: Ints
) -> Variables:
    """In these rows. The `calendar` helps to explain the outcome, and is not itself looked at."""
    environment, y = data.environment[rows], data.y[rows]
    inputs = inputs[:_MOST_INPUTS]
    x = np.empty((len(rows), len(inputs)), order="F")
    for at, column in enumerate(inputs):
        x[:, at] = _standardised(_as_number(column, rows), environment)
    if data.classes:
        common = np.argsort(-np.bincount(y))[: min(3, len(data.classes) - 1)]
        outcomes = [(y == code).astype(float) for code in common]
    else:
        outcomes = [_clipped(y)]

    slopes = x[:, : len(rows) // _ROWS_PER_EFFECT]
    levels = [_levels(column, rows) for column in (*calendar, *inputs)]
    residuals = []
    for outcome in outcomes:
        left = _standardised(outcome, environment)
        left -= slopes @ np.linalg.lstsq(slopes.T @ slopes, slopes.T @ left, rcond=1e-8)[0]
        effects_left = len(rows) // _ROWS_PER_EFFECT
        for level in levels:
            if level is not None and level.max() < effects_left:
                left, effects_left = centre_within(left, level), effects_left - level.max()
        residuals.append(_standardised(left, environment, least_spread=0.01))
    names = (*[None] * len(residuals), *(column.name for column in inputs))
    return Variables(np.column_stack([*residuals, x]), names)


def measure(
    variables: Variables, flagged: Mask, unit: Ints, rows: Ints, strata: Ints, environment: Ints
) -> Dependence | None:
    """Of the `flagged` variable that matters most, or None if none of them matters.

    `unit` and `environment` are of all rows. The variables and `strata` are of those in `rows`.
    """
    values = centre_within(variables.values[:, flagged], strata)
    names = [name for name, chosen in zip(variables.names, flagged, strict=True) if chosen]
    sizes = np.bincount(unit[rows])
    pairs = max(1.0, float(sizes @ (sizes - 1.0)))
    sums = np.column_stack([np.bincount(unit[rows], each) for each in values.T])
    squares = (values**2).sum(axis=0).clip(1e-12)
    correlations = (((sums**2).sum(axis=0) / squares - 1) * len(rows) / pairs).clip(0, 1)
    # Kish's design effect, with the size of the unit that the average row is in.
    effects = 1 + (np.bincount(unit)[unit].mean() - 1) * correlations

    misleads = correlations * _imbalance(unit, environment) >= _VISIBLE_ERROR**2
    strong = (correlations >= _STRONG_CORRELATION) & (effects >= _STRONG_DESIGN_EFFECT)
    of_outcome = np.array([name is None for name in names])
    matters = (effects >= _SMALLEST_DESIGN_EFFECT) & (of_outcome | misleads | strong)
    if not matters.any():
        return None
    best = max(np.flatnonzero(matters), key=lambda at: (of_outcome[at], effects[at]))
    return Dependence(unit, names[best], float(correlations[best]), float(effects[best]))


def _imbalance(unit: Ints, environment: Ints) -> float:
    """What a correlation of 1 within units adds to the variance of a standardised difference.

    That is between an environment and the rest, for the environment that the median row is in. It
    is about 0 if all environments share the units evenly.
    """
    sizes = np.bincount(environment)
    if np.count_nonzero(sizes) < 2:
        return 0.0
    by_size = np.argsort(sizes)
    inside = environment == by_size[np.searchsorted(sizes[by_size].cumsum(), len(unit) / 2)]
    weights = np.where(inside, 1 / inside.sum(), -1 / (~inside).sum())
    return float((np.bincount(unit, weights) ** 2).sum() - weights @ weights)


def _as_number(column: GroupingColumn, rows: Ints) -> Floats:
    """A category is whether a row has its commonest level. A blank is given the mean."""
    numbers = column.numbers[rows]
    known = ~np.isnan(numbers)
    if not known.any():
        return np.zeros(len(rows))
    own = numbers[known]
    own = (
        own == np.bincount(own.astype(int)).argmax()
        if is_category(column.values)
        else _clipped(own)
    )
    numbers[known], numbers[~known] = own, own.mean()
    return numbers


def _levels(column: GroupingColumn, rows: Ints) -> Ints | None:
    """For a column whose effect a slope may miss, such as a diagnosis or an hour."""
    return pd.factorize(column.codes[rows])[0] if column.holds_codes else None


def _clipped(numbers: Floats) -> Floats:
    low, high = np.quantile(numbers[:: 1 + len(numbers) // 5000], [0.01, 0.99])
    return numbers.clip(low, high) if low < high else numbers


def _standardised(numbers: Floats, environment: Ints, least_spread: float = 0.0) -> Floats:
    centred = centre_within(numbers, environment)
    spread = centred.std()
    varies = spread > max(least_spread, 1e-9 * np.abs(numbers).max())
    return centred / spread if varies else np.zeros(len(numbers))
