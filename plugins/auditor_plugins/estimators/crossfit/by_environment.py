"""A pooled model, and what each environment adds to it.

One model given the environment as a column would miss a pure interaction.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from auditor.api import Floats
from auditor_plugins.estimators.crossfit.fold import Fold
from auditor_plugins.shared.learner import Inputs


class ByEnvironment:
    """Of `values` on the fold's training rows. `classes` is 0 if they are numbers."""

    def __init__(self, fold: Fold, values: NDArray[Any], classes: int) -> None:
        train, learner = fold.train, fold.learner
        self._environments = fold.environments
        self._pooled = learner.fit(train.x, values, classes)
        base = self._pooled.margin(train.x)
        self._added = {}
        for code in np.unique(train.environment):
            own = train.environment == code
            self._added[code] = learner.take(own).fit(
                train.x.take(own), values[own], classes, base[own]
            )

    def margins(self, x: Inputs) -> list[Floats]:
        """One for each environment. One with no training row gets the pooled model's."""
        base = self._pooled.margin(x)
        return [
            self._added[code].margin(x, base) if code in self._added else base
            for code in range(self._environments)
        ]
