"""Measures every drop of every model, and judges them all at one chance of a false alarm."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from auditor.api import Dataset, Estimate, Predictions, SplitKind, format_names, holm, judge
from auditor_plugins.shared.drops.sides import Contrast, Contrasts, Score, deciding_scores
from auditor_plugins.shared.drops.sizes import (
    Drop,
    mean_drop,
    measure_drop,
    with_doubled_error,
    with_limits,
)

_JOINT_SHARE = 1 / 3
"""Of the chance of a false alarm, for the tests of all environments at once if there are any."""
_FEWEST_FOR_SPREAD = 30
"""Units in an environment, for its score to be near enough normal for Cochran's test."""
_LEAST_FOR_ERROR = 0.002
"""A smaller drop in R² is a trifle, however many times the error has grown."""


@dataclass(frozen=True)
class DropRule:
    """The analysis of the check `performance`, by which another check finds the same drops."""

    alpha: float
    minimum: float = 0.02
    recall_minimum: float = 0.05

    def minimum_for(self, drop: Drop) -> float:
        if drop.error:
            return 1 - drop.home.value
        return self.minimum if drop.score.position is None else self.recall_minimum


@dataclass(frozen=True)
class Spread:
    """How far the ranking score truly differs between environments."""

    deviation: Estimate
    """A standard deviation, with the p-value of Cochran's test."""
    worst: Drop
    worst_shrunk: float
    """That environment's drop, less the part that is likely to be luck."""
    is_concern: bool = False


@dataclass(frozen=True)
class ModelDrops:
    predictions: Predictions
    rule: DropRule
    kind: SplitKind
    """Of the split that scored the rows away."""
    each: tuple[Drop, ...]
    """In each environment alone, for each deciding score."""
    means: tuple[Drop, ...]
    """Over all new environments, if there are several."""
    spread: Spread | None
    plain: tuple[Drop, ...]
    """In accuracy or squared error, which move with the base rate and so are never judged."""

    @property
    def method(self) -> str:
        return self.predictions.request.method

    @property
    def worst(self) -> Drop | None:
        """The drop that makes it a concern, in one environment if any shows it alone."""

        def weight(drop: Drop) -> tuple[bool, float]:
            # An R² that a few extreme rows decide is the last score to quote.
            return not drop.capped, drop.counted.low / self.rule.minimum_for(drop)

        for drops in (self.each, self.means):
            if concerns := [drop for drop in drops if drop.outcome == "concern"]:
                return max(concerns, key=weight)
        return self.spread.worst if self.spread and self.spread.is_concern else None


def place_name(environments: tuple[int, ...], data: Dataset) -> str:
    """For a sentence, after "in"."""
    if len(environments) > 3:
        return f"the {len(environments)} left-out environments"
    return format_names(data.environments[code] for code in environments)


def find_drops(results: Sequence[Predictions], data: Dataset, rule: DropRule) -> list[ModelDrops]:
    """Holm's correction runs over every model, environment and score that could be tested."""
    models = [_measure(predictions, data, rule) for predictions in results]
    joint = [drop.counted.p_value for model in models for drop in model.means]
    joint += [model.spread.deviation.p_value for model in models if model.spread]
    alone = [drop.counted.p_value for model in models for drop in model.each if drop.is_tested]
    share = _JOINT_SHARE if joint else 0.0
    real_alone = iter(holm(alone, rule.alpha * (1 - share)))
    real_jointly = iter(holm(joint, rule.alpha * share))

    def judged(drop: Drop, real: bool) -> Drop:
        return replace(drop, outcome=judge(drop.counted, real, rule.minimum_for(drop)))

    def is_kept(drop: Drop) -> bool:
        """A Clear does not cover each class's AUC, so one is kept only if it shows signs."""
        shows = drop.size.low > 0 and drop.size.value > rule.minimum_for(drop)
        return shows or not drop.score.is_class_auc

    for at, model in enumerate(models):
        each = [judged(drop, drop.is_tested and next(real_alone)) for drop in model.each]
        means = tuple(judged(drop, next(real_jointly)) for drop in model.means)
        models[at] = replace(model, each=tuple(filter(is_kept, each)), means=means)
    for at, model in enumerate(models):
        if model.spread and next(real_jointly) and model.spread.worst_shrunk > rule.minimum:
            models[at] = replace(model, spread=replace(model.spread, is_concern=True))
    return models


def worst_drops(models: Sequence[ModelDrops]) -> dict[str, Drop | None]:
    """By method. They are the workings of the check `performance`."""
    return {model.method: model.worst for model in models}


