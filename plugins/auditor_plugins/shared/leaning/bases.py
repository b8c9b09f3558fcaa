"""Each confounder as the columns b(z) that a bias is estimated on."""

import numpy as np
import pandas as pd

from auditor.api import Dataset, Floats, Ints
from auditor.api.stats import centre_within, effective_units, expansion, is_category, whitening

_MOST_LEVELS = 50
_UNITS_PER_LEVEL = 20


def confounder_bases(rows: Dataset, group: Ints) -> dict[str, Floats]:
    """b(z) of each confounder: white, centred within each `group`, and as fine as rows allow."""
    units, levels = effective_units(rows.unit, rows.weight), most_levels(rows)
    bases: dict[str, Floats] = {}
    size = 7 if units >= 2000 else 5 if units >= 400 else 4
    for name in rows.z:
        columns = centre_within(expansion(rows.z[name], size, levels), group, rows.weight)
        bases[str(name)] = columns @ whitening(columns, weights=rows.weight)
    return bases


def most_levels(rows: Dataset) -> int:
    room = int(effective_units(rows.unit, rows.weight)) // (_UNITS_PER_LEVEL * rows.z.shape[1])
    return min(_MOST_LEVELS, max(2, room))


def pooled_share(values: pd.Series, levels: int, weights: Floats | None) -> float:
    """The share of rows outside the `levels` that have the most rows. It is 0 for a number."""
    if not is_category(values):
        return 0.0
    return float(np.average(values.isin(values.value_counts().index[levels:]), weights=weights))
