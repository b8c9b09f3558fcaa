"""A mixture of environment experts: E[y|x] = Σₑ p(e|x) E[y|x,e]."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from auditor.api import (
    Arrays,
    Context,
    Dataset,
    FeatureMap,
    Floats,
    Ints,
    Method,
    Model,
    Rows,
    count_distinct,
)
from auditor.api.stats import Ridge, fit_ridge, log_chances


def expert_groups(train: Dataset, most: int, fewest_units: int) -> Ints:
    """Each row's expert, from 0. Small environments share one, or else join the last."""
    pairs = np.unique(np.column_stack([train.environment, train.unit]), axis=0)
    units = np.bincount(pairs[:, 0])
    largest = np.argsort(-units, kind="stable")
    own = min(most, int((units >= fewest_units).sum()))
    shared = own < most and units[largest[own:]].sum() >= fewest_units
    last = max(0, own - 1 + int(shared))
    return np.asarray(np.argsort(largest).clip(max=last)[train.environment])


@dataclass(frozen=True)
class Mixture(Model):
    """The gate is a multinomial ridge regression on `inputs`. It never reads the environment."""

    experts: tuple[Model, ...]
    inputs: FeatureMap
    gate: Ridge

    @classmethod
    def fit(cls, train: Dataset, group: Ints, method: Method, context: Context) -> Self:
        count = int(group.max()) + 1
        experts = tuple(method.fit(train.take(group == k), context) for k in range(count))
        backbone = context.backbone("identity" if train.arrays is None else "voxels")
        inputs = backbone.fit(train, context)
        x = inputs.transform(train).astype(np.float32, copy=False)
        gate = fit_ridge(x, group, count, rows_per_unit=len(train) / count_distinct(train.unit))
        return cls(experts, inputs, gate)

    def predict(self, rows: Rows) -> Arrays:
        """`features` are the gate's weights and then every expert's prediction."""
        x = self.inputs.transform(rows).astype(np.float32, copy=False)
        weights = np.exp(log_chances(self.gate.margin(x).astype(float)))
        opinions = [expert.predict(rows) for expert in self.experts]

        def mixed(name: str) -> Floats:
            stacked = np.array([each[name] for each in opinions])
            mean = np.einsum("ne,en...->n...", weights, stacked)
            # Rounding could take a probability just past 1.
            return np.asarray(mean.clip(stacked.min(axis=0), stacked.max(axis=0)))

        features = np.column_stack([weights, *(each["prediction"] for each in opinions)])
        means = {
            name: mixed(name) for name in ("prediction", "marginalised") if name in opinions[0]
        }
        return means | {"features": features.astype(np.float32)}
