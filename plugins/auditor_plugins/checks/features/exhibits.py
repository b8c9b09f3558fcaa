"""The table and charts: all features side by side, and single ones in each environment.

Everything drawn is an average over several independent rows.
"""

import numpy as np

from auditor.api import (
    OUTCOME_LABELS,
    Block,
    Dataset,
    Estimate,
    FeatureEffect,
    Floats,
    HeatMap,
    Interval,
    IntervalChart,
    Ints,
    Mask,
    Roles,
    Series,
    TableBlock,
    XYChart,
    format_estimate,
    format_number,
    format_p,
)
from auditor.api.coded_columns import CodedColumn
from auditor.api.formats import capitalised
from auditor.api.stats import (
    count_distinct,
    count_units,
    effective_units,
    is_category,
    quantile_edges,
    standard_deviation,
    weights_at,
)
from auditor_plugins.checks.features.findings import (
    TIERS,
    claimed_tier,
    outcome_name,
    readable_change,
)
from auditor_plugins.checks.features.information import FeatureShifts
from auditor_plugins.checks.features.slopes import Slopes, as_number

_FEWEST_UNITS = 10
_MOST_ENVIRONMENTS = 6
_MOST_LEVELS = 6
_MOST_BINS = 8
_MOST_IN_A_CHART = 20
_MOST_IN_THE_TABLE = 30
_MOST_CHANGES = 10
# In standard deviations. A longer bar would squeeze all the others.
_LONGEST_BAR = 1.5
_CHANGE_CODES = ("unstable-feature", "tier-conflict")


def change_chart(effects: list[FeatureEffect], data: Dataset) -> list[Block]:
    """The unstable features, and then those whose effect comes nearest to it."""
    tested = [effect for effect in effects if not effect.change.undefined_because]
    drawn = [e for e in tested if e.outcome == "concern" or e.change.high < _LONGEST_BAR]
    drawn.sort(key=lambda e: (e.outcome != "concern", -e.change.low, -e.change.value))
    intervals = []
    for effect in drawn[:_MOST_CHANGES]:
        ends = effect.change.value, effect.change.low, effect.change.high
        value, low, high = (readable_change(each, data) for each in ends)
        label = effect.feature + (" (unstable)" if effect.outcome == "concern" else "")
        intervals.append(Interval(label=label, value=value, low=low, high=high))
    chart = IntervalChart(
        title="How far each feature's effect changes between environments",
        caption=(
            "For a typical case, in the environment where it differs most from the others. At the "
            "line it is the same everywhere. Bars are 95% intervals."
            f"{_some(len(intervals), len(tested), 'clearest')}"
        ),
        supports=_CHANGE_CODES,
        axis="Factor in the odds" if data.classes else "Standard deviations of the outcome",
        intervals=tuple(intervals),
        reference=readable_change(0, data),
    )
    return [chart] if intervals else []


def overview(
    effects: list[FeatureEffect], shifts: dict[str, FeatureShifts], roles: Roles
) -> list[Block]:
    """`effects` are in order of interest."""
    concept = {name: each.concept for name, each in shifts.items()}
    ranked = sorted(concept, key=lambda name: -concept[name].value)
    # Grouped by tier, so that the tiers take their colours in one order.
    intervals = tuple(
        Interval.of(name, tier if roles.tiered else "", concept[name])
        for tier in TIERS
        for name in ranked[:_MOST_IN_A_CHART]
        if claimed_tier(name, roles) == tier
    )
    shown = effects[:_MOST_IN_THE_TABLE]
    return [
        TableBlock(
            title="Features",
            caption=(
                "Shift is what the feature alone reveals about the environment. Move is the gap "
                "between its highest and lowest environment mean, in its own standard deviations. "
                "Change of effect is how far its contribution to the outcome differs between one "
                "environment and the rest, in standard deviations of the outcome, once curvature, "
                "the other features and each environment's level are allowed for. Intervals are "
                "95%. Shift and change of effect are lower bounds, since bins and smooth curves "
                f"miss finer patterns.{_some(len(shown), len(effects), 'most notable')}"
            ),
            columns=("Feature", "Shift (bits)", "Move", "Change of effect", "p-value", "Outcome"),
            rows=tuple(
                (
                    effect.feature,
                    format_estimate(shifts[effect.feature].shift),
                    "" if (move := shifts[effect.feature].move) is None else format_number(move),
                    *_change_cells(effect.change),
                    OUTCOME_LABELS[effect.outcome],
                )
                for effect in shown
            ),
        ),
        IntervalChart(
            title="Concept shift given each feature alone",
            caption=(
                "How much the outcome still differs between environments once this one feature is "
                "known. When the outcome's rate differs, even pure noise scores about the label "
                "shift, so only a change of effect marks a feature as unstable. Bars are 95% "
                "intervals. Each feature is taken in bins, which miss finer patterns, so read "
                "these as lower bounds."
                f"{_some(_MOST_IN_A_CHART, len(ranked), 'largest')}"
            ),
            axis="Bits",
            reference=0,
            intervals=intervals,
        ),
    ]


