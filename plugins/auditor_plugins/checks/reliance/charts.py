"""Charts of how predictions depend on each confounder among rows with the same target."""

import numpy as np

from auditor.api import Block, Estimate, Interval, IntervalChart, PredictedRows, Series, XYChart
from auditor.api.stats import Bins, effective_units, is_category, relative_weights
from auditor_plugins.checks.reliance.verdicts import Verdict

_FEWEST_IN_A_BIN = 10
_MOST_PROFILES = 4


def charts(
    verdicts: list[Verdict], scored: dict[str, PredictedRows], minimum: float
) -> list[Block]:
    tested = [each for each in verdicts if not each.own.share.undefined_because]
    if not tested:
        return []
    overview = IntervalChart(
        title="Reliance on each confounder",
        caption=(
            "The share of the variation in a method's predictions that a confounder explains, once "
            "the target and any other confounders are known. Bars are 95% intervals, and the line "
            "is the smallest share that counts. Each share is a lower bound, since a smooth "
            "curve misses sharper dependence."
        ),
        axis="Share of the remaining variation (partial R²)",
        intervals=tuple(
            Interval.of(each.confounder, each.method, each.own.share) for each in tested
        ),
        reference=minimum,
        supports=("confounder-reliance",),
    )
    strongest = sorted(tested, key=lambda each: -each.own.share.value)
    names = list(dict.fromkeys(each.confounder for each in strongest))[:_MOST_PROFILES]
    profiles = (_profile([v for v in tested if v.confounder == name], scored) for name in names)
    return [overview, *filter(None, profiles)]


def _profile(verdicts: list[Verdict], scored: dict[str, PredictedRows]) -> Block | None:
    name = verdicts[0].confounder
    intervals, lines = [], []
    for verdict in verdicts:
        rows, excess = scored[verdict.method].rows, verdict.own.excess
        assert excess is not None
        values, series = rows.z[name], verdict.method
        if scored[verdict.method].prediction.ndim > 1:
            series += f', chance of "{rows.classes[verdict.own.column]}"'
        weights = relative_weights(rows.weight, len(rows))
        room = int(effective_units(rows.unit, rows.weight)) // 30
        bins = Bins.of(values, min(10, max(2, room)), 15, rows.weight)
        masks = bins.masks(rows.unit, _FEWEST_IN_A_BIN)
        means = [Estimate.mean(excess[own], rows.unit[own], weights[own]) for _, own in masks]
        intervals += [Interval.of(k, series, m) for (k, _), m in zip(masks, means, strict=True)]
        if not is_category(values) and values.nunique() > 5:
            places = [float(np.average(values[own], weights=weights[own])) for _, own in masks]
            lines.append(Series.of(series, places, means))
    if not intervals:
        return None
    title, axis = f'Predictions by "{name}", at the same outcome', "Prediction above that expected"
    caption = (
        "How far the average prediction lies above or below that of rows with the same target and "
        "other confounders, with 95% intervals. With no dependence it is zero throughout."
    )
    if lines:
        return XYChart(title=title, caption=caption, x_axis=name, y_axis=axis, series=tuple(lines))
    return IntervalChart(
        title=title, caption=caption, axis=axis, intervals=tuple(intervals), reference=0
    )
