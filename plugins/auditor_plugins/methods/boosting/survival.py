"""XGBoost for a time to an event: trees for each cause's hazard, and the risk that they give."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from auditor.api import FEWEST_SUBJECTS, Arrays, Dataset, Floats, Model, ModelState, Rows
from auditor.api.stats import apply_link
from auditor.api.stats.hazards import Baseline, causes_in
from auditor_plugins.methods.boosting.model import BoostedModel

_LARGEST_CORRECTION = 1.0


@dataclass(frozen=True)
class BoostedHazards(Model):
    causes: tuple[BoostedModel, ...]
    """Each predicts a log hazard ratio: of the event, and then of any competing event."""
    baseline: Baseline

    @classmethod
    def fit(
        cls, train: Dataset, parameters: dict[str, Any], rounds: int, retrain: bool, features: bool
    ) -> Self:
        assert train.follow_up is not None
        times = train.follow_up.to_horizon()
        causes = tuple(
            BoostedModel.fit(train, parameters, rounds, retrain, features, c)
            for c in causes_in(times)
        )
        margins = np.hstack([each.margin(each.inputs(train)) for each in causes])
        fewest = FEWEST_SUBJECTS * train.rows_per_subject
        baseline = Baseline.fit(times, margins, train.weight, fewest)
        return cls(causes, _matching_incidence(baseline, margins, train))

    def takes_batches(self) -> bool:
        return True

    def predict(self, rows: Rows) -> Arrays:
        """`features` are the risk's log-odds, the event's attributions and any competing margin."""
        event, *others = outputs = [each.predict(rows) for each in self.causes]
        risk = self.baseline.risk(np.column_stack([each["prediction"] for each in outputs]))
        if "features" not in event:
            return {"prediction": risk}
        columns = [apply_link(risk, "logit"), event["features"][:, 1:]]
        columns += [each["prediction"] for each in others]
        return {"prediction": risk, "features": np.column_stack(columns).astype(np.float32)}

    def state(self) -> ModelState:
        parts = {f"cause {at}": each.state() for at, each in enumerate(self.causes)}
        parts["baseline"] = ModelState({}, {"hazards": self.baseline.hazards})
        return ModelState.joined({"causes": len(self.causes)}, parts)

    @classmethod
    def restore(cls, state: ModelState) -> Self:
        parts = (state.part(f"cause {at}") for at in range(state.description["causes"]))
        baseline = Baseline(state.part("baseline").tensors["hazards"])
        return cls(tuple(map(BoostedModel.restore, parts)), baseline)


def _matching_incidence(baseline: Baseline, margins: Floats, train: Dataset) -> Baseline:
    """With the event's hazard scaled so that the training rows' mean risk is their incidence.

    Trees give the rows that happened to last too low a hazard, which inflates Breslow's baseline.
    """
    from scipy.optimize import minimize_scalar

    if not train.y.any():
        return baseline
    known = train.known()
    incidence = np.average(known.y, weights=known.weight)

    def scaled(log_factor: float) -> Baseline:
        return Baseline(baseline.hazards * np.exp([log_factor, 0])[: margins.shape[1]])

    def gap(log_factor: float) -> float:
        mean = np.average(scaled(log_factor).risk(margins), weights=train.weight)
        return float(mean - incidence) ** 2

    return scaled(minimize_scalar(gap, bounds=(-_LARGEST_CORRECTION, _LARGEST_CORRECTION)).x)
