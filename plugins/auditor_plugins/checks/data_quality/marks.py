"""Columns that are filled in, blank or off their usual value almost only with one outcome.

The age at diagnosis is filled in only for the sick. It leaks even if most of them lack it.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats

from auditor.api import Dataset, Mask
from auditor_plugins.checks.data_quality.dependence import design_effect, unit_size

# How many times commoner the mark is in one class: as seen, and as shown beyond chance.
_RATIO, _HONEST_RATIO = 50, 5
_LEAST_PURITY = 0.9
_LEAST_COVER, _LEAST_COVER_IF_FILLED = 0.5, 0.1
# Nearly any group of low risk lies within a class that is commoner than this.
_COMMONEST_CLASS = 2 / 3
_SAMPLED_FOR_MODE = 2000
_FILLED = "has a value"


def telling_marks(data: Dataset, columns: list[str], level: float) -> dict[str, str]:
    """By column, the fact that shows it to leak, as a clause. `level` is shared among them."""
    if not data.classes:
        return {}
    sizes, facts = np.bincount(data.y), {}
    for name in columns:
        for state, marked in _marks(data.x[name]):
            counts = np.bincount(data.y.compress(marked), minlength=len(sizes))
            code = int(counts.argmax())
            # A question that only children are asked is filled in only for the negative class.
            an_event = state == _FILLED and (code == 1 or len(sizes) > 2)
            cover = _LEAST_COVER_IF_FILLED if an_event else _LEAST_COVER
            if counts[code] < max(cover * sizes[code], _LEAST_PURITY * counts.sum()):
                continue
            if _is_telling(marked, data.y == code, data, level / len(columns)):
                others = int(counts.sum() - counts[code])
                facts[name] = (
                    f'"{name}" {state} in {counts[code] / sizes[code]:.0%} of the rows where '
                    f'"{data.roles.target}" is "{data.classes[code]}", and in '
                    f"{f'only {others:,}' if others else 'none'} of the "
                    f"{len(data) - sizes[code]:,} others"
                )
                break
    return facts


def _marks(values: pd.Series) -> Iterator[tuple[str, Mask]]:
    blank = values.isna().to_numpy()
    if blank.all():
        return
    if blank.any():
        yield _FILLED, ~blank
        yield "is blank", blank
    codes, distinct = pd.factorize(values.array[:: 1 + len(values) // _SAMPLED_FOR_MODE])
    counts = np.bincount(codes[codes >= 0])
    # With two values it is a plain copy or a plain predictor, which its error rate tells.
    if len(distinct) > 2 and counts.max() > (1 - _COMMONEST_CLASS) * len(codes):
        usual = distinct[counts.argmax()]
        text = f'"{usual}"' if isinstance(usual, str) else f"{usual:.6g}"
        yield f"is other than {text}", (values != usual).to_numpy() & ~blank


def _is_telling(marked: Mask, own: Mask, data: Dataset, level: float) -> bool:
    share, hits, slips = own.mean(), (marked & own).sum(), (marked & ~own).sum()
    if share > _COMMONEST_CLASS or hits / share < _RATIO * slips / (1 - share):
        return False
    unit = data.clusters
    residuals = marked[own] - marked[own].mean()
    effect = design_effect(residuals, unit[own], unit_size(unit[marked]))
    # The chance that a marked row is of another class, were the mark an honest sign.
    chance = (1 - share) / (1 - share + _HONEST_RATIO * share)
    return bool(stats.beta.sf(chance, slips / effect + 1, hits / effect) < level)
