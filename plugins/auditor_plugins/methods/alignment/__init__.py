"""The methods `coral`, `mmd` and `dann`, which make the environments' features look alike."""

from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import Field

from auditor.api import Dataset, Method, hookimpl
from auditor.neural import NetworkMethod, PerceptronSettings

if TYPE_CHECKING:
    from auditor.neural.objective import Objective

_ASSUMES = (
    "What differs between the training environments' inputs is of no use for the target. "
    "Where the target itself is more common in some, features that look alike everywhere "
    "must give up some of what predicts it."
)


class AlignmentSettings(PerceptronSettings):
    penalty: float = Field(
        default=1.0,
        ge=0,
        allow_inf_nan=False,
        description="How much a difference between the training environments' features costs.",
        json_schema_extra={"while_searching": 0},
    )


class Alignment(NetworkMethod):
    family = "Domain generalisation"
    needs = replace(NetworkMethod.needs, environments=2)
    patience = 15
    settings: AlignmentSettings


class Coral(Alignment):
    """Deep CORAL: a network that is penalised where the means and covariances of its features
    differ between training environments. It needs two or more environments to train on."""

    id = "coral"
    title = "Deep CORAL"
    how = (
        "The network of the plain method is trained with a penalty on how far each training "
        "environment's whitened features are from all rows' in their first and second "
        "moments, less what chance gives."
    )
    assumes = _ASSUMES
    references = (
        'Sun and Saenko, "Deep CORAL: Correlation Alignment for Deep Domain Adaptation".',
    )

    def objective(self, train: Dataset) -> "Objective":
        from auditor.neural.alignment import AlignmentLoss, moment_kernel

        return AlignmentLoss(train, self.settings.penalty, moment_kernel)


class Mmd(Alignment):
    """A network that is penalised for any difference in the distribution of its features between
    training environments, by the maximum mean discrepancy. It needs two or more to train on."""

    id = "mmd"
    title = "MMD"
    how = (
        "The network of the plain method is trained with a penalty on the maximum mean "
        "discrepancy between the training environments' whitened features, under Gaussian "
        "kernels of three widths, less what chance gives."
    )
    assumes = _ASSUMES
    references = ('Li and others, "Domain Generalization with Adversarial Feature Learning".',)

    def objective(self, train: Dataset) -> "Objective":
        from auditor.neural.alignment import AlignmentLoss, gaussian_kernel

        return AlignmentLoss(train, self.settings.penalty, gaussian_kernel)


class Dann(Alignment):
    """A network that is trained against an adversary, which tries to tell each row's environment
    from the network's features. It needs two or more environments to train on."""

    id = "dann"
    title = "DANN"
    how = (
        "A second network learns to tell the training environments from the first one's "
        "whitened features, and its gradient reaches the first reversed. An adversary can be "
        "fooled for a moment, so the step to keep is chosen by the loss and the maximum mean "
        "discrepancy of held-back rows."
    )
    assumes = _ASSUMES
    references = ('Ganin and others, "Domain-Adversarial Training of Neural Networks".',)

    def objective(self, train: Dataset) -> "Objective":
        from auditor_plugins.methods.alignment.adversary import AdversarialLoss

        return AdversarialLoss(train, self.settings.penalty, self.settings.features)


@hookimpl
def auditor_methods() -> list[type[Method]]:
    return [Coral, Mmd, Dann]
