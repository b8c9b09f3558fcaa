import numpy as np
import pytest

from auditor.api import HeatMap, Series, TableBlock, Volume, VolumeSlices, XYChart

CUBE = Volume.pack("Cube", np.ones((2, 2, 2)))
SHIFTED = [Series(name="", x=[x], y=[0]) for x in (0, 1)]


@pytest.mark.parametrize(
    ("kind", "fields", "words"),
    [
        (TableBlock, {"title": "", "columns": ["a", "b"], "rows": [["1"]]}, "1 cells in a row"),
        (Series, {"name": "", "x": [1, 2], "y": [1]}, "1 values of y for 2"),
        (Series, {"name": "", "x": [1], "y": [1], "low": [0]}, "0 values of high"),
        (HeatMap, {"title": "", "rows": ["a"], "columns": [], "values": []}, "0 rows of values"),
        (HeatMap, {"title": "", "rows": ["a"], "columns": [], "values": [[1]]}, "values in a row"),
        (
            XYChart,
            {"title": "", "x_axis": "", "y_axis": "", "series": SHIFTED, "slider": True},
            "share their x",
        ),
        (Volume, dict(CUBE, shape=(10**4,) * 3), "at most"),
        (Volume, dict(CUBE, shape=(-2, -2, 2)), "greater than 0"),
        (Volume, dict(CUBE, shape=(2, 2, 1)), "stored values"),
        (Volume, dict(CUBE, shape=(2, 2, 3)), "stored values"),
        (Volume, dict(CUBE, data="AAAA"), "cannot be unpacked"),
        (VolumeSlices, {"title": "", "background": CUBE, "voxel_size": (1, 0, 1)}, "positive"),
        (
            VolumeSlices,
            {"title": "", "background": CUBE, "overlays": [Volume.pack("", np.ones((1, 2, 4)))]},
            "background's shape",
        ),
    ],
)
def test_parts_that_do_not_fit_are_refused(kind, fields, words):
    with pytest.raises(ValueError, match=words):
        kind(**fields)


def test_an_empty_map_has_no_range():
    empty = Volume.pack("Empty", np.zeros((2, 3, 4)))
    assert (empty.low, empty.high) == (0, 0)
    assert not empty.unpack().any()
