"""Rows that repeat another row, and so are not independent of it."""

import numpy as np
import pandas as pd

from auditor.api import Floats, Ints

# Rows that match are copies only if chance would give fewer such matches than this.
_CHANCE_MATCHES = 0.05
# Copies share their target. Where more than this share of matching inputs do not, the inputs are
# simply coarse.
_MOST_DISAGREEMENT = 0.2


def independent_units(inputs: pd.DataFrame, y: Floats) -> Ints:
    """A code for each row, in order of first appearance, shared only by copies.

    Copies, as a bad join leaves them, would let a model memorise across a split.
    """
    rows = np.arange(len(y))
    if inputs.columns.empty:
        return rows
    pattern = pd.factorize(pd.util.hash_pandas_object(inputs, index=False))[0]
    matched = np.bincount(pattern)[pattern] > 1
    if not matched.any():
        return rows
    disagrees = pd.Series(y[matched]).groupby(pattern[matched]).transform("nunique") > 1
    if disagrees.mean() > _MOST_DISAGREEMENT:
        return rows

    # The chance that another row has all these values, were the columns independent.
    log_chance = np.zeros(len(y))
    for values in (*(column for _, column in inputs.items()), pd.Series(y)):
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        log_chance += np.log(np.bincount(codes)[codes] / len(y))
    copy = matched & (log_chance < np.log(_CHANCE_MATCHES / len(y)))
    copy[matched] &= ~disagrees.to_numpy()
    # A pattern that many rows share is a kind of case, such as all zeros, and not a copy.
    copy &= np.bincount(pattern)[pattern] <= max(10, len(y) / 15)
    return pd.factorize(np.where(copy, -1 - pattern, rows))[0]
