"""Whether the rows that a supplied model left blank have other outcomes than those it scored."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from auditor.api import Dataset, Predictions

_LEAST_SHARE = 0.01
_LEVEL = 0.001
"""Of the test. It can only withhold a Clear, so it is no chance of an alarm."""


def blank_doubt(data: Dataset, predictions: Predictions) -> tuple[str, str] | None:
    """Why the scored rows may not stand for the rest, as a clause, and what to do about it.

    Blanks are compared with outcomes within each site, by the Cochran-Mantel-Haenszel test.
    """
    blank = np.ones(len(data))
    for fit in predictions.fits:
        blank[fit.split.test] = 0
    if not (predictions.supplied and blank.any()):
        return None
    outcomes = pd.get_dummies(data.y, dtype=float) if data.classes else pd.DataFrame(data.y)
    shares = blank @ outcomes / outcomes.sum() if data.classes else [blank.mean()]
    if max(shares) < _LEAST_SHARE:
        return None
    by_site, blanks = outcomes.groupby(data.environment), pd.Series(blank).groupby(data.environment)
    total = blank @ (outcomes - by_site.transform("mean"))
    variance = (blanks.var(ddof=0) * blanks.size()) @ by_site.var().fillna(0)
    z = np.abs(total) / np.sqrt(np.maximum(variance, np.finfo(float).tiny))
    z = z[variance > 0]
    if not len(z) or 2 * len(z) * ndtr(-z.max()) > _LEVEL:
        return None
    return (
        "the rows that it left blank have other outcomes than those it scored",
        "Find out why some rows have no prediction. Give them the one that they would get in use, "
        "and audit again.",
    )
