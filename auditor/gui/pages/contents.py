"""The list of a report's sections. Those that apply come first, each with its worst outcome."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColor, QIcon
from PySide6.QtWidgets import QListWidget, QListWidgetItem

from auditor.api import OUTCOME_LABELS, Section, format_count, topics
from auditor.gui import theme
from auditor.gui.widgets.marks import dot, outcome_icon
from auditor.gui.widgets.text import tooltip

FINDINGS, PROVENANCE = "findings", "provenance"
_KEY = Qt.ItemDataRole.UserRole


def section_key(section: Section) -> str:
    return f"{section.check}: {section.title}"


class Contents(QListWidget):
    """`chosen` hears each change of entry, except those that listing anew makes."""

    def __init__(self, chosen: Callable[[], None]) -> None:
        super().__init__()
        self.setProperty("look", "contents")
        self.setAccessibleName("Sections")
        self.setIconSize(QSize(16, 16))
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.currentRowChanged.connect(lambda _: chosen())

    @property
    def key(self) -> str:
        """`FINDINGS`, `PROVENANCE` or a `section_key`."""
        return str(self.currentItem().data(_KEY)) if self.currentRow() >= 0 else FINDINGS

    def choose(self, key: str) -> None:
        keys = [self.item(at).data(_KEY) for at in range(self.count())]
        self.setCurrentRow(keys.index(key) if key in keys else 0)

    def offer(self, sections: Sequence[Section], awaited: Sequence[str] | None, key: str) -> None:
        """`awaited` are the titles still to come, or None once the audit is done."""
        colours = theme.colours()
        self.blockSignals(True)
        self.clear()
        self._add("Findings", dot(None), FINDINGS)
        idle = []
        for section in sections:
            outcomes = [t.outcome for t in topics([section]) if t.outcome != "not_applicable"]
            if outcomes:
                state = OUTCOME_LABELS[outcomes[0]]
                if outcomes[0] == "concern":
                    state = format_count(outcomes.count("concern"), "concern")
                self._add(section.title, outcome_icon(outcomes[0]), section_key(section), state)
            elif section.blocks or section.measures:
                self._add(section.title, dot(colours.faint, 12), section_key(section), "No verdict")
            else:
                idle.append(section)
        for title in awaited or ():
            self._add(f"{title}…", dot(None), None, "Not finished")
        if awaited is None:
            self._add("Provenance", dot(None), PROVENANCE)
        if idle:
            self._add("", dot(None), None).setSizeHint(QSize(0, 10))
        for section in idle:
            icon, state = outcome_icon("not_applicable"), OUTCOME_LABELS["not_applicable"]
            item = self._add(section.title, icon, section_key(section), state)
            item.setForeground(QColor(colours.muted))
        self.choose(key)
        self.blockSignals(False)

    def _add(self, title: str, icon: QIcon, key: str | None, state: str = "") -> QListWidgetItem:
        item, spoken = QListWidgetItem(icon, title, self), ": ".join(filter(None, (title, state)))
        item.setData(_KEY, key)
        item.setData(Qt.ItemDataRole.AccessibleTextRole, spoken)
        item.setToolTip(tooltip(spoken) if spoken else "")
        if key is None:
            item.setFlags(Qt.ItemFlag.NoItemFlags)
        return item
