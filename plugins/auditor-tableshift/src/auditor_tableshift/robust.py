"""The methods that minimise a worst case: `dro`, `label-dro` and `adversarial-label-dro`."""

from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import Field

from auditor.neural import NetworkMethod, PerceptronSettings

if TYPE_CHECKING:
    from auditor.neural.model import Trainer

FAMILY = "Robust optimisation"
_CLASSES = replace(NetworkMethod.needs, tasks=("binary", "multiclass", "survival"))


class DroSettings(PerceptronSettings):
    share: float = Field(
        default=0.8,
        gt=0,
        le=1,
        description="The share of rows, those with the highest loss, whose mean loss is minimised.",
        json_schema_extra={"while_searching": 1},
    )


class Dro(NetworkMethod):
    """A network trained to do well on its worst share of rows, whichever those are. It needs no
    environments. Its probabilities are pulled towards even odds."""

    id = "dro"
    title = "DRO"
    family = FAMILY
    how = (
        "The plain network is trained further on the conditional value at risk: the mean loss of "
        "the rows of each batch whose loss is highest."
    )
    assumes = (
        "A new environment is some part of the training population, no smaller than the chosen "
        "share. Rows that are merely noisy count as hard ones, so its predictions are not "
        "calibrated."
    )
    references = (
        'Levy and others, "Large-Scale Methods for Distributionally Robust Optimization".',
    )
    settings: DroSettings

    def train(self, trainer: "Trainer") -> None:
        from auditor_tableshift.losses import TailLoss

        trainer.run()
        if self.settings.share < 1:
            trainer.run(TailLoss(trainer.rows.task, self.settings.share), TailLoss.schedule)


class LabelDroSettings(PerceptronSettings):
    rate: float = Field(
        default=0.1,
        ge=0,
        allow_inf_nan=False,
        description="How fast weight moves to the classes with the highest loss.",
        json_schema_extra={"while_searching": 0},
    )


class LabelDro(NetworkMethod):
    """A network trained to do well on its worst class, however rare. Its probabilities are not
    those of the training population."""

    id = "label-dro"
    title = "Label DRO"
    family = FAMILY
    needs = _CLASSES
    how = (
        "GroupDRO with the classes as groups: the plain network is trained further with weights "
        "that move towards the class whose loss is highest."
    )
    assumes = (
        "Only the classes' shares change, and they may change by any amount. Its probabilities "
        "are calibrated for the least favourable shares, and not for those of any site."
    )
    references = ('Sagawa and others, "Distributionally Robust Neural Networks for Group Shifts".',)
    settings: LabelDroSettings

    def train(self, trainer: "Trainer") -> None:
        from auditor_tableshift.losses import WorstClassLoss

        trainer.run()
        if rate := self.settings.rate:
            loss = WorstClassLoss(trainer.rows.task, trainer.rows.y, rate)
            trainer.run(loss, loss.schedule)


class AdversarialLabelDroSettings(LabelDroSettings):
    radius: float = Field(
        default=0.1,
        gt=0,
        allow_inf_nan=False,
        description="How far the classes' shares may move from those in training, as a "
        "Kullback-Leibler divergence in nats.",
    )


class AdversarialLabelDro(NetworkMethod):
    """A network trained against an adversary that changes the classes' shares, within a limit. Its
    probabilities are not those of the training population."""

    id = "adversarial-label-dro"
    title = "Adversarial label DRO"
    family = FAMILY
    needs = _CLASSES
    how = (
        "The plain network is trained further with the classes reweighted by an adversary. It "
        "moves their shares towards the highest loss by mirror ascent, and is pulled back once "
        "they are too far from those in training."
    )
    assumes = (
        "Only the classes' shares change, and by no more than the chosen radius. Its "
        "probabilities are calibrated for the least favourable shares, and not for those of any "
        "site."
    )
    references = (
        'Zhang and others, "Coping with Label Shift via Distributionally Robust Optimisation".',
    )
    settings: AdversarialLabelDroSettings

    def train(self, trainer: "Trainer") -> None:
        from auditor_tableshift.losses import ShiftedClassesLoss

        trainer.run()
        if rate := self.settings.rate:
            loss = ShiftedClassesLoss(trainer.rows, rate, self.settings.radius)
            trainer.run(loss, loss.schedule)
