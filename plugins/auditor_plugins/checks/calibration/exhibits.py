"""The section's reliability plots and tables."""

import math

import numpy as np
import pandas as pd

from auditor.api import (
    Block,
    Dataset,
    Estimate,
    Series,
    TableBlock,
    XYChart,
    count_distinct,
    format_estimate,
)
from auditor.api.stats import Bins
from auditor_plugins.checks.calibration.card import Card, Line
from auditor_plugins.checks.calibration.rates import RATE_NAMES

_MOST_PLOTS = 8
_MOST_CURVES = 6
_MOST_TABLE_ROWS = 60
_UNITS_PER_POINT = 25
_FEWEST_UNITS = 10
_CALIBRATION = ("bias", "calibration_error", "calibration_gap", "mean_absolute_error")


def exhibits(cards: list[Card], data: Dataset) -> list[Block]:
    kinds = [None, *(str(name) for name in data.z.columns)]
    plots = [_plot(card, kind, data) for kind in kinds for card in cards if card.scale != "label"]
    unit = "probability" if data.classes else "the target's unit"
    calibration = _table(
        cards,
        _CALIBRATION,
        "Calibration in each group",
        f"In {unit}, with 95% intervals. Bias is the mean prediction less the mean outcome. "
        "Calibration error is the typical distance between a prediction and the average outcome of "
        "rows that are given it. The gap is how far that average is from the one elsewhere, for "
        "the same prediction by models with the same training. Both are lower bounds: they follow "
        "a level, a tilt and one bend, and miss finer departures.",
    )
    rates = _table(
        cards,
        tuple(name for name in RATE_NAMES if name not in _CALIBRATION),
        "Error rates in each group",
        "In per cent, with 95% intervals. The predicted class is the most probable one. These "
        "rates change with the mix of rows even for a well-calibrated model, and are not tested.",
    )
    return [*[plot for plot in plots if plot][:_MOST_PLOTS], *filter(None, (calibration, rates))]


def _table(cards: list[Card], names: tuple[str, ...], title: str, caption: str) -> Block | None:
    lines = [(card, line) for card in cards for line in card.lines if set(names) & set(line.rates)]
    if not lines:
        return None
    if len(lines) > _MOST_TABLE_ROWS:
        caption += f" These are the {_MOST_TABLE_ROWS} largest of {len(lines)} groups."
        sizes = np.array([len(line.stratum.scored.rows) for _, line in lines])
        lines = [lines[at] for at in np.sort(np.argsort(-sizes, kind="stable")[:_MOST_TABLE_ROWS])]
    names = tuple(name for name in names if any(name in line.rates for _, line in lines))
    return TableBlock(
        title=title,
        caption=caption,
        columns=("Method", "Group", "Rows", *(RATE_NAMES[name] for name in names)),
        rows=tuple(
            (
                card.method,
                line.stratum.label,
                f"{len(line.stratum.scored.rows):,}",
                *(_cell(name, line) for name in names),
            )
            for card, line in lines
        ),
    )


def _cell(name: str, line: Line) -> str:
    rate = line.rates.get(name)
    if rate is None:
        return ""
    if name in _CALIBRATION or math.isnan(rate.value):
        return format_estimate(rate)
    return f"{100 * rate.value:.1f} ({math.floor(100 * rate.low)}–{math.ceil(100 * rate.high)})"


def _plot(card: Card, confounder: str | None, data: Dataset) -> XYChart | None:
    lines = [line for line in card.lines if line.stratum.confounder == confounder]
    if confounder is None:
        lines = lines[:1] + [line for line in lines if line.stratum.environment is not None]
    lines = [line for line in lines if line.stratum.scored.units >= 2 * _FEWEST_UNITS]
    # New environments are what the plot is for, so they are the last to be left out.
    ranked = sorted(lines, key=lambda x: (x.stratum.split != "ood", -len(x.stratum.scored.rows)))
    shown = {id(line) for line in (*lines[:1], *ranked[: _MOST_CURVES - 1])}
    series = [curve for line in lines if id(line) in shown if (curve := _curve(line)).x]
    if not series:
        return None
    places = [x for curve in series for x in curve.x if x is not None]
    ends = (min(places), max(places))
    x_axis, y_axis = "Mean prediction", "Mean outcome"
    if data.task == "multiclass":
        x_axis, y_axis = "Probability given to the predicted class", "Share of right predictions"
    elif data.classes:
        x_axis, y_axis = "Predicted probability", f'Share with outcome "{data.classes[1]}"'
    if card.scale == "score":
        x_axis = "Share among all rows with a like score"
    return XYChart(
        title=f"Reliability of {card.method}" + f' by "{confounder}"' * (confounder is not None),
        caption=(
            "Each point is a group of rows with like predictions, and bands are 95% intervals. A "
            "curve below the diagonal marks predictions that are too high."
            + f" {len(series)} of {len(lines)} groups are shown."
            * (len(series) < len(lines))
        ),
        x_axis=x_axis,
        y_axis=y_axis,
        series=(*series, Series(name="Perfect calibration", x=ends, y=ends, style="reference")),
    )


def _curve(line: Line) -> Series:
    scored = line.stratum.scored
    rows, prediction, outcome = scored.rows, scored.prediction, scored.rows.y
    if prediction.ndim > 1:
        prediction, outcome = prediction.max(axis=1), prediction.argmax(axis=1) == rows.y
    count = int(np.clip(scored.units // _UNITS_PER_POINT, 2, 10))
    codes = Bins.of(pd.Series(prediction), count, 0).codes
    x, y = [], []
    for own in (codes == code for code in np.unique(codes)):
        unit = rows.unit[own]
        if count_distinct(unit) >= _FEWEST_UNITS:
            x.append(float(prediction[own].mean()))
            y.append(
                Estimate.share(outcome[own], unit)
                if rows.classes
                else Estimate.mean(outcome[own], unit)
            )
    return Series.of(line.stratum.label, x, y)
