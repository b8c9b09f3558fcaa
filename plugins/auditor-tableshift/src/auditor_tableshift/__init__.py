"""Thirteen methods of the TableShift benchmark. No library is imported until one is fitted."""

from auditor.api import Method, hookimpl
from auditor_tableshift.architectures import FtTransformer, Node, ResNet, Saint, TabTransformer
from auditor_tableshift.expgrad import ExpGrad
from auditor_tableshift.generalisation import CausIrl, IbErm, IbIrm, Mixup
from auditor_tableshift.robust import AdversarialLabelDro, Dro, LabelDro

AUDITOR_API = 1


@hookimpl
def auditor_methods() -> list[type[Method]]:
    return [
        *(Dro, LabelDro, AdversarialLabelDro),
        *(CausIrl, IbErm, IbIrm, Mixup),
        *(ResNet, FtTransformer, Saint, Node, TabTransformer),
        ExpGrad,
    ]
