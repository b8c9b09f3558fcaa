"""Between a margin, which is on the link scale, and a mean, a prediction or a loss.

`classes` is 0 for a numeric target. A margin is (n, 1) for a numeric or binary target, and
(n, classes) otherwise. `link` is a `Task.link`. Classes always have the logit.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from auditor.api.arrays import Floats

Link = Literal["identity", "logit", "log"]

_SMALLEST_MEAN = 1e-9
_LARGEST_LOG_MEAN = 50.0


def apply_link(mean: Floats, link: Link) -> Floats:
    """The margin g(μ) of each mean or probability, kept finite at the ends of its range."""
    if link == "logit":
        chance = mean.astype(float).clip(_SMALLEST_MEAN, 1 - _SMALLEST_MEAN)
        return np.asarray(np.log(chance / (1 - chance)))
    return np.log(mean.clip(_SMALLEST_MEAN)) if link == "log" else mean


def inverse_link(margin: Floats, link: Link) -> Floats:
    """The mean or probability μ of each margin, entry by entry."""
    if link == "logit":
        # It takes a third of the time of SciPy's `expit`. An infinite eᵐ rightly gives 0.
        with np.errstate(over="ignore"):
            return np.asarray(1 / (1 + np.exp(-margin)))
    return np.exp(margin.clip(max=_LARGEST_LOG_MEAN)) if link == "log" else margin


def link_slope(mean: Floats, link: Link) -> Floats:
    """The slope of each mean in its margin. For these links it is also the variance function."""
    if link == "logit":
        return mean * (1 - mean)
    return mean if link == "log" else np.ones_like(mean)


def margin_width(classes: int) -> int:
    """The number of columns in a margin."""
    return classes if classes > 2 else 1


def log_softmax(scores: Floats) -> Floats:
    """Log-probabilities along the last axis, from logs that are right up to a constant."""
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def log_shares(codes: NDArray[Any], size: int, weights: Floats | None = None) -> Floats:
    """(size,) log of each code's share of the rows. Half a row is added, so none is infinite."""
    return log_softmax(np.log(np.bincount(codes, weights, size) + 0.5))


def log_probabilities(margin: Floats) -> Floats:
    """(n, classes) log-probabilities."""
    if margin.shape[1] > 1:
        return log_softmax(margin)
    negative = -softplus(margin)
    return np.hstack([negative, negative + margin])


def softplus(margin: Floats) -> Floats:
    """log(1 + eᵐ), several times as fast as by `np.logaddexp`."""
    return np.asarray(np.maximum(margin, 0) + np.log1p(np.exp(-np.abs(margin))))


def margin_from_logs(logs: Floats) -> Floats:
    """The inverse of `log_probabilities`."""
    return logs if logs.shape[1] > 2 else logs[:, 1:] - logs[:, :1]


def mean_from_margin(margin: Floats, classes: int, link: Link = "identity") -> Floats:
    """The mean of the target, or of its class indicators, in the shape of the margin."""
    if classes > 2:
        return np.exp(log_softmax(margin))
    return inverse_link(margin, "logit" if classes else link)


def prediction_from_margin(margin: Floats, classes: int, link: Link = "identity") -> Floats:
    """The mean of the target, in the shape that `Model.predict` returns."""
    mean = mean_from_margin(margin, classes, link)
    return mean if classes > 2 else mean[:, 0]


def loss_and_residual(
    margin: Floats,
    y: NDArray[Any],
    classes: int,
    link: Link = "identity",
    weights: Floats | None = None,
) -> tuple[float, Floats]:
    """The summed negative log-likelihood, up to a constant, and minus its gradient in the margin.

    Each row's part of both is multiplied by its weight.
    """
    if classes > 2:
        residual, own = margin - margin.max(axis=1, keepdims=True), (np.arange(len(y)), y)
        own_margin = residual[own][:, None]
        total = np.exp(residual, out=residual).sum(axis=1, keepdims=True)
        losses = np.log(total) - own_margin
        residual *= -1 / total
        residual[own] += 1
    elif classes or link == "logit":
        total = softplus(margin)
        losses, residual = total - y[:, None] * margin, y[:, None] - np.exp(margin - total)
    else:
        mean = inverse_link(margin, link)
        residual = y[:, None] - mean
        losses = mean - y[:, None] * margin if link == "log" else residual**2 / 2
    if weights is not None:
        losses, residual = losses * weights[:, None], residual * weights[:, None]
    return float(losses.sum(dtype=float)), residual
