"""Draws a `PanelChart`: small plots on common axes, each above its histogram."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QSizePolicy, QWidget

from auditor.api import Panel, PanelChart
from auditor.gui import theme
from auditor.gui.blocks.links import LinkLabel
from auditor.gui.blocks.plots import xy_chart
from auditor.gui.widgets.layout import column, panel
from auditor.gui.widgets.reflowing import Tiles
from auditor.gui.widgets.text import Label

_COLUMNS, _HEIGHT, _NARROWEST = 3, 220, 210
_TALLEST_BAR = 0.2
"""As a share of the range of y."""


def draw_panels(block: PanelChart) -> QWidget:
    grid = Tiles([_draw(each, block) for each in block.panels], _COLUMNS, _NARROWEST)
    axes = Label(block.y_axis, "muted")
    return panel(column(axes, grid))


def _draw(shown: Panel, block: PanelChart) -> QWidget:
    chart = xy_chart(shown.title, shown.series, block.x_axis, block.y_axis, names_y=False)
    chart.setFixedHeight(_HEIGHT)
    chart.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    (left, right), (low, high) = block.ranges()
    tallest = _TALLEST_BAR * (high - low)
    if any(shown.heights):
        colour = pg.mkColor(theme.colours().muted)
        colour.setAlpha(110)
        sides = {"x0": np.array(shown.edges[:-1]), "x1": np.array(shown.edges[1:])}
        heights = np.array(shown.heights) / max(shown.heights) * tallest
        bars = {"y0": low - 1.1 * tallest, "height": heights, "pen": (0, 0, 0, 0)}
        chart.addItem(pg.BarGraphItem(brush=colour, **sides, **bars))
    margin = 0.04 * (right - left)
    chart.frame(
        xRange=(left - margin, right + margin), yRange=(low - 1.1 * tallest, high + tallest / 4)
    )
    return panel(column(None, LinkLabel(shown.title), chart))
