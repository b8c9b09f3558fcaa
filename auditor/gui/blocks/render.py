"""A card for each block, with its title, its caption and ways to take it elsewhere."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import QBuffer
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QApplication, QFrame, QWidget

from auditor.api import Block, InputError, TableBlock, TextBlock
from auditor.api.legible import legible
from auditor.engine.files import write_atomically
from auditor.gui import theme
from auditor.gui.blocks.chart import Chart
from auditor.gui.blocks.panels import draw_panels
from auditor.gui.blocks.plots import draw_heat_map, draw_intervals, draw_volume_slices, draw_xy
from auditor.gui.blocks.table import Cells, CellsView
from auditor.gui.state.study_files import check_destination
from auditor.gui.widgets.banner import Banner
from auditor.gui.widgets.dialogs import ask_destination
from auditor.gui.widgets.layout import card, row
from auditor.gui.widgets.text import Label, button

# By the kind of block.
RENDERERS: dict[str, Callable[[Any], QWidget]] = {
    "text": lambda block: Label(block.text),
    "table": lambda block: CellsView(Cells(block.columns, block.rows), block.title),
    "intervals": draw_intervals,
    "xy": draw_xy,
    "panels": draw_panels,
    "heat_map": draw_heat_map,
    "volume_slices": draw_volume_slices,
}


def render_block(block: Block, reword: Callable[[str], str] = str) -> QFrame:
    """A block that is malformed costs only its own card. `reword` is for its text or caption."""
    try:
        if isinstance(block, TextBlock):
            block = block.model_copy(update={"text": reword(block.text)})
        else:
            block = legible(block.model_copy(update={"caption": reword(block.caption)}))
        body = RENDERERS[block.kind](block)
    except Exception as error:
        logging.getLogger("auditor").exception('Drawing "%s" failed.', block.title)
        body = Label(f"This could not be drawn. {type(error).__name__}: {error}", "problem")
    if not block.title:
        return card(body)
    title = Label(block.title, "heading")
    head = row(title, spacing=14, grow=title)
    if isinstance(block, TextBlock):
        return card(head, body)
    trouble = Banner(closable=True)
    made = card(head, trouble, body, *([Label(block.caption, "muted")] if block.caption else []))
    tools: list[QWidget] = []

    def picture() -> QPixmap:
        return _picture(made, tools)

    if body.findChild(Chart):
        title.setToolTip("Hover for values. Drag to zoom, and double-click to zoom out again.")
    table = body if isinstance(body, CellsView) else body.findChild(CellsView)
    if table:
        tools.append(button("Copy table", table.copy, "link"))
    else:
        tools.append(button("Copy", lambda: QApplication.clipboard().setPixmap(picture()), "link"))
    if not isinstance(block, TableBlock):
        tools.append(button("Save…", lambda: _save(picture, trouble), "link"))
    for tool in tools:
        tool.setAccessibleDescription(block.title)
        head.addWidget(tool)
    return made


def _picture(shown: QWidget, tools: list[QWidget]) -> QPixmap:
    """With its title and caption but not its tools, at twice the size for print."""
    picture = QPixmap(shown.size() * 2)
    picture.setDevicePixelRatio(2)
    picture.fill(theme.colours().card)
    for tool in tools:
        tool.hide()
    shown.render(picture)
    for tool in tools:
        tool.show()
    return picture


def _save(picture: Callable[[], QPixmap], trouble: Banner) -> None:
    if path := ask_destination(trouble.window(), "Save the picture", Path.cwd() / "chart.png"):
        content = QBuffer()
        picture().save(content, "PNG")
        try:
            check_destination(path, ".png", [])
            write_atomically(path, bytes(content.data().data()))
        except InputError as error:
            trouble.say(str(error))
