"""Why a supplied model's good scores may not stand. Each doubt is a clause, and what to do."""

import numpy as np

from auditor.api import Dataset, Floats, Predictions
from auditor.api.predicted_rows import training_doubt
from auditor.api.stats import FEWEST_UNITS, centre_within, relative_weights

_LEAST_SHARE = 0.01
_LEVEL = 0.001
"""Of the test. It can only withhold a Clear, so it is no chance of an alarm."""
_MOSTLY_BLANK, _MORE_BLANK = 0.5, 0.25
_FILL_THEM = (
    "Find out why some rows have no prediction. Give them the one that they would get in use, and "
    "audit again."
)


def score_doubt(data: Dataset, predictions: Predictions) -> tuple[str, str] | None:
    """Whether it may have seen these rows, or has left out those with other outcomes."""
    return training_doubt(data, predictions) or _outcome_doubt(data, predictions)


def site_doubt(data: Dataset, predictions: Predictions) -> tuple[str, str] | None:
    """Whether most of one site is blank, unlike the rest. A test set is as blank at every site."""
    blank, site = _blanks(data, predictions), data.environment
    if not blank.any():
        return None
    rows, missing, held = np.bincount(site), np.bincount(site, blank), np.isin(site, data.held_out)
    shares = missing / rows.clip(1)
    for code in np.argsort(-shares, kind="stable")[: (shares > _MOSTLY_BLANK).sum()]:
        rest = blank[(site != code) & (held == (code in data.held_out))]
        if rows[code] >= FEWEST_UNITS and len(rest) and shares[code] - rest.mean() > _MORE_BLANK:
            where = f'{shares[code]:.0%} of the rows in "{data.environments[code]}"'
            return f"it gave no prediction for {where}", _FILL_THEM
    return None


def _blanks(data: Dataset, predictions: Predictions) -> Floats:
    """1 in each row for which a supplied model has no prediction."""
    blank = np.full(len(data), float(predictions.supplied))
    for fit in predictions.fits:
        blank[fit.split.test] = 0
    return blank


def _outcome_doubt(data: Dataset, predictions: Predictions) -> tuple[str, str] | None:
    """Blanks are compared with outcomes within each site, by the Cochran-Mantel-Haenszel test."""
    from scipy.special import ndtr

    blank = _blanks(data, predictions)
    if not blank.any():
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
    return "the rows that it left blank have other outcomes than those it scored", _FILL_THEM
