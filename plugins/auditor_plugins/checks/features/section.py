"""Puts the section together."""

import math

import numpy as np

from auditor.api import (
    Block,
    CheckContext,
    Dataset,
    FeatureEffect,
    FeatureEffects,
    Measure,
    Section,
)
from auditor_plugins.checks.features import findings
from auditor_plugins.checks.features.columns import read_columns
from auditor_plugins.checks.features.effects import find_effects
from auditor_plugins.checks.features.information import ShiftMeter
from auditor_plugins.checks.features.outliers import tame_target
from auditor_plugins.checks.features.overview import overview
from auditor_plugins.checks.features.portraits import largest_move, portrait, reversal_chart
from auditor_plugins.checks.features.settings import FeaturesSettings
from auditor_plugins.checks.features.slopes import find_slopes

_MOST_ROWS = 50_000
_FEWEST_ROWS = 5000
# Rows × features × environments that are measured, which bounds time and memory.
_MOST_WORK = 60_000_000
_SHARE_FOR_REVERSALS = 0.3
_NOTABLE_SHIFT = 0.02


def analyse_effects(
    data: Dataset, settings: FeaturesSettings, context: CheckContext
) -> FeatureEffects:
    alpha = context.alpha * (1 - _SHARE_FOR_REVERSALS)
    return find_effects(tame_target(data)[0], settings.minimum, alpha, context.seed)


def features_section(
    data: Dataset, found: FeatureEffects, settings: FeaturesSettings, context: CheckContext
) -> Section:
    data, wild = tame_target(data)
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
    columns = {column.name: column for column in read_columns(sample.x)}
    meter = ShiftMeter(sample, context.seed)
    shifts = {name: meter.measure(column) for name, column in columns.items()}
    moves = {
        name: move
        for name, column in columns.items()
        if (move := largest_move(column, sample)) is not None
    }

    # A reversal matters where a model pools environments, which is in training.
    pooled, pooled_columns = sample, columns
    if data.held_out and len(data.environments) - len(data.held_out) > 1:
        pooled = sample.take(~np.isin(sample.environment, data.held_out))
        pooled_columns = {column.name: column for column in read_columns(pooled.x)}
        context.note("Pooled and within-environment slopes come from the training environments.")
    slopes = find_slopes(pooled, list(pooled_columns.values()), settings.reversal, reversal_alpha)

    def interest(effect: FeatureEffect) -> tuple[float, float]:
        change = effect.change.low if effect.outcome == "concern" else -math.inf
        return -change, -shifts[effect.feature].shift.value

    ranked = sorted(found.effects, key=interest)
    blocks: list[Block] = overview(ranked, shifts, moves, data.roles)
    blocks += [
        reversal_chart(pooled_columns[each.feature], each, pooled)
        for each in findings.reversals(slopes)[: settings.detail]
    ]
    usual = (
        (1 if data.task == "binary" else int(np.bincount(data.y).argmax()))
        if data.classes
        else None
    )
    for effect in ranked[: settings.detail]:
        if effect.outcome == "concern" or shifts[effect.feature].shift.low > _NOTABLE_SHIFT:
            of_class = usual if effect.of_class is None else effect.of_class
            blocks += portrait(columns[effect.feature], sample, of_class, effect.environment)

    measures = []
    for effect in found.effects:
        name, unit = effect.feature, "standard deviations"
        measures += [
            Measure.of("feature_shift", shifts[name].shift, "bits", feature=name),
            Measure.of("feature_concept_shift", shifts[name].concept, "bits", feature=name),
            Measure.of("effect_change", effect.change, unit, feature=name),
        ]
        if name in moves:
            measures.append(
                Measure(name="feature_move", value=moves[name], unit=unit, feature=name)
            )
    for each in slopes:
        unit = f"{findings.outcome_name(data, each.of_class)} per unit"
        measures.append(Measure.of("pooled_slope", each.pooled, unit, feature=each.feature))
        measures.append(Measure.of("within_slope", each.within, unit, feature=each.feature))
    return Section(
        summary=findings.summary(found, slopes) + findings.wild_values(data, wild),
        findings=(
            *findings.effect_findings(found, settings.minimum),
            *findings.tier_findings(found, data, settings.minimum),
            *findings.reversal_findings(slopes, data),
        ),
        measures=tuple(measures),
        blocks=tuple(blocks),
    )
