"""One model's scored rows at home and in other environments, and the scores that are compared."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from auditor.api import (
    Dataset,
    Estimate,
    Floats,
    Ints,
    Mask,
    Predictions,
    Scale,
    SplitKind,
    Task,
    Threshold,
    format_number,
)
from auditor.api.scorecard import assumed_threshold
from auditor.api.stats import (
    RANK_SCORES,
    SCORE_NAMES,
    Link,
    ScoredRows,
    apply_link,
    calibration_intercept,
    effective_units,
    effective_units_by,
    rows_by_group,
    standard_deviation,
    weights_at,
)
from auditor.api.thresholds import given_cut, given_thresholds

FEWEST_OF_A_CLASS = 5
"""With fewer independent units of a class on either side, its scores are not compared."""
_LEAST_DISPERSION = 0.5
"""Squared error over the mean, for counts to be thinned. It is 1 for Poisson counts."""


@dataclass(frozen=True)
class Score:
    """One of `SCORE_NAMES`, or the recall or the AUC of one of several classes."""

    name: str
    position: int | None = None
    """Of the class, for its AUC, its recall, a sensitivity or a specificity."""
    of_class: str | None = None
    """The name of that class, where there are more than two."""
    threshold: Threshold | None = None
    """The user's, at which the class is called. Without one, `Side.thresholds` is."""
    equal_classes: bool = False
    """Whether it is an AUC of several classes, which are weighted to be equally common."""

    @property
    def words(self) -> str:
        if self.is_class_auc:
            return f'AUC for "{self.of_class}"'
        if self.equal_classes:
            return "class-balanced AUC"
        return f'recall of "{self.of_class}"' if self.of_class else SCORE_NAMES[self.name]

    @property
    def is_recall(self) -> bool:
        return self.position is not None and not self.is_class_auc

    @property
    def is_class_auc(self) -> bool:
        """Whether it is one class's AUC against the rest."""
        return self.name == "auc" and self.position is not None

    def measure(self, suffix: str = "") -> str:
        return f"{self.name}{suffix}" + (f"[{self.of_class}]" if self.of_class else "")

    def format(self, value: float) -> str:
        return f"{value:.0%}" if self.is_recall and np.isfinite(value) else format_number(value)


def deciding_scores(data: Dataset, predictions: Predictions) -> list[Score]:
    """Those in which a loss is a drop, the one to quote first at the front."""
    task, scale = data.task, predictions.scale
    if not task.classes:
        return [Score("r2"), Score("rank_correlation")]
    recalls = [Score("sensitivity", 1), Score("specificity", 0)]
    if scale != "label" and (given := given_thresholds(data, predictions)):
        return [Score("auc"), *(replace(each, threshold=at) for at in given for each in recalls)]
    areas = []
    if len(task.classes) > 2:
        recalls = [Score("recall", at, name) for at, name in enumerate(task.classes)]
        areas = [replace(each, name="auc") for each in recalls]
    auc = Score("auc", equal_classes=len(task.classes) > 2)
    return {"mean": [auc, *recalls, *areas], "score": [auc], "label": recalls}[scale]


def has_skewed_target(data: Dataset) -> bool:
    """Whether a few extreme rows decide its R², so that ranks say more."""
    return not data.classes and abs(standard_moment(data.y, 3, data.weight)) > 2


def standard_moment(values: Floats, order: int, weights: Floats | None) -> float:
    """Skewness for an order of 3, and kurtosis for 4. It is 0 if the values do not vary."""
    if not np.ptp(values) > 0:
        return 0.0
    scores = (values - np.average(values, weights=weights)) / standard_deviation(values, weights)
    return float(np.average(scores**order, weights=weights))


