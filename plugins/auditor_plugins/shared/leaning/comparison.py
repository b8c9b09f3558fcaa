"""A target and models' scores on one additive scale: a number, or one class against another."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from auditor.api import Dataset, Floats, Ints, Scale
from auditor.api.stats import Link, apply_link, normal_scores, standard_deviation

MOST_CLASSES = 6
FEWEST_OF_A_CLASS = 10
_MOST_SKEW = 3.0
_WIDEST_MARGIN = 8.0
_TAILS = (0.002, 0.998)
# At even odds, one log-odds is half of a standard deviation of the target. The factor is kept for
# a rare class, where a bias that doubles the odds would otherwise look like nothing.
LOG_ODDS = 0.5


@dataclass(frozen=True)
class Comparison:
    """The rows at `positions`, with a target `y` whose mean is additive under `link`."""

    positions: Ints
    y: Floats
    link: Link
    size: float
    """One unit of the link scale, in standard deviations of the target."""
    scores: dict[str, Floats]
    """By model."""
    on_link: dict[str, bool]
    """Whether a model's score is on the link scale, and not just in the right order."""

    @classmethod
    def all_of(
        cls, rows: Dataset, models: Mapping[str, tuple[Floats, Scale]]
    ) -> Iterator["Comparison"]:
        """One for a numeric target, and otherwise one for each of `pairs_of_classes`."""
        if not rows.classes:
            yield cls._of_numbers(rows, models)
            return
        for base, other in pairs_of_classes(rows):
            own = np.flatnonzero(np.isin(rows.y, (base, other)))
            scores = {name: _contrast(p[own], s, base, other) for name, (p, s) in models.items()}
            on_link = {name: scale == "mean" for name, (_, scale) in models.items()}
            yield cls(own, (rows.y[own] == other) * 1.0, "logit", LOG_ODDS, scores, on_link)

    @classmethod
    def _of_numbers(cls, rows: Dataset, models: Mapping[str, tuple[Floats, Scale]]) -> Self:
        every, y, link = np.arange(len(rows)), rows.y.astype(float), rows.task.link
        weights = rows.weight
        if link == "identity" and is_skewed(y, weights):
            ranked = {name: normal_scores(own, weights) for name, (own, _) in models.items()}
            y = normal_scores(y, weights)
            return cls(every, y, link, 1.0, ranked, dict.fromkeys(models, False))
        on_link = {name: scale == "mean" for name, (_, scale) in models.items()}
        mean = float(np.average(y, weights=weights))
        spread = float(standard_deviation(y, weights)) or 1.0
        if link == "log":
            scores = {n: _margin(p, link) if on_link[n] else p for n, (p, _) in models.items()}
            return cls(every, y, link, mean / spread, scores, on_link)
        scores = {name: tamed(prediction) / spread for name, (prediction, _) in models.items()}
        return cls(every, (y - mean) / spread, link, 1.0, scores, on_link)


def pairs_of_classes(rows: Dataset) -> list[tuple[int, int]]:
    """The commonest class, with each of the next few."""
    counts = np.bincount(rows.y, rows.weight, len(rows.classes))
    base, *others = np.argsort(-counts, kind="stable")[:MOST_CLASSES].tolist()
    return [(base, other) for other in others if counts[other] or other == others[0]]


def is_skewed(y: Floats, weights: Floats | None) -> bool:
    """Whether a few rows would decide a correlation, so that ranks must serve."""
    if not np.ptp(y):
        return False
    z = (y - np.average(y, weights=weights)) / standard_deviation(y, weights)
    return bool(abs(np.average(z**3, weights=weights)) > _MOST_SKEW)


def tamed(values: Floats) -> Floats:
    """With the few wildest values pulled in, unless those are all that varies."""
    low, high = np.quantile(values, _TAILS)
    return values.clip(low, high) if low < high else values


def _contrast(prediction: Floats, scale: Scale, base: int, other: int) -> Floats:
    if prediction.ndim == 1:
        score = _margin(prediction, "logit") if scale == "mean" else tamed(prediction)
        return score if other else -score
    if scale != "mean":
        return tamed(prediction[:, other] - prediction[:, base])
    pair = prediction[:, [other, base]] + 1e-12
    return _margin(pair[:, 0] / pair.sum(axis=1), "logit")


def _margin(mean: Floats, link: Link) -> Floats:
    """A model may predict exactly 0 or 1, which is infinitely far on the link scale."""
    margin, centre = apply_link(mean, link), apply_link(mean.mean(keepdims=True), link)
    return tamed(margin.clip(centre - _WIDEST_MARGIN, centre + _WIDEST_MARGIN))
