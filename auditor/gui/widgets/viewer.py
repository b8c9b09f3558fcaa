"""A volume in three planes through one point, in true proportion, with left on the left."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from auditor.api import PALETTE, Floats, format_number
from auditor.gui.state.scans import PLANES, Plane, Scan
from auditor.gui.widgets.layout import column, row
from auditor.gui.widgets.text import Label

_MARGIN = 20
_STEPS: dict[int, tuple[int, int, int]] = {
    Qt.Key.Key_Left: (-1, 0, 0),
    Qt.Key.Key_Right: (1, 0, 0),
    Qt.Key.Key_Down: (0, -1, 0),
    Qt.Key.Key_Up: (0, 1, 0),
    Qt.Key.Key_PageDown: (0, 0, -1),
    Qt.Key.Key_PageUp: (0, 0, 1),
}


class Viewer(QWidget):
    """`point` is the voxel under the crosshair."""

    def __init__(self) -> None:
        super().__init__()
        self.scan: Scan | None = None
        self.overlay: Floats | None = None
        self.limit = 1.0
        self.threshold = 0.0
        self.visible: Floats | None = None
        """The overlay, with zeros where it is smaller than the threshold."""
        self.point = (0, 0, 0)
        self.planes = [PlaneView(self, plane) for plane in PLANES]
        self.readout = Label(look="muted")
        views = row(*self.planes, spacing=2)
        self.setLayout(column(views, self.readout, grow=views))

    def show_scan(self, scan: Scan | None) -> None:
        self.scan, self.overlay, self.visible = scan, None, None
        self.move_to(np.array(scan.values.shape if scan else self.point) // 2)

    def show_overlay(self, overlay: Floats | None, limit: float = 1.0) -> None:
        self.overlay, self.limit = overlay, limit
        self.set_threshold(self.threshold)

    def set_threshold(self, threshold: float) -> None:
        overlay, self.threshold = self.overlay, threshold
        self.visible = None if overlay is None else overlay * (np.abs(overlay) >= threshold)
        self.move_to(np.array(self.point))

    def move_to(self, point: Floats) -> None:
        text = ""
        if self.scan:
            x, y, z = np.clip(np.floor(point), 0, np.array(self.scan.values.shape) - 1)
            self.point = (int(x), int(y), int(z))
            shown = self.scan.values if self.overlay is None else self.overlay
            value = format_number(float(shown[self.point]))
            world = [self.scan.coordinate(axis, at) for axis, at in enumerate(self.point)]
            where = ", ".join(filter(None, world)) or f"Voxel {self.point}"
            text = f"{where}: {value}. Click to move the crosshair. {self.scan.note}"
        self.readout.setText(text)
        for view in self.planes:
            view.update()


class PlaneView(QWidget):
    def __init__(self, viewer: Viewer, plane: Plane) -> None:
        super().__init__()
        self._viewer, self._plane = viewer, plane
        self.setMinimumSize(120, 170)
        self.setAccessibleName(f"{plane.name} slice")
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def frame(self, scan: Scan) -> QRectF:
        """Where the slice is drawn. All three planes share one number of pixels per millimetre."""
        extent = np.multiply(scan.values.shape, scan.voxel_size)
        room = self.width() - 2 * _MARGIN, self.height() - 2 * _MARGIN
        extent *= min(room[0] / extent[:2].max(), room[1] / extent[1:].max())
        frame = QRectF(0, 0, extent[self._plane.across], extent[self._plane.up])
        frame.moveCenter(QRectF(self.rect()).center())
        return frame

    def paintEvent(self, event: QPaintEvent) -> None:
        viewer, plane = self._viewer, self._plane
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), Qt.GlobalColor.black)
            if (scan := viewer.scan) is None:
                return
            pixels = scan.pixels(plane, viewer.point[plane.through], viewer.visible, viewer.limit)
            rows, columns, _ = pixels.shape
            frame = self.frame(scan)
            rgb = QImage.Format.Format_RGB888
            painter.drawImage(frame, QImage(pixels.data, columns, rows, 3 * columns, rgb))

            x = frame.left() + (viewer.point[plane.across] + 0.5) / columns * frame.width()
            y = frame.bottom() - (viewer.point[plane.up] + 0.5) / rows * frame.height()
            painter.setPen(QColor(PALETTE[2]).lighter(130))
            painter.drawLine(QPointF(x, frame.top()), QPointF(x, frame.bottom()))
            painter.drawLine(QPointF(frame.left(), y), QPointF(frame.right(), y))

            align, inner = Qt.AlignmentFlag, self.rect().adjusted(6, 2, -6, -2)
            sides = [side | align.AlignVCenter for side in (align.AlignLeft, align.AlignRight)]
            sides += [side | align.AlignHCenter for side in (align.AlignTop, align.AlignBottom)]
            painter.setPen(Qt.GlobalColor.white)
            for letter, side in zip(plane.edges, sides, strict=True):
                painter.drawText(inner, side, letter)
            painter.setPen(Qt.GlobalColor.gray)
            painter.drawText(inner, align.AlignLeft | align.AlignTop, plane.name)
            if where := scan.coordinate(plane.through, viewer.point[plane.through]):
                painter.drawText(inner, align.AlignRight | align.AlignTop, where)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (scan := self._viewer.scan) is None:
            return
        plane, frame, at = self._plane, self.frame(scan), event.position()
        point, shape = np.array(self._viewer.point, dtype=float), scan.values.shape
        point[plane.across] = (at.x() - frame.left()) / frame.width() * shape[plane.across]
        point[plane.up] = (frame.bottom() - at.y()) / frame.height() * shape[plane.up]
        self._viewer.move_to(point)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() not in _STEPS:
            super().keyPressEvent(event)
            return
        plane, point = self._plane, np.array(self._viewer.point, dtype=float)
        point[[plane.across, plane.up, plane.through]] += _STEPS[event.key()]
        self._viewer.move_to(point)
