"""Pairs a table with scans, shows how they matched and which are bad, and shows any of them."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QStringListModel, Qt
from PySide6.QtWidgets import QFrame, QListView, QTabBar

from auditor.api import Matching
from auditor.gui.operations import Operation
from auditor.gui.pages.contact_sheet import ContactSheet
from auditor.gui.session import Session
from auditor.gui.state.scans import read_scan
from auditor.gui.state.suggestions import suggested_roles
from auditor.gui.state.tagging import Tagging
from auditor.gui.widgets.dialogs import ask_files, ask_folder
from auditor.gui.widgets.layout import column, header, panel, row, style_frame
from auditor.gui.widgets.pickers import Picker
from auditor.gui.widgets.text import Label, button
from auditor.gui.widgets.viewer import Viewer

_TABS = ("Matched", "Rows without a file", "Files without a row")
_ABOUT_ATLASES = "Each of its regions then becomes a covariate."


class CohortCard(QFrame):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._matching: Matching | None = None
        self._loading: Operation | None = None
        no_scans = partial(session.update_source, images=None, image_column=None, atlas=None)
        self._remove = button("Use no scans", no_scans, "link")
        self.subject = Picker(
            "Subject column", partial(session.retag, Tagging.with_column, "subject")
        )
        self.paths = Picker("Path column", self._pick_paths)
        self._folder, self._unmatched = Label(look="muted"), Label(look="problem")

        self.tabs = QTabBar()
        self.tabs.setDrawBase(False)
        self.tabs.setExpanding(False)
        for title in _TABS:
            self.tabs.addTab(title)
        self.tabs.currentChanged.connect(self._list)
        self._lines = QStringListModel(self)
        self._files: list[Path] = []
        self.names = QListView()
        self.names.setAccessibleName("Rows and files")
        self.names.setModel(self._lines)
        self.names.setUniformItemSizes(True)
        self.names.setEditTriggers(QListView.EditTrigger.NoEditTriggers)
        self.names.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.names.setFixedHeight(84)
        self.names.selectionModel().currentChanged.connect(lambda index: self._look(index.row()))
        self.viewer = Viewer()
        self.sheet = ContactSheet(session)
        self.sheet.chosen.connect(self._view)
        self._atlas = Label(look="muted")
        self._no_atlas = button("Use no atlas", partial(session.update_source, atlas=None), "link")
        choose = button("Choose an atlas…", self.choose_atlas)
        atlas = row(choose, self._atlas, self._no_atlas, grow=self._atlas)
        lists = column(self.tabs, self.names, spacing=0)
        self._pairs = panel(column(lists, self.viewer, self.sheet))
        self._by_atlas = panel(atlas)

        by_folder = row(
            button("Choose a folder of scans…", self.choose_folder),
            Label("matched by", wrap=False),
            self.subject,
            grow=self.subject,
        )
        by_path = row(Label("Or take paths from", wrap=False), self.paths, grow=self.paths)
        head = header("Scans", self._folder, self._remove)
        layout = column(head, by_folder, by_path, self._by_atlas, self._unmatched, self._pairs)
        style_frame(self, layout, "card", (14, 12))
        session.changed.connect(self._refresh)

    def choose_folder(self) -> None:
        files = self._session.study.data.files
        if folder := ask_folder(self, "Folder of scans", files[0].parent if files else Path()):
            self._session.update_source(images=folder, image_column=None)

    def choose_atlas(self) -> None:
        if files := ask_files(self, "A label image, whose regions summarise the scans"):
            self._session.update_source(atlas=files[0])

    def _pick_paths(self, name: str | None) -> None:
        if name != self._session.study.data.image_column:
            self._session.update_source(images=None, image_column=name)

    def _refresh(self) -> None:
        document, source = self._session.document, self._session.study.data
        preview = document.preview
        names = [(column.name, column.name) for column in preview.columns] if preview else []
        suggested = suggested_roles(document.tagging) if document.tagging else {}
        first = [(f"{n} (suggested)", n) for n, part in suggested.items() if part == "subject"]
        self.subject.offer(
            [("The subject's column", None), *first, *names], document.study.roles.subject
        )
        self.paths.offer([("No column", None), *names], source.image_column)
        self._folder.setText(str(source.images or ""))
        self._remove.setVisible(source.has_images)
        self._by_atlas.setVisible(source.has_images or source.atlas is not None)
        self._atlas.setText(source.atlas.name if source.atlas else _ABOUT_ATLASES)
        self._no_atlas.setVisible(source.atlas is not None)
        current = source.has_images and "data" not in document.problems
        matching = preview.matching if preview and current else None
        self._pairs.setVisible(matching is not None)
        unmatched = current and matching is None and not self._session.is_reading
        why = " ".join(["No scan is matched yet.", *(preview.notes[:1] if preview else ())])
        self._unmatched.say(why if unmatched else None)
        if matching != self._matching:
            self._matching = matching
            self._list()

    def _list(self) -> None:
        matching = self._matching or Matching(())
        lists = (
            [f"{name}  →  {path.name}" for name, path in matching.matched],
            list(matching.rows_without_file),
            [path.name for path in matching.files_without_row],
        )
        files = [[path for _, path in matching.matched], [], list(matching.files_without_row)]
        for at, (title, lines) in enumerate(zip(_TABS, lists, strict=True)):
            self.tabs.setTabText(at, f"{title} ({len(lines):,})")
        self._files = files[self.tabs.currentIndex()]
        self._lines.setStringList(lists[self.tabs.currentIndex()])
        self._look(-1)
        self.names.setCurrentIndex(self._lines.index(0))

    def _look(self, at: int) -> None:
        self._view(self._files[at] if 0 <= at < len(self._files) else None)

    def _view(self, path: Path | None) -> None:
        if self._loading:
            self._loading.wanted = False
        self.viewer.show_scan(None)
        self.viewer.setVisible(bool(self._files or path))
        if path:
            say = self.viewer.readout.setText
            say(f"Reading {path.name}…")
            self._loading = self._session.file_queue.start(
                "Reading a scan", lambda _: read_scan(path), self.viewer.show_scan, say
            )
