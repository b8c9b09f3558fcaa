"""The section of `brain_age`: each model's mean gap, its slope on age, and what that means."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from auditor.api import (
    Dataset,
    Estimate,
    Floats,
    Measure,
    PredictedRows,
    Predictions,
    Section,
    Series,
    TableBlock,
    XYChart,
    format_estimate,
    format_number,
)
from auditor.api.predicted_rows import judged_split, training_doubt
from auditor.api.stats import FEWEST_UNITS, Glm, effective_units, quantile_edges, relative_weights

_MOST_RANGES = 10
_WARNING = (
    "A fitted model is drawn towards the mean age, so the young look older and the old look "
    "younger. That is regression to the mean, and no sign of faster or slower ageing. Whatever "
    "differs with age will then seem to differ in the gap. So adjust every comparison of gaps for "
    "age, but score the model without that adjustment, which flatters it."
)


@dataclass(frozen=True)
class _Gap:
    method: str
    rows: Dataset
    values: Floats
    """Predicted less true age."""
    mean: Estimate
    slope: Estimate
    expected: float
    """The slope of a calibrated model that correlates as well with age: r² − 1."""

    @classmethod
    def of(cls, method: str, scored: PredictedRows) -> Self:
        rows, gap = scored.rows, scored.prediction - scored.rows.y
        spread = float(rows.y.std())
        design = np.column_stack([np.ones(len(rows)), (rows.y - rows.y.mean()) / spread])
        line = Glm.fit(design, gap, "identity", weights=rows.weight)
        moments = np.cov(rows.y, scored.prediction, aweights=rows.weight)
        return cls(
            method,
            rows,
            gap,
            Estimate.mean(gap, rows.unit, rows.weight),
            line.coefficient(1, rows.unit) / spread,
            moments[0, 1] ** 2 / (moments[0, 0] * moments[1, 1] or 1.0) - 1,
        )

    def series(self) -> Series:
        """The mean gap in ranges of age."""
        rows = self.rows
        weights = relative_weights(rows.weight, len(rows))
        room = int(effective_units(rows.unit, rows.weight)) // FEWEST_UNITS
        edges = quantile_edges(rows.y, min(_MOST_RANGES, max(2, room)), rows.weight)
        ranges = np.searchsorted(edges, rows.y)
        parts = [ranges == each for each in np.unique(ranges)]
        parts = [own for own in parts if len(np.unique(rows.subjects[own])) >= FEWEST_UNITS // 2]
        ages = [float(np.average(rows.y[own], weights=weights[own])) for own in parts]
        gaps = [Estimate.mean(self.values[own], rows.unit[own], weights[own]) for own in parts]
        return Series.of(self.method, ages, gaps)


def gap_section(data: Dataset, fitted: Sequence[Predictions]) -> Section:
    measures, gaps, series, doubts = [], list[_Gap](), [], []
    for predictions in (each for each in fitted if each.fits and each.scale == "mean"):
        split, method = judged_split(data, predictions), predictions.request.method
        scored = PredictedRows.of(data, predictions, split)
        rows = scored.rows
        if effective_units(rows.unit, rows.weight) < FEWEST_UNITS or np.ptp(rows.y) == 0:
            continue
        gap = _Gap.of(method, scored)
        about = {"method": method, "split": split}
        measures.append(Measure.of("brain_age_gap", gap.mean, "units of the target", **about))
        measures.append(Measure.of("brain_age_gap_slope", gap.slope.tested("either"), **about))
        if not any(np.array_equal(gap.values, other.values) for other in gaps):
            gaps.append(gap)
            series.append(gap.series())
        if doubt := training_doubt(data, predictions):
            doubts.append(f' The gaps of "{method}" may be too small, since {doubt[0]}.')
    if not gaps:
        message = f"No model predicts an age for {FEWEST_UNITS} or more subjects of different ages."
        return Section.only("brain_age", "not_applicable", message)
    lead, target = gaps[0], data.roles.target or "age"
    summary = (
        f'For "{lead.method}", predicted less true age averages {format_estimate(lead.mean)}, and '
        f'changes by {format_estimate(lead.slope)} for each unit of "{target}". {_WARNING}'
    )
    chart = XYChart(
        title="The gap by age",
        caption="The mean gap in ranges of age, with 95% intervals.",
        x_axis=target,
        y_axis="Predicted less true age",
        series=tuple(series),
    )
    table = TableBlock(
        title="The gap and its slope on age",
        caption=(
            "Regression to the mean alone gives a calibrated model the slope r² − 1, where r is "
            f"its correlation with age. Intervals are 95%.{''.join(doubts)}"
        ),
        columns=("Model", "Mean gap", "Slope on age", "r² − 1"),
        rows=tuple(
            (g.method, format_estimate(g.mean), format_estimate(g.slope), format_number(g.expected))
            for g in gaps
        ),
    )
    return Section(summary=summary, measures=tuple(measures), blocks=(chart, table))
