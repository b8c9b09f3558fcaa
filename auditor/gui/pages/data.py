"""Step 1: which files are read, how, and what was assumed about them."""

from collections.abc import Callable

from PySide6.QtWidgets import QComboBox, QWidget

from auditor.api import Loader, format_count
from auditor.gui.pages.cohort import CohortCard
from auditor.gui.pages.import_preview import ImportPreview, unusable
from auditor.gui.session import Session
from auditor.gui.state.choices import loaders_for, table_suffixes
from auditor.gui.state.fields import form_fields
from auditor.gui.state.locations import lost_paths
from auditor.gui.state.wording import in_window_terms
from auditor.gui.widgets.banner import Banner
from auditor.gui.widgets.file_list import FileList
from auditor.gui.widgets.layout import card, column, page, panel, row, scrolling
from auditor.gui.widgets.pickers import Picker
from auditor.gui.widgets.question import QuestionForm
from auditor.gui.widgets.settings_form import SettingsForm, add_field, form_grid
from auditor.gui.widgets.text import Label, button

_ENCODINGS = ("cp1252", "latin-1", "utf-16", "cp1250", "cp1251", "mac-roman", "gb18030", "cp932")
_ENCODING_HELP = "Excel on Windows in western Europe and the Americas saves text as cp1252."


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
        title = Label("Files", "heading", wrap=False)
        files = card(row(title, self.summary, spacing=14, grow=self.summary), self.files)
        self.cohort = CohortCard(session)

        self.encoding = Picker("Encoding", lambda name: session.update_source(encoding=name))
        self.encoding.setEditable(True)
        self.encoding.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        if line := self.encoding.lineEdit():
            line.editingFinished.connect(self._typed_encoding)
        grid = form_grid()
        add_field(grid, "Encoding", self.encoding, _ENCODING_HELP)
        self._options = column(card(Label("Import options", "heading"), grid), None, spacing=12)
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
        if session.is_reading or problem or preview is None:
            self.summary.say("Reading…" if session.is_reading else None)
            self.preview.offer(preview if session.is_reading and not problem else None)
        else:
            columns = format_count(len(preview.columns), "column")
            rows = format_count(preview.rows, "row") + " with a scan" * bool(preview.matching)
            self.summary.say(f"{columns}, {rows}")
            self.preview.offer(preview)
        self.encoding.offer([("utf-8", None), *((n, n) for n in _ENCODINGS)], source.encoding)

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
            self.banner.say(in_window_terms(columns[0].problem or ""), "warning")
        else:
            lost = problem and lost_paths(session.study)
            self.banner.say(problem, action=("Locate it…", self._locate) if lost else None)
        self.question.ask(option, can_run=False)

    def _typed_encoding(self) -> None:
        name = self.encoding.currentText().strip()
        if name != (self._session.study.data.encoding or "utf-8"):
            self._session.update_source(encoding=None if name in ("", "utf-8") else name)
