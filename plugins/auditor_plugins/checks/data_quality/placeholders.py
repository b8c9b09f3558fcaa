"""Numbers such as 0 or -9999 that stand for a missing value."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditor.api import Dataset, Finding, Floats, Mask, holm, missing_codes
from auditor.api.missing_codes import CODES
from auditor_plugins.checks.data_quality.missingness import Sites

_FEWEST_ROWS = 3


@dataclass(frozen=True)
class _Suspect:
    column: str
    value: float
    values: Floats
    marked: Mask
    usual: tuple[float, float]
    """Where nearly all the other values lie."""
    distance: float
    """From that range, in interquartile ranges; 0 for a value that lies in or next to it."""
    blatant: bool
    """Whether the column alone shows it to be a code, whatever the environments."""


def placeholder_findings(
    columns: pd.DataFrame, data: Dataset, sites: Sites, alpha: float
) -> list[Finding]:
    suspects = [
        suspect
        for name, values in columns.select_dtypes("number").items()
        for suspect in _suspects(str(name), values.to_numpy())
    ]
    p_values = [
        sites.contrast(each.marked).size.p_value if len(sites.rows) > 1 else 1.0
        for each in suspects
    ]
    findings = [
        finding
        for suspect, uneven in zip(suspects, holm(p_values, alpha), strict=True)
        if (finding := _finding(suspect, uneven, data, sites))
    ]
    message = "No number, such as 0 or -9999, seems to stand for a missing value."
    return findings or [Finding(code="placeholder", outcome="clear", message=message)]


def _suspects(name: str, values: Floats) -> list[_Suspect]:
    blatant = missing_codes(values)
    coded = np.isin(values, (0, *CODES))
    if len(np.unique(values[~coded])) < 3:
        coded = np.isin(values, blatant)
    others = values[~coded & ~np.isnan(values)]
    distinct = np.unique(others)
    if len(others) < 10 or len(distinct) < 2:
        return []
    low, first, third, high = np.quantile(others, [0.01, 0.25, 0.75, 0.99])
    step = float(np.median(np.diff(distinct)))
    suspects = []
    for value, rows in zip(*np.unique(values[coded], return_counts=True), strict=True):
        gap = max(low - value, value - high)
        # A long tail reaches a far value by steps, and a dose of 0 is one of a few real levels.
        alone = not distinct[0] < value < distinct[-1] or (value == 0 and gap > 0)
        far = alone and gap > max(third - first, 3 * step) and (value or len(distinct) >= 10)
        distance = gap / max(third - first, step) if far else 0.0
        doubtful = rows >= _FEWEST_ROWS and (far or (len(distinct) >= 20 and rows >= 20))
        if doubtful or value in blatant:
            marked, usual = values == value, (low, high)
            sure = value in blatant
            suspects.append(_Suspect(name, value, values, marked, usual, distance, sure))
    return suspects


def _otherwise_alike(suspect: _Suspect, inside: Mask, environments: int) -> bool:
    """False for a site whose values are all low, and for a column that describes the site."""
    real = ~suspect.marked & ~np.isnan(suspect.values)
    there, elsewhere = suspect.values[real & inside], suspect.values[real & ~inside]
    if len(np.unique(elsewhere)) < environments:
        return False
    low, high = np.quantile(elsewhere, [0.05, 0.95])
    return not len(there) or bool(low <= np.median(there) <= high)


def _finding(suspect: _Suspect, uneven: bool, data: Dataset, sites: Sites) -> Finding | None:
    marked, shares = suspect.marked, sites.shares(suspect.marked)
    estimates = sites.estimates(marked)[:-1]
    code = int(np.argmax([each.low for each in estimates]))
    least = min(estimates, key=lambda each: each.high).value
    elsewhere = marked[data.environment != code].mean() if len(shares) > 1 else 0.0
    uneven = uneven and shares[code] > 3 * least
    # Among the other values, only a heap that other environments lack gives a code away.
    heaped = uneven and shares[code] >= 0.5 and (least < 0.02 or shares[code] == 1)
    heaped = heaped and _otherwise_alike(suspect, data.environment == code, len(shares))
    if not (suspect.distance or heaped or suspect.blatant):
        return None
    what = f'"{suspect.column}" is {suspect.value:.12g}'
    environment = data.environments[code] if uneven else None
    if uneven:
        there = "throughout" if shares[code] == 1 else f"in {shares[code]:.0%} of the rows of"
        what += f' {there} "{environment}", and in {elsewhere:.0%} of the other rows.'
    else:
        what += f" in {marked.sum():,} rows."
    low, high = (f"{end:.3g}" if abs(end) < 1000 else f"{end:,.0f}" for end in suspect.usual)
    sure = uneven or suspect.blatant
    return Finding(
        code="placeholder",
        outcome="concern" if sure else "inconclusive",
        feature=suspect.column,
        environment=environment,
        message=(
            f"{what} Its other values mostly lie from {low} to {high}, so this one "
            f"{'probably stands' if sure else 'may stand'} for a missing value, which a model "
            "would take for a measurement."
        ),
        advice="Blank the cells that stand for missing values, or list them in table.missing.",
    )
