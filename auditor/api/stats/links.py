"""From a margin to a prediction and a loss.

`classes` is 0 for a numeric target. A margin is (n, 1) for a numeric or binary target, and
(n, classes) otherwise.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from auditor.api.arrays import Floats

Link = Literal["identity", "logit", "log"]


def margin_width(classes: int) -> int:
    return classes if classes > 2 else 1


def normalise(scores: Floats) -> Floats:
    """Log-probabilities along the last axis, from logs that are right up to a constant."""
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def log_chances(margin: Floats) -> Floats:
    """(n, classes) log-probabilities."""
    if margin.shape[1] > 1:
        return normalise(margin)
    negative = -np.logaddexp(0, margin)
    return np.hstack([negative, negative + margin])


def to_margin(logs: Floats) -> Floats:
    """The inverse of `log_chances`."""
    return logs if logs.shape[1] > 2 else logs[:, 1:] - logs[:, :1]


def expected(margin: Floats, classes: int) -> Floats:
    """The mean of the target, or of its class indicators, in the shape of the margin."""
    from scipy.special import expit

    if not classes:
        return margin
    return np.exp(normalise(margin)) if classes > 2 else np.asarray(expit(margin))


def to_prediction(margin: Floats, classes: int) -> Floats:
    """In the shape that `Model.predict` returns."""
    mean = expected(margin, classes)
    return mean if classes > 2 else mean[:, 0]


def loss_and_residual(margin: Floats, y: NDArray[Any], classes: int) -> tuple[float, Floats]:
    """The summed negative log-likelihood, and minus its gradient in the margin."""
    if not classes:
        residual = y[:, None] - margin
        return float((residual**2).sum()) / 2, residual
    if classes == 2:
        wrong = margin * (1.0 - 2 * y[:, None])
        loss = np.maximum(wrong, 0).sum() + np.log1p(np.exp(-np.abs(wrong))).sum()
        return float(loss), y[:, None] - expected(margin, classes)
    logs, rows = log_chances(margin), np.arange(len(y))
    residual = -np.exp(logs)
    residual[rows, y] += 1
    return -float(logs[rows, y].sum()), residual
