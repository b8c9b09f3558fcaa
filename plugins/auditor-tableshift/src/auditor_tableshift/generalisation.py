"""The methods of domain generalisation: `causirl`, `ib-erm`, `ib-irm` and `mixup`."""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field

from auditor.api import Dataset
from auditor.neural import NetworkMethod, PerceptronSettings

if TYPE_CHECKING:
    from auditor.neural.model import Trainer
    from auditor.neural.objective import Objective

FAMILY = "Domain generalisation"
_ACROSS_ENVIRONMENTS = replace(NetworkMethod.needs, environments=2)
_BOTTLENECK = (
    'Ahuja and others, "Invariance Principle Meets Information Bottleneck for Out-of-Distribution '
    'Generalization".'
)


class CausIrlSettings(PerceptronSettings):
    penalty: float = Field(
        default=3.0,
        ge=0,
        allow_inf_nan=False,
        description="How much a difference between two mixtures of environments costs.",
        json_schema_extra={"while_searching": 0},
    )
    distance: Literal["mmd", "coral"] = Field(
        default="mmd", description="Compare whole distributions, or only means and covariances."
    )


class CausIrl(NetworkMethod):
    """A network whose features must look alike in any two random mixtures of the training
    environments. It needs two or more environments to train on."""

    id = "causirl"
    title = "CausIRL"
    family = FAMILY
    needs = _ACROSS_ENVIRONMENTS
    patience = 15
    # Each step sees other mixtures, so the latest weights lean towards the last few.
    averaging = 50
    how = (
        "At each step every environment's rows are divided between two sides in a random "
        "proportion. The network is penalised for the distance between the two sides' "
        "whitened features, less what chance gives."
    )
    assumes = "Environments differ by interventions on things that do not cause the target."
    references = (
        'Chevalley and others, "Invariant Causal Mechanisms through Distribution Matching".',
    )
    settings: CausIrlSettings

    def objective(self, train: Dataset) -> "Objective":
        from auditor.neural.alignment import gaussian_kernel, moment_kernel
        from auditor_tableshift.losses import MixturesLoss

        kernel = gaussian_kernel if self.settings.distance == "mmd" else moment_kernel
        return MixturesLoss(train, self.settings.penalty, kernel)


class BottleneckSettings(PerceptronSettings):
    bottleneck: float = Field(
        default=1.0,
        ge=0,
        allow_inf_nan=False,
        description="How much the features' mean variance costs.",
    )


class IbErm(NetworkMethod):
    """A network with an information bottleneck: its features are penalised for their variance, so
    they keep little but what predicts the target."""

    id = "ib-erm"
    title = "IB-ERM"
    family = FAMILY
    how = (
        "The network of the plain method is trained with a penalty on the variance of its "
        "features, which bounds their entropy."
    )
    assumes = (
        "Of the features that predict equally well, those that vary least are the lasting ones."
    )
    references: ClassVar[tuple[str, ...]] = (_BOTTLENECK,)
    settings: BottleneckSettings

    def objective(self, train: Dataset) -> "Objective":
        from auditor_tableshift.losses import BottleneckLoss

        return BottleneckLoss(train.task, self.settings.bottleneck)


class IbIrmSettings(BottleneckSettings):
    bottleneck: float = Field(
        default=0.05,
        ge=0,
        allow_inf_nan=False,
        description="How much the features' mean variance costs. A constant prediction meets both "
        "penalties, so near 1 the model collapses.",
    )
    penalty: float = Field(
        default=10_000,
        ge=0,
        allow_inf_nan=False,
        description="How much a difference between training environments costs.",
        json_schema_extra={"while_searching": 0},
    )


class IbIrm(IbErm):
    """Invariant risk minimisation with an information bottleneck. It needs two or more
    environments to train on."""

    id = "ib-irm"
    title = "IB-IRM"
    needs = _ACROSS_ENVIRONMENTS
    how = (
        "The plain network is trained further as IRM is, with a penalty on its features' variance "
        "added to the loss. Where the environments already agree, only that penalty is added."
    )
    assumes = (
        "A spurious relation must differ between the training environments, or need features that "
        "vary more than the true ones. A constant prediction also satisfies both penalties."
    )
    references = (_BOTTLENECK, 'Arjovsky and others, "Invariant Risk Minimization".')
    settings: IbIrmSettings

    def train(self, trainer: "Trainer") -> None:
        from auditor_tableshift.losses import BottleneckIrmLoss

        # A network that is narrow from the start cannot be led away from a spurious input.
        trainer.run()
        own = self.settings
        if not BottleneckIrmLoss(trainer.rows, own.penalty, own.bottleneck).impose(trainer):
            super().train(trainer)


class MixupSettings(PerceptronSettings):
    concentration: float = Field(
        default=0.4,
        gt=0,
        allow_inf_nan=False,
        description="Both parameters of the beta distribution of a blend's proportion. Near 0, "
        "rows are hardly blended.",
    )


class Mixup(NetworkMethod):
    """A network trained on blends of two rows from different environments, so that it behaves
    simply between them. It needs two or more environments to train on."""

    id = "mixup"
    title = "Domain mixup"
    family = FAMILY
    needs = _ACROSS_ENVIRONMENTS
    how = (
        "Each row is blended, in a random proportion, with one from another training environment. "
        "The loss weighs their two targets in that proportion."
    )
    assumes = "A new environment lies between the training ones, where the target changes linearly."
    references = (
        'Yan and others, "Improve Unsupervised Domain Adaptation with Mixup Training".',
        'Zhang and others, "mixup: Beyond Empirical Risk Minimization".',
    )
    settings: MixupSettings

    def objective(self, train: Dataset) -> "Objective":
        from auditor_tableshift.losses import MixupLoss

        return MixupLoss(train.task, self.settings.concentration)
