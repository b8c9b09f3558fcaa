"""Weights under which the confounders say nothing about the target."""

import numpy as np
from scipy import optimize, special, stats

from auditor.api import Dataset, Floats
from auditor.api.confounder_terms import ConfounderTerms
from auditor.api.stats import percentiles
from auditor_plugins.checks.control.held_out import whitening

_FEWEST_EFFECTIVE_ROWS = 20
_LARGEST_CORRELATION_LEFT = 0.1


def balancing_weights(rows: Dataset, terms: ConfounderTerms) -> Floats | None:
    """(n,) weights with a mean of 1, for rows in which every confounder is known.

    They are the most even ones (entropy balancing) that keep the distributions of the target and
    of b(z), and leave the target's normal score uncorrelated with every column of b(z). None if
    the rows overlap too little for that.
    """
    if len(rows) < _FEWEST_EFFECTIVE_ROWS or np.ptp(rows.y) == 0:
        return None
    basis = terms.basis(rows.z)
    basis -= basis.mean(axis=0)
    basis = basis @ whitening(basis)
    # Plain ranks would leave the extremes tied to z, and they weigh most in a squared error.
    target = stats.zscore(special.ndtri(percentiles(rows.y)))[:, None]
    moments = np.hstack([target, target**2 - 1, basis, target * basis])

    def dual(tilt: Floats) -> tuple[float, Floats]:
        # The ridge keeps the weights finite where exact balance is impossible.
        logits, ridge = moments @ tilt, 0.5 / len(rows)
        value = special.logsumexp(logits) + ridge * tilt @ tilt / 2
        return value, special.softmax(logits) @ moments + ridge * tilt

    tilt = optimize.minimize(dual, np.zeros(moments.shape[1]), jac=True, method="L-BFGS-B").x
    shares = special.softmax(moments @ tilt)
    balanced = np.linalg.norm(shares @ (target * basis)) <= _LARGEST_CORRELATION_LEFT
    enough = 1 / (shares @ shares) >= _FEWEST_EFFECTIVE_ROWS
    return len(rows) * shares if balanced and enough else None
