"""How many times fewer independent rows there are, where the rows of one unit are alike."""

import numpy as np

from auditor.api import Floats, Ints


def design_effect(residuals: Floats, unit: Ints, size: Floats, means: int = 1) -> Floats:
    """Kish's 1 + (m − 1)ρ for units of each `size` m, with ρ the correlation within a unit.

    `residuals` are about this many fitted `means`. Where they cannot show ρ, it is taken as 1.
    """
    rows = np.bincount(unit).astype(float)
    units, pairs, squares = np.count_nonzero(rows), rows @ (rows - 1), residuals @ residuals
    if not pairs or squares < 1e-9 or units <= means:
        return size
    totals = np.bincount(unit, residuals)
    # Fitted means shrink the totals, and a variance from few units may be two errors too small.
    free = units - means
    between = totals @ totals * units / free * (1 + 2 * np.sqrt(2 / free))
    correlation = (between / squares - 1) * len(unit) / pairs
    return 1 + (size - 1) * float(np.clip(correlation, 0, 1))


def unit_size(unit: Ints) -> Floats:
    """The number of rows in a row's unit, averaged over rows."""
    return np.asarray(np.bincount(unit)[unit].mean())
