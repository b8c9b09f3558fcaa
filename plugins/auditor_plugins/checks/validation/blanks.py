"""Whether the rows that a supplied model left blank have other outcomes than those it scored."""

import numpy as np

from auditor.api import Dataset, Predictions
from auditor.api.stats import centre_within, relative_weights

_LEAST_SHARE = 0.01
_LEVEL = 0.001
"""Of the test. It can only withhold a Clear, so it is no chance of an alarm."""


def blank_doubt(data: Dataset, predictions: Predictions) -> tuple[str, str] | None:
    """Why the scored rows may not stand for the rest, as a clause, and what to do about it.

    Blanks are compared with outcomes within each site, by the Cochran-Mantel-Haenszel test.
    """
    from scipy.special import ndtr

    blank = np.ones(len(data))
    for fit in predictions.fits:
        blank[fit.split.test] = 0
    if not (predictions.supplied and blank.any()):
        return None
    weights, site = relative_weights(data.weight, len(data)), data.environment
    outcomes = 1.0 * (data.y[:, None] == np.unique(data.y)) if data.classes else data.y[:, None]
    among = outcomes if data.classes else np.ones((len(data), 1))
    shares = (weights * blank) @ among / (weights @ among)
    if max(shares) < _LEAST_SHARE:
        return None
    residuals, rows = centre_within(outcomes, site, weights), np.bincount(site)[site]
    total, expected = (weights * blank) @ residuals, blank - centre_within(blank, site, weights)
    variance = (weights**2 * expected * (1 - expected) * rows / (rows - 1).clip(1)) @ residuals**2
    z = np.abs(total) / np.sqrt(np.maximum(variance, np.finfo(float).tiny))
    z = z[variance > 0]
    if not len(z) or 2 * len(z) * ndtr(-z.max()) > _LEVEL:
        return None
    return (
        "the rows that it left blank have other outcomes than those it scored",
        "Find out why some rows have no prediction. Give them the one that they would get in use, "
        "and audit again.",
    )
