import json

import nibabel
import numpy as np
import pytest
from nibabel.affines import from_matvec

from auditor.api import InputError

VOXELS = np.random.default_rng(0).random((8, 8, 8), dtype=np.float32)
HALF = (np.indices((8, 8, 8))[0] < 4).astype(np.uint8)


def test_every_file_of_a_mask_is_hashed(cohort):
    cohort.add("1.nii", VOXELS)
    digests = []
    for mask in (HALF, 1 - HALF):
        cohort.add("mask.hdr", mask, kind=nibabel.Nifti1Pair)
        digests.append({file.name: file for file in cohort.load([1], mask="images/mask.hdr").files})
    assert [name for name in digests[0] if digests[0][name] != digests[1][name]] == ["mask.img"]
    assert "mask.hdr" in digests[0] and len(cohort.load([1]).files) == 2


@pytest.mark.parametrize("values", ["intensities", "labels"])
def test_a_new_scan_is_prepared_as_in_training_whatever_is_beside_it(cohort, values):
    for number in (1, 2, 3):
        voxels = VOXELS * number if values == "intensities" else (VOXELS > 0.5) + (HALF * number)
        if values == "labels" and number == 3:
            voxels = 5 * (VOXELS > 0.5)  # Alone, it would pass for a mask.
        series = np.stack([0 * voxels, voxels], axis=-1).astype(np.float32)
        cohort.add(f"{number}.nii", series, from_matvec(np.eye(3), [0.7 * number, 0, 0]))
    cohort.add("mask.nii", HALF)
    options = {"mask": "images/mask.nii", "normalise": "z-score", "volume": 1, "resolution": 2}
    trained = cohort.load([1, 2, 3], **options)
    saved, expected = trained.preparation, trained.arrays.read()
    assert saved.description["settings"]["values"] == values
    assert "mask" not in json.dumps(saved.description) and expected[2].any()

    cohort.add("mask.nii", 1 - HALF)
    for row, number in enumerate((1, 2, 3)):
        alone = cohort.load([number], preparation=saved).arrays.read()[0]
        np.testing.assert_array_equal(alone, expected[row])
    again = cohort.load([1, 2, 3], preparation=saved, mask="images/mask.nii", normalise="none")
    np.testing.assert_array_equal(again.arrays.read(), expected)
    assert "nifti.mask" in cohort.notes[0] and "nifti.normalise" in cohort.notes[0]


def test_two_models_with_other_masks_do_not_share_a_cache_entry(cohort):
    cohort.add("1.nii", VOXELS)
    for mask in (HALF, 1 - HALF):
        cohort.add("mask.nii", mask)
        saved = cohort.load([1], mask="images/mask.nii").preparation
        np.testing.assert_array_equal(
            cohort.load([1], preparation=saved).arrays.read()[0], VOXELS * mask
        )


def test_new_scans_are_found_by_the_saved_pattern_and_must_be_of_the_same_kind(cohort):
    path = cohort.add("sub-1_T1w.nii")
    cohort.add("sub-1_T2w.nii")
    saved = cohort.load([1], pattern="T1w").preparation
    assert cohort.load([1], preparation=saved).matching.matched == (("1", path),)
    with pytest.raises(InputError, match=r"T2w.*T1w for the model's"):
        cohort.load([1], preparation=saved, pattern="T2w")


def test_a_model_of_format_1_keeps_its_averaging_and_is_told_of_its_mask(cohort):
    labels = (HALF + 2 * (VOXELS > 0.5)).astype(np.uint8)
    cohort.add("1.nii", labels)
    cohort.add("mask.nii", np.ones_like(HALF))
    grid = [4, 4, 4, *from_matvec(2 * np.eye(3), [0.5] * 3)[:3].ravel()]
    volume = cohort.load([1], grid=grid, mask="images/mask.nii").arrays.read()[0]
    np.testing.assert_allclose(volume, labels.reshape(4, 2, 4, 2, 4, 2).mean(axis=(1, 3, 5)))
    assert "beside this table" in cohort.notes[0]
