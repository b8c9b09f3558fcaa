"""Reads positions and colours back from the rendered page."""

import numpy as np
import pytest
from scipy import ndimage

from auditor.api import HeatMap, Interval, IntervalChart, Series, Volume, VolumeSlices, XYChart
from exporters.pdf.reading import Pdf
from exporters.pdf.sample_reports import blob, report, section

SHAPE = (20, 24, 10)


def drawn(block):
    """The PDF, then the pixels and the words of the page that holds the block."""
    pdf = Pdf(report(section(block)))
    page = next(number for number in range(len(pdf.pages)) if pdf.says("Figure 1.", number))
    return pdf, pdf.pixels(page), pdf.words[page]


def middles(words, text):
    return [((box[0] + box[2]) / 2, (box[1] + box[3]) / 2) for word, box in words if word == text]


def slices(*overlays, shape=SHAPE):
    return VolumeSlices(
        title="Maps",
        background=Volume.pack("Mean", np.zeros(shape)),
        overlays=tuple(Volume.pack(f"Map{n}", values) for n, values in enumerate(overlays)),
        voxel_size=(2, 2, 4),
    )


def planes(pixels):
    """The picture of each plane, from left to right."""
    dark = ndimage.binary_fill_holes(
        ndimage.binary_opening(pixels.max(axis=2) < 10, np.ones((5, 5)))
    )
    boxes = ndimage.find_objects(ndimage.label(dark)[0])
    return [pixels[box] for box in sorted(boxes, key=lambda box: box[1].start)]


def test_an_interval_lies_between_its_ticks():
    intervals = (Interval(label="Row", value=30, low=20, high=60),)
    chart = IntervalChart(title="Chart", axis="Size", intervals=intervals, reference=0)
    _, pixels, words = drawn(chart)
    ((_, y),) = middles(words, "Row")
    band = pixels[round(y) - 2 : round(y) + 2]
    blue = band[..., 2] - band[..., 0] > 60
    ends = np.flatnonzero(blue.any(axis=0))[[0, -1]]
    ticks = [next(x for x, at in middles(words, name) if at > y) for name in ("20", "60")]
    assert ends == pytest.approx(ticks, abs=2)


@pytest.mark.parametrize("slider", [False, True])
def test_a_sliders_curve_has_no_markers(slider):
    level = Series(name="", x=range(5), y=[1] * 5)
    _, pixels, _ = drawn(XYChart(title="", x_axis="", y_axis="", series=(level,), slider=slider))
    blue = pixels[..., 2] - pixels[..., 0] > 100
    line = blue.sum(axis=1).argmax()
    thickness = blue[line - 5 : line + 5].sum(axis=0)
    assert (thickness.max() <= 2) == slider


def test_a_line_and_its_band_stop_at_an_undefined_value():
    y = (50, 50, None, 50, 50)
    ends = {end: [each and each + step for each in y] for end, step in (("low", -5), ("high", 5))}
    series = Series(name="", x=range(20, 25), y=y, **ends)
    _, pixels, words = drawn(XYChart(title="", x_axis="", y_axis="", series=(series,)))
    (_, band), (_, line) = middles(words, "52")[0], middles(words, "50")[0]
    ticks = [middles(words, f"{x:g}")[0][0] for x in series.x]
    between = np.convolve(ticks, [0.5, 0.5], "valid").round().astype(int)

    def tinted(level):
        blueness = (pixels[..., 2] - pixels[..., 0])[round(level) - 2 : round(level) + 2]
        return blueness[:, between].max(axis=0)

    assert [each > 15 for each in tinted(band)] == [True, False, False, True]
    assert [each > 80 for each in tinted(line)] == [True, False, False, True]


def test_each_panel_of_a_long_forest_plot_names_only_its_own_series():
    intervals = tuple(Interval(label=f"row{n}", series=f"<{n // 2}>", value=n) for n in range(60))
    pdf = Pdf(report(section(IntervalChart(title="Chart", axis="", intervals=intervals))))
    assert pdf.says("Figure 1, continued")
    assert {pdf.text.count(f"<{n}>") for n in range(30)} <= {1, 2}
    assert all(pdf.says(f"<{n // 2}>", pdf.page_with(f"row{n}{n}.0")) for n in (10, 35, 59))


