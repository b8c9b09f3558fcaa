"""The section's reliability plots and tables."""

import math
from itertools import islice

import numpy as np

from auditor.api import Block, Dataset, Series, TableBlock, XYChart, format_estimate
from auditor.api.formats import format_label
from auditor.api.scorecard import weighting_note
from auditor_plugins.checks.calibration.assessment import Assessment
from auditor_plugins.checks.calibration.strata import Stratum
from auditor_plugins.shared.reliability import (
    FEWEST_IN_A_POINT,
    reliability_axes,
    reliability_curve,
    with_few_bands,
)

_MOST_PLOTS = 8
_MOST_CURVES = 6
_MOST_TABLE_ROWS = 60
_LEVEL_AND_SLOPE = {
    "observed_expected": "Observed / expected",
    "calibration_slope": "Slope",
    "gap_odds_ratio": "Odds against other rows",
}
_DISTANCES = ("bias", "calibration_error", "calibration_gap", "mean_absolute_error")
_CALIBRATION = (*_LEVEL_AND_SLOPE, *_DISTANCES)
_HEADINGS = _LEVEL_AND_SLOPE | {"calibration_gap": "Gap"}
_RATIOS = (
    " Observed over expected is below 1 where risks are too high. The odds of the outcome are "
    "compared with those in other rows that are given the same prediction."
)
_SCORES = (
    " A score that only ranks is replaced by the share of outcomes among all rows that score "
    "alike, so its bias only compares a group with all rows."
)


def exhibits(methods: list[Assessment], data: Dataset) -> list[Block]:
    kinds = [None, *data.z.columns]
    plots = (_plot(m, kind, data) for kind in kinds for m in methods if m.scale != "label")
    unit = "probability" if data.classes else "the target's unit"
    measured = dict.fromkeys(name for m in methods for each in m.strata for name in each.rates)
    ratios = _table(
        methods,
        [name for name in _LEVEL_AND_SLOPE if name in measured],
        "Level and slope in each group",
        "With 95% intervals. Each is 1 for a calibrated model. A slope below 1 marks predictions "
        "that are too extreme." + (_RATIOS if data.classes else "") + weighting_note(data),
    )
    scores = _SCORES if any(each.scale == "score" for each in methods) else ""
    calibration = _table(
        methods,
        [name for name in _DISTANCES if name in measured],
        "Calibration in each group",
        f"In {unit}, with 95% intervals. Bias is the mean prediction less the mean outcome. "
        "Calibration error is the typical distance between a prediction and the average outcome of "
        "rows that are given it. The gap is how far that average is from the one elsewhere, for "
        "the same prediction by models with the same training. Both are lower bounds: they follow "
        f"a level, a tilt and one bend, and miss finer departures.{scores}",
    )
    given = dict.fromkeys(each.threshold.words for each in methods if each.threshold)
    calls = "The predicted class is the most probable one"
    if given:
        calls = f"Rows are called positive at your threshold of {' or '.join(given)}"
    rates = _table(
        methods,
        [name for name in measured if name not in _CALIBRATION],
        "Error rates in each group",
        f"In per cent, with 95% intervals. {calls}. These rates change with the mix of rows even "
        "for a well-calibrated model, and are not tested.",
    )
    drawn = list(islice(filter(None, plots), _MOST_PLOTS))
    return [block for block in (*drawn[:1], ratios, *drawn[1:], calibration, rates) if block]


def _table(methods: list[Assessment], names: list[str], title: str, caption: str) -> Block | None:
    lines = [(m.method, s) for m in methods for s in m.strata if any(_cell(n, s) for n in names)]
    names = [name for name in names if any(_cell(name, each) for _, each in lines)]
    if not lines:
        return None
    if len(lines) > _MOST_TABLE_ROWS:
        caption += f" These are the {_MOST_TABLE_ROWS} largest of {len(lines)} groups."
        sizes = np.array([len(each.scored.rows) for _, each in lines])
        lines = [lines[at] for at in np.sort(np.argsort(-sizes, kind="stable")[:_MOST_TABLE_ROWS])]
    headings = (_HEADINGS.get(name, format_label(name)) for name in names)
    return TableBlock(
        title=title,
        caption=caption,
        columns=("Method", "Group", "Rows", *headings),
        rows=tuple(
            (method, each.label, f"{len(each.scored.rows):,}", *(_cell(n, each) for n in names))
            for method, each in lines
        ),
    )


def _cell(name: str, stratum: Stratum) -> str:
    rate = stratum.rates.get(name)
    if rate is None or math.isnan(rate.value):
        return ""
    if name in _CALIBRATION:
        return format_estimate(rate)
    return f"{100 * rate.value:.1f} ({math.floor(100 * rate.low)}–{math.ceil(100 * rate.high)})"


def _plot(assessed: Assessment, column: str | None, data: Dataset) -> XYChart | None:
    strata = [each for each in assessed.strata if each.column == column]
    if column is None:
        # The curve of a score over all rows lies on the diagonal by construction.
        whole = strata[:1] if assessed.scale == "mean" else []
        strata = whole + [each for each in strata if each.environment is not None]
    strata = [each for each in strata if each.scored.units >= 2 * FEWEST_IN_A_POINT]
    # New environments are what the plot is for, so they are the last to be left out.
    ranked = sorted(strata, key=lambda each: (each.split != "ood", -len(each.scored.rows)))
    shown = {*strata[:1], *ranked[: _MOST_CURVES - 1]}
    series = [curve for each in strata if each in shown and (curve := _curve(each)).x]
    if not series:
        return None
    places = [x for curve in series for x in curve.x if x is not None]
    ends = (min(places), max(places))
    x_axis, y_axis = reliability_axes(data.classes)
    diagonal, below = "Perfect calibration", "predictions that are too high"
    if assessed.scale == "score":
        x_axis, diagonal = "Share among all rows with a like score", "All rows"
        below = "a group with fewer such outcomes than all rows have at the same score"
    by = "" if column is None else f' by "{column}"'
    series, bands = with_few_bands(series)
    caption = (
        f"Each point is a group of rows with like predictions, and {bands}. A "
        f"curve below the diagonal marks {below}."
    )
    if len(series) < len(strata):
        caption += f" {len(series)} of {len(strata)} groups are shown."
    return XYChart(
        title=f"Reliability of {assessed.method}{by}",
        method=assessed.method,
        supports=("miscalibration",) if column is None else ("calibration-gap",),
        caption=caption,
        x_axis=x_axis,
        y_axis=y_axis,
        series=(*series, Series(name=diagonal, x=ends, y=ends, style="reference")),
    )


def _curve(stratum: Stratum) -> Series:
    rows, prediction = stratum.scored.rows, stratum.scored.prediction
    scored = rows.y, prediction, rows.unit, bool(rows.classes), rows.weight
    return reliability_curve(stratum.label, *scored)
