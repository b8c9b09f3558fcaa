"""What kind of target there is, and all that follows from it: losses, decisions and scores.

A prediction is (n,) means or probabilities of the positive class, or (n, classes) probabilities.
"""

from collections.abc import Collection
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np
from numpy.typing import NDArray

from auditor.api.arrays import Floats, Ints
from auditor.api.stats.estimate import Estimate
from auditor.api.stats.links import Link
from auditor.api.stats.scores import ScoredRows

TaskName = Literal["binary", "multiclass", "ordinal", "count", "continuous", "survival"]
Scale = Literal["mean", "score", "label"]
"""What a prediction is: an expected value or a probability; a score that only ranks; or a class, as
a probability of 0 or 1."""

THRESHOLD = 0.5
"""The probability above which a row is called positive, unless another is given."""
_SMALLEST_PROBABILITY = 1e-7


class Task(str):
    """The behaviour of one kind of target. It also equals its name: `task == "binary"`.

    This base class is that of a number. `y` is always as in `Dataset.y`.
    """

    classes: tuple[str, ...]
    """Empty unless the target is a class."""
    is_binary: ClassVar[bool] = False
    """Whether the target is yes or no: two classes, or an event by a horizon."""
    link: ClassVar[Link] = "identity"
    link_unit: ClassVar[str] = "units of the target"
    """Of an effect on the link scale, for a sentence."""
    proper_loss: ClassVar[str] = "mse"
    """The score that `loss` gives for each row. Only honest predictions make it least."""
    plain_score: ClassVar[str] = "mse"
    """The score that is simplest to explain, and a mean over rows."""
    headline: ClassVar[str] = "r2"
    """The score to quote first."""
    skill: ClassVar[str] = "r2"
    """The score that least depends on how the target is distributed."""
    ranking: ClassVar[str] = "rank_correlation"
    """The score that depends only on the order of the predictions."""
    error_name: ClassVar[str] = "mean squared error"
    """Of the mean of `errors`, for a sentence."""

    def __new__(cls, name: str, classes: tuple[str, ...] = ()) -> Self:
        task = str.__new__(_KINDS[cast(TaskName, name)], name)
        task.classes = classes
        return task  # type: ignore[return-value]

    @property
    def name(self) -> TaskName:
        return next(name for name in _KINDS if name == self)

    def shape(self, rows: int) -> tuple[int, ...]:
        """Of a prediction for this many rows."""
        return (rows,)

    def strata(self, y: NDArray[Any]) -> Ints | None:
        """The groups that folds and samples should balance, if any."""
        return None

    def constant(self, y: NDArray[Any], rows: int, weights: Floats | None = None) -> Floats:
        """The best prediction that ignores the inputs, learned from `y`, for `rows` rows."""
        return np.full(rows, np.average(y, weights=weights))

    def decide(self, prediction: Floats, threshold: float = THRESHOLD) -> NDArray[Any]:
        """What the model says of each row: a class's position, or the predicted number."""
        return prediction.astype(float)

    def residuals(self, y: NDArray[Any], prediction: Floats) -> Floats:
        """Each outcome, or indicator of a class, less its prediction, in the prediction's shape."""
        return np.asarray(y - prediction)

    def loss(self, y: NDArray[Any], prediction: Floats) -> Floats:
        """Each row's `proper_loss`: squared error, or log loss in nats."""
        return np.asarray((y - prediction.astype(float)) ** 2)

    def errors(self, y: NDArray[Any], prediction: Floats, threshold: float = THRESHOLD) -> Floats:
        """Each row's squared error, or 1 if its class is called wrongly."""
        return self.loss(y, prediction)

    def size_of(self, score: str, y: NDArray[Any], weights: Floats | None = None) -> float:
        """What a change in this score is measured against: the constant's loss, or else 1."""
        if score != self.proper_loss:
            return 1.0
        return float(np.average(self.loss(y, self.constant(y, len(y), weights)), weights=weights))

    def typical_deviation(self, y: NDArray[Any], weights: Floats | None = None) -> float:
        """The target's mean absolute deviation, which is small for a rare class."""
        return float(np.average(np.abs(y - np.average(y, weights=weights)), weights=weights))

    def scores(
        self,
        y: NDArray[Any],
        prediction: Floats,
        unit: Ints,
        weights: Floats | None = None,
        scale: Scale = "mean",
        only: Collection[str] | None = None,
        within: Ints | None = None,
        threshold: float | None = None,
    ) -> dict[str, Estimate]:
        """Every score that the scale allows, or `only` those of them that are named.

        Two models' scores on the same rows subtract, which gives their paired difference.
        With `within`, codes of groups, AUC, rank correlation and R² leave out the differences
        between the groups. Two classes have a sensitivity and a specificity if the predictions
        are classes, or if there is a `threshold` above which a row is called positive. Both
        accuracies are then at that threshold too.
        """
        rows = ScoredRows(unit, weights, within)
        names = [name for name in self.score_names(scale) if only is None or name in only]
        found = {name: self._score(name, y, prediction, rows) for name in names}
        if len(self.classes) == 2 and (scale == "label" or threshold is not None):
            called = self.decide(prediction, THRESHOLD if threshold is None else threshold)
            for name in found.keys() & {"accuracy", "balanced_accuracy"}:
                found[name] = self._score(name, y, called.astype(float), rows)
            for name, position in (("sensitivity", 1), ("specificity", 0)):
                if only is None or name in only:
                    found[name] = self.recall(y, called, position, rows)
        return found

    def recall(self, y: Ints, called: Ints, position: int, rows: ScoredRows) -> Estimate:
        """The share of the rows of the class at this position that are `called` by its name."""
        if not rows.has_weight(among := y == position):
            return Estimate.undefined(f'no row has the class "{self.classes[position]}"', len(y))
        return rows.recall((called == y).astype(float), among)

    def beats_guessing(self, scores: dict[str, Estimate]) -> bool:
        """Whether these scores are clearly better than any constant prediction's."""
        return scores["r2"].low > 0

    def score_names(self, scale: Scale) -> tuple[str, ...]:
        """The scores that a prediction on this scale allows."""
        return "mse", "r2", "rank_correlation"

    def _score(self, name: str, y: NDArray[Any], prediction: Floats, rows: ScoredRows) -> Estimate:
        if name == "rank_correlation":
            return rows.rank_correlation(prediction, y)
        errors = self.loss(y, prediction)
        return rows.r2(errors, y) if name == "r2" else rows.loss(errors)


