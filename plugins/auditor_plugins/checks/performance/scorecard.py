"""Each method's scores, overall and by environment, and the constant predictor to compare with."""

from dataclasses import dataclass
from typing import Self, get_args

import numpy as np

from auditor.api import (
    CheckContext,
    Dataset,
    Estimate,
    Fit,
    FitRequest,
    Measure,
    Predictions,
    Split,
    SplitKind,
)

CONSTANT = "constant"
SCORE_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "auc": "AUC",
    "log_loss": "log loss",
    "brier": "Brier score",
    "mse": "mean squared error",
    "r2": "R²",
}
Scores = dict[str, Estimate]


def heading(score: str) -> str:
    return SCORE_NAMES[score][0].upper() + SCORE_NAMES[score][1:]


@dataclass(frozen=True)
class Scorecard:
    method: str
    overall: dict[SplitKind, Scores]
    by_environment: dict[tuple[SplitKind, int], Scores]

    @classmethod
    def of(cls, predictions: Predictions, data: Dataset, context: CheckContext) -> Self:
        method = predictions.request.method
        overall, by_environment = {}, {}
        for kind in get_args(SplitKind):
            rows = predictions.rows(kind)
            if not len(rows):
                continue
            scored, prediction = data.take(rows), predictions.scored(kind)
            overall[kind] = context.score(scored, prediction, scale=predictions.scale)
            for code in np.unique(scored.environment) if data.roles.environment else ():
                own = scored.environment == code
                by_environment[kind, int(code)] = context.score(
                    scored.take(own), prediction[own], scale=predictions.scale
                )
        if method == CONSTANT:
            # It ranks nothing: any AUC but a half would come from differences between folds.
            for scores in (*overall.values(), *by_environment.values()):
                scores.pop("auc", None)
        return cls(method, overall, by_environment)

    @property
    def headline(self) -> str:
        """The score to quote, of those that this model's output allows."""
        scores = next(iter(self.overall.values()), {})
        return next((name for name in ("accuracy", "r2") if name in scores), "auc")

    def measures(self, data: Dataset) -> list[Measure]:
        cells = [(kind, None, scores) for kind, scores in self.overall.items()]
        own = [(k, data.environments[c], scores) for (k, c), scores in self.by_environment.items()]
        return [
            Measure.of(name, estimate, method=self.method, split=kind, environment=environment)
            for kind, environment, scores in (*cells, *own)
            for name, estimate in scores.items()
        ]


def constant_predictions(data: Dataset, splits: tuple[Split, ...]) -> Predictions:
    """The training rows' mean, or their class shares, for every test row."""
    fits = []
    for split in splits:
        y = data.y[split.train]
        if data.task == "multiclass":
            guess = np.tile(
                np.bincount(y, minlength=len(data.classes)) / len(y), (len(split.test), 1)
            )
        else:
            guess = np.full(len(split.test), y.mean())
        fits.append(Fit(split, {"prediction": guess}, {}))
    return Predictions(FitRequest(CONSTANT), tuple(fits))