def _change_cells(change: Estimate) -> tuple[str, str]:
    if change.undefined_because:
        return "not tested", ""
    return format_estimate(change), format_p(change.p_value)


def feature_plots(
    column: CodedColumn, data: Dataset, of_class: int | None, effect: FeatureEffect
) -> list[Block]:
    """The outcome against the feature, and then the feature itself, in each environment."""
    places, some = _places(data, effect.environment)
    supports = (*_CHANGE_CODES, "concept-shift") if effect.outcome == "concern" else ()
    if not places:
        return []
    y, name = _outcome(data, of_class), outcome_name(data, of_class)
    title = f'The outcome against "{column.name}"'
    spread = f'"{column.name}" in each environment'
    if column.numbers is not None:
        sides = {data.environments[code]: data.environment == code for code in places}
        if len(places) > 2 and effect.environment in sides:
            there = sides[effect.environment]
            sides = {effect.environment: there, "The other environments": ~there}
        relation = XYChart(
            title=title,
            caption=(
                "Averages of groups of rows, not adjusted for other features."
                + (some if len(sides) > 2 else " Bands are 95% intervals.")
            ),
            supports=supports,
            x_axis=column.name,
            y_axis=capitalised(name),
            series=_lines(column.numbers, y, data, sides),
        )
        distribution = IntervalChart(
            title=spread,
            caption=f"The mean, with a bar of one standard deviation on each side.{some}",
            axis=column.name,
            intervals=tuple(_spread(column.numbers, data, code) for code in places),
        )
        return [relation, distribution]

    # A level with few rows may be somebody's identifier, so it is not named.
    units = count_units(data.unit, column.codes)
    common = [code for code in range(1, len(units)) if units[code] >= _FEWEST_UNITS][:_MOST_LEVELS]
    labels = {code: column.levels[code - 1] for code in common} | {-1: "(other)", 0: "(missing)"}
    codes = np.where(np.isin(column.codes, list(labels)), column.codes, -1)
    labels = {code: label for code, label in labels.items() if (codes == code).any()}
    own = [data.environment == place for place in places]
    shares = HeatMap(
        title=spread,
        caption=f"The share of each environment's rows at each common level.{some}",
        rows=tuple(data.environments[place] for place in places),
        columns=tuple(labels.values()),
        values=tuple(tuple(_average(codes == code, data, rows) for code in labels) for rows in own),
        scale="Share of rows",
    )
    means = shares.model_copy(
        update={
            "title": title,
            "supports": supports,
            "caption": (
                "Not adjusted for other features. A blank cell has fewer than "
                f"{_FEWEST_UNITS} independent rows.{some}"
            ),
            "values": tuple(
                tuple(_mean(y, data, rows & (codes == code)) for code in labels) for rows in own
            ),
            "scale": capitalised(name),
        }
    )
    return [means, shares]


