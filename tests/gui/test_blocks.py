"""Every kind of block is drawn, with its numbers right and its text literal."""

from typing import get_args

import numpy as np
import pyqtgraph as pg
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QImage, QTextDocument, QTextLayout
from PySide6.QtWidgets import QApplication, QLabel, QPushButton, QSlider

from auditor.api import (
    PALETTE,
    Block,
    HeatMap,
    Interval,
    IntervalChart,
    Panel,
    PanelChart,
    Series,
    TableBlock,
    TextBlock,
    Volume,
    VolumeSlices,
    XYChart,
)
from auditor.gui.blocks.chart import Chart
from auditor.gui.blocks.plots import Slider
from auditor.gui.blocks.render import RENDERERS, render_block
from auditor.gui.blocks.table import CellsView
from auditor.gui.widgets.pickers import Picker
from auditor.gui.widgets.text import left_to_right, tooltip
from auditor.gui.widgets.viewer import Viewer

ODD = "<b>a&b</b>"
PEAKED = np.zeros((4, 5, 6))
PEAKED[1, 2, 4] = -2
BLOCKS = {
    "text": TextBlock(title=ODD, text=ODD + "x" * 300),
    "table": TableBlock(
        title=ODD, columns=(ODD, "n"), rows=(("=SUM(A1)", "1,000"), ("w" * 300, "-2"), ("c", "30"))
    ),
    "intervals": IntervalChart(
        title=ODD,
        axis=ODD,
        reference=0.5,
        intervals=(
            Interval(label="A" * 200, series=ODD, value=0.7, low=0.6, high=0.8),
            Interval(label="B", series=ODD, value=None),
            Interval(label="A" * 200, series="other", value=0.4),
        ),
    ),
    "xy": XYChart(
        title=ODD,
        x_axis=ODD,
        y_axis="y",
        series=(
            Series(
                name=ODD, x=(0, 1, 2), y=(5e4, None, 7e4), low=(4e4, None, 6e4), high=(6e4,) * 3
            ),
            Series(name="p", x=(1,), y=(5e4,), low=(4e4,), high=(6e4,), style="points"),
        ),
    ),
    "panels": PanelChart(
        title=ODD,
        x_axis=ODD,
        y_axis="y",
        panels=(
            Panel(title=ODD + "A" * 200, series=(Series(name=ODD, x=(0, 1), y=(None, 1)),)),
            *[Panel(title="B", series=(), edges=(0, 1, 2), heights=(3, 0))] * 4,
        ),
    ),
    "heat_map": HeatMap(
        title=ODD, rows=(ODD, "r"), columns=("c", "d"), values=((1, -1), (None, 0)), scale=ODD
    ),
    "volume_slices": VolumeSlices(
        title=ODD,
        background=Volume.pack(ODD, np.ones((4, 5, 6))),
        overlays=(Volume.pack("strong", PEAKED), Volume.pack("weak", PEAKED / 4)),
    ),
}


@pytest.fixture
def draw(qtbot):
    def draw(block):
        card = render_block(block)
        qtbot.addWidget(card)
        card.resize(900, 500)
        card.show()
        card.grab()
        return card

    return draw


def as_read(markup):
    document = QTextDocument()
    document.setHtml(markup)
    return document.toPlainText()


def test_every_kind_of_block_has_a_renderer_and_a_case_here():
    kinds = {block.model_fields["kind"].default for block in get_args(get_args(Block)[0])}
    assert kinds == set(RENDERERS) == {block.kind for block in BLOCKS.values()}


@pytest.mark.parametrize("kind", BLOCKS)
def test_text_is_literal_and_long_names_do_not_widen_the_page(draw, kind, caplog):
    card = draw(BLOCKS[kind])
    labels = [label for label in card.findChildren(QLabel) if label.text()]
    assert not caplog.records and card.width() == 900
    assert {label.textFormat() for label in labels} == {Qt.TextFormat.PlainText}
    for chart in card.findChildren(Chart):
        assert chart.getAxis("bottom").label.toPlainText().strip() == ODD


def test_numbers_stay_after_a_right_to_left_name(qapp):
    layout = QTextLayout(left_to_right("مستشفى الملك (40 rows)"))
    layout.beginLayout()
    line = layout.createLine()
    layout.endLayout()
    places = [line.cursorToX(layout.text().index(part))[0] for part in ("ك", "(", "40", "rows")]
    assert places == sorted(places)


def test_tooltips_are_literal():
    assert as_read(tooltip(ODD)) == ODD


@pytest.mark.parametrize(
    "block",
    [
        TableBlock(title="t", columns=(), rows=()),
        IntervalChart(title="t", axis="", intervals=()),
        XYChart(title="t", x_axis="", y_axis="", series=(Series(name="", x=(), y=()),)),
        HeatMap(title="t", rows=("r",), columns=("c",), values=((None,),)),
    ],
)
def test_empty_blocks_are_drawn(draw, block, caplog):
    draw(block)
    assert not caplog.records


def test_a_malformed_block_says_so(draw):
    card = draw(HeatMap.model_construct(title="t", rows=("r",), columns=("c",), values=((1, 2),)))
    assert any("could not be drawn" in label.text() for label in card.findChildren(QLabel))


