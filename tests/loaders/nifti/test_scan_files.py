import nibabel
import nrrd
import numpy as np
import pytest
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat

from auditor.api import InputError
from auditor.gui.state.scans import read_scan
from auditor_plugins.loaders.nifti import NiftiLoader

VOXELS = np.random.default_rng(0).random((4, 6, 8), dtype=np.float32)
AFFINE = from_matvec(euler2mat(0.2) @ np.diag([2.0, 3, 4]), [-5, 7, 11])


def add_nrrd(cohort, name, voxels=VOXELS, space="left-posterior-superior", unit=1, **fields):
    signs = {"left-posterior-superior": [-1, -1, 1], "LAS": [-1, 1, 1], "RAS": [1, 1, 1]}[space]
    affine = np.diag(signs) @ AFFINE[:3] / unit
    directions = [[np.nan] * 3] * (voxels.ndim - 3) + affine[:, :3].T.tolist()
    header = {"space": space, "space directions": directions, "space origin": affine[:, 3]}
    nrrd.write(str(cohort.folder / name), voxels, header | fields)
    return cohort.folder / name


def test_every_format_gives_the_same_volume_here_and_in_the_viewer(cohort):
    turned = nibabel.Nifti1Image(VOXELS, AFFINE).as_reoriented([[0, -1], [2, -1], [1, 1]])
    paths = [
        cohort.add("1.nii.bz2", VOXELS, AFFINE),
        cohort.add("2.mgz", np.asarray(turned.dataobj), turned.affine, nibabel.MGHImage),
        cohort.add("3.mgh", VOXELS, AFFINE, nibabel.MGHImage),
        add_nrrd(cohort, "4.nrrd"),
        add_nrrd(cohort, "5.nhdr", space="RAS", encoding="raw"),
        add_nrrd(cohort, "6.nrrd", space="LAS", unit=10, **{"space units": ["cm"] * 3}),
        add_nrrd(cohort, "7.nrrd", np.stack([VOXELS, 0 * VOXELS])),
    ]
    table = cohort.load(range(1, 8), volume=0)
    np.testing.assert_array_equal(table.arrays.read(), np.stack([VOXELS] * 7))
    np.testing.assert_allclose(table.arrays.affine, AFFINE, atol=1e-4)
    assert not {"resampled", "orientation"} & set(" ".join(table.notes).split())
    for path in paths:
        np.testing.assert_array_equal(read_scan(path).values, VOXELS)


@pytest.mark.parametrize("voxels", [VOXELS, VOXELS[:, :, 0]])
def test_a_nrrd_with_no_space_is_read_and_said_to_have_none(cohort, voxels):
    nrrd.write(str(cohort.folder / "1.nrrd"), voxels, {"spacings": [2] * voxels.ndim})
    table = cohort.load([1])
    np.testing.assert_array_equal(table.arrays.read()[0].squeeze(), voxels[::-1, ::-1])
    assert "no orientation (1)" in " ".join(table.notes)


def test_a_copy_in_another_format_yields_to_the_nifti_file(cohort):
    path = cohort.add("1.nii")
    add_nrrd(cohort, "1.seg.nrrd")
    assert cohort.load([1]).matching.matched == (("1", path),)


