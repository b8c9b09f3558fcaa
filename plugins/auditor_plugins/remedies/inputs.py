"""The remedies that change what a model learns from its inputs: `stable-features`, `combat`,
`refit` and `anchor`."""

from dataclasses import replace

from auditor.api import (
    WITH_SURVIVAL,
    Context,
    FitRequest,
    FittedRemedy,
    InputError,
    Needs,
    Outline,
    Training,
    balancing_weights,
    count_distinct,
)
from auditor_plugins.remedies.retrained import Inputs, Retrained, Retraining, learner, linear_on
from auditor_plugins.shared.recalibration import Scaling
from auditor_plugins.shared.references import CAUSAL_FEATURES, CONTROL_VARIABLES

_ONE_ENVIRONMENT = "It learns from differences between training environments, and there is one."


class StableFeatures(Retraining):
    """Trains the model again without the columns whose effect changes between the training
    environments. A linear model takes the place of a user's own."""

    id = "stable-features"
    title = "Dropping unstable columns"
    needs = Needs(WITH_SURVIVAL, environments=2, covariates=2, weights=True)
    advised_by = ("unstable-feature",)
    treats = (*advised_by, "tier-conflict", "smaller-set-wins")
    condition = "First check that those columns are measured and coded alike everywhere."
    references = (CAUSAL_FEATURES,)
    order = 40

    def obstacle(self, training: Training, context: Context) -> str | None:
        if self.id in training.transforms:
            return "The study drops them already."
        return _ONE_ENVIRONMENT if count_distinct(training.rows.environment) < 2 else None

    def fit(self, training: Training, context: Context) -> Retrained | None:
        rows = training.rows
        kept = context.transform(self.id).fit(rows, context).apply(rows).x.columns
        if len(kept) == len(rows.x.columns):
            return None
        inputs = Inputs.of(training, without=rows.x.columns.difference(kept))
        if training.supplied:
            return linear_on(inputs, training, context)
        return Retrained.fit(learner(training, context), inputs, training, context)

    def fit_twin(self, training: Training, context: Context) -> Retrained | None:
        return linear_on(Inputs.of(training), training, context) if training.supplied else None


class Combat(Retraining):
    """Removes each site's offset and gain from the inputs and trains the model again. For a user's
    own model, it does so for the score and any embedding."""

    id = "combat"
    title = "Harmonising by ComBat"
    needs = Needs(WITH_SURVIVAL, environments=2, weights=True)
    site_needs = "rows"
    treats = (
        "covariate-shift",
        "conditional-covariate-shift",
        "concept-shift",
        "calibration-gap",
        "performance-drop",
    )
    condition = "It does harm at a site whose cases really differ from the others'."
    order = 50

    def obstacle(self, training: Training, context: Context) -> str | None:
        if self.id in training.transforms:
            return "The study harmonises the inputs already."
        if training.scale == "label" and not training.rows.roles.embedding:
            return "Predicted classes have no offset or gain."
        numbers = training.rows.x.select_dtypes("number").columns
        if not training.supplied and numbers.empty and training.rows.arrays is None:
            return "No input is a number."
        return None

    def fit(self, training: Training, context: Context) -> Retrained:
        inputs = self._inputs(training, context)
        return Retrained.fit(learner(training, context), inputs, training, context, (self.id,))

    def fit_twin(self, training: Training, context: Context) -> Retrained | None:
        if not training.supplied:
            return None
        return linear_on(self._inputs(training, context), training, context)

    def _inputs(self, training: Training, context: Context) -> Inputs:
        if not training.supplied:
            return Inputs.of(training)
        rows = training.rows
        preserved = getattr(context.transform(self.id).settings, "preserve", None) or ()
        wanted = {*rows.roles.embedding, *preserved}
        return Inputs(
            covariates=tuple(name for name in rows.x.columns if name in wanted),
            confounders=tuple(rows.z.columns),
            score=Scaling.of(training),
        )


