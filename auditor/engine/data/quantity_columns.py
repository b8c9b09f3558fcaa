"""Reads a column that cannot be negative: follow-up times, or sampling weights."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from auditor.api import (
    Action,
    Dataset,
    Finding,
    Floats,
    InputError,
    Mask,
    Option,
    Table,
    format_count,
    missing_codes,
)
from auditor.engine.data.columns import table_column
from auditor.engine.data.target import check_magnitude

# With a larger share of negative values, the column is more likely of something else.
_MOST_NEGATIVE = 0.2
# A stratum may well have the weight 9 or 99.
_LARGEST_PLAIN = 100
_LARGE_SHARE, _FAR_HEAVIER = 0.05, 10
_WANTED = {
    "time": ("how long each row was followed, as a number", "target"),
    "weight": ("each row's sampling weight, as a number", "weight"),
}


@dataclass(frozen=True)
class Quantity:
    name: str
    values: Floats
    """NaN where a cell is blank."""
    negative: Mask
    notes: tuple[str, ...]
    findings: tuple[Finding, ...]


def read_quantity(table: Table, name: str, what: Literal["time", "weight"]) -> Quantity:
    wanted, key = _WANTED[what]
    refusal = f'Column "{name}" should hold {wanted}, but'
    column = table_column(table, name)
    if column.kind == "categorical":
        try:
            column = table_column(table, name, "numeric")
        except InputError as error:
            if error.option is None or error.option.key != "categorical":
                raise
            raise InputError(f"{refusal} it holds text.", Option(key)) from None
    if column.reading.dates is not None:
        remedy = " Subtract the date on which follow-up began." if what == "time" else ""
        raise InputError(f"{refusal} it holds dates.{remedy}", Option(key))
    values = column.values.to_numpy(dtype=float)
    check_magnitude(name, values)
    negative, filled = values < 0, column.values.count()
    if negative.sum() > _MOST_NEGATIVE * filled:
        raise InputError(
            f"{refusal} {negative.sum():,} of its {filled:,} values are negative. If those stand "
            "for missing values, blank them.",
            Option(key),
        )
    findings = (_negative(name, what, int(negative.sum())),) if negative.any() else ()
    return Quantity(name, values, negative, column.notes, findings)


def _negative(name: str, what: str, rows: int) -> Finding:
    brief = (
        f'The {what} "{name}" is negative in {format_count(rows, "row")}, which cannot be right. '
        f"{'It was' if rows == 1 else 'They were'} left out."
    )
    return Finding(
        code="impossible-value",
        outcome="concern",
        feature=name,
        message=brief,
        brief=brief,
        advice=f"Correct those {what}s, or blank them if they are not known.",
    )


def read_weights(table: Table, name: str) -> Quantity:
    """A code such as 999999, far from all the other weights, is read as a blank."""
    weights = read_quantity(table, name, "weight")
    kept = table.notation(name).keep
    codes = [
        c for c in missing_codes(weights.values) if c > _LARGEST_PLAIN and f"{c:.12g}" not in kept
    ]
    if not codes:
        return weights
    coded, spelled = np.isin(weights.values, codes), [f"{code:.12g}" for code in codes]
    rows = format_count(int(coded.sum()), "row")
    brief = (
        f'The weight "{name}" is {" or ".join(spelled)} in {rows}, '
        "far from its other values. That was taken for a missing weight, and left out."
    )
    finding = Finding(
        code="placeholder",
        outcome="concern",
        feature=name,
        message=brief,
        brief=brief,
        advice="List such codes in table.missing, or in table.keep if they are real weights.",
        actions=tuple(Action.blank("table.missing", name, code) for code in spelled),
    )
    values = np.where(coded, np.nan, weights.values)
    return replace(weights, values=values, findings=(*weights.findings, finding))


def extreme_weight(data: Dataset) -> list[Finding]:
    """Where one row has a large share of the weight, and far more than the heavy rows after it."""
    if data.weight is None:
        return []
    share = data.weight.max() / data.weight.sum()
    if share < _LARGE_SHARE or data.weight.max() < _FAR_HEAVIER * np.quantile(data.weight, 0.95):
        return []
    brief = (
        f'One of the {len(data):,} rows has {share:.0%} of the weight in "{data.roles.weight}", '
        "so every rate and score rests much on it."
    )
    advice = "Check the largest weights. Correct any that is wrong, or trim them."
    finding = Finding(
        code="extreme-weight",
        outcome="concern",
        feature=data.roles.weight,
        message=brief,
        brief=brief,
        advice=advice,
    )
    return [finding]


def unweighted_rows(weights: Quantity) -> dict[str, Mask]:
    """The rows that cannot count, by reason."""
    values = weights.values
    return {
        "missing weight": np.isnan(values),
        "negative weight": weights.negative,
        "weight of zero": values == 0,
    }


def check_sites_weighted(name: str, sites: pd.Series, before: Mask, after: Mask) -> None:
    """A whole environment must not drop out of the audit for want of weights."""
    if lost := sorted(set(sites[before].unique()) - set(sites[after].unique())):
        raise InputError(
            f'No row of "{lost[0]}" has a weight above zero in "{name}". Give its rows weights '
            "(all the same, if it was not sampled), or leave them out with a filter.",
            Option("where"),
        )


def scaled(weights: Floats) -> Floats | None:
    """With a mean of 1. None if they are all equal, since every row then counts the same."""
    return None if weights.min() == weights.max() else weights / weights.mean()


def filled_in(weights: Floats, site: pd.Series) -> Floats:
    """For rows with no outcome, which often have no weight yet. A blank gets its site's mean."""
    known = pd.Series(np.where(weights > 0, weights, np.nan))
    return known.fillna(known.groupby(site.to_numpy()).transform("mean")).fillna(1).to_numpy()
