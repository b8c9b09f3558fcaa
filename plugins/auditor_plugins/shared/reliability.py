"""The points of a calibration plot."""

import numpy as np

from auditor.api import Estimate, Floats, Ints, Series
from auditor.api.stats import (
    bin_numbers,
    count_distinct,
    effective_units,
    quantile_edges,
    rows_by_group,
    weights_at,
)

FEWEST_IN_A_POINT = 10
_UNITS_PER_POINT = 25
_MOST_BANDS = 2


def reliability_curve(
    name: str,
    y: Floats,
    prediction: Floats,
    unit: Ints,
    has_classes: bool,
    weights: Floats | None = None,
) -> Series:
    """The mean outcome of up to ten groups of rows with like predictions.

    For several classes it is the share of right predictions, by the probability that they have.
    """
    if prediction.ndim > 1:
        prediction, y = prediction.max(axis=1), prediction.argmax(axis=1) == y
    prediction = prediction.astype(float, copy=False)
    count = int(np.clip(effective_units(unit, weights) // _UNITS_PER_POINT, 2, 10))
    mean = Estimate.share if has_classes else Estimate.mean
    across, up = [], []
    bins = bin_numbers(quantile_edges(prediction, count, weights), prediction)
    for own in rows_by_group(bins).values():
        if count_distinct(units := unit[own]) < FEWEST_IN_A_POINT:
            continue
        own_weights = weights_at(weights, own)
        across.append(float(np.average(prediction[own], weights=own_weights)))
        up.append(mean(y[own], units, own_weights))  # type: ignore[arg-type]
    return Series.of(name, across, up)


def with_few_bands(series: list[Series]) -> tuple[list[Series], str]:
    """Of many curves, only the first keeps its band. Also gives a clause for the caption."""
    if len(series) <= _MOST_BANDS:
        return series, "bands are 95% intervals"
    bare = (each.model_copy(update={"low": (), "high": ()}) for each in series[1:])
    return [series[0], *bare], f'the band is the 95% interval for "{series[0].name}"'


def reliability_axes(classes: tuple[str, ...]) -> tuple[str, str]:
    """The names of x and y."""
    if len(classes) > 2:
        return "Probability given to the predicted class", "Share of right predictions"
    if classes:
        return "Predicted probability", f'Share with outcome "{classes[1]}"'
    return "Mean prediction", "Mean outcome"
