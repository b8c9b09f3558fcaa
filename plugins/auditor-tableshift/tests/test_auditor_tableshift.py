import subprocess
import sys
from dataclasses import replace

import pytest

from auditor.api import Outline
from auditor.neural.group_losses import WorstGroupLoss
from auditor.neural.invariance import InvarianceLoss
from auditor.testing import conformance_cases
from auditor_tableshift import auditor_methods
from auditor_tableshift.losses import ShiftedClassesLoss, TailLoss

BRIEF = {"steps": 10, "rounds": 2}


@pytest.mark.parametrize("method", auditor_methods(), ids=lambda method: method.id)
def test_conformance(method, monkeypatch):
    for loss in (InvarianceLoss, WorstGroupLoss, TailLoss, ShiftedClassesLoss):
        monkeypatch.setattr(loss, "schedule", replace(loss.schedule, steps=5))
    fields = method.settings_model().model_fields
    for case in conformance_cases(method, {k: v for k, v in BRIEF.items() if k in fields}):
        case()


def test_no_method_runs_unasked():
    study = Outline("binary", environments=3, covariates=5, confounders=1)
    assert not any(method.thorough or method.by_default(study) for method in auditor_methods())


def test_loading_the_package_imports_none_of_its_libraries():
    libraries = {"torch", "fairlearn", "sklearn", "torch_frame", "rtdl_revisiting_models"}
    code = f"import sys; sys.path = {sys.path}; import auditor_tableshift; "
    code += f"sys.exit(len({libraries} & set(sys.modules)))"
    assert subprocess.call([sys.executable, "-c", code]) == 0
