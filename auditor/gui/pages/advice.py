"""What the window offers while the user tags: likely roles, and faults in the data."""

from collections.abc import Callable, Iterator
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QFrame, QWidget

from auditor.api import Finding, format_count, topics
from auditor.gui.incremental import IncrementalBuilder
from auditor.gui.lookahead import Answer, Lookahead
from auditor.gui.session import Session
from auditor.gui.state.answers import offers_for_all, offers_of
from auditor.gui.state.suggestions import follow_up_guess, suggested_roles
from auditor.gui.state.tagging import Part, Tagging
from auditor.gui.widgets.action_buttons import ActionButtons
from auditor.gui.widgets.folded import Folded
from auditor.gui.widgets.layout import (
    clear,
    column,
    header,
    panel,
    replace_content,
    row,
    scrolling,
    style_frame,
)
from auditor.gui.widgets.marks import outcome_mark
from auditor.gui.widgets.question import QuestionForm
from auditor.gui.widgets.reflowing import Flow
from auditor.gui.widgets.text import Label, button, elided


class Suggestions(QFrame):
    """Offers the roles that the columns' names suggest."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._offered: dict[str, Part] = {}
        self._declined: object = None
        self._offers = Flow(gap=6)
        self._all = button("Accept all", lambda: self._accept(self._offered), "link")
        title, decline = Label("Suggested:", wrap=False), button("No thanks", self._decline, "link")
        layout = row(title, self._offers, self._all, decline, spacing=12, grow=self._offers)
        style_frame(self, layout, "note", (12, 4))
        session.changed.connect(self._refresh)

    def _refresh(self) -> None:
        document = self._session.document
        tagging = None if document is self._declined or document.results else document.tagging
        found = suggested_roles(tagging) if tagging else {}
        if tagging and follow_up_guess(tagging):
            # The target's own card offers the time with its event.
            found = {name: part for name, part in found.items() if part != "target"}
        self.setVisible(bool(found))
        if found == self._offered:
            return
        self._offered = found
        clear(self._offers)
        for name, part in found.items():
            text = f'"{elided(self, name, 110)}" as {part}'
            self._offers.addWidget(button(text, partial(self._accept, {name: part})))
        self._all.setVisible(len(found) > 1)

    def _accept(self, offers: dict[str, Part]) -> None:
        self._session.retag(Tagging.with_parts, offers)

    def _decline(self) -> None:
        self._declined = self._session.document
        self.hide()


class FirstLook(QFrame):
    """What the checks that run while tagging have found, each with its remedy."""

    def __init__(
        self,
        session: Session,
        lookahead: Lookahead,
        show_column: Callable[[str], None],
        *,
        narrow: bool = False,
    ) -> None:
        super().__init__()
        self._narrow = narrow
        self._session, self._lookahead, self._show_column = session, lookahead, show_column
        self._builder = IncrementalBuilder(self)
        self._answer: Answer | None = None
        self.status, self.sheet = Label(look="muted"), scrolling()
        self.sheet.setAccessibleName("Faults in the data")
        self.sheet.setProperty("look", "clear")
        head = header("First look at the data", self.status)
        layout = column(head, self.sheet, spacing=6, grow=self.sheet)
        style_frame(self, layout, "card", (14, 7))
        lookahead.changed.connect(self._refresh)

    def _refresh(self) -> None:
        answer, session = self._lookahead.answer("faults"), self._session
        self.setVisible(
            not session.study.data.has_images and session.study.roles.target is not None
        )
        if answer is None:
            waiting = "It pauses while an audit runs." if session.is_auditing else "Looking…"
            self.status.setText(waiting if self._lookahead.applies("faults") else "")
        if answer is self._answer:
            return
        self._answer, lines = answer, column(spacing=8)
        replace_content(self.sheet, panel(column(lines, None), "clear", (0, 0)))
        self._builder.run(self._list(lines, answer))

    def _list(self, lines: QBoxLayout, answer: Answer | None) -> Iterator[None]:
        if answer is None:
            return
        if answer.problem:
            self.status.setText("An audit would stop here.")
            lines.addWidget(Label(answer.problem, "problem"))
            question = QuestionForm(self._session)
            lines.addWidget(question)
            question.ask(answer.option, can_run=False)
            return
        found = topics(answer.value)
        open_ones = [each for each in found if each.outcome not in ("clear", "not_applicable")]
        concerns = sum(each.outcome == "concern" for each in found)
        tally = [format_count(concerns, "concern")] if concerns else []
        if unsettled := len(open_ones) - concerns:
            tally.append(f"{unsettled} unsettled")
        quiet = "No fault was found." if any(f.outcome == "clear" for f in found) else ""
        self.status.setText(", ".join(tally) or quiet)
        for topic in open_ones or found:
            makers: list[Callable[[], QWidget]] = [partial(self._line, f) for f in topic.findings]
            if topic.is_long:
                makers[1:] = [partial(Folded, "The others", makers[1:], topic.others)]
            if together := offers_for_all(topic.findings):
                makers.append(partial(ActionButtons, self._session, together, stacked=self._narrow))
            for make in makers:
                lines.addWidget(make())
                yield

    def _line(self, finding: Finding) -> QWidget:
        message, mark = Label(self._session.reword(finding.message)), outcome_mark(finding.outcome)
        parts: list[QWidget] = []
        tagging, name = self._session.document.tagging, finding.feature
        if tagging and name and name in tagging.columns:
            parts.append(button("Show", partial(self._show_column, name), "link"))
            parts[0].setAccessibleDescription(name)
        parts.append(ActionButtons(self._session, offers_of(finding), stacked=self._narrow))
        if self._narrow:
            links = row(*parts, None, spacing=18)
            links.setAlignment(parts[0], Qt.AlignmentFlag.AlignTop)
            text = column(message, links, spacing=0)
            line = row(mark, text, spacing=10, grow=text)
            line.setAlignment(mark, Qt.AlignmentFlag.AlignTop)
            return panel(line)
        line = row(mark, message, *parts, spacing=10, grow=message)
        for part in (mark, *parts):
            line.setAlignment(part, Qt.AlignmentFlag.AlignTop)
        return panel(line)
