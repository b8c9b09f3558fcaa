"""Step 1: which files are read, how, and what was assumed about them."""

from collections.abc import Callable
from typing import Any

from PySide6.QtGui import QColor
from PySide6.QtWidgets import QFrame, QPlainTextEdit, QTableView, QWidget

from auditor.api import Loader, format_count
from auditor.engine.audit.preview import ColumnSummary, Preview
from auditor.engine.data.array_files import SUFFIXES as ARRAY_SUFFIXES
from auditor.gui import theme
from auditor.gui.blocks.table import Cells
from auditor.gui.pages.cohort import CohortCard
from auditor.gui.session import Session
from auditor.gui.state.choices import ENCODINGS, loaders_for, table_suffixes
from auditor.gui.state.fields import form_fields
from auditor.gui.state.study_files import lost_paths
from auditor.gui.widgets.banner import Banner
from auditor.gui.widgets.layout import (
    Data,
    Index,
    card,
    column,
    form_row,
    header,
    page,
    panel,
    row,
    scrolling,
    style_frame,
    style_table,
)
from auditor.gui.widgets.pickers import FileList, OpenPicker
from auditor.gui.widgets.question import QuestionForm
from auditor.gui.widgets.settings_form import SettingsForm
from auditor.gui.widgets.text import Label, button, tooltip

_ENCODING_HELP = "Excel on Windows in western Europe and the Americas saves text as cp1252."
_JOIN_HELP = "More columns or embeddings can be joined to these rows, by the tagged subject."
_MOST_NOTES = 200
_MOST_FITTED, _WIDEST = 60, 220


class DataPage(QWidget):
    def __init__(self, session: Session, locate: Callable[[], None]) -> None:
        super().__init__()
        self._session, self._locate = session, locate
        self.question = QuestionForm(session)
        self.banner = Banner(self.question)
        self.files = FileList(
            "data files",
            table_suffixes(session.registry),
            lambda files: session.update_source(files=files),
            button("Read again", session.read_again),
        )
        self.summary, self.preview = Label(look="muted"), ImportPreview()
        self.joined = FileList(
            "files to join",
            [*table_suffixes(session.registry), *ARRAY_SUFFIXES],
            lambda files: session.update_source(join=files),
        )
        join = Label(_JOIN_HELP, "muted"), self.joined
        files = card(header("Files", self.summary), self.files, *join)
        self.cohort = CohortCard(session)

        self.encoding = OpenPicker("Encoding", "utf-8", self._choose_encoding)
        encoding = form_row("Encoding", self.encoding, _ENCODING_HELP)
        self._options = column(card(Label("Import options", "heading"), encoding), None, spacing=12)
        self._forms: dict[type[Loader], QWidget] = {}

        self._cards = column(files, self.preview, self.cohort, None, spacing=12)
        left = scrolling(panel(self._cards))
        right = scrolling(panel(self._options))
        right.setFixedWidth(420)
        hint = "Check how the files were read. If anything is wrong, change the import options."
        self.setLayout(page("Data", hint, self.banner, row(left, right, spacing=12, grow=left)))
        session.changed.connect(self._refresh)

    def _refresh(self) -> None:
        session, source = self._session, self._session.study.data
        problem, preview = session.document.problems.get("data"), session.document.preview
        self._warn()
        # Someone with a cohort has come here for its scans.
        ahead = self.cohort if source.has_images or session.document.cohort else self.preview
        if self._cards.indexOf(ahead) != 1:
            self._cards.insertWidget(1, ahead)
        self.files.offer(source.files)
        self.joined.offer(source.join)
        if session.is_reading or problem or preview is None:
            self.summary.say("Reading…" if session.is_reading else None)
            self.preview.offer(preview if session.is_reading and not problem else None)
        else:
            columns = format_count(len(preview.columns), "column")
            size = f"{columns}, {format_count(preview.rows, 'row')}"
            self.summary.say(f"{size} with a scan" if preview.matching else size)
            self.preview.offer(preview)
        self.encoding.offer(ENCODINGS, source.encoding or "utf-8")

        loaders = [x for x in loaders_for(source, session.registry) if form_fields(x)]
        for loader in loaders:
            if loader not in self._forms:
                heading = Label(loader.title, "heading")
                self._forms[loader] = card(heading, SettingsForm(session, loader))
                self._options.insertWidget(1, self._forms[loader])
        for loader, form in self._forms.items():
            form.setVisible(loader in loaders)

    def _warn(self) -> None:
        session, document = self._session, self._session.document
        problem, option = document.problems.get("data"), document.option("data")
        columns = [] if problem or session.is_reading else unusable(document.preview)
        if columns and (option := columns[0].option):
            self.banner.say(columns[0].problem, "warning")
        else:
            lost = problem and lost_paths(session.study)
            self.banner.say(problem, action=("Locate it…", self._locate) if lost else None)
        self.question.ask(option, can_run=False)

    def _choose_encoding(self, name: str) -> None:
        self._session.update_source(encoding=None if name in ("", "utf-8") else name)


