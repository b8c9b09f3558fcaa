"""The finding `weak-segment`: rules are found in half of the units, and tested in the rest."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from auditor.api import (
    Dataset,
    Estimate,
    Finding,
    Floats,
    Mask,
    PredictedRows,
    Scale,
    assign_folds,
    count_distinct,
)
from auditor.api.stats import (
    FEWEST_UNITS,
    SCORE_NAMES,
    Glm,
    inverse_link,
    link_slope,
    outcome_variance,
    outcome_weights,
    sample_units,
    standard_deviation,
)
from auditor_plugins.checks.subgroups.risks import Risks, ranking
from auditor_plugins.checks.subgroups.search import Conditions, Search, moments
from auditor_plugins.checks.subgroups.wording import format_mean, outcome_clause

FEWEST_TO_SEARCH = 200
"""Rows. Half of them must also hold `FEWEST_UNITS` units."""
_MOST_SEARCHED = 30_000
_MOST_SEGMENTS = 3
_SMALLEST_SHARE = 0.01
_PROMISED_SHARE = 0.05
# In standard errors: a departure this large stands out of the search, and is then confirmed.
_FINDABLE = 9.5
# In multiples of the minimum: a search that could miss more than the first is not clear, and one
# that could miss more than the second has no bound worth stating.
_CLEAR_REACH, _STATED_REACH = 2.5, 5.0


@dataclass(frozen=True)
class Segment:
    """A rule that held in the rows that played no part in finding it. All figures are of those."""

    rule: str
    columns: tuple[str, ...]
    share: float
    """Of all rows."""
    observed: Estimate
    expected: float
    """The mean outcome of all rows with the same predictions, in the same environments."""
    ranking: tuple[Estimate, Estimate]
    """The task's score of ranks within it, and in the other rows."""
    is_mostly_level: bool


@dataclass(frozen=True)
class Searched:
    segments: list[Segment]
    findable: float
    """The least departure that would have been found in `_PROMISED_SHARE` of the rows."""


def least_departure(data: Dataset, odds: float) -> float:
    """For a number, the shift that is as many standard deviations as these odds are of a logit."""
    if data.classes:
        return math.log(odds)
    return math.log(odds) * float(standard_deviation(data.y, data.weight)) * math.sqrt(3) / math.pi


def search_segments(
    scored: PredictedRows, x: pd.DataFrame, scale: Scale, minimum: float, alpha: float, seed: int
) -> Searched:
    """`x` has a row for each scored one. Rules are tested in turn until one fails, so that each
    may spend all of `alpha`."""
    risks = Risks.of(scored)
    margin = risks.recalibrated(scored.rows.environment)
    fitted = inverse_link(margin, risks.link)
    residual = risks.y - fitted
    if risks.link == "logit":
        implied = outcome_variance(risks.y, fitted, risks.weights)
        information = float(np.average(link_slope(fitted, "logit"), weights=risks.weights))
    else:
        implied = standard_deviation(residual, risks.weights) ** 2
        information = 1 / max(float(implied), 1e-300)
    # The rows' own squares keep two rare events, or two wild values, from passing for a segment.
    variance = risks.weights**2 * (implied + residual**2) / 2
    sums = moments(risks.weights * residual, variance, risks.position)

    first_half = assign_folds(risks.unit, 2, seed) == 0
    looked_at = first_half & sample_units(risks.unit, 2 * _MOST_SEARCHED, seed)
    fewest = max(2 * FEWEST_UNITS, round(_SMALLEST_SHARE * looked_at.sum()))
    conditions, left = Conditions.of(x), np.ones(len(x), dtype=bool)
    segments: list[Segment] = []
    while len(segments) < _MOST_SEGMENTS:
        searched = np.flatnonzero(looked_at & left)
        rule = Search(conditions.take(searched), sums[searched], fewest).best_rule()
        inside = conditions.meets(rule)
        own = inside & left
        if not rule or risks.units(own & ~first_half) < FEWEST_UNITS:
            break
        # Its figures are of all its rows, so it must also hold with those of earlier rules.
        tests = [
            _departure(risks, margin, rows & looked_at, rows & ~first_half)
            for rows in (own, inside)[: 1 + (own != inside).any()]
        ]
        # The rule was the worst of thousands, so an estimate near the minimum is likely too high.
        if not all(
            d.p_value <= alpha and d.value > minimum and d.low > minimum / 2 for d, _ in tests
        ):
            break
        here, others = inside & ~first_half, ~inside & left & ~first_half
        segments.append(
            Segment(
                conditions.describe(rule),
                tuple(dict.fromkeys(conditions.every[at].column for at in rule)),
                float(np.average(inside, weights=risks.weights)),
                risks.mean(risks.y, here),
                risks.mean(fitted, here).value,
                (ranking(scored, here, scale), ranking(scored, others, scale)),
                tests[-1][1],
            )
        )
        left &= ~inside
    # Rows of one unit may be near copies.
    worth = outcome_weights(risks.y, risks.weights).mean()
    units = count_distinct(risks.unit[looked_at]) * worth * _PROMISED_SHARE
    error = 1 / math.sqrt(max(units * information, 1e-12))
    return Searched(segments, max(_FINDABLE * error, minimum + _FINDABLE / 2 * error))


