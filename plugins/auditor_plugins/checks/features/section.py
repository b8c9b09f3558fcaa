"""Puts the section together."""

import math
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from auditor.api import CheckContext, Dataset, FeatureEffect, FeatureEffects, Measure, Section
from auditor.api.coded_columns import CodedColumn, target_columns
from auditor_plugins.checks.features import findings
from auditor_plugins.checks.features.effects import find_effects
from auditor_plugins.checks.features.exhibits import (
    change_chart,
    feature_plots,
    overview,
    reversal_chart,
)
from auditor_plugins.checks.features.information import ShiftMeter
from auditor_plugins.checks.features.slopes import find_slopes

_MOST_ROWS = 50_000
_FEWEST_ROWS = 5000
# Rows × features × environments that are measured, which bounds time and memory.
_MOST_WORK = 60_000_000
_SHARE_FOR_REVERSALS = 0.3
_NOTABLE_SHIFT = 0.02
_TAIL = 0.01
# In ranges of the middle 98% of values. For a normal target that is 25 standard deviations out.
_WILD = 5


def analyse_effects(data: Dataset, minimum: float, context: CheckContext) -> FeatureEffects:
    alpha = context.alpha * (1 - _SHARE_FOR_REVERSALS)
    # Its matrices are small, and a second thread made it twice as slow.
    with threadpool_limits(1):
        return find_effects(_tame_target(data)[0], minimum, alpha, context.seed)


def features_section(
    data: Dataset,
    found: FeatureEffects,
    minimum: float,
    reversal: float,
    detail: int,
    context: CheckContext,
) -> Section:
    """The three numbers are the check's settings."""
    if not found.effects:
        return Section(summary="The transforms left no covariate to compare.")
    data, wild = _tame_target(data)
    reversal_alpha = context.alpha * _SHARE_FOR_REVERSALS
    for note in found.notes:
        context.note(note)
    context.progress(0.6)

    room = _MOST_WORK // (max(20, data.x.shape[1]) * max(4, len(data.environments)))
    sample = data.sample(min(_MOST_ROWS, max(_FEWEST_ROWS, room)), context.seed)
    if len(sample) < len(data):
        context.note(
            f"Each feature's shift and slopes were measured on a random sample of {len(sample):,} "
            f"of {len(data):,} rows."
        )
    columns = {column.name: column for column in CodedColumn.each_of(sample.x)}
    meter = ShiftMeter(sample, context.seed)
    shifts = {name: meter.measure(column) for name, column in columns.items()}

    # A reversal matters where a model pools environments, which is in training.
    pooled = sample
    if data.held_out and len(data.environments) - len(data.held_out) > 1:
        pooled = sample.take(~sample.is_held_out)
        context.note("Pooled and within-environment slopes come from the training environments.")
    slopes = find_slopes(pooled, reversal, reversal_alpha)

    def interest(effect: FeatureEffect) -> tuple[float, float]:
        if effect.outcome == "not_applicable":
            return math.inf, math.inf
        change = effect.change.low if effect.outcome == "concern" else -math.inf
        return -change, -shifts[effect.feature].shift.value

    ranked = sorted(found.effects, key=interest)
    blocks = change_chart(ranked, data)
    blocks += [reversal_chart(each, pooled) for each in findings.reversals(slopes)[:detail]]
    usual = next(iter(target_columns(data, most=1)))
    for effect in ranked[:detail]:
        moves = shifts[effect.feature].shift.low > _NOTABLE_SHIFT
        if effect.outcome == "concern" or (moves and effect.outcome != "not_applicable"):
            of_class = usual if effect.of_class is None else effect.of_class
            blocks += feature_plots(columns[effect.feature], sample, of_class, effect)
    blocks += overview(ranked, shifts, data.roles)

    measures = []
    for effect in found.effects:
        name, unit = effect.feature, "standard deviations"
        measures += [
            Measure.of("feature_shift", shifts[name].shift, "bits", feature=name),
            Measure.of("feature_concept_shift", shifts[name].concept, "bits", feature=name),
            Measure.of("effect_change", effect.change, unit, feature=name),
        ]
        if (move := shifts[name].move) is not None:
            measures.append(Measure(name="feature_move", value=move, unit=unit, feature=name))
    for each in slopes:
        unit = f"{findings.outcome_name(data, each.of_class)} per unit"
        measures.append(Measure.of("pooled_slope", each.pooled, unit, feature=each.feature))
        measures.append(Measure.of("within_slope", each.within, unit, feature=each.feature))
    summary = findings.summary(found, slopes)
    if wild:
        summary += findings.wild_values(data, wild)
    return Section(
        summary=summary,
        findings=(
            *findings.effect_findings(found, data, minimum),
            *findings.tier_findings(found, data, minimum),
            *findings.reversal_findings(slopes, data),
        ),
        measures=tuple(measures),
        blocks=tuple(blocks),
    )


def _tame_target(data: Dataset) -> tuple[Dataset, int]:
    """The data with each wild value moved to the nearest other one, and how many were moved.

    A few wild values of a numeric target would be most of its variance, and hide every effect.
    """
    if data.classes or not len(data):
        return data, 0
    ranked = np.sort(data.y)
    edge = min(max(1, int(_TAIL * len(data))), len(data) // 2)
    low, high = ranked[edge], ranked[-1 - edge]
    wild = np.maximum(low - data.y, data.y - high) > _WILD * (high - low)
    # Where nearly all values are one, as with rare events, the others are the signal.
    if high <= low or not wild.any():
        return data, 0
    return replace(data, y=data.y.clip(data.y[~wild].min(), data.y[~wild].max())), int(wild.sum())
