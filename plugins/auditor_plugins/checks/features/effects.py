"""Whose effect on the target changes between environments."""

from dataclasses import replace

import numpy as np
import pandas as pd

from auditor.api import Dataset, Estimate, FeatureEffect, FeatureEffects, Floats, Ints, Mask
from auditor.api.coded_columns import CodedColumn
from auditor.api.environments import environment_groups, without_nested
from auditor.api.stats import (
    FEWEST_UNITS,
    Link,
    centre_within,
    effective_units_by,
    gapless,
    judge_all,
    relative_weights,
    standard_deviation,
)
from auditor_plugins.checks.features.contrasts import Contrasts, choose_changes, contrast_all
from auditor_plugins.checks.features.findings import LOGISTIC_SD
from auditor_plugins.checks.features.pooled_fit import EffectsProblem, fit_pooled, group_chances

_MOST_ROWS = 20_000
_MOST_GROUPS = 12
_MOST_CLASSES = 6
_MOST_REFITS = 3


def find_effects(data: Dataset, minimum: float, alpha: float, seed: int) -> FeatureEffects:
    """With a chance of at most `alpha` that any steady effect is called a concern."""
    found = _find_effects(without_nested(data), minimum, alpha, seed)
    by_name = {effect.feature: effect for effect in found.effects}
    nested = Estimate.undefined("it is a finer name for the environment")
    effects = [
        by_name.get(name) or FeatureEffect(name, nested, outcome="not_applicable")
        for name in map(str, data.x.columns)
    ]
    return replace(found, effects=effects)


def _find_effects(data: Dataset, minimum: float, alpha: float, seed: int) -> FeatureEffects:
    if data.x.columns.empty:
        return FeatureEffects([])
    notes = []
    group, names, complete = environment_groups(data, _MOST_GROUPS)
    if not complete:
        notes.append(
            f"Changes of effect were sought in at most {_MOST_GROUPS} environments of "
            f"{FEWEST_UNITS} or more independent rows. The others were taken together."
        )
    sample = data.sample(_MOST_ROWS, seed, group[data.environment])
    if len(sample) < len(data):
        notes.append(
            f"Changes of effect were estimated on a random sample of {len(sample):,} of "
            f"{len(data):,} rows, which keeps small environments whole."
        )
    targets: dict[int | None, Dataset] = {None: sample}
    if sample.task == "multiclass":
        # Each class against the commonest. Label shift moves only that logit's intercept.
        base, *others = np.argsort(-np.bincount(sample.y, minlength=2), kind="stable").tolist()
        complete &= len(others) < _MOST_CLASSES
        pairs = {c: sample.take(np.isin(sample.y, (base, c))) for c in others[: _MOST_CLASSES - 1]}
        targets = {c: replace(pair, y=pair.y == c) for c, pair in pairs.items()}
    found = [
        [replace(effect, of_class=c) for effect in _compare(target, group, names, alpha, seed)]
        for c, target in targets.items()
    ]
    each_alpha = alpha / data.x.shape[1]
    effects = [_strongest(list(each), complete, each_alpha) for each in zip(*found, strict=True)]
    changes = {at: effect.change for at, effect in enumerate(effects)}
    for at, outcome in judge_all(changes, minimum, alpha).items():
        if outcome == "concern" or effects[at].complete:
            effects[at] = replace(effects[at], outcome=outcome)
    return FeatureEffects(effects, tuple(notes))


def _compare(
    data: Dataset, groups: Ints, names: list[str], alpha: float, seed: int
) -> list[FeatureEffect]:
    """For a numeric or a two-class target."""
    group = groups[data.environment]
    usable = _usable_groups(data, group)
    if len(usable) < 2:
        reason = (
            f"fewer than two environments have {FEWEST_UNITS} independent rows and a target "
            "that varies"
        )
        return [FeatureEffect(str(name), Estimate.undefined(reason)) for name in data.x.columns]
    complete = len(usable) == len(np.unique(groups))
    kept = np.isin(group, usable)
    data, group = data.take(kept), gapless(group[kept])
    columns = CodedColumn.each_of(data.x)
    # No change of effect depends on the groups' total weights, so each counts by its rows.
    weights = None if data.weight is None else relative_weights(data.weight, len(data), group)
    apart = np.array([_sets_apart(column, group, weights) for column in columns])
    revealing = frozenset(np.flatnonzero(apart.any(axis=1)).tolist())
    y, environment = data.y.astype(float), gapless(data.environment)
    problem = EffectsProblem(
        columns, y, environment, group, gapless(data.unit), revealing, seed, weights
    )
    chances = group_chances(problem)
    untestable = apart[:, 1:] if len(usable) == 2 else apart

    spread = float(standard_deviation(centre_within(y, environment, weights), weights))
    mean = float(np.average(y, weights=weights))
    # For each link: the target, and the number of its standard deviations in one unit of margin.
    scales: dict[Link, tuple[Floats, float]] = {"identity": ((y - mean) / spread, 1.0)}
    if data.task.link == "logit":
        scales = {"logit": (y, 1 / LOGISTIC_SD)}
    elif data.task.link == "log":
        scales["log"] = y / mean, mean / spread
    # Environments may add to a count or multiply it. The scale that needs fewer changes is kept.
    searches = [
        (*_search(replace(problem, y=target), link, chances, untestable, alpha), unit)
        for link, (target, unit) in scales.items()
    ]
    contrasts, _, unit = min(searches, key=lambda search: search[1])

    effects = []
    for at, column in enumerate(columns):
        p_values = contrasts.p_value[at]
        tested = np.flatnonzero(~np.isnan(p_values))
        if not len(tested):
            reason = "it hardly varies, or its values do not overlap between environments"
            effects.append(FeatureEffect(column.name, Estimate.undefined(reason)))
            continue
        # The largest of the differences that pass any correction, or else the most significant.
        sure = p_values * contrasts.p_value.size * _MOST_CLASSES < alpha
        best = tested[np.lexsort((p_values[tested], -(contrasts.low[at] * sure)[tested]))[0]]
        p_value = min(1.0, len(tested) * p_values[best])
        change = Estimate(
            unit * contrasts.size[at, best],
            # Noise has a length too, the more so in the likeliest of several groups.
            unit * contrasts.low[at, best] * (p_value < 0.05),
            unit * contrasts.high[at, tested].max(),
            p_value,
            len(data),
        )
        effects.append(
            FeatureEffect(
                column.name,
                change,
                environment=names[usable[best]] if len(usable) > 2 else None,
                copies=_near_copies(column, columns) if change.p_value < alpha else (),
                complete=complete and len(tested) == len(p_values) and column.fully_described,
            )
        )
    return effects


