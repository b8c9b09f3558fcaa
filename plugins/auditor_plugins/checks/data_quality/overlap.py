"""Environments whose inputs are unlike those of all the others."""

from dataclasses import replace

import numpy as np
import pandas as pd

from auditor.api import (
    CheckContext,
    Dataset,
    Estimate,
    Finding,
    Interval,
    IntervalChart,
    Measure,
    Outcome,
    Section,
    format_names,
)
from auditor.api.stats import FEWEST_UNITS, judge_all, sample_rows
from auditor_plugins.shared import densities

_CODE = "poor-overlap"
_MOST_ROWS = 2400
_MOST_ENVIRONMENTS = 8


def overlap(
    x: pd.DataFrame, data: Dataset, least: float, alpha: float, context: CheckContext
) -> Section:
    """Each large environment against all others, or each held-out one against the training ones."""
    units = pd.Series(data.subjects).groupby(data.environment).nunique()
    count = len(data.environments)
    # Each of two environments overlaps the other equally.
    wanted = list(data.held_out or range(count == 2, count))
    others_have = units.drop(wanted).sum() if data.held_out else units.sum() - units[wanted]
    large = units[wanted][(units[wanted] >= FEWEST_UNITS) & (others_have >= FEWEST_UNITS)]
    codes = sorted(large.nlargest(_MOST_ENVIRONMENTS).index)
    if not codes:
        message = f"Overlap cannot be measured with under {FEWEST_UNITS} independent rows a side."
        return Section.only(_CODE, "inconclusive", message)

    group = pd.Index(codes).get_indexer(data.environment) % (len(codes) + 1)
    usable = np.flatnonzero((group < len(codes)) | ~data.is_held_out)
    rows = sample_rows(usable, _MOST_ROWS, context.seed, group[usable])
    if len(rows) < len(usable):
        context.note(f"Overlap between environments was measured on {len(rows):,} sampled rows.")
    sizes = np.bincount(group[usable]).astype(float)
    weights = (sizes / np.bincount(group[rows]))[group[rows]]
    if data.held_out:
        sizes[: len(codes)] = 0
    x, group, unit = x.iloc[rows], group[rows], data.subjects[rows]
    fitted = densities.fit_densities(x, group, unit, _MOST_ROWS, context)

    overlaps, sides = {}, {}
    for number, code in enumerate(codes):
        name, kept = data.environments[code], (group == number) | (sizes[group] > 0)
        inside, chance = group[kept] == number, densities.chance_of(number, fitted, sizes)[kept]
        estimate = densities.input_overlap(chance, inside, unit[kept], weights[kept])
        overlaps[name] = estimate.tested("below", 1).clipped(0, 1)
        sides[name] = kept, inside
    apart = {name: replace(1 - each, p_value=each.p_value) for name, each in overlaps.items()}
    outcomes = judge_all(apart, 1 - least, alpha)

    others = "the training environments" if data.held_out else "the other environments"
    findings = [
        _concern(name, overlaps[name], others, densities.separating_columns(x[kept], inside))
        for name, (kept, inside) in sides.items()
        if outcomes[name] == "concern"
    ]
    chart = IntervalChart(
        title="Overlap of the inputs",
        caption=(
            f"How much each environment's inputs have in common with those of {others}: 1 if they "
            "cannot be told apart, and 0 if they always can. Bars are 95% intervals, and overlap "
            "below the line is a concern. True values may be lower."
        ),
        axis="Overlap",
        intervals=tuple(Interval.of(name, "", each) for name, each in overlaps.items()),
        reference=least,
    )
    clear = set(outcomes.values()) == {"clear"}
    return Section(
        findings=tuple(findings or [_quiet(overlaps, clear, len(wanted), others)]),
        measures=tuple(Measure.of("overlap", e, environment=name) for name, e in overlaps.items()),
        blocks=(chart,),
    )


def _concern(name: str, size: Estimate, others: str, columns: list[str]) -> Finding:
    message = (
        f'Few rows of "{name}" have inputs like those of {others} (overlap {size.value:.2f}, '
        f"95% interval {size.low:.2f} to {size.high:.2f}), so a model must extrapolate there."
    )
    if columns:
        message += f" It differs most in {format_names(columns)}."
    return Finding(code=_CODE, outcome="concern", environment=name, message=message)


def _quiet(overlaps: dict[str, Estimate], clear: bool, wanted: int, others: str) -> Finding:
    name = min(overlaps, key=lambda name: overlaps[name].low)
    size, left = overlaps[name], wanted - len(overlaps)
    message = (
        f'No environment\'s inputs were shown to lie apart from those of {others}. "{name}" has '
        f"the least overlap, {size.value:.2f} (95% interval {size.low:.2f} to {size.high:.2f})."
    )
    if left:
        message += f" {left:,} smaller ones were not measured."
    outcome: Outcome = "clear" if clear and not left else "inconclusive"
    return Finding(code=_CODE, outcome=outcome, message=message)
