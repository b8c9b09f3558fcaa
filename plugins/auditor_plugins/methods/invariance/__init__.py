"""The methods `mlp`, `irm`, `vrex` and `groupdro`: one network, and four losses."""

from pydantic import Field

from auditor.api import BASIC_TASKS, Context, Dataset, Method, Model, Needs, Settings, hookimpl
from auditor_plugins.shared.backbone_choice import AUTOMATIC
from auditor_plugins.shared.references import GROUP_DRO, IRM, VREX

_BATCH = 128
_PATIENCE = 8


class PlainSettings(Settings):
    backbone: str = Field(
        default=AUTOMATIC,
        description="What the network reads: the features of identity, voxels, cnn or another "
        "backbone. With auto, a table's covariates, or features that suit the scans.",
    )
    width: int = Field(
        default=64,
        ge=1,
        description="Width of the first hidden layer.",
        json_schema_extra={"search": [16, 256]},
    )
    features: int = Field(default=32, ge=1, description="Width of the last hidden layer.")
    steps: int = Field(default=3000, ge=1, description="The most steps on the mean loss.")
    learning_rate: float = Field(
        default=3e-3,
        gt=0,
        description="AdamW's step size on the mean loss.",
        json_schema_extra={"search": [3e-4, 1e-2]},
    )
    weight_decay: float = Field(
        default=0.01,
        ge=0,
        description="AdamW's weight decay on the mean loss.",
        json_schema_extra={"search": [1e-3, 1.0]},
    )


class PenaltySettings(PlainSettings):
    # Validation in the training environments always prefers no penalty, and so would also prefer
    # any setting under which the penalty fails. A search therefore runs with it off.
    penalty: float = Field(
        default=10_000,
        ge=0,
        allow_inf_nan=False,
        description="How much a difference between training environments costs.",
        json_schema_extra={"while_searching": 0},
    )


class ReweightingSettings(PlainSettings):
    rate: float = Field(
        default=0.3,
        ge=0,
        allow_inf_nan=False,
        description="How fast weight moves to the environments with the highest loss.",
        json_schema_extra={"while_searching": 0},
    )


class Plain(Method):
    """A network with two hidden layers, trained on the mean loss and stopped early. It is the
    baseline for IRM, V-REx and GroupDRO, which all start from it."""

    id = "mlp"
    title = "Neural network"
    family = "Neural networks"
    needs = Needs(BASIC_TASKS)
    uses_torch = True
    thorough = True
    how = (
        "A network with two hidden layers on the covariates or a backbone's features, trained on "
        "the mean loss and stopped early on rows of the training environments."
    )
    assumes = (
        "Whatever predicts in the training environments is used, whether or not it would last."
    )
    settings: PlainSettings

    def fit(self, train: Dataset, context: Context) -> Model:
        from auditor_plugins.methods.invariance.losses import LOSS_OF_METHOD
        from auditor_plugins.methods.invariance.model import NetworkModel
        from auditor_plugins.shared.neural.training import Schedule

        own, strength = self.settings, self.strength(train, context)
        loss = LOSS_OF_METHOD[self.id](train, strength) if strength else None
        plain = Schedule(own.steps, _BATCH, own.learning_rate, own.weight_decay, _PATIENCE)
        return NetworkModel.fit(
            train, own.backbone, (own.width, own.features), plain, loss, context
        )

    def strength(self, train: Dataset, context: Context) -> float:
        """The penalty or rate of the loss that follows the mean loss. With 0, none follows."""
        return 0.0


class AcrossEnvironments(Plain):
    needs = Needs(BASIC_TASKS, environments=2)
    settings: PenaltySettings | ReweightingSettings

    def strength(self, train: Dataset, context: Context) -> float:
        if train.environment.min() < train.environment.max():
            own = self.settings
            return own.penalty if isinstance(own, PenaltySettings) else own.rate
        context.note(
            f'Where only one environment was left to train on, "{self.id}" had nothing to compare, '
            "so it was trained as a plain network."
        )
        return 0.0


class Irm(AcrossEnvironments):
    """Invariant risk minimisation (IRMv1): a network that is penalised if any training environment
    would do better with its scores rescaled. It needs two or more environments to train on."""

    id = "irm"
    title = "IRM"
    family = "Domain generalisation"
    how = (
        "The plain network is trained further with a rising penalty on how much each training "
        "environment would gain from rescaling its scores (IRMv1). Inputs that the plain network "
        "had no use for are faded out first."
    )
    assumes = (
        "A spurious relation must differ between the training environments, and the true one must "
        "not. A constant prediction also satisfies the penalty."
    )
    references = (IRM,)
    settings: PenaltySettings


class Vrex(AcrossEnvironments):
    """Risk extrapolation: a network that is penalised for the variance of its loss between
    training environments. It needs two or more environments to train on."""

    id = "vrex"
    title = "V-REx"
    family = "Domain generalisation"
    how = (
        "The plain network is trained further with a rising penalty on the variance of its loss "
        "between training environments, less what chance gives. Inputs that the plain network had "
        "no use for are faded out first."
    )
    assumes = (
        "A spurious relation must differ between the training environments, which must be about "
        "equally noisy. A model can also satisfy the penalty by predicting equally badly "
        "everywhere."
    )
    references = (VREX,)
    settings: PenaltySettings


class GroupDro(AcrossEnvironments):
    """A network trained to do well in its worst training environment, however few rows that has."""

    id = "groupdro"
    title = "GroupDRO"
    family = "Robust optimisation"
    how = (
        "The plain network is trained further with weights that move towards the training "
        "environments where its loss is highest. A small environment's loss is pulled towards the "
        "overall one."
    )
    assumes = "A new environment resembles some mixture of the training ones."
    references = (GROUP_DRO,)
    settings: ReweightingSettings


@hookimpl
def auditor_methods() -> list[type[Method]]:
    return [Plain, Irm, Vrex, GroupDro]
