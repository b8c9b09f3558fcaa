"""How a last layer's margins become a prediction, for each kind of target.

An effect is (n,), or (n, classes) for the softmax. A margin is an effect plus the intercepts.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from auditor.api import FEWEST_SUBJECTS, Dataset, Floats, count_units
from auditor.api.stats import inverse_link, link_slope, log_softmax, relative_weights, sum_by
from auditor_plugins.shared.last_layer.links import Link

_MOST_CUTS = 12


@dataclass(frozen=True)
class Family:
    """Ordered grades have cumulative logits: logit P(y > cut) = that cut's intercept + effect."""

    link: Link
    cuts: tuple[float, ...] = ()
    grades: tuple[float, ...] = ()
    """The mean grade below the first of the `cuts`, between each two, and above the last."""

    @classmethod
    def of(cls, train: Dataset) -> Self:
        if len(train.classes) > 2:
            return cls("softmax")
        if train.task != "ordinal" or not len(cuts := _cuts(train)):
            return cls(train.task.link)
        band = np.searchsorted(cuts, train.y)
        grades = sum_by(train.y, band, train.weight) / np.bincount(band, train.weight)
        return cls("cumulative", tuple(cuts.tolist()), tuple(grades.tolist()))

    @classmethod
    def restore(cls, description: dict[str, Any]) -> Self:
        return cls(description["link"], grades=tuple(description.get("grades", ())))

    @property
    def description(self) -> dict[str, Any]:
        """What a saved model needs in order to predict."""
        return {"link": self.link} | ({"grades": self.grades} if self.grades else {})

    @property
    def scale(self) -> str | None:
        """The unit of an effect, where it is not the task's."""
        return "log-odds of a higher grade" if self.link == "cumulative" else None

    def targets(self, train: Dataset) -> Floats:
        """The target itself, or its indicators of each class or of lying above each cut."""
        if self.link == "softmax":
            return np.asarray(np.eye(len(train.classes))[train.y])
        y = train.y.astype(float)
        return (y[:, None] > self.cuts).astype(float) if self.link == "cumulative" else y

    def means(self, intercept: Floats, effect: Floats) -> Floats:
        """The expected `targets`."""
        if self.link == "softmax":
            return np.exp(log_softmax(intercept + effect))
        if self.link == "cumulative":
            return inverse_link(intercept + effect[:, None], "logit")
        return inverse_link(intercept + effect, self.link)

    def prediction(self, means: Floats) -> Floats:
        """As `Model.predict` returns it."""
        if self.link == "cumulative":
            return np.asarray(self.grades[0] + means @ np.diff(self.grades))
        if means.ndim == 2:
            # A model of format 1 set each class against the rest, so its sums are not yet 1.
            means = means.clip(min=1e-300)
            return np.asarray(means / means.sum(axis=1, keepdims=True))
        # An average of probabilities may be a rounding error above 1.
        return means.clip(max=1) if self.link == "logit" else means

    def bounded(self, values: Floats) -> Floats:
        """Predictions of a number, kept within what is possible."""
        if self.link == "cumulative":
            return values.clip(self.grades[0], self.grades[-1])
        return values.clip(min=1e-6) if self.link == "log" else values

    def slope(self, means: Floats) -> Floats:
        """(n,) slope of the prediction in the effect. For classes, the sum of their own slopes."""
        slopes = self._slopes(means)
        if self.link == "cumulative":
            return np.asarray(slopes @ np.diff(self.grades))
        return np.asarray(slopes.reshape(len(means), -1).sum(axis=1))

    def intercept_step(self, targets: Floats, means: Floats, weights: Floats | None) -> Floats:
        """Newton's, towards intercepts at which `means` average what `targets` do."""
        shares = relative_weights(weights, len(means)) / len(means)
        gap = np.atleast_1d(shares @ (targets - means))
        if self.link == "identity":
            return gap
        if self.link == "softmax":
            curvature = np.diag(shares @ means) - means.T * shares @ means
            step = np.linalg.lstsq(curvature, gap, rcond=1e-8)[0]
        else:
            step = gap / (shares @ self._slopes(means) + 1e-12)
        return np.asarray(step / max(1.0, np.abs(step).max()))

    def _slopes(self, means: Floats) -> Floats:
        if self.link == "identity" or self.link == "log":
            return link_slope(means, self.link)
        return link_slope(means, "logit")


def _cuts(train: Dataset) -> NDArray[Any]:
    """The grades that end a band. A grade that few subjects have joins the next, as do some of
    very many grades: each cut costs as much as a binary target."""
    grades, codes = np.unique(train.y, return_inverse=True)
    subjects = count_units(train.subjects, codes)
    least = FEWEST_SUBJECTS
    if len(grades) > _MOST_CUTS + 1:
        least = max(least, subjects.sum() // (_MOST_CUTS + 1))
    cuts, held = [], 0
    for grade, count, above in zip(
        grades, subjects, subjects.sum() - subjects.cumsum(), strict=True
    ):
        held += count
        if held >= least and above >= FEWEST_SUBJECTS:
            cuts.append(grade)
            held = 0
    return np.array(cuts, dtype=float)
