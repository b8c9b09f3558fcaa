"""The fitted refit, g(E[y|x,z]) = intercept + f_X(x) + f_Z(z), and its two fitted baselines."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import FEWEST_SUBJECTS, Arrays, Context, Dataset, Floats, Model, ModelState, Rows
from auditor.api.confounder_terms import ConfounderTerms
from auditor.api.control import AdditiveEffects, ControlRecord
from auditor.api.stats import Link, inverse_link, link_slope
from auditor_plugins.methods.refit.ensemble import CrossFit, Ensemble, average
from auditor_plugins.methods.refit.layer import Readout

_INTERCEPT_STEPS = 30
_POPULATION_BINS = 128


@dataclass(frozen=True)
class ConfounderEffect:
    """(b(z) − `centre`) @ `coefficients`, both (p,). An unknown value has the mean effect, 0."""

    terms: ConfounderTerms
    centre: Floats
    coefficients: Floats

    def __call__(self, z: pd.DataFrame) -> Floats:
        return np.asarray(np.nan_to_num(self.terms.basis(z) - self.centre) @ self.coefficients)

    @classmethod
    def explaining(cls, values: Floats, terms: ConfounderTerms, train: Dataset) -> Self:
        """The projection of `values` (n,) on the confounders to orthogonalise, or else on all."""
        complete = terms.complete(train.z)
        basis = terms.basis(train.z)[complete]
        centre = basis.mean(axis=0)
        names = train.roles.orthogonalise or train.z.columns
        chosen = np.array([t.column in names for t in terms.terms for _ in range(t.width)])
        coefficients = np.linalg.lstsq((basis - centre) * chosen, values[complete], rcond=1e-6)[0]
        return cls(terms, centre, coefficients)


@dataclass(frozen=True)
class Population:
    """The distribution of f_Z, as a histogram: each bin's mean effect and its share of the rows."""

    effects: Floats
    shares: Floats

    @classmethod
    def of(cls, effects: Floats) -> Self:
        # Averaged a few at a time, so that no bin gives away one subject's confounders.
        group = np.arange(len(effects)) * max(1, len(effects) // FEWEST_SUBJECTS) // len(effects)
        effects = (np.bincount(group, np.sort(effects)) / np.bincount(group))[group]
        edges = np.linspace(effects.min(), effects.max(), _POPULATION_BINS + 1)[1:-1]
        _, bins, counts = np.unique(
            np.searchsorted(edges, effects), return_inverse=True, return_counts=True
        )
        return cls(np.bincount(bins, effects) / counts, counts / len(effects))

    def marginalise(self, eta: Floats, link: Link) -> Floats:
        """meanⱼ g⁻¹(η + f_Z(zⱼ)) for each η (n,)."""
        total = np.zeros(len(eta))
        for effect, share in zip(self.effects, self.shares, strict=True):
            total += share * inverse_link(eta + effect, link)
        # The shares may sum to a rounding error above 1.
        return total.clip(max=1) if link == "logit" else total


@dataclass(frozen=True)
class UncontrolledModel(Model):
    """g(E[y|x]) = `intercept` + f_X. Each of more than two classes is set against the rest."""

    ensemble: Ensemble
    link: Link
    intercept: Floats
    input_effect: Readout

    @classmethod
    def fit(cls, crossfit: CrossFit, train: Dataset) -> Self:
        link, readouts = train.task.link, []
        # Each column is the target itself, or the indicator of one class.
        targets = train.task.residuals(train.y, np.zeros(train.task.shape(len(train))))
        for y in targets.reshape(len(train), -1).T:
            layers = [
                layer.fit(np.empty((len(rows), 0)), y[rows], link)
                for rows, layer in crossfit.layers()
            ]
            readouts.append(average([layer.readout for layer in layers]))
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
    explained: ConfounderEffect

    @classmethod
    def fit(cls, crossfit: CrossFit, train: Dataset, terms: ConfounderTerms) -> Self:
        model = UncontrolledModel.fit(crossfit, train)
        effect = model.input_effect(crossfit.features)[:, 0]
        return cls(model, ConfounderEffect.explaining(effect, terms, train))

    def predict(self, rows: Rows) -> Arrays:
        effect = self.uncontrolled.predict(rows)["input_effect"] - self.explained(rows.z)
        return self.uncontrolled.outputs(effect[:, None]) | {"residual_effect": effect}


@dataclass(frozen=True)
class Diagnostics:
    """What a `ControlRecord` needs beyond the refit itself. None of it is saved.

    `uncontrolled` has the very same features. The record's own fields describe the rest.
    """

    uncontrolled: UncontrolledModel
    revealed: Readout
    absorbed: Readout
    input_freedom: float
    term_freedom: Floats
    gradients: Floats | None


@dataclass(frozen=True)
class RefitModel(Model):
    """f_X and f_Z have a mean of 0 over the training rows, and are on the link scale."""

    ensemble: Ensemble
    link: Link
    intercept: float
    input_effect: Readout
    confounder_effect: ConfounderEffect
    mediated_effect: ConfounderEffect
    population: Population
    follows_rows: bool = False
    """Whether the rows being predicted stand in for `population`."""
    diagnostics: Diagnostics | None = None

    @classmethod
    def fit(cls, crossfit: CrossFit, train: Dataset, terms: ConfounderTerms) -> Self:
        """Only rows with every confounder known enter the layer: any other would teach f_X the
        effect of its unknown confounder."""
        link, basis, complete = train.task.link, terms.basis(train.z), terms.complete(train.z)
        members = list(crossfit.layers(complete))
        layers = [
            each.fit(basis[rows], train.y[rows].astype(float), link) for rows, each in members
        ]
        whole = average([layer.readout for layer in layers])
        gamma = np.mean([layer.gamma for layer in layers], axis=0)
        input_effect = crossfit.centred(whole)
        effect = input_effect(crossfit.features)[:, 0]
        confounder_effect = ConfounderEffect(terms, basis[complete].mean(axis=0), gamma)
        model = cls(
            crossfit.ensemble,
            link,
            float((whole.offset - input_effect.offset)[0] + confounder_effect.centre @ gamma),
            input_effect,
            confounder_effect,
            ConfounderEffect.explaining(effect, terms, train),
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
        uncontrolled, slope = UncontrolledModel.fit(crossfit, train), link_slope(fitted, link)
        revealed, freedom = zip(*(each.reveal(basis[rows]) for rows, each in members), strict=True)
        diagnostics = Diagnostics(
            uncontrolled,
            average(revealed),
            average([each.absorb(basis[rows], slope[rows]) for rows, each in members]),
            float(np.mean([layer.freedom for layer in layers])),
            np.mean(freedom, axis=0),
            crossfit.ensemble.gradients(train, uncontrolled.input_effect, whole),
        )
        return replace(model, diagnostics=diagnostics)

    def over(self, z: pd.DataFrame) -> Self:
        """Marginalising over these rows, unless none of them has a known confounder.

        Here an unknown value has the mean effect of the known ones.
        """
        effect = self.confounder_effect
        basis = pd.DataFrame(effect.terms.basis(z) - effect.centre)
        if basis.isna().to_numpy().all():
            return self
        effects = basis.fillna(basis.mean()).fillna(0).to_numpy() @ effect.coefficients
        return replace(self, population=Population.of(effects))

    def predict(self, rows: Rows) -> Arrays:
        features = self.ensemble.transform(rows)
        model = self.over(rows.z) if self.follows_rows else self
        outputs = model._outputs(self.input_effect(features)[:, 0], rows.z)
        if extra := self.diagnostics:
            # For `control_record`, which would otherwise have to read every scan again.
            plain = extra.uncontrolled.outputs(extra.uncontrolled.input_effect(features))
            outputs |= {
                "uncontrolled_prediction": plain["prediction"],
                "uncontrolled_effect": plain["input_effect"],
                "revealed_terms": extra.revealed(features),
                "absorbed_terms": extra.absorbed(features),
            }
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

    def control_record(self, rows: Rows, outputs: Arrays) -> ControlRecord:
        assert self.diagnostics is not None
        effects = AdditiveEffects(
            terms=self.confounder_effect.terms,
            input_effect=outputs["input_effect"],
            confounder_effect=outputs["confounder_effect"],
            revealed=outputs["revealed_terms"],
            absorbed=outputs["absorbed_terms"],
            input_freedom=self.diagnostics.input_freedom,
            term_freedom=self.diagnostics.term_freedom,
        )
        return ControlRecord(
            uncontrolled=outputs["uncontrolled_prediction"],
            baseline="uncontrolled",
            effects=effects,
            gradients=self.diagnostics.gradients,
        )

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
            ConfounderEffect(terms, tensors["centre"], tensors["confounder_effect"]),
            ConfounderEffect(terms, tensors["centre"], tensors["mediated_effect"]),
            Population(tensors["population.effects"], tensors["population.shares"]),
            saved["follows_rows"],
        )
