import gzip
import itertools
import os

import nibabel
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from nibabel.eulerangles import euler2mat

from auditor.api import InputError
from auditor_plugins.loaders.nifti.grid import Grid, choose_grid

VOXELS = np.random.default_rng(0).random((4, 6, 8), dtype=np.float32)
AFFINE = from_matvec(np.diag([2.0, 3, 4]), [-5, 7, 11])


def world(shape, affine):
    return apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))


def as_setting(arrays):
    return [*arrays.shape, *arrays.affine[:3].ravel()]


@pytest.mark.parametrize("tilt", [0, 0.2])
def test_all_48_orientations_give_the_same_voxels(cohort, tilt):
    affine = from_matvec(euler2mat(tilt)) @ AFFINE
    paths = []
    for axes in itertools.permutations(range(3)):
        for flips in itertools.product((1, -1), repeat=3):
            turned = nibabel.Nifti1Image(VOXELS, affine).as_reoriented(np.c_[axes, flips])
            paths.append(cohort.add(f"{len(paths)}.nii", turned.dataobj, turned.affine))
    table = cohort.read(*paths)
    np.testing.assert_array_equal(table.arrays.read(), np.stack([VOXELS] * 48))
    np.testing.assert_allclose(table.arrays.affine, affine, atol=1e-4)
    assert "resampled" not in " ".join(table.notes)


def test_ways_of_storing_one_volume(cohort):
    swapped = nibabel.Nifti1Image(VOXELS, AFFINE, nibabel.Nifti1Header(endianness=">"))
    swapped.set_data_dtype(">i2")
    nibabel.save(swapped, cohort.folder / "1.nii")
    in_metres = nibabel.Nifti1Image(VOXELS, np.diag([1e-3, 1e-3, 1e-3, 1]) @ AFFINE)
    in_metres.header.set_xyzt_units("meter")
    nibabel.save(in_metres, cohort.folder / "2.nii")
    cohort.add("3.nii.gz", VOXELS, AFFINE, nibabel.Nifti2Image)
    cohort.add("4.hdr", VOXELS, AFFINE, nibabel.Nifti1Pair)
    cohort.add("5.nii", VOXELS[..., None], AFFINE)
    cohort.add("6.nii", VOXELS.astype(float), AFFINE + np.diag([1e-4, -1e-4, 0, 0]))
    table = cohort.load(range(1, 7))
    np.testing.assert_allclose(table.arrays.read(), np.stack([VOXELS] * 6), atol=1e-4)
    assert "resampled" not in " ".join(table.notes)


def test_coarser_voxels_are_block_means(cohort):
    arrays = cohort.read(cohort.add("a.nii", VOXELS), resolution=2).arrays
    expected = VOXELS.reshape(2, 2, 3, 2, 4, 2).mean(axis=(1, 3, 5))
    np.testing.assert_allclose(arrays.read()[0], expected, rtol=1e-5)
    np.testing.assert_allclose(arrays.affine[:3, 3], 0.5)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_a_small_object_anywhere_in_a_long_image_gives_block_means(cohort, dtype):
    random, images = np.random.default_rng(0), np.zeros((6, 10, 8, 60), dtype)
    for image in images:
        corners = np.sort(random.integers(image.shape, size=(2, 3)), axis=0)
        image[tuple(map(slice, corners[0], corners[1] + 1))] = 3 if dtype == "u1" else -256
    paths = [cohort.add(f"{number}.nii.gz", image) for number, image in enumerate(images)]
    expected = images.reshape(6, 5, 2, 4, 2, 30, 2).mean(axis=(2, 4, 6))
    np.testing.assert_allclose(cohort.read(*paths, resolution=2).arrays.read(), expected, rtol=1e-6)


@pytest.mark.parametrize(("tilt", "resolution"), [(0, 4), (0, 2.5), (0.3, 4)])
def test_a_one_voxel_lesion_keeps_its_size_and_place(cohort, tilt, resolution):
    grid = as_setting(
        cohort.read(cohort.add("a.nii", np.zeros((24,) * 3)), resolution=resolution).arrays
    )
    affine = from_matvec(euler2mat(tilt), [3 * tilt, -3 * tilt, 0])
    for at in range(9, 13):
        lesion = np.zeros((24,) * 3, np.uint8)
        lesion[at, 11, at] = 1
        arrays = cohort.read(cohort.add(f"{at}.nii", lesion, affine), grid=grid).arrays
        volume = arrays.read()[0]
        assert volume.sum() * resolution**3 == pytest.approx(1, abs=0.1 if tilt else 1e-4)
        centre = np.tensordot(volume / volume.sum(), world(arrays.shape, arrays.affine), 3)
        assert np.abs(centre - apply_affine(affine, [at, 11, at])).max() <= resolution / 2


