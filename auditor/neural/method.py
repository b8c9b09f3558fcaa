"""The base class of methods that train a network. This module imports no torch."""

from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from auditor.api import WITH_SURVIVAL, Context, Dataset, Method, Model, Needs, Settings
from auditor.neural.backbone_choice import AUTOMATIC

if TYPE_CHECKING:
    from torch import nn

    from auditor.neural.inputs import Layout
    from auditor.neural.model import Trainer
    from auditor.neural.objective import Objective


class TrainingSettings(Settings):
    backbone: str = Field(
        default=AUTOMATIC,
        description="What the network reads: the features of identity, voxels, cnn or another "
        "backbone. With auto, a table's covariates, or features that suit the scans.",
        json_schema_extra={"names": "backbone"},
    )
    steps: int = Field(default=3000, ge=1, description="The most training steps.")
    learning_rate: float = Field(
        default=3e-3,
        gt=0,
        description="AdamW's step size.",
        json_schema_extra={"search": [3e-4, 1e-2]},
    )
    weight_decay: float = Field(
        default=0.01,
        ge=0,
        description="AdamW's weight decay.",
        json_schema_extra={"search": [1e-3, 1.0]},
    )


class PerceptronSettings(TrainingSettings):
    width: int = Field(
        default=64,
        ge=1,
        description="Width of the first hidden layer.",
        json_schema_extra={"search": [16, 256]},
    )
    features: int = Field(default=32, ge=1, description="Width of the last hidden layer.")


class NetworkMethod(Method):
    """A trunk and a linear head, on the covariates or a backbone's features.

    As it stands it is the method `mlp`. Override `objective` for another loss, `trunk` for another
    architecture, or `train` to train in stages. With `needs.environments` above 1, a fit that is
    left with one environment uses the mean loss, and says so.
    """

    family = "Neural networks"
    needs = Needs(WITH_SURVIVAL, weights=True)
    uses_torch = True
    batch: ClassVar[int] = 128
    patience: ClassVar[int] = 8
    """Checks on held-back rows, about one per epoch, that may pass without a gain."""
    averaging: ClassVar[int] = 1
    """The weights that are kept are a moving average over about this many steps."""
    reads_levels: ClassVar[bool] = False
    """Whether the trunk takes a category as one code, to embed, and not as indicators."""
    settings: TrainingSettings

    def trunk(self, layout: "Layout") -> "nn.Module":
        """From (b, `layout.columns`) inputs to (b, q) features. torch's generator is seeded."""
        from auditor.neural.networks import perceptron

        own = self.settings
        own = own if isinstance(own, PerceptronSettings) else PerceptronSettings()
        return perceptron(layout.columns, own.width, own.features)

    def objective(self, train: Dataset) -> "Objective":
        """A new one for each fit. torch's generator is seeded."""
        from auditor.neural.objective import Objective

        return Objective(train.task)

    def train(self, trainer: "Trainer") -> None:
        trainer.run(self.objective(trainer.rows))

    def fit(self, train: Dataset, context: Context) -> Model:
        from auditor.neural.devices import seeded
        from auditor.neural.inputs import Inputs
        from auditor.neural.model import Trainer
        from auditor.neural.schedule import Schedule

        own = self.settings
        schedule = Schedule(
            own.steps,
            self.batch,
            own.learning_rate,
            own.weight_decay,
            self.patience,
            self.averaging,
        )
        inputs, table = Inputs.fit(train, own.backbone, self.reads_levels, context)
        trainer = Trainer(train, inputs, table, self.trunk, schedule, self.reads_levels, context)
        if self.needs.environments > 1 and train.environment.min() == train.environment.max():
            context.note(
                f'Where only one environment was left to train on, "{self.id}" had nothing to '
                "compare, so it was trained as a plain network."
            )
            trainer.run()
        else:
            with seeded(context.seed):
                self.train(trainer)
        return trainer.model()
