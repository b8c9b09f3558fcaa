import numpy as np
import pytest
from nibabel.affines import from_matvec

from auditor.api import InputError, Roles, Source
from auditor.engine.data.binding import bind
from auditor.testing import make_context
from tests.loaders.nifti.heads import raw_heads, write

SCANS = np.random.default_rng(0).random((24, 4, 4, 4), dtype=np.float32)
TWO_MM = from_matvec(2 * np.eye(3), [0.5] * 3)
# At 1 mm: the left half, a part of the right, and one voxel, which is an eighth of a scan's.
LABELS = np.zeros((8, 8, 8), np.int16)
LABELS[:4], LABELS[4:, :3], LABELS[7, 7, 7] = 3, 10, 200


def plain_means(scan):
    fine = np.kron(scan, np.ones((2, 2, 2)))
    return [fine[label == LABELS].mean() for label in (3, 10, 200)]


@pytest.fixture
def ids(cohort):
    for number, scan in enumerate(SCANS):
        cohort.add(f"{number}.nii", scan, TWO_MM)
    cohort.atlas = cohort.add(
        "../atlas.nii.gz", LABELS[::-1], from_matvec(np.diag([-1, 1, 1]), [7, 0, 0])
    )
    return list(range(len(SCANS)))


def test_regions_are_averaged_in_world_space_and_kept_with_a_model(cohort, ids):
    table = cohort.load(ids, columns={"y": SCANS[:, 0, 0, 0]})
    regions, columns = table.arrays.regions, ["region 3", "region 10", "region 200"]
    np.testing.assert_allclose(table.cells[columns], list(map(plain_means, SCANS)), rtol=1e-5)
    np.testing.assert_allclose(regions.sizes, [32, 12, 1 / 8])
    assert regions.labels[[0, 3, 3, 3], [0, 0, 3, 3], [0, 0, 3, 0]].tolist() == [1, 2, 3, 0]

    data = bind(table, Roles(target="y"), Source(images=cohort.folder)).data
    assert list(data.x) == columns
    context = make_context()
    features = context.backbone("voxels").fit(data, context)
    weights = np.random.default_rng(1).normal(size=features.transform(data).shape[1])
    outputs, slope = features.transform(data) @ weights, features.gradient(data, weights)
    np.testing.assert_allclose(
        np.tensordot(SCANS - SCANS[0], slope, 3), outputs - outputs[0], atol=1e-3
    )

    cohort.atlas.unlink()
    cohort.atlas = None
    again = cohort.load([5], preparation=table.preparation)
    assert again.cells[columns].to_numpy().tolist() == table.cells[columns][5:6].to_numpy().tolist()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("atlas.tsv", "index\tcolor\tname\n0\t#000\tNone\n3\t#f00\tLeft side\n10\t#0f0\tage\n"),
        ("atlas.csv", "Region;ID\r\nLeft side;3\r\nage;10\r\n"),
        ("atlas.csv", "3,Left side\n10,age\n"),
        ("atlas.txt", "# A table of colours\n3  Left side  220 20 10 0\n 10 age 1 2 3 0"),
        ("atlas.nii.txt", "3 Left side 2001\r\n10 age 2002\r\n"),
        ("atlas.txt", '  3  255 0 0  1 1 1  "Left side"\n 10  0 255 0  1 1 1  "age"\n'),
    ],
)
def test_names_come_from_a_table_beside_the_atlas(cohort, ids, name, text):
    (cohort.root / name).write_text(text)
    table = cohort.load(ids)
    assert table.arrays.regions.names == ("Left side", "age", "region 200")
    assert list(table.cells)[1:] == ["age", "Left side", "age (atlas)", "region 200"]
    assert name in [file.name for file in table.files]


def test_what_is_no_atlas_of_these_scans_is_refused(cohort, ids):
    for voxels, affine, cause in [
        (SCANS[0], TWO_MM, "not a label image"),
        (np.stack([LABELS] * 2, -1), TWO_MM, "2 volumes"),
        (LABELS, from_matvec(np.eye(3), [50, 0, 0]), "one space"),
    ]:
        cohort.add("../atlas.nii.gz", voxels, affine)
        with pytest.raises(InputError, match=cause):
            cohort.load(ids)
    cohort.add("../atlas.nii.gz", np.digitize(LABELS, [1, 5, 50]).astype(np.int16))
    for text, cause in [
        ("index,name\n0,a\n1,b\n2,c\n", "from 0"),
        ("index,name\n7,a\n8,b\n", "none"),
    ]:
        (cohort.root / "atlas.csv").write_text(text)
        with pytest.raises(InputError, match=cause):
            cohort.load(ids)


def test_channels_by_pattern_by_column_and_from_a_series(cohort, ids):
    for number in (0, 1, 2):
        cohort.add(f"sub-{number}_T1w.nii", SCANS[number], TWO_MM)
        cohort.add(f"both/{number}.nii", np.stack(SCANS[[number, number + 9]], -1), TWO_MM)
    for number in (0, 2):
        cohort.add(f"sub-{number}_FLAIR.nii", SCANS[number + 9], TWO_MM)
    expected = np.stack([SCANS[[0, 2]], SCANS[[9, 11]]], -1)
    table = cohort.load([0, 1, 2], channels=["T1w", "FLAIR"])
    np.testing.assert_array_equal(table.arrays.read(), expected)
    assert table.arrays.channels == ("T1w", "FLAIR") and table.dropped == {"no image": 1}
    np.testing.assert_allclose(
        table.cells["region 3 (FLAIR)"], SCANS[[9, 11], :2].mean((1, 2, 3)), 1e-5
    )

    t1, flair = ([f"images/sub-{n}_{kind}.nii" for n in (0, 2)] for kind in ("T1w", "FLAIR"))
    listed = cohort.read(*t1, columns={"flair": flair}, channels=["flair"])
    series = cohort.read("images/both/0.nii", "images/both/2.nii", volume="all")
    for each in (listed, series):
        np.testing.assert_array_equal(each.arrays.read(), expected)

    with pytest.raises(InputError, match="same file"):
        cohort.load([0], channels=["T1w", "sub-0_T1"])
    with pytest.raises(InputError, match="trained on 2 images"):
        cohort.load([0], preparation=table.preparation, channels=["T1w"])


def test_later_channels_follow_the_first_onto_the_template(cohort):
    scans = raw_heads(12)
    write(cohort, [scan / 1000 for scan in scans], "{:02}_FA.nii")
    volumes = cohort.load(
        write(cohort, scans, "{:02}_T1w.nii"), channels=["T1w", "FA"]
    ).arrays.read()
    for volume, scan in zip(volumes, scans, strict=True):
        assert np.corrcoef(volume.reshape(-1, 2).T)[0, 1] > 0.9999
        assert volume[..., 1].max() <= scan.max() / 1000 < 1.2 < volume[..., 0].max()


def test_voxel_components_do_not_depend_on_a_channels_units(cohort):
    scores, context = [], make_context()
    for unit in (1, 1000):
        for number, scan in enumerate(SCANS):
            cohort.add(f"{number}.nii", np.stack([scan, unit * SCANS[number - 1] ** 2], -1))
        table = cohort.load(range(24), volume="all", columns={"y": SCANS[:, 0, 0, 0]})
        data = bind(table, Roles(target="y"), Source(images=cohort.folder)).data
        scores.append(context.backbone("voxels").fit(data, context).transform(data)[:, :5])
    np.testing.assert_allclose(np.abs(scores[0]), np.abs(scores[1]), atol=1e-3)