def _departure(risks: Risks, margin: Floats, found: Mask, fresh: Mask) -> tuple[Estimate, bool]:
    """How far the `fresh` rows bear out the correction that the `found` ones call for, as its
    root mean square in log-odds or the target's unit, and whether it is mostly one of level."""
    tilt = risks.tilt(found | fresh, margin)
    design = np.column_stack([np.ones(len(margin)), tilt])

    def fit(columns: Floats, rows: Mask) -> Glm:
        return risks.take(rows).correction(columns[rows], margin[rows], rows[rows])

    level, slope = fit(design, found).coefficients
    slope = min(slope, 0.0)
    direction = design @ [level, slope] / (math.hypot(level, slope) or 1.0)
    size = fit(direction[:, None], fresh).coefficient(0, risks.unit[fresh]).unpaired()
    p_value = risks.take(fresh).p_value(direction[fresh], margin[fresh], "above")
    return replace(size, p_value=p_value), bool(abs(level) > -slope)


def segment_findings(
    searched: Searched, method: str, data: Dataset, minimum: float
) -> list[Finding]:
    if searched.segments:
        return [_concern(each, method, data) for each in searched.segments]
    size = f"the mean outcome is off by {format_mean(searched.findable, data)}"
    if data.classes:
        size = f"the odds are off by a factor of {math.exp(min(searched.findable, 9)):.2g}"
    reach = f"one of {_PROMISED_SHARE:.0%} of the rows in which {size}"
    is_clear = searched.findable <= _CLEAR_REACH * minimum
    limit = f"and would likely have found {reach}" if is_clear else f"but could have missed {reach}"
    in_short = (
        f"though only a large fault in {_PROMISED_SHARE:.0%} of the rows or more is likely to show"
    )
    if not is_clear:
        in_short = "but could have missed even a large fault"
    if searched.findable > _STATED_REACH * minimum:
        limit = in_short = "but the rows are too few to rule one out"
    text = f"search of its inputs found no weak segment, {limit}."
    return [
        Finding(
            code="weak-segment",
            outcome="clear" if is_clear else "inconclusive",
            method=method,
            brief=f"A search of its inputs found no group that it predicts badly, {in_short}.",
            message=f'For "{method}": a {text} Rules of up to three conditions were tried.',
        )
    ]


def _concern(segment: Segment, method: str, data: Dataset) -> Finding:
    (own, others), name = segment.ranking, SCORE_NAMES[data.task.ranking]
    if segment.is_mostly_level:
        fault = outcome_clause(segment.observed.value, segment.expected, data, "overall")
    elif own.high < others.value:
        fault = f"its {name} is {own.value:.2f}, against {others.value:.2f} elsewhere"
    else:
        fault = "its predictions are more extreme than the outcomes bear out"
    place = f"{segment.rule} ({segment.share:.0%} of rows)"
    return Finding(
        code="weak-segment",
        outcome="concern",
        method=method,
        feature=segment.columns[0],
        level=segment.rule,
        brief=f"Where {place}, {fault}.",
        message=(
            f'For "{method}": where {place}, {fault}. The rule was found in half of the rows, and '
            f"these figures are from the {segment.observed.n:,} that meet it in the other half."
        ),
    )
