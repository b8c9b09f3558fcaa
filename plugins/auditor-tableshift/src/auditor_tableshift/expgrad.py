"""The method `expgrad`: fairlearn's reduction, with the environments as its groups."""

import warnings
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field

from auditor.api import (
    Arrays,
    Context,
    Dataset,
    Encoder,
    Floats,
    Ints,
    Method,
    Model,
    Needs,
    Rows,
    Settings,
)

_FEWEST_OF_A_CLASS = 50
_PENALTY = 10.0


class ExpGradSettings(Settings):
    constraint: Literal["equalised-odds", "error-rate", "flagged-share"] = Field(
        default="equalised-odds",
        description="What must be alike in the training environments: sensitivity and specificity, "
        "the share of wrong calls, or the share of rows called positive.",
    )
    slack: float = Field(
        default=0.05,
        gt=0,
        le=1,
        description="How far an environment's rate may be from the overall one.",
    )
    rounds: int = Field(default=10, ge=1, description="The most rounds of reweighting.")


@dataclass(frozen=True)
class Mixture(Model):
    """Classifiers, and the `shares` in which the reduction would draw them."""

    encoder: Encoder
    classifiers: list[Any]
    shares: Floats

    def predict(self, rows: Rows) -> Arrays:
        x = _inputs(self.encoder, rows)
        # A classifier that was shown one class has one column.
        each = np.column_stack([c.predict_proba(x) @ c.classes_ for c in self.classifiers])
        return {"prediction": (each @ self.shares).clip(0, 1)}


class ExpGrad(Method):
    """A mixture of logistic regressions whose rates of error are held alike in the training
    environments. It needs two or more environments to train on."""

    id = "expgrad"
    title = "ExpGrad"
    family = "Robust optimisation"
    needs = Needs(("binary",), environments=2, covariates=1)
    how = (
        "The exponentiated gradient reduction of the library fairlearn refits a logistic "
        "regression on reweighted rows, until a random choice among the fits meets the constraint. "
        "The prediction is their probabilities' mean under that choice. Environments with fewer "
        f"than {_FEWEST_OF_A_CLASS} rows of a class are pooled."
    )
    assumes = (
        "Rates that are alike in the training environments stay so in a new one. The constraint "
        "is met by the random choice at a threshold of 0.5, and only roughly by the mean, which "
        "is not calibrated."
    )
    references = ('Agarwal and others, "A Reductions Approach to Fair Classification".',)
    settings: ExpGradSettings

    def fit(self, train: Dataset, context: Context) -> Model:
        from fairlearn import reductions
        from sklearn.dummy import DummyClassifier
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        own, encoder, groups = self.settings, Encoder.fit(train.x), _groups(train)
        x = _inputs(encoder, train)
        learner = (
            LogisticRegression(C=1 / _PENALTY, tol=1e-3) if np.ptp(train.y) else DummyClassifier()
        )
        if not np.ptp(groups):
            context.note(
                'Where too few environments had enough rows of both classes, "expgrad" had nothing '
                "to compare, so it was trained as a plain logistic regression."
            )
            return Mixture(encoder, [learner.fit(x, train.y)], np.ones(1))
        constraint = {
            "equalised-odds": reductions.EqualizedOdds,
            "error-rate": reductions.ErrorRateParity,
            "flagged-share": reductions.DemographicParity,
        }[own.constraint](difference_bound=own.slack)
        reduction = reductions.ExponentiatedGradient(learner, constraint, max_iter=own.rounds)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", module="fairlearn")
            reduction.fit(x, train.y, sensitive_features=groups)
        shares = reduction.weights_[reduction.weights_ > 0]
        return Mixture(encoder, list(reduction.predictors_[shares.index]), shares.to_numpy())


def _inputs(encoder: Encoder, rows: Rows) -> Floats:
    """A column of zeros if there are none."""
    return encoder.transform(rows.x) if encoder.width else np.zeros((len(rows), 1))


def _groups(train: Dataset) -> Ints:
    """Each row's environment. Small ones, whose rates differ by chance, are pooled, and join the
    largest if they are still too few."""
    groups = train.environment
    for joined in (groups.max() + 1, np.bincount(groups).argmax()):
        counts = np.bincount(2 * groups + train.y, minlength=2 * groups.max() + 2).reshape(-1, 2)
        groups = np.where(counts.min(axis=1)[groups] < _FEWEST_OF_A_CLASS, joined, groups)
    return np.asarray(groups)
