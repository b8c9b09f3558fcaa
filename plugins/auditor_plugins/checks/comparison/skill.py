"""What a method has learned. Skill is ranking first, since a level or a slope can be put right."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from auditor.api import (
    DETERMINED,
    Dataset,
    Estimate,
    Floats,
    Predictions,
    SplitKind,
    count_distinct,
    share_between_environments,
)
from auditor.api.predicted_rows import judged_split
from auditor.api.scorecard import (
    Scorecard,
    constant_predictions,
    paired_gain,
    score_direction,
    score_predictions,
)
from auditor.api.stats import (
    FEWEST_UNITS,
    LOSSES,
    apply_link,
    effective_units,
    effective_units_by,
    standard_deviation,
    weights_at,
)
from auditor_plugins.checks.comparison.scoring import Scoring

# Trained on fewer independent rows, a sound method may well miss a signal of the least size that
# matters. Having learned nothing is then no fault of its own.
_ENOUGH_TO_LEARN = 750
_FEWEST_OF_A_CLASS = 10
# One-sided. Folds train on each other's rows, so with no signal the errors are too small.
_CHANCE_OF_FALSE_SKILL = 0.0025
# A penalty has crushed predictions that vary less: in log-odds, or in the target's deviations.
_FLAT_CLASSES, _FLAT_NUMBERS = 0.05, 0.025
_DIFFERENCE_WORTH_SAYING = 0.02


@dataclass(frozen=True)
class View:
    """A method's skill under one `Scoring`."""

    score: Estimate
    """AUC or R²."""
    ranking: Estimate
    """A correlation, so 0 for guessing: 2 AUC − 1, or Spearman's."""

    @classmethod
    def of(cls, predictions: Predictions, scoring: Scoring) -> Self:
        task = scoring.data.task
        score, ranking = (scoring.score(predictions, name) for name in (task.skill, task.ranking))
        return cls(score, 2 * ranking - 1 if task.classes else ranking)

    def is_below(self, other: "View") -> bool:
        """Clearly, and by enough to say."""
        lost = other.ranking - self.ranking
        return lost.low > 0 and (other.score - self.score).value > _DIFFERENCE_WORTH_SAYING