class _Ordinal(Task):
    """Ordered grades, held as numbers. A prediction is the expected grade."""

    link_unit = "grades"


class _Count(Task):
    link, link_unit = "log", "log of the mean"


class _Multiclass(Task):
    link, link_unit = "logit", "log-odds"
    proper_loss, plain_score, headline, skill = "log_loss", "accuracy", "accuracy", "auc"
    ranking, error_name = "auc", "error rate"

    def shape(self, rows: int) -> tuple[int, ...]:
        return rows, len(self.classes)

    def strata(self, y: NDArray[Any]) -> Ints | None:
        return y

    def constant(self, y: NDArray[Any], rows: int, weights: Floats | None = None) -> Floats:
        totals = np.bincount(y, weights, len(self.classes))
        return np.tile(totals / totals.sum(), (rows, 1))

    def decide(self, prediction: Floats, threshold: float = THRESHOLD) -> NDArray[Any]:
        # What the probabilities lack of 1 belongs to a class that no row has.
        return np.asarray(np.column_stack([prediction, 1 - prediction.sum(axis=1)]).argmax(axis=1))

    def residuals(self, y: NDArray[Any], prediction: Floats) -> Floats:
        return np.asarray(np.eye(len(self.classes))[y] - prediction)

    def loss(self, y: NDArray[Any], prediction: Floats) -> Floats:
        return np.asarray(-np.log(self._own_chance(y, prediction).clip(_SMALLEST_PROBABILITY)))

    def errors(self, y: NDArray[Any], prediction: Floats, threshold: float = THRESHOLD) -> Floats:
        return np.asarray(self.decide(prediction, threshold) != y, dtype=float)

    def typical_deviation(self, y: NDArray[Any], weights: Floats | None = None) -> float:
        totals = np.bincount(y, weights)
        shares = np.sort(totals)[-6:] / totals.sum()
        return float((2 * shares * (1 - shares)).mean())

    def beats_guessing(self, scores: dict[str, Estimate]) -> bool:
        if "auc" in scores:
            return scores["auc"].low > 0.5
        return scores["balanced_accuracy"].low > 1 / len(self.classes)

    def score_names(self, scale: Scale) -> tuple[str, ...]:
        if scale == "mean":
            return "accuracy", "balanced_accuracy", "auc", "log_loss", "brier"
        return ("auc",) if scale == "score" else ("accuracy", "balanced_accuracy")

    def _score(self, name: str, y: NDArray[Any], prediction: Floats, rows: ScoredRows) -> Estimate:
        if name == "accuracy":
            return rows.accuracy(1 - self.errors(y, prediction))
        if name == "log_loss":
            return rows.loss(self.loss(y, prediction))
        if name == "brier":
            squares = self.residuals(y, prediction.astype(float)).reshape(len(y), -1) ** 2
            return rows.loss(squares.sum(axis=1))
        present = rows.classes_in(y)
        if len(present) == 1:
            reason = f'all {len(y):,} rows have the class "{self.classes[present[0]]}"'
            return Estimate.undefined(reason, len(y))
        truth = (present[:, None] == y).T
        if name == "balanced_accuracy":
            return rows.balanced_accuracy(1 - self.errors(y, prediction), truth)
        if prediction.ndim == 1:
            return rows.auc(prediction[:, None], truth[:, 1:])
        return rows.auc(prediction[:, present], truth)

    def _own_chance(self, y: Ints, prediction: Floats) -> Floats:
        """The probability that each row's own class was given."""
        return np.asarray(prediction[np.arange(len(y)), y], dtype=float)


class _Binary(_Multiclass):
    is_binary = True
    shape, constant, residuals = Task.shape, Task.constant, Task.residuals
    typical_deviation = Task.typical_deviation

    def decide(self, prediction: Floats, threshold: float = THRESHOLD) -> NDArray[Any]:
        return (prediction > threshold).astype(int)

    def _own_chance(self, y: Ints, prediction: Floats) -> Floats:
        return np.where(y == 1, prediction, 1 - prediction.astype(float))


class _Survival(_Binary):
    """Whether the event happened by the horizon. Weights stand in for those censored before it."""

    headline = "auc"


_KINDS: dict[TaskName, type[Task]] = {
    "binary": _Binary,
    "multiclass": _Multiclass,
    "ordinal": _Ordinal,
    "count": _Count,
    "continuous": Task,
    "survival": _Survival,
}
