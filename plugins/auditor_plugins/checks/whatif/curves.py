"""The expected loss of linear models when some effects are scaled by s after training.

The model with all covariates gives each unseen row a margin m, of which the scaled features
contribute c. At s the row's outcome becomes y + mean(m + (s − 1)c) − mean(m), so it keeps its own
residual, and at s = 1 the loss is the cross-validated one. Log loss is linear in the class
indicators, so for a class the result is an expectation, with nothing drawn at random.
"""

import math
from dataclasses import dataclass

import numpy as np

from auditor.api import Dataset, Encoder, Estimate, Floats, assign_folds
from auditor.api.stats import (
    column_means,
    covariance,
    critical_value,
    effective_units,
    fit_ridge,
    log_probabilities,
    margin_width,
    relative_weights,
    weights_at,
)

SCALES = np.linspace(-1, 1, 41)
_FOLDS = 5


@dataclass(frozen=True)
class Curve:
    """Arrays over `SCALES`: squared error, or log loss in nats."""

    loss: Floats
    half_width: Floats
    crossover: Estimate
    """The s below which this set beats all covariates: 1 if it already does, NaN if never."""


def loss_curves(
    data: Dataset, scaled: tuple[str, ...], sets: list[tuple[str, ...]], seed: int
) -> list[Curve]:
    """For each of `sets`, the last of which holds every covariate."""
    margins, part = _cross_fit(data, scaled, sets, seed)
    critical = critical_value(effective_units(data.unit, data.weight))
    shares = relative_weights(data.weight, len(data)) / len(data)

    def mean(losses: Floats) -> tuple[Floats, Floats]:
        """At every scale, with half the width of its interval."""
        centre = shares @ losses
        variances = covariance((losses - centre) * shares[:, None], data.unit).diagonal()
        return centre, critical * np.sqrt(variances)

    losses = _losses(data, margins, part)
    return [Curve(*mean(own), _crossover(*mean(own - losses[-1]), len(data))) for own in losses]


def _cross_fit(
    data: Dataset, scaled: tuple[str, ...], sets: list[tuple[str, ...]], seed: int
) -> tuple[Floats, Floats]:
    """Margins (sets, n, width), and the scaled features' centred part of the last (n, width)."""
    classes = len(data.classes)
    margins = np.zeros((len(sets), len(data), margin_width(classes)))
    part = np.zeros_like(margins[0])
    copies = data.rows_worth_one
    # The coding never sees the target, so all folds can share it.
    encoder = Encoder.fit(data.x, most_levels=30)
    x = encoder.transform(data.x)
    owner = np.repeat([c.column for c in encoder.codings], [c.width for c in encoder.codings])
    moving = np.isin(owner, scaled)
    folds = assign_folds(data.unit, _FOLDS, seed, data.task.strata(data.y))
    for test in (folds == fold for fold in np.unique(folds)):
        weights = weights_at(data.weight, ~test)
        for number, names in enumerate(sets):
            own = x[:, np.isin(owner, names)]
            model = fit_ridge(
                own[~test], data.y[~test], classes, weights=weights, rows_per_unit=copies
            )
            margins[number, test] = model.margin(own[test])
        centre = column_means(x[~test], weights)
        part[test] = (x[test] - centre)[:, moving] @ model.coefficients[moving]
    return margins, part


def _losses(data: Dataset, margins: Floats, part: Floats) -> Floats:
    """(sets, n, scales)"""
    if not data.classes:
        return np.asarray((data.y[:, None] + (SCALES - 1) * part - margins) ** 2)
    logs = np.array([log_probabilities(margin) for margin in margins])
    residual = np.eye(len(data.classes))[data.y] - np.exp(logs[-1])
    outcomes = (residual + np.exp(log_probabilities(margins[-1] + (s - 1) * part)) for s in SCALES)
    return np.stack([-(outcome * logs).sum(axis=2) for outcome in outcomes], axis=2)


def _crossover(excess: Floats, half_width: Floats, rows: int) -> Estimate:
    """Where the excess loss over all covariates, and each edge of its band, reaches zero."""
    value, low, high = (_zero(excess + side * half_width) for side in (0, 1, -1))
    if math.isnan(value):
        return Estimate(value, n=rows)
    return Estimate(value, -1.0 if math.isnan(low) else low, high, n=rows)


def _zero(excess: Floats) -> float:
    """The largest s at which `excess` is not positive."""
    ahead = np.flatnonzero(excess <= 0)
    if not len(ahead):
        return math.nan
    pair = slice(ahead[-1], ahead[-1] + 2)
    return float(np.interp(0, excess[pair], SCALES[pair]))
