"""The ways in which the methods' rows are scored: as they are, within environments, or balanced."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from auditor.api import (
    Dataset,
    Estimate,
    Floats,
    Ints,
    Mask,
    Predictions,
    SplitKind,
    balancing_weights,
)
from auditor.api.scorecard import within_score


@dataclass(frozen=True)
class Scoring:
    """One kind of split, with a group and perhaps a weight for each row of `data`.

    Rows are compared only within their groups.
    """

    data: Dataset
    split: SplitKind
    groups: Ints
    weights: Floats | None = None
    _known: dict[tuple[str, str], Estimate] = field(default_factory=dict, init=False)

    @classmethod
    def as_they_are(cls, data: Dataset, split: SplitKind, models: Iterable[Predictions]) -> Self:
        """A model trained at one site knows that site's level without having learned anything. So
        a group is the rows of models with the same training environments."""
        groups, numbers = np.zeros(len(data), dtype=int), dict[tuple[int, ...], int]()
        for fit in (fit for each in models if not each.supplied for fit in each.fits):
            if fit.split.kind == split:
                groups[fit.split.test] = numbers.setdefault(fit.split.left_out, len(numbers))
        return cls(data, split, groups)

    @classmethod
    def within_environments(cls, data: Dataset, split: SplitKind) -> Self:
        return cls(data, split, data.environment)

    def weighted(self, weights: Floats) -> Self:
        return replace(self, weights=weights)

    def score(self, predictions: Predictions, name: str) -> Estimate:
        key = predictions.request.method, name
        if key not in self._known:
            self._known[key] = self._among(predictions, name, None)
        return self._known[key]

    def gain(self, first: Predictions, second: Predictions, name: str) -> Estimate:
        """How much higher `first` scores, on the rows that both scored."""
        rows = first.rows(self.split), second.rows(self.split)
        both = np.bincount(np.concatenate(rows), minlength=len(self.data)) == 2
        own, other = (
            self.score(each, name) if len(at) == both.sum() else self._among(each, name, both)
            for each, at in zip((first, second), rows, strict=True)
        )
        return (own - other).unpaired().unless_few_units()

    def _among(self, predictions: Predictions, name: str, rows: Mask | None) -> Estimate:
        if predictions.scale == "label" and name == "auc":
            # Of two predicted classes, that is the mean of sensitivity and specificity.
            predictions = replace(predictions, scale="mean")
        return within_score(
            predictions, self.data, self.split, name, rows, self.weights, self.groups
        )


@dataclass(frozen=True)
class Balanced:
    """Weights for the rows of `data`, under which its confounders are unrelated to the target."""

    weights: Floats | None
    obstacle: str | None = None
    """Why there are none, as a clause."""

    @classmethod
    def of(cls, data: Dataset, split: SplitKind, models: Iterable[Predictions]) -> Self:
        if data.z.columns.empty:
            return cls(None)
        rows = np.unique(np.concatenate([each.rows(split) for each in models]))
        found = balancing_weights(replace(data, x=data.x[[]], arrays=None).take(rows))
        if found.obstacle:
            return cls(None, found.obstacle)
        weights = np.ones(len(data))
        weights[rows] = found.weights
        return cls(weights)


def controls(predictions: Predictions, data: Dataset) -> bool:
    """Whether there are confounders, and it controls for them."""
    return predictions.controlled and not data.z.columns.empty
