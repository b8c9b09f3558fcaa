"""The list beside a report: its answers, its questions, and on request every check."""

from collections.abc import Callable, Mapping, Sequence

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColor, QIcon
from PySide6.QtWidgets import QListWidget, QListWidgetItem

from auditor.api import OUTCOME_LABELS, Section, format_count, topics
from auditor.api.chapters import Chapter
from auditor.api.topics import section_outcome
from auditor.gui import theme
from auditor.gui.widgets.marks import dot, outcome_icon
from auditor.gui.widgets.text import tooltip

ANSWERS, EVERY_CHECK, PROVENANCE = "answers", "every check", "provenance"
THRESHOLD, GROUPS, COMPARISON, EXPORT = "slider", "sites and groups", "before and after", "export"
_KEY, _IS_DETAIL = Qt.ItemDataRole.UserRole, Qt.ItemDataRole.UserRole + 1


def section_key(section: Section) -> str:
    return f"{section.check}: {section.title}"


class Contents(QListWidget):
    """`chosen` hears the user's choices. A chapter's key is its title."""

    def __init__(self, chosen: Callable[[], None]) -> None:
        super().__init__()
        self.setProperty("look", "contents")
        self.setAccessibleName("Parts of the report")
        self.setIconSize(QSize(16, 16))
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._every: QListWidgetItem | None = None
        self.currentRowChanged.connect(self._fold)
        self.currentRowChanged.connect(lambda _: chosen())

    @property
    def key(self) -> str:
        key = self.currentItem().data(_KEY) if self.currentRow() >= 0 else None
        return str(key or ANSWERS)

    def choose(self, key: str) -> None:
        keys = [self.item(at).data(_KEY) for at in range(self.count())]
        self.setCurrentRow(keys.index(key) if key in keys else 0)

    def offer(
        self,
        chapters: Sequence[Chapter],
        pages: Mapping[str, str],
        sections: Sequence[Section],
        awaited: Sequence[str] | None,
        key: str,
    ) -> None:
        """`pages` are titles by key. `awaited` are the checks still to come, or None at the end."""
        self.blockSignals(True)
        self._every = None
        self.clear()
        self._add("Answers" if chapters else "Findings", dot(None), ANSWERS)
        for each in chapters:
            self._add(each.title, outcome_icon(each.outcome), each.title, each.label)
        self._gap()
        for page, title in pages.items():
            self._add(title, dot(None), page)
        if chapters:
            self._every = self._add("Every check", dot(None), EVERY_CHECK)
        start = self.count()
        self._add_sections(sections, awaited)
        for at in range(start, self.count()):
            self.item(at).setData(_IS_DETAIL, True)
        self.choose(key)
        self._fold()
        self.blockSignals(False)

    def _add_sections(self, sections: Sequence[Section], awaited: Sequence[str] | None) -> None:
        colours, idle = theme.colours(), []
        for section in sections:
            if (outcome := section_outcome(section)) is None:
                self._add(section.title, dot(colours.faint, 12), section_key(section), "No verdict")
            elif outcome == "not_applicable":
                idle.append(section)
            else:
                concerns = sum(topic.outcome == "concern" for topic in topics([section]))
                state = format_count(concerns, "concern") if concerns else OUTCOME_LABELS[outcome]
                self._add(section.title, outcome_icon(outcome), section_key(section), state)
        for title in awaited or ():
            self._add(f"{title}…", dot(None), None, "Not finished")
        if awaited is None:
            self._add("Provenance", dot(None), PROVENANCE)
        if idle:
            self._gap()
        for section in idle:
            icon, state = outcome_icon("not_applicable"), OUTCOME_LABELS["not_applicable"]
            item = self._add(section.title, icon, section_key(section), state)
            item.setForeground(QColor(colours.muted))

    def _fold(self) -> None:
        """Beside answers, the checks are listed only while the reader is among them."""
        if self._every is None:
            return
        is_open = self.key == EVERY_CHECK or bool(self.currentItem().data(_IS_DETAIL))
        self._every.setText(f"Every check  {'▾' if is_open else '▸'}")
        for item in map(self.item, range(self.count())):
            item.setHidden(bool(item.data(_IS_DETAIL)) and not is_open)

    def _gap(self) -> None:
        self._add("", dot(None), None).setSizeHint(QSize(0, 10))

    def _add(self, title: str, icon: QIcon, key: str | None, state: str = "") -> QListWidgetItem:
        item, spoken = QListWidgetItem(icon, title, self), ": ".join(filter(None, (title, state)))
        item.setData(_KEY, key)
        item.setData(Qt.ItemDataRole.AccessibleTextRole, spoken)
        item.setToolTip(tooltip(spoken) if spoken else "")
        if key is None:
            item.setFlags(Qt.ItemFlag.NoItemFlags)
        return item