def _search(
    problem: EffectsProblem, link: Link, chances: Floats, untestable: Mask, alpha: float
) -> tuple[Contrasts, tuple[int, float]]:
    """Refit with the changes found until no more appear. Also how much change was needed.

    Without the refit, one large change in a logit would seem to weaken every other effect.
    """
    changed: list[int] = []
    for refits in range(_MOST_REFITS + 1):
        fit = fit_pooled(problem, link, chances, changed)
        contrasts = contrast_all(problem, fit, changed)
        contrasts.p_value[untestable] = np.nan
        p_values = np.nan_to_num(contrasts.p_value, nan=1).min(axis=1)
        order = np.lexsort((-np.nan_to_num(contrasts.low).max(axis=1), p_values))
        candidates = [int(at) for at in order if p_values[at] < alpha / contrasts.p_value.size]
        if refits == _MOST_REFITS or set(candidates) <= set(changed):
            break
        chosen = choose_changes(problem, fit, list(dict.fromkeys(changed + candidates)))
        if set(chosen) == set(changed):
            break
        changed = chosen
    return contrasts, (len(candidates), float(np.nansum(contrasts.size[candidates])))


def _usable_groups(data: Dataset, group: Ints) -> Ints:
    """Those with enough units, and a target that varies within one of their environments."""
    varies = pd.Series(data.y).groupby(data.environment).transform("nunique").to_numpy() > 1
    return np.intersect1d(
        group[varies],
        np.flatnonzero(effective_units_by(data.unit, group, data.weight) >= FEWEST_UNITS),
    )


def _near_copies(column: CodedColumn, columns: list[CodedColumn]) -> tuple[str, ...]:
    """The other columns of whose variance this one explains over 90%."""

    def explained(other: CodedColumn) -> float:
        fitted = other.linear @ column.basis.T / column.basis.shape[1]
        return float((fitted**2).sum() / other.linear.var(axis=1).sum())

    others = (other for other in columns if other is not column and len(other.basis))
    return tuple(other.name for other in others if explained(other) > 0.9)


def _sets_apart(column: CodedColumn, group: Ints, weights: Floats | None) -> Mask:
    """For each group, whether the column alone explains over 90% of the variance of membership."""
    groups = int(group.max()) + 1
    cell, size = column.codes * groups + group, (column.codes.max() + 1) * groups
    shared = np.bincount(column.codes) > 1
    counts = np.bincount(cell, weights, size).reshape(-1, groups)[shared]
    sizes = counts.sum(axis=1, keepdims=True)
    # A row is never paired with itself.
    own = np.bincount(column.codes, None if weights is None else weights**2)[shared, None] / sizes
    left = (counts * (sizes - counts) / (sizes - own).clip(1e-12)).sum(axis=0) / max(1, sizes.sum())
    share = np.bincount(group) / len(group)
    return np.asarray(left < 0.1 * share * (1 - share))


def _strongest(found: list[FeatureEffect], complete: bool, alpha: float) -> FeatureEffect:
    """One feature's effect, from those on each class: the largest sure one, or the likeliest."""
    tested = [effect for effect in found if not effect.change.undefined_because]
    if not tested:
        return found[0]
    best = min(tested, key=lambda effect: (-effect.change.low, effect.change.p_value))
    if best.change.p_value * len(found) >= alpha:
        best = min(tested, key=lambda effect: effect.change.p_value)
    change = replace(
        best.change,
        high=max(effect.change.high for effect in tested),
        p_value=min(1.0, len(tested) * best.change.p_value),
    )
    return replace(best, change=change, complete=complete and all(e.complete for e in found))
