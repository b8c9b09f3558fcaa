"""The method `anchor`."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Arrays,
    Context,
    Dataset,
    FeatureMap,
    Method,
    Model,
    ModelState,
    Needs,
    Rows,
    Settings,
    hookimpl,
)
from auditor.api.stats import Ridge, gapless, prediction_from_margin
from auditor_plugins.methods.anchor.regression import AnchorProblem

# It guards against shifts twice as large as those between the training environments.
_UNTESTED_STRENGTH = 4.0


class AnchorSettings(Settings):
    strength: float | None = Field(
        default=None,
        ge=1,
        le=1e6,
        description="How many times an environment's mean error counts. 1 is the linear model. "
        "Left empty, it is chosen by leaving out training environments.",
        json_schema_extra={"search": [1.0, 256.0]},
    )
    penalty: float | None = Field(
        default=None,
        gt=0,
        description="Ridge penalty on standardised columns. Left empty, the data chooses it.",
    )


@dataclass(frozen=True)
class AnchorModel(Model):
    backbone: str
    features: FeatureMap
    ridge: Ridge
    classes: int
    strength: float

    def takes_batches(self) -> bool:
        return True

    def predict(self, rows: Rows) -> Arrays:
        margin = self.ridge.margin(self.features.design(rows))
        return {"prediction": prediction_from_margin(margin, self.classes)}

    def describe(self) -> Arrays:
        return {"strength": np.array(self.strength)}

    def state(self) -> ModelState:
        features, coefficients = self.features.narrowed(self.ridge.coefficients)
        description = {
            "backbone": self.backbone,
            "classes": self.classes,
            "strength": self.strength,
        }
        ridge = ModelState({}, {"coefficients": coefficients, "intercept": self.ridge.intercept})
        return ModelState.joined(description, {"features": features.state(), "ridge": ridge})


class Anchor(Method):
    """A linear model that gives up some fit so that its mean error is the same in every training
    environment."""

    id = "anchor"
    title = "Anchor regression"
    family = "Domain generalisation"
    needs = Needs(WITH_SURVIVAL, environments=2, weights=True)
    can_save = True
    how = (
        "Linear or logistic ridge regression on the covariates, and on voxel components for scans, "
        "with a penalty on each training environment's mean residual. Unless it is set, the "
        "penalty's strength is the one that does best in the worst training environments when "
        "they are left out."
    )
    assumes = (
        "Effects are straight lines that add up, and a new environment is shifted in the same "
        "directions as the training environments are from each other. The guarantee is proved for "
        "squared error, and not for classes."
    )
    references = (
        'Rothenhäusler, Meinshausen, Bühlmann and Peters, "Anchor regression: heterogeneous data '
        'meet causality".',
    )
    settings: AnchorSettings

    def fit(self, train: Dataset, context: Context) -> AnchorModel:
        backbone = "identity" if train.arrays is None else "voxels"
        features = context.backbone(backbone).fit(train, context)
        environment = gapless(train.environment)
        problem = AnchorProblem(
            features.design(train),
            train.y,
            len(train.classes),
            environment,
            train.weight,
            train.rows_worth_one,
            self.settings.penalty,
            context.seed,
        )
        strength, count = self.settings.strength, environment.max() + 1
        if count == 1:
            strength = 1.0
            context.note("Where a fit saw only one environment, anchor is a plain linear model.")
        elif strength is None and count == 2:
            strength = _UNTESTED_STRENGTH
            context.note(
                "Two training environments are too few to choose a strength by. Where a fit saw "
                f"only two, anchor used {strength:g}."
            )
        strength = strength or problem.best_strength()
        return AnchorModel(backbone, features, problem.fit(strength), len(train.classes), strength)

    def restore(self, state: ModelState, context: Context) -> AnchorModel:
        saved, tensors = state.description, state.part("ridge").tensors
        ridge = Ridge(tensors["coefficients"], tensors["intercept"])
        features = context.backbone(saved["backbone"]).restore(state.part("features"), context)
        return AnchorModel(saved["backbone"], features, ridge, saved["classes"], saved["strength"])


@hookimpl
def auditor_methods() -> list[type[Method]]:
    return [Anchor]