@pytest.mark.parametrize("resolution", [None, 4])
def test_different_affines_are_resampled_in_world_space(cohort, resolution):
    def field(affine, shape=(24, 24, 24)):
        return world(shape, affine) @ [1.0, -2, 3]

    affines = [
        from_matvec(2 * np.eye(3), [-23, -23, -23]),
        from_matvec(np.diag([-2.0, 2, 2]), [25.7, -20.1, -24]),
        from_matvec(2 * euler2mat(0.2, 0.1), 2 * euler2mat(0.2, 0.1) @ np.full(3, -11.5)),
    ]
    paths = [cohort.add(f"{n}.nii", field(a), a) for n, a in enumerate(affines)]
    table = cohort.read(*paths, resolution=resolution)
    arrays = table.arrays
    inner = np.abs(world(arrays.shape, arrays.affine)).max(axis=-1) < 12
    for volume in arrays.read():
        np.testing.assert_allclose(
            volume[inner], field(arrays.affine, arrays.shape)[inner], atol=0.01
        )
    assert "resampled in world space" in " ".join(table.notes)


@pytest.mark.parametrize(
    ("shape", "size", "resolution", "expected"),
    [
        ((20, 60, 1), 1, None, (20, 60, 1)),
        ((32, 32, 32), 1, None, (32, 32, 32)),
        ((182, 218, 182), 1, None, (46, 55, 46)),
        ((91, 109, 91), 2, None, (46, 55, 46)),
        ((1024, 1024, 1), 0.2, None, (342, 342, 1)),
        ((32, 32, 32), 6, 2, (32, 32, 32)),
    ],
)
def test_the_working_grid(shape, size, resolution, expected):
    assert choose_grid([Grid(shape, np.diag([size] * 3 + [1.0]))], resolution, []).shape == expected


def test_single_slices_at_different_depths(cohort):
    paths = [
        cohort.add(f"{n}.nii", VOXELS[:, :, n], from_matvec(np.eye(3), [0, 0, 9 * n]))
        for n in range(3)
    ]
    np.testing.assert_allclose(cohort.read(*paths).arrays.read()[..., 0], VOXELS.T[:3].mT)


def test_an_image_far_from_the_rest_is_named(cohort):
    far = cohort.add("far.nii", affine=from_matvec(np.eye(3), [90, 0, 0]))
    with pytest.raises(InputError, match=r"far\.nii.*outside"):
        cohort.read(cohort.add("a.nii"), cohort.add("b.nii"), far)


def test_nan_voxels_are_counted_and_left_out(cohort):
    voxels = np.full((4, 2, 2), 5, np.float32)
    voxels[:2], voxels[2, 0, 0] = np.nan, np.inf
    table = cohort.read(cohort.add("a.nii", voxels), resolution=2)
    assert table.arrays.read().ravel().tolist() == [0, 5]
    assert any(note.startswith("9 NaN") for note in table.notes)


def test_normalising_spares_masks(cohort):
    lesion = (VOXELS > 0.8).astype(np.uint8)
    paths = [cohort.add(f"{n}.nii", v) for n, v in enumerate([VOXELS, 9 * VOXELS, lesion])]
    for how in ("mean", "z-score"):
        dim, bright, mask = cohort.read(*paths, normalise=how).arrays.read()
        np.testing.assert_allclose(dim, bright, atol=1e-5)
        np.testing.assert_array_equal(mask, lesion)
    masked = cohort.read(paths[0], mask="images/2.nii", normalise="z-score").arrays.read()[0]
    assert not masked[lesion == 0].any() and masked[lesion == 1].std() == pytest.approx(1)


def test_a_series_needs_a_choice(cohort):
    path = cohort.add("bold.nii.gz", np.stack([VOXELS, 3 * VOXELS], axis=-1))
    with pytest.raises(InputError, match=r"bold\.nii\.gz.*2 volumes.*nifti\.volume"):
        cohort.read(path)
    np.testing.assert_allclose(cohort.read(path, volume=1).arrays.read()[0], 3 * VOXELS)
    np.testing.assert_allclose(cohort.read(path, volume="mean").arrays.read()[0], 2 * VOXELS, 1e-6)


