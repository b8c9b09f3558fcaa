"""The backbones `mlp` and `cnn`: networks trained to predict the target."""

from abc import abstractmethod
from typing import TYPE_CHECKING

from pydantic import Field

from auditor.api import Backbone, Context, Dataset, FeatureMap, ModelState, Needs, Settings
from auditor_plugins.backbones.inputs import NetworkInputs

if TYPE_CHECKING:
    from auditor_plugins.backbones.learned import LearnedFeatures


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


class NetworkBackbone(Backbone):
    uses_torch = True
    settings: NetworkSettings

    @abstractmethod
    def inputs(self, train: Dataset, context: Context) -> NetworkInputs: ...

    @abstractmethod
    def hidden(self) -> tuple[int, ...]:
        """Widths of the dense layers."""

    def fit(self, train: Dataset, context: Context) -> "LearnedFeatures":
        from auditor_plugins.backbones.learned import LearnedFeatures
        from auditor_plugins.shared.neural.devices import choose_device
        from auditor_plugins.shared.neural.networks import Architecture, Network
        from auditor_plugins.shared.neural.objectives import Objective
        from auditor_plugins.shared.neural.training import Schedule, train_network

        inputs, own = self.inputs(train, context), self.settings
        architecture = Architecture(
            columns=inputs.encoder.width,
            volume=inputs.scans.mean.shape if inputs.scans else (),
            hidden=self.hidden(),
            outputs=len(train.classes) if train.task == "multiclass" else 1,
        )
        device = choose_device(context, len(train) * architecture.numbers_in_a_row)
        network = Network(architecture, context.seed).to(device)
        schedule = Schedule(own.steps, own.batch, own.learning_rate, own.weight_decay, own.patience)
        objective = Objective(train.task.name)
        train_network(network, inputs.reader(train), train, objective, schedule, context)
        return LearnedFeatures(inputs, network)

    def restore(self, state: ModelState, context: Context) -> FeatureMap:
        from auditor_plugins.backbones.learned import LearnedFeatures

        return LearnedFeatures.restore(state, context)


class PerceptronSettings(NetworkSettings):
    width: int = Field(default=64, ge=1, description="Width of the first hidden layer.")


class Perceptron(NetworkBackbone):
    """A network with two hidden layers, for tables. Its features include the covariates."""

    id = "mlp"
    title = "Multilayer perceptron"
    needs = Needs(covariates=1)
    settings: PerceptronSettings

    def inputs(self, train: Dataset, context: Context) -> NetworkInputs:
        if train.arrays is not None:
            context.note('The backbone "mlp" reads the covariates, and not the scans.')
        return NetworkInputs.of_table(train)

    def hidden(self) -> tuple[int, ...]:
        return self.settings.width, self.settings.features


class ConvolutionSettings(NetworkSettings):
    batch: int = Field(default=32, ge=1, description="Scans in each training step.")
    learning_rate: float = Field(default=1e-3, gt=0, description="AdamW's step size.")
    most_voxels: int = Field(
        default=300_000,
        ge=1,
        description="A grid with more voxels than this is first averaged in blocks.",
    )


class Convolutional(NetworkBackbone):
    """A small convolutional network, for volumes or single slices. It needs thousands of scans to
    do better than voxel components."""

    id = "cnn"
    title = "Convolutional network"
    needs = Needs(images=True)
    settings: ConvolutionSettings

    def inputs(self, train: Dataset, context: Context) -> NetworkInputs:
        return NetworkInputs.of_scans(train, self.settings.most_voxels)

    def hidden(self) -> tuple[int, ...]:
        return (self.settings.features,)
