"""From a table and a folder of scans to a PDF, and the viewer's geometry."""

import nibabel
import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from PySide6.QtCore import QPoint, Qt

from auditor.api import InputError
from auditor.engine.deploy.saved_models import load_model
from auditor.gui.pages.role_table import ROLE
from auditor.gui.state.scans import read_scan
from auditor.gui.widgets.viewer import Viewer


def test_a_cohort_goes_from_files_to_pdf(user, tmp_path):
    rng = np.random.default_rng(0)
    (tmp_path / "scans").mkdir()
    signal, age = rng.normal(size=(2, 61))
    for number in range(1, 61):
        volume = rng.normal(5, 0.2, (6, 7, 5)).astype(np.float32)
        volume[:3] += signal[number]
        nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), tmp_path / f"scans/sub-{number}.nii")
    rows = pd.DataFrame({"id": [f"sub-{n}" for n in range(61)], "age": age, "y": signal + age})
    rows[:59].to_csv(tmp_path / "people.csv", index=False)

    user.will_answer(tmp_path / "people.csv")
    user.click("Open a cohort")
    user.wait()
    cohort = user.bench.data.cohort
    user.will_answer(tmp_path / "scans")
    user.click("Choose a folder")
    user.wait()
    user.pick(cohort.subject, "id")
    user.wait()
    assert [cohort.tabs.tabText(at) for at in range(3)] == [
        "Matched (58)",
        "Rows without a file (1)",
        "Files without a row (2)",
    ]
    assert cohort.viewer.isVisible() and cohort.viewer.scan.values.shape == (6, 7, 5)

    user.click("Next step")
    user.set_cell("y", ROLE, "Target")
    user.set_cell("age", ROLE, "Confounder")
    user.keep_checks("control")
    user.click("Run audit")
    user.wait()
    results, report = user.bench.results, user.session.document.shown.report
    assert report.provenance.rows_used == 58
    assert "failed" not in {finding.outcome for finding in report.findings}
    viewers = []
    for at in range(results.contents.count()):
        results.contents.setCurrentRow(at)
        user.wait()
        assert "could not be drawn" not in user.reads()
        viewers += [v.overlay.shape for v in results.sheet.widget().findChildren(Viewer)]
    assert viewers
    user.export("Export PDF", tmp_path / "audit.pdf")
    assert len(PdfReader(tmp_path / "audit.pdf").pages) > 1
    (tmp_path / "maps").mkdir()
    user.export("Export maps", tmp_path / "maps")
    assert nibabel.load(tmp_path / "maps/removed.nii.gz").shape == (6, 7, 5)
    user.export("Export fitted model", tmp_path / "model")
    assert load_model(tmp_path / "model.safetensors").card.method == "refit"

    user.click("Apply it to new rows")
    user.wait()
    dialog = user.bench.apply_dialog
    for text, path in (("Add tables", "people.csv"), ("Choose a folder", "scans")):
        user.will_answer(tmp_path / path)
        user.click(text, dialog)
        user.wait()
    user.pick(dialog.pickers["subject"], "id")
    user.click("Predict", dialog)
    user.wait()
    assert "of 58 predictions" in user.reads(dialog)
    assert 'Rows with no scan: "sub-0"' in user.reads(dialog)


@pytest.mark.parametrize("flip", [1, -1])
def test_the_left_of_the_head_is_on_the_left_in_true_proportion(qtbot, tmp_path, flip):
    volume = np.zeros((20, 10, 10, 1), dtype=np.float32)
    volume[:10] = 1
    affine = np.diag([flip, 4.0, 2.0, 1.0])
    nibabel.save(nibabel.Nifti1Image(volume[::flip], affine), tmp_path / "left.nii")
    viewer = Viewer()
    qtbot.addWidget(viewer)
    viewer.show_scan(read_scan(tmp_path / "left.nii"))
    viewer.show()
    axial = viewer.planes[2]
    frame = axial.frame(viewer.scan)
    assert frame.height() / frame.width() == pytest.approx(40 / 20)
    front_left = frame.topLeft().toPoint() + QPoint(1, 1)
    front_right = frame.topRight().toPoint() + QPoint(-2, 2)
    picture = axial.grab().toImage()
    assert [picture.pixelColor(at).lightness() for at in (front_left, front_right)] == [255, 0]
    qtbot.mouseClick(axial, Qt.MouseButton.LeftButton, pos=front_left)
    assert viewer.point == (0, 9, 5)


def test_a_damaged_scan_is_named(tmp_path):
    (tmp_path / "broken.nii").write_bytes(b"not a scan")
    with pytest.raises(InputError, match=r"broken\.nii"):
        read_scan(tmp_path / "broken.nii")