def test_each_mark_is_at_its_value_in_its_labels_group(draw):
    card = draw(BLOCKS["intervals"])
    chart = card.findChild(Chart)
    marks = [item for item in chart.plotItem.items if isinstance(item, pg.ScatterPlotItem)]
    points = [point for item in marks for point in zip(*item.getData(), strict=True)]
    assert [x for x, _ in points] == [0.7, 0.4]
    assert chart.describe(*points[0]) == f"{'A' * 200}\n{ODD}\n0.700 (0.600 to 0.800)"
    assert chart.describe(*points[1]).endswith("other\n0.400")
    assert any('left out, for "B"' in label.text() for label in card.findChildren(QLabel))


def test_many_bands_are_drawn_apart_and_undefined_rows_are_left_out(draw):
    band = {"x": (0, 1), "y": (1, 2), "low": (0, 1), "high": (2, 3)}
    series = tuple(Series(name=f"site {n}", **band) for n in range(5))
    card = draw(XYChart(title="t", x_axis="", y_axis="", series=series))
    assert len(card.findChildren(Chart)) == 5
    rows = (("a", "0.5"), ("b", "undefined"))
    card = draw(TableBlock(title="t", columns=("Site", "AUC"), rows=rows))
    assert card.findChild(CellsView).cells.rowCount() == 1


def test_hovering_gives_the_nearest_point(draw):
    card = draw(BLOCKS["xy"])
    assert card.findChild(Chart).describe(0.1, 5e4).endswith("y: 50,000 (40,000 to 60,000)")


def test_tables_sort_by_number_and_copy_no_formula(draw):
    card = draw(BLOCKS["table"])
    view = card.findChild(CellsView)
    view.sortByColumn(1, Qt.SortOrder.AscendingOrder)
    view.copy()
    lines = QApplication.clipboard().text().splitlines()
    assert lines == [f"{ODD}\tn", f"{'w' * 300}\t-2", "c\t30", "'=SUM(A1)\t1,000"]


def test_overlays_share_a_scale_and_open_on_the_peak(draw):
    card = draw(BLOCKS["volume_slices"])
    viewer = card.findChild(Viewer)
    card.findChild(Picker).activated.emit(1)
    assert (viewer.point, viewer.limit, viewer.overlay[1, 2, 4]) == ((1, 2, 4), 2, -0.5)


def test_maps_are_read_off_in_millimetres_and_have_a_threshold(draw):
    placed = {"origin": (-10.0, 0.0, 5.0), "voxel_size": (2.0, 2.0, 3.0), "threshold": 0.2}
    card = draw(BLOCKS["volume_slices"].model_copy(update=placed))
    viewer = card.findChild(Viewer)
    card.findChild(Picker).activated.emit(1)
    assert viewer.readout.text().startswith("x = −8 mm, y = 4 mm, z = 17 mm: -0.5")
    assert viewer.visible.any()
    card.findChild(QSlider).setValue(30)
    assert viewer.threshold == 0.6 and not viewer.visible.any()


def test_the_slider_reads_off_each_series_and_names_the_lowest(draw):
    series = (
        Series(name="all", x=(-1, 0, 1), y=(9, 2, 1), low=(8, 1, 0.9), high=(10, 3, 1.1)),
        Series(name="stable", x=(-1, 0, 1), y=(2.5,) * 3, low=(2,) * 3, high=(3,) * 3),
    )
    card = draw(XYChart(title="t", x_axis="s", y_axis="loss", series=series, slider=True))
    slider, verdicts = card.findChild(Slider), []
    for _ in range(3):
        verdicts.append(slider.verdict.text())
        slider.handle.setValue(slider.handle.value() - 1)
    assert verdicts == [
        'At 1.000, the lowest is "all".',
        'At 0, the lowest is "all". Its interval overlaps that of "stable".',
        'At -1.000, the lowest is "stable".',
    ]
    assert "9.000 (8.000 to 10.0)" in [label.text() for label in slider.findChildren(QLabel)]
    low, high = card.findChild(Chart).viewRange()[1]
    assert 0 < low <= 0.9 and 10 <= high < 11


def test_a_chart_is_saved_at_twice_its_size(draw, monkeypatch, tmp_path):
    monkeypatch.setattr("auditor.gui.blocks.render.ask_destination", lambda *_: tmp_path / "c.png")
    card = draw(BLOCKS["xy"])
    next(b for b in card.findChildren(QPushButton) if b.text() == "Save…").click()
    assert QImage(str(tmp_path / "c.png")).size() == card.size() * 2


def test_a_columns_name_leads_to_it_from_a_chart_or_a_table(draw, qtbot):
    cards, followed = [draw(BLOCKS["intervals"]), draw(BLOCKS["table"])], []
    chart, table = cards[0].findChild(Chart), cards[1].findChild(CellsView)
    for part in (chart, table):
        part.link({"A" * 200, "c"}, followed.append)
    qtbot.mouseClick(chart.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(20, 12))
    for row in (0, 2):
        at = table.visualRect(table.model().index(row, 0)).center()
        qtbot.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=at)
    assert followed == ["A" * 200, "c"]


def test_a_reference_is_dashed_and_takes_no_colour_or_marker(draw):
    ideal = Series(name="ideal", x=(0, 1), y=(0, 1), style="reference")
    series = (ideal, Series(name="model", x=(0, 1), y=(0.2, 0.7)))
    card = draw(XYChart(title="t", x_axis="", y_axis="", series=series))
    reference, line, _ = card.findChild(Chart).plotItem.items
    assert reference.opts["pen"].style() == Qt.PenStyle.DashLine
    assert line.opts["pen"].color().name().upper() == PALETTE[0]
    assert "ideal" in [label.text() for label in card.findChildren(QLabel)]
