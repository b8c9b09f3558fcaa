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
    format_count,
    format_names,
)
from auditor.api.stats import FEWEST_UNITS, count_units, judge_all, sample_rows, weights_at
from auditor_plugins.shared import densities

_CODE = "poor-overlap"
_MOST_ROWS = 2400
_MOST_ENVIRONMENTS = 8


def overlap(
    x: pd.DataFrame, data: Dataset, labelled: int, least: float, alpha: float, context: CheckContext
) -> Section:
    """Each large environment against all others, or each held-out one against the training ones.

    Only the first `labelled` have outcomes. No model learns from the rest, so none is a reference.
    """
    count = len(data.environments)
    units = pd.Series(count_units(data.clusters, data.environment, count))
    reference = np.isin(np.arange(count), data.held_out, invert=True)
    reference[labelled:] = False
    # Each of two environments overlaps the other equally, and one alone has no other.
    wanted = list(data.held_out or range(labelled <= 2, count))
    others_have = units[reference].sum() - units[wanted] * reference[wanted]
    large = units[wanted][(units[wanted] >= FEWEST_UNITS) & (others_have >= FEWEST_UNITS)]
    codes = densities.least_alike(
        x, data, large.index.to_numpy(), reference, _MOST_ENVIRONMENTS, context.seed
    )
    if not codes:
        message = f"Overlap cannot be measured with under {FEWEST_UNITS} independent rows a side."
        finding = Finding(code=_CODE, outcome="inconclusive", message=message, brief=message)
        return Section(findings=(finding,))

    group = pd.Index(codes).get_indexer(pd.Index(data.environment)) % (len(codes) + 1)
    usable = np.flatnonzero((group < len(codes)) | reference[data.environment])
    rows = sample_rows(usable, _MOST_ROWS, context.seed, group[usable])
    if len(rows) < len(usable):
        context.note(f"Overlap between environments was measured on {len(rows):,} sampled rows.")
    own = weights_at(data.weight, rows)
    sizes = np.bincount(group[usable], weights_at(data.weight, usable)).astype(float)
    weights = (sizes / np.bincount(group[rows], own))[group[rows]] * (1 if own is None else own)
    sizes[: len(codes)] *= reference[codes]
    x, group, unit = x.iloc[rows], group[rows], data.clusters[rows]
    fitted = densities.fit_densities(x, group, unit, _MOST_ROWS, context, own)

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
    if labelled < count and not data.held_out:
        others += " with outcomes"
    if count == 2 or labelled == 1:
        others = f'"{data.environments[0 if codes[0] else 1]}"'
    findings = []
    for name, (kept, inside) in sorted(sides.items(), key=lambda side: overlaps[side[0]].value):
        if outcomes[name] == "concern":
            columns = densities.separating_columns(x[kept], inside, weights_at(own, kept))
            findings.append(_concern(name, overlaps[name], others, columns))
    chart = IntervalChart(
        title="Overlap of the inputs",
        supports=("poor-overlap",),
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


def _overlap_in_words(name: str, size: Estimate, others: str) -> str:
    return f'The inputs of "{name}" overlap those of {others} by {size.value:.2f} out of 1'


def _concern(name: str, size: Estimate, others: str, columns: list[str]) -> Finding:
    fact = _overlap_in_words(name, size, others)
    most = f", differing most in {format_names(columns)}" if columns else ""
    message = (
        f"{fact} (95% interval {size.low:.2f} to {size.high:.2f}){most}. A model that uses what "
        "differs must extrapolate there, which may or may not harm it."
    )
    brief = f"{fact}{most}."
    return Finding(code=_CODE, outcome="concern", environment=name, message=message, brief=brief)


def _quiet(overlaps: dict[str, Estimate], clear: bool, wanted: int, others: str) -> Finding:
    name = min(overlaps, key=lambda name: overlaps[name].value if clear else overlaps[name].low)
    size, left = overlaps[name], wanted - len(overlaps)
    brief = _overlap_in_words(name, size, others)
    brief += f" (95% interval {size.low:.2f} to {size.high:.2f})"
    if not clear:
        brief += ", so poor overlap is not ruled out"
    elif len(overlaps) > 1:
        brief += f", the least of {len(overlaps)} that were measured"
    if left:
        brief += f"; {format_count(left, 'environment')} went unmeasured"
    message = f"{brief}."
    if left:
        message += " Each is too small, or differs less in its single columns."
    outcome: Outcome = "clear" if clear and not left else "inconclusive"
    return Finding(code=_CODE, outcome=outcome, message=message, brief=f"{brief}.")
