"""Rows, columns, cards and scrolling, so that a page reads as its outline."""

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QLayout,
    QScrollArea,
    QSplitter,
    QTableView,
    QVBoxLayout,
    QWidget,
)

from auditor.gui.widgets.text import Label

Item = QWidget | QLayout | None
"""None is stretchable space."""
Index = QModelIndex | QPersistentModelIndex
ROOT = QModelIndex()
Data = Qt.ItemDataRole


def row(*items: Item, spacing: int = 8, grow: Item = None) -> QBoxLayout:
    """`grow` is the item that takes the spare room."""
    return _fill(QHBoxLayout(), items, spacing, grow)


def column(*items: Item, spacing: int = 8, grow: Item = None) -> QBoxLayout:
    return _fill(QVBoxLayout(), items, spacing, grow)


def panel(layout: QLayout, look: str = "", margins: tuple[int, int] = (0, 0)) -> QFrame:
    return style_frame(QFrame(), layout, look, margins)


def style_frame(frame: QFrame, layout: QLayout, look: str, margins: tuple[int, int]) -> QFrame:
    """`look` names a rule in the style sheet. `margins` are at the sides, then above and below."""
    frame.setProperty("look", look)
    layout.setContentsMargins(*margins, *margins)
    frame.setLayout(layout)
    return frame


def card(*items: Item, spacing: int = 8) -> QFrame:
    return panel(column(*items, spacing=spacing), "card", (14, 12))


def header(title: str, remark: Label, *tools: QWidget, look: str = "heading") -> QBoxLayout:
    """A title with a remark beside it, which takes the spare width."""
    return row(Label(title, look, wrap=False), remark, *tools, spacing=14, grow=remark)


def form_row(title: str, editor: Item, help: str, *below: Item) -> QBoxLayout:
    """One field of a form. Titles have one width, so the editors of a column of these line up."""
    name = Label(title)
    name.setFixedWidth(130)
    name.setContentsMargins(0, 5, 0, 0)
    entry = column(editor, *below, Label(help, "muted"), spacing=3)
    line = row(name, entry, spacing=10, grow=entry)
    line.setAlignment(name, Qt.AlignmentFlag.AlignTop)
    return line


def page(title: str, hint: str, *items: Item) -> QBoxLayout:
    """A step of the audit. The last item takes the spare height."""
    head = header(title, Label(hint, "muted"), look="title")
    layout = column(head, *items, spacing=10, grow=items[-1])
    layout.setContentsMargins(20, 14, 20, 14)
    return layout


def scrolling(content: QWidget | None = None) -> QScrollArea:
    area = QScrollArea()
    area.setWidgetResizable(True)
    area.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    if content:
        area.setWidget(content)
    return area


def clear(layout: QLayout) -> None:
    """Remove its widgets. One of them may be what was clicked, so they outlive this call."""
    while (item := layout.takeAt(0)) and (old := item.widget()):
        old.hide()
        old.deleteLater()


def replace_content(area: QScrollArea, content: QWidget) -> None:
    """A button on the old content may be what was clicked, so that outlives this call."""
    if old := area.takeWidget():
        old.setParent(area)
        old.hide()
        old.deleteLater()
    area.setWidget(content)


def split(
    name: str, way: Qt.Orientation, first: QWidget, second: QWidget, sizes: tuple[int, int]
) -> QSplitter:
    """The window remembers, under `name`, where the user has dragged the divider."""
    splitter = QSplitter(way, childrenCollapsible=False, handleWidth=12)
    splitter.setObjectName(f"split-{name}")
    splitter.addWidget(first)
    splitter.addWidget(second)
    splitter.setSizes(list(sizes))
    return splitter


def style_table(view: QTableView, name: str, padding: int) -> None:
    """No grid and no row numbers. Each row is a line of text with this much `padding`."""
    view.setAccessibleName(name)
    view.setShowGrid(False)
    view.setWordWrap(False)
    view.setTabKeyNavigation(False)
    view.verticalHeader().hide()
    view.verticalHeader().setDefaultSectionSize(view.fontMetrics().height() + padding)
    titles = view.horizontalHeader()
    titles.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
    titles.setTextElideMode(Qt.TextElideMode.ElideMiddle)
    titles.setHighlightSections(False)


class IgnoresWheel:
    """For a widget that must not change as the wheel scrolls its page under the pointer."""

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


def _fill(layout: QBoxLayout, items: tuple[Item, ...], spacing: int, grow: Item) -> QBoxLayout:
    layout.setSpacing(spacing)
    layout.setContentsMargins(0, 0, 0, 0)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item, int(item is grow))
        else:
            layout.addWidget(item, int(item is grow))
    return layout
