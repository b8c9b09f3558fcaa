"""The backbones `identity`, `mlp` and `cnn`. The others have modules of their own."""

from dataclasses import dataclass

from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Backbone,
    Context,
    Dataset,
    Encoder,
    FeatureMap,
    Floats,
    ModelState,
    Needs,
    Rows,
    Settings,
    hookimpl,
)
from auditor.api.arrays import Matrix
from auditor.neural.schedule import Schedule
from auditor_plugins.backbones.perceptron import PerceptronFeatures
from auditor_plugins.backbones.pretrained import Finetuned, Pretrained
from auditor_plugins.backbones.voxels import Voxels


@dataclass(frozen=True)
class EncodedCovariates(FeatureMap):
    encoder: Encoder

    def transform(self, rows: Rows) -> Floats:
        return self.encoder.transform(rows.x)

    def design(self, rows: Rows) -> Matrix:
        return self.encoder.design(rows.x)

    def state(self) -> ModelState:
        return ModelState(self.encoder.model_dump(mode="json"), {})


class Identity(Backbone):
    """The standardised covariates themselves: for embeddings computed elsewhere, or a linear
    model."""

    id = "identity"
    title = "Covariates as they are"
    needs = Needs(WITH_SURVIVAL, covariates=1, weights=True)
    learns_from_target = False

    def fit(self, train: Dataset, context: Context) -> EncodedCovariates:
        if train.arrays is not None:
            context.note('The backbone "identity" reads the covariates, and not the scans.')
        return EncodedCovariates(Encoder.fit(train.x))

    def restore(self, state: ModelState, context: Context) -> EncodedCovariates:
        return EncodedCovariates(Encoder(**state.description))


class NetworkSettings(Settings):
    features: int = Field(default=32, ge=1, description="Width of the last hidden layer.")
    steps: int = Field(default=3000, ge=1, description="The most training steps.")
    batch: int = Field(default=128, ge=1, description="Rows in each training step.")
    learning_rate: float = Field(default=3e-3, gt=0, description="AdamW's step size.")
    weight_decay: float = Field(default=0.01, ge=0, description="AdamW's weight decay.")
    patience: int = Field(
        default=8,
        ge=1,
        description="Training stops after this many checks, about one per pass over the rows, "
        "with no gain on held-back rows.",
    )

    @property
    def schedule(self) -> Schedule:
        return Schedule(
            self.steps, self.batch, self.learning_rate, self.weight_decay, self.patience
        )


class PerceptronSettings(NetworkSettings):
    width: int = Field(default=64, ge=1, description="Width of the first hidden layer.")


class Perceptron(Backbone):
    """A network with two hidden layers, for tables. Its features include the covariates."""

    id = "mlp"
    title = "Multilayer perceptron"
    needs = Needs(WITH_SURVIVAL, covariates=1, weights=True)
    settings: PerceptronSettings

    def fit(self, train: Dataset, context: Context) -> FeatureMap:
        if train.arrays is not None:
            context.note('The backbone "mlp" reads the covariates, and not the scans.')
        own = self.settings
        return PerceptronFeatures.fit(train, (own.width, own.features), own.schedule, context)

    def restore(self, state: ModelState, context: Context) -> FeatureMap:
        return PerceptronFeatures.restore(state)


class ConvolutionSettings(NetworkSettings):
    batch: int = Field(default=32, ge=1, description="Scans in each training step.")
    learning_rate: float = Field(default=1e-3, gt=0, description="AdamW's step size.")
    most_voxels: int = Field(
        default=300_000,
        ge=1,
        description="A grid with more voxels than this is first averaged in blocks.",
    )


class Convolutional(Backbone):
    """A small convolutional network, for volumes or single slices. It needs thousands of scans to
    do better than voxel components."""

    id = "cnn"
    title = "Convolutional network"
    needs = Needs(WITH_SURVIVAL, images=True, weights=True)
    uses_torch = True
    settings: ConvolutionSettings

    def fit(self, train: Dataset, context: Context) -> FeatureMap:
        from auditor_plugins.shared.learned_features import LearnedFeatures

        own = self.settings
        return LearnedFeatures.fit(train, (own.features,), own.most_voxels, own.schedule, context)

    def restore(self, state: ModelState, context: Context) -> FeatureMap:
        from auditor_plugins.shared.learned_features import LearnedFeatures

        return LearnedFeatures.restore(state, context)


@hookimpl
def auditor_backbones() -> list[type[Backbone]]:
    return [Identity, Perceptron, Voxels, Convolutional, Pretrained, Finetuned]