@dataclass(frozen=True)
class Side:
    """Scored rows. Each array but the last two has a value for each of them."""

    task: Task
    scale: Scale
    rows: Ints
    """Positions in the dataset."""
    y: NDArray[Any]
    prediction: Floats
    unit: Ints
    weights: Floats
    environment: Ints
    fit: Ints
    thresholds: Floats
    """(fits, classes): the probability above which each fit is taken to call each class."""
    windows: Ints
    """(fits,): each fit's `Split.window`."""
    cut: float | None = None
    """That of the user's first threshold, at which accuracy is scored."""
    sampling: Floats | None = None
    """The rows' own weights, if any, which stay as they are when `weights` are changed."""
    _scores: dict[Score, Estimate] = field(default_factory=dict, init=False, repr=False)
    _margins: dict[Score, Floats] = field(default_factory=dict, init=False, repr=False)
    _intercepts: dict[int, Estimate] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, predictions: Predictions, data: Dataset, kind: SplitKind) -> Self:
        splits = [fit.split for fit in predictions.fits if fit.split.kind == kind]
        rows, classes = predictions.rows(kind), range(len(data.classes))
        cuts = [[assumed_threshold(data, s, at, predictions) for at in classes] for s in splits]
        return cls(
            data.task,
            predictions.scale,
            rows,
            data.y[rows],
            predictions.scored(kind).astype(float),
            data.unit[rows],
            np.ones(len(rows)) if data.weight is None else data.weight[rows],
            data.environment[rows].astype(int),
            np.repeat(np.arange(len(splits)), [len(split.test) for split in splits]),
            np.array(cuts),
            np.array([split.window for split in splits]),
            given_cut(data, predictions),
            weights_at(data.weight, rows),
        )

    def take(self, kept: Ints | Mask) -> Self:
        names = "rows", "y", "prediction", "unit", "weights", "environment", "fit"
        parts = {name: getattr(self, name)[kept] for name in names}
        return replace(self, **parts, sampling=weights_at(self.sampling, kept))

    @cached_property
    def units(self) -> float:
        return effective_units(self.unit, self.sampling)

    @cached_property
    def class_units(self) -> Floats:
        return effective_units_by(self.unit, self.y, self.sampling, len(self.task.classes))

    @cached_property
    def scored_rows(self) -> ScoredRows:
        return ScoredRows(self.unit, self.weights)

    def log_odds(self, position: int) -> Floats:
        """That the model gives to this class."""
        if self.prediction.ndim > 1:
            return self._logits[:, position]
        return self._logits if position else -self._logits

    @cached_property
    def _logits(self) -> Floats:
        return apply_link(self.prediction, "logit")

    def intercept(self, position: int) -> Estimate:
        """What must be added to those log-odds for the class's mean probability to be its rate."""
        if position == 0 and self.prediction.ndim == 1:
            return -self.intercept(1)
        if position not in self._intercepts:
            scored = (self.y == position).astype(float), self.log_odds(position), self.unit
            self._intercepts[position] = calibration_intercept(*scored, weights=self.weights)
        return self._intercepts[position]

    def margin(self, score: Score) -> Floats:
        """For a recall: how far those log-odds, or a plain score, lie above the threshold's."""
        if score not in self._margins:
            self._margins[score] = self._margin(score)
        return self._margins[score]

    def _margin(self, score: Score) -> Floats:
        position = score.position
        assert position is not None
        if score.threshold:
            link: Link = "logit" if self.scale == "mean" else "identity"
            cut = apply_link(np.asarray(score.threshold.cut), link)
            return np.asarray((apply_link(self.prediction, link) - cut) * (1 if position else -1))
        margin = (
            self.log_odds(position) - apply_link(self.thresholds[:, position], "logit")[self.fit]
        )
        # A probability at the threshold itself is a negative, whatever the rounding.
        return np.asarray(margin + (1e-9 if position == 0 and self.prediction.ndim == 1 else -1e-9))

    def recall(self, position: int, called: Mask) -> Estimate:
        """The share of this class's rows that are `called` by its name."""
        return self.task.recall(self.y, np.where(called, position, -1), position, self.scored_rows)

    def score(self, score: Score) -> Estimate:
        """Within each environment, and for ranks within each fit too."""
        if score not in self._scores:
            self._scores[score] = self._score(score)
        return self._scores[score]

    def _score(self, score: Score) -> Estimate:
        at = score.position
        if at is not None and self.scale == "label":
            return self.recall(at, self.task.decide(self.prediction) == at)
        if at is not None and score.is_recall:
            return self.recall(at, self.margin(score) > 0)
        within = self.environment
        if score.name in RANK_SCORES:
            within = within * len(self.thresholds) + self.fit
        if at is not None:
            rows = ScoredRows(self.unit, self.weights, within)
            return rows.auc(self.prediction[:, [at]], (self.y == at)[:, None])
        scored = self.y, self.prediction, self.unit, self.weights, self.scale
        return self.task.scores(*scored, [score.name], within, self.cut)[score.name]

    def in_step_with(self, other: "Side") -> Self:
        """Weighted so that each window of time counts as it does on the `other` side.

        Early models have learned less, and an environment of early rows would seem to drop.
        """
        if not (self.windows.any() or other.windows.any()):
            return self
        own, its = self.windows[self.fit], other.windows[other.fit]
        wanted = np.bincount(its, other.weights, own.max() + 1)[own]
        weights = self.weights * wanted / np.bincount(own, self.weights)[own]
        return replace(self, weights=weights).take(np.flatnonzero(wanted > 0))

    def with_equal_classes(self, kept: Mask) -> Self:
        """Weighted so that the `kept` classes are equally common, and the others absent."""
        totals = np.bincount(self.y, self.weights, len(kept))
        return replace(self, weights=self.weights * kept[self.y] / totals[self.y])

    def with_counts_as_low_as(self, other: "Side") -> Self:
        """With events dropped at random, so that no environment's mean count is above `other`'s.

        Fewer events are noisier for their size, so even an exact model ranks them less well.
        Thinning leaves Poisson and negative binomial counts as they would be at the lower rate.
        It would bury far steadier counts in noise, so those, like other targets, stay as they are.
        """
        if self.task != "count":
            return self
        own, its = self._mean_there(self.y), other._mean_there(other.y)
        level = its[its > 0].min(initial=np.inf)
        is_noisy = self._mean_there((self.y - self.prediction) ** 2) > _LEAST_DISPERSION * own
        if not (thinned := is_noisy & (own > level)).any():
            return self
        kept = np.divide(level, own, where=thinned, out=np.ones(len(own)))
        y = np.random.default_rng(0).binomial(self.y.astype(np.int64), kept).astype(float)
        return replace(self, y=y, prediction=self.prediction * kept)

    def _mean_there(self, values: Floats) -> Floats:
        """For each row, the mean in its environment."""
        sums, mass = (np.bincount(self.environment, self.weights * each) for each in (values, 1))
        return np.asarray((sums / mass.clip(1e-300))[self.environment])


