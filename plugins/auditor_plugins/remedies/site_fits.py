"""The remedies whose very fit needs the new site's rows: `reweight` and `retrain`."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from auditor.api import (
    FEWEST_SUBJECTS,
    WITH_SURVIVAL,
    Context,
    Dataset,
    Encoder,
    FittedRemedy,
    Floats,
    Mask,
    ModelState,
    Needs,
    Remedy,
    Rows,
    Site,
    Training,
    count_units,
)
from auditor.api.arrays import dense
from auditor.api.stats import (
    Ridge,
    fit_ridge,
    inverse_link,
    margin_from_logs,
    prediction_from_margin,
    relative_weights,
    standard_deviation,
    weights_at,
)
from auditor_plugins.remedies.retrained import Inputs, Retrained, learner, linear_on
from auditor_plugins.shared.recalibration import Recalibration, Scaling

_MOST_ROWS_OF_A_SIDE = 5000
_MOST_LEVELS = 30
# No row then weighs more than ten times the mean.
_SITE_IN_MIXTURE = 0.1
_LEAST_SPREAD_OF_WEIGHTS = 0.1


class Reweight(Remedy):
    """Trains the model again, with more weight on the rows that resemble the new site's. A user's
    own score is recalibrated on those weighted rows."""

    id = "reweight"
    title = "Reweighting the training rows"
    needs = Needs(WITH_SURVIVAL, environments=2, covariates=1, weights=True)
    site_needs = "rows"
    fits_to_site = True
    treats = ("covariate-shift", "poor-overlap")
    order = 70
    can_save = True

    def obstacle(self, training: Training, context: Context) -> str | None:
        if training.supplied or learner(training, context).needs.weights:
            return None
        return f'The method "{training.model}" takes no weights.'

    def fit(self, training: Training, context: Context) -> FittedRemedy | None:
        assert training.site is not None
        rows = training.scored.rows if training.supplied else training.rows
        ratios = _density_ratios(rows, training.site, context.seed)
        weights = ratios * relative_weights(rows.weight, len(rows))
        if standard_deviation(ratios, rows.weight) < _LEAST_SPREAD_OF_WEIGHTS * weights.mean():
            return None
        if training.supplied:
            return Recalibration.fit(training, ratios)
        weighted = replace(training, rows=replace(rows, weight=weights / weights.mean()))
        return Retrained.fit(learner(training, context), Inputs.of(training), weighted, context)

    def restore(self, state: ModelState, context: Context) -> FittedRemedy:
        if "inputs" in state.description:
            return Retrained.restore(state, context)
        return Recalibration.restore(state)


def _density_ratios(train: Dataset, site: Rows, seed: int) -> Floats:
    """q / (αq + (1 − α)p) at each training row, for the site's density q and the training rows' p.

    It is the relative ratio of Yamada and others, here from a ridge-penalised logistic regression.
    """
    encoder = Encoder.fit(train.x, _MOST_LEVELS, least_rows=5)
    samples = [rows.sample(_MOST_ROWS_OF_A_SIDE, seed) for rows in (train, site)]
    x = np.vstack([encoder.transform(rows.x) for rows in samples])
    sizes = [len(rows) for rows in samples]
    # Squares let the sites differ in spread too.
    numbers = np.flatnonzero(((x[: sizes[0]] != 0) & (x[: sizes[0]] != 1)).any(axis=0))
    weights = np.concatenate([relative_weights(rows.weight, len(rows)) for rows in samples])
    ridge = fit_ridge(
        np.hstack([x, x[:, numbers] ** 2 / 2]),
        np.repeat([0, 1], sizes),
        2,
        weights=weights if np.ptp(weights) else None,
        rows_per_unit=train.rows_per_subject,
    )
    on_columns, on_squares = np.split(ridge.coefficients, [encoder.width])
    every = encoder.design(train.x)
    logs = Ridge(on_columns, ridge.intercept).margin(every)[:, 0] + np.log(sizes[0] / sizes[1])
    logs += dense(every[:, numbers]) ** 2 @ (on_squares[:, 0] / 2).astype(np.float32)
    odds = np.log(_SITE_IN_MIXTURE / (1 - _SITE_IN_MIXTURE))
    return np.asarray(inverse_link(logs + odds, "logit").clip(1e-9) / _SITE_IN_MIXTURE)


@dataclass
class SiteModels(FittedRemedy):
    """One model of all the rows, and a linear correction of its margin for each site."""

    pooled: Retrained
    encoder: Encoder
    sites: tuple[str, ...]
    corrections: Floats
    """(sites, encoded columns and the intercept, margin's width)."""
    classes: int

    def __post_init__(self) -> None:
        self.replaces_model, self.reads_scans = self.pooled.replaces_model, self.pooled.reads_scans
        self.covariates, self.confounders = self.pooled.covariates, self.pooled.confounders

    @classmethod
    def fit(cls, pooled: Retrained, training: Training) -> Self:
        training = training if pooled.replaces_model else training.scored
        rows, new = training.rows, training.site or training.rows
        names = {new.environments[code] for code in np.unique(new.environment)}
        sizes = count_units(rows.unit, rows.environment)
        codes = [
            c for c in np.flatnonzero(sizes >= FEWEST_SUBJECTS) if rows.environments[c] in names
        ]
        encoder = Encoder.fit(pooled.inputs(rows, training.prediction).x, _MOST_LEVELS, 5)
        classes, corrections = len(rows.classes), []
        local = training.take(np.isin(rows.environment, codes) if codes else np.arange(1))
        x = encoder.design(pooled.inputs(local.rows, local.prediction).x)
        margin = _margin(pooled.predict(local.rows.without_target(), local.prediction), classes)
        for own in (np.flatnonzero(local.rows.environment == code) for code in codes):
            ridge = fit_ridge(
                x[own],
                local.rows.y[own],
                classes,
                weights=weights_at(local.rows.weight, own),
                offset=margin[own],
                rows_per_unit=local.rows.rows_worth_one,
            )
            corrections.append(np.vstack([ridge.coefficients, ridge.intercept]))
        sites = tuple(rows.environments[code] for code in codes)
        return cls(pooled, encoder, sites, np.array(corrections), classes)

    def predict(self, rows: Rows, prediction: Floats | None) -> Floats:
        margin = _margin(self.pooled.predict(rows, prediction), self.classes)
        x = self.encoder.design(self.pooled.inputs(rows, prediction).x)
        for name, correction in zip(self.sites, self.corrections, strict=True):
            if name in rows.environments:
                own = np.flatnonzero(rows.environment == rows.environments.index(name))
                margin[own] += Ridge(correction[:-1], correction[-1]).margin(x[own])
        return prediction_from_margin(margin, self.classes)

    def can_lack(self) -> tuple[str, ...]:
        return self.pooled.can_lack()

    def untreated(self, site: Site) -> dict[str, Mask]:
        return self.pooled.untreated(site)

    def state(self) -> ModelState:
        description = {
            "encoder": self.encoder.model_dump(mode="json"),
            "sites": list(self.sites),
            "classes": self.classes,
        }
        own = ModelState({}, {"corrections": self.corrections})
        return ModelState.joined(description, {"pooled": self.pooled.state(), "sites": own})


def _margin(prediction: Floats, classes: int) -> Floats:
    if not classes:
        return prediction.astype(float)[:, None]
    chances = np.column_stack([1 - prediction, prediction]) if classes == 2 else prediction
    return margin_from_logs(np.log(chances.astype(float).clip(1e-9)))


class Retrain(Remedy):
    """Trains the model again with the new site's rows and outcomes, and adds a linear correction
    for that site. A linear model on a user's own score and inputs stands in for training theirs."""

    id = "retrain"
    title = "Retraining with the new site"
    needs = Needs(WITH_SURVIVAL, environments=2, weights=True)
    site_needs = "retraining"
    fits_to_site = True
    treats = (
        "performance-drop",
        "calibration-gap",
        "miscalibration",
        "concept-shift",
        "label-shift",
        "covariate-shift",
        "unstable-feature",
        "hidden-confounding",
    )
    order = 90
    can_save = True

    def fit(self, training: Training, context: Context) -> SiteModels:
        inputs = Inputs.of(training)
        if training.supplied:
            scored = inputs.model_copy(update={"score": Scaling.of(training)})
            return SiteModels.fit(linear_on(scored, training, context), training)
        pooled = Retrained.fit(learner(training, context), inputs, training, context)
        return SiteModels.fit(pooled, training)

    def restore(self, state: ModelState, context: Context) -> SiteModels:
        saved = state.description
        return SiteModels(
            Retrained.restore(state.part("pooled"), context),
            Encoder(**saved["encoder"]),
            tuple(saved["sites"]),
            state.part("sites").tensors["corrections"],
            saved["classes"],
        )
