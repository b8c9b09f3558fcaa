"""The first page: what does the user want to find out?"""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QGridLayout, QWidget

from auditor.gui.state.goals import GOALS, GoalName
from auditor.gui.widgets.banner import Banner
from auditor.gui.widgets.layout import card, clear, column, panel, row, scrolling
from auditor.gui.widgets.text import Label, button, tooltip

_HOW = "Choose a question, or drop a table on it. Your data stays on this computer."
_WIDEST_PATH = 260


class StartPage(QWidget):
    begin = Signal(str)
    """Names one of `GOALS`."""
    open_tables = Signal()
    open_cohort = Signal()
    open_saved = Signal()
    apply_model = Signal()
    open_recent = Signal(Path)
    open_example = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.cards = {name: self._card(name) for name in GOALS}
        questions = QGridLayout()
        questions.setSpacing(12)
        for at, each in enumerate(self.cards.values()):
            questions.addWidget(each, *divmod(at, 2))
            questions.setColumnStretch(at % 2, 1)
        others = column(
            Label("Other ways in", "heading"),
            button("Open tables, and tag every column…", self.open_tables.emit, "link"),
            button("Open a cohort of scans…", self.open_cohort.emit, "link"),
            button("Open a study or report…", self.open_saved.emit, "link"),
            button("Apply a saved model…", self.apply_model.emit, "link"),
            spacing=3,
        )
        self.banner, self._examples, self._recent = Banner(), column(spacing=3), column(spacing=3)
        lists = row(spacing=12)
        for links in (others, self._examples, self._recent):
            lists.addWidget(panel(column(links, None)), 1)
        head = column(Label("What do you want to find out?", "hero"), Label(_HOW, "muted"))
        content = panel(column(head, self.banner, questions, lists, None, spacing=18))
        content.setMaximumWidth(1060)
        centred = row(None, content, None)
        centred.setStretch(1, 100)
        self.setLayout(column(scrolling(panel(centred, margins=(24, 26)))))

    def goal_of(self, widget: QWidget | None) -> GoalName | None:
        """That of the card which holds this widget, if one does."""
        cards = self.cards.items() if widget else ()
        return next((name for name, each in cards if widget and each.isAncestorOf(widget)), None)

    def show_examples(self, examples: dict[str, tuple[str, str]]) -> None:
        """Titles and descriptions by name. They come with the engine, after the page is shown."""
        clear(self._examples)
        self._examples.addWidget(Label("More examples", "heading"))
        for name, (title, description) in examples.items():
            link = button(title, partial(self.open_example.emit, name), "link")
            link.setToolTip(tooltip(description))
            self._examples.addWidget(link)

    def show_recent(self, paths: list[Path]) -> None:
        clear(self._recent)
        if paths:
            self._recent.addWidget(Label("Recent", "heading"))
        for path in paths:
            name = self.fontMetrics().elidedText(
                str(path), Qt.TextElideMode.ElideLeft, _WIDEST_PATH
            )
            link = button(name, partial(self.open_recent.emit, path), "link")
            link.setToolTip(tooltip(str(path)))
            self._recent.addWidget(link)

    def _card(self, name: GoalName) -> QFrame:
        goal = GOALS[name]
        own = button("Choose my table…", partial(self.begin.emit, name), "primary")
        example = button("See a made-up example", partial(self.open_example.emit, goal.example))
        example.setProperty("look", "link")
        for each in (own, example):
            each.setAccessibleDescription(goal.title)
        about = Label(goal.title, "title"), Label(goal.gives), Label(goal.takes, "muted")
        return card(*about, None, row(own, example, None, spacing=18))