def test_a_reference_is_named_and_takes_no_colour():
    ideal = Series(name="Ideal", x=(0, 1), y=(0, 1), style="reference")
    series = (ideal, Series(name="Model", x=(0, 1), y=(0.2, 0.7)))
    pdf, pixels, _ = drawn(XYChart(title="", x_axis="", y_axis="", series=series))
    blueness = pixels[..., 2] - pixels[..., 0]
    assert pdf.says("Ideal") and blueness.max() > 100 and blueness.min() > -20


def test_a_heat_map_colours_the_cell_that_its_labels_name():
    values = ((0.0, 2.0), (-2.0, None))
    chart = HeatMap(title="Chart", rows=("Upper", "Lower"), columns=("West", "East"), values=values)
    _, pixels, words = drawn(chart)

    def redness(row, column):
        red, _, blue = pixels[
            round(middles(words, row)[0][1]), round(middles(words, column)[0][0]) + 25
        ]
        return red - blue

    assert redness("Upper", "East") > 50
    assert redness("Lower", "West") < -50
    assert abs(redness("Upper", "West")) < 5
    assert redness("Lower", "East") == 0


def test_the_peak_is_in_a_region_and_not_a_stray_voxel():
    values = -blob(SHAPE, (4, 16, 6))
    values[18, 2, 1] = 1.5
    assert slices(values).peaks() == [(4, 16, 6)]


def test_slices_have_true_aspect_and_orientation():
    # Low x is the subject's left, high y is anterior and high z is superior.
    pdf, pixels, words = drawn(slices(blob(SHAPE, (5, 16, 6), width=0.8)))
    assert pdf.says("Sagittal, slice 6 of 20")
    # Where the peak lies in each plane, as shares of its height and width from the top left.
    # The first two are 40 mm tall, and are padded to the 48 mm of the third.
    expected = [(18 / 48, 16.5 / 24), (18 / 48, 5.5 / 20), (7.5 / 24, 5.5 / 20)]
    for plane, at in zip(planes(pixels), expected, strict=True):
        centre = np.argwhere(plane[..., 0] > 60).mean(axis=0) + 0.5
        assert centre / plane.shape[:2] == pytest.approx(at, abs=0.02)
    # Voxels are twice as tall as they are wide, so the blob is too.
    inner = [plane[2:-2, 2:-2, 0] for plane in planes(pixels)]
    extents = [np.ptp(np.argwhere(red > 60), axis=0) + 1 for red in inner]
    assert [down / across for down, across in extents] == pytest.approx([2, 2, 1], rel=0.1)
    for (left, _), (right, _) in zip(middles(words, "L")[1:], middles(words, "R")[1:], strict=True):
        assert left < right


def test_overlays_are_cut_at_the_same_millimetres_and_thresholded():
    first, second = blob(SHAPE, (5, 16, 6), width=1), 0.4 * blob(SHAPE, (15, 4, 2), width=1)
    block = slices(first, second).model_copy(update={"origin": (-20, -30, 8), "threshold": 0.3})
    pdf, _, words = drawn(block)
    assert len(middles(words, "−10")) == len(middles(words, "−22")) == 1
    assert pdf.says("Values under 0.300 in size have no colour")
    _, pixels, _ = drawn(slices(second, first).model_copy(update={"threshold": 0.5}))
    # One peak is left, and the weaker map shows nothing there or anywhere.
    assert sum(plane[2:-2, 2:-2].max() > 40 for plane in planes(pixels)) == 3


def test_overlays_share_one_colour_scale():
    values = blob(SHAPE, (10, 12, 5), width=1)
    pdf, pixels, _ = drawn(slices(4 * values, 0.1 * values))
    strong, weak = (plane.max() for plane in planes(np.vstack([pixels, pdf.pixels(3)]))[:2])
    assert pdf.says("0 2.000 4.000")
    assert strong > 200
    assert weak < 40


def test_an_empty_overlay_does_not_set_the_scale():
    pdf, _, _ = drawn(slices(0.02 * blob(SHAPE, (10, 12, 5)), np.zeros(SHAPE)))
    assert pdf.says("0 0.010 0.020")


def test_a_single_slice_is_drawn_once():
    pdf, pixels, _ = drawn(slices(blob((20, 20, 1), (9, 9, 0), width=1), shape=(20, 20, 1)))
    assert len(planes(pixels)) == 1
    assert pdf.says("Axial, slice 1 of 1")
    assert not pdf.says("Sagittal")
