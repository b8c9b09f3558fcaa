"""Numbers such as -9999 that surveys and instruments write in place of a missing value."""

import numpy as np

from auditor.api.arrays import Floats

_NINES = [10**digits - less for digits in range(3, 10) for less in (1, 2, 3)]
_REPEATED = [digit * (10**digits // 9) for digits in range(3, 8) for digit in (6, 7, 8)]
_LONG = [sign * code for code in (*_NINES, *_REPEATED, 999.9, 999.99, 9999.9) for sign in (1, -1)]
_SHORT = [7, 8, 9, 66, 77, 88, 97, 98, 99, 99.9, *range(-9, 0), -66, -77, -88, -97, -98, -99, -99.9]
CODES: tuple[float, ...] = (*_LONG, *_SHORT)
"""Any of these may also be a real value."""
_FEWEST_ROWS = 3
_MANY_VALUES = 10


def missing_codes(values: Floats) -> list[float]:
    """The usual codes that lie too far outside the column's other values to be measurements."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    is_code, known = np.isin(distinct, CODES), counts.sum()
    codes, rows, real = distinct[is_code], counts[is_code], distinct[~is_code]
    if not len(codes) or len(real) < 2:
        return []
    step = float(np.median(np.diff(real)))
    low, high = real[0], real[-1]
    # A scale that runs to 7, 8 and 9 without a gap owns those values.
    for code in sorted(codes, key=lambda code: max(low - code, code - high)):
        if low - 2 * step <= code <= high + 2 * step:
            low, high = min(low, code), max(high, code)
    found = []
    for code, count in zip(codes.tolist(), rows, strict=True):
        gap = max(low - code, code - high)
        heaped = _FEWEST_ROWS <= count < known / 2
        if code in _LONG:
            sure = gap > 3 * (high - low) or (heaped and gap > (high - low) / 2)
        elif len(real) >= _MANY_VALUES:
            sure = heaped and gap > max((high - low) / 2, 2 * step)
        else:
            # Answers from 1 to 5 may have 9 for "refused", but doses of 1, 2 and 4 have 8.
            sure = heaped and gap > 2 and (gap > 10 * (high - low) or (np.diff(real) == 1).all())
        # No quantity that is otherwise never negative has a heap just below zero.
        if sure or (heaped and code < 0 <= low and gap > 0):
            found.append(code)
    return found