def test_only_damaged_files_are_called_so(cohort):
    whole = [cohort.add("a.mgz", VOXELS, kind=nibabel.MGHImage), add_nrrd(cohort, "b.nrrd")]
    for path in whole:
        for content in (path.read_bytes()[:-99], b"", b"text" * 200):
            path.write_bytes(content)
            with pytest.raises(InputError, match=f"{path.name}.*truncated"):
                cohort.read(path)
    (cohort.folder / "c.mha").write_text("ObjectType = Image")
    add_nrrd(cohort, "d.nrrd", np.stack([VOXELS] * 3), kinds=["RGB-color"] + ["domain"] * 3)
    cohort.add("e.mgh", np.ones((2562, 1, 1), np.float32), kind=nibabel.MGHImage)
    add_nrrd(cohort, "f.nhdr", encoding="raw").with_suffix(".raw").unlink()
    causes = {"c.mha": "Convert", "d.nrrd": "colour", "e.mgh": "surface", "f.nhdr": "only a header"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            cohort.read(cohort.folder / name)


def test_the_parts_of_a_file(cohort):
    pair, detached = cohort.add("a.hdr", kind=nibabel.Nifti1Pair), add_nrrd(cohort, "b.nhdr")
    assert NiftiLoader.parts(pair) == (pair.with_suffix(".img"),)
    assert NiftiLoader.parts(pair.with_suffix(".img")) == (pair,)
    assert NiftiLoader.parts(detached) == (detached.with_suffix(".raw.gz"),)
    assert NiftiLoader.parts(cohort.add("c.nii")) == NiftiLoader.parts(cohort.root / "x.onnx") == ()


def test_a_qform_that_mirrors_the_sform_needs_a_choice(cohort):
    image = nibabel.Nifti1Image(VOXELS, np.eye(4))
    image.set_qform(from_matvec(euler2mat(0.3), [4, 5, 6]), code=1)
    image.set_sform(np.eye(4), code=2)
    nibabel.save(image, cohort.folder / "1.nii")
    np.testing.assert_array_equal(cohort.load([1]).arrays.read()[0], VOXELS)

    image.set_qform(np.diag([-1, 1, 1, 1]), code=1)
    nibabel.save(image, cohort.folder / "1.nii")
    with pytest.raises(InputError, match=r"1\.nii.*qform.*sform.*nifti\.transform=qform"):
        cohort.load([1])
    np.testing.assert_array_equal(cohort.load([1], transform="sform").arrays.read()[0], VOXELS)
    by_qform = cohort.load([1], transform="qform")
    np.testing.assert_array_equal(by_qform.arrays.read()[0], VOXELS[::-1])
    assert "the qform was used" in " ".join(by_qform.notes)
    assert "swapped" in read_scan(cohort.folder / "1.nii").note


def test_a_wrong_unit_never_empties_an_image(cohort):
    def with_unit(number, unit):
        image = nibabel.Nifti1Image(VOXELS, AFFINE)
        image.header.set_xyzt_units(unit)
        nibabel.save(image, cohort.folder / f"{number}.nii")

    for number, unit in enumerate(["mm", "unknown", "meter", "micron"], start=1):
        with_unit(number, unit)
    assert "metres" not in " ".join(cohort.load([1, 2]).notes)
    table = cohort.load([1, 2, 3])
    np.testing.assert_array_equal(table.arrays.read(), np.stack([VOXELS] * 3))
    assert "metres" in " ".join(table.notes)
    with pytest.raises(InputError, match=r"4\.nii.*unit of length"):
        cohort.load([1, 2, 4])


def regions(count, side=5):
    """A label map of cubes, whose edges do not follow those of a 2 mm grid."""
    codes = 3 * np.random.default_rng(0).integers(count, size=(6, 6, 6), dtype=np.int16)
    return np.kron(codes, np.ones((side,) * 3, np.int16))


@pytest.mark.parametrize(
    "labels", [regions(4), regions(90), regions(90).astype(np.float32), regions(8, side=1)]
)
def test_labels_are_never_averaged_or_rescaled(cohort, labels):
    mirrored = nibabel.Nifti1Image(labels, np.eye(4)).as_reoriented([[0, -1], [1, 1], [2, -1]])
    cohort.add("1.nii", labels)
    cohort.add("2.nii", np.asarray(mirrored.dataobj), mirrored.affine)
    cohort.add("3.nii", np.where(labels == 3, labels, 0))
    table = cohort.load([1, 2, 3], resolution=2, normalise="mean")
    first, second, one_label = table.arrays.read()
    np.testing.assert_array_equal(first, labels[1::2, 1::2, 1::2])
    np.testing.assert_array_equal(second, first)
    assert set(one_label.ravel()) <= {0, 3} and "taken as label maps" in " ".join(table.notes)
    averaged = cohort.load([1], resolution=2, values="intensities").arrays.read()
    assert averaged.mean() == pytest.approx(labels.mean())


@pytest.mark.parametrize("mean", [2, 300])
def test_whole_intensities_are_averaged_and_not_mixed_with_labels(cohort, mean):
    counts = np.pad(np.random.default_rng(0).poisson(mean, (20, 20, 20)), 5).astype(np.int16)
    cohort.add("1.nii", counts)
    table = cohort.load([1], resolution=2)
    assert table.arrays.read().mean() == pytest.approx(counts.mean())
    assert "label" not in " ".join(table.notes)
    cohort.add("2.nii", regions(4))
    with pytest.raises(InputError, match=r"2\.nii.*label map.*1\.nii.*nifti\.values"):
        cohort.load([1, 2])
