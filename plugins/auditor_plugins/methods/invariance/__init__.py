"""The methods `mlp`, `irm`, `vrex` and `groupdro`: one network, and four losses."""

from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import Field

from auditor.api import Method, hookimpl
from auditor.neural import NetworkMethod, PerceptronSettings
from auditor_plugins.shared.references import GROUP_DRO, IRM, VREX

if TYPE_CHECKING:
    from auditor.neural.model import Trainer

_ACROSS_ENVIRONMENTS = replace(NetworkMethod.needs, environments=2)


class PenaltySettings(PerceptronSettings):
    # Validation in the training environments always prefers no penalty, and so would also prefer
    # any setting under which the penalty fails. A search therefore runs with it off.
    penalty: float = Field(
        default=10_000,
        ge=0,
        allow_inf_nan=False,
        description="How much a difference between training environments costs.",
        json_schema_extra={"while_searching": 0},
    )


class ReweightingSettings(PerceptronSettings):
    rate: float = Field(
        default=0.3,
        ge=0,
        allow_inf_nan=False,
        description="How fast weight moves to the environments with the highest loss.",
        json_schema_extra={"while_searching": 0},
    )


class Plain(NetworkMethod):
    """A network with two hidden layers, trained on the mean loss and stopped early. It is the
    baseline for IRM, V-REx and GroupDRO, which all start from it."""

    id = "mlp"
    title = "Neural network"
    thorough = True
    how = (
        "A network with two hidden layers on the covariates or a backbone's features, trained on "
        "the mean loss and stopped early on rows of the training environments."
    )
    assumes = (
        "Whatever predicts in the training environments is used, whether or not it would last."
    )
    settings: PerceptronSettings


class Irm(NetworkMethod):
    """Invariant risk minimisation (IRMv1): a network that is penalised if any training environment
    would do better with its scores rescaled. It needs two or more environments to train on."""

    id = "irm"
    title = "IRM"
    family = "Domain generalisation"
    needs = _ACROSS_ENVIRONMENTS
    thorough = True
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

    def train(self, trainer: "Trainer") -> None:
        from auditor.neural.invariance import IrmLoss

        trainer.run()
        IrmLoss(trainer.rows, self.settings.penalty).impose(trainer)


class Vrex(NetworkMethod):
    """Risk extrapolation: a network that is penalised for the variance of its loss between
    training environments. It needs two or more environments to train on."""

    id = "vrex"
    title = "V-REx"
    family = "Domain generalisation"
    needs = _ACROSS_ENVIRONMENTS
    thorough = True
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

    def train(self, trainer: "Trainer") -> None:
        from auditor.neural.invariance import VrexLoss

        trainer.run()
        VrexLoss(trainer.rows, self.settings.penalty).impose(trainer)


class GroupDro(NetworkMethod):
    """A network trained to do well in its worst training environment, however few rows that has."""

    id = "groupdro"
    title = "GroupDRO"
    family = "Robust optimisation"
    needs = _ACROSS_ENVIRONMENTS
    thorough = True
    how = (
        "The plain network is trained further with weights that move towards the training "
        "environments where its loss is highest. A small environment's loss is pulled towards the "
        "overall one."
    )
    assumes = "A new environment resembles some mixture of the training ones."
    references = (GROUP_DRO,)
    settings: ReweightingSettings

    def train(self, trainer: "Trainer") -> None:
        from auditor.neural.group_losses import WorstGroupLoss

        trainer.run()
        if rate := self.settings.rate:
            loss = WorstGroupLoss(trainer.rows.task, trainer.rows.environment, rate)
            trainer.run(loss, loss.schedule)


@hookimpl
def auditor_methods() -> list[type[Method]]:
    return [Plain, Irm, Vrex, GroupDro]
