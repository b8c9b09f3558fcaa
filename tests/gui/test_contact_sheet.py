"""Bad scans are shown worst first, and overruling one is an edit of the study."""

import nibabel
import numpy as np
import pandas as pd

from auditor.engine.study.study_file import save_study, starting_study
from tests.loaders.nifti.heads import AFFINE, head


def test_the_user_checks_the_scans_overrules_one_and_chooses_an_atlas(user, tmp_path):
    names = [f"{number}.nii" for number in range(12)]
    for number, name in enumerate(names):
        scan = head(number)[:, :, :: -1 if number == 7 else 1]
        nibabel.save(nibabel.Nifti1Image(scan, AFFINE), tmp_path / name)
    pd.DataFrame({"path": names, "y": np.arange(12)}).to_csv(tmp_path / "people.csv", index=False)
    user.will_answer(tmp_path / "people.csv")
    user.click("Open a cohort")
    user.wait()
    cohort = user.bench.data.cohort
    user.pick(cohort.paths, "path")
    user.wait()
    user.click("Check the scans")
    user.wait()
    sheet = cohort.sheet
    assert sheet.status.text() == "12 scans: 1 flagged, 1 left out."
    assert sheet.pictures.item(0).text() == "7.nii\nflipped\nleft out"

    sheet.pictures.setCurrentRow(0)
    user.click("Keep", sheet)
    user.wait()
    assert sheet.pictures.item(0).text().endswith("kept by your choice")
    (code,) = user.session.study.settings["nifti"]["keep"]
    assert "7.nii" not in code
    user.session.undo()
    user.wait()
    assert not user.session.study.settings and not sheet.pictures.isVisible()

    user.will_answer(tmp_path / "0.nii")
    user.click("Choose an atlas")
    user.wait()
    save_study(user.session.study, tmp_path / "study.toml", user.session.registry)
    assert starting_study([tmp_path / "study.toml"]).data.atlas == tmp_path / "0.nii"