def reversal_chart(slopes: Slopes, data: Dataset) -> XYChart:
    """`data` holds the rows that the slopes came from."""
    name, values = slopes.feature, data.x[slopes.feature]
    x, y = as_number(values), _outcome(data, slopes.of_class)
    assert x is not None
    places, some = _places(data, None)
    series = _lines(x, y, data, {data.environments[c]: data.environment == c for c in places})
    known = ~np.isnan(x)
    drawn = [value for each in series for value in each.x if value is not None]
    middle = _average(x, data, known)
    ends = np.array([min(drawn, default=middle), max(drawn, default=middle)])
    pooled = _average(y, data, known) + slopes.pooled.value * (ends - middle)
    return XYChart(
        title=f'Simpson\'s reversal in "{name}"',
        caption=(
            "Each environment's line joins averages of groups of its rows. The "
            f"straight line is fitted to all their rows together, and slopes the other way.{some}"
        ),
        supports=("reversal",),
        x_axis=f"{name} (1 is the later level)" if is_category(values) else name,
        y_axis=capitalised(outcome_name(data, slopes.of_class)),
        series=(*series, Series(name="Pooled line", x=tuple(ends), y=tuple(pooled))),
    )


def _some(shown: int, total: int, which: str) -> str:
    return f" These are the {shown} {which} of {total:,}." if shown < total else ""


def _places(data: Dataset, first: str | None) -> tuple[list[int], str]:
    """The environments to draw, and a sentence if some are left out."""
    units = count_units(data.unit, data.environment)
    ranked = sorted(
        np.flatnonzero(units >= _FEWEST_UNITS).tolist(),
        key=lambda c: (data.environments[c] != first, c not in data.held_out, -units[c]),
    )
    shown, total = sorted(ranked[:_MOST_ENVIRONMENTS]), np.count_nonzero(units)
    some = f" These are {len(shown)} of the {total} environments." if len(shown) < total else ""
    return shown, some


def _outcome(data: Dataset, of_class: int | None) -> Floats:
    return np.asarray(data.y if of_class is None else data.y == of_class, dtype=float)


def _average(values: Floats | Mask, data: Dataset, rows: Ints | Mask) -> float:
    return float(np.average(values[rows], weights=weights_at(data.weight, rows)))


def _mean(values: Floats, data: Dataset, rows: Mask) -> float | None:
    return (
        _average(values, data, rows) if count_distinct(data.unit[rows]) >= _FEWEST_UNITS else None
    )


def _spread(x: Floats, data: Dataset, code: int) -> Interval:
    own = data.environment == code
    known = own & ~np.isnan(x)
    blank = _average(np.isnan(x), data, own)
    label = data.environments[code] + (f" ({blank:.0%} missing)" if blank >= 0.005 else "")
    mean = _mean(x, data, known)
    if mean is None:
        return Interval(label=label, value=None)
    spread = float(standard_deviation(x[known], weights_at(data.weight, known)))
    return Interval(label=label, value=mean, low=mean - spread, high=mean + spread)


def _lines(x: Floats, y: Floats, data: Dataset, sides: dict[str, Mask]) -> tuple[Series, ...]:
    """One for each named set of rows. More than two bands would hide one another."""
    lines = [_binned(name, x, y, data, rows) for name, rows in sides.items()]
    bands = {"low": (), "high": ()} if len(lines) > 2 else {}
    return tuple(line.model_copy(update=bands) for line in lines)


def _binned(name: str, x: Floats, y: Floats, data: Dataset, among: Mask) -> Series:
    rows = np.flatnonzero(among & ~np.isnan(x))
    weights = weights_at(data.weight, rows)
    most = int(np.clip(effective_units(data.unit[rows], weights) // 40, 2, _MOST_BINS))
    bins = np.searchsorted(quantile_edges(x[rows], most, weights), x[rows])
    across, means = [], []
    for own in (rows[bins == each] for each in np.unique(bins)):
        if count_distinct(data.unit[own]) >= _FEWEST_UNITS:
            mean = Estimate.mean(y[own], data.unit[own], weights_at(data.weight, own))
            across.append(_average(x, data, own))
            means.append(mean.clipped(0, 1) if data.classes else mean)
    return Series.of(name, across, means)