def unusable(preview: Preview | None) -> list[ColumnSummary]:
    """The columns with a problem. Those that one choice would mend come first."""
    columns = [column for column in preview.columns if column.problem] if preview else []
    return sorted(columns, key=lambda column: column.option is None)


def assumptions(preview: Preview) -> list[str]:
    """Columns that cannot be used come first, then the loader's notes, then each column's."""
    notes = [f"⚠ {column.problem}" for column in unusable(preview)]
    notes += preview.notes
    if preview.file_column:
        notes.append(f'The added column "{preview.file_column}" names each row\'s file.')
    return list(dict.fromkeys([*notes, *(n for column in preview.columns for n in column.notes)]))


class Assumptions(Banner):
    """For the later pages: the first thing that was assumed in reading, or why reading failed."""

    def __init__(self, session: Session) -> None:
        question = QuestionForm(session)
        super().__init__(question)
        self._session, self.question = session, question
        session.changed.connect(self._refresh)

    def _refresh(self) -> None:
        session, document = self._session, self._session.document
        options = ("See how it was read", lambda: session.attention.emit("data"))
        notes = assumptions(document.preview) if document.preview else []
        if "data" in document.problems:
            self.say(document.problems["data"], action=options)
            option = document.option("data")
        else:
            more = f" (and {format_count(len(notes) - 1, 'more note')})" if notes[1:] else ""
            self.say(notes[0] + more if notes else None, "note", options)
            option = next((column.option for column in unusable(document.preview)), None)
        asked = session.is_reading or option == document.option("roles")
        self.question.ask(None if asked else option, can_run=False)


class ImportPreview(QFrame):
    """The first rows as they were read, with each column's type, and what was assumed."""

    def __init__(self) -> None:
        super().__init__()
        self._preview: Preview | None = None
        self.table = QTableView()
        style_table(self.table, "First rows", padding=6)
        self.table.setAlternatingRowColors(True)
        self.table.horizontalHeader().setStretchLastSection(True)
        self._heading, self.notes = Label(look="heading"), QPlainTextEdit(readOnly=True)
        self.notes.setAccessibleName("What was assumed")
        title = Label("The first rows, as read", "heading")
        style_frame(self, column(title, self.table, self._heading, self.notes), "card", (14, 12))
        self.hide()

    def offer(self, preview: Preview | None) -> None:
        self.setVisible(preview is not None)
        if preview is None or preview is self._preview:
            return
        self._preview, rows = preview, _FirstRows(preview.columns)
        self.table.setModel(rows)
        # The view does not own its model, so the old one must last until it has been replaced.
        self.rows = rows
        # Setting one width takes time in proportion to the number of columns.
        fitted = preview.columns if len(preview.columns) <= _MOST_FITTED else ()
        for at, summary in enumerate(fitted):
            texts = summary.name, "categorical ⓘ", *summary.first
            wanted = max(map(self.fontMetrics().horizontalAdvance, texts)) + 16
            self.table.setColumnWidth(at, min(wanted, _WIDEST))
        header = self.table.horizontalHeader().sizeHint().height()
        self.table.setFixedHeight(header + self.table.verticalHeader().length() + 16)
        notes = assumptions(preview)
        lines = [f"• {note}" for note in notes[:_MOST_NOTES]]
        if rest := notes[_MOST_NOTES:]:
            lines.append(f"and {len(rest):,} more")
        self._heading.setText("What was assumed" if notes else "Nothing had to be assumed.")
        self.notes.setPlainText("\n".join(lines))
        self.notes.setVisible(bool(notes))
        self.notes.setFixedHeight(min(2 * len(lines), 7) * self.fontMetrics().height() + 14)


class _FirstRows(Cells):
    """Row 0 holds the types."""

    def __init__(self, columns: tuple[ColumnSummary, ...]) -> None:
        self._remarks = [column.problem or "\n".join(column.notes) for column in columns]
        types = [f"{c.kind} ⓘ" if c.problem or c.notes else c.kind for c in columns]
        rows = zip(*(column.first for column in columns), strict=True)
        super().__init__([column.name for column in columns], [types, *rows])

    def data(self, index: Index, role: int = Data.DisplayRole) -> Any:
        text, is_type = self.cell(index.row(), index.column()), index.row() == 0
        if role == Data.DisplayRole:
            return text or "(missing)"
        if role == Data.ForegroundRole and (is_type or not text):
            return QColor(theme.colours().muted)
        if role == Data.ToolTipRole and is_type:
            return tooltip(self._remarks[index.column()] or text)
        return super().data(index, role)
