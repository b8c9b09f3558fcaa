"""Curves of the risk over time, by site and by risk group. No one's own time can be read off."""

from collections.abc import Sequence

import numpy as np

from auditor.api import FEWEST_SUBJECTS, Floats, Panel, PanelChart, Series, XYChart, count_distinct
from auditor.api.follow_up import COMPETING
from auditor.api.stats import FEWEST_UNITS, count_units, quantile_edges
from auditor_plugins.checks.validation.sites import ModelAtSites, Site
from auditor_plugins.checks.validation.times import Times

_STEPS = 10
_MOST_SITES, _MOST_BANDS = 7, 3
_EXTREME_SITES = 2
_GROUP_NAMES = {2: ("Lower", "Higher"), 3: ("Lowest", "Middle", "Highest")}
_GRID = (
    f"Points lie on a grid of times, with at least {FEWEST_SUBJECTS} events between any two that "
    "differ."
)


def incidence_charts(
    model: ModelAtSites, notable: Sequence[Site]
) -> tuple[XYChart | None, XYChart | None, PanelChart | None]:
    """By risk group, by site, and by both for the `notable` sites. None but for survival."""
    times = model.together.sample.times
    if times is None:
        return None, None, None
    name = "Kaplan–Meier curves"
    method = "Each curve is 1 less the Kaplan–Meier estimate."
    if (times.follow_up.status == COMPETING).any():
        name = "Cumulative incidence"
        method = "Each curve is Aalen and Johansen's, which allows for the competing event."
    axes = {"x_axis": "Time", "y_axis": "Share who have had the event"}
    edges = quantile_edges(times.prediction, max(_GROUP_NAMES), times.weights)
    groups = f"The groups are cut by what {model.method} predicts, and a good model parts them."

    by_risk = by_site = by_both = None
    if len(series := _risk_groups(times, edges, model, bands=True)) > 1:
        pooled = " Censoring is allowed for at each site." if np.ptp(times.site) else ""
        caption = f"{groups} {method}{pooled} Bands are 95% intervals. {_GRID}"
        by_risk = XYChart(title=f"{name} by risk group", caption=caption, series=series, **axes)
    every = [*model.sites, *model.seen]
    if len(every) < 2:
        return by_risk, None, None

    if series := _sites(every):
        caption = f"{method} {_GRID}"
        if len(series) < len(every):
            caption += (
                f" These are {len(series)} of {len(every)} sites: the largest, and those that are "
                "most clearly at a high or a low risk."
            )
        by_site = XYChart(title=f"{name} by site", caption=caption, series=series, **axes)
    panels = [
        Panel(title=f"{site.name}", series=series)
        for site in notable
        if site.sample.times
        if len(series := _risk_groups(site.sample.times, edges, model, bands=False))
        > len(edges)
        > 0
    ]
    if panels:
        caption = f"{groups} Cuts and colours are those of the chart by risk group. {_GRID}"
        title = f"{name} by site and risk group"
        by_both = PanelChart(title=title, caption=caption, panels=panels, **axes)
    return by_risk, by_site, by_both


def _risk_groups(times: Times, edges: Floats, model: ModelAtSites, bands: bool) -> list[Series]:
    group, series = np.searchsorted(edges, times.prediction), []
    for code, name in enumerate(_GROUP_NAMES.get(len(edges) + 1, ())):
        if not (group == code).any():
            continue
        own, label = times.take(group == code), f"{name} risk"
        if model.together.sample.scale == "mean":
            label += f" ({np.average(own.prediction, weights=own.weights):.0%} predicted)"
        series.append(_curve(label, own, bands))
    return [each for each in series if each]


def _sites(sites: Sequence[Site]) -> list[Series]:
    # By their intervals, so that the luck of a small site does not make it the extreme.
    told = [site for site in sites if site.events is not None and site.rows >= FEWEST_UNITS]
    highest = sorted(told, key=lambda site: -site.rate.low)[:_EXTREME_SITES]
    lowest = sorted(told, key=lambda site: site.rate.high)[:_EXTREME_SITES]
    largest = sorted(told, key=lambda site: -site.rows)
    shown = list(dict.fromkeys([*highest, *lowest, *largest]))[:_MOST_SITES]
    shown.sort(key=lambda site: -site.rate.value)
    curves = (
        _curve(f"{site.name}", site.sample.times, bands=len(shown) <= _MOST_BANDS)
        for site in shown
        if site.sample.times
    )
    return [each for each in curves if each]


def _curve(name: str, times: Times, bands: bool) -> Series | None:
    """None if the subjects or their events are too few."""
    if count_distinct(times.subject) < FEWEST_UNITS or len(grid := _grid(times)) < 2:
        return None
    # A curve starts just before time 0, at which some may have had the event already.
    incidence, moments = times.incidence(), np.r_[-1.0, grid[1:]]
    if bands:
        return Series.of(name, grid, [incidence.at(time) for time in moments])
    return Series(name=name, x=grid, y=incidence.curve(moments).tolist())


def _grid(times: Times) -> list[float]:
    """Tenths of the way to the horizon, less those at which a few events could be told apart."""
    ends = times.follow_up
    grid = np.linspace(0, ends.horizon, _STEPS + 1)
    step = np.searchsorted(grid, ends.time).clip(1)
    events = count_units(times.subject, np.where(ends.had_event, step + 1, 0), _STEPS + 2)[1:]
    kept, since = [], 0
    for number, time in enumerate(grid.tolist()):
        since += events[number]
        counts = since, events[number + 1 :].sum()
        if not any(0 < count < FEWEST_SUBJECTS for count in counts):
            kept.append(time)
            since = 0
    return kept
