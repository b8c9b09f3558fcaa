"""Decision curves, the rates at every threshold, and each site's calibration plot."""

from collections.abc import Sequence

import numpy as np

from auditor.api import (
    FEWEST_SUBJECTS,
    Floats,
    Panel,
    PanelChart,
    Series,
    XYChart,
    count_units,
)
from auditor.api.requirements import AT_A_THRESHOLD
from auditor_plugins.checks.validation.kinds import KINDS
from auditor_plugins.checks.validation.readings import Sample
from auditor_plugins.checks.validation.sites import ModelAtSites, Site
from auditor_plugins.checks.validation.stops import round_steps
from auditor_plugins.shared.reliability import (
    FEWEST_IN_A_POINT,
    reliability_axes,
    reliability_curve,
    with_few_bands,
)

_POINTS, _BARS = 40, 20
_BELOW_ZERO = 0.1
"""How far a decision curve is drawn below zero, as a share of the outcome's rate."""


def decision_curves(models: Sequence[ModelAtSites]) -> XYChart | None:
    models = [each for each in models if each.named("net_benefit")]
    if not models:
        return None
    rate = models[0].together.sample.mean_outcome
    tops = [
        float(np.quantile(each.together.sample.prediction, 0.99))
        for each in models
        if each.together.sample.scale == "mean"
    ]
    wanted = [1.2 * (at.probability or 0) for each in models for at in each.thresholds]
    grid = round_steps(0, min(0.96, max([*tops, *wanted, 2 * rate])), _POINTS)
    series = []
    for model in models:
        sample = model.together.sample
        cuts = {stop.level: stop.cut for stop in model.stops}
        cuts = dict.fromkeys(grid, 0.5) if sample.scale == "label" else cuts
        found = sample.net_benefit(sample.calls(list(cuts.values())), list(cuts))
        gains = {at: found.at(place) for place, at in enumerate(cuts)}
        gains = {at: gain for at, gain in gains.items() if gain.value > -_BELOW_ZERO * rate}
        series.append(Series.of(model.method, list(gains), list(gains.values())))
    if not any(each.x for each in series):
        return None
    # Acting on everyone gains rate − (1 − rate) t / (1 − t), which reaches the chart's floor here.
    last = min(grid[-1], rate * (1 + _BELOW_ZERO) / (1 + _BELOW_ZERO * rate))
    across = np.linspace(0, last, _POINTS // 2)
    everyone = rate - (1 - rate) * across / (1 - across)
    where = "all the judged sites' rows" if len(models[0].sites) > 1 else "the judged rows"
    series, bands = with_few_bands(series)
    return XYChart(
        title="Decision curve",
        caption=f"Over {where}; {bands}. Net benefit is the true positives, less the false "
        "ones at the threshold's odds, per row. A model is worth using at a threshold only if it "
        "lies above both dashed lines.",
        x_axis="Threshold: the risk at which you would act",
        y_axis="Net benefit",
        series=(
            *series,
            Series(name="Act on everyone (falling)", x=across, y=everyone, style="reference"),
            Series(name="Act on no one (level)", x=(0, grid[-1]), y=(0, 0), style="reference"),
        ),
    )


def rate_curves(model: ModelAtSites) -> XYChart | None:
    """The series share their x, so that any threshold can be read off with no new fit."""
    sample = model.together.sample
    if len(model.stops) < 2:
        return None
    calls = sample.calls([stop.cut for stop in model.stops])
    rates, is_told = calls.rates(), calls.can_be_told(sample.subject)
    sign = -1 if model.is_negated else 1
    return XYChart(
        title=f"Rates of {model.method} at each threshold",
        caption="Over all the judged rows. The predictive values change with the outcome's rate.",
        x_axis="Threshold" if sample.scale == "mean" else "Threshold: a value of the score",
        y_axis="Share",
        series=tuple(
            Series(
                name=KINDS[name].heading,
                x=[sign * stop.level for stop in model.stops],
                y=np.where(is_told[name], rates[name].value, np.nan),
            )
            for name in AT_A_THRESHOLD
            if KINDS[name].is_percent
        ),
    )


def calibration_plots(model: ModelAtSites, sites: Sequence[Site]) -> PanelChart | None:
    sites = [site for site in sites if site.sample.units >= 2 * FEWEST_IN_A_POINT]
    if model.home.sample.scale != "mean" or not sites:
        return None
    every = np.concatenate([_plotted(site.sample) for site in sites])
    low, high = np.quantile(every, [0.005, 0.995])
    if not high > low:
        return None
    steps = round_steps(low, high, _BARS)
    step = steps[1] - steps[0]
    edges = np.r_[steps[0] - step, steps, steps[-1] + step]
    diagonal = Series(name="Calibrated", x=edges[[0, -1]], y=edges[[0, -1]], style="reference")
    panels = []
    for site in sites:
        sample, classes = site.sample, site.sample.task.classes
        scored = sample.y, sample.prediction, sample.unit, bool(classes), sample.weights
        bar = np.searchsorted(edges[1:-1], _plotted(sample), side="right")
        heights = np.bincount(bar, sample.weights, len(edges) - 1) / sample.weights.sum()
        heights[count_units(sample.subject, bar, len(heights)) < FEWEST_SUBJECTS] = 0
        panels.append(
            Panel(
                title=site.name or "All rows",
                series=(reliability_curve(model.method, *scored), diagonal),
                edges=edges,
                heights=heights.round(3),
            )
        )
    x_axis, y_axis = reliability_axes(classes)
    caption = (
        "Each point is a group of rows with like predictions, with a 95% band. Below the diagonal "
        "the predictions are too high. The grey bars are their histogram, less any bar of under "
        f"{FEWEST_SUBJECTS} subjects."
    )
    if len(sites) < (count := len(model.sites) + len(model.seen)):
        caption += f" Of the {count} sites, failing and large ones are drawn."
    title = f"Calibration of {model.method}{' at each site' if sites[0].name else ''}"
    return PanelChart(
        title=title,
        caption=caption,
        method=model.method,
        supports=("miscalibration", "calibration-gap") if len(panels) > 1 else (),
        x_axis=x_axis,
        y_axis=y_axis,
        panels=panels,
    )


def _plotted(sample: Sample) -> Floats:
    return sample.prediction if sample.prediction.ndim == 1 else sample.prediction.max(axis=1)