def test_damaged_files_are_named_and_leave_nothing_behind(cohort):
    whole = cohort.add("good.nii", np.tile(VOXELS, (9, 9, 9))).read_bytes()
    huge = nibabel.Nifti1Header()
    huge.set_data_shape((10_000,) * 3)
    flipped = bytearray(gzip.compress(whole, compresslevel=0))
    flipped[-100] ^= 1
    unknown_block = gzip.compress(whole[:-99]) + gzip.compress(b"")[:10] + b"\xff" * 99
    for name, content, cause in [
        ("a.nii", whole[:-9], "truncated"),
        ("b.nii.gz", gzip.compress(whole)[:-900], "truncated"),
        ("c.nii.gz", flipped, "damaged"),
        ("g.nii.gz", unknown_block, "damaged"),
        ("d.nii", b"", "not a NIfTI"),
        ("e.nii", b"text" * 200, "not a NIfTI"),
        ("f.nii", huge.binaryblock + bytes(99), "10,000 × 10,000 × 10,000"),
    ]:
        (cohort.folder / name).write_bytes(content)
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            cohort.read(cohort.folder / name)
    assert not list((cohort.root / "cache/confound-auditor/images").iterdir())


def test_the_cache_is_reused_until_a_file_or_setting_changes(cohort):
    path = cohort.add("a.hdr", VOXELS, kind=nibabel.Nifti1Pair)
    first = cohort.read(path)
    inode = first.arrays.path.stat().st_ino
    again = cohort.read(path)
    assert (again.notes, again.files) == (first.notes, first.files)
    assert again.arrays.path.stat().st_ino == inode
    assert cohort.read(path, resolution=2).arrays.shape == (2, 3, 4)

    image = path.with_suffix(".img")
    before = image.stat()
    image.write_bytes((2 * VOXELS).tobytes("F"))
    os.utime(image, ns=(before.st_atime_ns, before.st_mtime_ns))
    changed = cohort.read(path)
    assert changed.files[1] != first.files[1]
    changed.arrays.path.write_bytes(changed.arrays.path.read_bytes()[:-8])
    np.testing.assert_array_equal(cohort.read(path).arrays.read()[0], 2 * VOXELS)


def test_the_cache_is_private_and_bounded(cohort):
    for n in range(4):
        newest = cohort.read(cohort.add(f"{n}.nii", VOXELS), cache_gb=2e-6).arrays.path
    assert newest.exists() and len(list(newest.parent.glob("*.npy"))) == 2
    if os.name == "posix":
        assert all(path.stat().st_mode & 0o077 == 0 for path in newest.parent.iterdir())


def test_new_scans_go_on_a_saved_grid(cohort):
    path = cohort.add("a.nii", VOXELS, AFFINE)
    trained = cohort.read(path, resolution=5).arrays
    np.testing.assert_array_equal(
        cohort.read(path, grid=as_setting(trained)).arrays.read(), trained.read()
    )
    with pytest.raises(InputError, match=r"nifti\.grid"):
        cohort.read(path, grid=[0] * 15)


REFUSED = {
    "analyze.hdr": "Analyze",
    "nifti1.hdr": "only a header",
    "nifti2.hdr": "only a header",
    "row_major.dconn.nii": "CIFTI",
    "example4d.nii.gz": "volumes",
    "example_nifti2.nii.gz": "volumes",
    "functional.nii": "volumes",
    "5D_small.nii": "volumes",
}


def test_files_from_other_programs(cohort, real_data):
    paths = [p for p in real_data.glob("formats/*/*") if {".nii", ".hdr", ".img"} & {*p.suffixes}]
    assert len(paths) > 20
    for path in paths:
        if cause := REFUSED.get(path.name):
            with pytest.raises(InputError, match=f"{path.name}.*{cause}"):
                cohort.read(path)
        if cause in (None, "volumes"):
            plain = nibabel.as_closest_canonical(nibabel.load(path))
            expected = plain.get_fdata().reshape(*plain.shape[:3], -1).mean(axis=-1)
            arrays = cohort.read(path, resolution=0.1, volume="mean").arrays
            np.testing.assert_allclose(arrays.read()[0], np.nan_to_num(expected), rtol=1e-5)
            np.testing.assert_allclose(arrays.affine, plain.affine, atol=1e-4)
    left, right = cohort.read(*real_data.glob("formats/orientation/*")).arrays.read()
    np.testing.assert_allclose(left, right, atol=1e-3)
