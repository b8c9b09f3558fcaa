"""One fold: its rows, the models of E that need no target, and what a target adds to them.

Every "given" array is log p(e|…), of shape (rows, environments).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.api import Floats, Ints, Mask, Sample
from auditor.api.stats import bounded_bits, log_probabilities, log_shares, weights_at
from auditor_plugins.shared.learner import Inputs, Learner

# In a smaller environment, too few rows would be left to show that its own trees help.
_FEWEST_ROWS_FOR_OWN_TREES = 300


@dataclass(frozen=True)
class FoldRows:
    x: Inputs
    y: NDArray[Any]
    environment: Ints
    weight: Floats | None


class Fold:
    """`sample` has environment codes, and class codes if any, with no gaps. `x` is its inputs."""

    def __init__(self, sample: Sample, x: Inputs, test: Mask, seed: int, threads: int) -> None:
        self.environments = int(sample.environment.max()) + 1
        self.classes = max(2, int(sample.y.max()) + 1) if sample.discrete else 0
        self.train, self.test = (
            FoldRows(
                x.take(rows),
                sample.y[rows],
                sample.environment[rows],
                weights_at(sample.weight, rows),
            )
            for rows in (~test, test)
        )
        environment, weight = self.train.environment, self.train.weight
        self.learner = Learner.of(sample.unit[~test], environment, seed, threads, weight)
        self.prior = log_shares(environment, self.environments, weight)
        learned = self.learner.fit(self.train.x, environment, self.environments)
        self.given_x = log_probabilities(learned.margin(self.test.x))
        self.given_x_on_train = log_probabilities(learned.fitted)

    def training_gains(self, given_y: Floats, given_xy: Floats) -> Floats:
        """`TargetFit.on_train`, from the answers at the training rows."""
        answers = given_y, self.given_x_on_train, given_xy
        gains = [gain(logs, self.prior, self.train.environment) for logs in answers]
        means = np.average(gains, axis=1, weights=self.train.weight)
        return np.tile(means, (len(self.test.y), 1))

    def by_environment(self, y: NDArray[Any], classes: int) -> tuple[list[Floats], list[Floats]]:
        """Each environment's margin for the training rows' `y`, at those rows and at the test rows.

        It is a pooled model, and what the environment's own training rows add to it, if it has any.
        One model given the environment as a column would miss a pure interaction.
        """
        x, environment = self.train.x, self.train.environment
        pooled = self.learner.fit(x, y, classes)
        base, test_base = pooled.fitted, pooled.margin(self.test.x)
        on_train, on_test = [base] * self.environments, [test_base] * self.environments
        learner = replace(self.learner, fewest_for_trees=_FEWEST_ROWS_FOR_OWN_TREES)
        for code in np.unique(environment):
            own = environment == code
            added = learner.take(own).fit(x.take(own), y[own], classes, base[own])
            on_train[code] = added.margin(x, base)
            on_test[code] = added.margin(self.test.x, test_base)
        return on_train, on_test


@dataclass(frozen=True)
class TargetFit:
    """What the models that use the target say of a fold's test rows."""

    given_y: Floats
    given_xy: Floats
    residuals: Floats
    """(rows, columns): functions of y whose mean given x is about the same for every x."""
    concept_direction: Floats
    """(rows, environments): what y says about each environment beyond x, with mean 0 given x."""
    strata: Ints
    """Rows with the same code have the same y, or are its nearest neighbours."""
    on_train: Floats
    """(rows, 3): the mean gains from y, from x and from both on that fold's training rows."""


def bounded_log_ratio(logs: Floats, reference: Floats) -> Floats:
    """Bounded, so that no single row can carry a test."""
    return (logs - reference).clip(-3, 3)


def gain(logs: Floats, prior: Floats, environment: Ints) -> Floats:
    """How much better `logs` predict each row's own environment than `prior` does, in bits."""
    return bounded_bits((logs - prior)[np.arange(len(logs)), environment])