@dataclass(frozen=True)
class Skill:
    """How much better than the constant predictor a method is, on its `judged_split`."""

    predictions: Predictions
    split: SplitKind
    minimum: float
    """The least `gain` that matters."""
    overall: View
    within: View | None
    """Within environments, if that is lower."""
    balanced: View | None
    """Where the confounders are unrelated to the target, if there are such rows."""
    gain: Estimate
    """The share of the constant's loss that it removes, or else its score above chance."""
    has_loss: bool
    of_classes: dict[str, Estimate]
    """The scores of a model that only predicts classes."""
    is_flat: bool
    had_enough_rows: bool
    has_enough_events: bool
    worst: tuple[str, Estimate] | None
    """The environment in which it ranks worst, with `Task.ranking` there."""

    @classmethod
    def of(cls, card: Scorecard, data: Dataset, minimum: float, weights: Floats | None) -> Self:
        """`card` has `Task.ranking`, if the model allows it. `weights` balance the confounders."""
        predictions, task = card.predictions, data.task
        split = judged_split(data, predictions)
        plain, rows = Scoring.as_they_are(data, split, [predictions]), predictions.rows(split)
        overall, within = View.of(predictions, plain), None
        if np.ptp(data.environment[rows]):
            view = View.of(predictions, Scoring.within_environments(data, split))
            unseen = (
                math.isnan(view.ranking.value) and share_between_environments(data) > DETERMINED
            )
            within = view if unseen or view.is_below(overall) else None

        # The user's own model has no training rows here, so the constant learns from its test rows.
        splits = [
            replace(fit.split, train=fit.split.test) if predictions.supplied else fit.split
            for fit in predictions.fits
            if fit.split.kind == split
        ]
        has_loss, of_classes = task.proper_loss in task.score_names(predictions.scale), {}
        gain = overall.score.unpaired() - 0.5
        if has_loss:
            constant = constant_predictions(data, splits)
            gain = paired_gain(predictions, constant, data, split, task.proper_loss)
            gain = (gain / task.size_of(task.proper_loss, data.y, data.weight)).tested("either")
        elif predictions.scale == "label":
            of_classes = score_predictions(predictions, data, split)
            gain = of_classes["balanced_accuracy"].unpaired() - 1 / count_distinct(data.y[rows])

        trained_on = np.average(
            [
                effective_units(data.subjects[s.train], weights_at(data.weight, s.train))
                for s in splits
            ],
            weights=[len(each.test) for each in splits],
        )
        counts = None
        if data.classes:
            own = weights_at(data.weight, rows)
            counts = np.sort(effective_units_by(np.arange(len(rows)), data.y[rows], own, 2))
        return cls(
            predictions,
            split,
            minimum,
            overall,
            within,
            None if weights is None else View.of(predictions, plain.weighted(weights)),
            gain,
            has_loss,
            of_classes,
            not predictions.supplied and _is_flat(predictions, split, data),
            predictions.supplied or bool(trained_on >= _ENOUGH_TO_LEARN),
            counts is None or bool(counts[-2] >= _FEWEST_OF_A_CLASS),
            worst_environment(card, split, task.ranking, data),
        )

    @property
    def method(self) -> str:
        return self.predictions.request.method

    @property
    def least(self) -> float:
        """The least `View.ranking` that matters: a correlation r removes about r² of the loss.

        Predicted classes rank only coarsely, and get half.
        """
        return math.sqrt(self.minimum) / (2 if self.of_classes else 1)

    def ranks(self, view: View) -> bool:
        return not self.is_flat and _exceeds(view.ranking, self.least)

    @property
    def learned(self) -> bool:
        """Ranks miss a model that foresees only a few large values."""
        return self.ranks(self.overall) or (self.has_loss and _exceeds(self.gain, self.minimum))

    @property
    def is_slight(self) -> bool:
        """Whether it ranks less than twice as well as matters: an AUC under 0.6, by default."""
        return self.overall.ranking.value < 2 * self.least and self.gain.value < 4 * self.minimum

    @property
    def is_worse(self) -> bool:
        """Whether its predictions, as they stand, are clearly further off than the constant."""
        return self.gain.high < 0 and self.gain.value < -self.minimum

    def loses_all(self, view: View | None) -> bool:
        """Whether most of its skill is gone in this view, and the rest is not shown."""
        if view is None or self.ranks(view):
            return False
        return math.isnan(view.ranking.value) or (
            view.is_below(self.overall) and view.ranking.value < self.overall.ranking.value / 2
        )

    def p_of_no_skill(self) -> float:
        """Of the test that it has less than matters. Each of two scores may show that."""
        if not self.has_enough_events:
            return math.nan
        view = self.within if self.within and self.learned else self.overall
        by_rank = view.ranking.unless_few_units().tested("below", self.least).p_value
        if self.learned or not self.has_loss:
            return by_rank
        by_loss = self.gain.tested("below", self.minimum).p_value
        ranks_little = self.is_flat or view.ranking.value < self.least
        if not (ranks_little and self.gain.value < self.minimum):
            return 1.0
        # A small gain is all that a rare outcome allows, so the ranks must agree.
        if not (self.is_flat or self.is_worse or view.ranking.high < 2 * self.least):
            return by_rank
        return 2 * float(np.fmin(by_rank, by_loss))


def _exceeds(estimate: Estimate, least: float) -> bool:
    p_value = estimate.unless_few_units().tested("above").p_value
    return estimate.value > least and p_value < _CHANCE_OF_FALSE_SKILL


def _is_flat(predictions: Predictions, split: SplitKind, data: Dataset) -> bool:
    if predictions.scale != "mean":
        return False
    link, limit = data.task.link, _FLAT_CLASSES
    if not data.classes:
        link, limit = "identity", _FLAT_NUMBERS * float(standard_deviation(data.y, data.weight))
    parts = (replace(predictions, fits=(f,)) for f in predictions.fits if f.split.kind == split)
    return all(apply_link(each.scored(split), link).std(axis=0).max() < limit for each in parts)


def worst_environment(
    card: Scorecard, split: SplitKind, score: str, data: Dataset
) -> tuple[str, Estimate] | None:
    """Its name and the score there. None unless two have enough rows to judge."""
    places = {
        data.environments[code]: scores[score]
        for (kind, code), scores in card.by_environment.items()
        if kind == split and score in scores and scores[score].units >= FEWEST_UNITS
        if not math.isnan(scores[score].value)
    }
    if len(places) < 2:
        return None
    name = min(places, key=lambda name: score_direction(score) * places[name].value)
    if score in LOSSES:
        return name, places[name].allowing_for_choice(len(places), "below").clipped(least=0)
    return name, places[name].allowing_for_choice(len(places), "above").clipped(most=1)
