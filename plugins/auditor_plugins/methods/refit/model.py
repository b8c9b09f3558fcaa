"""The fitted refit, g(E[y|x,z]) = intercept + f_X(x) + f_Z(z), and its two fitted baselines."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import Arrays, Context, Dataset, Floats, Model, ModelState, Rows
from auditor.api.confounder_terms import ConfounderTerms
from auditor.api.control import AdditiveEffects, ControlRecord, Gradients
from auditor_plugins.methods.refit.balanced import balanced_readout
from auditor_plugins.methods.refit.confounders import (
    Basis,
    ConfounderEffect,
    Population,
    weights_of,
)
from auditor_plugins.methods.refit.ensemble import CrossFit, Ensemble, average
from auditor_plugins.methods.refit.family import Family
from auditor_plugins.shared.last_layer.layer import Layer, Readout

_INTERCEPT_STEPS = 30


def _effect(readout: Readout, features: Floats) -> Floats:
    """(n,), or (n, classes)."""
    values = readout(features)
    return values[:, 0] if values.shape[1] == 1 else values


@dataclass(frozen=True)
class UncontrolledModel(Model):
    """g(E[y|x]) = `intercept` + f_X."""

    ensemble: Ensemble
    family: Family
    intercept: Floats
    input_effect: Readout
    layers: tuple[Layer, ...] = ()
    """Of the members. They are not saved."""

    @classmethod
    def fit(cls, crossfit: CrossFit, train: Dataset) -> Self:
        family = Family.of(train)
        targets = family.targets(train)
        layers = tuple(
            each.fit(np.empty((len(rows), 0)), targets[rows], family.link)
            for rows, each in crossfit.layers()
        )
        return cls.of(crossfit, family, layers)

    @classmethod
    def of(cls, crossfit: CrossFit, family: Family, layers: tuple[Layer, ...]) -> Self:
        whole = average([layer.readout for layer in layers])
        effect = crossfit.centred(whole)
        return cls(crossfit.ensemble, family, whole.offset - effect.offset, effect, layers)

    def takes_batches(self) -> bool:
        return True

    def predict(self, rows: Rows) -> Arrays:
        return self.outputs(_effect(self.input_effect, self.ensemble.transform(rows)))

    def outputs(self, effect: Floats) -> Arrays:
        prediction = self.family.prediction(self.family.means(self.intercept, effect))
        return {"prediction": prediction, "input_effect": effect}

    def gradients(self, train: Rows) -> Gradients | None:
        score = self.ensemble.gradient(train, self.input_effect)
        return None if score is None else Gradients(score=score, scale=self.family.scale)

    def difference(self, crossfit: CrossFit, first: Floats, second: Floats) -> Readout:
        """Between its fits to two sets of expected targets, both with its own axes and penalty."""
        fits = [
            [each.fit_like(layer, y[rows], self.family.link) for y in (first, second)]
            for layer, (rows, each) in zip(self.layers, crossfit.layers(), strict=True)
        ]
        return average([Readout(a.weights - b.weights, a.offset - b.offset) for a, b in fits])

    def state(self) -> ModelState:
        state = self.ensemble.state(self.input_effect)
        return ModelState(
            state.description | self.family.description,
            state.tensors | {"intercept": self.intercept},
        )

    @classmethod
    def restore(cls, state: ModelState, context: Context) -> Self:
        ensemble, effect = Ensemble.restore(state, context)
        return cls(ensemble, Family.restore(state.description), state.tensors["intercept"], effect)


@dataclass(frozen=True)
class PosthocModel(Model):
    """An uncontrolled model less `explained`, the projection of its f_X on the confounders."""

    uncontrolled: UncontrolledModel
    explained: ConfounderEffect

    @classmethod
    def fit(cls, crossfit: CrossFit, train: Dataset, terms: ConfounderTerms) -> Self:
        model = UncontrolledModel.fit(crossfit, train)
        effect = _effect(model.input_effect, crossfit.features)
        return cls(model, ConfounderEffect.explaining(effect, Basis.of(terms, train), train))

    def predict(self, rows: Rows) -> Arrays:
        explained = self.explained(Basis.of(self.explained.terms, rows))
        effect = self.uncontrolled.predict(rows)["input_effect"] - explained
        return self.uncontrolled.outputs(effect) | {"residual_effect": effect}


@dataclass(frozen=True)
class Diagnostics:
    """What a `ControlRecord` and `Gradients` need beyond the refit itself. None of it is saved.

    The records' own fields describe it.
    """

    revealed: Readout
    absorbed: Readout
    input_freedom: float
    term_freedom: Floats
    removed: Readout | None


@dataclass(frozen=True)
class RefitModel(Model):
    """f_X and f_Z have a weighted mean of 0 over the training rows, and are on the link scale."""

    ensemble: Ensemble
    family: Family
    intercept: Floats
    """One for each class or cut, or else one."""
    input_effect: Readout
    confounder_effect: ConfounderEffect
    mediated_effect: ConfounderEffect
    population: Population
    follows_rows: bool = False
    """Whether the rows being predicted stand in for `population`."""
    uncontrolled: UncontrolledModel | None = None
    """With the very same features. It is not saved."""
    diagnostics: Diagnostics | None = None
    balanced: Readout | None = None
    """If there is one, it gives the marginalised prediction: see the module `balanced`."""

    @classmethod
    def fit(
        cls,
        crossfit: CrossFit,
        train: Dataset,
        terms: ConfounderTerms,
        balance: bool,
        diagnose: bool,
    ) -> Self:
        """Only rows with every confounder known enter the layer: any other would teach f_X the
        effect of its unknown confounder."""
        family, z = Family.of(train), Basis.of(terms, train)
        basis, members, targets = z.values, list(crossfit.layers(z.complete)), family.targets(train)
        layers = [each.fit(basis[rows], targets[rows], family.link) for rows, each in members]
        gamma = np.mean([layer.gamma for layer in layers], axis=0)
        whole = average([layer.readout for layer in layers])
        model = cls.of(crossfit, family, whole, z, gamma, train)
        if train.z.columns.empty:
            return replace(
                model, uncontrolled=UncontrolledModel.of(crossfit, family, tuple(layers))
            )
        if balance and basis.shape[1]:
            model = replace(model, balanced=balanced_readout(crossfit, layers, z, train))
        if not diagnose:
            return model
        effect = _effect(model.input_effect, crossfit.features)
        fitted = model._means(effect, z)
        uncontrolled, slope = UncontrolledModel.fit(crossfit, train), family.slope(fitted)
        removed = None
        if train.arrays is not None:
            # The two models choose different penalties even for a coin flip, so their difference
            # is mostly noise. These two sets of targets differ by f_Z alone.
            removed = uncontrolled.difference(crossfit, fitted, model._marginalised(effect))
        revealed, freedom = zip(*(each.reveal(basis[rows]) for rows, each in members), strict=True)
        diagnostics = Diagnostics(
            average(revealed),
            average([each.absorb(basis[rows], slope[rows]) for rows, each in members]),
            float(np.mean([layer.freedom for layer in layers])),
            np.mean(freedom, axis=0),
            removed,
        )
        return replace(model, uncontrolled=uncontrolled, diagnostics=diagnostics)

    @classmethod
    def of(
        cls,
        crossfit: CrossFit,
        family: Family,
        readout: Readout,
        z: Basis,
        gamma: Floats,
        train: Dataset,
    ) -> Self:
        """From the margin `readout`(features) + b(z) @ `gamma`, however it was fitted."""
        complete, input_effect = z.complete, crossfit.centred(readout)
        effect = _effect(input_effect, crossfit.features)
        mediated = ConfounderEffect.explaining(effect, z, train)
        own = replace(mediated, coefficients=gamma)
        model = cls(
            crossfit.ensemble,
            family,
            readout.offset - input_effect.offset + own.centre @ gamma,
            input_effect,
            own,
            mediated,
            Population.of(own(z)[complete], weights_of(train, complete)),
        )
        # Averaging members and leaving rows out both move the mean prediction off the mean target.
        targets = family.targets(train)
        for _ in range(_INTERCEPT_STEPS):
            step = family.intercept_step(targets, model._means(effect, z), train.weight)
            if np.abs(step).max() < 1e-8:
                break
            model = replace(model, intercept=model.intercept + step)
        return model

    def over(self, z: pd.DataFrame, weights: Floats | None = None) -> Self:
        """Marginalising over these rows, unless none of them has a known confounder.

        Here an unknown value has the mean effect of the known ones.
        """
        effect = self.confounder_effect
        basis = effect.terms.basis(z)
        if np.isnan(basis).all():
            return self
        usual = effect.terms.mean(z, weights, effect.centre)
        effects = (np.where(np.isnan(basis), usual, basis) - effect.centre) @ effect.coefficients
        return replace(self, population=Population.of(effects, weights))

    def takes_batches(self) -> bool:
        return not self.follows_rows

    def predict(self, rows: Rows) -> Arrays:
        # Each readout would otherwise make its own copy in float64.
        features = self.ensemble.transform(rows).astype(float, copy=False)
        z = Basis.of(self.confounder_effect.terms, rows)
        model = self.over(rows.z, rows.weight) if self.follows_rows else self
        effect, own = _effect(self.input_effect, features), self.confounder_effect(z)
        own[~z.complete] = 0
        outputs = {
            "prediction": self.family.prediction(model._means(effect, z)),
            "input_effect": effect,
            "confounder_effect": own,
            "residual_effect": effect - self.mediated_effect(z),
            "marginalised": self.family.prediction(model._marginalised(effect)),
        }
        if self.balanced:
            outputs["marginalised"] = self.family.bounded(self.balanced(features)[:, 0])
        outputs["prediction"][~z.complete] = outputs["marginalised"][~z.complete]
        if extra := self.diagnostics:
            # For `control_record`, which would otherwise have to read every scan again.
            ordinary = self.contained("uncontrolled")
            plain = ordinary.outputs(_effect(ordinary.input_effect, features))
            outputs |= {
                "uncontrolled_prediction": plain["prediction"],
                "uncontrolled_effect": plain["input_effect"],
                "revealed_terms": extra.revealed(features),
                "absorbed_terms": extra.absorbed(features),
            }
        return outputs

    def _means(self, effect: Floats, z: Basis) -> Floats:
        """Given each row's own confounders, or marginalised where one of them is unknown."""
        means = self.family.means(self.intercept, effect + self.confounder_effect(z))
        if not z.complete.all():
            means[~z.complete] = self._marginalised(effect[~z.complete])
        return means

    def _marginalised(self, effect: Floats) -> Floats:
        """meanⱼ g⁻¹(intercept + f_X + f_Z(zⱼ))."""
        groups = zip(self.population.effects, self.population.shares, strict=True)
        parts = (share * self.family.means(self.intercept, effect + own) for own, share in groups)
        return np.asarray(sum(parts))

    def contained(self, id: str) -> UncontrolledModel:
        assert self.uncontrolled is not None
        return self.uncontrolled

    def control_record(self, rows: Rows, outputs: Arrays) -> ControlRecord:
        assert self.diagnostics is not None
        slope = averaged = None
        if self.balanced:
            averaged = self.family.prediction(self._marginalised(outputs["input_effect"]))
        if self.family.scale:
            z = Basis.of(self.confounder_effect.terms, rows)
            slope = self.family.slope(self._means(outputs["input_effect"], z))
        effects = AdditiveEffects(
            terms=self.confounder_effect.terms,
            input_effect=outputs["input_effect"],
            confounder_effect=outputs["confounder_effect"],
            revealed=outputs["revealed_terms"],
            absorbed=outputs["absorbed_terms"],
            input_freedom=self.diagnostics.input_freedom,
            term_freedom=self.diagnostics.term_freedom,
            slope=slope,
            scale=self.family.scale,
        )
        return ControlRecord(
            uncontrolled=outputs["uncontrolled_prediction"],
            baseline="uncontrolled",
            effects=effects,
            averaged=averaged,
        )

    def gradients(self, train: Rows) -> Gradients | None:
        if (score := self.ensemble.gradient(train, self.input_effect)) is None:
            return None
        readout = self.diagnostics.removed if self.diagnostics else None
        removed = self.ensemble.gradient(train, readout) if readout else None
        return Gradients(score=score, removed=removed, scale=self.family.scale)

    def state(self) -> ModelState:
        readouts = self.input_effect, *filter(None, [self.balanced])
        state = self.ensemble.state(Readout.beside(readouts))
        description = self.family.description | {
            "balanced": self.balanced is not None,
            "intercept": self.intercept.squeeze().tolist(),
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
        tensors = {name: np.ascontiguousarray(values) for name, values in tensors.items()}
        return ModelState(state.description | description, state.tensors | tensors)

    @classmethod
    def restore(cls, state: ModelState, context: Context) -> Self:
        saved, tensors = state.description, state.tensors
        ensemble, input_effect = Ensemble.restore(state, context)
        terms, balanced = ConfounderTerms(**saved["terms"]), None
        if saved.get("balanced"):
            input_effect, balanced = input_effect.column(0), input_effect.column(1)
        return cls(
            ensemble,
            Family.restore(saved),
            np.atleast_1d(saved["intercept"]),
            input_effect,
            ConfounderEffect(terms, tensors["centre"], tensors["confounder_effect"]),
            ConfounderEffect(terms, tensors["centre"], tensors["mediated_effect"]),
            Population(tensors["population.effects"], tensors["population.shares"]),
            saved["follows_rows"],
            balanced=balanced,
        )
