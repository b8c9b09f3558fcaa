"""The charts, table and measures of the check `trend`."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from auditor.api import Block, Estimate, Measure, Series, TableBlock, XYChart, format_estimate
from auditor.api.formats import capitalised, format_label
from auditor.api.scorecard import weighting_note
from auditor.api.stats import FEWEST_UNITS, SCORE_NAMES, count_distinct
from auditor_plugins.checks.trend.drifts import Drift
from auditor_plugins.checks.trend.extent import Extent
from auditor_plugins.checks.trend.histories import History
from auditor_plugins.checks.trend.period_scores import Stretch, ranking_words
from auditor_plugins.checks.trend.periods import Periods, rounded

_HEADINGS = {"observed_expected": "Observed over expected"}
_INTERVALS = "Bands are 95% intervals."


@dataclass(frozen=True)
class Course:
    """One model, period by period."""

    history: History
    periods: Periods
    stretches: dict[int, Stretch]
    """By period, for those in which it scored enough subjects."""

    @classmethod
    def of(cls, history: History, periods: Periods, position: int | None = None) -> Self:
        codes = periods.codes(history.time)
        rows = {code: np.flatnonzero(codes == code) for code in np.unique(codes).tolist()}
        stretches = {
            code: Stretch.of(history, own, position)
            for code, own in rows.items()
            if count_distinct(history.rows.subjects[own]) >= FEWEST_UNITS
        }
        return cls(history, periods, stretches)

    @property
    def scope(self) -> str:
        """The end of a title."""
        return f'at "{self.history.site}" by period' if self.history.site else "by period"

    def measures(self) -> list[Measure]:
        method = self.history.method
        return [
            Measure.of(name, estimate, method=method, period=self.periods.names[code])
            for code, stretch in self.stretches.items()
            for name, estimate in (stretch.scores | stretch.calibration()).items()
        ]

    def series(self, name: str, measure: str, bands: bool = True) -> Series:
        found: list[Estimate] = [getattr(stretch, measure) for stretch in self.stretches.values()]
        if not bands:
            return Series(name=name, x=tuple(self.stretches), y=tuple(e.value for e in found))
        return Series.of(name, list(self.stretches), found)


def drift_measures(extent: Extent) -> list[Measure]:
    """Those of all rows, and of each site whose own rows show or suggest a drift."""
    overall = extent.lead if extent.lead and not extent.lead.site else None
    found = _changes(extent.at(None), overall)
    for site in extent.site_concerns | extent.site_suspects:
        found += _changes(extent.at(site), extent.site_concerns.get(site))
    return found


def _changes(drifts: list[Drift], lead: Drift | None) -> list[Measure]:
    """The likeliest change in each signal, and when the one that is a concern began."""
    found = []
    for drift in drifts:
        history, signal, size = drift.history, drift.signal, drift.change.size
        unit, name = None, f"{signal.kind}_change"
        if signal.kind == "level":
            unit = "log-odds" if history.rows.classes else "standard deviations"
        if signal.position is not None:
            name += f"[{history.rows.classes[signal.position]}]"
        measure = Measure.of(name, size, unit, method=history.method, environment=drift.site)
        found.append(measure.model_copy(update={"n": len(history)}))
    if lead:
        history = lead.history
        value, low, high = (rounded(each, history) for each in (lead.start, *lead.plausible_start))
        start = Estimate(value, low, high, n=len(history))
        unit = "days since 1970" if history.rows.time_is_date else history.rows.roles.time
        found.append(
            Measure.of("drift_start", start, unit, method=history.method, environment=lead.site)
        )
    return found


def exhibits(course: Course, retrained: Course | None, lead: Drift | None) -> list[Block]:
    """The chart of what drifted comes first."""
    if len(course.stretches) < 2:
        return []
    charts = [_ranking_chart(course, retrained, lead)]
    if course.history.scale != "score" or course.history.rows.classes:
        charts.append(_level_chart(course, retrained, lead))
    if lead and lead.signal.kind != "ranking":
        charts.reverse()
    drawn = [chart for chart in charts if any(y is not None for y in chart.series[0].y)]
    return [*drawn, _table(course)]


def _ranking_chart(course: Course, retrained: Course | None, lead: Drift | None) -> XYChart:
    history = course.history
    series = [course.series("As first trained" if retrained else history.method, "ranking")]
    if retrained:
        series.append(retrained.series("Retrained", "ranking", bands=False))
    within = " It is measured within each environment." if history.places.any() else ""
    score = capitalised(ranking_words(history))
    caption = f"Higher is better.{within} {_INTERVALS}"
    return _chart(
        f'{score} of "{history.method}" {course.scope}', caption, score, series, course, lead
    )


def _level_chart(course: Course, retrained: Course | None, lead: Drift | None) -> XYChart:
    history, rows = course.history, course.history.rows
    position = next(iter(course.stretches.values())).position
    axis = f'Mean of "{rows.roles.target}"'
    if rows.classes:
        axis = f'Share of "{rows.classes[1 if position is None else position]}"'
    series, caption = [course.series("Observed", "observed")], _INTERVALS
    if history.scale == "score":
        return _chart(f"The outcome {course.scope}", caption, axis, series, course, lead)
    name = "Predicted, as first trained" if retrained else "Predicted"
    series.append(course.series(name, "predicted", bands=False))
    if retrained:
        series.append(retrained.series("Predicted, retrained", "predicted", bands=False))
    if history.scale == "mean":
        caption = f"The lines of a calibrated model move together. {caption}"
    title = f'Outcomes and the predictions of "{history.method}" {course.scope}'
    return _chart(title, caption, axis, series, course, lead)


def _chart(
    title: str, caption: str, axis: str, series: list[Series], course: Course, lead: Drift | None
) -> XYChart:
    heights = [y for each in series for y in (*each.y, *each.low, *each.high) if y is not None]
    if lead and lead.change.start and heights:
        edges = np.r_[course.periods.starts, course.history.time[-1]]
        code = int(course.periods.codes(np.array(lead.start)))
        # A period's point stands at its middle.
        x = code - 0.5 + (lead.start - edges[code]) / (edges[code + 1] - edges[code] or 1)
        ends = min(heights), max(heights)
        series = [*series, Series(name="Start of the drift", x=(x, x), y=ends, style="reference")]
    if not course.history.is_supplied:
        caption += " The first model learned only from rows before the first period shown."
    return XYChart(
        title=title,
        method=course.history.method,
        supports=("drift",),
        caption=caption,
        x_axis=str(course.history.rows.roles.time),
        y_axis=axis,
        series=tuple(series),
        x_names=tuple(name.partition(" to ")[0] for name in course.periods.names),
    )


def _table(course: Course) -> TableBlock:
    found = {code: own.scores | own.calibration() for code, own in course.stretches.items()}
    names = [
        name
        for name in next(iter(found.values()))
        if name != "brier" and any(np.isfinite(own[name].value) for own in found.values())
    ]
    headings = (_HEADINGS.get(n) or format_label(SCORE_NAMES.get(n, n)) for n in names)
    error = " The mean error is the outcome less its prediction." if "mean_error" in names else ""
    return TableBlock(
        title=f'Scores of "{course.history.method}" {course.scope}',
        caption=f"With 95% intervals.{error}{weighting_note(course.history.rows)}",
        columns=("Period", "Rows", *headings),
        rows=tuple(
            (
                course.periods.names[code],
                f"{len(course.stretches[code].history):,}",
                *(format_estimate(own[n]) if np.isfinite(own[n].value) else "" for n in names),
            )
            for code, own in found.items()
        ),
    )
