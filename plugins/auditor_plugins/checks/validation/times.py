"""A survival model's scored rows with their times, also those censored before the horizon."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from auditor.api import Estimate, Floats, FollowUp, Ints, Mask, Predictions, SplitKind
from auditor.api.checks import Followed
from auditor.api.predicted_rows import PredictedRows
from auditor.api.stats import Incidence, concordance, gapless, relative_weights


@dataclass(frozen=True)
class Times:
    follow_up: FollowUp
    prediction: Floats
    unit: Ints
    subject: Ints
    weights: Floats
    """For sampling alone."""
    site: Ints

    @classmethod
    def of(cls, followed: Followed, model: Predictions, kind: SplitKind | None) -> Self | None:
        """None if the model scored none of the censored rows, as after a remedy."""
        data = followed.data
        scored = PredictedRows.of(data.without_inputs(), followed.predictions[model.request], kind)
        rows = scored.rows
        assert data.follow_up is not None and rows.follow_up is not None
        everywhere = np.concatenate(
            [f.split.test for f in followed.predictions[model.request].fits]
        )
        if data.follow_up.is_known[everywhere].all() and not data.follow_up.is_known.all():
            return None
        weights = relative_weights(rows.weight, len(rows))
        site = rows.environment.astype(int)
        return cls(rows.follow_up, scored.prediction, rows.unit, rows.subjects, weights, site)

    def __len__(self) -> int:
        return len(self.unit)

    def take(self, rows: Ints | Mask) -> Self:
        own = self.follow_up.take(rows), self.prediction[rows]
        codes = gapless(self.unit[rows]), gapless(self.subject[rows])
        return type(self)(*own, *codes, self.weights[rows], self.site[rows])

    def concordance(self, to_horizon: bool = True, within_sites: bool = True) -> Estimate:
        ends = self.follow_up.to_horizon() if to_horizon else self.follow_up
        within = self.site if within_sites else None
        found = concordance(
            ends.time, ends.status, self.prediction, self.unit, self.weights, within
        )
        return found.unpaired()

    def incidence(self) -> Incidence:
        """Up to the horizon. One curve of several sites' rows would lean towards the sites that
        follow people longest, so their known rows are weighted to stand for the censored ones."""
        rows, stands_for = self, self.follow_up.censoring_weight
        if np.ptp(self.site) and stands_for is not None and self.follow_up.is_known.any():
            rows = replace(self, weights=self.weights * stands_for).take(self.follow_up.is_known)
        return Incidence(rows.follow_up.time, rows.follow_up.status, rows.unit, rows.weights)
