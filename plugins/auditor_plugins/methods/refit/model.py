"""The fitted refit: g(E[y|x,z]) = intercept + f_X(x) + f_Z(z)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import Arrays, Context, Dataset, Floats, Model, ModelState, Rows
from auditor.api.confounder_terms import ConfounderTerms
from auditor_plugins.methods.refit.effects import Effects
from auditor_plugins.methods.refit.ensemble import CrossFit, Ensemble, average
from auditor_plugins.methods.refit.evidence import Evidence
from auditor_plugins.methods.refit.layer import LINKS, Readout, inverse_link, link_slope
from auditor_plugins.methods.refit.links import Link
from auditor_plugins.methods.refit.population import Population

_INTERCEPT_STEPS = 30


@dataclass(frozen=True)
class RefitModel(Model):
    """f_X and f_Z have a mean of 0 over the training rows, and are on the link scale."""

    ensemble: Ensemble
    link: Link
    intercept: float
    input_effect: Readout
    confounder_effect: Effects
    mediated_effect: Effects
    population: Population
    follows_rows: bool = False
    """Whether the rows being predicted stand in for `population`."""
    evidence: Evidence | None = None

    @classmethod
    def fit(cls, crossfit: CrossFit, train: Dataset, terms: ConfounderTerms) -> Self:
        """Only rows with every confounder known enter the layer: any other would teach f_X the
        effect of its unknown confounder."""
        link, basis, complete = (
            LINKS[train.task.name],
            terms.basis(train.z),
            terms.complete(train.z),
        )
        layers = [
            layer.fit(basis[rows], train.y[rows].astype(float), link)
            for rows, layer in crossfit.layers(complete)
        ]
        whole = average([layer.readout for layer in layers])
        gamma = np.mean([layer.gamma for layer in layers], axis=0)
        input_effect = crossfit.centred(whole)
        effect = input_effect(crossfit.features)[:, 0]
        confounder_effect = Effects(terms, basis[complete].mean(axis=0), gamma)
        model = cls(
            crossfit.ensemble,
            link,
            float((whole.offset - input_effect.offset)[0] + confounder_effect.centre @ gamma),
            input_effect,
            confounder_effect,
            Effects.explaining(effect, terms, train),
            Population.of(confounder_effect(train.z)[complete]),
        )
        # Averaging members and leaving rows out both move the mean prediction off the mean target.
        for _ in range(_INTERCEPT_STEPS):
            fitted = model._outputs(effect, train.z)["prediction"]
            step = np.mean(train.y - fitted) / (link_slope(fitted, link).mean() + 1e-12)
            if abs(step) < 1e-8:
                break
            step = step if link == "identity" else np.clip(step, -1, 1)
            model = replace(model, intercept=model.intercept + float(step))
        if train.z.columns.empty:
            return model
        return replace(model, evidence=Evidence.fit(crossfit, train, terms, layers, fitted))

    def over(self, z: pd.DataFrame) -> Self:
        """Marginalising over these rows, unless none of them has a known confounder."""
        effects = self.confounder_effect.in_population(z)
        return self if effects is None else replace(self, population=Population.of(effects))

    def predict(self, rows: Rows) -> Arrays:
        features = self.ensemble.transform(rows)
        model = self.over(rows.z) if self.follows_rows else self
        outputs = model._outputs(self.input_effect(features)[:, 0], rows.z)
        if self.evidence:
            outputs |= self.evidence.outputs(features, outputs["prediction"])
        return outputs

    def _outputs(self, effect: Floats, z: pd.DataFrame) -> Arrays:
        complete = self.confounder_effect.terms.complete(z)
        own = np.where(complete, self.confounder_effect(z), 0)
        marginalised = self.population.marginalise(self.intercept + effect, self.link)
        conditional = inverse_link(self.intercept + effect + own, self.link)
        return {
            "prediction": np.where(complete, conditional, marginalised),
            "input_effect": effect,
            "confounder_effect": own,
            "residual_effect": effect - self.mediated_effect(z),
            "marginalised": marginalised,
        }

    def describe(self) -> Arrays:
        return self.evidence.details if self.evidence else {}

    def state(self) -> ModelState:
        state = self.ensemble.state(self.input_effect)
        description = {
            "link": self.link,
            "intercept": self.intercept,
            "terms": self.confounder_effect.terms.model_dump(mode="json"),
            # A saved model predicts each row alike, whichever others are in the file.
            "follows_rows": False,
        }
        tensors = {
            "centre": self.confounder_effect.centre,
            "confounder_effect": self.confounder_effect.coefficients,
            "mediated_effect": self.mediated_effect.coefficients,
            "population.effects": self.population.effects,
            "population.shares": self.population.shares,
        }
        return ModelState(state.description | description, state.tensors | tensors)

    @classmethod
    def restore(cls, state: ModelState, context: Context) -> Self:
        saved, tensors = state.description, state.tensors
        ensemble, input_effect = Ensemble.restore(state, context)
        terms = ConfounderTerms(**saved["terms"])
        return cls(
            ensemble,
            saved["link"],
            saved["intercept"],
            input_effect,
            Effects(terms, tensors["centre"], tensors["confounder_effect"]),
            Effects(terms, tensors["centre"], tensors["mediated_effect"]),
            Population(tensors["population.effects"], tensors["population.shares"]),
            saved["follows_rows"],
        )
