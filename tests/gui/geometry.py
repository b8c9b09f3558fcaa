"""Finds what is clipped or overlapping among the widgets on show."""

from itertools import combinations

from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QComboBox,
    QGraphicsView,
    QLabel,
    QLineEdit,
    QScrollArea,
    QTabBar,
    QWidget,
)

# Qt lays out their parts itself.
_WHOLE = QAbstractItemView, QAbstractSpinBox, QComboBox, QGraphicsView, QLineEdit, QTabBar


def layout_faults(widget):
    """A line for each fault in or below this widget."""
    if isinstance(widget, QScrollArea):
        faults = ["scrolls sideways"] if widget.horizontalScrollBar().maximum() else []
        below = layout_faults(widget.widget()) if widget.widget() else []
        return [f"{_name(widget.widget())} {each}" for each in faults] + below
    faults = [f"{_name(widget)} is clipped"] if _is_clipped(widget) else []
    if isinstance(widget, _WHOLE):
        return faults
    children = [c for c in widget.children() if isinstance(c, QWidget) and c.isVisible()]
    children = [c for c in children if not c.isWindow() and not c.size().isEmpty()]
    for child in children:
        if not widget.rect().contains(child.geometry()):
            faults.append(f"{_name(child)} sticks out of {_name(widget)}")
        faults += layout_faults(child)
    for first, second in combinations(children, 2):
        if first.geometry().intersects(second.geometry()):
            faults.append(f"{_name(first)} overlaps {_name(second)}")
    return faults


def _is_clipped(widget):
    if isinstance(widget, QLabel) and widget.wordWrap():
        words = widget.text().replace("\u200b", " ").replace("-", " ").split()
        # Chinese and Japanese wrap between any two characters.
        widths = [widget.fontMetrics().horizontalAdvance(w) for w in words if w.isascii()]
        too_low = widget.heightForWidth(widget.width()) > widget.height()
        return bool(words) and (too_low or max(widths, default=0) > widget.width())
    if isinstance(widget, QLabel | QAbstractButton):
        wanted = widget.sizeHint()
        return wanted.width() > widget.width() or wanted.height() > widget.height()
    if isinstance(widget, QComboBox | QLineEdit):
        return widget.height() < widget.fontMetrics().height() + 6
    return False


def _name(widget):
    worded = [widget, *widget.findChildren(QLabel)]
    text = next(
        (each.text() for each in worded if hasattr(each, "text") and callable(each.text)), ""
    )
    return f"{type(widget).__name__} {text[:40]!r}"
