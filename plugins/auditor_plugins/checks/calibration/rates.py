"""Error rates of one group of rows, with 95% intervals."""

import numpy as np

from auditor.api import Estimate, Scale
from auditor_plugins.checks.reliance.scored import Scored

RATE_NAMES = {
    "calibration_error": "Calibration error",
    "calibration_gap": "Gap",
    "bias": "Bias",
    "mean_absolute_error": "Mean absolute error",
    "error_rate": "Error rate",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "positive_predictive_value": "Positive predictive value",
    "negative_predictive_value": "Negative predictive value",
}


def error_rates(scored: Scored, scale: Scale) -> dict[str, Estimate]:
    """Bias is the mean prediction less the mean outcome. A class is called above a half."""
    rows, prediction = scored.rows, scored.prediction
    rates = {}
    if prediction.ndim == 1 and scale != "label":
        rates["bias"] = Estimate.mean(prediction - rows.y, rows.unit)
    if not rows.classes:
        error = Estimate.mean(np.abs(prediction - rows.y), rows.unit)
        return {**rates, "mean_absolute_error": error}
    if scale == "score":
        return rates
    called = prediction > 0.5 if prediction.ndim == 1 else prediction.argmax(axis=1)
    right = called == rows.y
    rates["error_rate"] = Estimate.share(~right, rows.unit)
    if rows.task == "binary":
        among = {
            "sensitivity": rows.y == 1,
            "specificity": rows.y == 0,
            "positive_predictive_value": called == 1,
            "negative_predictive_value": called == 0,
        }
        rates |= {name: Estimate.share(right[own], rows.unit[own]) for name, own in among.items()}
    return rates
