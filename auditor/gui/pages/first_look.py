"""Shows, while the user tags, the faults that the data check has found."""

from collections.abc import Callable, Iterator
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QFrame, QWidget

from auditor.api import Finding, Section, format_count, topics
from auditor.gui.lookahead import Answer, Lookahead
from auditor.gui.session import Session
from auditor.gui.slices import Slices
from auditor.gui.state.tagging import Role
from auditor.gui.state.wording import in_window_terms
from auditor.gui.widgets.folded import Folded
from auditor.gui.widgets.layout import column, panel, replace_content, row, scrolling
from auditor.gui.widgets.marks import outcome_mark
from auditor.gui.widgets.question import QuestionForm
from auditor.gui.widgets.text import Label, button


class FirstLook(QFrame):
    """What the checks that run while tagging have found, each with its remedy."""

    def __init__(
        self, session: Session, lookahead: Lookahead, show_column: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._session, self._lookahead, self._show_column = session, lookahead, show_column
        self._slices = Slices(self)
        self._answer: Answer | None = None
        self.setProperty("look", "card")
        self.status, self.sheet = Label(look="muted"), scrolling()
        self.sheet.setAccessibleName("Faults in the data")
        self.sheet.setProperty("look", "clear")
        title = Label("First look at the data", "heading", wrap=False)
        head = row(title, self.status, spacing=14, grow=self.status)
        layout = column(head, self.sheet, spacing=6, grow=self.sheet)
        layout.setContentsMargins(14, 8, 6, 6)
        self.setLayout(layout)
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
        self._slices.run(self._list(lines, answer))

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
        found = topics([Section(findings=answer.value)])
        open_ones = [each for each in found if each.outcome not in ("clear", "not_applicable")]
        concerns = sum(each.outcome == "concern" for each in found)
        tally = [format_count(concerns, "concern")] * bool(concerns)
        tally += [f"{len(open_ones) - concerns} unsettled"] * (len(open_ones) > concerns)
        quiet = "No fault was found." if any(f.outcome == "clear" for f in found) else ""
        self.status.setText(", ".join(tally) or quiet)
        for topic in open_ones or found:
            makers: list[Callable[[], QWidget]] = [partial(self._line, f) for f in topic.findings]
            if topic.is_long:
                makers[1:] = [partial(Folded, "The others", makers[1:], topic.others)]
            for make in makers:
                lines.addWidget(make())
                yield

    def _line(self, finding: Finding) -> QWidget:
        message, mark = Label(in_window_terms(finding.message)), outcome_mark(finding.outcome)
        parts: list[QWidget] = []
        tagging, name = self._session.document.tagging, finding.feature
        if tagging and name and name in tagging.columns:
            remedies: dict[str, Role] = {}
            if finding.code in ("identifier", "subject-overlap") and not tagging.roles.subject:
                repeats = tagging.columns[name].distinct < tagging.preview.rows
                remedies |= {"Tag as subject": ("subject",)} if repeats else {}
            if finding.code != "subject-overlap" and finding.outcome != "clear":
                remedies["Ignore column"] = ()
            parts.append(button("Show", partial(self._show_column, name), "link"))
            parts += [button(t, partial(self._tag, name, r), "link") for t, r in remedies.items()]
            for part in parts:
                part.setAccessibleDescription(name)
        line = row(mark, message, *parts, spacing=10, grow=message)
        for part in (mark, *parts):
            line.setAlignment(part, Qt.AlignmentFlag.AlignTop)
        frame = panel(line)
        line.setContentsMargins(0, 0, 8, 0)
        return frame

    def _tag(self, name: str, role: Role) -> None:
        if tagging := self._session.document.tagging:
            self._session.tag(tagging.with_role([name], role))