@dataclass(frozen=True)
class Contrast:
    """Some environments, and the rows that they are compared with."""

    environments: tuple[int, ...]
    home: Side
    away: Side

    @cached_property
    def common_classes(self) -> Mask:
        return np.minimum(self.home.class_units, self.away.class_units) >= FEWEST_OF_A_CLASS

    @cached_property
    def shares_units(self) -> bool:
        return bool(np.isin(self.away.unit, self.home.unit).any())

    @cached_property
    def thinned(self) -> Self | None:
        """With the counts at home as low as those away, if they are higher."""
        home = self.home.with_counts_as_low_as(self.away)
        return None if home is self.home else replace(self, home=home)

    def score(self, side: Side, score: Score) -> Estimate:
        """Of either side, or of a reweighted copy of one."""
        # One class's AUC against the rest depends on what the rest are, and so on the base rates.
        if score.name == "auc" and len(side.task.classes) > 2 and self.common_classes.sum() > 1:
            side = side.with_equal_classes(self.common_classes)
        return side.score(score)


class Contrasts:
    """Each environment that is new to one model, against the rows at home.

    Home is the unseen rows of the environments that were trained on without it. Where a user's
    model was trained is unknown unless something is held out, so home is then all the others.
    """

    def __init__(self, predictions: Predictions, data: Dataset) -> None:
        self.against_others = predictions.supplied and not data.held_out
        self.kind: SplitKind = "id" if self.against_others else "ood"
        """Of the split that scores the rows away."""
        self._predictions, self._data = predictions, data

    def by_group(self) -> Iterator[tuple[Contrast | None, Iterator[Contrast]]]:
        """For each set of environments that one fit left out: all together, and each alone."""
        data = self._data
        for left_out in dict.fromkeys(fit.split.left_out for fit in self._predictions.fits):
            fits = self._predictions.leaving_out(left_out)
            fits = fits if self.against_others else fits.in_shared_windows()
            if not (len(fits.rows("id")) and len(fits.rows(self.kind))):
                continue
            home = Side.of(fits, data, "id")
            away = home if self.against_others else Side.of(fits, data, "ood")
            together = None
            if not self.against_others:
                together = Contrast(left_out, home.in_step_with(away), away)
            yield together, self._each(home, away)

    def of(self, environments: tuple[int, ...]) -> list[Contrast]:
        """That of one environment, or for several those of the groups that hold them."""
        if len(environments) > 1:
            groups = (together for together, _ in self.by_group() if together)
            return [each for each in groups if set(each.environments) <= set(environments)]
        alone = (each for _, own in self.by_group() for each in own)
        return [next(each for each in alone if each.environments == environments)]

    def _each(self, home: Side, away: Side) -> Iterator[Contrast]:
        for code, inside in rows_by_group(away.environment).items():
            there = away.take(inside)
            if not self.against_others:
                yield Contrast((code,), home.in_step_with(there), there)
            elif len(inside) < len(away.y):
                yield Contrast((code,), home.take(np.flatnonzero(home.environment != code)), there)
