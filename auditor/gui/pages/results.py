"""Step 4: what the audit has found, section by section as it runs."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QColor, QIcon
from PySide6.QtWidgets import QBoxLayout, QListWidget, QListWidgetItem, QMenu, QSizePolicy, QWidget

from auditor.api import OUTCOME_LABELS, Check, Section, format_count, topics
from auditor.api.topics import section_outcome
from auditor.gui import theme
from auditor.gui.incremental import IncrementalBuilder
from auditor.gui.pages.comparison import TITLE, ComparisonView
from auditor.gui.pages.findings import ReportViews
from auditor.gui.session import Session
from auditor.gui.state.document import AuditResult
from auditor.gui.state.notes import Note, Position
from auditor.gui.state.study_files import has_changed
from auditor.gui.widgets.action_buttons import ActionButtons
from auditor.gui.widgets.banner import Banner
from auditor.gui.widgets.layout import column, panel, replace_content, scrolling, split
from auditor.gui.widgets.marks import dot, outcome_icon
from auditor.gui.widgets.pickers import Picker
from auditor.gui.widgets.text import Label, button, tooltip

_STALE = "The study has changed since this audit ran, so these results do not reflect it."
FINDINGS, COMPARISON, PROVENANCE = "findings", "before and after", "provenance"
_KEY = Qt.ItemDataRole.UserRole


class ResultsPage(QWidget):
    def __init__(
        self,
        session: Session,
        exports: list[QAction],
        save_model: QAction,
        show_column: Callable[[str], None],
        comparison: ComparisonView,
    ) -> None:
        super().__init__()
        self._comparison, self._save_model = comparison, save_model
        self._session, self._show_column = session, show_column
        self._builder = IncrementalBuilder(self)
        self._shown: AuditResult | tuple[Section, ...] | None = None
        """A finished audit, or the sections so far of one that is running."""
        self._document = session.document
        self.banner = Banner()
        self.runs = Picker("Audit to show", self._pick_run)
        self.contents = Contents(self._draw)
        self.sheet = scrolling()
        self.sheet.setAccessibleName("Report")
        first = button(exports[0].text(), exports[0].trigger, "primary")
        first.setEnabled(exports[0].isEnabled())
        exports[0].enabledChanged.connect(first.setEnabled)
        others = button("Other exports ▾")
        for each in (first, others):
            each.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        menu = QMenu(others)
        menu.addActions(exports[1:])
        others.setMenu(menu)
        side = panel(column(self.runs, self.contents, first, others, spacing=6, grow=self.contents))
        self._report = split("results", Qt.Orientation.Horizontal, side, self.sheet, (250, 990))
        self._report.setStretchFactor(1, 1)
        self._waiting = Label("No audit has finished yet. Press Run audit.", "muted")
        self._waiting.setAlignment(Qt.AlignmentFlag.AlignCenter)
        layout = column(self.banner, self._report, self._waiting, spacing=10, grow=self._report)
        layout.setStretch(2, 1)
        layout.setContentsMargins(20, 14, 16, 14)
        self.setLayout(layout)
        session.changed.connect(self._refresh)
        session.arrived.connect(self._refresh)

    @property
    def sections(self) -> tuple[Section, ...]:
        shown = self._shown
        return shown.report.sections if isinstance(shown, AuditResult) else shown or ()

    def open_section(self, at: int) -> None:
        self.contents.choose(section_key(self.sections[at]))

    def compare(self) -> None:
        self._list(COMPARISON)
        self._draw()
        self._session.attention.emit("results")

    def redraw(self) -> None:
        self._list(self.contents.key)
        self._draw()

    def _refresh(self) -> None:
        session, document = self._session, self._session.document
        auditing = session.is_auditing
        undo = ("Undo", session.undo) if session.last_action else None
        warning = None if auditing else self._warning()
        self.banner.say(warning, "warning", ("Run again", session.run), undo)
        shown = session.sections_so_far if auditing else document.shown
        self._report.setVisible(shown is not None)
        self._waiting.setVisible(shown is None)
        total = len(document.results)
        self.runs.setVisible(total > 1 and not auditing)
        if document.shown:
            runs = [(f"Audit {at + 1} of {total}", at) for at in range(total)]
            self.runs.offer(runs, document.results.index(document.shown))
        if shown is self._shown and document is self._document:
            return
        growing = isinstance(self._shown, tuple) and document is self._document
        self._shown, self._document, key = shown, document, self.contents.key
        if growing and not auditing and document.loose_notes:
            key = FINDINGS
        self._list(key if growing else FINDINGS)
        # A section that is being read does not change as others arrive, so it is left alone.
        if not (growing and auditing and key == self.contents.key != FINDINGS):
            self._draw(self.sheet.verticalScrollBar().value() if growing else 0)

    def _warning(self) -> str:
        document = self._session.document
        notices = [document.problems.get("results")]
        if document.shown and (paths := document.changed_since(document.shown)):
            notices.append(f"{has_changed(paths)} since this audit ran.")
        elif document.stale:
            action = self._session.last_action
            notices.append(f"Done: {action}. Run again to see its effect." if action else _STALE)
        return " ".join(filter(None, notices))

    def _settle(self, note: Note, position: Position | None) -> None:
        self._session.settle_note(note, position)
        self._draw()

    def _list(self, key: str) -> None:
        awaited = None
        if isinstance(self._shown, tuple):
            choices, done = self._session.document.choices, {s.check for s in self._shown}
            ids = set(choices.picked(Check)) - done
            checks = sorted(choices.registry.all(Check), key=lambda check: check.order)
            awaited = [
                check.title for check in checks if check.id in ids and not choices.unmet(check)
            ]
        self.contents.offer(self.sections, awaited, key, self._comparison.applies)

    def _draw(self, scroll_to: int = 0) -> None:
        result = self._shown if isinstance(self._shown, AuditResult) else None
        document, key = self._session.document, self.contents.key
        tagging = document.tagging
        loose = document.loose_notes if result and result is document.results[-1] else []
        views = ReportViews(
            self.sections,
            result.report.provenance if result else None,
            result.report.answers if result else (),
            self.open_section,
            tagging.columns if tagging else (),
            self._show_column,
            partial(self._session.annotate, result) if result else None,
            self._session.reword,
            # A report that was opened from a file has no study here to change.
            partial(ActionButtons, self._session) if result and result.study else None,
            self._next_steps(result) if result else {},
        )
        if key == COMPARISON:
            widgets = self._comparison.widgets()
        elif key in (FINDINGS, PROVENANCE):
            widgets = views.findings() if key == FINDINGS else views.record()
        else:
            widgets = views.section([section_key(each) for each in self.sections].index(key))
        if key == FINDINGS and result and loose:
            widgets = chain([views.loose_notes(loose, result.report, self._settle)], widgets)
        items = column(spacing=10)
        replace_content(self.sheet, panel(column(items, None), margins=(4, 0)))
        self._builder.run(self._fill(items, widgets, scroll_to))

    def _next_steps(self, result: AuditResult) -> dict[str, Callable[[], object]]:
        steps: dict[str, Callable[[], object]] = {}
        if self._comparison.applies:
            steps["See what changed, before and after →"] = self.compare
        if result.report.provenance.mended and self._save_model.isEnabled():
            steps["Save the mended model…"] = self._save_model.trigger
        return steps

    def _fill(
        self, items: QBoxLayout, widgets: Iterator[QWidget], scroll_to: int
    ) -> Iterator[None]:
        for widget in widgets:
            items.addWidget(widget)
            yield
            widget.show()
            yield
        # The folds fill themselves, and the page can scroll only as far as it has been filled.
        while scroll_to and any(each.busy for each in self.sheet.findChildren(IncrementalBuilder)):
            yield
        if scroll_to:
            self.sheet.verticalScrollBar().setValue(scroll_to)

    def _pick_run(self, at: int) -> None:
        self._session.document.shown = self._session.document.results[at]
        self._session.changed.emit()


def section_key(section: Section) -> str:
    return f"{section.check}: {section.title}"


class Contents(QListWidget):
    """A report's sections, each with its worst outcome. `chosen` hears the user's choices."""

    def __init__(self, chosen: Callable[[], None]) -> None:
        super().__init__()
        self.setProperty("look", "contents")
        self.setAccessibleName("Sections")
        self.setIconSize(QSize(16, 16))
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.currentRowChanged.connect(lambda _: chosen())

    @property
    def key(self) -> str:
        """`FINDINGS`, `COMPARISON`, `PROVENANCE` or a `section_key`."""
        return str(self.currentItem().data(_KEY)) if self.currentRow() >= 0 else FINDINGS

    def choose(self, key: str) -> None:
        keys = [self.item(at).data(_KEY) for at in range(self.count())]
        self.setCurrentRow(keys.index(key) if key in keys else 0)

    def offer(
        self, sections: Sequence[Section], awaited: Sequence[str] | None, key: str, compares: bool
    ) -> None:
        """`awaited` are the titles still to come, or None once the audit is done."""
        colours = theme.colours()
        self.blockSignals(True)
        self.clear()
        self._add("Findings", dot(None), FINDINGS)
        if compares and awaited is None:
            self._add(TITLE, dot(None), COMPARISON)
        idle = []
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
