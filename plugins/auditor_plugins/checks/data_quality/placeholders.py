"""Numbers such as 0 or -9999 that stand for a missing value, and caps that only look so."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from auditor.api import Action, Dataset, Finding, Floats, Mask, format_count, holm, missing_codes
from auditor.api.missing_codes import CODES
from auditor_plugins.checks.data_quality.caps import Reading, read_top
from auditor_plugins.checks.data_quality.missingness import Sites

_FEWEST_ROWS = 3
_placeholder = partial(Finding, code="placeholder")


@dataclass(frozen=True)
class _Suspect:
    column: str
    value: float
    values: Floats
    marked: Mask
    far: bool
    """Whether it lies well outside the range of nearly all the values that are no codes."""
    blatant: bool
    """Whether the column alone shows it to be a code, whatever the environments."""


def placeholder_findings(
    columns: pd.DataFrame, data: Dataset, sites: Sites, alpha: float
) -> list[Finding]:
    """`columns` and `sites` may go on past the dataset's rows, with those that have no outcome."""
    suspects = [
        suspect
        for name, values in columns.select_dtypes("number").items()
        for suspect in _suspects(str(name), values)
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
    if any(each.outcome != "clear" for each in findings):
        return findings
    message = "No number in the inputs, such as 0 or -9999, seems to stand for a missing value."
    return [_placeholder(outcome="clear", message=message, brief=message), *findings]


def _suspects(name: str, column: pd.Series) -> list[_Suspect]:
    values = column.to_numpy()
    every, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    coded = np.isin(every, (0.0, *CODES))
    if not coded.any():
        return []
    blatant = missing_codes(values)
    if (~coded).sum() + column.hasnans < 3:
        coded = np.isin(every, blatant)
    distinct = every[~coded]
    others = distinct.repeat(counts[~coded])
    if len(others) < 10 or len(distinct) < 2:
        return []
    low, first, third, high = np.quantile(others, [0.01, 0.25, 0.75, 0.99])
    step = float(np.median(np.diff(distinct)))
    suspects = []
    for value, rows in zip(every[coded], counts[coded], strict=True):
        gap = max(low - value, value - high)
        # A long tail reaches a far value by steps, and a dose of 0 is one of a few real levels.
        alone = not distinct[0] < value < distinct[-1] or (value == 0 and gap > 0)
        far = alone and gap > max(third - first, 3 * step) and (value or len(distinct) >= 10)
        doubtful = rows >= _FEWEST_ROWS and (far or (len(distinct) >= 20 and rows >= 20))
        if doubtful or value in blatant:
            suspects.append(
                _Suspect(name, value, values, values == value, bool(far), value in blatant)
            )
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
    if not (uneven or suspect.far or suspect.blatant):
        return None
    marked, shares = suspect.marked, sites.shares(suspect.marked)
    estimates = sites.estimates(marked)[:-1]
    code = int(np.argmax([each.low for each in estimates]))
    least = min(estimates, key=lambda each: each.high).value
    others = np.arange(len(shares)) != code
    elsewhere = np.average(shares[others], weights=sites.rows[others]) if others.any() else 0.0
    uneven = uneven and shares[code] > 3 * least
    # Among the other values, only a heap that other environments lack gives a code away.
    heaped = uneven and shares[code] >= 0.5 and (least < 0.02 or shares[code] == 1)
    heaped = heaped and _otherwise_alike(suspect, sites.environment == code, len(shares))
    # An amount that most rows lack, such as a gain or a dose, is truly 0 in them.
    mostly_none = suspect.value == 0 and not uneven and marked.mean() > 0.5
    if mostly_none or not (suspect.far or heaped or suspect.blatant):
        return None

    names = data.environments + (data.unlabelled.environments if data.unlabelled else ())
    fact = f'"{suspect.column}" is {suspect.value:.12g}'
    if uneven:
        there = "throughout" if shares[code] == 1 else f"in {_percent(shares[code])} of the rows of"
        fact += f' {there} "{names[code]}", and in {_percent(elsewhere)} of the other rows'
    else:
        fact += f" in {format_count(int(marked.sum()), 'row')}"
    reading = "code" if heaped else read_top(suspect.values, suspect.value, data)
    finding = _worded(fact, _other_values(suspect), reading, sure=uneven or suspect.blatant)
    about = {"feature": suspect.column, "environment": names[code] if uneven else None}
    blank = Action.blank("table.missing", suspect.column, f"{suspect.value:.12g}")
    return finding.model_copy(
        update=about | {"actions": () if finding.outcome == "clear" else (blank,)}
    )


def _worded(fact: str, others: str, reading: Reading, sure: bool) -> Finding:
    if reading == "code":
        meaning = f"{'probably stands' if sure else 'may stand'} for a missing value"
        return _placeholder(
            outcome="concern" if sure else "inconclusive",
            message=f"{fact}. {others}. It {meaning}, which a model would take for a measurement.",
            brief=f"{fact}, which {meaning}.",
            advice="If the codebook says that the number means missing, blank those cells "
            "(table.missing does that), and audit again.",
        )
    if reading == "unclear":
        meaning = "may be a capped value or a code"
        return _placeholder(
            outcome="inconclusive",
            message=f"{fact}. {others}. The outcome in these rows is unlike that in the rest, so "
            f"the number carries information, and {meaning}.",
            brief=f"{fact}, which {meaning}.",
            advice="Look the number up in the codebook before changing it.",
        )
    reason = "The other values run up to it"
    if reading == "continues":
        reason = "The outcome in these rows continues the trend of the highest other values"
    return _placeholder(
        outcome="clear",
        message=f"{fact}. {others}. {reason}, so the column seems to be capped: the number means "
        "that much or more.",
        brief=f"{fact}, where it seems to be capped.",
    )


def _other_values(suspect: _Suspect) -> str:
    """Where they lie, with a heap of zeros and any other blatant code named apart."""
    others = suspect.values[~suspect.marked & ~np.isnan(suspect.values)]
    codes = [code for code in missing_codes(suspect.values) if code != suspect.value]
    opening, zeros = "Nearly all its other values", float((others == 0).mean())
    if 0.25 < zeros < 1:
        opening = f"Of its other values, {_percent(zeros)} are 0 and nearly all the rest"
        others = others[others != 0]
    if codes:
        opening += f", apart from {' and '.join(f'{code:.12g}' for code in codes)},"
    low, high = np.quantile(others[~np.isin(others, codes)], [0.01, 0.99])
    return f"{opening} lie from {_rounded(low, math.floor)} to {_rounded(high, math.ceil)}"


def _rounded(value: float, outwards: Callable[[float], int]) -> str:
    """To three digits, in the direction that keeps a range true."""
    step = 10.0 ** (math.floor(math.log10(abs(value))) - 2) if value else 1.0
    return f"{outwards(round(value / step, 6)) * step:,.12g}"


def _percent(share: float) -> str:
    return f"{share:.{0 if share == 0 or 0.02 < share < 0.98 else 1}%}"
