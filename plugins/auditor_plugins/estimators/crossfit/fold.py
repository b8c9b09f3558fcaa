"""One fold: its two sides, the models of E that need no target, and what a target adds to them.

Every "given" array is log p(e|…), of shape (rows, environments).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.api import Floats, Ints, Mask, Sample, assign_folds, count_distinct
from auditor.api.stats import log_chances, normalise
from auditor_plugins.shared.learner import Inputs, Learner


@dataclass(frozen=True)
class Side:
    x: Inputs
    y: NDArray[Any]
    environment: Ints


class Fold:
    """`sample` has environment codes, and class codes if any, with no gaps."""

    def __init__(self, sample: Sample, test: Mask, seed: int, threads: int) -> None:
        self.environments = int(sample.environment.max()) + 1
        self.classes = max(2, int(sample.y.max()) + 1) if sample.discrete else 0
        x = Inputs.encode(sample.x, ~test)
        self.train, self.test = (
            Side(x.take(rows), sample.y[rows], sample.environment[rows]) for rows in (~test, test)
        )
        unit, environment = sample.unit[~test], self.train.environment
        self.learner = Learner(
            validation=assign_folds(unit, 5, seed, environment) == 0,
            rows_per_unit=len(unit) / count_distinct(unit),
            seed=seed,
            threads=threads,
        )
        self.prior = normalise(np.log(np.bincount(environment, minlength=self.environments) + 0.5))
        learned = self.learner.fit(self.train.x, environment, self.environments)
        self.given_x = log_chances(learned.margin(self.test.x))
        self.given_x_on_train = log_chances(learned.margin(self.train.x))


@dataclass(frozen=True)
class TargetTerms:
    """For a fold's test rows, unless the name says otherwise."""

    given_y: Floats
    given_xy: Floats
    residuals: Floats
    """(rows, columns): functions of y whose mean given x is about the same for every x."""
    concept_direction: Floats
    """(rows, environments): what y says about each environment beyond x, with mean 0 given x."""
    strata: Ints
    """Rows with the same code have the same y, or are its nearest neighbours."""
    given_y_on_train: Floats
    given_xy_on_train: Floats


def bounded_log_ratio(logs: Floats, reference: Floats) -> Floats:
    """Bounded, so that no single row can carry a test."""
    return (logs - reference).clip(-3, 3)
