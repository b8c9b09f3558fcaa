import numpy as np
import pandas as pd
import pytest

from auditor.api import InputError
from auditor_plugins.loaders.nifti.matching import list_images, match_subjects

NAMINGS = {
    "a prefix, and ids inside ids": {
        "sub-2": "bwsrsub-2_lesion.nii",
        "sub-20": "bwsrsub-20_lesion.nii",
        "sub-3": None,
        None: "bwsrsub-30_lesion.nii",
    },
    "padding": {"007": "sub-007.nii", "50772": "sub-0050772.nii"},
    "padding that two ids share": {"7": None, "07": None, "1": "1.nii", None: "007.nii"},
    "exact before padded": {"7": "sub-7.nii", "07": "sub-07.nii"},
    "other numbers in the name": {"1": None, "2": "2_T1.nii", "3": "3_T1.nii", None: "9_T1.nii"},
    "a counter": {"1": None, "2": "p2_scan_1.nii", "3": "p3_scan_1.nii", None: "p9_scan_1.nii"},
    "ids in parts": {"IXI012-HH-1211": "IXI012-HH-1211_T1.nii", "IXI012-HH-12": None},
    "the first number": {"12": "IXI012-HH-13_T1.nii", "13": "IXI013-Guys-0702_T1.nii"},
    "a letter after": {"12": None, "13": "13.nii", None: "12a.nii"},
    "case": {"ab": "ab.nii", "AB": "x_AB.nii", "Cd": "CD.nii"},
    "folders": {"A1": "site1/A1/t1.nii", "A2": "site2/A2/t1.nii"},
    "BIDS": {
        "01": "sub-01/ses-02/anat/sub-01_ses-02_T1w.nii",
        "02": None,
        "sub-x3": "sub-x3/anat/sub-x3_T1w.nii",
    },
}


@pytest.mark.parametrize("naming", NAMINGS)
def test_ids_find_their_files(naming, cohort):
    files = NAMINGS[naming]
    paths = {id: cohort.add(name) for id, name in files.items() if name}
    spare = paths.pop(None, None)
    matching = cohort.load([id for id in files if id], preview=True).matching
    assert dict(matching.matched) == paths
    assert list(matching.rows_without_file) == [id for id in files if not files[id]]
    assert matching.files_without_row == ((spare,) if spare else ())


def test_rows_keep_their_own_image_and_position(cohort):
    for number in (101, 102, 109):
        cohort.add(f"sub-{number}.nii", np.full((2, 2, 2), number, np.float32))
    table = cohort.load(["sub-102", "sub-105", "sub-101", "sub-102"])
    assert table.arrays.read()[:, 0, 0, 0].tolist() == [102, 101, 102]
    assert list(table.cells.index) == [0, 2, 3] and table.dropped == {"no image": 1}
    assert "10" not in repr((table.notes, [file.name for file in table.files]))


def test_several_candidates_are_settled_by_the_pattern_offered(cohort):
    first = cohort.add("sub-1/anat/sub-1_T1w.nii")
    cohort.add("sub-1/anat/sub-1_T2w.nii")
    cohort.add("sub-1/anat/._sub-1_T1w.nii")
    cohort.add("derivatives/sub-1/sub-1_T1w.nii")
    with pytest.raises(InputError, match=r"2 images.*sub-1_T2w\.nii.*nifti\.pattern=\*T1w\.nii"):
        cohort.load(["sub-1"])
    assert cohort.load(["sub-1"], pattern="*T1w.nii").matching.matched == (("sub-1", first),)


def test_a_column_of_paths(cohort):
    cohort.add("a.nii")
    table = cohort.read("images/a.nii", "images\\a.nii", "images/gone.nii", "")
    assert len(table.arrays) == 2 and table.dropped == {"no image": 2}
    assert table.matching.rows_without_file == ("images/gone.nii", "row 4")


def test_the_preview_shows_columns_before_a_subject_is_tagged(cohort):
    cohort.add("sub-1.nii").write_bytes(b"never opened")
    untagged = cohort.load(["1"], subject=None, preview=True)
    assert list(untagged.cells) == ["id", "age"] and "column of ids" in untagged.notes[0]
    assert len(cohort.load(["1"], preview=True).matching.matched) == 1


def test_nothing_to_match(cohort):
    with pytest.raises(InputError, match="holds no NIfTI"):
        cohort.load(["1"])
    cohort.add("sub-1.nii")
    with pytest.raises(InputError, match=r'"2".*"sub-1\.nii"'):
        cohort.load(["2"])
    with pytest.raises(InputError, match="--subject"):
        cohort.load(["1"], subject=None)


def test_real_cohorts(real_data):
    for table, folder, expected in (
        ("stroke/participants.tsv", "stroke/lesions", 1265),
        ("ixi/participants.csv", "ixi/t1_6mm", 181),
    ):
        ids = pd.read_csv(real_data / table, sep=None, engine="python").iloc[:, 0].tolist()
        matched = match_subjects(ids, list_images(real_data / folder, None), real_data / folder, [])
        assert len(matched) == expected
        assert all(f"{id}_" in path.name for id, (path,) in matched.items())
