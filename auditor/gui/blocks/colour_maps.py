"""Draws the blocks that show values as colours: `HeatMap` and `VolumeSlices`."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtGui import QColor, QImage, QPixmap
from PySide6.QtWidgets import QBoxLayout, QLabel, QWidget

from auditor.api import Floats, HeatMap, VolumeSlices, format_number
from auditor.api.display import colour_range
from auditor.gui import theme
from auditor.gui.blocks.table import Cells, CellsView
from auditor.gui.state.scans import Scan, tint
from auditor.gui.widgets.layout import column, panel, row
from auditor.gui.widgets.pickers import Picker
from auditor.gui.widgets.text import Label
from auditor.gui.widgets.viewer import Viewer

# The strongest colour stays light enough, or dark enough, for the number on it to be read.
_STRONGEST = 0.7
_BAR_WIDTH, _BAR_HEIGHT = 160, 12
_RGB = QImage.Format.Format_RGB888


def draw_heat_map(block: HeatMap) -> QWidget:
    """As a table of coloured cells, which scrolls and copies like any other."""
    values = np.array(block.values, dtype=float).reshape(len(block.rows), len(block.columns))
    low, high = colour_range(values)
    zero = np.array(QColor(theme.colours().card).getRgb())[:3]
    shades = tint(zero, values / high * _STRONGEST).astype(int)
    rows = [
        (name, *map(format_number, line))
        for name, line in zip(block.rows, block.values, strict=True)
    ]
    view = CellsView(Cells(("", *block.columns), rows, shades), block.title)
    return panel(column(view, _colour_bar(block.scale, low, high, zero, _STRONGEST)))


def draw_volume_slices(block: VolumeSlices) -> QWidget:
    """In the three-plane viewer, with a choice of overlay."""
    viewer = Viewer()
    note = f"Grey: {block.background.name}."
    viewer.show_scan(Scan.of(block.background.unpack(), block.voxel_size, note))
    for plane in viewer.planes:
        plane.setFixedHeight(280)
    if not block.overlays:
        return viewer
    maps = [overlay.unpack() for overlay in block.overlays]
    # One scale for all, so that a map that looks fainter is weaker.
    low, high = colour_range(*maps)
    picker = Picker("Overlay", lambda at: viewer.show_overlay(at if at is None else maps[at], high))
    picker.offer([*((o.name, at) for at, o in enumerate(block.overlays)), ("None", None)], 0)
    viewer.show_overlay(maps[0], high)
    if maps[0].any():
        viewer.move_to(np.array(np.unravel_index(np.abs(maps[0]).argmax(), maps[0].shape)))
    bar = _colour_bar(block.scale, low, high, np.zeros(3))
    return panel(column(row(Label("Overlay", wrap=False), picker, grow=picker), viewer, bar))


def _colour_bar(
    name: str, low: float, high: float, zero: Floats, strongest: float = 1.0
) -> QBoxLayout:
    """`zero` is the RGB colour of zero, and `strongest` how far it is tinted at `high`."""
    shares = np.tile(np.linspace(low / high, 1, _BAR_WIDTH), (_BAR_HEIGHT, 1))
    pixels = tint(zero, shares * strongest).astype(np.uint8)
    bar = QLabel(pixmap=QPixmap.fromImage(pg.functions.ndarray_to_qimage(pixels, _RGB)))
    left, right = (Label(format_number(end), "muted", wrap=False) for end in (low, high))
    title = Label(name, "muted")
    return row(left, bar, right, title, grow=title)
