"""The first page: open your own data, or try an example."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QGridLayout, QWidget

from auditor.gui.widgets.banner import Banner
from auditor.gui.widgets.layout import card, clear, column, panel, row, scrolling
from auditor.gui.widgets.text import Label, button, tooltip

_PITCH = (
    "Find out whether a model will hold up in another hospital, scanner or population, "
    "and whether it leans on a confounder.\nYour data stays on this computer."
)


class StartPage(QWidget):
    open_tables = Signal()
    open_cohort = Signal()
    open_saved = Signal()
    apply_model = Signal()
    open_recent = Signal(Path)
    open_example = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        invitation = Label("Drop a table here", "title")
        detail = Label(
            "One file with every row, or several files: one for each environment.", "muted"
        )
        for label in (invitation, detail):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        buttons = row(
            None,
            button("Open tables…", self.open_tables.emit, "primary"),
            button("Open a cohort of scans…", self.open_cohort.emit),
            button("Open a study or report…", self.open_saved.emit),
            button("Apply a saved model…", self.apply_model.emit),
            None,
        )
        self.banner, self._examples = Banner(), QGridLayout()
        self._loading = Label("Loading…", "muted")
        self._examples.addWidget(self._loading, 0, 0, Qt.AlignmentFlag.AlignTop)
        self._examples.setRowMinimumHeight(0, 140)
        self._recent = column(spacing=2)
        content = panel(
            column(
                Label("Confound Auditor", "hero"),
                Label(_PITCH, "muted"),
                self.banner,
                panel(column(invitation, detail, buttons, spacing=14), "drop", (24, 36)),
                Label("Or start from an example", "heading"),
                self._examples,
                self._recent,
                None,
                spacing=14,
            )
        )
        content.setMaximumWidth(1000)
        centred = row(None, content, None)
        centred.setStretch(1, 100)
        self.setLayout(column(scrolling(panel(centred, margins=(24, 36)))))

    def show_examples(self, examples: dict[str, tuple[str, str]]) -> None:
        """Titles and descriptions by name. They come with the engine, after the page is shown."""
        if self._loading.isHidden():
            return
        self._loading.hide()
        for at, (name, (title, description)) in enumerate(examples.items()):
            start = button("Audit this example", partial(self.open_example.emit, name), "link")
            start.setAccessibleDescription(title)
            about = Label(title, "heading"), Label(description, "muted")
            self._examples.addWidget(card(*about, None, start), *divmod(at, 4))
            self._examples.setColumnStretch(at % 4, 1)

    def show_recent(self, paths: list[Path]) -> None:
        clear(self._recent)
        if paths:
            self._recent.addWidget(Label("Recent", "heading"))
        for path in paths:
            name = self.fontMetrics().elidedText(str(path), Qt.TextElideMode.ElideLeft, 700)
            link = button(name, partial(self.open_recent.emit, path), "link")
            link.setToolTip(tooltip(str(path)))
            self._recent.addWidget(link)
