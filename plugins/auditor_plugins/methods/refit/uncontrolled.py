"""The fitted baselines: the same layer with no confounder, and that layer orthogonalised."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from auditor.api import Arrays, Context, Dataset, Floats, Model, ModelState, Rows
from auditor_plugins.methods.refit.effects import Effects
from auditor_plugins.methods.refit.ensemble import CrossFit, Ensemble, average
from auditor_plugins.methods.refit.layer import LINKS, Readout, inverse_link
from auditor_plugins.methods.refit.links import Link


@dataclass(frozen=True)
class UncontrolledModel(Model):
    """g(E[y|x]) = `intercept` + f_X. Each of more than two classes is set against the rest."""

    ensemble: Ensemble
    link: Link
    intercept: Floats
    input_effect: Readout

    @classmethod
    def fit(cls, crossfit: CrossFit, train: Dataset) -> Self:
        link = LINKS[train.task.name]
        classes = range(len(train.classes))
        targets = [train.y == k for k in classes] if train.task == "multiclass" else [train.y]
        readouts = [
            average(
                [
                    layer.fit(np.empty((len(rows), 0)), y[rows].astype(float), link).readout
                    for rows, layer in crossfit.layers()
                ]
            )
            for y in targets
        ]
        whole = Readout(
            np.hstack([readout.weights for readout in readouts]),
            np.hstack([readout.offset for readout in readouts]),
        )
        effect = crossfit.centred(whole)
        return cls(crossfit.ensemble, link, whole.offset - effect.offset, effect)

    def predict(self, rows: Rows) -> Arrays:
        return self.outputs(self.input_effect(self.ensemble.transform(rows)))

    def outputs(self, effect: Floats) -> Arrays:
        """From f_X, (n, 1) or (n, classes)."""
        mean = inverse_link(self.intercept + effect, self.link)
        if effect.shape[1] == 1:
            return {"prediction": mean[:, 0], "input_effect": effect[:, 0]}
        mean = mean.clip(min=1e-300)
        return {"prediction": mean / mean.sum(axis=1, keepdims=True), "input_effect": effect}

    def state(self) -> ModelState:
        state = self.ensemble.state(self.input_effect)
        return ModelState(
            state.description | {"link": self.link}, state.tensors | {"intercept": self.intercept}
        )

    @classmethod
    def restore(cls, state: ModelState, context: Context) -> Self:
        ensemble, effect = Ensemble.restore(state, context)
        return cls(ensemble, state.description["link"], state.tensors["intercept"], effect)


@dataclass(frozen=True)
class PosthocModel(Model):
    """An uncontrolled model less `explained`, the projection of its f_X on the confounders."""

    uncontrolled: UncontrolledModel
    explained: Effects

    def predict(self, rows: Rows) -> Arrays:
        effect = self.uncontrolled.predict(rows)["input_effect"] - self.explained(rows.z)
        return self.uncontrolled.outputs(effect[:, None]) | {"residual_effect": effect}