def _measure(predictions: Predictions, data: Dataset, rule: DropRule) -> ModelDrops:
    task, scale = data.task, predictions.scale
    scores, contrasts = deciding_scores(data, predictions), Contrasts(predictions, data)
    # At a threshold of probabilities a drop has limits, which belong to one environment.
    averaged = [score for score in scores if scale != "mean" or score.position is None]
    has_plain = task.plain_score in task.score_names(scale)
    plain_scores = [Score(task.plain_score)] if has_plain else []
    groups: list[list[Drop]] = []
    together: list[Drop] = []
    plain: list[Drop] = []
    for whole, alone in contrasts.by_group():
        groups.append([])
        for contrast in alone:
            groups[-1] += _drops_in(contrast, scores, rule)
            plain += [measure_drop(contrast, score) for score in plain_scores]
        if whole and len(whole.environments) == 1:
            together += groups[-1]
        elif whole:
            together += [measure_drop(whole, score) for score in averaged]
            plain += [measure_drop(whole, score) for score in plain_scores if data.held_out]
    tested = ([d for d in together if d.score == score and d.is_tested] for score in averaged)
    means = [mean_drop(drops) for drops in tested if drops]
    # Environments of different times were then scored by models that had learned more or less.
    in_windows = len(predictions.by_window()) > 1
    # An exact model of counts ranks better wherever their mean is higher.
    should_be_alike = not (data.held_out or in_windows or task == "count")
    return ModelDrops(
        predictions,
        rule,
        contrasts.kind,
        each=tuple(sorted((d for group in groups for d in group), key=lambda d: d.environments)),
        means=tuple(drop for drop in means if len(drop.environments) > 1),
        spread=_spread(groups, Score(task.ranking)) if should_be_alike else None,
        plain=tuple(plain),
    )


def _drops_in(contrast: Contrast, scores: list[Score], rule: DropRule) -> list[Drop]:
    drops = [measure_drop(contrast, score) for score in scores]
    # Predictions with no skill all lie about the assumed threshold, so luck alone makes its calls.
    if drops[0].score.name == "auc" and not drops[0].home.low > 0.5:
        return drops[:1]
    first = drops[0]
    # Whoever raises the minimum has said that small drops do not matter.
    is_small = _LEAST_FOR_ERROR < first.size.value <= rule.minimum <= DropRule.minimum
    if first.score.name == "r2" and first.is_tested and is_small:
        drops[0] = with_doubled_error(first, contrast)
    could_be_clear = drops[0].size.high < rule.minimum

    def could_matter(drop: Drop) -> bool:
        """Limits take time, so they are found only where they could change the verdict."""
        has_limits = drop.score.is_recall and contrast.away.scale == "mean"
        if not (has_limits and drop.size.high >= rule.recall_minimum):
            return False
        return drop.size.p_value <= rule.alpha or could_be_clear or drop.size.low > 0

    return [with_limits(drop, contrast) if could_matter(drop) else drop for drop in drops]


def _spread(groups: list[list[Drop]], score: Score) -> Spread | None:
    """Cochran's test that environments scored by the same fit are alike.

    It finds many modest differences, none of which stands out alone.
    """
    from scipy import special

    def counts(drop: Drop) -> bool:
        return drop.score == score and drop.is_tested and drop.away.units >= _FEWEST_FOR_SPREAD

    usable = [own for group in groups if len(own := list(filter(counts, group))) > 1]
    drops = [drop for own in usable for drop in own]
    freedom = len(drops) - len(usable)
    if freedom < 3:
        return None
    group = np.repeat(np.arange(len(usable)), [len(own) for own in usable])
    values, errors = np.array([[drop.away.value, drop.away_error] for drop in drops]).T
    precision = 1 / errors.clip(1e-6) ** 2
    totals = np.bincount(group, precision)
    gaps = (np.bincount(group, precision * values) / totals)[group] - values
    cochran = float(precision @ gaps**2)
    # DerSimonian and Laird's estimate of the variance between environments.
    variance = (
        max(0.0, cochran - freedom) / (totals - np.bincount(group, precision**2) / totals).sum()
    )
    luck = gaps / (1 + variance * precision)
    shrunk = np.array([drop.size.value for drop in drops]) - luck
    p_value, rows = float(special.chdtrc(freedom, cochran)), sum(drop.size.n for drop in drops)
    deviation = Estimate(math.sqrt(variance), p_value=p_value, n=rows)
    return Spread(deviation, drops[int(shrunk.argmax())], float(shrunk.max()))
