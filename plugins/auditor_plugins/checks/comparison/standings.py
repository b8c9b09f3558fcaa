"""Each method's score on each kind of split, overall and in its worst environment."""

from dataclasses import dataclass, replace
from typing import Self, get_args

import numpy as np

from auditor.api import (
    CheckContext,
    Dataset,
    Estimate,
    Floats,
    Ints,
    Predictions,
    SplitKind,
    count_distinct,
)
from auditor.api.stats import FEWEST_UNITS
from auditor_plugins.checks.comparison.pairing import Yardstick, allowing_for_choice


@dataclass(frozen=True)
class Result:
    """On one kind of split."""

    score: Estimate
    merits: Floats
    worst: tuple[str, Estimate] | None
    """The environment and the score there. None unless two have enough rows to judge."""


@dataclass(frozen=True)
class Standing:
    method: str
    results: dict[SplitKind, Result]

    @classmethod
    def of(
        cls, predictions: Predictions, yardstick: Yardstick, data: Dataset, context: CheckContext
    ) -> Self:
        def result(split: SplitKind) -> Result:
            rows, prediction = predictions.rows(split), predictions.scored(split)

            def score(among: Ints) -> Estimate:
                scored = data.take(rows[among])
                scores = context.score(scored, prediction[among], scale=predictions.scale)
                return scores[yardstick.score]

            merits = yardstick.merits(predictions, split, data)
            environment = data.environment[rows]
            places = {code: np.flatnonzero(environment == code) for code in np.unique(environment)}
            means = {
                code: merits[rows[own]].mean()
                for code, own in places.items()
                if count_distinct(data.unit[rows[own]]) >= FEWEST_UNITS
            }
            worst = None
            if len(means) > 1:
                code = min(means, key=means.__getitem__)
                there = allowing_for_choice(score(places[code]), len(means), yardstick.sign > 0)
                # No accuracy is above 1, and no loss below 0.
                high = min(there.high, 1.0) if yardstick.sign > 0 else there.high
                worst = data.environments[code], replace(there, low=max(there.low, 0.0), high=high)
            return Result(score(np.arange(len(rows))), merits, worst)

        scored = [split for split in get_args(SplitKind) if len(predictions.rows(split))]
        return cls(predictions.request.method, {split: result(split) for split in scored})


def pareto_front(standings: list[Standing], yardstick: Yardstick) -> list[Standing]:
    """Those that no other matches in and out of distribution and beats in one, from left to right.

    Every standing has both results.
    """
    points = np.array([[s.results[k].score.value for k in ("id", "ood")] for s in standings])
    merit = yardstick.sign * points
    beaten = [((merit >= own).all(axis=1) & (merit > own).any(axis=1)).any() for own in merit]
    return [standings[at] for at in np.argsort(points[:, 0]) if not beaten[at]]
