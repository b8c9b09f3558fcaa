"""What the audit has found: its sections while it runs, and then its answers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QAction, QKeySequence, QShortcut
from PySide6.QtWidgets import QBoxLayout, QMenu, QSizePolicy, QWidget

from auditor.api import Check, Exporter, Report, Section
from auditor.api.chapters import Chapter, chapters
from auditor.api.plain_words import PlainWords
from auditor.api.sweeps import SweptThreshold
from auditor.gui.incremental import IncrementalBuilder
from auditor.gui.pages import comparison, groups, thresholds
from auditor.gui.pages.answers import AnswerViews, Links
from auditor.gui.pages.contents import (
    ANSWERS,
    COMPARISON,
    EVERY_CHECK,
    EXPORT,
    GROUPS,
    PROVENANCE,
    THRESHOLD,
    Contents,
    section_key,
)
from auditor.gui.pages.findings import ReportViews, pinned
from auditor.gui.session import Session
from auditor.gui.state.document import AuditResult
from auditor.gui.state.fields import form_fields
from auditor.gui.state.groups import Group, groups_in
from auditor.gui.state.notes import Note, Position
from auditor.gui.state.study_files import has_changed
from auditor.gui.state.thresholds import failures_beside, first_stop, sweeps_in, with_threshold
from auditor.gui.widgets.action_buttons import ActionButtons
from auditor.gui.widgets.banner import Banner
from auditor.gui.widgets.dialogs import commit_typing
from auditor.gui.widgets.layout import (
    card,
    clear,
    column,
    panel,
    replace_content,
    row,
    scrolling,
    split,
)
from auditor.gui.widgets.pickers import Picker
from auditor.gui.widgets.settings_form import SettingsForm
from auditor.gui.widgets.text import Label, button, tooltip

_STALE = "The study has changed since this audit ran, so these results do not reflect it."
_EXPORT_TITLE = "Intended use and export"
_EXPORT_HINT = "These go into the report when you export it. They need no new audit."
# Sections that finish meanwhile are drawn together: each drawing takes a core from the audit.
_MILLISECONDS_TO_GATHER = 1000


@dataclass
class _Reading:
    """Where the reader is in one report."""

    group: Group | None = None
    """The one that is shown alone, in place of the chosen part."""
    came_from: int = 0
    """How far that part was scrolled."""
    model: str | None = None
    stops: dict[str, int] = field(default_factory=dict)
    """Of the slider, by model."""


class ResultsPage(QWidget):
    def __init__(
        self,
        session: Session,
        exports: list[QAction],
        save_model: QAction,
        show_column: Callable[[str], None],
        compared: comparison.ComparisonView,
    ) -> None:
        super().__init__()
        self._comparison, self._save_model = compared, save_model
        self._session, self._show_column = session, show_column
        self._builder = IncrementalBuilder(self)
        self._shown: AuditResult | tuple[Section, ...] | None = None
        """A finished audit, or the sections so far of one that is running."""
        self._document, self._reading = session.document, _Reading()
        self.banner = Banner()
        self.runs = Picker("Audit to show", self._pick_run)
        self.contents = Contents(self._turn)
        self.contents.clicked.connect(self.back)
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
        self._pinned = column()
        self.page = panel(column(self._pinned, self.sheet, grow=self.sheet))
        self._report = split("results", Qt.Orientation.Horizontal, side, self.page, (250, 990))
        self._report.setStretchFactor(1, 1)
        self._waiting = Label("No audit has finished yet. Press Run audit.", "muted")
        self._waiting.setAlignment(Qt.AlignmentFlag.AlignCenter)
        layout = column(self.banner, self._report, self._waiting, spacing=10, grow=self._report)
        layout.setStretch(2, 1)
        layout.setContentsMargins(20, 14, 16, 14)
        self.setLayout(layout)
        for keys in ("Esc", "Alt+Left"):
            QShortcut(QKeySequence(keys), self, self.back)
        session.changed.connect(self._refresh)
        self._gathering = QTimer(self, interval=_MILLISECONDS_TO_GATHER, singleShot=True)
        self._gathering.timeout.connect(self._refresh)
        session.arrived.connect(self._gather)

    @property
    def sections(self) -> tuple[Section, ...]:
        shown = self._shown
        return shown.report.sections if isinstance(shown, AuditResult) else shown or ()

    def open_section(self, at: int) -> None:
        self.open(section_key(self.sections[at]))

    def open(self, key: str) -> None:
        """A part of the report, by its key in `Contents`."""
        if key == self.contents.key:
            self.back()
        self.contents.choose(key)

    def show_group(self, group: Group) -> None:
        if self._reading.group is None:
            self._reading.came_from = self.sheet.verticalScrollBar().value()
        self._reading.group = group
        self._draw()
        self.sheet.setFocus()

    def back(self) -> None:
        """From a group that is shown alone, to where it was picked."""
        if self._reading.group:
            self._reading.group = None
            self._draw(self._reading.came_from)

    def compare(self) -> None:
        self._list(COMPARISON)
        self._turn()
        self._session.attention.emit("results")

    def redraw(self) -> None:
        self._list(self.contents.key)
        self._draw()

    @property
    def _result(self) -> AuditResult | None:
        return self._shown if isinstance(self._shown, AuditResult) else None

    def _gather(self) -> None:
        if not self._gathering.isActive():
            self._gathering.start()

    def _refresh(self) -> None:
        session, document = self._session, self._session.document
        auditing = session.is_auditing
        undo = ("Undo", session.undo) if session.last_action else None
        warning = None if auditing else self._warning()
        self.banner.say(warning, "warning", ("Run again", session.run), undo)
        shown = session.sections_so_far if auditing else document.shown
        self._report.setVisible(shown is not None)
        self._waiting.setVisible(shown is None)
        self.runs.setVisible(len(document.results) > 1 and not auditing)
        if document.shown:
            self.runs.offer(self._comparison.runs(), document.shown)
            self.runs.view().setMinimumWidth(min(self.runs.view().sizeHintForColumn(0) + 30, 700))
            self.runs.setToolTip(tooltip(self.runs.currentText()))
        if shown is self._shown and document is self._document:
            return
        growing = isinstance(self._shown, tuple) and document is self._document
        self._shown, self._document, key = shown, document, self.contents.key
        self._reading = _Reading()
        if not growing or (not auditing and document.loose_notes):
            key = ANSWERS
        self._list(key)
        # A section that is being read does not change as others arrive, so it is left alone.
        is_in_section = growing and key == self.contents.key != ANSWERS
        if not (is_in_section and auditing):
            keeps_place = is_in_section or (growing and auditing)
            self._draw(self.sheet.verticalScrollBar().value() if keeps_place else 0)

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
        if result := self._result:
            pages = {
                THRESHOLD: (thresholds.TITLE, sweeps_in(result.report)),
                GROUPS: (groups.TITLE, groups_in(result.report)),
                COMPARISON: (comparison.TITLE, self._comparison.applies),
                EXPORT: (_EXPORT_TITLE, self._exporters()),
            }
            titles = {page: title for page, (title, applies) in pages.items() if applies}
            self.contents.offer(_chapters(result.report), titles, self.sections, None, key)
            return
        choices = self._session.document.choices
        ids = set(choices.picked(Check)) - {section.check for section in self.sections}
        checks = sorted(choices.registry.all(Check), key=lambda check: check.order)
        awaited = [check.title for check in checks if check.id in ids and not choices.unmet(check)]
        self.contents.offer([], {}, self.sections, awaited, key)

    def _turn(self) -> None:
        self._reading.group = None
        self._draw()

    def _draw(self, scroll_to: int = 0) -> None:
        # A field that is about to vanish hands over what was typed in it.
        focused = self.focusWidget()
        picker = focused.accessibleName() if isinstance(focused, Picker) else None
        if self.page.isAncestorOf(focused):
            commit_typing()
            self.sheet.setFocus()
        clear(self._pinned)
        items = column(spacing=10)
        replace_content(self.sheet, panel(column(items, None), margins=(4, 0)))
        self._builder.run(self._fill(items, self._widgets(self._views()), scroll_to, picker))

    def _views(self) -> ReportViews:
        session, result, tagging = self._session, self._result, self._session.document.tagging
        return ReportViews(
            self.sections,
            result.report.provenance if result else None,
            self.open_section,
            tagging.columns if tagging else (),
            self._show_column,
            groups_in(result.report) if result else {},
            self.show_group,
            partial(session.annotate, result) if result else None,
            session.reword,
            PlainWords.of(result.report.provenance) if result else PlainWords({}, frozenset()),
            # A report that was opened from a file has no study here to change.
            partial(ActionButtons, session) if result and result.study else None,
            self._reading.group,
        )

    def _widgets(self, views: ReportViews) -> Iterator[QWidget]:
        key, result, reading = self.contents.key, self._result, self._reading
        keys = list(map(section_key, self.sections))
        if key in keys and not reading.group:
            return views.section(keys.index(key))
        if result is None:
            return views.findings()
        by_group = groups.GroupViews(result.report, views, reading.model, self._pick_model)
        if reading.group:
            came_from = self.contents.currentItem().text().rstrip(" ▸▾")
            return by_group.alone(reading.group, came_from, self.back)
        pages: dict[str, Callable[[], Iterator[QWidget]]] = {
            ANSWERS: partial(self._answers, result, views),
            THRESHOLD: partial(self._slider, result, views),
            GROUPS: by_group.listing,
            COMPARISON: self._comparison.widgets,
            EXPORT: self._export_settings,
            EVERY_CHECK: views.findings,
            PROVENANCE: views.record,
        }
        if key in pages:
            return pages[key]()
        found = _chapters(result.report)
        chapter = next(each for each in found if each.title == key)
        return AnswerViews(result.report, found, views, self.open).chapter(chapter)

    def _answers(self, result: AuditResult, views: ReportViews) -> Iterator[QWidget]:
        document, report, widgets = self._session.document, result.report, views.findings()
        if found := _chapters(report):
            answers = AnswerViews(report, found, views, self.open, document.goal)
            widgets = answers.answers(self._next_steps(report), self._tools(report, views))
        if result is document.results[-1] and (loose := document.loose_notes):
            return chain([views.loose_notes(loose, report, self._settle)], widgets)
        return widgets

    def _next_steps(self, report: Report) -> Links:
        steps: dict[str, Callable[[], object]] = {}
        if self._comparison.applies:
            steps["See what changed, before and after →"] = self.compare
        if report.provenance.mended and self._save_model.isEnabled():
            steps["Save the mended model…"] = self._save_model.trigger
        return steps

    def _tools(self, report: Report, views: ReportViews) -> Links:
        pages = [
            (thresholds.TITLE, THRESHOLD, sweeps_in(report)),
            ("See one site or group", GROUPS, views.groups),
            ("State the intended use", EXPORT, self._exporters()),
        ]
        return {f"{text} →": partial(self.open, key) for text, key, applies in pages if applies}

    def _slider(self, result: AuditResult, views: ReportViews) -> Iterator[QWidget]:
        reading = self._reading
        sweeps = {each.method: each for each in reversed(sweeps_in(result.report))}
        models = tuple(reversed(sweeps))
        sweep = sweeps.get(reading.model or "", sweeps[models[0]])
        title = Label(thresholds.TITLE, "title")
        head = row(title, grow=title)
        if len(models) > 1:
            head.addWidget(groups.model_picker(models, sweep.method, self._pick_model, views))
        view = thresholds.ThresholdView(
            sweep,
            reading.stops.get(sweep.method, first_stop(sweep)),
            partial(reading.stops.__setitem__, sweep.method),
            self._adopt if result.study else None,
            (views.groups, lambda name: self.show_group(views.groups[name])),
            partial(self._session.attention.emit, "plugins") if result.study else None,
            failures_beside(result.report, sweep.method),
        )
        yield pinned(panel(column(head, view.control), margins=(4, 0)))
        yield view

    def _adopt(self, threshold: SweptThreshold) -> None:
        study = with_threshold(self._session.study, threshold.value)
        self._session.act(f"Use the threshold {threshold.label}", study)
        self._session.run()

    def _exporters(self) -> list[type[Exporter]]:
        return [each for each in self._session.registry.all(Exporter) if form_fields(each)]

    def _export_settings(self) -> Iterator[QWidget]:
        yield Label(_EXPORT_TITLE, "title")
        yield Label(_EXPORT_HINT, "muted")
        for exporter in self._exporters():
            yield card(Label(exporter.title, "heading"), SettingsForm(self._session, exporter))

    def _fill(
        self, items: QBoxLayout, widgets: Iterator[QWidget], scroll_to: int, picker: str | None
    ) -> Iterator[None]:
        """The list named `picker` gets the focus back, so that the arrow keys go on through it."""
        for widget in widgets:
            (self._pinned if widget.property("pinned") else items).addWidget(widget)
            yield
            widget.show()
            for each in widget.findChildren(Picker):
                if each.accessibleName() == picker:
                    each.setFocus()
            yield
        # The folds fill themselves, and the page can scroll only as far as it has been filled.
        while scroll_to and any(each.busy for each in self.sheet.findChildren(IncrementalBuilder)):
            yield
        if scroll_to:
            self.sheet.verticalScrollBar().setValue(scroll_to)

    def _pick_model(self, model: str) -> None:
        self._reading.model = model
        self._draw()

    def _pick_run(self, result: AuditResult) -> None:
        self._session.document.shown = result
        self._session.changed.emit()


def _chapters(report: Report) -> list[Chapter]:
    """A report of format 1 has no answers, and is read by its findings."""
    return chapters(report) if report.answers else []