class Refit(Retraining):
    """Fits the last layer again with the confounders beside it. For a user's own model that is its
    network's last layer, or else a new one on its score and its embedding or inputs."""

    id = "refit"
    title = "Refitting the last layer"
    needs = Needs(WITH_SURVIVAL, confounders=1, weights=True)
    uses_torch = True
    treats = ("omitted-variable-bias", "confounded-skill", "confounder-reliance", "concurvity")
    removes_confounding = True
    condition = (
        "Do so only if each confounder comes before both the inputs and the outcome, which data "
        "cannot show: controlling for a consequence or a mediator does harm. It may leave part "
        "of the bias, most of all with few rows, so audit the mended model too."
    )
    references = (CONTROL_VARIABLES,)
    order = 30

    def loads_torch(self, study: Outline, context: Context) -> bool:
        try:
            return context.method(self.id).loads_torch(study, context)
        except InputError:
            # The method is disabled, which the trial will say.
            return False

    def obstacle(self, training: Training, context: Context) -> str | None:
        if not training.supplied and context.method(training.model).controls_confounders:
            return "The model controls for the confounders already."
        # A layer on voxels or columns would be another model, and no refit of this network.
        own = [layer for layer in training.rows.networks if layer.model == training.model]
        if own and not _has_own_layer(training):
            reason = own[0].obstacle or "the audit has another network too"
            return f"Its last layer was not refitted, because {reason}."
        if _has_only_a_score(training) and (why := balancing_weights(training.rows).obstacle):
            return f"A score alone cannot be refitted here, because {why}."
        return None

    def amounts_to(self, training: Training) -> FitRequest | None:
        return FitRequest(self.id) if _has_own_layer(training) else None

    def fit(self, training: Training, context: Context) -> Retrained:
        if not _has_only_a_score(training):
            return self._last_layer(self.id, training, context)
        # A refit of one number could only rescale it. On balanced rows the confounders' terms
        # instead take out of the score whatever it owes to them.
        rows = training.scored.rows
        weights = balancing_weights(rows).weights
        balanced = replace(training.scored, rows=replace(rows, weight=weights))
        inputs = Inputs(
            confounders=tuple(rows.z.columns), score=Scaling.of(training), reads_confounders=True
        )
        return linear_on(inputs, balanced, context)

    def fit_twin(self, training: Training, context: Context) -> Retrained:
        if _has_only_a_score(training):
            return linear_on(Inputs(score=Scaling.of(training)), training, context)
        return self._last_layer("uncontrolled", training, context)

    def _last_layer(self, method: str, training: Training, context: Context) -> Retrained:
        if _has_own_layer(training):
            return Retrained.fit(context.method(method), Inputs.of(training), training, context)
        rows = training.rows
        inputs = Inputs(
            covariates=tuple(rows.roles.embedding or rows.x.columns.difference(rows.z.columns)),
            confounders=tuple(rows.z.columns),
            scans=rows.arrays is not None and not rows.roles.embedding,
            score=Scaling.of(training),
        )
        layer = context.method(method, backbone="voxels" if inputs.scans else "identity")
        return Retrained.fit(layer, inputs, training, context)


def _has_own_layer(training: Training) -> bool:
    """Whether the method `refit`, as the study has it, is a refit of this model."""
    usable = [(layer.model, layer.obstacle) for layer in training.rows.networks]
    return not training.supplied or usable == [(training.model, None)]


def _has_only_a_score(training: Training) -> bool:
    rows = training.rows
    return training.supplied and rows.arrays is None and set(rows.x.columns) <= set(rows.z.columns)


class Anchor(Retraining):
    """Replaces the model with a linear one whose mean error is alike in every training
    environment."""

    id = "anchor"
    title = "Anchor regression"
    needs = Needs(WITH_SURVIVAL, environments=2, weights=True)
    treats = (
        "concept-shift",
        "hidden-confounding",
        "unstable-feature",
        "calibration-gap",
        "performance-drop",
    )
    order = 60

    def obstacle(self, training: Training, context: Context) -> str | None:
        rows = training.rows
        if training.model == self.id and not training.supplied:
            return "The model is one already."
        if rows.x.columns.empty and rows.arrays is None:
            return "It needs the model's inputs."
        return _ONE_ENVIRONMENT if count_distinct(rows.environment) < 2 else None

    def amounts_to(self, training: Training) -> FitRequest:
        return FitRequest(self.id)

    def fit(self, training: Training, context: Context) -> Retrained:
        return Retrained.fit(context.method(self.id), Inputs.of(training), training, context)

    def fit_twin(self, training: Training, context: Context) -> FittedRemedy:
        plain = context.method(self.id, strength=1.0)
        return Retrained.fit(plain, Inputs.of(training), training, context)
