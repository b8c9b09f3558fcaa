"""The causal story that the tags tell."""

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from auditor.api import format_count, format_names
from auditor.gui import theme
from auditor.gui.pages.role_table import PART_COLOURS
from auditor.gui.state.tagging import Tagging
from auditor.gui.widgets.text import elided, tooltip

# Each node's column and row in a grid of three by three.
_PLACES = {
    "environment": (0, 0),
    "confounder": (2, 0),
    "causal": (0, 1),
    "target": (2, 1),
    "input": (0, 2),
    "anti-causal": (2, 2),
}
_ARROWS = (
    ("environment", "causal"),
    ("environment", "target"),
    ("confounder", "causal"),
    ("confounder", "target"),
    ("causal", "target"),
    ("target", "anti-causal"),
    ("input", "target"),
)
_NODE_HEIGHT, _GAP = 24, 24


class CausalDiagram(QWidget):
    """Solid arrows are what the user has claimed. Dashed ones are what the audit looks for."""

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Causal diagram")
        self.nodes: dict[str, str] = {}
        self._claimed = False

    def show_roles(self, tagging: Tagging) -> None:
        roles, members = tagging.roles, tagging.members
        groups = {
            "environment": members["environment"],
            "confounder": members["confounder"],
            "causal": {*roles.causal, *roles.arguably_causal},
            "target": members["target"],
            "input": members["covariate"].difference(roles.tiered),
            "anti-causal": set(roles.anti_causal),
        }
        nodes = {key: _caption(key, names) for key, names in groups.items() if names}
        if tagging.images:
            nodes["input"] = f"Scans, {nodes['input']}" if "input" in nodes else "Scans"
        nodes.setdefault("target", "No target")
        # With no causal tier, the inputs stand where the causes would.
        self._claimed = "causal" in nodes
        if not self._claimed and "input" in nodes:
            nodes["causal"] = nodes.pop("input")
        self.nodes = nodes
        words = "\n".join(
            f"{key.capitalize()}: {format_names(sorted(names), 5)}"
            for key, names in groups.items()
            if names
        )
        self.setAccessibleDescription(words)
        self.setToolTip(tooltip(words))
        self.setFixedHeight(len(self._rows()) * (_NODE_HEIGHT + _GAP) - _GAP + 2)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        colours, rows, width = theme.colours(), self._rows(), (self.width() - 36) / 2
        boxes = {
            key: QRectF(
                1 + _PLACES[key][0] / 2 * (self.width() - width - 2),
                1 + rows.index(_PLACES[key][1]) * (_NODE_HEIGHT + _GAP),
                width,
                _NODE_HEIGHT,
            )
            for key in self.nodes
        }
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for start, end in _ARROWS:
                if start in boxes and end in boxes:
                    claimed = start == "target" or (start == "causal" and self._claimed)
                    directed = claimed or start in ("environment", "confounder")
                    _arrow(painter, boxes[start], boxes[end], claimed, directed)
            tints = {str(part): colour for part, colour in PART_COLOURS.items()}
            for key, box in boxes.items():
                fill = QColor(tints.get(key, colours.faint))
                fill.setAlpha(60)
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(fill)
                painter.drawRoundedRect(box, 12, 12)
                painter.setPen(QColor(colours.text))
                text = elided(self, self.nodes[key], int(width) - 12)
                painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)

    def _rows(self) -> list[int]:
        return sorted({_PLACES[key][1] for key in self.nodes})


def _caption(key: str, names: set[str]) -> str:
    if len(names) == 1:
        return next(iter(names))
    return f"{len(names):,} {key}" if key.endswith("causal") else format_count(len(names), key)


def _arrow(painter: QPainter, start: QRectF, end: QRectF, solid: bool, directed: bool) -> None:
    across, down = (end.center() - start.center()).toTuple()
    side, level = (across > 0) - (across < 0), (down > 0) - (down < 0)
    reach = QPointF(
        side * (start.width() / 2 + 2 - 14 * abs(level)), level * (_NODE_HEIGHT / 2 + 2)
    )
    line, colour = QLineF(start.center() + reach, end.center() - reach), theme.colours().muted
    style = Qt.PenStyle.SolidLine if solid else Qt.PenStyle.DashLine
    painter.setPen(QPen(QColor(colour), 1.3, style))
    painter.drawLine(line)
    if directed:
        barbs = [QLineF.fromPolar(7, line.angle() + turn).p2() + line.p2() for turn in (155, 205)]
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(colour))
        painter.drawPolygon([line.p2(), *barbs])
